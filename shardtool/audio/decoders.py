"""Which library decodes what: for each format the fastest that agrees with libsndfile."""

from functools import partial

from ..base.errors import DataError
from . import containers, flac, mp3, opus, wav
from .identify import Stream, identify
from .pcm import PcmReader
from .reader import Reader
from .view import View

_FFMPEG_MAGICS = (
    *(containers.ASF_MAGIC, containers.MATROSKA_MAGIC),
    *(b"\xff\xf0", b"\xff\xf1", b"\xff\xf8", b"\xff\xf9", b"\x0b\x77"),  # AAC and AC-3.
    *(b"#!AMR", b"MAC ", b"wvpk", b"ajkg", b"TTA1", b".SoX", b"FLV\x01"),
    *(b"OggS", b"NIST_1A", b"caff", b"riff"),
)


def open_whole(view: View) -> Reader:
    return reader_for(*identify(view))


def open_for_span(view: View) -> Reader:
    from .spans import for_spans

    return for_spans(view, lambda view: partial(reader_for, *identify(view), whole=False))


def reader_for(view: View, stream: Stream | None, *, whole: bool = True) -> Reader:
    """For what `identify` found. Unless `whole`, checks that read all of it are left out."""
    if isinstance(stream, wav.Wav) and (info := stream.info()):
        return PcmReader(view, stream, info)
    if isinstance(stream, flac.Flac):
        return _flac_reader(stream, whole)
    if isinstance(stream, mp3.Mp3):
        from .ffmpeg import Mp3Reader

        return Mp3Reader(stream)
    if isinstance(stream, wav.Wav):
        view = stream.tidied(view)
    elif whole:
        containers.check(view)
    if isinstance(stream, opus.Opus):
        from . import libopus

        if library := libopus.library():
            return libopus.OpusReader(stream, library)
    return _other_reader(view, is_known=stream is not None)


def _flac_reader(stream: flac.Flac, whole: bool) -> Reader:
    if stream.bits <= 24 and (info := stream.info()):
        from .drflac import FlacReader

        return FlacReader(stream, info)
    if stream.codec in flac.USUAL_CODECS:
        from .sndfile import SndfileReader

        return SndfileReader(stream.stream, whole=whole)
    reader = _ffmpeg_reader(stream.stream)
    reader.codec, reader.declared = stream.codec, stream.declared
    return reader


def _other_reader(view: View, is_known: bool) -> Reader:
    from .sndfile import SndfileReader, UnreadableError

    head = view.read(0, 24)
    if head.startswith(b"Creative Voice"):  # libsndfile plays its block headers as samples.
        return _ffmpeg_reader(view)
    try:
        sound = SndfileReader(view)
    except UnreadableError:
        if is_known or head.startswith(_FFMPEG_MAGICS) or head[4:8] == b"ftyp":
            return _ffmpeg_reader(view)
    else:
        if not sound.is_mpeg:
            return sound
        sound.close()  # libsndfile would skip what it cannot follow and guess where to stop.
        raise DataError("the MP3 is damaged or has a free-format bit rate", remedy="re-encode it")
    try:
        return _ffmpeg_reader(view)
    except DataError:
        raise _not_audio(head) from None


def _ffmpeg_reader(view: View) -> Reader:
    from .ffmpeg import FfmpegReader

    return FfmpegReader(view)


def _not_audio(head: bytes) -> DataError:
    if head.startswith(b"version https://git-lfs"):
        return DataError("this is a Git LFS pointer, not audio", remedy="run `git lfs pull`")
    if not head:
        return DataError("the audio is empty: it has a tag but no samples")
    return DataError(f"this is not audio in any known format: it begins with {head!r}")
