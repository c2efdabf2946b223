"""Seeded corpora for timing: the sample speech over a noise floor, cut to random lengths."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

SPEECH = Path(__file__).parents[2] / "sample_data" / "pairs"
CLIPS_PER_FOLDER = 500
HOUR = 3600


def by_speaker(number):
    return f"speaker{number // CLIPS_PER_FOLDER:03d}"


def flat(number):
    return ""


def deep(number):
    """Eight levels, with two clips in each leaf."""
    return "/".join(np.base_repr(number // 2, 4).zfill(8))


@dataclass
class Corpus:
    clips: int
    seconds: tuple
    rate: int = 16000
    extension: str = "wav"
    subtype: str | None = None
    channels: int = 1
    folder_of: object = by_speaker
    distinct: int | None = None
    """Later clips are hard links to so many first ones, which saves space and encoding."""


CORPORA = {
    "long": Corpus(4000, (2, 16)),
    "short": Corpus(40_000, (0.3, 1)),
    "tiny": Corpus(40_000, (0.05, 0.1)),
    "flac": Corpus(4000, (2, 16), extension="flac", distinct=500),
    "opus": Corpus(1000, (2, 6), 48000, "opus", distinct=200),
    "mp3": Corpus(2000, (2, 8), 48000, "mp3", distinct=200),
    "flac-44k": Corpus(600, (2, 16), 44100, "flac"),
    "flac-stereo": Corpus(500, (2, 8), 48000, "flac", "PCM_24", channels=2, distinct=50),
    "opus-16k": Corpus(1500, (2, 8), extension="opus", distinct=100),
    "ten": Corpus(10, (2, 16)),
    "thousand": Corpus(1000, (2, 16)),
    "some": Corpus(8000, (0.3, 1)),
    "flat-40000": Corpus(40_000, (0.025, 0.029), 8000, folder_of=flat, distinct=1000),
    "flat-400000": Corpus(400_000, (0.025, 0.029), 8000, folder_of=flat, distinct=1000),
    "million": Corpus(1_000_000, (0.025, 0.029), 8000, distinct=1000),
    "deep": Corpus(20_000, (0.3, 1), folder_of=deep, distinct=500),
    "stereo": Corpus(1000, (2, 8), 48000, subtype="PCM_24", channels=2, distinct=25),
    "features": Corpus(2000, (1, 5), extension="npy", distinct=200),
    "hours": Corpus(4, (HOUR, HOUR), folder_of=flat, distinct=1),
    "hours-flac": Corpus(4, (HOUR, HOUR), extension="flac", folder_of=flat, distinct=1),
    "hours-opus": Corpus(4, (HOUR, HOUR), extension="opus", folder_of=flat, distinct=1),
}


def write_corpus(name, out):
    corpus = CORPORA[name]
    rate, distinct = corpus.rate, corpus.distinct or corpus.clips
    random = np.random.default_rng(0)
    speech = np.concatenate([soundfile.read(path)[0] for path in sorted(SPEECH.glob("*.wav"))])
    speech = 0.3 * soxr.resample(speech, 16000, rate)
    speech = np.tile(speech, 1 + rate * int(corpus.seconds[1]) // len(speech))
    speech += random.normal(0, 0.001, len(speech))
    words = " ".join(path.read_text() for path in sorted(SPEECH.glob("*.txt"))).split()

    def path(number, extension):
        return out / corpus.folder_of(number) / f"clip{number:07d}.{extension}"

    for number in range(corpus.clips):
        path(number, "txt").parent.mkdir(parents=True, exist_ok=True)
        if number >= distinct:
            for extension in (corpus.extension, "txt"):
                path(number, extension).hardlink_to(path(number % distinct, extension))
            continue
        length = int(rate * random.uniform(*corpus.seconds))
        start = random.integers(len(speech) - length)
        _write_clip(path(number, corpus.extension), speech[start : start + length], corpus)
        text = " ".join(random.choice(words, 1 + 3 * length // rate))
        path(number, "txt").write_text(text + "\n")


def _write_clip(path, wave, corpus):
    if corpus.extension == "npy":
        from shardtool import fbank

        np.save(path, fbank(wave, corpus.rate))
    else:
        channels = np.stack([np.roll(wave, 7 * shift) for shift in range(corpus.channels)], axis=1)
        format, subtype = ("OGG", "OPUS") if path.suffix == ".opus" else (None, corpus.subtype)
        with soundfile.SoundFile(
            path, "w", corpus.rate, corpus.channels, subtype, None, format
        ) as file:
            for start in range(0, len(wave), 1 << 20):
                file.write(channels[start : start + (1 << 20)])


def write_segments(recordings, out):
    """A Kaldi folder that cuts hour-long recordings into 2 to 8 s, with pauses between."""
    random = np.random.default_rng(0)
    tables = {"wav.scp": [], "segments": [], "text": [], "utt2spk": []}
    for path in sorted(path for path in recordings.iterdir() if path.suffix != ".txt"):
        tables["wav.scp"].append(f"{path.stem} {path}")
        start = 0
        while (end := start + random.uniform(2, 8)) < HOUR:
            key = f"{path.stem}-{int(start):04d}"
            tables["segments"].append(f"{key} {path.stem} {start:.2f} {end:.2f}")
            tables["text"].append(f"{key} said at second {int(start)}")
            tables["utt2spk"].append(f"{key} {path.stem}")
            start = end + random.uniform(0, 1)
    out.mkdir()
    for name, lines in tables.items():
        (out / name).write_text("\n".join(lines) + "\n")
