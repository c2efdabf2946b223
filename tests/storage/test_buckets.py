"""Every command against a real S3 server, beside the same run on a disk."""

import gzip
import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import shardtool
from tests.helpers import audio, clips, members, rows, run, snapshot, spawn, tar, write_files
from tests.servers import KEY, SECRET


def tars(folder):
    return {name: data for name, data in snapshot(folder).items() if "shardtool/" not in name}


def placeless(found, *places):
    text = json.dumps(found)
    for place in places:
        text = text.replace(str(place), "")
    return json.loads(text, object_hook=lambda row: {n: row[n] for n in row if n != "stamp"})


@pytest.mark.parametrize("options", [(), ("--gzip",), ("--shuffle",), ("--max-size", "300kB")])
def test_every_way_gives_the_bytes_of_a_local_run(bucket, pairs, options):
    options = (*options, "--max-count", 5)
    shutil.copytree(pairs, bucket.folder / "pairs")
    run("pack", pairs, "-o", "local", *options)
    run("pack", pairs, "-o", f"{bucket.url}/up", *options)
    run("pack", f"{bucket.url}/pairs/", "-o", f"{bucket.url}/across/", *options)
    run("pack", f"{bucket.url}/pairs", "-o", "down", *options)
    run("pack", f"{bucket.url}/up", "-o", f"{bucket.url}/again", *options)
    for folder in (*(bucket.folder / name for name in ("up", "across", "again")), "down"):
        assert tars(folder) == tars("local")
        assert snapshot(folder).keys() == snapshot("local").keys()
    run("verify", f"{bucket.url}/across")
    assert "there already" in run("pack", pairs, "-o", f"{bucket.url}/up", *options).stderr
    assert "different set" in run("pack", pairs, "-o", f"{bucket.url}/up", status=1).stderr


def test_any_source_reads_as_on_a_disk(bucket):
    files = clips(6)
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(f"corpus/{name}", data)
    write_files(
        bucket.folder,
        {
            **{f"deep/{n % 3}/x y+é/{name}": d for n in range(3) for name, d in files.items()},
            "deep/0/a.flac": audio(40_000, format="FLAC"),
            "deep/0/b.mp3": audio(40_000, format="MP3"),
            "deep/0/b.json": '{"speaker": "b"}',
            "deep/0/empty.wav": audio(),
            "deep/0/empty.txt": "",
            "foreign/part-0.tar": tar(files),
            "foreign/part-1.tar.gz": gzip.compress(tar(clips(3, prefix="v"))),
            "corpus.zip": zipped.getvalue(),
            "lj/metadata.csv": "u000|one|one\nu001|two|two\n",
            **{f"lj/wavs/{name}": files[name] for name in ("u000.wav", "u001.wav")},
            "kaldi/wav.scp": "rec ../deep/0/a.flac\n",
            "kaldi/segments": "s1 rec 0 1\ns2 rec 1.5 2\n",
            "kaldi/text": "s1 one\ns2 two\n",
            "shards.list": "foreign/part-0.tar\n",
        },
    )
    patterns = "foreign/part-{0..0}.tar", "foreign/*.tar*", "deep/**/u00[12].wav", "deep/0/b.mp3"
    for name in ("deep", "foreign", "corpus.zip", "lj", "kaldi", "shards.list", *patterns):
        far, near = f"{bucket.url}/{name}", f"{bucket.folder}/{name}"
        assert placeless(rows(far), bucket.url) == placeless(rows(near), bucket.folder), name
        if "**" not in name:
            assert (
                run("pack", far, "-o", "-").stdout_bytes
                == run("pack", near, "-o", "-").stdout_bytes
            )


def test_rows_lead_back_into_the_bucket(bucket, pairs):
    shutil.copytree(pairs, bucket.folder / "pairs")
    run("pack", pairs, "-o", f"{bucket.url}/set", "--gzip")
    for source in ("pairs", "set"):
        run("manifest", f"{bucket.url}/{source}", "--sort", "-o", f"{bucket.url}/{source}.jsonl")
        run("pack", f"{bucket.url}/{source}.jsonl", "-o", source)
    run("pack", pairs, "--sort", "-o", "local")
    assert tars("pairs") == tars("set") == tars("local")


def test_a_file_that_grew_since_it_was_listed_is_read_whole(bucket):
    write_files(bucket.folder, {"a.wav": audio(800)})
    sample = next(shardtool.open(bucket.url).run(probed=False))
    bucket.client.pipe(f"{bucket.url}/a.wav", audio(9000))
    assert sample.read() == audio(9000)


