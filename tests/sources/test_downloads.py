"""Corpora as they are downloaded, with no options, and beside Lhotse's recipes."""

import json
import os
import shutil
import sys
import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import shardtool
from shardtool.core.meta import language_in, speaker_in
from tests.helpers import json_lines, members, rows, run, tar, write_files
from tests.sources import downloads
from tests.sources.downloads import DOWNLOADS


def told(source, **options):
    samples = shardtool.open(source, **options)
    return {s.key: (s.text, speaker_in(s.meta), language_in(s.meta), s.split) for s in samples}


def made(download, **options):
    files, wanted = download(**options)
    return write_files("corpus", files), wanted


@pytest.mark.parametrize("download", DOWNLOADS)
def test_each_gives_its_text_speaker_language_and_splits(download):
    corpus, wanted = made(download)
    assert told(corpus) == wanted
    run("pack", corpus, "-o", "direct")
    run("pack", "-", "-o", "piped", stdin=run("manifest", corpus).stdout)
    assert told("direct") == told("piped") == wanted
    assert members("direct").keys() == members("piped").keys()
    run("verify", "direct")
    has_classes = download in (downloads.speech_commands, downloads.esc50)
    assert any(name.endswith(".cls") for name in members("direct")) == has_classes


@pytest.mark.parametrize("name", ["libritts", "vctk_080", "mls", "tedlium", "speech_commands"])
def test_those_that_come_as_one_tar_need_no_unpacking(name):
    files, wanted = getattr(downloads, name)()
    as_bytes = {n: data if isinstance(data, bytes) else data.encode() for n, data in files.items()}
    write_files(".", {"download.tar.gz": tar(as_bytes, "w:gz")})
    assert told("download.tar.gz") == wanted


@pytest.mark.parametrize("download", DOWNLOADS)
def test_tables_saved_on_windows_give_the_same(download):
    files, wanted = download()
    for name, content in files.items():
        if isinstance(content, str):
            files[name] = "\ufeff" + content.replace("\r\n", "\n").replace("\n", "\r\n") + "\r\n"
    assert told(write_files("corpus", files)) == wanted


@pytest.mark.parametrize(
    ("download", "absent", "left"),
    [
        (downloads.gigaspeech, "audio/podcast/P0000", 4),
        (downloads.fleurs, "data/en_us/audio/train.tar.gz", 4),
        (downloads.peoples_speech, "train/dirty", 10),
        (downloads.emilia, "raw/DE/DE_B00001", 1),
    ],
)
def test_a_part_that_was_not_downloaded_is_named(download, absent, left):
    path = Path(made(download)[0], absent)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    result = run("manifest", "corpus", "-q")
    assert len(json_lines(result.stdout)) == left
    assert "1 listed part of the corpus left out" in result.stderr


@pytest.mark.parametrize(
    "download", [downloads.libritts, downloads.mls, downloads.aishell, downloads.esc50]
)
def test_a_missing_file_is_a_bad_sample(download):
    corpus, wanted = made(download)
    os.remove(next(p for p in Path(corpus).rglob("*") if p.suffix in (".wav", ".flac")))
    assert "the file is missing" in run("manifest", corpus, status=1).stderr
    assert len(rows(corpus, "--skip-bad")) == len(wanted) - 1


def test_other_columns_and_official_class_numbers():
    corpus, _ = made(downloads.libritts)
    first = rows(corpus, "--text-column", "raw_text")[0]
    assert (first["text"], first["meta"]["gender"]) == ('"No. 2', "M")
    shutil.rmtree(corpus)
    samples = shardtool.open(made(downloads.esc50)[0])
    assert [(s.meta["label"], s.read("cls"), s.meta["fold"]) for s in samples] == [
        ("dog", b"0", "1"),
        ("birds", b"14", "2"),
    ]


def test_speechbrain_counts_in_samples():
    corpus, _ = made(downloads.speechbrain)
    assert rows(corpus)[0]["fields"]["wav"]["span"] == [8000, 24000]
    nested = {"x": {"wav": {"file": "audio/a.wav", "start": 160, "stop": 160}, "duration": 1.99}}
    legacy = (
        "ID, duration, wav, wav_format, wav_opts\nx, 1, $data/audio/a.wav, wav, start:5 stop:9\n"
    )
    write_files(corpus, {"nested.json": json.dumps(nested), "legacy.csv": legacy})
    assert rows("corpus/nested.json")[0]["fields"]["wav"]["span"] == [160, 32000]
    assert rows("corpus/legacy.csv")[0]["fields"]["wav"]["span"] == [5, 9]


