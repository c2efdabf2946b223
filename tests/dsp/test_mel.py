import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from shardtool.base.errors import DataError, UsageError
from shardtool.dsp.mel import mel, mel_blocks, mel_of
from shardtool.dsp.presets import PRESETS, MelSettings
from shardtool.dsp.settings import PADS
from shardtool.dsp.signals import noise
from tests.conftest import ROOT


def speech(rate, clips=3):
    """With faint noise, for resampling leaves an empty band in which rounding is all there is."""
    paths = sorted(ROOT.glob("sample_data/pairs/*.wav"))[:clips]
    wave = np.concatenate([soxr.resample(*soundfile.read(path), rate) for path in paths])
    return (wave + 1e-4 * noise(len(wave))).astype(np.float32)


def assert_agree(ours, theirs):
    """`theirs` has time last, as all the peers do."""
    assert ours.dtype == np.float32 and ours.shape == theirs.T.shape
    gaps = np.abs(ours - np.asarray(theirs).T)
    assert gaps.mean() < 1e-5 and gaps.max() < 2e-3


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scale": "slaney", "norm": "slaney", "power": 2, "floor": 1e-12},
        {"mel_rate": 44100, "n_fft": 2048, "hop": 512, "bins": 128, "fmin": 40},
        {"n_fft": 801, "hop": 300, "win_length": 600, "pad": "none", "bins": 21},
        {"scale": "slaney", "fmin": 1200.5, "fmax": 7600, "floor": 0.01},
        {"scale": "slaney", "fmax": 900, "bins": 9, "n_fft": 256, "hop": 400},
    ],
    ids=str,
)
def test_settings_mean_what_they_do_in_librosa(changes):
    librosa = pytest.importorskip("librosa")
    ours = MelSettings.of("vocos", **changes)
    wave = speech(ours.mel_rate)
    theirs = librosa.feature.melspectrogram(
        y=wave.astype(float),
        sr=ours.mel_rate,
        n_fft=ours.n_fft,
        hop_length=ours.hop,
        win_length=ours.win_length,
        center=ours.pad == "center",
        pad_mode="reflect",
        power=ours.power,
        n_mels=ours.bins,
        fmin=ours.fmin,
        fmax=ours.fmax,
        htk=ours.scale == "htk",
        norm=None if ours.norm == "none" else "slaney",
    )
    assert_agree(mel(wave, ours.mel_rate, "vocos", **changes), np.log(theirs.clip(ours.floor)))


def magnitudes(wave, mirrored):
    torch = pytest.importorskip("torch")
    padded = torch.from_numpy(np.pad(wave, mirrored, "reflect"))
    window = torch.hann_window(1024)
    return torch.stft(padded, 1024, 256, window=window, center=False, return_complex=True).abs()


def with_silence(wave):
    """Which shows the floor."""
    return np.concatenate([wave[:9000], np.zeros(5000, np.float32), wave[9000:]])


def test_hifigan_matches_its_formula():
    filters = pytest.importorskip("librosa").filters.mel(sr=22050, n_fft=1024, n_mels=80, fmax=8000)
    wave = with_silence(speech(22050))
    wave[-9000:] *= 1e-3  # So faint that what is added under the root counts.
    spectra = (magnitudes(wave, 384) ** 2 + 1e-9).sqrt()
    theirs = (spectra.new_tensor(filters) @ spectra).clamp(min=1e-5).log()
    assert_agree(mel(wave, 22050, "hifigan"), theirs.numpy())


@pytest.mark.parametrize(("changes", "mirrored"), [({}, 512), ({"pad": "same"}, 384)], ids=str)
def test_vocos_matches_its_formula(changes, mirrored):
    wave = with_silence(speech(24000))
    spectra = magnitudes(wave, mirrored)
    # Torchaudio's defaults: triangles of height 1 in hertz, between corners on HTK's scale.
    corners = 700 * (10 ** (np.linspace(0, 2595 * np.log10(1 + 12000 / 700), 102) / 2595) - 1)
    hertz = np.linspace(0, 12000, 513)
    filters = np.array([np.interp(hertz, corners[k : k + 3], [0, 1, 0]) for k in range(100)])
    theirs = (spectra.new_tensor(filters) @ spectra).clamp(min=1e-7).log()
    assert_agree(mel(wave, 24000, "vocos", **changes), theirs.numpy())


