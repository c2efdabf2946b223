"""A tar's members as samples, by WebDataset's convention, with no help from an index."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

from xxhash import xxh3_64_hexdigest

from .. import storage
from ..base import limits
from ..base.errors import DataError
from ..base.report import Note
from ..core.field import Field
from ..core.sample import Item, Sample
from ..storage.tar import access, reader
from ..storage.tar.header import BLOCK
from ..storage.tar.reader import FILE, HARD_LINK, OTHER, SPARSE, Damage, Member
from ..storage.tar.streams import Compression, Read, Stream, compression_of

_CONCATENATED = (
    "shard(s) made of several compressed streams, where webdataset stops after the first"
)

_HOLD_BYTES = 256 * limits.MIB  # A larger member of a compressed file is read again when needed.
_HARMED = "the damage lies in this sample"
_MISNAMED = "a file whose name is not UTF-8"
_AS_ARCHIVE = "if it is a corpus that was archived as a folder, read it with --from archive"


def file_members(path: str) -> tuple[Iterator[Member | Damage | Note], Compression | None]:
    """The members of a tar file, and its compression."""
    compression = compression_of(storage.read_range(path, 0, BLOCK))

    def walk() -> Iterator[Member | Damage | Note]:
        if compression is None:
            with storage.positioned(path) as (read, length):
                yield from reader.members(read, length)
            return
        stream = Stream(access.read_from(path, 0), compression)
        yield from reader.members(stream.read, None, _HOLD_BYTES)
        if stream.parts > 1 and compression == "gzip":
            yield Note(_CONCATENATED, path, code="concatenated-gzip")

    return walk(), compression


def scan_file(path: str, split: str | None = None) -> Iterator[Item]:
    @cache
    def targets() -> dict[bytes, list[Member]]:
        """Hard links are rare, so a second pass beats remembering every member."""
        found: dict[bytes, list[Member]] = {}
        for member in file_members(path)[0]:
            if isinstance(member, tuple) and member[0] is FILE:
                found.setdefault(member[1], []).append((*member[:4], b""))
        return found

    try:
        members, compression = file_members(path)
        yield from _Grouper(path, compression, split, targets).samples(members)
    except DataError as error:
        yield error.at(path=path)


def compressed_damage(path: str) -> Damage | None:
    """Inflate a compressed tar to its end, where alone a checksum vouches for its samples."""
    members, compression = file_members(path)
    damage = (member.at(path=path) for member in members if isinstance(member, Damage))
    return next(damage, None) if compression else None


def scan_pipe(read: Read, label: str) -> Iterator[Item]:
    """The samples of a plain tar that cannot be read again. They carry their bytes."""
    members = reader.members(Stream(read, None).read, None)
    return _Grouper(label, None, None, None).samples(members)


def split_name(name: str) -> tuple[str, str]:
    """A member's key and field. The field is empty for members that belong to no sample."""
    key, _, field = name.partition(".")
    if "/" in field:  # That dot was in a folder's name.
        dot = name.find(".", name.rfind("/"))
        key, field = (name[:dot], name[dot + 1 :]) if dot > 0 else (name, "")
    if not key or key[-1] == "/" or ("__" in name and _is_reserved(name)):
        return name, ""
    return key, field.lower()


