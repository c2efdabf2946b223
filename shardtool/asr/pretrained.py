"""Any CTC model of Hugging Face's transformers, as an acoustic model on the CPU."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from ..base.errors import ShardtoolError, import_extra
from ..base.tasks import keep_heap
from ..dsp.framing import Floats
from .protocol import RecognitionError

DEFAULT_MODEL = "facebook/wav2vec2-base-960h"

_SHORTEST_SECONDS = 0.16
"""Less is padded, as it may not fill a frame. It is a whole number of every usual hop."""

_CHOOSE = f"give --model the name or folder of a CTC model, such as {DEFAULT_MODEL}"


class Pretrained:
    """Loads a model by its name on the hub, or from a folder. No code that comes with it is run.

    This sets torch to one thread: a clip to each core is faster than every core to one clip.
    """

    def __init__(self, name: str | None = None) -> None:
        self.name = name = name or DEFAULT_MODEL
        self._torch = torch = import_extra("torch", "asr", "running a model")
        from .frontend import speed_up

        torch.set_num_threads(1)
        keep_heap()
        self._model, self._features, tokenizer = _load(name)
        self.sample_rate: int = self._features.sampling_rate
        self._shortest = round(_SHORTEST_SECONDS * self.sample_rate)
        probe = np.random.default_rng(0).normal(0, 0.1, 2 * self._shortest).astype(np.float32)
        with torch.no_grad():
            speed_up(self._model, torch.from_numpy(probe)[None])
            for module in list(self._model.modules()):
                # Or the weights would be normalised again for every clip.
                if torch.nn.utils.parametrize.is_parametrized(module, "weight"):
                    torch.nn.utils.parametrize.remove_parametrizations(module, "weight")
        # Configurations do not state the hop in any one way.
        frames, tokens = self.probabilities(probe).shape
        self.hop = self._shortest // (frames - len(self.probabilities(probe[: self._shortest])))
        self.blank: int = tokenizer.pad_token_id
        if self.blank is None or self.blank >= tokens:
            raise ShardtoolError("the model has no blank token", path=name, remedy=_CHOOSE)
        self.pieces: Sequence[str] = _pieces(tokenizer, tokens)

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker loads it for itself, once."""
        return _kept, (self.name,)

    def probabilities(self, waveform: Floats) -> Floats:
        waveform = np.pad(waveform, (0, max(0, self._shortest - len(waveform))))
        inputs = self._features(waveform, sampling_rate=self.sample_rate, return_tensors="pt")
        with self._torch.inference_mode():
            found: Floats = self._model(**inputs).logits[0].softmax(dim=-1).numpy()
        if not np.isfinite(found).all():
            raise RecognitionError("the model gave numbers that are not finite")
        return found


@lru_cache(maxsize=1)
def _kept(name: str) -> Pretrained:
    return Pretrained(name)


def _load(name: str) -> tuple[Any, Any, Any]:
    transformers = import_extra("transformers", "asr", "running a model")
    if name.startswith((".", "/")) and not os.path.isdir(name):
        raise ShardtoolError("no such folder", path=name, remedy=_CHOOSE)
    safely = {"trust_remote_code": False}
    try:
        with _silenced(transformers.logging):
            model, loading = transformers.AutoModelForCTC.from_pretrained(
                name, dtype="float32", output_loading_info=True, **safely
            )
            # Only training uses the mask's embedding. Anything else missing would be random.
            if missing := sorted(k for k in loading["missing_keys"] if "masked_spec" not in k):
                raise ValueError(f"it has no trained {missing[0]}")
            features = transformers.AutoFeatureExtractor.from_pretrained(name, **safely)
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **safely)
    except Exception as error:  # The hub, safetensors and each architecture raise their own.
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        cause = f"cannot load the model: {reason}"
        raise ShardtoolError(cause, path=name, remedy=_CHOOSE) from None
    return model.eval(), features, tokenizer


@contextmanager
def _silenced(logging: Any) -> Iterator[None]:
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def _pieces(tokenizer: Any, count: int) -> list[str]:
    """Vocabularies end words with a token of their own, or mark a piece that starts one."""
    spelled = dict.fromkeys([None, *tokenizer.all_special_tokens], "")
    if delimiter := getattr(tokenizer, "word_delimiter_token", None):
        spelled[str(delimiter)] = " "
    tokens = tokenizer.convert_ids_to_tokens(list(range(count)))
    pieces = [spelled.get(token, token).replace("\u2581", " ") for token in tokens]
    return [piece.lower() for piece in pieces] if getattr(tokenizer, "do_lower_case", 0) else pieces
