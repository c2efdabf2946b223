"""The checks of one sample, which run on every core."""

from functools import cache
from typing import Any

import msgspec

from ..audio.info import AudioInfo
from ..audio.names import VIDEO_EXTENSIONS
from ..audio.probe import is_usual
from ..audio.view import Source, View
from ..base.errors import DataError, MissingExtraError, ShardtoolError, UntrustedError
from ..base.text import decode_text
from ..core.field import Field
from ..core.locators import LARGE_BYTES
from ..core.probe import audible, false_claim, plain, text_bytes
from ..core.roles import extension, roles_of
from ..core.sample import Sample
from .finding import Finding, Severity

SILENT_PEAK = 1e-4
"""-80 dB: about three steps of 16-bit audio."""
CLIPPED_SHARE = 0.01


class Examined(msgspec.Struct, gc=False):
    """What the checks of the whole set need to know of a sample."""

    key: str
    path: str | None
    offset: int | None
    fields: tuple[str, ...]
    is_unhashed: bool = False
    """Whether it lies in a shard with nothing to check its bytes against."""
    sound: tuple[int, int] | None = None
    """The sample rate and number of channels."""
    meta: Any = None
    findings: tuple[Finding, ...] = ()

    def add(self, problem: ShardtoolError, severity: Severity) -> None:
        self.findings += (Finding.of(problem, severity),)


class Examiner(msgspec.Struct, frozen=True, kw_only=True):
    quick: bool = False
    encoding: str | None = None
    trust_pickles: bool = False
    keeps_meta: bool = False

    def __call__(self, sample: Sample) -> Examined:
        first = sample.main_field or Field()
        is_unhashed = first.offset is not None and first.xxh3 is None
        names = tuple(sample.fields)
        examined = Examined(sample.key, first.path, first.offset, names, is_unhashed)
        if self.keeps_meta:
            examined.meta = sample.meta
        if self.quick:
            return examined
        audio, text, meta, _ = roles_of(names)
        lengths: dict[str, tuple[int, int]] = {}
        for name, field in sample.fields.items():
            try:
                if name in audio and name in audible(audio, sample.fields):
                    doubt = _check_audio(sample, name, examined, lengths)
                elif name == text:
                    doubt = self._check_transcript(name, field, sample.text)
                else:
                    self._check_other(name, field, examined, name == meta)
                    continue
                if doubt is not None:
                    examined.add(sample.locate(doubt, name), "warning")
            except (DataError, MissingExtraError) as error:
                is_unchecked = isinstance(error, MissingExtraError | UntrustedError)
                if is_unchecked:
                    error.cause, error.code = f"not checked: {error.cause}", "not-checked"
                examined.add(sample.locate(error, name), "warning" if is_unchecked else "error")
        if len(audio) > 1 and len(set(lengths.values())) > 1:
            told = (
                f"{n} has {count:,} samples at {rate} Hz" for n, (count, rate) in lengths.items()
            )
            doubt = DataError(f"its audio files differ: {', '.join(told)}", code="unequal-audio")
            examined.add(sample.locate(doubt), "warning")
        return examined

    def _check_transcript(self, name: str, field: Field, text: str | None) -> DataError | None:
        data = text_bytes(name, field)
        if not data.isascii():
            self._refuse_utf16(field, data)
        # Text that a row gave, or that packing stored, is UTF-8 whatever the source's encoding.
        if decode_text(data, self.encoding if text is None else None).strip():
            return None
        return DataError("the transcript is empty", code="empty-transcript")

    def _refuse_utf16(self, field: Field, data: bytes) -> None:
        """A loose file may be saved so; in a shard, other readers would fail on it."""
        is_loose = field.path is not None and field.offset is None
        if data[:2] in (b"\xff\xfe", b"\xfe\xff") and not is_loose and self.encoding is None:
            raise DataError("text is not UTF-8, but UTF-16", remedy="`pack` converts it")

    def _check_other(self, name: str, field: Field, examined: Examined, is_meta: bool) -> None:
        from ..decode.summary import require_finite

        field.peek()
        is_large = (field.size or 0) > 32 * LARGE_BYTES and not name.endswith(("npy", "npz"))
        if is_large or extension(name) in VIDEO_EXTENSIONS:
            field.check()  # No text or description is this large, and this video is not the audio.
            return
        data = field.read()
        if is_meta:
            self._refuse_utf16(field, data)
        value = _decoder(self).decode_field(name, data)
        require_finite(value)
        if is_meta and self.keeps_meta:
            examined.meta = value


@cache
def _decoder(examiner: Examiner) -> Any:
    from ..decode import Decoder, images

    return Decoder(
        *images.if_installed(), trust_pickles=examiner.trust_pickles, encoding=examiner.encoding
    )


def _check_audio(
    sample: Sample, name: str, examined: Examined, lengths: dict[str, tuple[int, int]]
) -> DataError | None:
    """Adds its length and rate to `lengths`."""
    content = plain(name, field := sample.fields[name])
    source = content.source()
    levels = _measure()(source, field.span, field.channel)
    info = levels.info
    lengths[name] = info.num_samples, info.sample_rate
    if name == sample.audio_field:
        examined.sound = info.sample_rate, info.channels
        if sample.num_samples not in (None, info.num_samples):
            told = f"{info.num_samples} samples, not the index's {sample.num_samples}"
            raise DataError(f"it decodes to {told}")
    head = source if type(source) is bytes else content.peek()
    size, named = content.size or 0, name if "." not in name else extension(name)
    is_plain = is_usual(named, head, size, content.read_at, info.codec, info.num_samples)
    if not is_plain and _is_member(field) and (doubt := _check_for_others(named, source, info)):
        examined.add(sample.locate(doubt, name), "warning")
    if field.declared and (claim := false_claim(field, info.num_samples / info.sample_rate)):
        return DataError(f"the table's duration is wrong: {claim}", code="wrong-duration")
    if levels.peak < SILENT_PEAK:
        return DataError("the audio is silent", code="silent")
    if levels.clipped > CLIPPED_SHARE:
        cause = f"the audio is heavily clipped: {levels.clipped:.0%} of it is at full scale"
        return DataError(cause, code="clipped")
    return None


def _is_member(field: Field) -> bool:
    """Whether it is a whole member of a tar, which other readers get as it is."""
    is_in_tar = field.offset is not None or not (field.path or field.command)
    return is_in_tar and field.compression != "zip" and not field.is_cut


def _check_for_others(named: str, source: Source, info: AudioInfo) -> DataError | None:
    """Raise if soundfile would not read all of it; return what else may trouble a reader."""
    from ..audio import mend

    view, remedy = View.of(source), "`pack` mends it"
    if flaw := mend.find_flaw(view, info.codec):
        from ..audio.sndfile import announced_length

        if (length := announced_length(view)) < info.num_samples:
            cause = f"soundfile does not read it whole: {length:,} of {info.num_samples:,} samples"
            raise DataError(f"{cause}, as it is {flaw.what}", remedy=remedy)
        cause = f"other readers may get it wrong: it is {flaw.what}"
        return DataError(cause, remedy=remedy, code="unusual-audio")
    if (suitable := mend.true_extensions(view, info.codec)) and named not in suitable:
        cause = f"the audio is misnamed: it is {suitable[0]}"
        return DataError(cause, remedy=remedy, code="misnamed")
    return None


@cache
def _measure() -> Any:
    from ..audio.decode import measure  # Brings numpy, which --quick does without.

    return measure
