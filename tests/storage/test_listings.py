"""What is remembered of a store stays true, and costs few listings."""

from collections import Counter
from uuid import uuid4

import pytest

import shardtool
from shardtool import storage
from shardtool.storage.remote import listings
from tests.helpers import clips, write_files


@pytest.fixture
def store(monkeypatch):
    """A folder's URL, and the functions that are told of each listing once it has been made."""
    kind = type(pytest.importorskip("fsspec").filesystem("memory"))
    lists, watchers = kind.ls, []

    def watched(system, path, **options):
        found = lists(system, path, **options)
        for watch in watchers:
            watch(path)
        return found

    monkeypatch.setattr(kind, "ls", watched)
    return f"memory://{uuid4().hex}", watchers


def test_a_file_written_during_a_listing_is_there(store):
    url, watchers = store
    storage.write_all(f"{url}/a", b"a")

    def write(path):
        watchers.clear()
        storage.write_all(f"{url}/b", b"b")

    watchers.append(write)
    assert storage.names(url) == ["a"]
    assert storage.read_all(f"{url}/b") == b"b"


def test_large_folders_are_not_listed_over_and_over(store, monkeypatch):
    url, watchers = store
    for number in range(400):
        storage.write_all(f"{url}/{number // 10:02d}/{number}", b"")
    monkeypatch.setattr(listings, "_MOST_NAMES", 100)
    storage.forget()
    watchers.append((listed := []).append)
    assert sum(len(storage.names(f"{url}/{name}")) for name in storage.names(url)) == 400
    assert len(listed) < 60


def test_no_folder_is_listed_for_each_shard(bucket):
    write_files(bucket.folder / "in", clips(30))
    for overwrite in (False, True):
        source = f"{bucket.url}/i*"  # Lists the folder above the output.
        shardtool.pack(source, f"{bucket.url}/set", max_count=1, jobs=1, overwrite=overwrite)
    listings = Counter(r.target for r in bucket.proxy.requests if "list-type" in r.target)
    assert max(n for target, n in listings.items() if "max-keys" not in target) < 12
