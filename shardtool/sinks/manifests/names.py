"""Which formats there are. This imports nothing, since the help lists them."""

FORMATS = ("jsonl", "parquet", "csv", "keys", "nemo", "wenet", "lhotse", "kaldi")


def format_of(path: str | None) -> str:
    """What a file's name asks for."""
    name = (path or "").lower().removesuffix(".gz")
    return next((end for end in ("parquet", "csv", "keys") if name.endswith(f".{end}")), "jsonl")
