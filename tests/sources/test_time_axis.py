"""Arrays whose shapes do not vary, and so do not show which axis is time."""

import numpy as np
import pytest

from tests.helpers import audio, npy, rows, run, write_files


def alike(shape, count=3, samples=None, rate=16000):
    files = {f"u{n}.npy": npy(np.zeros(shape, "f4")) for n in range(count)}
    if samples:
        files |= {f"u{n}.wav": audio(samples, rate) for n in range(count)}
    return write_files("c", files)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("shape", "samples", "rate", "axis"),
    [
        ((80, 101), 16000, 16000, 1),
        ((98, 80), 16000, 16000, 0),
        ((80, 172), 44100, 22050, 1),
        ((768, 49), 16000, 16000, 1),
        ((1, 192), 16000, 16000, -1),
    ],
)
def test_the_length_of_the_audio_tells_the_axis(count, shape, samples, rate, axis):
    found = rows(alike(shape, count, samples, rate))
    assert {row["fields"]["npy"]["time_axis"] for row in found} == {axis}
    assert {row["num_frames"] for row in found} == {98 if axis == -1 else shape[axis]}


@pytest.mark.parametrize(
    ("shape", "count", "samples"),
    [((80, 101), 3, None), ((80, 101), 1, None), ((80, 101), 3, 4000), ((98, 98), 3, 16000)],
)
def test_an_axis_that_nothing_tells_is_asked_for(shape, count, samples):
    source = alike(shape, count, samples)
    for command in (["manifest"], ["pack"], ["cmvn", "--limit", 1]):
        assert "--time-axis" in run(*command, source, status=1).stderr
    for command in (["verify"], ["inspect"], ["unpack", "-o", "loose"]):
        run(*command, source)
    run("pack", source, "-o", "s", "--time-axis", 1)
    assert {row["num_frames"] for row in rows("s")} == {shape[1]}


def test_the_set_that_is_appended_to_tells_the_axis():
    run("pack", alike((80, 101)), "-o", "s", "--time-axis", 1)
    run("pack", write_files("d", {"v.npy": npy(np.zeros((80, 64), "f4"))}), "-o", "s", "--append")
    assert rows("s")[-1]["num_frames"] == 64
