import sys
from typing import TYPE_CHECKING, Any

import click

from . import options, output, storing
from .options import choice, flag, number, text
from .output import counted

if TYPE_CHECKING:
    from shardtool.sinks.tars.summary import PackSummary

_mel_settings = options.together(
    number("--mel-rate", help="The sample rate of the model. It does not resample; --rate does."),
    number("--n-fft", help="Samples in a frame."),
    number("--hop", help="Samples between frames."),
    number("--win-length", help="Samples in the window.  [default: --n-fft]"),
    choice("--pad", "center|same|none", "Mirror n_fft / 2 samples, (n_fft - hop) / 2, or none."),
    text("--pad-to", "SECONDS", "Add silence up to this length; 30 for Whisper.", type=float),
    number("--mel-bins", help="Mel filters; 128 for Whisper large-v3."),
    text("--fmin", "HZ", "Where the first filter begins.", type=float),
    text("--fmax", "HZ", "Where the last filter ends.", type=float),
    choice("--mel-scale", "slaney|htk", "The formula that spaces the filters."),
    choice("--mel-norm", "slaney|none", "Filters of equal area, or of equal height."),
    number("--mel-power", help="1 to filter magnitudes, 2 for their squares."),
    text("--mel-floor", "X", "The least value before the logarithm.", type=float),
    section="Changing the preset of --mel",
)


@options.command("pack")
@options.out("Or - for one tar on stdout.  [default: shards]", metavar="DIR")
@options.layer
@text("--name", "NAME", "Begins each shard's name.  [default: shard, or the split]")
@number("--max-count", help="Samples a shard.  [default: 1000, unless another limit is given]")
@text("--max-size", "SIZE", "Of each uncompressed tar, as 500MB or 2GiB.")
@number("--shards", help="Exactly so many, shared among the splits; even in count and duration.")
@flag("--gzip", help="Write .tar.gz shards that still allow random access.")
@text("--gzip-fields", "A,B", "Gzip these fields one by one.", default="")
@text("--fields", "A,B", "Keep only these, as wav,txt; `audio` is any.", default="")
@text("--require", "A,B", "A sample without these is a bad one.", default="")
@number("--rate", help="Resample to so many hertz.")
@flag("--mono", help="Average the channels.")
@choice("--audio", "wav|flac|opus|mp3", "Convert to this.")
@number("--bits", help="Round the samples to 16 or 24 bits.")
@text(
    "--loudness", "LUFS", "Bring each clip to this, as -23, or as near as peaks allow.", type=float
)
@flag("--trim", help="Remove silence at both ends, but for 0.1 s.")
@flag(
    "--fbank", help="Add 80-bin Kaldi filter banks as npy; with --fields npy,txt, drop the audio."
)
@choice("--mel", "hifigan|vocos|whisper", "Add that model's mel spectrogram as npy instead.")
@text("--stored-npy", "NAME", "With --fbank or --mel: a new name for a stored npy, or `drop`.")
@choice(
    "--layout",
    "webdataset|wenet|nemo|shar|parquet",
    "For wenet (also PaddleSpeech), nemo, shar (Lhotse) or parquet (Hugging Face).",
    default="webdataset",
    show_default=False,
    metavar="NAME",
)
@text("--split", "SHARES", "Make splits, as train=98,dev=1,test=1.")
@text("--split-by", "NAME", "Keep groups in one split, as by speaker.")
@number("--split-seed", least=0, help="For other splits of the same shares.  [default: 0]")
@flag("--resplit", help="Discard the splits that the source has.")
@flag("--append", help="Add to the set that is there, with the options that it was made with.")
@flag("--overwrite", help="Replace the set that is there, once the new one is complete.")
@_mel_settings
@options.all_splits
@options.ordering
@options.reading
@options.cluster
def command(out: str | None, layer: str | None, **given: Any) -> None:
    """Write a set of shards, with its index.

    An interrupted run goes on where it stopped when the same command is given again.

    \b
    Example:
      shardtool pack corpus/ -o shards/ --max-size 500MB
      shardtool pack corpus/ -o flac/ --rate 16000 --audio flac --split train=98,dev=2
      shardtool pack corpus/ -o level/ --trim --loudness -23
      shardtool pack corpus/ -o mels/ --rate 22050 --mel hifigan
      shardtool pack measured/ --where 'snr>20' --texts fixes.txt --layer clean/
    """
    from shardtool.sinks.tars.guard import refuse_pipe
    from shardtool.sinks.tars.options import PackOptions
    from shardtool.sinks.tars.pack import pack

    if out == "-":
        output.refuse_terminal("a tar")
    if (given["append"] or given["overwrite"]) and not given["sources"]:
        raise click.UsageError("--append and --overwrite need a SOURCE; for this folder, give `.`")
    for path in output.input_files() if given["overwrite"] else ():
        refuse_pipe(path)
    packing = options.take(given, *PackOptions.__struct_fields__)
    dataset = options.open_dataset(**given)
    with output.progress_bar("packing") as progress:
        to = sys.stdout.buffer if out == "-" else out
        summary = pack(dataset, to, layer=layer, progress=progress, **packing)
    if layer is not None:
        storing.summarise(summary, layer)
        return
    _summarise(summary, out or "shards")
    output.note(*(summary.warnings if output.is_quiet() else summary.notes))
    output.list_skipped(summary.rejected)
    if summary.rejected_list is not None:
        output.tell(f"{len(summary.rejected):,} skipped in all, listed in {summary.rejected_list}")


def _summarise(summary: "PackSummary", out: str) -> None:
    amounts = [output.duration(summary.seconds)] if summary.seconds else []
    amounts.append(output.size(summary.bytes))
    samples = f"{counted(summary.samples, 'sample(s)')} ({', '.join(amounts)})"
    shards = "one tar" if out == "-" else f"{counted(len(summary.shards), 'shard(s)')} in {out}"
    kept = f"; {summary.kept:,} there already" if summary.kept else ""
    output.summarise(f"packed {samples} into {shards}{kept}")
    for title, counts in (("fields", summary.fields), ("splits", summary.splits)):
        if counts:
            output.summarise(f"{title}: {', '.join(f'{n:,} {name}' for name, n in counts.items())}")
