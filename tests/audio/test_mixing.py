"""Channels that cancel when they are averaged."""

import numpy as np
import pytest

import shardtool
from shardtool.base.errors import DataError
from tests.audio.clips import encoded, signal
from tests.helpers import rows, run, write_files

LEFT, HISS = signal(), np.random.default_rng(1).normal(0, 0.003, (2, 20_000))


def stereo(left, right):
    return encoded(samples=np.stack([left, right], axis=1))


@pytest.mark.parametrize("right", [-LEFT, -0.8 * LEFT + HISS[0], 0.2 - LEFT], ids=range(3))
def test_channels_of_opposite_phase_make_a_bad_sample(tmp_path, right):
    source = write_files(tmp_path / "in", {"a.wav": stereo(LEFT, right), "b.wav": encoded()})
    out = tmp_path / "out"
    for command in (["pack", "--mono"], ["pack", "--fbank"], ["cmvn"]):
        assert "--channel" in run(*command, source, "-o", out, status=1).stderr
    with pytest.raises(DataError, match="channel=0"):
        list(shardtool.Loader(source, batch_size=1))
    run("pack", source, "-o", tmp_path / "rest", "--mono", "--skip-bad")
    assert [row["key"] for row in rows(tmp_path / "rest")] == ["b"]


def test_other_stereo_is_mixed(tmp_path):
    silence, step = np.zeros(20_000), np.resize([1, -1, 0], 20_000) / 32768
    long = signal(1_200_000)
    pairs = {
        "same": (LEFT, LEFT),
        "one_side": (LEFT, silence),
        "unrelated": HISS,
        "silent": (silence, silence),
        "dither": (step, -step),
        "offsets": (HISS[0] + 0.1, HISS[1] - 0.1),
        "tiny": (LEFT[:3], -LEFT[:3]),
        "opposite_at_first": (long, np.concatenate([-long[:600_000], long[600_000:]])),
    }
    source = write_files(tmp_path / "in", {f"{k}.wav": stereo(*v) for k, v in pairs.items()})
    run("pack", source, "-o", tmp_path / "out", "--mono")
    assert [row["channels"] for row in rows(tmp_path / "out")] == [1] * len(pairs)
