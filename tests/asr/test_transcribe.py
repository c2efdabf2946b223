import gzip
import json
import socket as sockets
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile

pytest.importorskip("websockets")
pytest.importorskip("rapidfuzz")

from shardtool import Dataset
from shardtool.asr import pretrained
from shardtool.asr.client import Client
from shardtool.asr.score import score
from shardtool.asr.transcribe import transcribe
from tests.asr.standin import RATE, Levels, record, scripted, server, speak
from tests.helpers import json_lines, rows, run, spawn, write_files

READY = json.dumps({"status": "ok", "type": "server_ready"})
SPEECH_END = json.dumps({"status": "ok", "type": "speech_end"})


def final(*sentences):
    nbest = json.dumps([{"sentence": sentence, "word_pieces": []} for sentence in sentences])
    return json.dumps({"status": "ok", "type": "final_result", "nbest": nbest})


def listen(socket):
    """The start signal and the audio's frames."""
    options = json.loads(socket.recv())
    socket.send(READY)
    frames = []
    while isinstance(frame := socket.recv(), bytes):
        frames.append(frame)
    assert json.loads(frame) == {"signal": "end"}
    return options, frames


def answering(*replies):
    def handle(socket):
        listen(socket)
        for reply in replies:
            socket.send(reply)

    return handle


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(pretrained, "Pretrained", lambda name: Levels())
    monkeypatch.setattr("shardtool.asr.client.FIRST_RETRY_SECONDS", 0.001)


@pytest.fixture(scope="module")
def url():
    with server() as url:
        yield url


@pytest.fixture(params=["in process", "server"])
def either(request, url):
    return ["--server", url] if request.param == "server" else []


@pytest.fixture
def corpus():
    record("right", speak("its well ", 2, "known"), "It's well-known!")
    record("slip", speak("the cat sat"), "the bat sat")
    record("untold", speak("no text"))
    record("wrong", speak("abc"), "xyz\x1b[0m")


def rows_before_failure(result):
    *lines, last = result.stdout.splitlines()
    assert "incomplete" in last
    return list(map(json.loads, lines))


def transcribed(*arguments, **options):
    return json_lines(run("transcribe", *arguments, **options).stdout)


@pytest.mark.parametrize(
    ("text", "hypothesis", "words", "characters"),
    [
        ("Kitten, sat.", "SITTING SAT", (1, 2), (3, 10)),
        ("a b c", "b c d e", (3, 3), (5, 5)),
        ("今天天气\uff0c很好。", "今天 天汽 很好", (1, 6), (1, 6)),
        ("...", "uh", (1, 0), (2, 0)),
    ],
)
def test_scores(text, hypothesis, words, characters):
    assert score(text, hypothesis) == (words, characters)


def test_rows_are_the_manifest_with_scores_added(corpus, either):
    result = run("transcribe", ".", *either)
    added = [
        {"hypothesis": "its well known", "wer": 0, "cer": 0},
        {"hypothesis": "the cat sat", "wer": 1 / 3, "cer": 1 / 11},
        {"hypothesis": "no text"},
        {"hypothesis": "abc", "wer": 1, "cer": 1},
    ]
    assert json_lines(result.stdout) == [r | more for r, more in zip(rows("."), added, strict=True)]
    assert result.stderr.splitlines() == [
        "worst:",
        "  wrong: WER 100.0%, CER 100.0%",
        "    text:  xyz\\u001b[0m",
        "    heard: abc",
        "  slip: WER 33.3%, CER 9.1%",
        "    text:  the bat sat",
        "    heard: the cat sat",
        "4 samples, 5.5 s; WER 37.50%, CER 22.58% over 8 words; 1 without text",
    ]


@pytest.mark.parametrize("packing", [None, [], ["--gzip"]])
def test_rows_can_be_filtered_and_packed(corpus, packing):
    if packing is not None:
        run("pack", ".", "-o", "shards", *packing)
    heard = transcribed("." if packing is None else "shards", "--fill", "--nbest", 2)
    kept = [row for row in heard if row.get("filled") or row["cer"] < 0.05]
    run("pack", "-", "-o", "clean", stdin="\n".join(map(json.dumps, kept)))
    texts = {row["key"]: row["text"] for row in rows("clean")}
    assert texts == {"right": "It's well-known!", "untold": "no text"}
    assert run("cat", "clean", "untold").stdout_bytes == Path("untold.wav").read_bytes()


def test_fill_neither_scores_its_own_text_nor_fills_with_nothing(either):
    record("blank", speak("said"), " \n")
    record("silent", speak(1))
    blank, silent = transcribed(".", "--fill", *either)
    assert (blank["text"], blank["filled"], "cer" in blank) == ("said", True, False)
    assert (silent["hypothesis"], "text" in silent, "filled" in silent) == ("", False, False)


