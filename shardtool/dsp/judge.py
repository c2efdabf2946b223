"""What STFT settings do to a clip, told from the envelope alone."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..base.errors import UsageError
from . import envelope
from .framing import Floats
from .settings import StftSettings, least_hop


class Affected(msgspec.Struct, frozen=True):
    """How many samples of a long clip have some weakness."""

    head: int
    """At the start."""
    per_hop: int
    """In every hop, all along the clip."""
    tail: int
    """At the end, for the worst length."""

    def __bool__(self) -> bool:
        return bool(self.head or self.per_hop or self.tail)

    def __str__(self) -> str:
        if self.per_hop:
            return f"{_samples(self.per_hop)} in every hop"
        head = [f"{_samples(self.head)} at the start"] if self.head else []
        tail = [f"up to {_samples(self.tail)} at the end"] if self.tail else []
        return " and ".join(head + tail) or "no samples"


class Judgement(msgspec.Struct, frozen=True):
    invertible: bool
    """Whether the window and hop meet the nonzero overlap-add (NOLA) condition."""
    lost: Affected
    """Samples that no inverse can recover."""
    ill_conditioned: Affected
    """Samples, other than the lost, whose envelope is at most 1% of its peak."""
    findings: tuple[str, ...]
    """The above in words; empty when every sample comes back."""
    remedy: str | None
    """A change after which every sample comes back."""


def judge(settings: StftSettings) -> Judgement:
    lost = _below(settings, envelope.LOST)
    weak = _weak(settings)
    ill = Affected(weak.head - lost.head, weak.per_hop - lost.per_hop, weak.tail - lost.tail)
    findings = []
    if lost.per_hop:
        findings.append(f"{_fails_nola(settings)}: {lost} cannot be recovered")
    elif lost:
        findings.append(f"{lost} cannot be recovered: no window has weight there")
    if ill:
        findings.append(
            f"ill-conditioned: {ill}{', besides those lost' if lost else ''}; the envelope is "
            f"at most {envelope.ILL_CONDITIONED:.0%} of its peak there, which magnifies rounding"
        )
    remedy = _remedy(settings) if weak else None
    return Judgement(not lost.per_hop, lost, ill, tuple(findings), remedy)


def require_invertible(settings: StftSettings) -> None:
    if envelope.steady(settings).min() <= envelope.LOST:
        raise UsageError(_fails_nola(settings), remedy=_remedy(settings))


def _fails_nola(settings: StftSettings) -> str:
    return (
        f"a {settings.window} window of {settings.win_length} with a hop of {settings.hop} "
        "cannot be inverted (it fails NOLA)"
    )


def _weak(settings: StftSettings) -> Affected:
    return _below(settings, envelope.ILL_CONDITIONED * envelope.steady(settings).max())


def _below(settings: StftSettings, level: float) -> Affected:
    per_hop = int(np.count_nonzero(envelope.steady(settings) <= level))
    length = settings.longest(2 * settings.overlap + 1)
    sound = np.flatnonzero(envelope.of_clip(settings, length) > level)
    return Affected(int(sound[0]), per_hop, length - 1 - int(sound[-1]))


def _remedy(settings: StftSettings) -> str:
    # A vocoder's padding is part of its design, so it is kept if a shorter hop will do.
    if settings.pad == "same" and not _weak(shorter := _with_sound_hop(settings)):
        return f"use a hop of at most {shorter.hop}"
    changes = [] if settings.pad == "center" else ["centre the frames"]
    if _weak(centred := replace(settings, pad="center")):
        changes.append(f"use a hop of at most {_with_sound_hop(centred).hop}")
    return " and ".join(changes)


def _with_sound_hop(settings: StftSettings) -> StftSettings:
    """The longest hop that leaves no sample weak, or else the shortest that is worth trying."""
    # A clip ends up to one hop past the middle of its last frame, or with "same" one and a half.
    safe = settings.win_length // (6 if settings.pad == "same" else 4)
    hops = range(max(safe, least_hop(settings.n_fft)), settings.hop)
    fine = bisect_left(hops, True, key=lambda hop: bool(_weak(replace(settings, hop=hop))))
    return replace(settings, hop=hops.start + max(fine - 1, 0))


def _samples(count: int) -> str:
    return f"{count} sample{'' if count == 1 else 's'}"


class Region(NamedTuple):
    name: str
    span: slice
    weak: dict[str, NDArray[np.bool_]]
    """Masks over the span for "ill" (ill-conditioned) and "lost" samples; empty if it has none."""

    def sound(self, values: Floats) -> Floats:
        """Those of a channel's `values` that lie here and are not weak."""
        here = values[self.span]
        return here[~(self.weak["ill"] | self.weak["lost"])] if self.weak else here


def split(settings: StftSettings, length: int, before: int = 0, after: int = 0) -> Iterator[Region]:
    """The regions of `length` samples. An end with a margin is a cut, so has no head or tail."""
    ends = envelope.of_ends(settings, length)
    floor = max(envelope.ILL_CONDITIONED * ends.max(initial=0), envelope.LOST)
    start = before or min(settings.n_fft, length // 2)
    stop = length - (after or min(settings.n_fft, length - start))
    for name, span, levels in (
        ("head", slice(0, 0 if before else start), ends[:start]),
        ("interior", slice(start, stop), envelope.steady(settings)),
        ("tail", slice(length if after else stop, length), ends[len(ends) - (length - stop) :]),
    ):
        if span.start == span.stop:
            continue
        if levels.min() > floor:
            yield Region(name, span, {})
            continue
        if name == "interior":
            levels = levels[(np.arange(start, stop) + settings.padding) % settings.hop]
        lost = levels <= envelope.LOST
        yield Region(name, span, {"ill": (levels <= floor) & ~lost, "lost": lost})