def test_the_marks_of_ted_lium_1_are_no_words():
    line = "T 1 S1 0.1 0.4 <o,f0,male> <sil> and(2) the {NOISE} end (T-0.1-0.4-F0_M-S1)\n"
    files = {"train/stm/T.stm": line, "train/sph/T.sph": downloads.clip(format="NIST")}
    assert rows(write_files("TEDLIUM_release1", files))[0]["text"] == "and the {NOISE} end"


def test_one_large_json_is_streamed():
    files, _ = downloads.wenetspeech()
    whole = json.loads(files["WenetSpeech.json"])
    whole["audios"] += [{"aid": "a", "path": "absent/a.opus", "tags": ["x" * 20_000]}] * 1000
    write_files("corpus", files | {"WenetSpeech.json": json.dumps(whole)})
    assert len(told("corpus")) == 8
    tracemalloc.start()
    try:
        told("corpus", jobs=1)
        assert tracemalloc.get_traced_memory()[1] < os.path.getsize("corpus/WenetSpeech.json") / 4
    finally:
        tracemalloc.stop()
    write_files("corpus", {"WenetSpeech.json": json.dumps(whole)[:-50]})
    assert "invalid JSON" in run("manifest", "corpus", status=1).stderr


def test_real_lhotse_recordings_and_supervisions(public, monkeypatch):
    """Their audio is made by sox. A script stands in for it, and is told each length."""
    wave = "import sys, wave; w = wave.open(sys.stdout.buffer, 'w'); n = int(sys.argv[-3][:-1]); "
    wave += "w.setparams((1, 2, 16000, n, 'NONE', '')); w.writeframes(bytes(2 * n))"
    write_files("bin", {"sox": f"#!{sys.executable} -S\n{wave}\n"})
    os.chmod("bin/sox", 0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}/bin:{os.environ['PATH']}")
    found = rows(public / "timed/lhotse", "--allow-commands")
    assert len(found) == 38
    assert found[1]["text"] == "A MAN SAID TO THE UNIVERSE SIR I EXIST"
    assert (found[1]["duration"], found[1]["meta"]["speaker"]) == (4.65, "lbi-1272-141231")


def _parts(prepared):
    """Each part's name and manifests, at whatever depth a recipe has them."""
    for name, value in prepared.items():
        yield from [(name, value)] if "supervisions" in value else _parts(value)


def _fleurs(recipes, _):
    """Its recipe reads a layout of its own, which is the same files in other folders."""
    for split in ("train", "dev", "test"):
        shutil.unpack_archive(f"corpus/data/en_us/audio/{split}.tar.gz", "own/en_us")
    shutil.copytree("corpus/data/en_us", "own/metadata/en_us")
    return recipes.prepare_fleurs("own", languages=["en_us"])


def _gigaspeech(recipes, patch):
    """In place of the corpus's own package, which only lists the JSON's recordings."""
    whole = json.loads(Path("corpus/GigaSpeech.json").read_text())

    def corpus(path):
        def audios(subset):
            return [each for each in whole["audios"] if subset in each["subsets"]]

        return SimpleNamespace(audios=audios, gigaspeech_dataset_dir=path)

    for name in ("speechcolab", "speechcolab.datasets", "speechcolab.datasets.gigaspeech"):
        patch.setitem(sys.modules, name, SimpleNamespace(GigaSpeech=corpus, __spec__=name))
    return recipes.prepare_gigaspeech("corpus", output_dir="manifests")


def _voxceleb(recipes, patch):
    """Its recipe fetches a list of trials, so that is written here."""
    trial = "1 id10270/1zcIwhmdeo4/00001.wav id10270/_raOc3-test/00001.wav\n"
    write = lambda url, filename, **_: Path(filename).write_text(trial)  # noqa: E731
    patch.setattr("lhotse.recipes.voxceleb.resumable_download", write)
    prepared = recipes.prepare_voxceleb(voxceleb1_root="corpus")
    return {"dev": prepared["train"], "test": prepared["test"]}


def _speech_commands(recipes, _):
    """Its `test` is another download."""
    shutil.copytree("corpus", "own")
    write_files("own/speech_commands_test_set_v0.02", {"yes/00dd_nohash_0.wav": downloads.clip()})
    prepared = recipes.prepare_speechcommands("2", "own")
    return {"train": prepared["train"], "validation": prepared["valid"]}


def _tedlium(recipes, _):
    """By default it reads SPHERE through a program of its own."""
    from lhotse import audio_backend

    with audio_backend("LibsndfileBackend"):
        return recipes.prepare_tedlium("corpus/TEDLIUM_release-3")


def _lhotse(recipes, patch):
    from lhotse import load_manifest

    patch.chdir("corpus")
    return {
        split: {
            kind: load_manifest(f"manifests/calls_{kind}_{split}.jsonl.gz").to_eager()
            for kind in ("recordings", "supervisions")
        }
        for split in ("train", "dev-clean")
    }