@pytest.mark.parametrize("gain", [1, 1e-3])
@pytest.mark.parametrize("bins", [80, 128])
@pytest.mark.parametrize(("clips", "pad_to"), [(1, 30), (1, None), (12, None)])
def test_whisper_matches_transformers(gain, bins, clips, pad_to):
    extract = pytest.importorskip("transformers").WhisperFeatureExtractor(feature_size=bins)
    wave = speech(16000, clips) * np.float32(gain)
    whole = {} if pad_to else {"padding": "longest", "truncation": False}
    (theirs,) = extract(wave, sampling_rate=16000, **whole).input_features
    assert_agree(mel(wave, 16000, "whisper", bins=bins, pad_to=pad_to), theirs)


@given(
    preset=st.sampled_from(list(PRESETS)),
    pad=st.sampled_from(PADS),
    n_fft=st.integers(8, 40),
    hop=st.integers(1, 8),
    length=st.integers(0, 200),
    cuts=st.integers(1, 9),
)
def test_any_clip_has_the_counted_frames_however_it_is_cut(preset, pad, n_fft, hop, length, cuts):
    settings = MelSettings.of(preset, pad=pad, n_fft=n_fft, hop=hop, bins=3)
    wave = noise(length) * np.geomspace(1e-6, 1, length, dtype=np.float32)
    whole = mel_of(wave, settings)
    assert whole.shape == (settings.count(length), 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shardtool.dsp.bank.BLOCK_SAMPLES", 100)
        patch.setattr("shardtool.dsp.mel._PIECE_SAMPLES", 23)
        blocks = list(mel_blocks(lambda: np.array_split(wave, cuts), settings))
    np.testing.assert_allclose(np.concatenate([whole[:0], *blocks]), whole, atol=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_long_clip_takes_bounded_memory(preset):
    block, settings = noise(100_000), PRESETS[preset]
    tracemalloc.start()
    try:
        frames = sum(map(len, mel_blocks(lambda: [block] * 150, settings)))
        assert tracemalloc.get_traced_memory()[1] < 20 << 20  # The clip has 60 MB.
    finally:
        tracemalloc.stop()
    assert frames == settings.count(15_000_000)


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("hifigan", {}, "22050 Hz, not at 16000.*mel_rate=16000"),
        ("whisper", {"mel_rate": 8000}, "8000 Hz, not at 16000"),
        ("bigvgan", {}, "use hifigan, vocos, whisper"),
        ("whisper", {"n_mels": 80}, "unknown mel setting 'n_mels'.*bins"),
        ("whisper", {"bins": 0}, "1 to 1024"),
        ("whisper", {"fmax": 8001}, "fmax.*to 8000"),
        ("whisper", {"fmin": 8000}, "fmin"),
        ("whisper", {"fmin": "low"}, "fmin"),
        ("whisper", {"floor": 0}, "floor"),
        ("whisper", {"pad_to": float("nan")}, "seconds"),
        ("whisper", {"power": 3}, "power"),
        ("whisper", {"scale": "bark"}, "slaney, htk"),
        ("whisper", {"norm": 2}, "slaney, none"),
        ("whisper", {"win_length": 401}, "2 to 400"),
    ],
)
def test_wrong_settings_are_explained(preset, changes, message):
    with pytest.raises(UsageError, match=message):
        mel(noise(999), 16000, preset, **changes)


def test_wrong_audio_is_explained():
    with pytest.raises(UsageError, match="one channel"):
        mel(np.zeros((2, 999)), 16000, "whisper")
    with pytest.raises(DataError, match="NaN"):
        mel(np.full(999, np.inf), 16000, "whisper")
    with pytest.raises(DataError, match="longer than the 1 s"):
        mel(noise(16001), 16000, "whisper", pad_to=1)
