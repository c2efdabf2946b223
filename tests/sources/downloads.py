"""Small trees in the layouts that corpora are downloaded in, and what each should give.

Each function returns the files, and by key the text, speaker, language and split.
"""

import csv
import gzip
import io
import json

from tests.helpers import audio, tar

SECOND = 16000


def clip(seed=0, format="WAV", seconds=0.5, **options):
    return audio(int(seconds * SECOND) + seed, format=format, seed=seed, **options)


def opus(seconds):
    return clip(format="OGG", subtype="OPUS", seconds=seconds)


def lines(*rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def libritts():
    files, wanted = {}, {}
    files["LibriTTS/SPEAKERS.txt"] = (
        "; A comment.\n;ID  |SEX| SUBSET           |MINUTES| NAME\n"
        "19   | F | train-clean-100  | 25.19 | First\n84   | M | dev-clean  | 8.02 | Second\n"
    )
    for split, speaker in (("train-clean-100", "19"), ("dev-clean", "84")):
        folder, rows = f"LibriTTS/{split}/{speaker}/198", []
        for number, texts in enumerate([('"No. 2', '"Number two'), ("Yes.", "Yes.")]):
            key = f"{speaker}_198_000000_00000{number}"
            files[f"{folder}/{key}.wav"] = clip(number)
            files[f"{folder}/{key}.original.txt"], files[f"{folder}/{key}.normalized.txt"] = texts
            rows.append((key, *texts))
            wanted[key] = texts[1], speaker, "en", split
        files[f"{folder}/{speaker}_198.trans.tsv"] = lines(*rows)
        files[f"{folder}/{speaker}_198.book.tsv"] = lines(*((*r, "true", 1, 4, 20.1) for r in rows))
    return files, wanted


def vctk(folder="wav48_silence_trimmed", endings=("_mic1.flac", "_mic2.flac"), prefix="p"):
    speakers = f"{prefix}225  23  F    English    Southern  England\n{prefix}315  18  M  American\n"
    files, wanted = {"speaker-info.txt": "ID  AGE  GENDER  ACCENTS  REGION\n" + speakers}, {}
    for name, text in (("p225_001", "Call her."), ("p225_002", "Ask him."), ("p315_001", None)):
        if text:
            files[f"txt/{name[:4]}/{name}.txt"] = text + "\n"
        for ending in endings:
            format = ending.rpartition(".")[2].upper()
            files[f"{folder}/{name[:4]}/{name}{ending}"] = clip(format=format)
            wanted[name + ending.rpartition(".")[0]] = text, name[:4], "en", None
    return files, wanted


def vctk_080():
    return vctk("wav48", (".wav",), prefix="")


def mls():
    files, wanted = {}, {}
    info = [
        (" SPEAKER ", " GENDER ", " PARTITION ", " MINUTES ", " BOOK ID ", " TITLE ", " CHAPTER")
    ]
    for speaker, split in enumerate(("train", "dev", "test"), 4800):
        key, folder = f"{speaker}_10003_000000", f"mls_german/{split}"
        files[f"{folder}/audio/{speaker}/10003/{key}.flac"] = clip(speaker % 9, "FLAC")
        files[f"{folder}/transcripts.txt"] = lines((key, "geht's dir gut"))
        files[f"{folder}/segments.txt"] = lines((key, "http://example.org/a.mp3", 401.7, 402.2))
        info.append((f"  {speaker} ", " F ", f" {split} ", " 17.1 ", " 10003 ", " A ", " B"))
        wanted[key] = "geht's dir gut", str(speaker), "de", split
    return files | {"mls_german/metainfo.txt": lines(*info, separator="|")}, wanted


def aishell(is_unpacked=True):
    files, wanted = {}, {}
    for number, split in enumerate(("train", "dev", "test")):
        speaker = f"S000{number}"
        key = f"BAC009{speaker}W0122"
        own = {f"{split}/{speaker}/{key}.wav": clip(number)}
        own = own if is_unpacked else {f"{speaker}.tar.gz": tar(own, "w:gz")}
        files |= {f"data_aishell/wav/{name}": data for name, data in own.items()}
        wanted[key] = "今天 天气 很 好", speaker, "zh", split
    listed = "".join(f"{key} 今天  天气 很 好 \n" for key in wanted)
    return files | {"data_aishell/transcript/aishell_transcript_v0.8.txt": listed}, wanted


def aishell_in_tars():
    return aishell(is_unpacked=False)


def fleurs(is_unpacked=False):
    files, wanted = {}, {}
    for number, split in enumerate(("train", "dev", "test")):
        names = [f"100{number}{take}" for take in range(2)]
        clips = {f"{split}/{name}.wav": clip(subtype="FLOAT") for name in names}
        clips = clips if is_unpacked else {f"{split}.tar.gz": tar(clips, "w:gz")}
        files |= {f"data/en_us/audio/{name}": data for name, data in clips.items()}
        rows = [(7, f"{n}.wav", '"So, 2.', "so 2", "s o | 2 |", 8000, "FEMALE") for n in names]
        files[f"data/en_us/{split}.tsv"] = lines(*rows)
        wanted |= dict.fromkeys(names, ("so 2", None, "en_us", split))
    return files, wanted


def voxpopuli():
    files, wanted = {}, {}
    for number, split in enumerate(("train", "dev", "test")):
        name = f"20180418-0900-PLENARY-3-en_20180418-08:50:36_{number}"
        speaker = "None" if split == "dev" else "1247"
        header = "id", "raw_text", "normalized_text", "speaker_id", "split", "gender"
        row = name, '"If so', "if so", speaker, split, "female"
        files[f"transcribed_data/en/asr_{split}.tsv"] = lines(header, row)
        files[f"transcribed_data/en/2018/{name}.ogg"] = clip(number, "OGG")
        wanted[name.replace(":", "_")] = "if so", None if split == "dev" else speaker, "en", split
    return files, wanted


def voxpopuli_sessions():
    header = "id_|paragraph_id|session_id|speaker_id|original_text|normed_text|decoded"
    rows, wanted = [header + "|start_time|end_time|cer|wer|vad|split|gender"], {}
    session = "20180418-0900-PLENARY-3"
    for n, split in enumerate(("train", "dev", "test", "invalid")):
        times = f"{n / 2}|{n / 2 + 0.4}|0|0|[[{n / 2}, {n / 2 + 0.4}]]"
        rows.append(f"en_{n}|p|{session}|1247|If {n}.|if {n}|if|{times}|{split}|male")
        wanted[f"{session}-en_{n}"] = f"if {n}", "1247", "en", split
    wanted.popitem()
    files = {"annotations/asr_en.tsv.gz": gzip.compress("\n".join(rows).encode())}
    return files | {f"raw_audios/en/2018/{session}_en.ogg": clip(format="OGG", seconds=2)}, wanted


def _long_recordings(name, subsets, language, segment):
    files, wanted, audios = {}, {}, []
    for number, (split, listed) in enumerate(subsets.items()):
        aid, segments = f"POD000{number}", []
        for n in range(2):
            times = {"sid": f"{aid}_S{n}", "begin_time": n + 0.25, "end_time": n + 0.75}
            segments.append(times | {"subsets": listed} | segment)
            wanted[times["sid"]] = segment.get("text") or segment["text_tn"], None, language, split
        path = f"audio/podcast/P000{number}/{aid}.opus"
        own = {"aid": aid, "path": path, "duration": 2.0, "sample_rate": SECOND, "channels": 1}
        audios.append(own | {"subsets": listed, "segments": segments})
        files[path] = opus(2)
    whole = json.dumps({"dataset": name, "version": "v1.0.0", "audios": audios}, indent=4)
    return files | {f"{name}.json": whole}, wanted


def gigaspeech():
    subsets = {"train": ["{XL}", "{L}"], "dev": ["{DEV}"], "test": ["{TEST}"]}
    segment = {"speaker": "N/A", "text_raw": "", "text_tn": "WELL <COMMA> YES"}
    return _long_recordings("GigaSpeech", subsets, "en", segment)


def wenetspeech():
    subsets = {"train": ["L", "S"], "dev": ["DEV"], "test_net": ["TEST_NET"], "unassigned": ["W"]}
    return _long_recordings("WenetSpeech", subsets, "zh", {"confidence": 1.0, "text": "你好吗"})


def tedlium():
    files, wanted = {}, {}
    folders = {"data": "train", "legacy/train": "train", "speaker-adaptation/test": "train"}
    for folder, split in (folders | {"legacy/dev": "dev", "legacy/test": "test"}).items():
        talk = f"{split.title()}Talk_2009"
        files[f"TEDLIUM_release-3/{folder}/sph/{talk}.sph"] = clip(format="NIST", seconds=2)
        files[f"TEDLIUM_release-3/{folder}/stm/{talk}.stm"] = (
            f"{talk} 1 inter_segment_gap 0 0.25 <o,,unknown> ignore_time_segment_in_scoring\n"
            f"{talk} 1 Someone 0.25 1 <o,f0,female> i 'd like to\n"
            f"{talk} 1 Someone 0.9 1.75 <NA> <unk> because of\n"
        )
        wanted[f"{talk}-1"] = "i 'd like to", talk, "en", split
        wanted[f"{talk}-2"] = "<unk> because of", talk, "en", split
    return files, wanted


def peoples_speech(is_unpacked=True):
    files, wanted = {}, {}
    subsets = [f"train/{name}" for name in ("clean", "clean_sa", "dirty", "dirty_sa")]
    for number, subset in enumerate([*subsets, "validation/validation", "test/test"]):
        names = [f"Talk{number}/talk{number}_DOT_mp3_0000{n}.flac" for n in range(2)]
        listed = {"duration_ms": [500, 500], "label": ["and so", "what else"], "name": names}
        row = {"audio_document_id": "talk.mp3", "identifier": f"Talk{number}"}
        files[f"{subset}.json"] = json.dumps(row | {"training_data": listed}) + "\n"
        clips = dict.fromkeys(names, clip(format="FLAC"))
        clips = clips if is_unpacked else {"part_000000.tar": tar(clips)}
        files |= {f"{subset}/{name}": data for name, data in clips.items()}
        for name, text in zip(names, listed["label"], strict=True):
            wanted[name[:-5]] = text, None, "en", subset.partition("/")[0]
    return files, wanted


def peoples_speech_in_tars():
    return peoples_speech(is_unpacked=False)


def _emilia_rows():
    for batch in ("DE_B00000", "DE_B00001"):
        speaker, key = f"{batch}_S00000", f"{batch}_S00000_W000029"
        row = {"id": key, "wav": f"{batch}/{speaker}/mp3/{key}.mp3", "text": " Und es gibt einen."}
        yield batch, row | {"duration": 0.5, "speaker": speaker, "language": "de", "dnsmos": 3.3}


def _emilia_wanted():
    return {r["id"]: (r["text"].strip(), r["speaker"], "de", None) for _, r in _emilia_rows()}


def emilia():
    files = {}
    for batch, row in _emilia_rows():
        files[f"raw/DE/{batch}.jsonl"] = json.dumps(row) + "\n"
        files[f"raw/DE/{row['wav']}"] = clip(format="MP3")
    return files, _emilia_wanted()


def emilia_in_tars():
    files = {}
    for number, (_, row) in enumerate(_emilia_rows()):
        pair = {f"{row['id']}.json": json.dumps(row).encode(), f"{row['id']}.mp3": clip(0, "MP3")}
        files[f"Emilia/DE/DE-B00000{number}.tar"] = tar(pair)
    return files, _emilia_wanted()


def spontaneous():
    header = (
        "client_id audio_id audio_file duration_ms prompt_id prompt transcription language split"
    )
    rows, files, wanted = [header.split()], {}, {}
    for n, (text, split) in enumerate([('"I like it', "train"), ("No.", "test"), ("", "")]):
        name = f"spontaneous-speech-ga-IE-{n}"
        rows.append(
            (f"c{n}", n, f"{name}.mp3", 500, 12, "What is your hobby?", text, "Irish", split)
        )
        files[f"sps/audios/{name}.mp3"] = clip(n, "MP3")
        wanted[f"audios/{name}"] = text or None, f"c{n}", "ga-IE", split or "unassigned"
    reported = lines(
        ("client_id", "audio_file", "prompt", "reason"), ("r", "gone.mp3", "Why?", "x")
    )
    files |= {"sps/ss-corpus-ga-IE.tsv": lines(*rows), "sps/ss-reported-audios-ga-IE.tsv": reported}
    return files, {f"sps/{key}": value for key, value in wanted.items()}


def voxceleb():
    header = "VoxCeleb1 ID", "VGGFace1 ID", "Gender", "Nationality", "Set"
    rows = [("id10001", "A_B", "m", "Ireland", "dev"), ("id10270", "C_D", "f", "USA", "test")]
    files, wanted = {"vox1_meta.csv": lines(header, *rows)}, {}
    for speaker, *_, split in rows:
        for video in ("1zcIwhmdeo4", "_raOc3-test"):
            files[f"wav/{speaker}/{video}/00001.wav"] = clip()
            wanted[f"{speaker}/{video}/00001"] = None, speaker, None, split
    return files, wanted


def speech_commands():
    files, wanted = {}, {}
    for word in ("no", "yes"):
        for speaker, split in (("00aa", "train"), ("00bb", "validation"), ("00cc", "test")):
            files[f"{word}/{speaker}_nohash_0.wav"] = clip()
            wanted[f"{word}/{speaker}_nohash_0"] = word, speaker, "en", split
    for name, speaker in (("validation", "00bb"), ("testing", "00cc")):
        files[f"{name}_list.txt"] = f"no/{speaker}_nohash_0.wav\nyes/{speaker}_nohash_0.wav\n"
    files["_background_noise_/pink_noise.wav"] = clip(seconds=2)
    wanted["_background_noise_/pink_noise"] = None, None, None, "noise"
    return {f"speech_commands_v0.02/{name}": data for name, data in files.items()}, wanted


def esc50():
    rows = [("1-100032-A-0.wav", 1, 0, "dog", True), ("2-100038-A-14.wav", 2, 14, "birds", False)]
    table = lines(("filename", "fold", "target", "category", "esc10"), *rows, separator=",")
    files = {f"audio/{row[0]}": clip() for row in rows} | {"meta/esc50.csv": table}
    return files, {row[0][:-4]: (None, None, None, None) for row in rows}


def speechbrain():
    files = {"audio/a.wav": clip(seconds=2), "audio/b.wav": clip()}
    csv.writer(table := io.StringIO()).writerows(
        [
            ("ID", "duration", "wav", "start", "stop", "spk_id", "wrd"),
            ("a_1", 1.0, "$data_root/audio/a.wav", 8000, 24000, "s1", "ONE, TWO"),
        ]
    )
    row = {"wav": "{data_root}/audio/b.wav", "length": 0.5, "spk_id": "s2", "words": "THREE"}
    files |= {
        "save/train.csv": table.getvalue(),
        "save/valid.json": json.dumps({"b": row}, indent=2),
    }
    return files, {"a_1": ("ONE, TWO", "s1", None, "train"), "b": ("THREE", "s2", None, "valid")}


def lhotse():
    files, wanted = {}, {}
    for split in ("train", "dev-clean"):
        source = {"type": "file", "channels": [0, 1], "source": f"audio/{split}.wav"}
        recording = {"id": split, "sources": [source], "sampling_rate": SECOND}
        recording |= {"num_samples": 2 * SECOND, "duration": 2.0}
        parts = [
            {"id": f"{split}-{n}", "recording_id": split, "start": n + 0.25, "duration": 0.5}
            | {"channel": n, "text": f"word {n}", "speaker": f"s{n}", "language": "English"}
            for n in range(2)
        ]
        for kind, rows in (("recordings", [recording]), ("supervisions", parts)):
            text = "".join(json.dumps(row) + "\n" for row in rows)
            files[f"manifests/calls_{kind}_{split}.jsonl.gz"] = gzip.compress(text.encode())
        files[f"audio/{split}.wav"] = clip(seconds=2, channels=2)
        wanted |= {p["id"]: (p["text"], p["speaker"], "English", split) for p in parts}
    return files, wanted


DOWNLOADS = (
    *(libritts, vctk, vctk_080, mls, aishell, aishell_in_tars, fleurs, voxpopuli),
    *(voxpopuli_sessions, gigaspeech, wenetspeech, tedlium, peoples_speech, peoples_speech_in_tars),
    *(emilia, emilia_in_tars, spontaneous, voxceleb, speech_commands, esc50, speechbrain, lhotse),
)
