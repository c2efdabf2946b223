import os
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import shardtool
from tests import servers

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
NO_PUBLIC_DATA = "the public test data is not here"


def pytest_sessionstart():
    """A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_make_parametrize_id(val, argname):
    """Encoders put the time in their bytes, and parallel runs need the same ids."""
    return argname if isinstance(val, bytes) else None


def pytest_sessionfinish(session):
    """CI installs all that it can, so there any other skip means that something went untested."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and os.environ.get("SHARDTOOL_NO_SKIPS"):
        skipped = reporter.stats.get("skipped", [])
        if any(NO_PUBLIC_DATA not in str(report.longrepr) for report in skipped):
            reporter.write_line("\nerror: tests were skipped, and SHARDTOOL_NO_SKIPS is set")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def public():
    """Real files from other projects, which are not ours to ship (see docs/development.md)."""
    named = os.environ.get("SHARDTOOL_PUBLIC_DATA")
    folder = ROOT / (named or ROOT.parent / "shared" / "public")
    if not folder.is_dir():
        assert not named, f"SHARDTOOL_PUBLIC_DATA names no folder: {named}"
        pytest.skip(NO_PUBLIC_DATA)
    return folder


@pytest.fixture(scope="session")
def pairs():
    """The twelve wav, txt and npy samples that come with the project."""
    return ROOT / "sample_data" / "pairs"


@pytest.fixture(scope="session")
def packed(pairs, tmp_path_factory):
    """Those samples as a set of three shards. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("packed") / "shards"
    shardtool.pack(pairs, folder, max_count=5)
    return folder


@pytest.fixture(scope="session")
def _s3(tmp_path_factory):
    s3fs = pytest.importorskip("s3fs")
    if not shutil.which("rclone"):
        pytest.skip("rclone is not installed")
    root = tmp_path_factory.mktemp("buckets")
    with servers.rclone("s3", root) as port, pytest.MonkeyPatch.context() as patch:
        proxy = servers.Proxy(port)
        for name, value in servers.s3_environment(proxy.port).items():
            patch.setenv(name, value)
        yield root, proxy, s3fs.S3FileSystem(endpoint_url=f"http://127.0.0.1:{port}")


@pytest.fixture
def bucket(_s3, monkeypatch):
    """An empty bucket on a real S3 server: its `url`, the `folder` behind it, and a `proxy`.

    The server remembers a folder that it has listed, so from then on change it through `client`.
    """
    root, proxy, client = _s3
    name = f"bucket-{len(os.listdir(root))}"
    client.call_s3("create_bucket", Bucket=name)
    proxy.fault, proxy.delay, proxy.requests = None, 0, []
    monkeypatch.setattr("shardtool.storage.remote.calls.PAUSES", (0.01,) * 4)
    return SimpleNamespace(url=f"s3://{name}", folder=root / name, proxy=proxy, client=client)


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
