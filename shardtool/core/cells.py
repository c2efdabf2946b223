"""What a cell of a Parquet or Arrow file holds, as the bytes of a field."""

import io
from typing import Any

from ..base.errors import DataError
from ..storage.columnar import arrow, arrow_errors, cell

Place = tuple[int | str, ...]
"""A row group, a row in it and a column, and then the way into any lists and structs."""


def read_cell(path: str, place: Place) -> tuple[bytes, int]:
    """With the version of the file."""
    with arrow_errors(path):
        group, row, column, *steps = place
        value, version = cell(path, int(group), int(row), str(column))
        for step in steps:
            value = value[step]
        if not value.is_valid:
            raise DataError("the cell is empty", path=path)
        return _as_bytes(value), version


def _as_bytes(value: Any) -> bytes:
    """Bytes stay as they are. A waveform becomes a WAV, and lists of numbers an `npy`."""
    if hasattr(value, "as_buffer"):
        return bytes(value.as_py())
    if arrow().types.is_struct(value.type):
        from ..audio.encode import wav_of

        return wav_of(array_of(value["array"]), value["sampling_rate"].as_py())
    import numpy as np

    np.save(file := io.BytesIO(), array_of(value), allow_pickle=False)
    return file.getvalue()


def array_of(value: Any) -> Any:
    """Lists of numbers as a numpy array."""
    import numpy as np

    if hasattr(value, "to_numpy"):  # A tensor, which knows its shape.
        return value.to_numpy()
    values = getattr(value, "value", value).values
    shape = [len(values)]
    while (values := getattr(values, "storage", values)).type.num_fields:
        widths = np.unique(values.value_lengths().fill_null(-1))
        if len(widths) > 1 or values.null_count:
            raise DataError("its lists differ in length, so they are no array")
        shape.append(int(widths.sum()))
        values = values.flatten()
    if values.null_count:
        raise DataError("some of its numbers are null, so they are no array")
    return values.to_numpy(zero_copy_only=False).reshape(shape)
