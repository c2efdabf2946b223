"""The examples in the help, the README and the manual, run as they are printed."""

import inspect
import io
import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
import pytest

import shardtool
from shardtool.decode import Decoder, registry
from shardtool_cli.main import shardtool as main
from tests.conftest import ROOT
from tests.helpers import audio, clips, json_lines, run, snapshot, tar, write_files
from tests.manual import command_lines, fenced, page, shell
from tests.test_layers import CODEC

DOCUMENTS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ELSEWHERE = {"recipes", "performance", "development"}
"""Recipes have tests of their own, and the other two are about the project."""

SERVER = "ws://127.0.0.1:10086"
NEEDS = {
    "--plot": "matplotlib",
    r"\.parquet|--config": "pyarrow",
    "graphs/": "onnxruntime",
    " segment ": "silero_vad",
}


def help_examples(command=main):
    yield from command_lines(
        textwrap.indent(inspect.cleandoc(command.help).partition("Example:")[2], "  ")
    )
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from help_examples(command.get_command(None, name))


def manual_examples():
    for path in DOCUMENTS:
        if path.stem not in ELSEWHERE:
            text = path.read_text(encoding="utf-8")
            yield from command_lines(text)
            yield from re.findall(r"&& \.venv/bin/(shardtool .*)", text)


EXAMPLES = [
    line
    for line in dict.fromkeys([*help_examples(), *manual_examples()])
    if "://" not in line.replace(SERVER, "")  # No test reaches another machine.
]
SERVING = [line for line in EXAMPLES if line.startswith("shardtool serve")]
HEARING = [line for line in EXAMPLES if re.search("transcribe|heard", line)]
PLAIN = [line for line in EXAMPLES if line not in SERVING + HEARING]


def speech(folder, speakers, seconds=0.1):
    """Eight clips of each speaker, of which one lasts `seconds`."""
    for speaker in speakers:
        for number in range(8):
            samples = round(16000 * seconds) if speaker + number == 0 else 3000 + 400 * number
            files = {
                f"utt{number}.wav": audio(samples, seed=8 * speaker + number),
                f"utt{number}.txt": f"Sentence {number} of Speaker {speaker}",
                f"utt{number}.json": json.dumps({"speaker": f"spk{speaker}"}),
            }
            write_files(f"{folder}/spk{speaker}", files)


def shards(folder):
    speech("made", [0, 1], seconds=21)
    shutil.copytree("made/spk1", "made/again")
    shutil.copy(ROOT / "sample_data/pairs/utt01.wav", "made/spk0/utt7.wav")  # Noise has no `snr`.
    shardtool.pack("made", folder, split="train=60,test=40")


def ljspeech(folder):
    table = "".join(f"LJ001-000{number}|No. {number}|Number {number}\n" for number in range(4))
    wavs = {f"wavs/LJ001-000{number}.wav": audio(rate=22050, seed=number) for number in range(4)}
    return write_files(folder, wavs | {"metadata.csv": table})


def ljspeech_archive(name):
    shutil.make_archive("LJSpeech-1.1", "bztar", base_dir=ljspeech("LJSpeech-1.1"))
    shutil.rmtree("LJSpeech-1.1")


def kaldi(folder):
    write_files(folder, {"wav.scp": "a wav/a.wav\n", "text": "a words\n"})
    write_files("kaldi/egs/aishell/s5", {"wav/a.wav": audio()})


def hub_repository(folder):
    from tests.sources.test_parquet import usual, write

    for configuration in ("clean", "other"):
        write(f"{folder}/{configuration}/train-00000-of-00001.parquet", usual())


def one_file(content):
    return lambda name: write_files(".", {name: content})


