"""Python values as the bytes of a field, by its extension, and as metadata."""

import io
from collections.abc import Mapping, Sized
from typing import Any

import msgspec

from ..audio.convert import FORMATS, Conversion, convert
from ..base import gz
from .roles import extension

_TEXT = ("txt", "text", "transcript", "lab", "cls")
EXTENSIONS = ("npy", "npz", "json", "msgpack", *_TEXT, *FORMATS)


def encoded(name: str, value: Any) -> bytes:
    """Bytes stay as they are. Raises a TypeError or ValueError for what the name cannot hold."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if name.endswith(".gz"):
        return gz.compress(encoded(name[:-3], value))
    ending, file = extension(name), io.BytesIO()
    if ending in ("npy", "npz"):
        import numpy as np

        if ending == "npy":
            np.save(file, np.asarray(_on_host(value), order="C"), allow_pickle=False)
        else:
            _save_npz(file, value)
        return file.getvalue()
    if ending in FORMATS:
        from ..audio.encode import wav_of

        if not (
            isinstance(value, tuple | list) and len(value) == 2 and not isinstance(value[1], Sized)
        ):
            raise TypeError(f"{name} must be bytes, or a waveform and its rate")
        wav = wav_of(_on_host(value[0]), value[1])
        bits = 16 if ending == "flac" else None
        return wav if ending == "wav" else convert(wav, Conversion(format=ending, bits=bits)).data
    if ending in ("json", "msgpack"):
        encode = msgspec.json.encode if ending == "json" else msgspec.msgpack.encode
        return encode(plain(value))
    if isinstance(value := plain(value), str) or (ending in _TEXT and type(value) is int):
        return str(value).encode()
    raise TypeError(
        f"the dot makes {name} a field, which must be bytes or text, "
        f"or else end in one of {', '.join(EXTENSIONS)}"
    )


def _save_npz(file: io.BytesIO, arrays: Any) -> None:
    """numpy's own puts the time into it."""
    import zipfile

    if not isinstance(arrays, Mapping):
        raise TypeError("an npz takes a dict of arrays")
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), encoded("npy", array))


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    return msgspec.to_builtins(value, enc_hook=_as_list, str_keys=True)


def _as_list(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return value.tolist()


def _on_host(value: Any) -> Any:
    """A tensor of torch's may be on a GPU, have a gradient, or be of a type that numpy lacks."""
    if not hasattr(value, "detach"):
        return value
    return (value.float() if str(value.dtype).endswith("bfloat16") else value).numpy(force=True)
