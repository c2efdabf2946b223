"""Samples and their fields: where the bytes are, and what is known of them."""
