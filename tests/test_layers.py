"""Layers: what they hold, what they leave alone, and how they resume."""

import io
import json
import os
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

import shardtool
from tests.helpers import (
    COMMAND,
    audio,
    clips,
    json_lines,
    members,
    npy,
    rows,
    run,
    snapshot,
    spawn,
    tar,
    write_files,
)

CODEC = """
import os
import numpy as np

class Encoder:
    def __init__(self, worker):
        self.worker = worker

    def __call__(self, samples):
        with open("seen", "a") as file:
            print(*(sample.key for sample in samples), file=file)
        if os.environ.get("DIE_AT") in [sample.key for sample in samples]:
            os.killpg(0, 9)
        return [{"codes.npy": (s.waveform(8000)[::50] * 99).astype("i2")} for s in samples]
"""
CODE = ["--function", "codec.py:Encoder", "--batch-size", 2]


@pytest.fixture
def shards():
    write_files(".", {"codec.py": CODEC, "fixes.txt": "u001 mended\n"})
    shardtool.pack(write_files("in", clips(20, 8000)), "shards", max_count=4)


def tars(folder):
    return {name: data for name, data in snapshot(folder).items() if name.endswith(".tar")}


def seen():
    keys = Path("seen").read_text().split() if Path("seen").exists() else []
    Path("seen").unlink(missing_ok=True)
    return keys


def test_three_layers_read_as_one_set_and_leave_their_parents_alone(shards):
    before = snapshot("shards")
    run("measure", "shards", "--layer", "measured")
    run("annotate", "measured", *CODE, "--layer", "coded")
    middle = snapshot("coded")
    run("pack", "coded", "--where", "duration>0.51", "--texts", "fixes.txt", "--layer", "clean")
    assert (snapshot("shards"), snapshot("coded")) == (before, middle)
    assert sorted(members("coded")) == [f"u{n:03d}.codes.npy" for n in range(20)]
    assert not members("measured") and not members("clean")

    waves = {path.stem: soundfile.read(path)[0] for path in sorted(Path("in").glob("*.wav"))}
    samples = {sample.key: sample for sample in shardtool.open("clean")}
    assert list(samples) == [key for key, wave in waves.items() if len(wave) > 8160]
    for key, sample in samples.items():
        assert sample.read("wav") == Path(f"in/{key}.wav").read_bytes()
        assert sample.text == ("mended" if key == "u001" else f"clip number {int(key[1:])}")
        assert sample.meta["peak"] == pytest.approx(abs(waves[key]).max(), abs=1e-3)
        assert np.load(io.BytesIO(sample.read("codes.npy"))).dtype == np.int16
    loader = shardtool.Loader("clean", batch_size=3, epochs=1)
    assert sorted(key for batch in loader for key in batch.keys) == list(samples)
    run("verify", "clean")
    assert "flatten it" in run("verify", "clean", "--for", "webdataset", status=1).output
    runs = shardtool.stats("clean").runs.values()
    assert [r.command for some in runs for r in some] == ["pack", "measure", "annotate", "pack"]


@pytest.mark.parametrize(
    "options",
    [
        ["--where", "duration>0.51"],
        ["--texts", "fixes.txt"],
        ["--join", "more.csv"],
        ["--fbank"],
        ["--fbank", "--fields", "npy,txt"],
        ["--mel", "whisper"],
        ["--rate", 8000, "--audio", "flac"],
        ["--fields", "wav"],
        ["--split", "train=3,dev=1"],
        ["--sort"],
    ],
    ids=lambda options: " ".join(map(str, options)),
)
@pytest.mark.parametrize("source", ["shards", "in"])
def test_flattening_gives_the_bytes_of_one_pack(shards, source, options):
    Path("more.csv").write_text("key,score\n" + "".join(f"u{n:03d},{n}\n" for n in range(20)))
    run("pack", source, *options, "--layer", "layer", "-j1")
    run("verify", "layer", "-j1")
    run("pack", "layer", "-o", "flat", "-j1")
    run("pack", source, *options, "-o", "direct", "-j1")
    assert tars("flat") == tars("direct")


