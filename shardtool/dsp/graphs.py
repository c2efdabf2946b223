"""Running a pair of STFT graphs, ours or anyone's, under onnxruntime."""

import os
from typing import Any, TypeAlias

import numpy as np

from ..base.errors import DataError, UsageError, import_extra
from .framing import Floats, Spectra
from .settings import StftSettings
from .transform import join_parts

FORWARD, INVERSE = "stft.onnx", "istft.onnx"

Model: TypeAlias = bytes | str | os.PathLike[str]

_FLOAT, _INT64 = "tensor(float)", "tensor(int64)"
_CONTRACT = (
    f"{FORWARD} must take float32 wave [B, L] to real and imag [B, F, T], and {INVERSE} those "
    "and an int64 scalar length to wave, with B, L and T dynamic"
)


class Graphs:
    """Two graphs that are meant to compute the STFT of `settings`. It cannot be pickled.

    A model is bytes or a path; only a path finds weights stored beside the graph. A pair that
    cannot be loaded or does not fit is a `UsageError`; a run that fails, a `DataError`.
    """

    def __init__(self, forward: Model, inverse: Model, settings: StftSettings) -> None:
        self.settings = settings
        parts = {"real": _FLOAT, "imag": _FLOAT}
        self._forward = _Session(FORWARD, forward, {"wave": _FLOAT}, parts)
        self._inverse = _Session(INVERSE, inverse, {**parts, "length": _INT64}, {"wave": _FLOAT})
        # Whatever fails on a plain clip would fail on every one: say so once, now.
        length = settings.longest(settings.overlap + 32)
        try:
            self.istft(self.stft(np.zeros((1, length), np.float32)), length)
        except DataError as error:
            raise UsageError(error.cause, remedy=error.remedy) from None

    def stft(self, waves: Floats) -> Spectra:
        """(batch, length) to (batch, bins, frames)."""
        real, imag = self._forward.run(wave=waves)
        expected = (len(waves), self.settings.bins, self.settings.count(waves.shape[1]))
        for part in (real, imag):
            if part.shape != expected:
                raise DataError(
                    f"{FORWARD} takes a wave of {list(waves.shape)} to {list(part.shape)}, where "
                    f"an n_fft of {self.settings.n_fft} and a hop of {self.settings.hop} give "
                    f"{list(expected)}",
                    remedy="give the n_fft, hop and centring that the graphs were made with",
                )
        return join_parts(real, imag)

    def istft(self, spectra: Spectra, length: int) -> Floats:
        """(batch, bins, frames) to (batch, length)."""
        feed = {"real": spectra.real, "imag": spectra.imag, "length": np.array(length, np.int64)}
        (waves,) = self._inverse.run(**feed)
        if waves.shape != (len(spectra), length):
            raise DataError(
                f"{INVERSE} returns a wave of {list(waves.shape)}, not {[len(spectra), length]}",
                remedy="make it return `length` samples; hop * (T - 1) drops the end of a clip",
            )
        return waves

    def forward(self, wave: Floats) -> Spectra:
        return np.asarray(self.stft(wave[None])[0])

    def inverse(self, spectra: Spectra, length: int) -> Floats:
        return np.asarray(self.istft(spectra[None], length)[0])


class _Session:
    """One graph. onnxruntime's errors share no class but Exception, so that is what is caught."""

    def __init__(
        self, name: str, model: Model, inputs: dict[str, str], outputs: dict[str, str]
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
        takes = {port.name: port.type for port in self._session.get_inputs()}
        gives = {port.name: port.type for port in self._session.get_outputs()}
        if takes != inputs or not outputs.items() <= gives.items():
            raise UsageError(
                f"{name} takes {_listed(takes)} and gives {_listed(gives)}", remedy=_CONTRACT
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
