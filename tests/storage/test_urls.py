"""Web servers, other stores, and URLs as text."""

import functools
import http.server
import json
import shutil
import threading
from pathlib import Path

import pytest

import shardtool
from shardtool import storage
from tests import servers
from tests.helpers import clips, members, rows, run, tar, write_files


@pytest.fixture(params=["with ranges", "without"])
def site(request, tmp_path, monkeypatch):
    pytest.importorskip("aiohttp")
    pytest.importorskip("fsspec")
    monkeypatch.setattr("shardtool.storage.remote.calls.PAUSES", (0.01,) * 4)
    folder = tmp_path / "site"
    folder.mkdir()
    if request.param == "with ranges":
        if not shutil.which("rclone"):
            pytest.skip("rclone is not installed")
        with servers.rclone("http", folder) as port:
            yield folder, servers.Proxy(port)
        return
    handler = functools.partial(Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, servers.Proxy(server.server_port)
        server.shutdown()


class Quiet(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass


def test_sets_shards_and_lists_on_the_web(site, pairs):
    folder, proxy = site
    url = f"http://127.0.0.1:{proxy.port}"
    shardtool.pack(pairs, folder / "set", max_count=5, gzip=True)
    files = clips(5, 30_000)
    write_files(folder, {"a/part-0.tar": tar(files), "data.list": "a/part-0.tar\n"})
    assert len(rows(f"{url}/set/")) == 12
    assert not proxy.fetched(r"\.gz$")
    assert run("cat", f"{url}/set", "utt07").stdout_bytes == (pairs / "utt07.wav").read_bytes()
    run("verify", f"{url}/set/shard-{{000000..000002}}.tar.gz")
    Path("urls.txt").write_text(f"{url}/a/part-0.tar\n")
    for number, source in enumerate(
        (f"{url}/a/part-0.tar?download=true", f"{url}/data.list", "urls.txt")
    ):
        run("pack", source, "-o", f"out{number}")
        assert members(f"out{number}") == files
    assert "lists no folders" in run("manifest", f"{url}/a/", status=1).stderr
    assert "only be read" in run("pack", pairs, "-o", f"{url}/new", status=2).stderr


def test_a_failing_server_is_not_a_missing_index(site, packed):
    folder, proxy = site
    shutil.copytree(packed, folder / "set")
    proxy.fault = lambda request: request.target.endswith("set.json") and 500
    shard = f"http://127.0.0.1:{proxy.port}/set/shard-000000.tar"
    assert "500" in run("manifest", shard, status=1).stderr


@pytest.mark.parametrize("status", [403, 405])
def test_a_server_that_answers_only_to_get(site, packed, status):
    folder, proxy = site
    shutil.copytree(packed, folder / "set")
    proxy.fault = lambda request: request.method == "HEAD" and status
    run("pack", f"http://127.0.0.1:{proxy.port}/set", "-o", "out")
    assert members("out") == members(packed)


def test_a_store_with_folders(pairs, packed):
    pytest.importorskip("fsspec")
    shardtool.pack(pairs, "memory://corpus/set", max_count=4, jobs=1)
    shardtool.pack(pairs, "memory://corpus/set", max_count=5, jobs=1, overwrite=True)
    shardtool.pack("memory://corpus/set", "back", jobs=1)
    assert members("back") == members(packed)
    assert storage.names("memory://corpus/set") == [
        ".shardtool/",
        *sorted(p.name for p in packed.glob("*.tar")),
    ]


def test_a_file_url_is_a_path(packed):
    assert rows(packed.as_uri()) == rows(packed)
    run("pack", packed, "-o", Path("out").absolute().as_uri())
    assert members("out") == members(packed)
    run("manifest", packed, "-o", Path("rows.jsonl").absolute().as_uri())
    assert rows("rows.jsonl") == rows(packed)


@pytest.mark.parametrize(
    "url",
    [
        "http://me:hunter2@HOST/a.tar",
        "http://hunter2@HOST/a.tar",
        "http://HOST/a.tar?X-Amz-Signature=hunter2",
        "memory://key:hunter2/hunter2@bucket/a.tar",
    ],
)
def test_credentials_in_a_url_are_refused_and_not_repeated(site, url):
    url = url.replace("HOST", f"127.0.0.1:{site[1].port}")
    Path("data.list").write_text(f"a.tar\n{url}\n")
    for source in (url, "data.list"):
        said = run("manifest", source, status=2).stderr
        assert "holds a credential" in said
        assert "hunter2" not in said
    assert not site[1].requests


@pytest.mark.parametrize(
    "url",
    ["http://127.0.0.1:1/a@b", "http://[::1]:1/a@b", "s3://b/1:2@c", "abfs://box@account/a"],
)
def test_not_every_at_sign_is_a_credential(url):
    assert storage.absolute(url) == url


@pytest.mark.parametrize("url", ["reference://a.wav", "dask://a.wav"])
def test_data_cannot_name_a_protocol_that_runs_code(url):
    row = {"key": "a", "fields": {"wav": {"path": url}}}
    said = run("manifest", "-", stdin=json.dumps(row), status=1).stderr
    assert "only when it is given as a source" in said
