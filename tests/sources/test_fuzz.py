"""Whatever a table holds, reading it gives samples or a message."""

import random
from contextlib import suppress

import pytest

import shardtool
from tests.helpers import audio, write_files
from tests.sources.corpora import WAV, jsonl, told, zipped

SOURCES = [{"type": "file", "channels": [0], "source": "a.wav"}]
CUT = {"id": "k", "start": 0.1, "duration": 0.5, "supervisions": [{"start": 0, "duration": 0.5}]}
TABLES = {
    "metadata.csv": 'file_name,text,duration,split\na.wav,"x, y",1,dev\n',
    "lj/metadata.csv": "../a|1|one\n",
    "metadata.jsonl": jsonl({"file_names": ["a.wav"], "t": {"x_file_name": "a.wav"}, "text": "x"}),
    "vits/metadata.csv": "../a|One two.|0|1.5\n../a|Three.|0|2\n",
    "times.csv": "path,text,start,end,channel\na.wav,x,0.1,0:00.5,0\n",
    "t.tsv": "client_id\tpath\tsentence\np\ta.wav\tx\n",
    "segments": "u r 0.1 0.5 0\n",
    "1.trans.txt": "a x\n",
    "m.json": jsonl({"audio_filepath": "a.wav", "offset": 0.1, "duration": 0.5, "text": "x"}),
    "data.list": jsonl({"key": "k", "wav": "a.wav", "txt": "x", "start": 0, "end": 0.5}),
    "cuts.jsonl": jsonl(CUT | {"recording": {"sources": SOURCES, "duration": 1}}),
    "c.zip": zipped({"metadata.csv": "file_name\na.wav\n", "a.wav": audio(80)}),
}
PIECES = [*b'",|\t\n\0\xff/.[{ -', b"null", b"1e999", b"NaN", b"[]", b"../", b'""', b"\\u0000"]


@pytest.mark.parametrize("name", TABLES)
def test_a_mangled_table_never_crashes(name):
    folder = write_files("c", {} if name == "c.zip" else {"a.wav": WAV})
    write_files("c", {"wav.scp": "r a.wav"} if name == "segments" else {})
    generator, read = random.Random(0), 0
    for _ in range(60):
        data = bytearray(write_files("c", {name: TABLES[name]}).joinpath(name).read_bytes())
        start, piece = generator.randrange(len(data)), generator.choice(PIECES)
        data[start : start + generator.randrange(6)] = [piece] if type(piece) is int else piece
        (folder / name).write_bytes(data)
        for source in (folder, folder / name):
            with suppress(shardtool.ShardtoolError):
                keys, problems, _ = told(source)
                read += len(keys) + len(problems)
    assert read
