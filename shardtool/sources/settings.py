"""What a source needs to know besides its path."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from .. import storage
from ..base.errors import DataError, UsageError
from ..core.naming import Naming
from ..core.sample import Item, Sample
from ..sets.index import SetIndex
from ..sets.shard import Shard

Found = Item | Shard
"""What a source yields. A shard stays closed until a worker gets to it."""

Lines = Iterator[tuple[int, str]]
"""Of a text, with their numbers."""

Times = Literal["seconds", "ms", "samples", "metadata"]

_HEADED = ("table", "audiofolder", "commonvoice", "spontaneous", "speechbrain", "emilia", "parquet")
WITH_COLUMNS = (*_HEADED, "ljspeech", "wenet", "nemo")
"""The kinds whose readers choose the text and the speaker among a table's columns."""

_KINDS_THAT_TAKE = {
    "root": (*WITH_COLUMNS, "kaldi", "lhotse", "manifest", "list"),
    "audio_column": _HEADED,
    "key_column": _HEADED,
    "times": (*WITH_COLUMNS, "pairs", "audio file"),
    "config": ("parquet",),
    "pair": ("pairs",),
    "drop_labels": ("pairs",),
    "drop_metadata": ("pairs",),
}
"""The options that only some kinds of source can obey. For the others they are errors."""


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    kind: str | None = None
    """Overrides what the content suggests."""
    encoding: str | None = None
    root: str | None = None
    """What relative paths in a manifest or list start from, if not its own folder."""
    audio_column: str | None = None
    text_column: str | None = None
    speaker_column: str | None = None
    key_column: str | None = None
    times: Times | None = None
    """What a table's columns of starts and ends hold."""
    config: str | None = None
    pair: tuple[str, ...] = ()
    """The words that tell the audio files of one sample apart, if not the usual ones."""
    prefix: tuple[str, ...] = ()
    """For the keys of each source."""
    path_pattern: str | None = None
    no_text: bool = False
    drop_labels: bool = False
    drop_metadata: bool = False
    allow_commands: bool = False
    use_index: bool = True
    is_given_text: bool = False
    """Whether transcripts come from a list or table outside the source."""
    as_stored: bool = False
    """Whether shards give their members alone, and no transcript that lies in their JSON."""
    needs_text: bool = True
    """Whether to stop where no sample has a transcript, and something unread may hold them."""
    needs_time_axis: bool = True
    """Whether to stop at arrays whose time axis nothing tells."""
    time_axes: dict[str, int] = {}
    """By field, for arrays whose own samples are too few to tell."""
    few_keys: frozenset[str] | None = None
    """If only these are wanted, which shards can look up."""
    indexes: dict[str, SetIndex | None] = {}
    """By folder, the indexes that this pass has read."""
    avoid: str | None = None
    """The real path of a folder that is being written, and so is no input."""
    needs_whole_pipe: bool = False
    """Whether one that breaks off stops the pass, where `skip_bad` would hide that."""
    pipe_copy: str | None = None
    """A file that holds what was piped in. Its relative paths start in the current folder."""
    output: str | None = None
    """The real path of a file that is going to be replaced, and so must be no input."""

    @property
    def names_columns(self) -> bool:
        columns = self.audio_column, self.text_column, self.speaker_column, self.key_column
        return any(columns) or bool(self.times)

    @property
    def stops_without_text(self) -> bool:
        is_chosen = self.no_text or self.drop_metadata or self.is_given_text or self.text_column
        return self.needs_text and not is_chosen

    @property
    def finds_labels(self) -> bool:
        """Folders of audio that has transcripts are more likely speakers or books than classes."""
        return not (self.drop_labels or self.path_pattern or self.is_given_text)

    def naming(self, finds_text: bool = False) -> Naming:
        finds_text = finds_text and not self.no_text
        return Naming(self.text_column, self.speaker_column, finds_text, self.encoding)

    def check_options(self, kind: str, path: str) -> None:
        """Refuse an option that a source of this kind would ignore."""
        for name, kinds in _KINDS_THAT_TAKE.items():
            if getattr(self, name) and kind not in kinds:
                cause = f"--{name.replace('_', '-')} does not apply to a source of the kind {kind}"
                raise UsageError(cause, path=path, remedy=f"it is for {', '.join(kinds)}")

    def check_file(self, path: str | None) -> None:
        if self.output and path and storage.real(path) == self.output:
            cause = "the output would replace a file that is part of the source"
            raise UsageError(cause, path=path, remedy="give -o another name")

    def check_input(self, found: Found) -> Found:
        """Resolving every path would be slow, so only those named like the output are tried."""
        name = (self.output or "").rpartition("/")[2]
        if isinstance(found, Sample):
            for field in found.fields.values():
                if field.path and field.path.endswith(name):
                    self.check_file(field.path)
        return found

    def resolve(self, path: str, folder: str) -> str:
        """The absolute form of a path that was written in a file in `folder`."""
        return storage.resolve(path, self.root or folder)

    def check_command(self, command: str) -> None:
        """Every command passes here before a field may carry it."""
        if not self.allow_commands:
            shown = " ".join(command.split())
            raise DataError(
                f"there is no audio file, only a shell command to make it: {shown}",
                remedy="if you trust it, let it run with --allow-commands",
            )
        if "\0" in command:
            raise DataError("a command holds NUL characters")