def _decoded(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def _is_reserved(name: str) -> bool:
    first, *_ = parts = name.split("/")
    return "__MACOSX" in parts or (len(first) > 3 and first[:2] == first[-2:] == "__")


class _Grouper:
    """Gathers adjacent members into samples.

    A sample beside damage may have lost members. It is kept only if it has every field of the
    nearest sample that is certainly whole.
    """

    def __init__(
        self,
        path: str,
        compression: Compression | None,
        split: str | None,
        targets: Callable[[], dict[bytes, list[Member]]] | None,
    ) -> None:
        self._path = path
        self._compression = compression
        self._split = split
        self._targets = targets
        """Finds what hard links point to; None for a pipe."""
        self._whole: dict[str, Field] | None = None
        self._doubtful: list[Sample] = []

    def samples(self, members: Iterable[Member | Damage | Note]) -> Iterator[Item]:
        path, is_plain_file = self._path, self._targets and not self._compression
        seen: set[str] = set()
        # The sample being gathered, and what is known to be wrong with it.
        key: str | None = None
        fields: dict[str, Field] = {}
        fault: DataError | None = None
        beside_damage = after_damage = False
        harmed_key = None
        for member in members:
            if not isinstance(member, tuple):
                yield member.at(path=path) if isinstance(member, Damage) else member
                if isinstance(member, Damage) and not member.at_end:
                    harmed_key = member.member and split_name(_decoded(member.member))[0]
                    fault = DataError(_HARMED) if harmed_key == key else fault
                    beside_damage, after_damage = beside_damage or not harmed_key, True
                continue
            kind, raw_name, offset, size, data = member
            try:
                name = raw_name.decode()
            except UnicodeDecodeError:
                name, kind = _decoded(raw_name), _MISNAMED if kind is FILE else kind
            member_key, field = split_name(name)
            if not field or kind is OTHER:
                yield from self._pass_over(kind, name)
                continue
            if member_key != key:
                if key is not None:
                    sample = Sample(key=key, split=self._split, fields=fields)
                    if fault or beside_damage or self._doubtful:
                        yield from self._judge(sample, fault, beside_damage)
                    else:
                        self._whole = fields
                        yield sample
                key, fields, fault, beside_damage = member_key, {}, None, after_damage
                if key in seen:
                    cause = "the key comes again later in the shard: its members are not adjacent"
                    fault = DataError(cause, offset=offset, field=field, remedy=_AS_ARCHIVE)
                elif key == harmed_key:
                    fault = DataError(_HARMED)
                seen.add(key)
            after_damage = False
            if field in fields:
                fault = DataError("the sample has this field twice", offset=offset, field=field)
            if kind is FILE and is_plain_file:
                fields[field] = Field(path, offset, size, name, data)
                continue
            try:
                fields[field] = self._field(kind, name, offset, size, data)
            except DataError as error:
                fault = error.at(offset=offset, field=field)
        if key is not None:
            sample = Sample(key=key, split=self._split, fields=fields)
            yield from self._judge(sample, fault, beside_damage)
        yield from self._settle()

    def _pass_over(self, kind: str, name: str) -> Iterator[Item]:
        if kind is SPARSE:
            yield self._sparse().at(path=self._path, key=name)
        elif kind is not OTHER:
            yield Note("member(s) ignored as hidden or without an extension", name)
        elif split_name(name)[1] and not name.endswith("/"):
            yield Note("member(s) ignored as symbolic links or special files", name, matters=True)

    def _sparse(self) -> DataError:
        return DataError("sparse members cannot be read", remedy="archive it without --sparse")

    def _field(self, kind: str, name: str, offset: int, size: int, data: bytes) -> Field:
        if kind is SPARSE:
            raise self._sparse()
        if kind is HARD_LINK:
            name = _decoded(data)
            if self._targets is None:
                cause = f"a hard link to {name} cannot be followed in a pipe"
                raise DataError(cause, remedy="give the shard by its path")
            earlier = [target for target in self._targets().get(data, ()) if target[2] < offset]
            if not earlier:
                raise DataError(f"a hard link to {name}, which is not in the shard")
            _, _, offset, size, data = earlier[-1]
        elif kind is not FILE:
            raise DataError("the member's name is not UTF-8")
        if self._targets is None:
            return Field(size=size, data=data)
        field = Field(self._path, offset, size, name, data or None, compression=self._compression)
        if len(data) == size:
            field.xxh3 = xxh3_64_hexdigest(data)
        return field

    def _judge(self, sample: Sample, fault: DataError | None, doubtful: bool) -> Iterator[Item]:
        if fault is not None:
            yield fault.at(path=self._path, key=sample.key)
        elif doubtful:
            self._doubtful.append(sample)
            if self._whole is not None:
                yield from self._settle()
        else:
            self._whole = sample.fields
            yield from self._settle()
            yield sample

    def _settle(self) -> Iterator[Item]:
        for sample in self._doubtful:
            if self._whole is not None and sample.fields.keys() >= self._whole.keys():
                yield sample
            else:
                yield sample.locate(DataError("the sample may have lost fields to the damage"))
        self._doubtful.clear()
