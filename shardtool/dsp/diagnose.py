"""Naming the usual faults of home-made STFT graphs."""

import msgspec
import numpy as np

from ..base.errors import DataError
from .framing import Floats
from .graphs import FORWARD, INVERSE, Graphs
from .judge import split
from .roundtrip import TOLERANCE
from .signals import signal
from .transform import transform

_LONGEST_EMPTY, _LONGEST_SILENT = 1 << 26, 1 << 24
"""Samples in all the frames of a trial, which is what its memory grows with."""


class Fault(msgspec.Struct, frozen=True):
    kind: str
    """Tail attenuation, constant gain, forward mismatch, frame cap or unexplained."""
    cause: str
    remedy: str
    gain: float | None = None
    """The constant gain, or the least gain in the tail."""
    samples: int | None = None
    """The length of the attenuated tail at its worst; other clip lengths lose up to a hop less."""


def diagnose(graphs: Graphs, tolerance: float = TOLERANCE) -> list[Fault]:
    """What is wrong with `graphs`, if anything.

    It uses a signal of its own, since speech tends to end in silence, which hides a faulty tail.
    Every sample of that is 1 or -1, so each shows its own gain.
    """
    settings = graphs.settings
    wave = np.copysign(np.float32(1), signal("noise", settings))
    length = graphs.returned(len(wave))
    wave = wave[:length]
    spectra, expected = graphs.forward(wave), transform(settings, "fft").forward(wave)
    with np.errstate(all="ignore"):
        gains = graphs.inverse(spectra, length) * wave
        gap = np.abs(spectra - expected).max() / np.abs(expected).max()
        regions = list(split(settings, length))
        places = np.arange(length, dtype=np.float32)
        faults = _round_trip_faults(
            np.concatenate([region.sound(gains) for region in regions]),
            length - np.concatenate([region.sound(places) for region in regions]),
            settings.n_fft,
            tolerance,
        )
    if not gap <= tolerance:
        cause = f"{FORWARD} differs from the FFT by {gap:.2g} of the peak"
        remedy = "compare its window, padding, scale and sign of imag with the settings"
        faults.append(Fault("forward mismatch", cause, remedy))
    return faults


def find_cap(graphs: Graphs) -> tuple[int, Fault | None]:
    """The most frames that `graphs` were seen to take, and the fault if they refuse more.

    A batch of no clips has all the shapes of a long one, and next to none of the work.
    Graphs that refuse such a batch get one silent clip, which cannot be as long.
    """
    settings = graphs.settings

    def refusal(batch: int, count: int) -> str | None:
        length = settings.longest(count)
        try:
            graphs.istft(graphs.stft(np.zeros((batch, length), np.float32)), length)
        except DataError as error:
            return error.cause
        return None

    taken = settings.overlap + 32  # As when they were loaded.
    batch, samples = (1, _LONGEST_SILENT) if refusal(0, taken) else (0, _LONGEST_EMPTY)
    refused = max(samples // max(settings.n_fft, settings.hop), taken)
    if (cause := refusal(batch, refused)) is None:
        return refused, None
    while refused > 1.1 * taken:
        count = round((taken * refused) ** 0.5)
        if found := refusal(batch, count):
            refused, cause = count, found
        else:
            taken = count
    cause = f"the graphs take {taken:,} frames but not {refused:,}: {cause}"
    remedy = "build the envelope from the true frame count, with no buffer of a fixed size"
    return taken, Fault("frame cap", cause, remedy)


def _round_trip_faults(gains: Floats, from_end: Floats, edge: int, tolerance: float) -> list[Fault]:
    """Explain each sample's gain as one constant, and a drop in the last `edge` samples."""
    if np.abs(gains - 1).max() <= tolerance:
        return []
    gain = float(np.median(gains))
    shares = gains / gain
    off = ~(np.abs(shares - 1) <= tolerance)
    drop = off & (shares < 1) & (shares >= -tolerance) & (from_end <= edge)
    faults = []
    if not (off & (from_end > edge)).any():
        if abs(gain - 1) > tolerance:
            cause = f"the round trip multiplies the signal by {gain:.6g}"
            remedy = f"check the scale of {INVERSE}: 1 / n_fft, the envelope, and normalisation"
            faults.append(Fault("constant gain", cause, remedy, gain))
        if drop.any() and (drop == off).all():
            samples, least = int(from_end[drop].max()), float(shares[drop].min())
            cause = (
                f"up to {samples} samples at the end are attenuated, down to {least:.3f}, as "
                "when the envelope counts frames past the end of the clip"
            )
            remedy = "build the envelope from the true frame count, not by slicing a longer one"
            return [*faults, Fault("tail attenuation", cause, remedy, least, samples)]
        if faults and not off.any():
            return faults
    cause = f"the round trip is off by up to {np.abs(gains - 1).max():.2g} of full scale"
    remedy = "check that each graph uses the window, hop and padding of the settings"
    return [*faults, Fault("unexplained", cause, remedy)]
