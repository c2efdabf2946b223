"""Manifests as other programs read them."""
