import io

import numpy as np
import pytest

from shardtool.audio.decode import measure
from shardtool.base.errors import DataError
from tests.audio.clips import encoded, patched, reference, signal


@pytest.mark.parametrize(
    "kind", ["WAV PCM_16", "WAV PCM_U8", "WAVEX PCM_16", "WAV PCM_32", "WAV FLOAT", "FLAC PCM_24"]
)
def test_peak_and_clipping(kind):
    samples = signal(1000, 2)
    gentle = encoded(*kind.split(), samples)
    samples[:30], samples[30:50] = 1, -1
    loud = encoded(*kind.split(), samples)
    for wrap in (bytes, io.BytesIO):
        levels = measure(wrap(gentle))
        assert (levels.peak, levels.clipped) == (np.abs(reference(gentle)).max(), 0)
        levels = measure(wrap(loud))
        assert (levels.peak, levels.clipped) == (1, 0.05)


def test_mu_law_clips_below_one():
    assert measure(encoded("WAV", "ULAW", np.array([1.0, -1.0, 0.5, 0.0]))).clipped == 0.5


def test_silence():
    assert measure(encoded(samples=np.zeros(100))).peak == 0


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_numbers(value):
    samples = signal()
    samples[-7] = value
    with pytest.raises(DataError, match="NaN or infinity"):
        measure(encoded("WAV", "FLOAT", samples))


@pytest.mark.parametrize("kind", ["FLAC PCM_16", "OGG VORBIS", "OGG OPUS"])
@pytest.mark.parametrize("place", [0.3, 0.6, 0.99])
def test_damage_inside_is_found(kind, place):
    data = encoded(*kind.split(), signal(60_000))
    with pytest.raises(DataError, match="damaged"):
        measure(patched(data, int(len(data) * place), b"oops"))
