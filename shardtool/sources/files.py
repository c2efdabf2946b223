"""Where a corpus's files are. `archive.Archive` answers the same for a zip or tar."""

from collections.abc import Callable

from .. import storage
from ..core.field import Field

ZIP = (b"PK\3\4", b"PK\5\6")
"""How a zip begins."""


class Files:
    """The files on a disk or in a bucket, by absolute path or URL."""

    def locator(self, path: str) -> Field:
        """The field for a file. What a bucket's listing said of it saves a request later."""
        listed = storage.listed(path)
        return Field(path, size=listed.size, version=listed.version) if listed else Field(path)

    def locator_below(self, root: str) -> Callable[[str], Field]:
        """For many files, without a step between where none is needed."""
        return Field if self is DISK and not storage.is_url(root) else self.locator

    def names(self, folder: str) -> list[str]:
        """Everything in a folder, sorted; folders end in a slash."""
        return storage.names(folder)

    def has(self, path: str) -> bool:
        return storage.is_file(path)


DISK = Files()
