"""Clips, measures and a user's own results, as a stream of samples or stored in a layer."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, overload

from .base.errors import UsageError, whole_number
from .core.sample import Sample
from .dataset import Dataset, Source, Sources, opened
from .engine.chunk import Stage

if TYPE_CHECKING:
    from .sinks.tars.summary import PackSummary

_LARGEST_BATCH = 65_536
_SHORTEST_CLIP, _LONGEST_CLIP = 0.01, 86_400


@overload
def measure(source: Sources | Dataset, layer: None = None, **options: Any) -> Iterator[Sample]: ...
@overload
def measure(source: Sources | Dataset, layer: Source, **options: Any) -> "PackSummary": ...
def measure(source: Sources | Dataset, layer: Source | None = None, **options: Any) -> Any:
    """The samples with their measures as metadata, or with `layer` a summary of what is stored.

    `options` are `overwrite` and those of `Dataset`.
    """
    from .stages.measure import Measure

    return _added(source, layer, [Measure()], {}, "measure", "", options)


def annotate(
    source: Sources | Dataset,
    function: str | Callable[..., Any],
    layer: Source | None = None,
    *,
    batch_size: int | None = None,
    **options: Any,
) -> Any:
    """As `measure`, with what a function, a class or `FILE.py:NAME` returns for each sample."""
    from .stages.annotate import Annotate, Windows
    from .stages.function import Function

    own = Function.of(function)
    described: dict[str, Any] = {"function": function if isinstance(function, str) else own.name}
    if batch_size is not None:
        described["batch_size"] = whole_number("the batch size", batch_size, 1, _LARGEST_BATCH)
    stages = [Windows(batch_size or 1), Annotate(own, batch_size)]
    return _added(source, layer, stages, described, "annotate", own.identity, options)


def segment(
    source: Sources | Dataset,
    layer: Source | None = None,
    *,
    min_seconds: float | None = None,
    max_seconds: float | None = None,
    window: float | None = None,
    cues: bool = False,
    **options: Any,
) -> Any:
    """As `measure`, with the clips of each recording in its place."""
    from .dsp.vad import model_path
    from .stages import segment as cutting

    given = {"min_seconds": min_seconds, "max_seconds": max_seconds, "window": window}
    described: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    for name, seconds in described.items():
        if not _SHORTEST_CLIP <= seconds <= _LONGEST_CLIP:
            limits = f"from {_SHORTEST_CLIP} to {_LONGEST_CLIP:,} seconds"
            raise UsageError(f"--{name.replace('_', '-')} must be {limits}")
    if window and (cues or max_seconds):
        raise UsageError("--window excludes --cues and --max-seconds")
    most = window or max_seconds or 30
    least = min_seconds or (0 if cues else min(1, most / 2))
    if least > (most if window or cues else most / 2):
        share = "" if window or cues else "half of "
        raise UsageError(f"--min-seconds may be at most {share}the longest clip, {most:g} s")
    stages: list[Stage] = [cutting.Recordings(keeps_text=cues)]
    if window or cues:
        stages.append((cutting.JoinCues if cues else cutting.CutEvenly)(least, most))
    else:
        model_path()
        stages += cutting.Pieces(), cutting.FindSpeech(), cutting.CutInPauses(least, most)
    described |= {"cues": True} if cues else {}
    return _added(source, layer, stages, described, "segment", "", options)


def _added(
    source: Sources | Dataset,
    layer: Source | None,
    stages: list[Stage],
    described: dict[str, Any],
    command: str,
    identity: str,
    options: dict[str, Any],
) -> Any:
    overwrite = options.pop("overwrite", False)
    dataset = opened(source, options)
    if layer is None:
        if overwrite:
            raise UsageError("--overwrite is for a --layer")
        return dataset.run(stages)
    from .sinks.layer import Work, write_layer

    work = Work(command=command, options=described, identity=identity, stages=stages)
    return write_layer(dataset, layer, work, overwrite)