@pytest.mark.parametrize("command", [["measure"], ["annotate", *CODE]], ids=lambda c: c[0])
def test_a_layer_holds_what_the_rows_say(shards, command):
    run(*command, "shards", "--layer", "layer")
    run("pack", "layer", "-o", "flat")
    run("pack", "-", "-o", "piped", stdin=run(*command, "shards").stdout)
    assert tars("flat") == tars("piped")


def test_a_layer_of_rows_reads_no_audio(shards):
    for path in Path("shards").glob("*.tar"):
        was = path.stat()
        path.write_bytes(bytes(was.st_size))
        os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
    run("pack", "shards", "--where", "duration>0.51", "--texts", "fixes.txt", "--layer", "clean")
    assert rows("clean")[0]["text"] == "mended"
    run("verify", "clean", status=1)


def test_parent_and_layer_move_together(shards):
    run("annotate", "shards", *CODE, "--layer", "coded")
    Path("else").mkdir()
    shutil.copytree("shards", "else/shards", copy_function=shutil.copy)
    shutil.rmtree("shards")
    shutil.move("coded", "else")
    assert "20 samples" in run("verify", "else/coded").output
    seen()
    assert "5 there" in run("annotate", "else/shards", *CODE, "--layer", "else/coded").stderr
    assert not seen()


@pytest.mark.parametrize("command", ["manifest", "stats", "pack", "verify"])
@pytest.mark.parametrize("how", ["is missing", "has been rewritten"])
def test_a_changed_parent_is_one_line(shards, command, how):
    run("measure", "shards", "--layer", "measured")
    run("pack", "measured", "--limit", 9, "--layer", "few")
    shutil.rmtree("shards")
    if how != "is missing":
        write_files("in", {"u000.wav": audio(8000, seed=99)})
        shardtool.pack("in", "shards", max_count=4)
    result = run(command, "few", *(["-o", "flat"] if command == "pack" else []), status=1)
    assert result.output.count(f"shard-000000.tar {how}") == 1


def test_changed_bytes_below_are_never_read(shards):
    Path("foreign.tar").write_bytes(tar(clips(3)))
    for source, path in [("foreign.tar", "foreign.tar"), ("in", "in/u000.wav")]:
        run("measure", source, "--layer", "layer", "--overwrite")
        run("verify", "layer")
        data = bytearray(Path(path).read_bytes())
        data[data.index(b"RIFF") + 200] ^= 1
        Path(path).write_bytes(data)
        run("verify", "layer", status=1)
        with pytest.raises(shardtool.ShardtoolError):
            list(shardtool.Loader("layer", batch_size=2, epochs=1))


def test_an_appended_parent_costs_only_its_new_shards(shards):
    run("annotate", "shards", *CODE, "--layer", "coded")
    seen()
    shardtool.pack(write_files("more", clips(3, prefix="v")), "shards", append=True)
    assert len(rows("coded")) == 20
    run("annotate", "shards", *CODE, "--layer", "coded")
    assert sorted(seen()) == ["v000", "v001", "v002"]
    assert len(rows("coded")) == 23


def killed_at(key, *arguments):
    command, environment = [*COMMAND, *map(str, arguments)], os.environ | {"DIE_AT": key}
    assert subprocess.run(command, env=environment, start_new_session=True).returncode == -9


@pytest.mark.parametrize("seed", range(3))
def test_a_killed_run_resumes_to_the_same_bytes(shards, seed):
    jobs, last = 1 + seed % 2, random.Random(seed).randrange(9, 20)
    arguments = ["annotate", "shards", *CODE, "-j", jobs, "--layer"]
    run(*arguments, "whole")
    killed_at(f"u{last:03d}", *arguments, "coded")
    run("manifest", "coded", status=1)
    done = {path.name for path in Path("coded").rglob("*.tar")}
    seen()
    spawn(*arguments, "coded")
    assert len(seen()) <= 20 - 4 * len(done)
    assert jobs > 1 or len(done) == last // 4
    assert snapshot("coded") == snapshot("whole")


