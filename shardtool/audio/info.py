"""What every format reports: a length, or why there is none."""

import msgspec

from ..base.errors import DataError


class AudioInfo(msgspec.Struct, gc=False):
    """`num_samples` is per channel, and is what a full decode yields."""

    num_samples: int
    sample_rate: int
    channels: int
    codec: str
    """The container and sample type ("wav/pcm_16"), or a lossy codec alone ("mp3", "opus")."""


def cut_off(name: str, evidence: str) -> DataError:
    return DataError(f"the {name} is cut off: {evidence}", remedy="copy or download it again")


def damaged(name: str, evidence: str) -> DataError:
    return DataError(f"the {name} is damaged: {evidence}")


def no_samples() -> DataError:
    return DataError("the audio is empty: it has a header but no samples")


def require_bytes(name: str, declared: int, present: int) -> None:
    if declared > present:
        raise cut_off(name, f"its header declares {declared:,} bytes but {present:,} are there")


def check_channel(channel: int | None, channels: int) -> None:
    if channel is not None and channel >= channels:
        cause = f"there is no channel {channel}: the audio has {channels}, counted from 0"
        raise DataError(cause)


def not_finite() -> DataError:
    return DataError("the audio holds NaN or infinity")
