"""Hour-long recordings, whole and as Kaldi segments."""

from functools import cache, partial
from pathlib import Path

from ..harness import Race, call, on_every_core, shardtool
from ..peers import BLOCK, clips, decode_files, encoded, write_shards


def races(bench):
    from ..corpora import write_segments

    hours, out = bench.corpus("hours"), bench.out
    tar = ["tar", "--hard-dereference", "-cf", out, "-C", hours, "."]
    yield Race("`pack`, hours", shardtool("pack", hours, "-o", out), "GNU tar", tar)
    yield Race(
        "`verify`, hours", shardtool("verify", hours), "soundfile", call(decode_files, hours)
    )
    yield Race(
        "`cmvn`, hours",
        shardtool("cmvn", hours),
        "Lhotse's `Fbank`",
        call(in_blocks, "lhotse_sums", hours),
    )
    peer = call(in_blocks, "torch_error", hours)
    yield Race(
        "`stft check`, hours",
        shardtool("stft", "check", hours),
        "`torch.stft` and `torch.istft`",
        peer,
    )
    for name, peer_name, peer in (
        ("fbank", "Lhotse's `Fbank`", "lhotse_fbank"),
        ("stft", "`torch.stft`", "torch_stft"),
    ):
        yield Race(
            f"`shardtool.{name}`, hours",
            call(in_blocks, name, hours),
            peer_name,
            call(in_blocks, peer, hours),
        )

    for name in ("hours", "hours-flac", "hours-opus"):
        kaldi = bench.made(f"kaldi-{name}", partial(write_segments, bench.corpus(name)))
        ours, peer = shardtool("pack", kaldi, "-o", out), call(pack_segments, kaldi, out)
        yield Race(f"`pack`, segments of {name}", ours, "soundfile and webdataset", peer)
    whole = shardtool("pack", bench.corpus(name), "--audio", "flac", "-o", out)
    yield Race(f"`pack`, segments of {name}", ours, "converting them whole", whole, None)
    ours, whole = shardtool("verify", kaldi), shardtool("verify", bench.corpus(name))
    yield Race(f"`verify`, segments of {name}", ours, "verifying them whole", whole, None)


def in_blocks(name, corpus):
    """The named function below, of about a minute at a time, with a recording to each core."""
    print(sum(on_every_core(partial(_through, globals()[name]), clips(corpus))))


def _through(function, path):
    from soundfile import blocks

    return sum(function(wave) for wave in blocks(path, BLOCK, dtype="float32"))


def fbank(wave):
    import shardtool

    return len(shardtool.fbank(wave, 16000))


def stft(wave):
    import shardtool

    return shardtool.stft(wave).shape[1]


@cache
def _torch():
    """Each process has a core of its own, so torch gets one thread."""
    import torch

    torch.set_num_threads(1)
    return torch, {"n_fft": 1024, "hop_length": 256, "window": torch.hann_window(1024)}


@cache
def _extractor():
    from lhotse import Fbank

    _torch()
    return Fbank()


def lhotse_fbank(wave):
    return len(_extractor().extract(wave, 16000))


def lhotse_sums(wave):
    import numpy as np

    features = _extractor().extract(wave, 16000)
    return np.stack([features.sum(axis=0), (features**2).sum(axis=0)])


def torch_stft(wave):
    torch, settings = _torch()
    return torch.stft(torch.from_numpy(wave), return_complex=True, **settings).shape[1]


def torch_error(wave):
    torch, settings = _torch()
    wave = torch.from_numpy(wave)
    spectra = torch.stft(wave, return_complex=True, **settings)
    return torch.istft(spectra, length=len(wave), **settings).sub(wave).abs().max().item()


def _segments(folder):
    def table(name):
        return dict(line.split(maxsplit=1) for line in Path(folder, name).read_text().splitlines())

    paths, texts, speakers = table("wav.scp"), table("text"), table("utt2spk")
    for key, line in table("segments").items():
        recording, start, end = line.split()
        yield key, paths[recording], float(start), float(end), texts[key], speakers[key]


@cache
def _opened(path):
    from soundfile import SoundFile

    return SoundFile(path)


def pack_segments(folder, out):
    write_shards(_cut, list(_segments(folder)), out)


def _cut(segment):
    key, path, start, end, text, speaker = segment
    file, extension = _opened(path), "wav" if path.endswith(".wav") else "flac"
    first, last = round(start * file.samplerate), round(end * file.samplerate)
    file.seek(first)
    audio = encoded(file.read(last - first, "int16"), file.samplerate, extension)
    return {"__key__": key, extension: audio, "txt": text, "json": {"speaker": speaker}}
