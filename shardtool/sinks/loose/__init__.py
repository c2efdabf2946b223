"""Samples back to loose files, as they are or in a loader's layout."""
