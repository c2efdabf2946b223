"""Tar archives as bytes; nothing here knows about audio."""
