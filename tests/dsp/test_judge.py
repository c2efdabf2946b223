import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardtool.dsp.judge import Affected, judge
from shardtool.dsp.settings import PADS, WINDOWS, StftSettings
from tests.dsp import cases


@pytest.mark.parametrize("settings", cases.SHORT_HOPS, ids=cases.label)
def test_short_hops_have_no_findings(settings):
    verdict = judge(settings)
    assert (verdict.invertible, verdict.findings, verdict.remedy) == (True, (), None)


def test_half_overlap_has_an_ill_conditioned_tail():
    settings = StftSettings(hop=512)
    weak = np.count_nonzero(~cases.well_conditioned(settings, 512 * 9 - 1))
    verdict = judge(settings)
    assert (verdict.lost, verdict.ill_conditioned) == (Affected(0, 0, 0), Affected(0, 0, weak))
    assert f"up to {weak} samples at the end" in verdict.findings[0]


def test_uncentred_frames_lose_both_ends():
    verdict = judge(StftSettings(pad="none"))
    assert (verdict.lost, verdict.remedy) == (Affected(1, 0, 255), "centre the frames")


def test_same_padding_is_kept_where_a_shorter_hop_will_do():
    verdict = judge(StftSettings(hop=512, pad="same"))
    assert verdict.lost == Affected(0, 0, 255)
    assert re.fullmatch(r"use a hop of at most 2\d\d", verdict.remedy)


@given(data=st.data(), window=st.sampled_from(WINDOWS), pad=st.sampled_from(PADS))
def test_nola_agrees_with_scipy_and_the_remedy_works(data, window, pad):
    signal = pytest.importorskip("scipy.signal")
    n_fft = data.draw(st.integers(2, 80))
    size, hop = (
        data.draw(st.integers(2, n_fft)),
        data.draw(st.integers(1, n_fft + 5 * (pad != "same"))),
    )
    settings = StftSettings(n_fft=n_fft, hop=hop, win_length=size, window=window, pad=pad)
    verdict = judge(settings)
    shape = cases.reference_window(settings)
    assert verdict.invertible == (hop <= size and signal.check_NOLA(shape, size, size - hop, 1e-11))
    if verdict.remedy:
        shorter = re.search(r"at most (\d+)", verdict.remedy)
        pad = "center" if "centre" in verdict.remedy else pad
        settings = replace(settings, pad=pad, hop=int(shorter[1]) if shorter else hop)
    assert not judge(settings).findings
