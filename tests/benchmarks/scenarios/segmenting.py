"""Voice activity in recordings of real sentences."""

import json
from pathlib import Path

from ..harness import CORES, Race, call, on_every_core, shardtool


def races(bench):
    for count, minutes in ((2 * CORES, 15), (1, 60)):
        folder = bench.made(f"talks-{count}", lambda out: _write(out, count, minutes))  # noqa: B023
        title, peer = f"`segment`, {count} of {minutes} minutes", call(find_speech, folder)
        yield Race(title, shardtool("segment", folder), "Silero's own code", peer, 4)


def _write(out, count, minutes):
    import soundfile

    from tests.test_segment import RATE, talk

    out.mkdir()
    for seed in range(count):
        soundfile.write(out / f"{seed}.flac", talk(60 * minutes, "noise", seed)[0], RATE)


def find_speech(folder):
    print(*on_every_core(_speech, sorted(Path(folder).glob("*.flac"))), sep="\n")


def _speech(path):
    import silero_vad
    import soundfile
    import torch

    wave = torch.from_numpy(soundfile.read(path, dtype="float32")[0])
    return json.dumps(silero_vad.get_speech_timestamps(wave, silero_vad.load_silero_vad()))