def test_other_outputs_and_commands(bucket, packed, pairs):
    url = f"{bucket.url}/set"
    shutil.copytree(packed, bucket.folder / "set")
    run("unpack", url, "-o", f"{bucket.url}/loose")
    run("unpack", packed, "-o", "loose")
    assert snapshot(bucket.folder / "loose") == snapshot("loose")
    assert "exists already" in run("unpack", url, "-o", f"{bucket.url}/loose", status=1).stderr
    for command in ("cmvn", "frames", "vocab"):
        run(command, url, "-o", f"{bucket.url}/{command}.out")
        run(command, packed, "-o", command)
        assert (bucket.folder / f"{command}.out").read_bytes() == Path(command).read_bytes()
    run("manifest", f"{bucket.url}/loose", "--format", "kaldi", "-o", f"{bucket.url}/kaldi")
    assert len((bucket.folder / "kaldi/wav.scp").read_text().splitlines()) == 12
    run("report", url, "-o", f"{bucket.url}/report.html")
    assert b"utt01" in (bucket.folder / "report.html").read_bytes()
    for command in (["inspect"], ["stft", "check"], ["verify", "--for", "hf"], ["leaks"]):
        assert run(*command, url, "--json").stdout.count("\n") == (
            run(*command, packed, "--json").stdout.count("\n")
        )


@pytest.mark.parametrize("layout", ["wenet", "nemo", "shar"])
def test_trainers_layouts(bucket, pairs, layout):
    options = "--layout", layout, "--max-count", 6
    run("pack", pairs, "-o", f"{bucket.url}/set", *options)
    run("pack", pairs, "-o", "local", *options)
    assert snapshot(bucket.folder / "set").keys() == snapshot("local").keys()
    run("pack", pairs, "-o", f"{bucket.url}/set", "--overwrite")
    run("pack", pairs, "-o", "local", "--overwrite")
    assert snapshot(bucket.folder / "set").keys() == snapshot("local").keys()
    assert len(rows(f"{bucket.url}/set")) == 12


def test_a_listing_of_several_pages_is_complete(bucket):
    names = {f"u{number:04d}.wav": b"" for number in range(2100)}
    write_files(bucket.folder, names)
    samples = shardtool.open(bucket.url).run(probed=False)
    assert [f"{sample.key}.wav" for sample in samples] == list(names)
    assert any("continuation-token" in request.target for request in bucket.proxy.requests)


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "gzip"])
def large(request, tmp_path_factory):
    """A shuffled set whose rows, and each of whose shards, are over a megabyte."""
    folder, noise = tmp_path_factory.mktemp("large"), audio(2000)
    files = {f"{n:04d}.{end}": data for n in range(3000) for end, data in clip(n, noise).items()}
    (folder / "in.tar").write_bytes(tar(files))
    shardtool.pack(folder / "in.tar", folder / "set", gzip=request.param, shuffle=True)
    return folder / "set", files


def clip(number, noise):
    body = np.random.default_rng(number).bytes(len(noise) - 44)
    return {"txt": f"{number} {'words ' * 30}".strip().encode(), "wav": noise[:44] + body}


def test_the_index_spares_the_shards(bucket, large):
    folder, files = large
    shutil.copytree(folder, bucket.folder / "set")
    for path in (bucket.folder / "set").glob("*.tar*"):
        os.utime(path)  # Uploading tools send the hidden folder first.
    assert len(rows(f"{bucket.url}/set")) == 3000
    assert json.loads(run("stats", f"{bucket.url}/set", "--json").stdout)["samples"] == 3000
    assert bucket.proxy.fetched(r"\.jsonl$") > 2_000_000
    assert not [r for r in bucket.proxy.requests if r.target.endswith((".tar", ".gz"))]
    for name in ("0000.wav", "1717.txt", "2999.wav"):
        bucket.proxy.requests.clear()
        assert run("cat", f"{bucket.url}/set", name).stdout_bytes == files[name]
        assert bucket.proxy.fetched() < 400_000


def test_reading_in_order_takes_few_requests(bucket, large):
    folder, files = large
    shutil.copytree(folder, bucket.folder / "set")
    run("pack", f"{bucket.url}/set", "-o", "down", "-j", 1)
    assert members("down") == files
    size = sum(path.stat().st_size for path in folder.glob("*.tar*"))
    assert bucket.proxy.fetched(r"\.(tar|gz)$") < 1.5 * size
    assert len(bucket.proxy.requests) < 100


def test_the_loader_fetches_only_its_batches(bucket, large):
    folder, _ = large
    shutil.copytree(folder, bucket.folder / "set")
    far, near = (
        next(iter(shardtool.Loader(s, batch_size=3))) for s in (f"{bucket.url}/set", folder)
    )
    assert far.keys == near.keys
    assert np.array_equal(far.inputs, near.inputs)
    assert 0 < bucket.proxy.fetched(r"\.(tar|gz)$") < 900_000