def test_a_resumed_run_has_the_same_catalog(shards):
    shardtool.pack(write_files("many", clips(260, 50)), "set", max_count=100)
    arguments = ["annotate", "set", *CODE, "-j1", "--layer"]
    run(*arguments, "whole")
    killed_at("u150", *arguments, "coded")
    run(*arguments, "coded")
    assert snapshot("coded") == snapshot("whole")


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_changed_function_is_not_resumed(shards, is_finished):
    arguments = ["annotate", "shards", *CODE, "-j1", "--layer", "coded"]
    run(*arguments) if is_finished else killed_at("u010", *arguments)
    Path("codec.py").write_text(CODEC.replace("::50", "::25"))
    assert "--overwrite" in run(*arguments, status=1 + is_finished).stderr
    seen()
    run(*arguments, "--overwrite")
    assert len(seen()) == 20


def test_a_layer_in_a_bucket_over_a_parent_there(shards, bucket):
    run("pack", "shards", "-o", f"{bucket.url}/shards", "--max-count", 8)
    run("annotate", f"{bucket.url}/shards", *CODE, "--layer", f"{bucket.url}/coded")
    run("measure", f"{bucket.url}/coded", "--layer", "local")
    assert "20 samples" in run("verify", "local").output
    assert all({"codes.npy", "wav", "json"} < set(row["fields"]) for row in rows("local"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["pack", "--layer", "x", "-o", "y"], "not both"),
        (["pack", "--layer", "x", "--max-count", 3], "does not go with --layer"),
        (["pack", "--layer", "x", "--append"], "takes up new shards"),
        (["pack", "--layer", "-"], "cannot name"),
        (["pack", "--layer", "in"], "holds other files"),
        (["measure", "--overwrite"], "is for a --layer"),
        (["measure", "--layer", "shards", "--overwrite"], "cannot lie in each other"),
        (["annotate", "--function", "codec.py"], "cannot understand"),
        (["annotate", "--function", "other.py:f"], "no such file"),
        (["annotate", "--function", "codec.py:f"], "it has no f"),
    ],
)
def test_what_cannot_be_done_is_refused(shards, arguments, cause):
    before = snapshot(".")
    assert cause in run(*arguments, "shards", status=2).stderr
    assert snapshot(".") == before


def test_a_layer_does_not_replace_a_set(shards):
    run("pack", "in", "-o", "other")
    before = snapshot("other")
    run("measure", "shards", "--layer", "other", status=2)
    run("measure", "shards", "--layer", "other", "--overwrite", status=2)
    assert snapshot("other") == before


@pytest.mark.parametrize("order", [[], ["--shuffle"]])
def test_a_layer_knows_every_layer_below_it(shards, order):
    run("measure", "shards", "--layer", "measured")
    run("pack", "measured", *order, "--layer", "top")
    before = snapshot(".")
    run("pack", "top", "--layer", "measured", "--overwrite", status=2)
    run("pack", "top", "-o", "measured", "--overwrite", status=1)
    assert snapshot(".") == before and len(shardtool.stats("top").runs) == 3
    run("pack", "shards", "--layer", "measured", "--overwrite")
    assert "has been rewritten" in run("manifest", "top", status=1).stderr


@pytest.mark.parametrize("is_finished", [False, True])
def test_a_layer_with_no_listing_is_not_taken_for_its_tars(shards, is_finished):
    arguments = ["annotate", "shards", *CODE, "-j1", "--layer", "coded"]
    if is_finished:
        run(*arguments)
        Path("coded/.shardtool/set.json").write_text("{")
    else:
        killed_at("u010", *arguments)
    assert "cannot be made from its tars" in run("index", "coded", "--rebuild", status=1).stderr
    run("pack", "coded", "-o", "flat", "--skip-bad", status=1)
    if not is_finished:
        run(*arguments)
        assert len(rows("coded")) == 20


@pytest.mark.parametrize("lost", ["shard-000001.tar", ".shardtool/shard-000001.tar.jsonl"])
def test_a_damaged_layer_does_not_pass_for_made(shards, lost):
    run("measure", "shards", "--layer", "measured")
    Path("measured", lost).unlink()
    assert "--overwrite" in run("measure", "shards", "--layer", "measured", status=2).stderr
    run("measure", "shards", "--layer", "measured", "--overwrite")
    run("verify", "measured")


