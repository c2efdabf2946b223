"""Chooses the recogniser for a model, by what its configuration says that it is."""

from ..base.errors import UsageError
from . import pretrained
from .recogniser import InProcess, Recogniser
from .whisper import Whisper

GPU_BATCH_SIZE = 16


def load_recogniser(
    name: str | None = None,
    *,
    language: str | None = None,
    device: str | None = None,
    batch_size: int | None = None,
) -> Recogniser:
    """A CTC model or Whisper, by its name on the hub or from a folder."""
    placed = {} if device is None else {"device": device}
    if batch_size is None:
        batch_size = 1 if (device or "cpu").startswith("cpu") else GPU_BATCH_SIZE
    elif batch_size < 1:
        raise UsageError(f"--batch-size must be at least 1, not {batch_size}")
    try:
        model = pretrained.Pretrained(name, **placed)
    except pretrained.WhisperRefusedError as refused:
        return Whisper(refused.model, language, batch_size=batch_size, **placed)
    if language is not None:
        raise UsageError("--language applies only to Whisper: a CTC model cannot be told one")
    return InProcess(model, batch_size)
