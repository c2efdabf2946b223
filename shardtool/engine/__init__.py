"""Runs samples through stages: in this process, on every core, or on a cluster."""
