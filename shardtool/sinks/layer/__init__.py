"""A layer: the rows of a source's samples after some stages, and tars of the new fields."""
