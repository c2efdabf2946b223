"""Whisper, decoded greedily, with its language and a flag on results that look invented."""

import inspect
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from ..base.errors import ShardtoolError, UsageError
from ..dsp.framing import Floats
from ..folding import fold
from .loading import CHOOSE, Device, load
from .protocol import RecognitionError
from .recogniser import Heard, Speech, require_finite

_MULTILINGUAL_TOKENS = 51865
"""The English-only models have fewer."""

_OTHER_CODES = {"cmn": "zh", "eng": "en", "fil": "tl", "jv": "jw", "nb": "no"}
_UNSPACED = {"ja", "km", "lo", "my", "th", "yue", "zh"}

_LOOP = re.compile(r"(.{8,}?)\1{3}")
_NO_SPEECH = 0.6
"""The model's own probability that nobody speaks, above which Whisper's authors believe it."""

_SILENT_PEAK = 0.001


class _Window(NamedTuple):
    """What was heard in as much audio as the model takes at once."""

    text: str
    language: str
    is_silent: bool
    is_finished: bool

    def is_suspect(self) -> bool:
        words = fold(self.text)
        return not self.is_finished or bool(words and (self.is_silent or has_loop(words)))


class _Decoder:
    """Given the next tokens for each window of a batch, gives the logits of the one after them."""

    def __init__(self, model: Any, features: Any) -> None:
        self._model = model
        self._encoded = model.model.encoder(features.to(model.device))
        self._cache = None
        # transformers renamed it within version 5.
        is_new = "cache" in inspect.signature(model.forward).parameters
        self._cache_name = "cache" if is_new else "past_key_values"

    def __call__(self, tokens: list[list[int]]) -> Any:
        import torch

        found = self._model(
            encoder_outputs=self._encoded,
            decoder_input_ids=torch.tensor(tokens, device=self._model.device),
            use_cache=True,
            **{self._cache_name: self._cache},
        )
        self._cache = getattr(found, self._cache_name)
        return found.logits[:, -1]


