"""Packing from a table, beside packing the folder that it lists; and very long tables."""

import csv
from functools import partial

from ..harness import Race, shardtool


def races(bench):
    for name in ("long", "short"):
        corpus = bench.corpus(name)
        table = bench.made(f"{name}.csv", partial(_write_table, corpus))
        ours = shardtool("pack", table, "--root", corpus, "-o", bench.out)
        folder = shardtool("pack", corpus, "-o", bench.out)
        yield Race(f"`pack` from a table, {name}", ours, "`pack` of the folder", folder, 1 / 1.3)
    for job in ("table", "join", "Parquet"):
        ours, fewer = (_listing(bench, job, count) for count in (1_000_000, 100_000))
        yield Race(
            f"`manifest`, a {job} of a million rows", ours, "the same of 100,000", fewer, 0.1
        )


def _listing(bench, job, count):
    """All rows are of one very short clip. The join finds each by its stem."""
    clip = min(bench.corpus("tiny").rglob("*.wav"))

    def write(path):
        import pyarrow
        from pyarrow import csv, parquet

        path.mkdir()
        names, texts = [f"u{n}" for n in range(count)], ["some words"] * count
        keys = [f"s{n % 100}/u{n}" for n in range(count)]
        table = {"key": keys, "path": [str(clip)] * count, "text": texts}
        csv.write_csv(pyarrow.table(table), path / "table.csv")
        csv.write_csv(pyarrow.table({"id": names[::-1], "score": range(count)}), path / "join.csv")
        cells = pyarrow.repeat(
            pyarrow.scalar({"bytes": clip.read_bytes(), "path": "a.wav"}), 10_000
        )
        table = {
            "id": names,
            "audio": pyarrow.chunked_array([cells] * (count // 10_000)),
            "text": texts,
        }
        parquet.write_table(pyarrow.table(table), path / "all.parquet", row_group_size=1000)

    folder = bench.made(f"rows-{count}", write)
    source = folder / ("all.parquet" if job == "Parquet" else "table.csv")
    return shardtool("manifest", source, *["--join", folder / "join.csv"] * (job == "join"))


def _write_table(corpus, path):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["file_name", "text"])
        for audio in sorted(corpus.rglob("*.wav")):
            text = audio.with_suffix(".txt").read_text(encoding="utf-8")
            writer.writerow([audio.relative_to(corpus), text.strip()])
