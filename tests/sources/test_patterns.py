import tracemalloc

import pytest
from braceexpand import braceexpand

from shardtool import UsageError
from shardtool.base import limits
from shardtool.sources.patterns import expand


@pytest.mark.parametrize("pattern", ["s-{0..2000000}.tar", "{a,{0..1999}{0..999}}"])
def test_a_pattern_past_the_limit_is_refused_without_making_its_names(pattern):
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match="1,000,000 names"):
            expand(pattern)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "pattern",
    [
        "{08..11}",
        "{9..-3..4}x{a,b,}",
        "{a..e}{Y..b}",
        "{a,b{1..3},{c,d}}",
        r"\{a,b\}{1,2},{x{1,2}}",
    ],
)
def test_the_limit_is_exact(pattern, monkeypatch):
    count = len(list(braceexpand(pattern)))
    monkeypatch.setattr(limits, "PATTERN_NAMES", count)
    assert len(expand(pattern)) == count
    monkeypatch.setattr(limits, "PATTERN_NAMES", count - 1)
    with pytest.raises(UsageError):
        expand(pattern)