def test_skipping_saves_what_a_lost_parent_shard_leaves():
    shardtool.pack(write_files("in", clips(300)), "shards", max_count=100)  # It has a catalog.
    run("pack", "shards", "--layer", "layer")
    Path("shards/shard-000001.tar").unlink()
    assert len(rows("layer", "--skip-bad")) == 200
    loader = shardtool.Loader("layer", batch_size=50, epochs=1, skip_bad=True)
    assert sum(len(batch.keys) for batch in loader) == 200


def test_samples_that_were_skipped_are_told_of_again(shards):
    write_files("in", {"u001.npy": npy(np.ones((5, 80), "f"))})
    Path("in/u001.wav").unlink()
    run("pack", "in", "-o", "mixed")
    arguments = ["measure", "mixed", "--layer", "layer"]
    assert "has no audio" in run(*arguments, "--skip-bad").stderr
    assert "earlier run skipped" in run(*arguments, "--skip-bad").stderr
    assert "earlier run skipped" in run(*arguments, status=2).stderr


@pytest.mark.parametrize("options", [["--fbank"], ["--fields", "wav,txt"]])
def test_stored_features_are_replaced_or_dropped(packed, options):
    run("pack", packed, *options, "--layer", "layer")
    run("pack", packed, *options, "-o", "direct")
    lengths = [[(r["duration"], r["num_frames"]) for r in rows(s)] for s in ("layer", "direct")]
    assert lengths[0] == lengths[1]


def test_a_layer_stores_audio_that_lies_nowhere_else():
    run("measure", "-", "--layer", "layer", stdin=tar(clips(1)))
    assert members("layer") == {"u000.wav": clips(1)["u000.wav"]}


def test_new_fields_pass_through_a_pipe(shards):
    listed = run("measure", "-", stdin=run("annotate", "shards", *CODE).stdout).stdout
    run("pack", "-", "--layer", "layer", stdin=listed)
    run("annotate", "shards", *CODE, "--layer", "coded")
    assert members("layer") == members("coded")


def test_measure_tells_what_it_replaces_and_passes_over():
    files = {"a.clean.wav": audio(), "a.noisy.wav": audio(), "a.json": '{"peak": "Everest"}'}
    said = run("measure", write_files("in", files)).stderr
    assert "own peak replaced" in said and "clean.wav is measured" in said


