"""Loading padded batches of 12,000 frames, each side under a DataLoader with the same workers.

`python -m tests.benchmarks.scenarios.training SHARDS` compares the padding instead.
"""

import io
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

from ..harness import CORES, Race, audio_of, call, shardtool, tars

FRAMES = 12_000
WORKERS = min(CORES, 4)
"""The peers give each worker whole shards, of which there are four."""
EPOCHS = {"waveforms": 10, "filter banks": 3}
"""Enough that importing torch, which all sides do, is a small part."""


def races(bench):
    shards = bench.shards("long")
    shar = bench.made(
        "shar-long",
        lambda out: subprocess.run(call(write_shar, bench.corpus("long"), out), check=True),
    )
    peers = [("webdataset", load_with_webdataset, shards), ("Lhotse Shar", load_with_lhotse, shar)]
    for what, epochs in EPOCHS.items():
        ours = call(load, shards, what, epochs)
        for name, function, folder in peers:
            yield Race(f"`Loader`, {what}", ours, name, call(function, folder, what, epochs), 2)

    shards = bench.shards("short")
    plan = shardtool("batches", shards, "--max-frames", FRAMES)
    yield Race("`batches`, short", plan, "`manifest`", shardtool("manifest", shards), 1 / 2)


def _drain(dataset, passes=1, **options):
    from torch.utils.data import DataLoader

    loader = DataLoader(dataset, None, num_workers=WORKERS, persistent_workers=True, **options)
    print(sum(len(batch[1]) for _ in range(passes) for batch in loader), "samples")


def load(folder, what, epochs):
    from shardtool import Loader
    from shardtool.training.steps import Fbank

    steps = [] if what == "waveforms" else [Fbank()]
    _drain(Loader(folder, steps, max_frames=FRAMES, epochs=int(epochs)))


def load_with_webdataset(folder, what, epochs):
    import webdataset

    dataset = webdataset.WebDataset(tars(folder), shardshuffle=100).shuffle(100)
    dataset = dataset.map(partial(_decoded, what)).compose(partial(_padded, what))
    _drain(dataset, int(epochs))


def _decoded(what, sample):
    import soundfile
    import torch

    wave, rate = soundfile.read(io.BytesIO(audio_of(sample)), dtype="float32")
    inputs = wave if what == "waveforms" else _extractor().extract(wave, rate)
    return {"__key__": sample["__key__"], "inputs": torch.from_numpy(inputs), "txt": sample["txt"]}


@cache
def _extractor():
    """Lhotse's filter banks, which are faster than kaldi-native-fbank's."""
    from lhotse import Fbank

    return Fbank()


def _padded(what, samples):
    from itertools import islice

    import torch

    def collated(group):
        inputs = [sample["inputs"] for sample in group]
        padded = torch.nn.utils.rnn.pad_sequence(inputs, batch_first=True)
        texts = [sample["txt"].decode() for sample in group]
        return [s["__key__"] for s in group], padded, torch.tensor(list(map(len, inputs))), texts

    budget = FRAMES * (160 if what == "waveforms" else 1)
    while run := sorted(islice(samples, 500), key=lambda sample: len(sample["inputs"])):
        group = []
        for sample in run:
            if len(sample["inputs"]) * (len(group) + 1) > budget:
                yield collated(group)
                group = []
            group.append(sample)
        yield collated(group)


def write_shar(corpus, out):
    from lhotse import Recording, SupervisionSegment
    from lhotse.shar import SharWriter

    Path(out).mkdir()
    with SharWriter(out, {"recording": "wav"}, shard_size=1000) as writer:
        for path in sorted(Path(corpus).rglob("*.wav")):
            cut = Recording.from_file(path).to_cut()
            text = path.with_suffix(".txt").read_text()
            cut.supervisions = [SupervisionSegment(cut.id, cut.id, 0, cut.duration, text=text)]
            writer.write(cut)


def load_with_lhotse(folder, what, epochs):
    from lhotse import CutSet, Fbank
    from lhotse.dataset import (
        AudioSamples,
        DynamicBucketingSampler,
        IterableDatasetWrapper,
        OnTheFlyFeatures,
    )

    cuts = CutSet.from_shar(in_dir=folder, split_for_dataloading=True, shuffle_shards=True)
    # Given its buckets, it need not read the shards once more to estimate them.
    bins = [2 + 1.4 * bucket for bucket in range(1, 10)]
    sampler = DynamicBucketingSampler(
        cuts, max_duration=FRAMES / 100, duration_bins=bins, buffer_size=500, rank=0, world_size=1
    )
    strategy = AudioSamples() if what == "waveforms" else OnTheFlyFeatures(Fbank())
    _drain(IterableDatasetWrapper(_Collating(strategy), sampler), int(epochs))


class _Collating:
    def __init__(self, strategy):
        self._strategy = strategy

    def __getitem__(self, cuts):
        texts = [cut.supervisions[0].text for cut in cuts]
        return list(cuts.ids), *self._strategy(cuts), texts


def compare_padding(source):
    """The share of frames that is padding, in our plan and with Lhotse's default sampler."""
    import json

    from lhotse import CutSet, MonoCut
    from lhotse.dataset import DynamicBucketingSampler

    def printed(*arguments):
        command = list(map(str, shardtool(*arguments, source, "--quiet")))
        return list(map(json.loads, subprocess.check_output(command).splitlines()))

    rows = printed("manifest")
    frames = {row["key"]: row["num_frames"] for row in rows}
    cuts = CutSet.from_cuts(MonoCut(row["key"], 0, row["duration"], 0) for row in rows)
    plans = {
        "shardtool": [line["keys"] for line in printed("batches", "--max-frames", FRAMES)],
        "Lhotse": [list(b.ids) for b in DynamicBucketingSampler(cuts, max_duration=FRAMES / 100)],
    }
    for name, batches in plans.items():
        padded = [max(map(frames.get, keys)) * len(keys) for keys in batches]
        waste = 1 - sum(frames.values()) / sum(padded)
        print(
            f"{name}: {len(batches)} batches, {waste:.2%} padding, largest {max(padded):,} frames"
        )


if __name__ == "__main__":
    compare_padding(sys.argv[1])
