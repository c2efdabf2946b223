"""s3fs, set up for many small requests."""

from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

from ...base import limits
from ...base.errors import import_extra

_PART_BYTES = 16 * limits.MIB
_PARTS_AT_ONCE = 4  # Each is in memory, in every worker.
_COPY_BYTES = 5 * 10**9


def connect(options: dict[str, Any], connections: int) -> Any:
    import fsspec

    s3fs = import_extra("s3fs", "cloud", "an s3:// URL")
    settings = {
        "max_pool_connections": connections,
        "retries": {"mode": "standard", "total_max_attempts": 2},
        # Some servers send the whole object's checksum with a range of it.
        "response_checksum_validation": "when_required",
    }
    settings |= fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
    system = s3fs.S3FileSystem(config_kwargs=settings, **options)
    system.retries = 1  # Its own layers of attempts would multiply ours.
    system.connect()
    parsers = system.session.get_component("response_parser_factory")
    parsers.set_parser_defaults(timestamp_parser=_time)
    return system


def upload(system: Any, file: str, path: str) -> None:
    system.put_file(file, path, chunksize=_PART_BYTES, max_concurrency=_PARTS_AT_ONCE)


def copy(system: Any, source: str, target: str, size: int) -> None:
    """In one request where S3 allows. s3fs turns to parts far sooner, which some servers lack."""
    if size > _COPY_BYTES:
        system.cp_file(source, target)
        return
    old_bucket, old_key, *_ = system.split_path(source)
    bucket, key, *_ = system.split_path(target)
    old = {"Bucket": old_bucket, "Key": old_key}
    system.call_s3("copy_object", CopySource=old, Bucket=bucket, Key=key)


def _time(written: Any) -> Any:
    """botocore's general parser takes most of a listing's time, and a tenth of a read's."""
    try:
        is_in_header = written.endswith("GMT")
        return parsedate_to_datetime(written) if is_in_header else datetime.fromisoformat(written)
    except (AttributeError, ValueError):
        from botocore.utils import parse_timestamp

        return parse_timestamp(written)
