"""What a sample holds, field by field, for `inspect`."""

from typing import Any

from ..base.errors import DataError, MissingExtraError
from ..core.locators import LARGE_BYTES
from ..core.sample import Sample
from ..decode import Decoder
from ..decode.summary import summarise, summarise_audio


def describe(sample: Sample, decoder: Decoder) -> dict[str, Any]:
    """A field that cannot be decoded has an `error` in place of its summary."""
    fields: dict[str, dict[str, Any]] = {}
    for name, field in sample.fields.items():
        try:
            field.peek()
            if name in sample.roles.audio and not field.is_cut and (field.size or 0) > LARGE_BYTES:
                fields[name] = {"size": field.size, **_long_audio(sample, name)}
            else:
                data = field.read()
                fields[name] = {**summarise(decoder.decode_field(name, data)), "size": len(data)}
        except (DataError, MissingExtraError) as error:
            cause = "; ".join(filter(None, (error.cause, error.remedy)))
            fields[name] = {"size": field.size, "error": cause}
    split = {} if sample.split is None else {"split": sample.split}
    return {"key": sample.key, **split, "fields": fields}


def _long_audio(sample: Sample, name: str) -> dict[str, Any]:
    """The same summary as of decoded audio, in bounded memory."""
    from ..audio.levels import measure
    from ..core.probe import plain

    levels = measure(plain(name, sample.fields[name]).source())
    info = levels.info
    return summarise_audio(info.sample_rate, info.channels, info.num_samples, levels.peak)
