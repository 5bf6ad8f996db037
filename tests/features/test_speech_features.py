import numpy as np
import pytest
import soundfile
from scipy import signal

from neurojax.cohort.simulate_multimodal import vowel
from neurojax.errors import InputError
from neurojax.features.logmel import FLOOR, log_mel, mel_filters
from neurojax.features.text import text_measures
from neurojax.features.voice import levelled, voice_measures
from neurojax.io.audio import read_audio
from neurojax.io.transcripts import read_transcript

# librosa: log(1e-6 + melspectrogram(y=chirp(), sr=16000, n_fft=400, hop_length=160, n_mels=80))
LIBROSA = [
    [3.1569, -5.1408, -5.3671, -5.5213, -6.0334, -5.8538, -5.8406],
    [-6.0387, -5.1354, -4.842, -5.1292, -5.952, -5.6548, -5.6384],
    [-5.7825, -5.62, -5.9086, -5.9964, -5.8215, -6.6305, 2.9566],
]


def chirp():
    time = np.arange(4001) / 16_000
    return np.float32(np.sin(2 * np.pi * 15_000 * time**2) + 0.3 * (np.arange(4001) % 97 == 0))


def measured(samples):
    samples = levelled(np.float32(samples))
    return voice_measures(samples, log_mel(samples))


def test_log_mel_equals_librosas():
    found = log_mel(chirp())
    assert found.shape == (26, 80)
    np.testing.assert_allclose(found[[0, 12, 25]][:, ::13], LIBROSA, atol=1e-3)


def test_log_mel_equals_scipys_transform_across_blocks():
    samples = np.random.default_rng(0).normal(size=50_000).astype(np.float32)
    stft = signal.ShortTimeFFT(signal.get_window("hann", 400), 160, 16_000)
    power = np.abs(stft.stft(samples, p0=0, p1=313).T) ** 2
    np.testing.assert_allclose(log_mel(samples), np.log(power @ mel_filters() + FLOOR), atol=1e-3)


@pytest.mark.parametrize("pitch_hz", [90, 150, 260])
def test_voice_measures_recover_what_was_planted(pitch_hz):
    found = measured(vowel(pitch_hz, 0.01, 0.05, 3, 16_000, np.random.default_rng(0)))
    assert 100 * 2 ** (found["pitch_semitones_mean"] / 12) == pytest.approx(pitch_hz, rel=0.03)
    mean_difference = 2 / np.sqrt(np.pi)  # of two unit normal draws
    assert found["jitter"] == pytest.approx(0.01 * mean_difference, rel=0.2)
    assert found["shimmer"] == pytest.approx(0.05 * mean_difference, rel=0.2)


def test_noise_and_pauses_are_measured_and_gain_and_margins_are_not():
    rng, tone = np.random.default_rng(0), np.sin(2 * np.pi * 160 * np.arange(16_000) / 16_000)
    noisy = tone + rng.normal(0, np.sqrt(0.05), len(tone))
    assert measured(noisy)["harmonics_to_noise_db_mean"] == pytest.approx(10, abs=1)
    speech = np.concatenate([noisy, np.zeros(8000), noisy])
    found, other = measured(speech), measured(0.01 * np.pad(speech, 16_000))
    assert found["pause_share"] == pytest.approx(0.2, abs=0.02)
    for name in ("pause_share", "mfcc_1_mean", "pitch_semitones_mean"):
        assert other[name] == pytest.approx(found[name], abs=0.05)
    assert np.isnan(measured(rng.normal(size=8000))["jitter"])


def test_one_click_in_a_long_silence_is_measured():
    assert np.isfinite(measured(np.arange(64_000) == 30_000)["mfcc_1_mean"])


@pytest.mark.parametrize(("rate", "channels", "name"), [(8000, 1, "a.wav"), (44_100, 2, "a.flac")])
def test_any_rate_and_channel_count_give_the_same_wave(tmp_path, rate, channels, name):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)

    soundfile.write(tmp_path / name, np.repeat(tone(rate)[:, None], channels, 1), rate)
    samples = read_audio(tmp_path / name).samples
    np.testing.assert_allclose(samples[500:-500], tone(16_000)[500:-500], atol=2e-3)


@pytest.mark.parametrize(
    ("samples", "reason"),
    [(np.zeros(8000), "silent"), (np.arange(80) / 80, "lasts 0.01 s"), ([np.nan] * 8000, "NaN")],
)
def test_a_useless_recording_is_refused(tmp_path, samples, reason):
    soundfile.write(tmp_path / "a.wav", samples, 8000, "FLOAT")
    with pytest.raises(InputError, match=f"a.wav.*{reason}"):
        read_audio(tmp_path / "a.wav")


def test_a_chat_file_gives_only_what_the_participant_said(tmp_path):
    (tmp_path / "a.cha").write_text(
        "@Begin\n@ID:\teng|Pitt|PAR|ProbableAD|\n*INV:\twhat do you see ?\n"
        "*PAR:\t&-um the the boy [//]\n\tfalls . \x15100_900\x15\n%mor:\tdet|the\n@End\n"
    )
    found = text_measures(read_transcript(str(tmp_path / "a.cha")))
    assert found == text_measures(read_transcript("Um, the THE boy falls."))
    assert (found["filler_share"], found["repeat_share"], found["variety"]) == (0.2, 0.2, 0.8)
    with pytest.raises(InputError, match="plain text"):
        read_transcript("AD/001.docx")