NOT_AUDIO = shutil.ignore_patterns("*.txt", "*.npy")
INPUTS = {
    "sample_data/pairs": lambda name: shutil.copytree(ROOT / name, name),
    "sample_data/audiofolder": lambda name: shutil.copytree(ROOT / name, name),
    "corpus": lambda name: speech(name, [0, 1]),
    "more": lambda name: speech(name, [5]),
    "train": lambda name: speech(name, [0, 1]),
    "test": lambda name: speech(name, [1]),
    "shards": shards,
    "shards/shard-000000.tar": one_file(tar(clips(3))),
    "downloaded": lambda name: write_files(name, {"a.tar": tar(clips(3))}),
    "damaged": lambda name: write_files(name, {"a.tar": tar(clips(9))[:20000]}),
    "LJSpeech-1.1": ljspeech,
    "LJSpeech-1.1.tar.bz2": ljspeech_archive,
    "data": kaldi,
    "clips.tsv": lambda name: write_files(
        ".", {name: "clip\twords\na.wav\thi\n", "a.wav": audio()}
    ),
    "measured": lambda name: shards("below") or shardtool.measure("below", name),
    "coded": lambda name: shards("below") or shardtool.measure("below", name),
    "clean": lambda name: shards("below") or shardtool.measure("below", name),
    "podcasts": lambda name: shutil.copytree(ROOT / "sample_data/pairs", name, ignore=NOT_AUDIO),
    "librispeech_asr": hub_repository,
    "corpora/*": lambda name: [speech(f"corpora/{each}", [0]) for each in "ab"],
    "scores.csv": one_file(
        "key,score\n" + "".join(f"spk{n // 8}/utt{n % 8},1\n" for n in range(16))
    ),
    "fixes.txt": one_file("spk1/utt0 mended\n"),
    "codec.py:Encoder": lambda name: write_files(".", {"codec.py": CODEC}),
    "leaked.txt": one_file("spk1/utt0\n"),
    "my-graphs": lambda name: run("stft", "export", "-o", name),
}
"""How to make each path that an example reads."""


def follow(line):
    """Make what the line reads, run it, and see that it made what it names."""
    for sign, module in NEEDS.items():
        if re.search(sign, line):
            pytest.importorskip(module)
    words = shlex.split(line)
    made = [b for a, b in pairwise(words) if a in ("-o", "--layer", "--plot", ">") and b != "-"]
    for word in words:
        name = word.rstrip("/")
        if name in INPUTS and (word not in made or "--append" in words) and not Path(name).exists():
            INPUTS[name](name)
    before = snapshot(".")
    status = int(words[1] == "leaks")  # Every input has some.
    if re.search("[|>~$&;*{]", re.sub("'[^']*'", "", line)):
        shown = shell(line, status).stdout
    else:  # Starting a process would take longer than the work.
        shown = run(*words[1:], status=status).output
    written = [name for name, data in snapshot(".").items() if data and data != before.get(name)]
    assert shown or written
    for name in made:
        assert any(path.startswith(name) for path in written), name
    return shown


def test_every_command_has_an_example_here():
    assert {line.split()[1] for line in help_examples()} >= set(main.list_commands(None))


@pytest.mark.parametrize("line", PLAIN)
def test_command(line):
    follow(line)


def test_the_plan_in_the_manual_is_what_is_printed():
    [line] = [line for line in command_lines(page("training")) if "batches" in line]
    assert [follow(line)] == fenced(page("training"), "json")


@pytest.fixture
def standin(monkeypatch):
    """A model that needs no download, in the place of every pretrained one."""
    from tests.asr import standin

    monkeypatch.setattr("shardtool.asr.pretrained.Pretrained", lambda name=None: standin.Levels())
    return standin


@pytest.mark.parametrize("line", HEARING)
def test_transcribing(line, standin):
    Path("said").mkdir()
    for key, text in {"right": "well known", "wrong": "quite another", "lost": "no"}.items():
        standin.record(f"said/{key}", standin.speak(0.1, "well known", 0.1), text)
    shardtool.pack("said", "shards")
    lost, *heard = json_lines(run("transcribe", "shards").stdout)
    lost = {key: lost[key] for key in ("key", "fields")} | {"error": "the server went away"}
    rows = "".join(json.dumps(row) + "\n" for row in [lost, *heard])
    write_files(".", {"heard.jsonl": rows})
    with standin.server() as url:
        follow(line.replace(SERVER, url))
    if "clean/" in line:
        assert [sample.key for sample in shardtool.open("clean")] == ["right"]


