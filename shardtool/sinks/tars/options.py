"""The options of `pack`, checked once."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from ...audio.convert import Conversion, Format
from ...base.errors import UsageError
from ...core.roles import roles_of
from ...dataset import Dataset
from ...engine.chunk import Stage
from ...sets.commit import Mode
from ...sets.index import is_name
from ...stages.convert import StoreAudio
from ...stages.features import AddFeatures, require_mel_rate
from ...stages.fields import AUDIO, GzipFields, Normalise, RequireFields
from ...stages.probe import Probe
from ...stages.split import parse_shares
from .layouts import LAYOUTS, Finish

if TYPE_CHECKING:
    from ...dsp.presets import MelSettings

DEFAULT_COUNT = 1000

MEL_OPTIONS = {
    **{n: n for n in ("mel_rate", "n_fft", "hop", "win_length", "pad", "pad_to", "fmin", "fmax")},
    **{f"mel_{name}": name for name in ("bins", "scale", "norm", "power", "floor")},
}
"""The setting that each changes."""

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_ARRAY_NAME = re.compile(r"[a-z0-9_-]+\.npy")

Names = str | Iterable[str]


class PackOptions(msgspec.Struct, kw_only=True):
    """Each is the command-line option of the same name."""

    name: str | None = None
    max_count: int | None = None
    max_size: int | str | None = None
    shards: int | None = None
    gzip: bool = False
    gzip_fields: Names = ()
    fields: Names = ()
    require: Names = ()
    rate: int | None = None
    mono: bool = False
    audio: Format | None = None
    bits: int | None = None
    loudness: float | None = None
    trim: bool = False
    fbank: bool = False
    mel: str | None = None
    mel_rate: int | None = None
    n_fft: int | None = None
    hop: int | None = None
    win_length: int | None = None
    pad: str | None = None
    pad_to: float | None = None
    mel_bins: int | None = None
    fmin: float | None = None
    fmax: float | None = None
    mel_scale: str | None = None
    mel_norm: str | None = None
    mel_power: int | None = None
    mel_floor: float | None = None
    stored_npy: str | None = None
    layout: str = "webdataset"
    split: str | Mapping[str, float] | None = None
    split_by: str | None = None
    split_seed: int | None = None
    resplit: bool = False
    append: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.append and self.overwrite:
            raise UsageError("--append and --overwrite exclude each other")
        if self.fbank and self.mel is not None:
            raise UsageError("--fbank and --mel exclude each other")
        if self.shards is not None and (self.max_count or self.max_size):
            raise UsageError("--shards excludes --max-count and --max-size")
        if any(n is not None and (n < 1 or n % 1) for n in (self.max_count, self.shards)):
            raise UsageError("--max-count and --shards must be whole numbers, at least 1")
        if self.loudness is not None and not -70 < self.loudness < 0:
            cause = f"--loudness must be above -70 and below 0 LUFS, not {self.loudness:g}"
            raise UsageError(cause, remedy="-23 is usual")
        if self.layout not in LAYOUTS:
            raise UsageError(f"unknown layout {self.layout!r}", remedy=f"use {', '.join(LAYOUTS)}")
        self._refuse(LAYOUTS[self.layout].refused, f"does not go with --layout {self.layout}")
        if self.stored_npy not in (None, "drop") and not _ARRAY_NAME.fullmatch(
            self.stored_npy or ""
        ):
            raise UsageError("--stored-npy is `drop`, or a name such as embedding.npy")
        if self.name is not None and not is_name(self.name):
            raise UsageError(
                f"{self.name!r} cannot name shards", remedy="use letters, digits, -, _"
            )
        self.max_size, self.split = self.size_limit, self.shares or None
        self.gzip_fields, self.fields = _names(self.gzip_fields), _names(self.fields)
        self.require = _names(self.require)
        self.conversion()

    @classmethod
    def take(cls, options: dict[str, Any]) -> "PackOptions":
        """Remove ours from `options`, which leaves those for reading."""
        return cls(**{name: options.pop(name) for name in cls.__struct_fields__ if name in options})

    @property
    def mode(self) -> Mode:
        return "append" if self.append else "overwrite" if self.overwrite else "new"

    @property
    def size_limit(self) -> int | None:
        return None if self.max_size is None else parse_size(self.max_size)

    @property
    def shares(self) -> dict[str, float]:
        return {} if self.split is None else parse_shares(self.split)

    @property
    def is_balanced(self) -> bool:
        """Whether the number of shards is settled first, which needs every sample's length."""
        return self.shards is not None or LAYOUTS[self.layout].is_even

    @property
    def adds_features(self) -> bool:
        return self.fbank or self.mel is not None

    @property
    def drops_audio(self) -> bool:
        """Whether the audio is read only for its features."""
        names = tuple(self.fields)
        return self.adds_features and bool(names) and not (AUDIO in names or roles_of(names).audio)

    def conversion(self) -> Conversion | None:
        asked = Conversion(self.rate, self.mono, self.audio, self.bits)
        return asked if asked != Conversion() or self.trim or self.loudness is not None else None

    def mel_settings(self) -> "MelSettings | None":
        if self.mel is None:
            return None
        from ...dsp.presets import MelSettings

        changes = {setting: getattr(self, name) for name, setting in MEL_OPTIONS.items()}
        return MelSettings.of(self.mel, **changes)

    def storing(self, encoding: str | None) -> list[Stage]:
        """What becomes of each sample on its way into a shard."""
        conversion, layout = self.conversion(), LAYOUTS[self.layout]
        required = [*self.require, *layout.required]
        stages = [
            Normalise(encoding, expands=layout.expands),
            StoreAudio(
                conversion, layout.audio_formats, self.adds_features, self.loudness, self.trim
            ),
            self.adds_features and AddFeatures(self.mel_settings(), self.drops_audio),
            required and RequireFields(required),
            self.gzip_fields and GzipFields(list(self.gzip_fields)),
            layout.is_trainers and Finish(self.layout),
        ]
        return [stage for stage in stages if isinstance(stage, Stage)]

    def given(self) -> dict[str, Any]:
        """Those that are not at their defaults."""
        defaults = msgspec.structs.asdict(PackOptions())
        return {
            name: getattr(self, name) for name in defaults if getattr(self, name) != defaults[name]
        }

    def check_needs(self, dataset: Dataset) -> None:
        """Last, as a set that is appended to may supply what an option needs."""
        if self.split is None and (self.split_by or self.resplit or self.split_seed is not None):
            raise UsageError("--split-by, --split-seed and --resplit need --split")
        if self.stored_npy and not self.adds_features:
            raise UsageError("--stored-npy needs --fbank or --mel")
        for name in MEL_OPTIONS if self.mel is None else ():
            if getattr(self, name) is not None:
                raise UsageError(f"--{name.replace('_', '-')} needs --mel")
        if (mel := self.mel_settings()) and self.rate:
            require_mel_rate(mel, self.rate)
        if dataset.seed and dataset.order != "shuffle":
            remedy = "the splits have their own, --split-seed" if self.split else None
            raise UsageError("--seed applies only with --shuffle", remedy=remedy)
        if dataset.options.keys() & {"frame_length", "frame_shift"}:
            raise UsageError("an index counts Kaldi's frames, so pack takes no other framing")

    def check_for_stream(self) -> None:
        why = "needs an output folder; a stream is a single tar"
        self._refuse(
            ("name", "max_count", "max_size", "shards", "split", "append", "overwrite"), why
        )
        self._refuse(["layout"] if self.layout != "webdataset" else [], why)

    def check_for_layer(self) -> None:
        why = "does not go with --layer, which follows the shards of its source"
        self._refuse(("name", "max_count", "max_size", "shards", "gzip", "gzip_fields"), why)
        self._refuse(["layout"] if self.layout != "webdataset" else [], why)
        self._refuse(["append"], "is not needed: a layer takes up new shards when it is made again")

    def layering(self) -> list[Stage]:
        """Those of `storing` that change what a sample holds. The rest wait for flattening."""
        idle = (Normalise,) if self.conversion() else (Normalise, StoreAudio)
        return [Probe(), *(stage for stage in self.storing(None) if not isinstance(stage, idle))]

    def _refuse(self, names: Iterable[str], why: str) -> None:
        for name in names:
            if getattr(self, name):
                raise UsageError(f"--{name.replace('_', '-')} {why}")


def parse_size(size: int | str) -> int:
    """`500MB` counts in thousands and `500MiB` in 1024s."""
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?\s*", str(size).lower())
    count = found and int(float(found[1]) * (1024 if found[3] else 1000) ** _UNITS[found[2] or ""])
    if not count:
        raise UsageError(f"{size!r} is not a size", remedy="write it like 500MB or 2GiB")
    return count


def _names(names: Names) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names
    return sorted({name for part in parts if (name := part.strip().lstrip(".").lower())})
