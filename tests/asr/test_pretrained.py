"""Real architectures with random weights, and the default model on real speech."""

import json
import shutil

import numpy as np
import pytest
import soundfile
import soxr

pytest.importorskip("rapidfuzz")

from shardtool.asr import pretrained
from shardtool.asr.acoustic import recognise
from shardtool.asr.pretrained import Pretrained
from shardtool.asr.score import score
from shardtool.base.errors import ShardtoolError
from tests.asr.standin import RATE, best, converse, server
from tests.conftest import ROOT
from tests.helpers import json_lines, run

transformers = pytest.importorskip("transformers")
torch = pytest.importorskip("torch")


@pytest.fixture(scope="module", autouse=True)
def _restore_threads():
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def loaded():
    return Pretrained()


@pytest.fixture
def model(loaded, monkeypatch):
    monkeypatch.setattr(pretrained, "Pretrained", lambda name: loaded)
    return loaded


def save_tiny(family, head="ForCTC", **settings):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = getattr(transformers, f"{family}Config")(
        vocab_size=5, num_hidden_layers=1, **sizes, **settings
    )
    made = getattr(transformers, family + head)(config).eval()
    with torch.no_grad():
        for weights in made.parameters():
            weights += 0.1 * torch.randn_like(weights)
    made.save_pretrained("tiny")
    with open("vocab.json", "w") as file:
        json.dump({"a": 0, "|": 1, "b": 2, "<unk>": 3, "<pad>": 4}, file)
    transformers.Wav2Vec2CTCTokenizer("vocab.json").save_pretrained("tiny")
    kind = "SeamlessM4T" if family == "Wav2Vec2Bert" else "Wav2Vec2"
    features = getattr(transformers, f"{kind}FeatureExtractor")()
    features.save_pretrained("tiny")
    return made, features


SMALL = {"conv_dim": [8] * 7}


@pytest.mark.parametrize(
    ("family", "settings", "hop", "is_rearranged"),
    [
        ("Wav2Vec2", SMALL, 320, True),
        ("Wav2Vec2", {**SMALL, "feat_extract_norm": "layer", "conv_bias": True}, 320, True),
        ("Wav2Vec2", {**SMALL, "add_adapter": True, "num_adapter_layers": 1}, 640, True),
        ("Hubert", {**SMALL, "conv_bias": True}, 320, True),
        ("Wav2Vec2Bert", {}, 320, False),
    ],
)
def test_a_folder_gives_what_transformers_gives(family, settings, hop, is_rearranged):
    made, features = save_tiny(family, **settings)
    ours = Pretrained("tiny")
    assert (ours.hop, ours.blank, ours.pieces) == (hop, 4, ["a", " ", "b", "", ""])
    assert ("(layers): Frontend" in repr(ours._frontend)) == is_rearranged
    for length in 2560, 20_559, 20_560, 20_879, 20_880, 50_001:
        waveform = np.random.default_rng(length).normal(0.05, 0.1, length).astype(np.float32)
        inputs = features(waveform, sampling_rate=RATE, return_tensors="pt")
        expected = made(**inputs).logits[0].softmax(-1).detach()
        np.testing.assert_allclose(ours.probabilities(waveform), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "settings"), [("Wav2Vec2", SMALL), ("Hubert", SMALL), ("Wav2Vec2Bert", {})]
)
def test_a_clip_in_a_batch_does_not_hear_the_padding(family, settings):
    save_tiny(family, **settings)
    ours, random = Pretrained("tiny", "cpu"), np.random.default_rng(0)
    clips = [random.normal(0.05, 0.1, n).astype(np.float32) for n in (9600, 100, 32_000, 3520)]
    for clip, found in zip(clips, ours.batch_probabilities(clips), strict=True):
        np.testing.assert_allclose(found, ours.probabilities(clip), atol=1e-4)


def test_batches_give_the_rows_of_single_clips(model):
    source = ["transcribe", ROOT / "sample_data/pairs", "--limit", 5]
    assert run(*source, "--batch-size", 3).stdout == run(*source).stdout


def test_what_is_no_ctc_model_is_refused(tmp_path):
    save_tiny("Wav2Vec2", "Model", **SMALL)
    (tmp_path / "empty").mkdir()
    for name, cause in {
        "tiny": "no trained lm_head",
        "empty": "cannot load the model",
        "./absent": "no such folder",
    }.items():
        with pytest.raises(ShardtoolError, match=cause):
            Pretrained(name)


def test_silence_and_a_click_are_heard_as_nothing(model):
    for waveform in np.zeros(RATE, np.float32), np.ones(1, np.float32):
        assert recognise(model, waveform, 1)[0].sentence == ""


def test_librispeech_in_process_and_through_the_server(model, public):
    corpus = public / "corpora" / "assembled-librispeech"
    with server(model) as url:
        for options in [], ["--server", url]:
            heard = json_lines(run("transcribe", corpus, *options).stdout)
            scores = [score(row["text"], row["hypothesis"]).words for row in heard]
            assert len(heard) == 2
            assert sum(s.edits for s in scores) < 0.05 * sum(s.length for s in scores)


def test_swapped_transcripts_rank_worst(model, public):
    corpus = public / "corpora" / "ljspeech"
    shutil.copytree(corpus / "wavs", "wavs")
    table = (corpus / "metadata.csv").read_text()
    swapped = table.replace("0004|", "@").replace("0006|", "0004|").replace("@", "0006|")
    with open("metadata.csv", "w") as file:
        file.write(swapped)
    result = run("transcribe", ".")
    ranked = sorted(json_lines(result.stdout), key=lambda row: -row["cer"])
    assert {row["key"] for row in ranked[:2]} == {"LJ001-0004", "LJ001-0006"}
    assert [row["cer"] < 0.2 for row in ranked] == [False] * 2 + [True] * 6
    assert f"worst:\n  {ranked[0]['key']}" in result.stderr


@pytest.mark.parametrize("noise", [0, 30])
def test_a_pause_between_real_utterances(model, public, noise):
    first, second = (
        soxr.resample(
            *soundfile.read(public / f"corpora/ljspeech/wavs/{key}.wav", dtype="int16"), RATE
        )
        for key in ("LJ001-0002", "LJ001-0008")
    )
    pause = np.random.default_rng(0).normal(0, noise, 2 * RATE).astype(np.int16)
    spoken = np.concatenate([first, pause, second])
    texts = ["IN BEING COMPARATIVELY MODERN", "HAS NEVER BEEN SURPASSED"]
    with server(model) as url:
        assert best(converse(url, spoken, continuous_decoding=True)) == texts
        assert best(converse(url, spoken)) == texts[:1]