class Whisper:
    """Hears in `language`, or else in each clip's own, or else in the one that it detects."""

    max_nbest = 1

    def __init__(
        self, name: str, language: str | None = None, device: str = "cpu", batch_size: int = 1
    ) -> None:
        self._arguments = name, language, device, batch_size
        self.batch_size, self._device = batch_size, Device(device)
        self._model, self._features, self._tokenizer = load(
            name, "WhisperForConditionalGeneration", self._device
        )
        from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

        self.sample_rate: int = self._features.sampling_rate
        tokens: dict[str, int] = self._tokenizer.get_vocab()
        try:
            self._start, self._end, self._transcribe, self._no_times = (
                tokens[f"<|{role}|>"]
                for role in ("startoftranscript", "endoftext", "transcribe", "notimestamps")
            )
        except KeyError as error:
            raise ShardtoolError(f"the model lacks {error}", path=name, remedy=CHOOSE) from None
        self._no_speech = self._no_times - 1  # Its name differs between versions.
        self._is_multilingual = self._model.config.vocab_size >= _MULTILINGUAL_TOKENS
        known = LANGUAGES if self._is_multilingual else ["en"]
        self._languages = {c: tokens[f"<|{c}|>"] for c in known if f"<|{c}|>" in tokens}
        self._codes: dict[str, str] = TO_LANGUAGE_CODE | _OTHER_CODES
        self._language = None if language is None else self._code(language, UsageError)
        self.described: dict[str, Any] = {"model": name}
        self.described |= {"language": self._language} if self._language else {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker loads it for itself, once."""
        return _kept, self._arguments

    def hear(self, batch: Sequence[Speech], nbest: int, stop: Event) -> list[Heard]:
        given = [self._language or (s.language and self._code(s.language)) for s in batch]
        heard: list[list[_Window]] = [[] for _ in batch]
        cut = (windows(s.waveform, self._features.n_samples, self.sample_rate) for s in batch)
        for nth in zip_longest(*cut):
            if stop.is_set():
                raise RecognitionError("stopped")
            audio = {clip: window for clip, window in enumerate(nth) if window is not None}
            languages = [given[clip] or _spoken_language(heard[clip]) for clip in audio]
            for clip, window in zip(audio, self._decode([*audio.values()], languages), strict=True):
                heard[clip].append(window)
        return [
            _joined(parts, detects=self._is_multilingual and not language)
            for parts, language in zip(heard, given, strict=True)
        ]

    def _code(self, language: str, error: type[ShardtoolError] = RecognitionError) -> str:
        """Whisper's code for a tag such as `pt-BR`, or for a language's English name."""
        name = re.split("[-_]", language.strip().lower())[0]
        if (code := self._codes.get(name, name)) not in self._languages:
            remedy = "give --language a code that it knows, such as en"
            raise error(f"the model does not know the language {language!r:.40}", remedy=remedy)
        return code

    def _decode(self, audio: list[Floats], languages: list[str | None]) -> list[_Window]:
        """Unlike `generate`, this encodes once for the language, the silence and the words."""
        inputs = self._features(audio, sampling_rate=self.sample_rate, return_tensors="pt")
        with self._device.running():
            step = _Decoder(self._model, inputs.input_features)
            first = require_finite(step([[self._start]] * len(audio)).softmax(-1).cpu().numpy())
            codes = [code or self._likeliest(p) for code, p in zip(languages, first, strict=True)]
            written = self._write(step, [self._prompt(code) for code in codes])
        return [
            _Window(
                self._text(tokens),
                code,
                bool(chances[self._no_speech] > _NO_SPEECH or np.ptp(window) < 2 * _SILENT_PEAK),
                tokens[-1] == self._end,
            )
            for window, code, chances, tokens in zip(audio, codes, first, written, strict=True)
        ]

    def _text(self, tokens: list[int]) -> str:
        words = [token for token in tokens if token != self._end]
        return str(self._tokenizer.decode(words, clean_up_tokenization_spaces=False)).strip()

    def _likeliest(self, chances: Floats) -> str:
        return max(self._languages, key=lambda code: chances[self._languages[code]])

    def _prompt(self, code: str) -> list[int]:
        task = [self._languages[code], self._transcribe] if self._is_multilingual else []
        return [*task, self._no_times]

    def _write(self, step: _Decoder, prompts: list[list[int]]) -> list[list[int]]:
        """The likeliest token each time, up to the end token or the decoder's limit."""
        settings = self._model.generation_config
        never = list(settings.suppress_tokens or [])
        banned = never + list(settings.begin_suppress_tokens or [])
        written: list[list[int]] = [[] for _ in prompts]
        fed = prompts
        for _ in range(self._model.config.max_target_positions - len(prompts[0]) - 1):
            logits = step(fed)
            logits[:, banned] = -np.inf
            # Timestamps and the other special tokens come after the end token.
            best = logits[:, : self._end + 1].argmax(-1).tolist()
            for tokens, token in zip(written, best, strict=True):
                if self._end not in tokens[-1:]:
                    tokens.append(token)
            fed, banned = [tokens[-1:] for tokens in written], never
            if all(last == [self._end] for last in fed):
                break
        return written


@lru_cache(maxsize=1)
def _kept(name: str, language: str | None, device: str, batch_size: int) -> Whisper:
    return Whisper(name, language, device, batch_size)


def has_loop(words: str) -> bool:
    """Whether eight or more characters come four times in a row."""
    return _LOOP.search(f"{words} ") is not None


def windows(waveform: Floats, longest: int, rate: int) -> Iterator[Floats]:
    """All of the audio, cut in the quietest 0.2 s of each window's last third."""
    pause, earliest = rate // 5, longest * 2 // 3
    while len(waveform) > longest:
        # The model invents words for a scrap, so a sixth of a window is left at least.
        latest = min(longest, len(waveform) - longest // 6)
        energy = np.cumsum(np.square(waveform[earliest:latest], dtype=np.float64))
        cut = earliest + 1 + int(np.argmin(energy[pause:] - energy[:-pause])) + pause // 2
        yield waveform[:cut]
        waveform = waveform[cut:]
    if len(waveform):
        yield waveform


def _spoken_language(heard: list[_Window]) -> str | None:
    return next((window.language for window in heard if not window.is_silent), None)


def _joined(heard: list[_Window], detects: bool) -> Heard:
    language = _spoken_language(heard)
    text = ("" if language in _UNSPACED else " ").join(w.text for w in heard if w.text)
    suspect = any(window.is_suspect() for window in heard)
    return Heard([text], detected_language=language if detects else None, suspect=suspect)