def test_forked_loader_workers_have_their_own_connections(bucket, packed):
    data = pytest.importorskip("torch.utils.data")
    shutil.copytree(packed, bucket.folder / "set")
    far, near = (shardtool.Loader(s, batch_size=2, epochs=2) for s in (f"{bucket.url}/set", packed))
    batches = data.DataLoader(far, batch_size=None, num_workers=2, timeout=60)
    for got, expected in zip(batches, near, strict=True):
        assert np.array_equal(got.inputs, expected.inputs)


def test_a_shard_replaced_by_one_of_its_size_is_noticed(bucket):
    url = f"{bucket.url}/set"
    run("pack", write_files("in", clips(3)), "-o", url)
    shard = f"{url}/shard-000000.tar"
    bucket.client.pipe(shard, bucket.client.cat(shard).replace(b"clip number 1", b"clip number 7"))
    assert "index --rebuild" in run("manifest", url, status=1).stderr
    run("index", url, "--rebuild")
    bucket.proxy.requests.clear()
    assert rows(url)[1]["text"] == "clip number 7"
    assert not bucket.proxy.fetched(r"\.tar$")


def test_indexing_foreign_shards(bucket):
    files = {
        "a/part-0.tar": tar(clips(4)),
        "a/part-1.tar.gz": gzip.compress(tar(clips(2, 900, "v"))),
    }
    write_files(bucket.folder, files)
    write_files("local", files)
    run("index", bucket.url)
    run("index", "local")
    for name in ("part-0.tar", "part-1.tar.gz"):
        path = f"a/.shardtool/{name}.jsonl"
        assert (bucket.folder / path).read_bytes() == Path("local", path).read_bytes()


@pytest.mark.parametrize("command", [("manifest", "URL/set"), ("pack", "in", "-o", "URL/new")])
def test_a_wrong_secret_is_one_line(bucket, packed, command):
    shutil.copytree(packed, bucket.folder / "set")
    write_files("in", clips(2))
    environment = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}
    arguments = [part.replace("URL", bucket.url) for part in command]
    said = spawn(*arguments, "--skip-bad", status=1, env=environment).stderr.decode()
    assert said.count("\n") == 1
    assert "access is denied; check AWS_ACCESS_KEY_ID" in said
    assert not any(secret in said for secret in (KEY, SECRET, "wrong-secret"))


def test_what_is_missing_is_named(bucket, packed):
    shutil.copytree(packed, bucket.folder / "set")
    (bucket.folder / "set/shard-000001.tar").unlink()
    assert "no such file or folder" in run("manifest", f"{bucket.url}/nothing", status=1).stderr
    assert "no such file or folder" in run("manifest", "s3://no-bucket/x", status=1).stderr
    assert "the shard is missing" in run("manifest", f"{bucket.url}/set", status=1).stderr


def test_an_input_is_not_overwritten(bucket, pairs):
    run("pack", pairs, "-o", url := f"{bucket.url}/set")
    alias = url.replace("s3:", "S3A:") + "/../set/"
    assert "lies in the output" in run("pack", alias, "-o", url, "--overwrite", status=1).stderr


def test_a_large_shard_is_moved_in_one_request(bucket, pairs, packed, monkeypatch):
    monkeypatch.setattr("s3fs.core.MANAGED_COPY_THRESHOLD", 1000)  # rclone copies no parts.
    run("pack", pairs, "-o", f"{bucket.url}/set")
    run("pack", pairs, "-o", f"{bucket.url}/set", "--overwrite", "--max-count", 5)
    assert tars(bucket.folder / "set") == tars(packed)


@pytest.mark.parametrize("name", ["", "/in"])
def test_a_file_never_hides_a_folder(bucket, name):
    write_files(bucket.folder / "in", clips(2))
    bucket.proxy.fault = lambda request: request.method == "PUT" and 403
    said = run("manifest", f"{bucket.url}/in", "-o", bucket.url + name, status=1).stderr
    assert "it is a folder" in said


def test_keys_with_a_double_slash_are_not_passed_over(bucket, monkeypatch):
    write_files(bucket.folder / "in", clips(2))
    lists = type(bucket.client)._lsdir

    async def with_empty_name(system, path, *arguments, **options):
        """As S3 lists `in//a.wav`, which no disk behind rclone can hold."""
        empty = {"name": f"{path}/", "type": "directory", "StorageClass": "DIRECTORY"}
        return [empty, *await lists(system, path, *arguments, **options)]

    monkeypatch.setattr(type(bucket.client), "_lsdir", with_empty_name)
    said = run("manifest", f"{bucket.url}/in", "--skip-bad", status=1).stderr
    assert f"{bucket.url}/in//: " in said
