"""Any CTC model of Hugging Face's transformers, as an acoustic model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..base.errors import ShardtoolError
from ..dsp.framing import Floats
from .loading import CHOOSE, DEFAULT_MODEL, Device, is_whisper, load
from .recogniser import require_finite

_SHORTEST_SECONDS = 0.16
"""Less is padded, as it may not fill a frame. It is a whole number of every usual hop."""


class WhisperRefusedError(ShardtoolError):
    def __init__(self, model: str) -> None:
        cause = "this needs a CTC model, and Whisper works only with `transcribe --model`"
        super().__init__(cause, path=model, remedy=CHOOSE)
        self.model = model


class Pretrained:
    """Loads a model by its name on the hub, or from a folder. No code that comes with it is run."""

    def __init__(self, name: str | None = None, device: str = "cpu") -> None:
        self.name = name = name or DEFAULT_MODEL
        self._device = Device(device)
        import torch

        from .frontend import detach, speed_up

        if is_whisper(name):
            raise WhisperRefusedError(name)
        self._model, self._features, tokenizer = load(name, "AutoModelForCTC", self._device)
        self.sample_rate: int = self._features.sampling_rate
        self._shortest = round(_SHORTEST_SECONDS * self.sample_rate)
        probe = np.random.default_rng(0).normal(0, 0.1, 2 * self._shortest).astype(np.float32)
        with torch.no_grad():
            if self._device.is_cpu:
                speed_up(self._model, torch.from_numpy(probe)[None])
            self._frontend = detach(self._model)
            for module in list(self._model.modules()):
                # Or the weights would be normalised again for every clip.
                if torch.nn.utils.parametrize.is_parametrized(module, "weight"):
                    torch.nn.utils.parametrize.remove_parametrizations(module, "weight")
        # Configurations do not state the hop in any one way.
        frames, tokens = self.probabilities(probe).shape
        self.hop = self._shortest // (frames - len(self.probabilities(probe[: self._shortest])))
        self.blank: int = tokenizer.pad_token_id
        if self.blank is None or self.blank >= tokens:
            raise ShardtoolError("the model has no blank token", path=name, remedy=CHOOSE)
        self.pieces: Sequence[str] = _pieces(tokenizer, tokens)

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker loads it for itself, once."""
        return _kept, (self.name, self._device.name)

    def probabilities(self, waveform: Floats) -> Floats:
        found: Floats = self._run([waveform])[0]
        return found

    def batch_probabilities(self, waveforms: Sequence[Floats]) -> list[Floats]:
        # With whole hops, it is known how many of the frames are padding.
        lengths = [max(self._shortest, len(w) + -len(w) % self.hop) for w in waveforms]
        found = self._run([_padded(w, n) for w, n in zip(waveforms, lengths, strict=True)])
        padding = [(max(lengths) - length) // self.hop for length in lengths]
        return [frames[: len(frames) - n] for frames, n in zip(found, padding, strict=True)]

    def _run(self, waveforms: Sequence[Floats]) -> Floats:
        """Shaped (clips, frames of the longest, tokens)."""
        waveforms = [_padded(waveform, self._shortest) for waveform in waveforms]
        masked = {"padding": True, "return_attention_mask": True} if len(waveforms) > 1 else {}
        inputs = self._features(
            waveforms, sampling_rate=self.sample_rate, return_tensors="pt", **masked
        )
        with self._device.running():
            inputs = inputs.to(self._device.name)
            if self._frontend is not None:
                inputs["input_values"] = self._frontend(inputs.input_values, map(len, waveforms))
            return require_finite(self._model(**inputs).logits.softmax(dim=-1).cpu().numpy())


@lru_cache(maxsize=1)
def _kept(name: str, device: str) -> Pretrained:
    return Pretrained(name, device)


def _padded(waveform: Floats, length: int) -> Floats:
    return np.pad(waveform, (0, max(0, length - len(waveform))))


def _pieces(tokenizer: Any, count: int) -> list[str]:
    """Vocabularies end words with a token of their own, or mark a piece that starts one."""
    spelled = dict.fromkeys([None, *tokenizer.all_special_tokens], "")
    if delimiter := getattr(tokenizer, "word_delimiter_token", None):
        spelled[str(delimiter)] = " "
    tokens = tokenizer.convert_ids_to_tokens(list(range(count)))
    pieces = [spelled.get(token, token).replace("\u2581", " ") for token in tokens]
    return [piece.lower() for piece in pieces] if getattr(tokenizer, "do_lower_case", 0) else pieces
