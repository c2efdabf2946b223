"""Loads a model of Hugging Face's transformers onto a device. No code that comes with it is run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import Lock
from typing import Any

from ..base.errors import ShardtoolError, UsageError, import_extra
from ..base.tasks import keep_heap

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"
CHOOSE = f"give --model the name or folder of a model such as {DEFAULT_MODEL}"

_SAFELY = {"trust_remote_code": False}


class Device:
    """Where a model runs, as torch names it.

    This sets torch to one thread: a clip to each core is faster than every core to one clip.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._torch = torch = import_extra("torch", "asr", "running a model")
        try:
            torch.zeros(1, device=name).cpu()
        except Exception as error:  # Each backend raises its own.
            cause = f"cannot use --device {name}: {_reason(error).partition('. ')[0]}"
            raise UsageError(cause, remedy="give cpu, or a GPU such as cuda or cuda:1") from None
        self.is_cpu: bool = torch.device(name).type == "cpu"
        # Threads take turns on a GPU, so that its memory need not grow with -j.
        self._turn = nullcontext() if self.is_cpu else Lock()
        torch.set_num_threads(1)
        keep_heap()

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with self._turn, self._torch.inference_mode():
                yield
        except self._torch.cuda.OutOfMemoryError:
            cause = f"{self.name} is out of memory"
            raise ShardtoolError(cause, remedy="lower --batch-size") from None


def is_whisper(name: str) -> bool:
    with _loading(name) as transformers:
        kind: str = transformers.AutoConfig.from_pretrained(name, **_SAFELY).model_type
    return kind == "whisper"


def load(name: str, model_class: str, device: Device) -> tuple[Any, Any, Any]:
    """The model, its feature extractor and its tokenizer."""
    with _loading(name) as transformers:
        model, loading = getattr(transformers, model_class).from_pretrained(
            name, dtype="float32", output_loading_info=True, **_SAFELY
        )
        # Only training uses the mask's embedding. Anything else missing would be random.
        if missing := sorted(k for k in loading["missing_keys"] if "masked_spec" not in k):
            raise ValueError(f"it has no trained {missing[0]}")
        features = transformers.AutoFeatureExtractor.from_pretrained(name, **_SAFELY)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **_SAFELY)
        return model.eval().to(device.name), features, tokenizer


@contextmanager
def _loading(name: str) -> Iterator[Any]:
    """Gives transformers, silenced, and makes one line of what it raises."""
    transformers = import_extra("transformers", "asr", "running a model")
    if name.startswith((".", "/")) and not os.path.isdir(name):
        raise ShardtoolError("no such folder", path=name, remedy=CHOOSE)
    logging = transformers.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    except Exception as error:  # The hub, safetensors and each architecture raise their own.
        cause = f"cannot load the model: {_reason(error)}"
        raise ShardtoolError(cause, path=name, remedy=CHOOSE) from None
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")
