import gzip
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from shardtool.audio.names import AUDIO_EXTENSIONS
from shardtool.base.errors import DataError, MissingExtraError, ShardtoolError, UsageError
from shardtool.decode import Continue, Decoder, handle_extension, register, registry

PAIRS = Path(__file__).parents[2] / "sample_data" / "pairs"
decode = Decoder().decode_field


@pytest.fixture(autouse=True)
def clean_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    registry._entry_points.cache_clear()
    yield
    registry._entry_points.cache_clear()


@pytest.mark.parametrize(
    ("extensions", "data", "value"),
    [
        ("txt text transcript lab", " naïve\r\n".encode(), " naïve\r\n"),
        ("txt", "你好".encode("utf-16"), "你好"),
        ("txt", b"", ""),
        ("cls cls2 class count index inx id", b"\xef\xbb\xbf0\r\n", 0),
        ("json jsn", b'\xef\xbb\xbf{"a": [1]}', {"a": [1]}),
        ("json", b"null", None),
        ("pyd pickle pkl pdparams", pickle.dumps({"a": None}), {"a": None}),
        ("pkl", pickle.dumps(None), None),
        ("mp msg msgpack messagepack", b"\x81\x01\xc2", {1: False}),
        ("mp", b"\xc0", None),
        ("ten tb tenbin", b"", []),
        ("bin png txt2", b"\xff", b"\xff"),
    ],
)
def test_each_extension_in_any_case_and_gzipped(extensions, data, value):
    for name in extensions.split():
        assert decode(name, data) == decode(f"x.{name.upper()}", data) == value
        assert decode(f"{name}.GZ", gzip.compress(data)) == value


def test_audio_goes_by_content_and_is_not_normalised():
    expected, rate = soundfile.read(PAIRS / "utt07.wav", dtype="float32")
    for name in AUDIO_EXTENSIONS:
        waveform, sample_rate = decode(name.upper(), (PAIRS / "utt07.wav").read_bytes())
        assert sample_rate == rate
        assert np.array_equal(waveform, expected)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("txt", b"caf\xe9", "not UTF-8"),
        ("cls", b"cat", "expected an integer and found 'cat'"),
        ("json", b"{", "invalid JSON"),
        ("npy.gz", b"plain", "damaged gzip"),
        ("npz", b"plain", "not a zip file"),
        ("wav", b"plain", "not audio"),
        ("mp", b"\xdd\xff\xff\xff\xff", "invalid MessagePack"),
        ("mp", b"\xdf\xff\xff\xff\xff", "invalid MessagePack"),
        ("mp", b"\x01\x02", "invalid MessagePack"),
        ("mp", b"\x91" * 100_000, "invalid MessagePack"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_failure_names_cause_and_place(name, data, cause):
    with pytest.raises(DataError, match=cause) as caught:
        Decoder()({name: data, "__key__": "k", "__url__": "a.tar"})
    assert (caught.value.path, caught.value.key, caught.value.field) == ("a.tar", "k", name)


def test_cbor():
    cbor2 = pytest.importorskip("cbor2")
    value = {"a": [1, 2.5, None, b"x"], 2: "b"}
    assert decode("cbor", cbor2.dumps(value)) == value
    huge = (2**40).to_bytes(8)
    shared = cbor2.dumps([value, value], value_sharing=True)
    for bad in (b"\x5b" + huge, b"\x7b" + huge, b"\x9b" + huge, b"\xbb" + huge, b"\1\2", shared):
        with pytest.raises(DataError, match="invalid CBOR"):
            decode("cbor", bad)


def test_encoding():
    assert Decoder(encoding="gbk").decode_field("txt", "你好".encode("gbk")) == "你好"
    with pytest.raises(UsageError, match="unknown encoding"):
        Decoder(encoding="klingon")


@pytest.mark.parametrize(
    ("name", "module", "needs"),
    [("cbor", "cbor2", "formats"), ("pth", "torch", "torch"), ("png", "PIL.Image", "formats")],
)
def test_a_missing_decoder_says_what_it_needs(monkeypatch, name, module, needs):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=f"field {name}.*pip install.*{needs}"):
        Decoder("pil").decode_field(name, b"x")