def test_nbest(either):
    record("a", speak("a"))
    assert transcribed(".", "--nbest", 2, *either)[0]["nbest"] == ["a", "b"]


def test_other_rates_channels_gzip_and_segments(either):
    spoken = speak(0.1, "one two")
    soundfile.write(
        "a.flac", np.repeat(np.stack([spoken // 4 * 5, spoken // 4 * 3], 1), 3, 0), 48000
    )
    Path("b.wav.gz").write_bytes(gzip.compress(Path("a.flac").read_bytes()))
    assert [row["hypothesis"] for row in transcribed(".", *either)] == ["one two"] * 2
    segment = {"key": "s", "fields": {"flac": {"path": "a.flac", "span": [24000, 38400]}}}
    assert transcribed("-", *either, stdin=json.dumps(segment))[0]["hypothesis"] == "two"


def test_bad_audio_stops_the_run_in_its_turn_unless_skipped():
    record("a", speak("a"))
    soundfile.write("b.wav", np.full(800, np.nan), RATE, "FLOAT")
    record("c", speak("c"))
    result = run("transcribe", ".", status=1)
    assert "key b" in result.stderr
    assert [row["key"] for row in rows_before_failure(result)] == ["a"]
    assert [row["key"] for row in transcribed(".", "--skip-bad")] == ["a", "c"]


def test_what_the_client_sends_and_how_it_joins_utterances():
    spoken, seen = np.array([-32768, 32767, 1, -1] * 5000, "<i2"), []
    record("a", spoken)

    def handle(socket):
        seen.append(listen(socket))
        for reply in final("a", "b"), final(""), final(), final("c"), final("d", "e"), SPEECH_END:
            socket.send(reply)

    with scripted(handle) as url:
        assert transcribed(".", "--server", url, "--nbest", 3)[0]["nbest"] == ["a c d", "b c e"]
        transcribed(".", "--server", url, "--rate", 8000)
    (options, frames), (_, halved) = seen
    assert options == {"signal": "start", "nbest": 3, "continuous_decoding": True}
    assert b"".join(frames) == spoken.tobytes()
    assert [len(frame) for frame in halved] == [8000, 8000, 4000]


def test_jobs_are_connections_and_rows_keep_their_order():
    together = threading.Barrier(3)
    for number in range(6):
        record(f"u{number}", speak(0.02 * (number + 1)))

    def handle(socket):
        _, (frame,) = listen(socket)
        together.wait(20)
        socket.send(final(str(len(frame) // 640)))
        socket.send(SPEECH_END)

    with scripted(handle) as url:
        heard = transcribed(".", "--server", url, "-j", 3)
    assert [row["hypothesis"] for row in heard] == list("123456")


def test_realtime_paces_the_audio_and_reports_latency(url):
    record("a", speak("a", 0.7))
    began = time.monotonic()
    result = run("transcribe", ".", "--server", url, "--realtime", "--timeout", 0.4)
    elapsed = time.monotonic() - began
    assert 0 < json.loads(result.stdout)["latency"] <= elapsed - 0.8
    assert "latency: median " in result.stderr


def stalls(socket):
    listen(socket)
    socket.recv()


def chatters(socket):
    listen(socket)
    while True:
        socket.send(json.dumps({"status": "ok", "type": "partial_result", "nbest": "[]"}))
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("handler", "cause"),
    [
        (answering('{"status":"failed","message":"no room"}'), "the server said: no room"),
        (answering(final("half of it")), "closed before the result was complete"),
        (answering(SPEECH_END), "no final result"),
        (answering("<html>"), "is not WeNet's"),
        (answering('{"status":"ok","type":"final_result","nbest":"[1]"}'), "is not WeNet's"),
        (answering('{"status":"ok","type":"final_result"}'), "is not WeNet's"),
        (stalls, "no result in time"),
        (chatters, "no result in time"),
    ],
)
def test_a_failure_is_never_a_hypothesis(handler, cause):
    record("a", speak("a"), "a")
    timeout = 0.3 if "in time" in cause else 20
    with scripted(handler) as url:
        options = ["--server", url, "--timeout", timeout, "--retries", 0, "--fill"]
        result = run("transcribe", ".", *options, status=1)
    row = json.loads(result.stdout)
    assert cause in row.pop("error")
    assert [row] == rows(".")
    assert "failed: key a: " in result.stderr
    assert "WER" not in result.stderr


def test_a_server_that_stops_listening_early_is_a_failure():
    record("a", speak("a", 3))

    def handle(socket):
        socket.recv()
        for reply in READY, final("a"), SPEECH_END:
            socket.send(reply)
        list(socket)

    with scripted(handle) as url:
        (row,) = transcribed(".", "--server", url, "--realtime", "--retries", 0, status=1)
    assert "before the audio ended" in row["error"]


def test_leaving_early_drops_the_clips_under_way():
    record("a", speak("a"))
    record("b", speak(50))
    arrived, left = threading.Event(), threading.Event()

    def handle(socket):
        if len(listen(socket)[1]) == 1:
            arrived.wait(20)
            socket.send(final("a"))
            socket.send(SPEECH_END)
            return
        arrived.set()
        try:
            socket.recv()
        finally:
            left.set()

    with scripted(handle) as url:
        results, began = transcribe(Dataset(".", jobs=2), Client(url)), time.monotonic()
        assert next(results).hypothesis == "a"
        results.close()
        assert left.wait(20)
    assert time.monotonic() - began < 20


@pytest.mark.parametrize(("retries", "hypothesis"), [(1, None), (2, "whole")])
def test_retries_are_bounded_and_start_afresh(retries, hypothesis):
    record("a", speak("a"))
    turns = [answering(final("whole"), SPEECH_END), answering(final("part")), answering()]
    with scripted(lambda socket: turns.pop()(socket)) as url:
        (row,) = transcribed(".", "--server", url, "--retries", retries, status=int(not hypothesis))
    assert (row.get("hypothesis"), len(turns)) == (hypothesis, 2 - retries)


def test_a_server_that_is_down_ends_the_run():
    for number in range(30):
        record(f"u{number}", speak("a"))
    with scripted(answering()) as url:
        result = run("transcribe", ".", "--server", url, "--retries", 0, status=1)
    assert len(rows_before_failure(result)) == 10
    assert "10 samples in a row failed" in result.stderr
    with sockets.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"ws://127.0.0.1:{deaf.getsockname()[1]}"
        result = run("transcribe", ".", "--server", url, "--timeout", 1, status=1)
    assert rows_before_failure(result) == [] and "cannot connect to 127.0.0.1" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--server", "127.0.0.1"], "not a websocket address"),
        (["--server", "URL", "--model", "m"], "not both"),
        (["--server", "URL", "--timeout", "nan"], "--timeout must be above 0"),
        (["--server", "URL", "--rate", 16], "in hertz"),
        (["--realtime"], "--realtime applies only with --server"),
    ],
)
def test_wrong_calls(url, options, message):
    options = [url if option == "URL" else option for option in options]
    assert message in run("transcribe", ".", *options, status=2).stderr


def test_the_client_does_not_import_torch(corpus, url, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = spawn("transcribe", ".", "--server", url).stderr
    assert b"rapidfuzz" in imported
    assert b"torch" not in imported
    assert b"transformers" not in imported


@pytest.mark.parametrize("module", ["websockets", "rapidfuzz", "torch"])
def test_a_missing_extra_is_one_line(corpus, module):
    code = f"import sys; sys.modules[{module!r}] = None; import shardtool_cli.main as m; m.run()"
    command = ["serve", "--port", "0"] if module == "websockets" else ["transcribe", "."]
    result = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, f"needs {module}" in line, '".[asr]"' in line) == (1, True, True)


def test_serve_announces_itself_refuses_a_taken_port_and_stops_on_a_signal(corpus):
    code = (
        "import shardtool.asr.pretrained as p, shardtool_cli.main as m, tests.asr.standin as s;"
        "p.Pretrained = lambda name: s.Levels(); m.run()"
    )
    command, root = [sys.executable, "-c", code, "serve", "--port"], Path(__file__).parents[2]
    with subprocess.Popen([*command, "0"], cwd=root, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = process.stderr.readline().split()[2]
            assert url.startswith("ws://127.0.0.1:")
            assert "limits: 32 connections" in process.stderr.readline()
            assert transcribed(".", "--server", url)[0]["hypothesis"] == "its well known"
            port = url.rpartition(":")[2]
            second = subprocess.run([*command, port], cwd=root, capture_output=True, text=True)
            assert (second.returncode, "Address already in use" in second.stderr) == (1, True)
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait(20)) == ("", 0)


def test_a_run_that_stops_writes_no_file_and_a_layer_resumes():
    record("a", speak("said"))
    record("b", speak("twice"))
    soundfile.write("c.wav", np.full(800, np.nan), RATE, subtype="FLOAT")
    run("pack", ".", "--max-count", 1)
    with server() as url:
        command = ["transcribe", "shards", "--server", url, "--fill", "-j1"]
        run(*command, "-o", "heard.jsonl", status=1)
        assert not list(Path().glob("heard*"))
        run(*command, "--layer", "heard", status=1)
        assert "2 there already" in run(*command, "--layer", "heard", "--skip-bad").stderr
    assert [(row["text"], row["meta"]["filled"]) for row in rows("heard")] == [
        ("said", True),
        ("twice", True),
    ]


def test_skipping_every_sample_is_a_failure():
    write_files("in", {"a.wav": b"RIFFxx", "b.wav": b"RIFFxx"})
    result = run("transcribe", "in", "--skip-bad", "-o", "heard.jsonl", status=1)
    assert "every one is bad" in result.stderr and "a.wav" in result.stderr
    assert not Path("heard.jsonl").exists()


def record_many(prefix, count, text, spoken="abcd", meta=None):
    for number in range(count):
        record(f"{prefix}{number:02d}", speak(spoken), text)
        if meta:
            Path(f"{prefix}{number:02d}.json").write_text(json.dumps(meta))


def test_a_model_for_another_language_stops_the_run(either):
    record_many("de", 25, "grüß")
    result = run("transcribe", ".", *either, status=1)
    assert "does not fit the text" in result.stderr and "--allow-misfit" in result.stderr
    assert len(rows_before_failure(result)) < 20
    assert len(transcribed(".", "--allow-misfit", *either)) == 25


def test_a_short_run_is_judged_at_its_end():
    record_many("de", 3, "grüß")
    assert "3 of 3" in run("transcribe", ".", "-o", "heard.jsonl", status=1).stderr
    assert not Path("heard.jsonl").exists()


@pytest.mark.parametrize(
    ("text", "meta", "named"), [("你好", None, "CJK script"), ("gut", {"lang": "de"}, "'de'")]
)
def test_each_language_of_a_corpus_is_judged_apart(text, meta, named):
    record_many("a", 12, "abcd")
    record_many("b", 4, text, meta=meta)
    assert named in run("transcribe", ".", status=1).stderr


def test_wrong_transcripts_among_right_ones_are_only_scored():
    record("a", speak("abcd"), "你好")
    assert transcribed(".")[0]["cer"] == 2
    record_many("b", 20, "abcd")
    record_many("c", 25, "wrong")
    record_many("d", 3, "你好")
    assert sum(row["cer"] > 0.2 for row in transcribed(".")) == 29


def test_a_model_that_only_guesses_does_not_fill_in_text(monkeypatch):
    class Unsure(Levels):
        def probabilities(self, waveform):
            found = super().probabilities(waveform)
            return found * 0.7 + 0.3 / found.shape[1]

    record_many("u", 4, None)
    assert [row["text"] for row in transcribed(".", "--fill")] == ["abcd"] * 4
    monkeypatch.setattr(pretrained, "Pretrained", lambda name: Unsure())
    assert "does not fit the speech" in run("transcribe", ".", "--fill", status=1).stderr
    assert len(transcribed(".", "--fill", "--allow-misfit")) == len(transcribed(".")) == 4


def test_rows_that_are_heard_again_keep_no_earlier_result():
    record("a", speak("said"), "said")
    record("b", speak("said"), "said")
    Path("b.json").write_text('{"speaker": "anna"}')
    with scripted(answering()) as url:
        failed = run("transcribe", ".", "--server", url, "--retries", 0, status=1).stdout
        heard = run("transcribe", "-", stdin=failed).stdout
        again = run("transcribe", "-", "--server", url, "--retries", 0, stdin=heard, status=1)
    run("pack", "-", "-o", "set", "--where", "cer<0.2", stdin=heard)
    scores = {"hypothesis": "said", "wer": 0, "cer": 0}
    assert [row["meta"] for row in rows("set")] == [
        scores | {"speaker": speaker} for speaker in (None, "anna")
    ]
    metas = [row["meta"] for row in rows("-", stdin=again.stdout)]
    assert list(map(set, metas)) == [{"error"}, {"error", "speaker"}]


def test_a_failed_sample_fails_the_next_command_in_a_pipe():
    record("a", speak("a"), "a")
    record("b", speak("a"), "a")
    turns = [answering(), answering(final("a"), SPEECH_END)]
    with scripted(lambda socket: turns.pop()(socket)) as url:
        heard = spawn("transcribe", ".", "--server", url, "--retries", 0, "-j", 1, status=1).stdout
    assert heard.count(b'{"key"') == 2
    run("pack", "-", "-o", "set", stdin=heard, status=1)
