"""s3fs, set up for many small requests."""

from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

import fsspec

from ...errors import import_extra


def connect(options: dict[str, Any], connections: int) -> Any:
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


def _time(written: Any) -> Any:
    """botocore's general parser takes most of a listing's time, and a tenth of a read's."""
    try:
        is_in_header = written.endswith("GMT")
        return parsedate_to_datetime(written) if is_in_header else datetime.fromisoformat(written)
    except (AttributeError, ValueError):
        from botocore.utils import parse_timestamp

        return parse_timestamp(written)