def annotated(source, *options, status=0):
    Path("own.py").write_text(source)
    command = [*COMMAND, "annotate", "shards", "--function", "own.py:f", *map(str, options)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr
    return json_lines(done.stdout) if not status else done.stderr


def test_a_result_is_text_fields_and_metadata(shards):
    def f(sample):
        if sample.key != "u003":
            return {
                "text": sample.text.upper(),
                "n": np.float32(1.5),
                "a.json": {"b": np.arange(2)},
            }

    summary = shardtool.annotate("shards", f, "layer")
    assert summary.samples == 19 and "left out by the function" in summary.warnings[0]
    first = next(iter(shardtool.open("layer")))
    assert (first.text, first.meta) == ("CLIP NUMBER 0", {"n": 1.5})
    assert json.loads(first.read("a.json")) == {"b": [0, 1]}
    assert [s.text for s in shardtool.annotate("shards", f)] == [r["text"] for r in rows("layer")]


def test_an_exception_names_the_key_and_shows_only_the_users_frames(shards):
    said = annotated("def f(s):\n    return {'x': 1 / (s.key != 'u007')}\n", "-j2", status=1)
    assert "key u007" in said and "ZeroDivisionError" in said
    assert said.count('File "') == 1 and 'own.py", line 2, in f' in said


def test_a_class_is_built_once_in_each_worker_and_told_its_number(shards):
    source = """
import os, time
class f:
    def __init__(self, worker):
        print("this is no row")
        os.system("echo nor is this")
        self.told = {"worker": worker, "built": os.urandom(4).hex(), "pid": os.getpid()}
    def __call__(self, sample):
        time.sleep(0.02)
        return self.told
"""
    told = {tuple(row["meta"].values()) for row in annotated(source, "-j2")}
    assert sorted(each[0] for each in told) == list(range(len({each[2] for each in told})))


def test_batches_are_of_like_length_and_rows_keep_their_order(shards):
    def f(samples):
        lengths = [sample.num_samples for sample in samples]
        return [{"least": min(lengths), "count": len(lengths)}] * len(samples)

    found = list(shardtool.annotate("shards", f, batch_size=5))
    assert [sample.key for sample in found] == [f"u{n:03d}" for n in range(20)]
    assert {sample.meta["count"] for sample in found} == {5}
    lengths = sorted(sample.num_samples for sample in found)
    assert sorted({sample.meta["least"] for sample in found}) == sorted(set(lengths[::5]))


@pytest.mark.parametrize("library", ["torch", "onnxruntime"])
def test_models_take_no_more_threads_than_there_are_cores(shards, library):
    pytest.importorskip(library)
    onnx = pytest.importorskip("onnx")
    graph = '<ir_version: 8, opset_import: ["": 17]> g (float[N] x) => (float[N] y) {y = Abs(x)}'
    onnx.save(onnx.parser.parse_model(graph), "abs.onnx")
    use = {
        "torch": "(torch.ones(400, 400) @ torch.ones(400, 400)).sum()",
        "onnxruntime": "self.model.run(None, {'x': sample.waveform()})",
    }
    source = f"""
import os, {library}
count = lambda: len(os.listdir("/proc/self/task"))
class f:
    def __init__(self):
        self.before = count()
        self.model = {"onnxruntime.InferenceSession('abs.onnx')" if library != "torch" else None}
    def __call__(self, sample):
        {use[library]}
        return {{"more": count() - self.before}}
"""
    assert {row["meta"]["more"] for row in annotated(source, "-j", os.cpu_count())} == {0}


def test_a_buffer_that_is_reused_gives_each_sample_its_own_value(shards):
    buffer = np.zeros(1)

    def f(sample):
        buffer[0] = sample.num_samples
        return {"n": buffer}

    assert all(s.meta["n"] == [s.num_samples] for s in shardtool.annotate("shards", f))


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda some: some.reverse() or [{}] * len(some), "changed its list"),
        (lambda some: None, "must return a list of 2"),
        (lambda some: {"a": [1, 2], "b": [1, 2]}, "must return a list of 2"),
        (lambda some: [{"a.npz": np.ones((3, 2))}] * 2, "a dict of arrays"),
        (lambda some: [{"wav": (8000, np.ones(9))}] * 2, "a waveform and its rate"),
        (lambda some: [{"mos.all": 3.2}] * 2, "the dot makes mos.all a field"),
    ],
)
def test_a_result_in_doubt_is_an_error(shards, f, cause):
    with pytest.raises(shardtool.ShardtoolError, match=cause):
        list(shardtool.annotate("shards", f, batch_size=2, jobs=1))


def test_tensors_and_bytes_become_fields(shards):
    torch = pytest.importorskip("torch")
    result = {"a.npy": torch.full([2], 1.5, dtype=torch.bfloat16, requires_grad=True), "pt": b"x"}
    first = next(shardtool.annotate("shards", lambda _: result, jobs=1))
    assert np.load(io.BytesIO(first.read("a.npy"))).tolist() == [1.5, 1.5]
    assert first.read("pt") == b"x"


@pytest.mark.parametrize(
    "code",
    [
        "def f(s, *, k=K): return {'k': k}",
        "def g(): return K\ndef f(s): return {'k': g()}",
        "class f:\n k = K\n def __call__(self, s): return {'k': self.k}",
        "f = [lambda s: {'k': 1}, lambda s: {'k': 2}][K - 1]",
        "class C:\n __slots__ = ['k']\n def __init__(self, k): self.k = k\n"
        " def __call__(self, s): return {'k': self.k}\nf = functools.partial(C, k=K)",
    ],
)
def test_a_function_with_other_values_is_another(shards, code):
    start = "import functools, sys, shardtool\nK = int(sys.argv[1])\n"
    Path("job.py").write_text(f"{start}{code}\nshardtool.annotate('shards', f, 'layer')")
    runs = [subprocess.run([COMMAND[0], "job.py", k], capture_output=True) for k in "112"]
    assert [done.returncode for done in runs] == [0, 0, 1]
    assert b"another function" in runs[2].stderr and rows("layer")[0]["meta"] == {"k": 1}
