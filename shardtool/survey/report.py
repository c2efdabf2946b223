"""One web page that needs nothing else: statistics, findings, and samples to listen to."""

import base64
import hashlib
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.resources import files
from typing import Any

import msgspec
from msgspec.structs import replace

from .. import storage
from ..base.errors import UsageError
from ..dataset import Dataset, Sources, opened
from ..engine.workers import Workers
from ..sources.detect import STDIN, is_pipe
from ..verify.finding import WARNINGS_OF_A_KIND, Finding
from ..verify.verification import Verification
from .previews import CLIP_SECONDS, Preview, bounded, choose, extremes, oddities, preview
from .stats import TALLIES, Statistics, stats

PAGE_BYTES = 19_500_000
MOST_SAMPLES = 5000

_FINDINGS = 100
_TALLY_ROWS = 10
_SHARD_BARS = 400
_SECONDS_TO_ENCODE = 0.02


class Page(msgspec.Struct):
    html: bytes
    statistics: Statistics
    shown: int
    """Samples on the page."""
    errors: int
    warnings: int


def report(
    source: Sources | Dataset,
    *,
    samples: int = 100,
    quick: bool = False,
    trust_pickles: bool = False,
    **options: Any,
) -> Page:
    """The outliers and `samples` more, chosen by the dataset's seed, as far as the page has room.

    Bad samples are findings, whatever `skip_bad` says. `options` are those of `Dataset`.
    """
    if not 0 <= samples <= MOST_SAMPLES:
        raise UsageError(f"a report can hold from 0 to {MOST_SAMPLES:,} samples, not {samples:,}")
    given = opened(source, options)
    title = ", ".join(map(_short_name, given.sources))
    with _rereadable(given.replace(skip_bad=True)) as dataset:
        statistics = stats(dataset)
        unread = len(dataset.problems)
        checks = Verification(dataset, quick=quick, trust_pickles=trust_pickles)
        findings = _worth_showing(checks)
        errors, warnings = checks.counts["error"], checks.counts["warning"]
        reasons = oddities(statistics, findings)
        chosen = choose(dataset, reasons, samples, statistics.samples)
        summary = {
            "title": title,
            "statistics": _abridged(statistics),
            "unread": unread,
            "findings": [replace(f, shard=f.shard and _short_name(f.shard)) for f in findings],
            "errors": errors,
            "warnings": warnings,
            "blind_spots": checks.blind_spots,
            "seed": dataset.seed,
            "chosen": len(chosen),
            "clip_seconds": CLIP_SECONDS,
        }
        summary = bounded(msgspec.to_builtins(summary))
        show = partial(preview, reasons)
        previews = Workers(dataset.workers.jobs).map(show, chosen, lambda _: _SECONDS_TO_ENCODE)
        rows = list(_fitting(previews, PAGE_BYTES - len(_page(summary, []))))
    return Page(_page(summary, rows), statistics, len(rows), errors, warnings)


def _short_name(source: str) -> str:
    """A page gets passed around, so it does not say where on a disk the data was."""
    return "standard input" if source == STDIN else os.path.basename(storage.absolute(source))


@contextmanager
def _rereadable(dataset: Dataset) -> Iterator[Dataset]:
    """For several passes. A pipe is copied to disk first."""
    if not any(map(is_pipe, dataset.sources)):
        yield dataset
        return
    if len(dataset.sources) > 1:
        raise UsageError("a report can read a pipe only as its one source")
    copy, pipe = storage.Scratch.file("pipe"), dataset.sources[0]
    try:
        with (
            nullcontext(sys.stdin.buffer) if pipe == STDIN else open(pipe, "rb") as stream,
            open(copy, "wb") as file,
        ):
            shutil.copyfileobj(stream, file)
        yield dataset.replace(sources=[copy]).with_settings(pipe_copy=copy)
    finally:
        storage.remove(copy)


def _worth_showing(checks: Verification) -> list[Finding]:
    """Errors first, and only a few warnings of each kind."""
    errors, warnings, kinds = list[Finding](), list[Finding](), Counter[str]()
    for finding in checks:
        if finding.severity == "error":
            errors += [finding] * (len(errors) < _FINDINGS)
        elif len(warnings) < _FINDINGS:
            kinds[finding.code or ""] += 1
            warnings += [finding] * (kinds[finding.code or ""] <= WARNINGS_OF_A_KIND)
    return errors + warnings


def _abridged(statistics: Statistics) -> dict[str, Any]:
    """Of a size that does not grow with the corpus."""
    shards = statistics.shards
    abridged = msgspec.structs.asdict(statistics)
    for name in TALLIES:
        shares = abridged[name]
        named = [share for share in shares if share.value is not None]
        abridged[name] = {"count": len(named), "top": named[:_TALLY_ROWS] + shares[len(named) :]}
    step = -(-len(shards) // _SHARD_BARS) or 1
    abridged["shards"] = {
        "count": len(shards),
        "least": min((shard.bytes for shard in shards), default=0),
        "most": max((shard.bytes for shard in shards), default=0),
        "some": [replace(s, path=_short_name(s.path)) for s in shards[::step]],
    }
    shown = statistics.shown_numbers().items()
    abridged["numbers"] = {
        "count": len(statistics.numbers),
        "some": [(name, replace(numbers, **extremes(numbers))) for name, numbers in shown],
    }
    if statistics.text:
        abridged["text"] = replace(statistics.text, characters={})
    return abridged


def _fitting(previews: Iterable[Preview], room: int) -> Iterator[bytes]:
    for row in map(_embedded, previews):
        room -= len(row) + 1
        if room < 0:
            return
        yield row


def _embedded(value: object) -> bytes:
    """JSON that cannot end the script element that holds it."""
    return msgspec.json.encode(value).replace(b"<", b"\\u003c")


def _page(summary: dict[str, Any], rows: list[bytes]) -> bytes:
    template, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_bytes() for kind in ("html", "css", "js")
    )
    parts = {
        b"style": style,
        b"script": script,
        b"script_hash": base64.b64encode(hashlib.sha256(script).digest()),
        b"summary": _embedded(summary),
        b"samples": b"[%s]" % b",".join(rows),
    }
    return re.sub(rb"\{\{(\w+)\}\}", lambda found: parts[found[1]], template)
