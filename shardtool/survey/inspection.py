"""What each sample holds, field by field, for `inspect`."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..base.errors import DataError, MissingExtraError, MissingKeyError
from ..core.locators import LARGE_BYTES
from ..core.sample import Sample
from ..dataset import Dataset
from ..decode import Decoder, images
from ..decode.summary import summarise, summarise_audio


class Inspection:
    """Yields each sample with its description. Each of `keys` must be met; `plot` names a file."""

    def __init__(
        self,
        dataset: Dataset,
        *,
        keys: Iterable[str] = (),
        plot: str | None = None,
        trust_pickles: bool = False,
    ) -> None:
        self.failed = False
        """Whether a field so far could not be decoded."""
        self._missing = set(keys)
        self._gallery = None
        if plot is not None:
            from .plots import Gallery

            self._gallery = Gallery(plot)
        self._decoder = Decoder(
            *images.if_installed(), trust_pickles=trust_pickles, encoding=dataset.settings.encoding
        )
        self._described = map(
            self._describe,
            dataset.with_settings(needs_time_axis=False, needs_text=False).run(probed=False),
        )

    def __iter__(self) -> Iterator[tuple[Sample, dict[str, Any]]]:
        yield from self._described
        if self._missing:
            raise MissingKeyError("no such key", key=", ".join(sorted(self._missing)))

    def save_plot(self) -> list[str]:
        """Write the plot, if any, and return its notes. If iterating stopped early, it reads on."""
        if self._gallery is None:
            return []
        while not self._gallery.is_full and next(self._described, None):
            pass
        self._gallery.save()
        return self._gallery.notes

    def _describe(self, sample: Sample) -> tuple[Sample, dict[str, Any]]:
        described = describe(sample, self._decoder)
        self.failed |= any("error" in field for field in described["fields"].values())
        self._missing.discard(sample.key)
        if self._gallery is not None:
            self._gallery.add(sample, described)
        return sample, described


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
    from ..audio.decode import measure
    from ..core.probe import plain

    levels = measure(plain(name, sample.fields[name]).source())
    info = levels.info
    return summarise_audio(info.sample_rate, info.channels, info.num_samples, levels.peak)