@pytest.mark.parametrize("line", SERVING)
def test_serving(line, standin):
    code = (
        "import shardtool.asr.pretrained as p, shardtool_cli.main as m, tests.asr.standin as s;"
        "p.Pretrained = lambda name: s.Levels(); m.run()"
    )
    command = [sys.executable, "-c", code, *shlex.split(line)[1:], "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"ws://\S+", process.stderr.readline())[0]
            assert standin.best(standin.converse(url, standin.speak("hello"))) == ["hello"]
        finally:
            process.terminate()


def execute(blocks, **names):
    for code in blocks:
        exec(code, names)
    return names


@pytest.fixture
def sample_data():
    Path("sample_data").symlink_to(ROOT / "sample_data")


def test_library_page(sample_data):
    names = execute(fenced(page("library")))
    assert names["rate"] == 16000 and names["wav_bytes"].startswith(b"RIFF")


def test_features_page(sample_data):
    normalised = execute(fenced(page("features")))["normalised"]
    np.testing.assert_allclose([normalised.mean(0), normalised.std(0) - 1], 0, atol=1e-3)


def test_stft_page():
    names = execute(fenced(page("stft")))
    assert (names["spectra"].dtype, names["spectra"].shape) == (np.complex64, (513, 63))
    np.testing.assert_allclose(names["back"], names["wave"], atol=1e-5)


def test_survey_page():
    for name in ("shards", "train", "test"):
        INPUTS[name](name)
    names = execute(fenced(page("survey")))
    assert names["hours"] > 0 and b"spk1/utt7" in names["page"]
    assert sorted(names["to_drop"]) == [f"spk1/utt{number}" for number in range(8)]


def test_decoding_page(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    names = execute(fenced(page("decoding")))
    assert Decoder().decode_field("a.words.txt", b"a b") == ["a", "b"]
    sample = {"txt.xz": names["lzma"].compress(b"hi"), "wav": b"as it is"}
    assert names["decoder"](sample) == {"txt.xz": "hi", "wav": b"as it is"}


def test_transcribing_page(standin, capsys):
    Path("sample_data/pairs").mkdir(parents=True)
    standin.record("sample_data/pairs/a", standin.speak("one two"), "One, too!")
    execute(fenced(page("transcribe")))
    assert capsys.readouterr().out == "a one two 0.5\n"


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_training_page(pairs, monkeypatch):
    """The fragments. The whole example that they follow is run by training/test_torch.py."""
    torch = pytest.importorskip("torch")
    run("pack", pairs, "-o", "shards")
    run("vocab", "shards", "-o", "units.txt")
    run("cmvn", "shards", "--from-audio", "-o", "cmvn.json")
    piped = io.BufferedReader(io.BytesIO(Path("shards/shard-000000.tar").read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    first = next(iter(shardtool.Loader("shards", max_frames=12000, epochs=50)))
    given = {"steps": [], "rank": 0, "ranks": 1, "epoch": 0, "model": torch.nn.Identity()}
    names = execute(
        fenced(page("training"))[1:], shardtool=shardtool, torch=torch, batch=first, **given
    )
    assert (len(names["batches"]), len(names["loader"])) == (50, 49)
    assert names["batch"].inputs.shape[::2] == (12, 80)

    own = [names["gain"], names["add_silence"], names["lower"]]
    [batch] = shardtool.Loader("shards", own + names["steps"], batch_size=12, epochs=1)
    assert all(text.islower() for text in batch.texts)
    assert batch.input_lengths.sum() > names["batch"].input_lengths.sum()


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", DOCUMENTS, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"\]\(([^:)#]*)#?([^:)]*)\)", path.read_text(encoding="utf-8")):
        target = path.parent / name if name else path
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)
