"""A look at a dataset's samples one by one, for `inspect`."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..base.errors import MissingKeyError
from ..core.sample import Sample
from ..dataset import Dataset
from ..decode import Decoder, images
from .describe import describe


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
        self._looks = map(self._look, dataset.replace(needs_time_axis=False).run(probed=False))

    def __iter__(self) -> Iterator[tuple[Sample, dict[str, Any]]]:
        yield from self._looks
        if self._missing:
            raise MissingKeyError("no such key", key=", ".join(sorted(self._missing)))

    def save_plot(self) -> list[str]:
        """Write the plot, if any, and return its notes. If iterating stopped early, it reads on."""
        if self._gallery is None:
            return []
        while not self._gallery.is_full and next(self._looks, None):
            pass
        self._gallery.save()
        return self._gallery.notes

    def _look(self, sample: Sample) -> tuple[Sample, dict[str, Any]]:
        described = describe(sample, self._decoder)
        self.failed |= any("error" in field for field in described["fields"].values())
        self._missing.discard(sample.key)
        if self._gallery is not None:
            self._gallery.add(sample, described)
        return sample, described
