"""Every option applies or is an error, on every kind of source."""

import json
import shutil
from pathlib import Path

import click
import numpy as np
import pytest
from click.testing import CliRunner

import shardtool
from shardtool.sources.detect import KINDS
from shardtool_cli.main import COMMANDS
from shardtool_cli.main import shardtool as main
from tests.helpers import audio, npy, run, snapshot, tar, write_files
from tests.sources.downloads import DOWNLOADS

IDS = ("19-1-1", "19-1-2", "27-1-1", "27-1-2")
LENGTHS = dict(zip(IDS, (4000, 3000, 5000, 3500), strict=True))


def wavs(pattern):
    files = {pattern.format(id): audio(n, channels=2, seed=n) for id, n in LENGTHS.items()}
    # One is long enough for --loudness, and ends in silence for --trim.
    last = audio(9000, channels=2)[: -4 * 3000] + bytes(4 * 3000)
    return files | {pattern.format(IDS[-1]): last}


def texts(pattern):
    return {pattern.format(id): f"café {id}" for id in IDS}


def lines(pattern):
    return "".join(pattern.replace("ID", id) + "\n" for id in IDS)


def from_pairs(*command):
    write_files("loose", wavs("{}.wav") | texts("{}.txt"))
    return run(command[0], "loose", *command[1:]).stdout


def relative(text):
    return text.replace(f"{Path.cwd()}/", "../")


