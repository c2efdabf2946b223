"""Plumbing that knows nothing of samples."""
