"""Classical measures of a voice: pitch, its steadiness, noise, pauses and spectral shape."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import fft, ndimage

from neurojax.features.logmel import BLOCK, HOP, Spectrogram, framed
from neurojax.io.audio import RATE, Samples

PITCH_HZ = (65, 500)
PITCH_WINDOW = 768  # three periods of the lowest pitch
VOICED = 0.45  # the least autocorrelation of a voiced frame
OCTAVE_COST = 0.03  # twice a period correlates as well as the period, so the shorter is favoured
JUMP_COST = 0.15  # for each octave from the usual pitch of the seconds around
SILENT_DB = 30  # below the loud frames
LEVEL = 0.1
PAUSE_FRAMES = 20
CEPSTRA = 13

Frames = Float[np.ndarray, " frames"]


def levelled(samples: Samples) -> Samples:
    """Without the silence at either end, and at one loudness: both depend on the recorder."""
    samples = samples - samples.mean()
    samples = samples / np.abs(samples).max()
    power = _power(samples)
    heard = np.flatnonzero(_sounding(power))
    own = samples[max(heard[0] - 1, 0) * HOP : (heard[-1] + 1) * HOP]
    return own * np.float32(LEVEL / np.sqrt(power[heard].mean()))


def voice_measures(samples: Samples, spectrogram: Spectrogram) -> dict[str, float]:
    """NaN for what a recording cannot show, such as the jitter of a whisper."""
    power = _power(samples)
    sounding = _sounding(power)
    period, strength = pitch(samples)
    voiced = sounding & (strength > VOICED)
    semitones = 12 * np.log2(RATE / period / 100)
    harmonic = np.clip(strength[voiced], 1e-4, 1 - 1e-4)
    pauses = [run.stop - run.start for run in _runs(~sounding)]
    pauses = [frames * HOP / RATE for frames in pauses if frames >= PAUSE_FRAMES]
    seconds = len(samples) / RATE
    cepstra = fft.dct(spectrogram[sounding], norm="ortho")[:, 1 : CEPSTRA + 1]
    jitter, shimmer = _perturbation(samples, period, voiced)
    return {
        **_spread("pitch_semitones", semitones[voiced]),
        "pitch_step": _mean(np.minimum(np.abs(np.diff(semitones)), 2)[voiced[1:] & voiced[:-1]]),
        "jitter": jitter,
        "shimmer": shimmer,
        **_spread("harmonics_to_noise_db", 10 * np.log10(harmonic / (1 - harmonic))),
        "loudness_sd_db": float(np.std(10 * np.log10(power[sounding]))),
        "voiced_share": voiced.sum() / sounding.sum(),
        "voiced_runs_a_second": len(_runs(voiced)) / seconds,
        "pauses_a_second": len(pauses) / seconds,
        "pause_share": sum(pauses) / seconds,
        **{k: v for n, c in enumerate(cepstra.T, 1) for k, v in _spread(f"mfcc_{n}", c).items()},
    }


def band_measures(spectrogram: Spectrogram) -> dict[str, float]:
    """Each mel band's mean, deviation and mean change between frames."""
    steps = np.abs(np.diff(spectrogram, axis=0, prepend=spectrogram[:1]))
    kinds = {"mean": spectrogram.mean(0), "sd": spectrogram.std(0), "step": steps.mean(0)}
    return {f"band_{n}_{kind}": v for kind, own in kinds.items() for n, v in enumerate(own)}


def pitch(samples: Samples) -> tuple[Frames, Frames]:
    """Each frame's period in samples, and its autocorrelation there, corrected for the window."""
    window, frames = np.hanning(PITCH_WINDOW).astype(np.float32), framed(samples, PITCH_WINDOW)
    lags = np.arange(RATE // PITCH_HZ[1], RATE // PITCH_HZ[0])
    taper = _autocorrelation(window[None])
    found = []
    for start in range(0, len(frames), BLOCK):
        block = frames[start : start + BLOCK]
        r = _autocorrelation((block - block.mean(axis=1, keepdims=True)) * window) / taper
        shift, height = _summit(r[:, lags - 1], r[:, lags], r[:, lags + 1])
        height = np.where((r[:, lags] > r[:, lags - 1]) & (r[:, lags] >= r[:, lags + 1]), height, 0)
        merit = height - OCTAVE_COST * np.log2(lags)
        if (clear := height.max(axis=1) > VOICED).any():
            usual = np.median(lags[merit[clear].argmax(axis=1)])
            merit -= JUMP_COST * np.abs(np.log2(lags / usual))
        best = np.arange(len(r)), merit.argmax(axis=1)
        found.append([lags[best[1]] + shift[best], height[best]])
    period, strength = np.concatenate(found, axis=1)
    return period, strength


def _autocorrelation(frames: np.ndarray) -> np.ndarray:
    r = fft.irfft(np.abs(fft.rfft(frames, 1024)) ** 2)[:, : 1024 - PITCH_WINDOW]
    return r / (r[:, :1] + 1e-20)


def _summit(before: np.ndarray, at: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place and height of the parabola's peak through three neighbouring values."""
    shift = np.clip((before - after) / np.minimum(2 * (before - 2 * at + after), -1e-12), -1, 1)
    return shift, at - (before - after) * shift / 4


def _perturbation(samples: Samples, period: Frames, voiced: np.ndarray) -> tuple[float, float]:
    """The mean relative change of period and of height from one glottal cycle to the next."""
    samples = samples * (np.sign(np.sum(samples**3)) or 1)  # a microphone may invert the wave
    changes = [np.empty((2, 0))]
    for run in _runs(voiced):
        own, usual = samples[run.start * HOP : run.stop * HOP], np.median(period[run])
        highest = ndimage.maximum_filter1d(own, 2 * int(0.7 * usual) + 1)
        at = 1 + np.flatnonzero(((own == highest) & (own > 0))[1:-1])
        shift, height = _summit(own[at - 1], own[at], own[at + 1])
        cycles = np.stack([np.diff(at + shift), height[1:]])
        change = 2 * np.abs(np.diff(cycles)) / (cycles[:, 1:] + cycles[:, :-1] + 1e-12)
        changes.append(change[:, change[0] < 0.25])  # more is a missed cycle
    jitter, shimmer = np.concatenate(changes, axis=1)
    return _mean(jitter), _mean(shimmer)


def _power(samples: Samples) -> Frames:
    frames = framed(samples, 2 * HOP)
    return np.einsum("fs,fs->f", frames, frames) / (2 * HOP)


def _sounding(power: Frames) -> Bool[np.ndarray, " frames"]:
    return power > np.quantile(power, 0.95) * 10 ** (-SILENT_DB / 10)


def _runs(flags: np.ndarray) -> list[slice]:
    return [run for (run,) in ndimage.find_objects(ndimage.label(flags)[0])]


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else np.nan


def _spread(name: str, values: np.ndarray) -> dict[str, float]:
    mean = _mean(values)
    return {f"{name}_mean": mean, f"{name}_sd": _mean((values - mean) ** 2) ** 0.5}
