"""Sizes past which input is refused. Each is far above real use; docs/reliability.md lists them."""

MIB = 1 << 20
GIB = 1 << 30

MEMBER_BYTES = 16 * GIB
"""One file or tar member. A day of 48 kHz 16-bit stereo is just below it."""

EXPANDED_BYTES = GIB
"""What one compressed field (`.gz`, `.npz`) may expand to."""

TEXT_BYTES = 64 * MIB
"""One transcript, metadata file, or line of a manifest or table."""

EXTENDED_HEADER_BYTES = MIB
"""A tar member's long name or PAX records."""

JSON_DEPTH = 100
"""Levels of nesting in metadata and rows."""

PATTERN_NAMES = 1_000_000
"""Names that one brace pattern may stand for."""
