"""The options of `segment`, and the stages that they choose."""

from typing import Any

from .adding import added
from .base.errors import UsageError
from .dataset import Dataset, Source, Sources
from .dsp.vad import model_path
from .engine.chunk import Stage
from .stages.pieces import Pieces
from .stages.segment import CutEvenly, CutInPauses, FindSpeech, JoinCues, Recordings

_SHORTEST_CLIP, _LONGEST_CLIP = 0.01, 86_400


def segment(
    source: Sources | Dataset,
    layer: Source | None = None,
    *,
    min_seconds: float | None = None,
    max_seconds: float | None = None,
    window: float | None = None,
    cues: bool = False,
    align: bool = False,
    model: str | None = None,
    **options: Any,
) -> Any:
    """The clips of each recording, or with `layer` a summary of what is stored.

    `options` are `overwrite` and those of `Dataset`.
    """
    lengths = {"min_seconds": min_seconds, "max_seconds": max_seconds, "window": window}
    for name, seconds in lengths.items():
        if seconds is not None and not _SHORTEST_CLIP <= seconds <= _LONGEST_CLIP:
            limits = f"from {_SHORTEST_CLIP} to {_LONGEST_CLIP:,} seconds"
            raise UsageError(f"--{name.replace('_', '-')} must be {limits}")
    if bool(window) + cues + align > 1:
        raise UsageError("--window, --cues and --align exclude each other")
    if window and max_seconds:
        raise UsageError("--window excludes --max-seconds")
    if model is not None and not align:
        raise UsageError("--model needs --align")
    most = window or max_seconds or 30
    least = min_seconds or (0 if cues else min(1, most / 2))
    if least > (most if window or cues else most / 2):
        share = "" if window or cues else "half of "
        raise UsageError(f"--min-seconds may be at most {share}the longest clip, {most:g} s")
    stages: list[Stage] = [Recordings("cues" if cues else "align" if align else None)]
    if window or cues:
        stages.append((JoinCues if cues else CutEvenly)(least, most))
    elif align:
        from .asr.align import CutAtSentences, Spell

        stages += Pieces(24, 3, 3), Spell(model), CutAtSentences(least, most)
    else:
        model_path()  # So that its absence is told at once.
        stages += Pieces(128, 4, 0), FindSpeech(), CutInPauses(least, most)
    given = lengths | {"cues": cues, "align": align, "model": model}
    described = {name: value for name, value in given.items() if value}
    return added(source, layer, stages, described, "segment", "", options)