TIMIT = {f"DR1/{id}/SA1.{end}": "0 9 café" for id in IDS for end in ("TXT", "PHN")}
FEATURES = {f"inputs/train/{id}.npy": npy(np.ones((n // 99, 80), "f")) for id, n in LENGTHS.items()}
SOURCES = {
    "pairs": lambda: wavs("{}.wav") | texts("{}.txt"),
    "audiofolder": lambda: (
        wavs("{}.wav") | {"metadata.csv": "file_name,text\n" + lines("ID.wav,é")}
    ),
    "table": lambda: wavs("{}.wav") | {"t.tsv": "path\ttext\n" + lines("ID.wav\té")},
    "commonvoice": lambda: (
        wavs("clips/{}.wav")
        | {"validated.tsv": "client_id\tpath\tsentence\n" + lines("c\tID.wav\té")}
    ),
    "ljspeech": lambda: wavs("wavs/{}.wav") | {"metadata.csv": lines("ID|Café 1.|Café one.")},
    "librispeech": lambda: wavs("{}.wav") | {"19-1.trans.txt": lines("ID CAFÉ")},
    "timit": lambda: wavs("DR1/{}/SA1.WAV") | TIMIT,
    "ctc": lambda: FEATURES | {"inputs/train/frame_num.pickle": ""},
    "kaldi": lambda: wavs("{}.wav") | {"wav.scp": lines("ID ID.wav"), "text": lines("ID é")},
    "wenet": lambda: wavs("{}.wav") | {"data.list": lines('{"key":"ID","wav":"ID.wav","txt":"é"}')},
    "nemo": lambda: wavs("{}.wav") | {"m.json": lines('{"audio_filepath":"ID.wav","text":"é"}')},
    "lhotse": lambda: {"cuts.jsonl": relative(from_pairs("manifest", "--format", "lhotse"))},
    "shar": lambda: (
        from_pairs("pack", "--layout", "shar", "-o", "c") or shutil.rmtree("c/cuts.shardtool") or {}
    ),
    "archive": lambda: {"a.tar": tar(wavs("{}.wav") | {"19-1.trans.txt": lines("ID É").encode()})},
    "shards": lambda: {
        "a-0.tar": from_pairs("pack") or Path("shards/shard-000000.tar").read_bytes()
    },
    "manifest": lambda: {"rows": relative(from_pairs("manifest"))},
    "list": lambda: {"rows": from_pairs("pack") + "../shards/shard-000000.tar\n"},
    "indexed": lambda: from_pairs("pack", "-o", "c") or {},
    "parquet": lambda: (
        (pytest.importorskip("pyarrow") and from_pairs("pack", "--layout", "parquet", "-o", "c"))
        or {}
    ),
}
CORPORA = {download.__name__.replace("_", "-"): download for download in DOWNLOADS}

MEL_VALUES = {
    "--mel-rate": 8000,
    "--n-fft": 512,
    "--hop": 100,
    "--win-length": 200,
    "--pad": "same",
    "--pad-to": 1,
    "--mel-bins": 128,
    "--fmin": 50,
    "--fmax": 7000,
    "--mel-scale": "htk",
    "--mel-norm": "none",
    "--mel-power": 1,
    "--mel-floor": 1,
}
VALUES = {
    "--from": "ctc",
    "--root": "else/where",
    "--encoding": "latin1",
    "--audio-column": "other",
    "--text-column": "other",
    "--speaker-column": "other",
    "--key-column": "other",
    "--times": "samples",
    "--channel": 1,
    "--time-axis": 1,
    "--where": "num_frames<29",
    "--keys": "keys",
    "--exclude": "keys",
    "--texts": "texts",
    "--join": "table",
    "--path-pattern": "{name}",
    "--prefix": "x",
    "--pair": "x,y",
    "--config": "other",
    "--bits": 24,
    "--loudness": -23,
    "--limit": 1,
    "--seed": 5,
    "--name": "x",
    "--max-count": 1,
    "--max-size": "30kB",
    "--shards": 2,
    "--gzip-fields": "txt",
    "--fields": "txt",
    "--require": "other",
    "--rate": 8000,
    "--audio": "flac",
    **MEL_VALUES,
    "--mel": "whisper",
    "--stored-npy": "drop",
    "--layout": "shar",
    "--split": "a=1",
    "--split-by": "speaker",
    "--split-seed": 5,
}
PERMISSIONS = {"--skip-bad", "--allow-commands", "--allow-cut-wav", "--trust-pickles"}
"""These may find nothing to permit."""
ABOUT_THE_RUN = {
    "--out",
    "--layer",
    "--jobs",
    "--cluster",
    "--quiet",
    "--append",
    "--overwrite",
    "--help",
}
"""These are not about the source."""
ALREADY_SO = {
    ("ctc", "--encoding"),  # These hold no text, or only what an index has decoded.
    ("indexed", "--encoding"),
    ("parquet", "--encoding"),
    ("ctc", "--no-text"),
    ("list", "--encoding"),
}


def options_of(name):
    options = (p for p in main.get_command(None, name).params if isinstance(p, click.Option))
    return {option.opts[-1]: option.is_flag for option in options}


def outcome(*arguments):
    """What is packed, or None after an error, which must be of one line."""
    shutil.rmtree("out", ignore_errors=True)
    command = list(map(str, ["pack", *arguments, "-o", "out", "-j1", "-q"]))
    result = CliRunner().invoke(main, command, catch_exceptions=False)
    if result.exit_code:
        assert result.stderr.lower().count("error: ") == 1
        return None
    return {name: data for name, data in snapshot("out").items() if "set.json" not in name}


def test_every_kind_of_source_is_walked():
    assert set(KINDS) <= {*SOURCES, *CORPORA}


def test_pack_has_every_option_that_reads_a_source():
    """So that walking its options covers the other commands, which share them."""
    for name in COMMANDS:
        command = main.get_command(None, name)
        shared = {p.opts[-1] for p in command.params if hasattr(p, "section")}
        assert shared <= set(options_of("pack"))


@pytest.mark.parametrize("kind", SOURCES)
def test_no_option_is_ignored(kind):
    write_files("c", SOURCES[kind]())
    source = "c/rows" if kind in ("manifest", "list") else "c"
    key = next(iter(shardtool.open(source))).key
    write_files(".", {"keys": key, "texts": f"{key} changed", "table": f"key,x\n{key},1"})
    plain, ignored = outcome(source), []
    assert plain
    for option, is_flag in options_of("pack").items():
        if option not in PERMISSIONS | ABOUT_THE_RUN and (kind, option) not in ALREADY_SO:
            value = "kaldi" if (kind, option) == ("ctc", "--from") else VALUES.get(option)
            if outcome(source, option, *([] if is_flag else [value])) == plain:
                ignored.append(option)
    assert not ignored


@pytest.mark.parametrize("option", MEL_VALUES)
def test_each_mel_setting_changes_the_mels_and_needs_them(option):
    write_files("c", SOURCES["pairs"]())
    changed = outcome("c", "--mel", "whisper", option, MEL_VALUES[option])
    assert changed != outcome("c", "--mel", "whisper")
    assert changed or option == "--mel-rate"  # The audio is not at that rate.
    assert "needs --mel" in run("pack", "c", option, MEL_VALUES[option], status=2).stderr


@pytest.mark.parametrize("kind", [kind for kind in CORPORA if kind in KINDS])
def test_no_option_for_reading_a_corpus_is_ignored(kind):
    plain = outcome(write_files("c", CORPORA[kind]()[0]))
    assert plain and outcome("c", "--from", kind) == plain
    for option in ("--root", "--audio-column", "--text-column", "--speaker-column", "--config"):
        assert outcome("c", option, VALUES[option]) is None, option


@pytest.mark.parametrize(
    "line",
    [
        "manifest --seed 5",
        "manifest --all-splits",
        "manifest --format keys --frame-shift 20",
        "pack --all-splits",
        "pack -o - --split-seed 1",
        "index --encoding latin1",
    ],
)
def test_an_option_that_its_command_would_ignore_is_a_wrong_call(packed, line):
    shutil.copytree(packed, "set")
    run(*line.split(), "set", status=2)
    assert json.loads(Path("set/.shardtool/set.json").read_text())["samples"] == 12