RECIPES = {
    "libritts": lambda r, _: r.prepare_libritts(
        "corpus/LibriTTS", ["train-clean-100", "dev-clean"]
    ),
    "vctk": lambda r, _: r.prepare_vctk("corpus", use_edinburgh_vctk_url=True),
    "vctk_080": lambda r, _: r.prepare_vctk("corpus"),
    "mls": lambda r, _: r.prepare_mls("corpus", opus=False),
    "aishell": lambda r, _: r.prepare_aishell("corpus"),
    "fleurs": _fleurs,
    "voxpopuli_sessions": lambda r, _: r.prepare_voxpopuli("corpus", lang="en"),
    "gigaspeech": _gigaspeech,
    "wenetspeech": lambda r, _: r.prepare_wenet_speech("corpus", ["L", "DEV", "TEST_NET"]),
    "tedlium": _tedlium,
    "peoples_speech": lambda r, _: r.prepare_peoples_speech("corpus"),
    "emilia": lambda r, _: r.prepare_emilia("corpus", "DE", 1),
    "voxceleb": _voxceleb,
    "speech_commands": _speech_commands,
    "lhotse": _lhotse,
}
OUR_SPLITS = {"all": None, "xl": "train", "l": "train"}
OUR_SPLITS |= dict.fromkeys(("clean", "clean_sa", "dirty", "dirty_sa"), "train")
LEFT_OUT_BY_LHOTSE = {"vctk": 4, "vctk_080": 1, "wenetspeech": 2, "speech_commands": 2}
"""A microphone and audio without text; weak labels; the files of `testing_list.txt`."""


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", RECIPES)
def test_beside_lhotse(name, monkeypatch):
    recipes = pytest.importorskip("lhotse.recipes")
    corpus, _ = made(getattr(downloads, name))
    ours = list(shardtool.open(Path(corpus).absolute()))

    def place(path, start):
        path = Path(path).absolute()
        return path.name, path.parent.name, path.parent.parent.name[-5:], round(start, 2)

    def place_of(sample):
        field = sample.main_field
        start = field.span[0] / sample.sample_rate if field.span else 0
        return place(f"en_us/{field.member}" if field.member else field.path, start)

    by_place = {place_of(sample)[:: 3 if name == "tedlium" else 1]: sample for sample in ours}
    for part, manifests in _parts(RECIPES[name](recipes, monkeypatch)):
        for theirs in manifests["supervisions"]:
            recording = manifests["recordings"].to_eager()[theirs.recording_id]
            where = place(recording.sources[0].source, theirs.start)
            sample = by_place.pop(where[:: 3 if name == "tedlium" else 1])
            if sample.split == "noise":
                continue
            assert sample.split == OUR_SPLITS.get(part.lower(), part.lower())
            assert "".join((sample.text or "").split()) == "".join((theirs.text or "").split())
            assert sample.duration == pytest.approx(theirs.duration, abs=1e-3)
            if theirs.speaker not in (None, "N/A") and name != "fleurs":  # There it is made up.
                assert speaker_in(sample.meta) == theirs.speaker
            if theirs.gender and name != "tedlium":
                assert sample.meta["gender"] == theirs.gender
            if recording.sources[0].source.endswith((".wav", ".flac")):
                heard = recording.load_audio(theirs.channel, theirs.start, theirs.duration)
                assert np.array_equal(sample.decode()[sample.audio_field][0], heard[0])
    assert len(by_place) == LEFT_OUT_BY_LHOTSE.get(name, 0)


def test_what_real_downloads_have_besides():
    files, _ = downloads.fleurs(is_unpacked=True)
    table = files["data/en_us/dev.tsv"].replace("s o | 2 |", "s o | t w o | o f | t h e m |")
    write_files("fleurs", files | {"data/en_us/dev.tsv": table})
    assert [row["text"] for row in rows("fleurs/data/en_us/dev.tsv")] == ["so 2"] * 2
    assert (
        "text"
        not in rows(write_files("giga", downloads.gigaspeech()[0]), "--text-column", "raw_text")[0]
    )
    found = rows(write_files("tts", downloads.libritts()[0]), "--text-column", "original.txt")
    assert found[0]["text"] == '"No. 2'
    files, _ = downloads.aishell_in_tars()
    files["data_aishell/wav/S0009.tar.gz"] = tar(
        {"train/S0009/other.wav": downloads.clip()}, "w:gz"
    )
    assert "1 audio file without a row" in run("manifest", write_files("zh", files), "-q").stderr
    table = "ID,duration,wav,start,stop,wrd\nu1,1.0,a.wav,0,1,hi\nu2,1.0,a.wav,1,2,ho\n"
    write_files("brain", {"a.wav": downloads.clip(seconds=2), "train.csv": table})
    assert [row["duration"] for row in rows("brain")] == [1, 1]
