"""Running STFT graphs, ours or anyone's, under onnxruntime."""

import os
from dataclasses import asdict
from typing import Any, TypeAlias

import numpy as np

from ..base.errors import DataError, UsageError, import_extra
from .framing import Floats, Spectra
from .settings import StftSettings
from .stft import stft
from .transform import join_parts

FORWARD, INVERSE = "stft.onnx", "istft.onnx"

Model: TypeAlias = bytes | str | os.PathLike[str]

_FLOAT, _INT64 = "tensor(float)", "tensor(int64)"
_CONTRACT = (
    f"{FORWARD} must take float32 wave [B, L] to real and imag [B, F, T], and {INVERSE} those, "
    "and optionally an int64 scalar length, to wave, with B, L and T dynamic"
)
_MADE_WITH = "give the n_fft, hop and padding that the graphs were made with"


class Graphs:
    """Graphs that are meant to compute the STFT of `settings`. It cannot be pickled.

    A model is bytes or a path; only a path finds weights stored beside the graph. Without a
    `forward` one, the inverse gets the FFT's spectra. Graphs that cannot be loaded or do not fit
    are a `UsageError`; a run that fails, a `DataError`.
    """

    def __init__(self, forward: Model | None, inverse: Model, settings: StftSettings) -> None:
        self.settings = settings
        wave, parts = {"wave": _FLOAT}, {"real": _FLOAT, "imag": _FLOAT}
        self._forward = None if forward is None else _Session(FORWARD, forward, [wave], parts)
        self._inverse = _Session(INVERSE, inverse, [parts, parts | {"length": _INT64}], wave)
        self.has_forward = forward is not None
        self.takes_length = "length" in self._inverse.inputs
        # Whatever fails on a plain clip would fail on every one: say so once, now.
        length = settings.longest(settings.overlap + 32)
        try:
            self.istft(self.stft(np.zeros((1, length), np.float32)), length)
        except DataError as error:
            raise UsageError(error.cause, remedy=error.remedy) from None

    def returned(self, length: int) -> int:
        """The samples of a clip that come back. Frames alone tell only the least it can have."""
        return length if self.takes_length else self.settings.shortest(self.settings.count(length))

    def stft(self, waves: Floats) -> Spectra:
        """(batch, length) to (batch, bins, frames)."""
        if self._forward is None:
            return stft(waves, **asdict(self.settings))
        real, imag = self._forward.run(wave=waves)
        expected = (len(waves), self.settings.bins, self.settings.count(waves.shape[1]))
        for part in (real, imag):
            if part.shape != expected:
                raise DataError(
                    f"{FORWARD} takes a wave of {list(waves.shape)} to {list(part.shape)}, where "
                    f"an n_fft of {self.settings.n_fft} and a hop of {self.settings.hop} give "
                    f"{list(expected)}",
                    remedy=_MADE_WITH,
                )
        return join_parts(real, imag)

    def istft(self, spectra: Spectra, length: int) -> Floats:
        """(batch, bins, frames) of clips of `length` to (batch, `returned(length)`)."""
        feed: dict[str, Any] = {"real": spectra.real, "imag": spectra.imag}
        if self.takes_length:
            feed["length"] = np.array(length, np.int64)
        (waves,) = self._inverse.run(**feed)
        if list(waves.shape) != (expected := [len(spectra), self.returned(length)]):
            remedy = f"{_MADE_WITH}, and have it trim that padding from each end"
            if self.takes_length:
                remedy = "make it return `length` samples, or remove that input"
            cause = f"{INVERSE} returns a wave of {list(waves.shape)}, not {expected}"
            raise DataError(f"{cause}, for {spectra.shape[2]} frames", remedy=remedy)
        return waves

    def forward(self, wave: Floats) -> Spectra:
        return np.asarray(self.stft(wave[None])[0])

    def inverse(self, spectra: Spectra, length: int) -> Floats:
        return np.asarray(self.istft(spectra[None], length)[0])


class _Session:
    """One graph. onnxruntime's errors share no class but Exception, so that is what is caught."""

    def __init__(
        self, name: str, model: Model, signatures: list[dict[str, str]], outputs: dict[str, str]
    ) -> None:
        # Unless told otherwise before it loads, onnxruntime sends usage reports to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        runtime = import_extra("onnxruntime", "onnx", "running graphs")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # Clips are spread over processes instead.
        options.log_severity_level = 4  # It would print what it also raises.
        source = model if isinstance(model, bytes) else os.fspath(model)
        try:
            self._session = runtime.InferenceSession(
                source, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:
            raise UsageError(
                f"cannot load {name}: {_reason(error)}",
                remedy="give an ONNX model that onnxruntime supports",
                path=source if isinstance(source, str) else None,
            ) from None
        self._name, self._outputs = name, list(outputs)
        self.inputs = {port.name: port.type for port in self._session.get_inputs()}
        gives = {port.name: port.type for port in self._session.get_outputs()}
        if self.inputs not in signatures or not outputs.items() <= gives.items():
            raise UsageError(
                f"{name} takes {_listed(self.inputs)} and gives {_listed(gives)}", remedy=_CONTRACT
            )

    def run(self, **feed: Any) -> list[Floats]:
        try:
            return list(self._session.run(self._outputs, feed))
        except Exception as error:
            shape = list(next(iter(feed.values())).shape)
            raise DataError(
                f"{self._name} fails on an input of {shape}: {_reason(error)}", remedy=_CONTRACT
            ) from None


def _listed(ports: dict[str, str]) -> str:
    return ", ".join(f"{name}: {kind}" for name, kind in ports.items()) or "nothing"


def _reason(error: Exception) -> str:
    """The message on one line, without the codes in front of it."""
    return " ".join(str(error).split(" : ", 3)[-1].split()).rstrip(".")
