"""`transcribe` in process against the transformers pipeline, with the same model and clips.

`python -m tests.benchmarks.scenarios.transcribing SOURCE` compares the CPU time and error rate of
each way to run the model instead, on one thread. It needs speech with true transcripts, in clips of
at most 30 s.
"""

import sys
import time
from pathlib import Path
from threading import Event

from ..harness import Race, call, shardtool

MODEL = "facebook/wav2vec2-base-960h"
WHISPER = "openai/whisper-tiny"
CLIPS = 40


def races(bench):
    corpus = bench.corpus("long")
    ours = shardtool("transcribe", corpus, "--limit", CLIPS, "--model", MODEL, "--quiet")
    peer = call(transcribe_with_pipeline, corpus)
    yield Race(f"`transcribe`, {CLIPS} long clips", ours, "transformers pipeline", peer, 1)


def _pipeline(model=MODEL):
    from transformers import pipeline

    return pipeline("automatic-speech-recognition", model, device="cpu")


def transcribe_with_pipeline(corpus):
    """torch spreads each clip over every core. Batches are slower on a CPU, so there are none."""
    import soundfile

    recognise = _pipeline()
    for path in sorted(Path(corpus).rglob("*.wav"))[:CLIPS]:
        print(path.stem, recognise(soundfile.read(path, dtype="float32")[0])["text"])


def compare_variants(*sources):
    import torch

    from shardtool import Dataset
    from shardtool.asr.acoustic import recognise
    from shardtool.asr.pretrained import Pretrained
    from shardtool.asr.recogniser import Speech
    from shardtool.asr.score import Score, score
    from shardtool.asr.whisper import Whisper
    from shardtool.audio.convert import resample
    from shardtool.audio.decode import decode

    samples = sorted(Dataset(*sources), key=lambda sample: sample.duration)
    clips = [resample(*decode(sample.read()), 16000) for sample in samples]
    print(f"{len(clips)} clips, {sum(map(len, clips)) / 16000:.0f} s")

    def report(name, hypotheses):
        began, total, heard = time.process_time(), Score(), list(hypotheses())
        seconds = time.process_time() - began
        for sample, hypothesis in zip(samples, heard, strict=True):
            total = total.plus(score(sample.text, hypothesis))
        edits, length = total.words
        print(f"{name}: {seconds:.1f} s of CPU, WER {total.words.rate:.2%} ({edits} of {length})")

    torch.set_num_threads(1)
    peer, whisper = _pipeline(WHISPER), Whisper(WHISPER)
    report("Whisper, pipeline", lambda: (peer(clip)["text"] for clip in clips))
    report("Whisper, greedy pipeline", lambda: (peer(c, num_beams=1)["text"] for c in clips))
    heard = (whisper.hear([Speech(clip)], 1, Event())[0] for clip in clips)
    report("Whisper, shardtool", lambda: (result.sentences[0] for result in heard))
    peer = _pipeline()
    report("pipeline", lambda: (peer(clip)["text"] for clip in clips))
    report("pipeline, batches by length", lambda: (r["text"] for r in peer(clips, batch_size=4)))
    model = Pretrained(MODEL)
    report("shardtool", lambda: (recognise(model, clip, 1)[0].sentence for clip in clips))
    layers = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
    torch.ao.quantization.quantize_dynamic(model._model.base_model.encoder, layers, inplace=True)
    report("shardtool, int8", lambda: (recognise(model, clip, 1)[0].sentence for clip in clips))


if __name__ == "__main__":
    compare_variants(*sys.argv[1:])
