"""A zip or tar of a corpus, as a folder whose path is the archive's."""

import posixpath
import stat
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import TYPE_CHECKING

from xxhash import xxh3_64

from .. import storage
from ..base import limits
from ..base.errors import DataError
from ..base.report import Note
from ..base.text import codec_of
from ..core.field import Field
from ..sets.scan import file_members, split_name
from ..storage.tar import access, header, reader
from ..storage.tar.streams import compression_of
from . import layouts
from .files import ZIP, Files

if TYPE_CHECKING:
    from zipfile import ZipInfo

    from .corpus import Corpus

_SAMPLES_THAT_TELL = 64
_UTF8_NAME = 0x800
_LINKS = "member(s) ignored as links or special files"


class Archive(Files):
    """Paths outside it are not found, unless `reaches_disk`.

    `encoding` is that of the names, unless they are UTF-8, which macOS and Linux write unmarked.
    """

    def __init__(self, path: str, encoding: str | None = None, reaches_disk: bool = False) -> None:
        self.path = path
        self._encoding = encoding
        self.members: dict[str, Field] = {}
        self.remarks: list[Note | DataError] = []
        self._reaches_disk = reaches_disk
        self._folders: dict[str, set[str]] = {"": set()}
        start = storage.read_range(path, 0, header.BLOCK)
        members = self._zipped() if start.startswith(ZIP) else self._tarred(compression_of(start))
        for name, field in members:
            self._add(name, field)

    def names(self, folder: str) -> list[str]:
        if (name := self._name(folder)) is None:
            return super().names(folder) if self._reaches_disk else []
        return sorted(self._folders.get(name.rstrip("/"), ()))

    def has(self, path: str) -> bool:
        if (name := self._name(path)) is None:
            return self._reaches_disk and super().has(path)
        return name in self.members

    def locator(self, path: str) -> Field:
        name = self._name(path)
        return super().locator(path) if name is None else copy(self.members[name])

    def _name(self, path: str) -> str | None:
        return path[len(self.path) + 1 :] if f"{path}/".startswith(f"{self.path}/") else None

    def _add(self, written: str, field: Field) -> None:
        name = posixpath.normpath(written).lstrip("/")
        if name.partition("/")[0] in ("", ".", ".."):
            cause = f"the member {written} leads out of the archive"
            self.remarks.append(DataError(cause, path=self.path))
            return
        self.members[name] = field
        folder, _, entry = name.rpartition("/")
        while folder not in self._folders:
            self._folders[folder] = {entry}
            folder, _, entry = folder.rpartition("/")
            entry += "/"
        self._folders[folder].add(entry)

    def _codec_for(self, names: list[bytes]) -> str:
        codec = codec_of(self._encoding)
        try:
            b"/".join(names).decode()
        except UnicodeDecodeError:
            return "utf-8" if codec.startswith("utf") else codec  # Names are never UTF-16.
        return "utf-8"

    def _zipped(self) -> Iterator[tuple[str, Field]]:
        from ..storage.zips import open_zip

        infos = open_zip(self.path).infolist()
        unmarked = list(map(_unmarked_name, infos))
        codec = self._codec_for(list(filter(None, unmarked)))
        for info, raw_name in zip(infos, unmarked, strict=True):
            name = raw_name.decode(codec, "surrogateescape") if raw_name else info.filename
            name = name.replace("\\", "/")  # Only now: in GBK, that byte may be half a character.
            if info.file_size > limits.MEMBER_BYTES:
                problem = storage.too_large(info.file_size, limits.MEMBER_BYTES)
                self.remarks.append(problem.at(path=f"{self.path}/{name}"))
            elif stat.S_ISLNK(info.external_attr >> 16):
                self.remarks.append(Note(_LINKS, name, matters=True))
            elif not name.endswith("/"):
                place = self.path, max(0, info.header_offset), info.file_size, info.filename
                yield name, Field(*place, compression="zip")

    def _tarred(self, compression: str | None) -> Iterator[tuple[str, Field]]:
        plain = access.inflated_copy(self.path, compression) if compression else self.path
        members = []
        for member in file_members(plain)[0]:
            if isinstance(member, DataError):
                self.remarks.append(member.at(path=self.path))
            elif isinstance(member, tuple):
                members.append((*member[:4], member[4] if member[0] is reader.HARD_LINK else b""))
        codec = self._codec_for([member[1] for member in members])
        for kind, raw_name, offset, size, link in members:
            name = raw_name.decode(codec, "surrogateescape")
            target = posixpath.normpath(link.decode(codec, "surrogateescape")).lstrip("/")
            if kind is reader.FILE:
                field = Field(self.path, offset, size, name)
                field.compression = compression  # type: ignore[assignment]
                is_recoded = codec != "utf-8" and not raw_name.isascii()
                yield name, _known_by_hash(field) if is_recoded else field
            elif kind is reader.HARD_LINK and target in self.members:
                yield name, self.members[target]
            elif not name.endswith("/"):
                self.remarks.append(Note(_LINKS, name, matters=True))


def _unmarked_name(info: "ZipInfo") -> bytes | None:
    """The bytes of a name whose encoding the zip does not give. `zipfile` read them as cp437."""
    is_marked = info.flag_bits & _UTF8_NAME or info.filename != info.orig_filename
    return None if is_marked else info.filename.encode("cp437")


def _known_by_hash(field: Field) -> Field:
    """A row cannot hold the name that is in the tar, by which a changed tar is noticed."""
    field.member, digest = None, xxh3_64()
    with suppress(DataError):  # The tar is cut off, which reading the sample reports.
        for chunk in copy(field).pieces():
            digest.update(chunk)
        field.xxh3 = digest.hexdigest()
    return field


def may_hold_tables(path: str) -> bool:
    """Whether a tar has a member named like a table, before it has shown itself to be a shard."""
    key, names, samples = None, list[str](), 0
    for member in file_members(path)[0]:
        if isinstance(member, DataError):
            return False
        if not isinstance(member, tuple) or member[0] is not reader.FILE:
            continue
        name = member[1].decode(errors="replace")
        if (member_key := split_name(name)[0]) != key:
            if layouts.hints_at_table(names):
                return True
            samples += len(names) > 1
            if samples == _SAMPLES_THAT_TELL:
                return False
            key, names = member_key, []
        names.append(name)
    return layouts.hints_at_table(names)


def members_of(corpus: "Corpus", path: str) -> dict[str, Field]:
    """The members of a tar that is part of a layout."""
    if (tar := corpus.take(path)) is None:
        raise DataError("the shard is missing", path=path)
    if tar.offset is not None:
        raise DataError("a tar within an archive cannot be read", path=path, remedy="unpack it")
    archive = Archive(path)
    for remark in archive.remarks:
        if isinstance(remark, DataError):
            raise remark
    return archive.members
