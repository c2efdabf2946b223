"""The small zip archives that `.npz` and `.pth` fields are."""

import io

from ..base import limits
from ..base.errors import DataError


def unzip(data: bytes) -> dict[str, bytes]:
    import zipfile

    contents = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        # zipfile stops at the size that a member claims, so the claims are a true upper bound.
        if sum(member.file_size for member in members) > max(limits.EXPANDED_BYTES, len(data)):
            limit = limits.EXPANDED_BYTES // limits.MIB
            raise DataError(f"the archive expands past the limit of {limit} MiB")
        for member in members:
            # Other methods are expanded in one go, whatever is asked for.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise DataError(f"{member.filename!r} is neither stored nor deflated")
            with archive.open(member) as stream:
                contents[member.filename] = b"".join(iter(lambda: stream.read(limits.MIB), b""))
    return contents
