import stat
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from . import options, output, storing
from .output import counted

if TYPE_CHECKING:
    from shardtool.asr.recogniser import Recogniser
    from shardtool.asr.transcribe import Totals

_SHOWN_CHARACTERS = 160


@options.command("transcribe")
@options.storing
@options.model
@options.text("--language", "CODE", "For Whisper.  [default: the sample's, else detected]")
@options.text("--device", "NAME", "Run the model there, such as on cuda.  [default: cpu]")
@options.number("--batch-size", help="Clips heard at once.  [default: 1, or 16 on a GPU]")
@options.text("--server", "URL", "Ask a WeNet server, over -j connections.")
@click.option("--nbest", type=click.IntRange(1, 10), default=1, help="List so many hypotheses.")
@options.flag("--fill", help="Make the hypothesis the text of a sample that has none.")
@options.flag("--allow-misfit", help="Go on even if the model fails on most samples.")
@options.number("--rate", help="The server's sample rate.  [default: 16000]")
@options.flag("--realtime", help="Send audio at the pace of speech, and measure latency.")
@options.text("--timeout", "SECONDS", "For a server's next reply.  [default: 60]", type=float)
@options.number("--retries", least=0, help="For each sample that a server fails.  [default: 2]")
@options.reading
@options.cluster
def command(
    out: str | None, layer: str | None, model: str | None, server: str | None, **given: Any
) -> None:
    """Check transcripts against what a recogniser hears.

    Prints each manifest row with `hypothesis`, `wer` and `cer` added, or with `error` if
    recognition failed. Case and punctuation are not counted. Whisper adds `suspect`, which is true
    where the hypothesis looks invented.

    \b
    Example:
      shardtool transcribe shards/ --layer heard/
      shardtool transcribe shards/ --model openai/whisper-small --fill
      shardtool transcribe shards/ --server ws://127.0.0.1:10086 |
        shardtool pack - --where 'cer<0.2' -o clean/
    """
    from shardtool.asr.transcribe import Totals, transcribe, transcribe_to_layer
    from shardtool.base.errors import ShardtoolError

    sending = options.take(given, "rate", "realtime", "timeout", "retries")
    running = options.take(given, "language", "device", "batch_size")
    judging = options.take(given, "nbest", "fill", "allow_misfit")
    with output.printing_rows(not layer and out in (None, "-")):
        storing.check(out, layer, given)
        overwrite, out = given.pop("overwrite"), None if out == "-" else out
        dataset, totals = options.open_dataset(**given), Totals()
        if layer:
            judging |= {"overwrite": overwrite, "told": totals.add}
            with output.progress_bar("hearing"):
                recogniser = _recogniser(model, server, sending, running)
                summary = transcribe_to_layer(dataset, recogniser, layer, **judging)
            output.summarise(*_summary(totals) if totals.samples else ())
            storing.summarise(summary, layer)
            return
        with output.reading(dataset, "hearing", prints=not out), output.destination(out) as file:
            recogniser = _recogniser(model, server, sending, running)
            for result in transcribe(dataset, recogniser, **judging):
                totals.add(result)
                output.write_lines([result.row()], file)
                file.flush()
                if result.error is not None:
                    output.tell(f"failed: key {result.sample.key}: {result.error}")
    output.summarise(*_summary(totals))
    if totals.failed:
        if not out and stat.S_ISFIFO(output.mode_of(sys.stdout)):
            output.mark_failure()  # Or a filter on `cer` would drop those samples in silence.
        cause = f"{totals.failed:,} of {counted(totals.samples, 'sample(s)')} failed"
        remedy = "write the rows with -o, and run again on those that have `error`"
        raise ShardtoolError(cause, remedy=remedy)


def _recogniser(
    model: str | None, server: str | None, sending: dict[str, Any], running: dict[str, Any]
) -> "Recogniser":
    settings = {name: value for name, value in sending.items() if options.typed([name])}
    if server is not None:
        if model is not None:
            raise click.UsageError("give --model or --server, not both: a server has its own model")
        if typed := options.typed(running):
            raise click.UsageError(f"{typed[0]} does not apply with --server")
        from shardtool.asr.client import Client

        return Client(server, **settings)
    if settings:
        raise click.UsageError(f"--{next(iter(settings))} applies only with --server")
    from shardtool.asr.models import load_recogniser

    return load_recogniser(model, **running)


def _summary(totals: "Totals") -> Iterator[str]:
    if totals.worst:
        yield "worst:"
    for result in totals.worst:
        assert result.score is not None
        words, characters = result.score
        yield f"  {result.sample.key}: WER {words.rate:.1%}, CER {characters.rate:.1%}"
        yield f"    text:  {_shortened(result.sample.text or '')}"
        yield f"    heard: {_shortened(result.hypothesis or '')}"
    parts = [f"{counted(totals.samples, 'sample(s)')}, {output.duration(totals.seconds)}"]
    if totals.scored:
        words, characters = totals.score
        rates = f"WER {words.rate:.2%}, CER {characters.rate:.2%}"
        parts.append(f"{rates} over {counted(words.length, 'word(s)')}")
    untold = totals.samples - totals.scored - totals.filled - totals.failed
    counts = {"without text": untold, "filled": totals.filled}
    counts |= {"suspect": totals.suspect, "failed": totals.failed}
    parts += [f"{count:,} {what}" for what, count in counts.items() if count]
    yield "; ".join(parts)
    if latencies := totals.latencies():
        median, most, longest = (f"{1000 * seconds:,.0f} ms" for seconds in latencies)
        yield f"latency: median {median}, 90% within {most}, longest {longest}"


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
