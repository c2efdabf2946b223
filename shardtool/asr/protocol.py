"""The messages of WeNet's websocket protocol, for both ends."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from ..base.errors import ShardtoolError

PORT = 10086
SAMPLE_RATE = 16000
"""What a server expects unless it was set up otherwise. The protocol never says."""

MAX_NBEST = 10
"""The width of the beam, as in WeNet."""

PCM = "<i2"
FULL_SCALE = 32768

READY, PARTIAL, FINAL, SPEECH_END = "server_ready", "partial_result", "final_result", "speech_end"
END = '{"signal":"end"}'


class RecognitionError(ShardtoolError):
    """An exchange that went wrong, whichever end is at fault."""


class Word(msgspec.Struct):
    word: str
    start: int
    """In milliseconds from the start of the stream."""
    end: int


class Hypothesis(msgspec.Struct, omit_defaults=True):
    sentence: str
    word_pieces: list[Word] | None = None
    """In final results only."""


class Start(msgspec.Struct, tag_field="signal", tag="start"):
    nbest: int = 1
    continuous_decoding: bool = False


class _Message(msgspec.Struct, omit_defaults=True):
    status: str
    type: str | None = None
    nbest: str | None = None
    """JSON within JSON."""
    message: str | None = None


class _Sentence(msgspec.Struct):
    sentence: str


def encode(value: object) -> str:
    return msgspec.json.encode(value).decode()


def ok(type: str, nbest: list[Hypothesis] | None = None) -> str:
    return encode(_Message("ok", type, None if nbest is None else encode(nbest)))


def failed(message: str) -> str:
    return encode(_Message("failed", message=message))


def read_signal(text: str) -> Start | Literal["end"] | None:
    """A client's message, or None if it is not JSON. Errors are worded as clients know them."""
    try:
        value = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict):
        raise RecognitionError("Wrong protocol")
    if "signal" not in value:
        raise RecognitionError("Wrong message header")
    if value["signal"] == "end":
        return "end"
    if value["signal"] != "start":
        raise RecognitionError("Unexpected signal type")
    nbest, continuous = value.get("nbest", 1), value.get("continuous_decoding", False)
    if type(nbest) is not int:
        raise RecognitionError("integer is expected for nbest option")
    if type(continuous) is not bool:
        raise RecognitionError("boolean true or false is expected for continuous_decoding option")
    return Start(min(max(nbest, 1), MAX_NBEST), continuous)


def read_reply(frame: str | bytes) -> tuple[str, Sequence[str]]:
    """The type of a server's message, and its sentences if it is final. A failure is raised."""
    try:
        message = msgspec.json.decode(frame, type=_Message)
        if message.status == "ok" and message.type == FINAL:
            nbest = msgspec.json.decode(message.nbest or "", type=list[_Sentence])
            return FINAL, [entry.sentence for entry in nbest]
    except (ValueError, RecursionError) as error:
        raise RecognitionError(f"the reply {frame[:60]!r} is not WeNet's: {error}") from None
    if message.status != "ok":
        raise RecognitionError(f"the server said: {message.message or message.status:.200}")
    return message.type or "", ()
