"""A bucket keeps its promises through kills and faults of the network."""

import itertools
import shutil
import signal
import subprocess
from collections import Counter

import pytest

import shardtool
from shardtool import storage
from shardtool.storage.remote import calls, lease
from tests.helpers import COMMAND, audio, clips, members, rows, run, snapshot, tar, write_files
from tests.servers import running, wait_for


def tars(folder):
    return {name: data for name, data in snapshot(folder).items() if "shardtool/" not in name}


def test_a_killed_upload_resumes(bucket):
    write_files("in", clips(20))
    run("pack", "in", "-o", "local", "--max-count", 4)
    arguments = ["pack", "in", "-o", f"{bucket.url}/set", "--max-count", "4", "-j", "1"]
    third = f"/{bucket.folder.name}/set/shard-000002.tar"
    bucket.proxy.fault = lambda request: request.target == third and "hang"
    with subprocess.Popen([*COMMAND, *arguments]) as process:
        wait_for(lambda: any(request.target == third for request in bucket.proxy.requests))
        process.kill()
    bucket.proxy.fault = None
    assert sorted(tars(bucket.folder / "set")) == ["shard-000000.tar", "shard-000001.tar"]
    assert "unfinished" in run("manifest", f"{bucket.url}/set", status=1).stderr
    assert "2 there already" in run(*arguments).stderr
    assert tars(bucket.folder / "set") == tars("local")
    assert snapshot(bucket.folder / "set").keys() == snapshot("local").keys()


def test_ctrl_c_does_not_wait_for_a_store_that_hangs(bucket, pairs):
    def is_uploading():
        return any(r.method == "PUT" and r.target.endswith(".tar") for r in bucket.proxy.requests)

    bucket.proxy.fault = lambda request: is_uploading() and "hang"
    with running(*COMMAND, "pack", pairs, "-o", f"{bucket.url}/set") as process:
        wait_for(is_uploading)
        process.send_signal(signal.SIGINT)
        assert process.wait(15) == 130
    bucket.proxy.fault = None
    run("pack", pairs, "-o", f"{bucket.url}/set")


class Killed(BaseException):
    pass


@pytest.mark.parametrize("mode", ["new", "append", "overwrite"])
def test_a_run_that_dies_at_any_write_is_never_a_wrong_set(bucket, monkeypatch, mode):
    write_files("old", clips(3, prefix="o"))
    write_files("new", clips(2, prefix="n"))
    options = {"max_count": 1 if mode == "overwrite" else 2, "jobs": 1}
    if mode != "new":
        shardtool.pack("old", "before", max_count=1)
        shutil.copytree("before", "after")
        options[mode] = True
    shardtool.pack("new", "after", **options)
    whole = [members("after"), *([members("before")] if mode != "new" else [])]
    change = calls.change
    for last in itertools.count(1):
        url, folder, changes = f"{bucket.url}/{last}", bucket.folder / str(last), itertools.count()
        if mode != "new":
            bucket.client.pipe({f"{url}/{name}": data for name, data in snapshot("before").items()})

        def dying(url, request, changes=changes, last=last):
            if next(changes) >= last:
                raise Killed
            change(url, request)

        with monkeypatch.context() as patch:
            patch.setattr(calls, "change", dying)
            try:
                shardtool.pack("new", url, **options)
                break
            except Killed:
                pass
        try:
            seen = {f"{s.key}.{n}": s.read(n) for s in shardtool.open(url) for n in s.fields}
        except shardtool.ShardtoolError as error:
            seen = None
            assert "unfinished" in str(error) or (mode == "new" and last < 3)
        assert seen is None or seen in whole
        try:
            shardtool.pack("new", url, **options)
        except shardtool.DataError as error:  # It had been appended already.
            assert "already used" in str(error)
        assert tars(folder) == tars("after"), last
        assert shardtool.Verification(url).ok
    assert last > 12


def test_one_run_at_a_time(bucket, pairs, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)
    with storage.locked(f"{bucket.url}/set/.shardtool/lock", shardtool.ShardtoolError("busy")):
        said = run("pack", pairs, "-o", f"{bucket.url}/set", status=1).stderr
    assert "another run is writing here" in said
    bucket.client.pipe(f"{bucket.url}/set/.shardtool/lock", b"1 another-machine 5f3a")
    run("pack", pairs, "-o", f"{bucket.url}/set")


def test_a_run_that_lost_its_folder_publishes_nothing_more(bucket, pairs):
    def take_over(count):
        bucket.client.pipe(f"{bucket.url}/set/.shardtool/work/run", b"another")

    with pytest.raises(shardtool.ShardtoolError, match="another run has taken over"):
        shardtool.pack(pairs, f"{bucket.url}/set", progress=take_over)
    assert not tars(bucket.folder / "set")


@pytest.mark.parametrize("fault", [500, 503, "drop", "cut", "short"])
def test_passing_faults_change_nothing(bucket, fault):
    files = clips(3, 20_000)
    write_files(
        bucket.folder, {"part-0.tar": tar(files), **{f"in/{n}": d for n, d in files.items()}}
    )
    seen = Counter()

    def once(request):
        if request.target.endswith((".wav", ".tar")) and request.method != "HEAD":
            seen[request.target] += 1
            return seen[request.target] == 1 and fault
        return None

    bucket.proxy.fault = once
    run("pack", f"{bucket.url}/in", "-o", f"{bucket.url}/a", "--skip-bad")
    run("pack", f"{bucket.url}/part-0.tar", "-o", "b", "--skip-bad")
    assert members(bucket.folder / "a") == members("b") == files


@pytest.mark.parametrize("fault", [503, "short", 403])
def test_a_lasting_fault_is_neither_an_end_nor_a_bad_sample(bucket, fault):
    write_files(bucket.folder, {"part-0.tar": tar(clips(3, 20_000))})
    bucket.proxy.fault = lambda r: r.method == "GET" and r.target.endswith(".tar") and fault
    result = run("manifest", f"{bucket.url}/part-0.tar", "--skip-bad", status=1)
    assert ("access is denied" if fault == 403 else "gave up after 5 attempts") in result.stderr
    assert len(bucket.proxy.requests) < 40
    assert result.stdout.startswith('{"SHARDTOOL_FAILED":')


def test_an_outage_within_a_decoder_is_no_bad_sample(bucket):
    write_files(
        bucket.folder,
        {
            "wav.scp": "rec a.flac\n",
            "segments": "s1 rec 20 21\n",
            "a.flac": audio(16000 * 40, format="FLAC"),
        },
    )
    found = rows(bucket.url)
    dataset = shardtool.open(bucket.url)
    sample = dataset["s1"]
    storage.forget()
    sample.fields["flac"].peek()
    bucket.proxy.fault = lambda request: request.method == "GET" and "short"
    with pytest.raises(shardtool.ShardtoolError, match="gave up") as raised:
        sample.read()
    assert len(found) == 1
    assert not isinstance(raised.value, shardtool.DataError)


def test_a_table_needs_no_listing_and_a_denied_file_is_not_missing(bucket):
    write_files(bucket.folder, {"audio/a.wav": audio(), "audio/b.wav": audio()})
    table = f"path,text\n{bucket.url}/audio/a.wav,one\n{bucket.url}/audio/b.wav,two\n"
    write_files(".", {"table.csv": table})
    bucket.proxy.fault = lambda request: "list-type" in request.target and 403
    assert [row["text"] for row in rows("table.csv")] == ["one", "two"]
    bucket.proxy.fault = lambda request: not request.target.endswith("a.wav") and 403
    assert "access is denied" in run("manifest", "table.csv", "--skip-bad", status=1).stderr