def test_continue_moves_on_without_restarting():
    seen = []

    def note(key, data):
        seen.append((key, data))

    decoder = Decoder(note, lambda key, data: Continue(".cls", data[::-1]), note)
    assert decoder.decode_field("rev.gz", gzip.compress(b"21")) == 12
    assert seen == [(".rev", b"21"), (".cls", b"12")]


def test_a_false_answer_wins_and_defaults_can_be_replaced():
    zipped = gzip.compress(b"a")
    assert Decoder(lambda key, data: False).decode_field("txt", b"a") is False
    assert Decoder(pre=[]).decode_field("txt.gz", zipped) == zipped
    assert Decoder(post=[]).decode_field("txt.gz", zipped) == b"a"


def test_only_and_partial():
    sample = {"__key__": b"k", "_note": b"n", "TXT": b"a", "x.txt": b"b", "cls": 3}
    expected = {"__key__": "k", "_note": "n", "TXT": "a", "x.txt": b"b", "cls": 3}
    assert Decoder(only="txt json")(sample) == expected
    assert Decoder(partial=True)(sample) == {**expected, "x.txt": "b"}
    with pytest.raises(UsageError, match="partial=True"):
        Decoder()(sample)
    with pytest.raises(DataError, match="is None"):
        Decoder(partial=True)({"txt": None})


def test_extensions_match_by_whole_parts():
    decoder = Decoder(handle_extension("SEG.jpg", len))
    sample = {"seg.jpg": b"a", "x.Seg.JPG": b"a", "xseg.jpg": b"a"}
    assert decoder(sample) == {"seg.jpg": 1, "x.Seg.JPG": 1, "xseg.jpg": b"a"}


def test_register():
    @register(["words.txt", ".PHN"])
    def words(data):
        return data.split()

    register("cls", lambda data: None)
    assert decode("a.words.txt", b"a b") == decode("phn", b"a b") == words(b"a b")
    assert decode("txt", b"a b") == "a b"
    assert decode("cls", b"1") is None
    with pytest.raises(UsageError, match="expected extensions"):
        register(words)


def test_plug_ins(tmp_path, monkeypatch):
    info = tmp_path / "demo-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: demo\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[shardtool.decoders]\nHEX = binascii:hexlify\nbad = not_there:load\n"
        "two = binascii:hexlify\nTWO = binascii:crc32\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert decode("x.hex", b"\xff") == b"ff"
    for name, message in [("bad", "not_there:load for .bad is broken"), ("two", "each decode")]:
        with pytest.raises(ShardtoolError, match=message) as caught:
            decode(name, b"")
        assert not isinstance(caught.value, DataError)


def test_a_decoder_can_be_sent_to_a_worker():
    decoder = pickle.loads(pickle.dumps(Decoder("rgb8", encoding="latin1")))
    assert decoder({"txt": b"\xe9"}) == {"txt": "é"}


def test_nothing_heavy_is_imported_for_text():
    code = """
import sys
from shardtool.decode import Decoder, summary
summary.summarise(Decoder("rgb")({"txt": b"a", "json": b"1"}))
print({"numpy", "soundfile", "PIL", "torch", "importlib.metadata"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    "shard", ["compressed.tar", "mpdata.tar", "sample.tgz", "tendata.tar", "testgz.tar"]
)
def test_real_shards_decode_as_in_webdataset(public, shard):
    webdataset = pytest.importorskip("webdataset")
    pytest.importorskip("msgpack")
    pytest.importorskip("PIL")

    def samples():
        return webdataset.WebDataset(str(public / "tar/webdataset" / shard), shardshuffle=False)

    ours = list(samples().map(Decoder("rgb")))
    assert ours
    np.testing.assert_equal(ours, list(samples().decode("rgb")))


@pytest.mark.parametrize("extensions", registry.BUILT_IN)
def test_every_built_in_decoder_loads_and_takes_its_options(extensions):
    function = registry.find(extensions.split()[0], None, False)
    assert inspect.signature(function).bind(b"").args == (b"",)
