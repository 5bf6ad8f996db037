"""Log-mel spectrograms: 25 ms Hann windows every 10 ms at 16 kHz, in 80 of Slaney's bands."""

from functools import cache

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from neurojax.io.audio import RATE, Samples

WINDOW, HOP, BANDS = 400, 160, 80
FLOOR = 1e-6  # added to the power before the logarithm
BLOCK = 256  # frames at a time, which stay in the processor's cache from window to logarithm
HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)

Spectrogram = Float[np.ndarray, "frames bands"]


def log_mel(samples: Samples) -> Spectrogram:
    """ln(mel power + FLOOR), in frames centred on every 160th sample."""
    frames = framed(samples, WINDOW)
    bands = np.empty((len(frames), BANDS), np.float32)
    for start in range(0, len(frames), BLOCK):
        parts = fft.rfft(frames[start : start + BLOCK] * HANN).view(np.float32)
        np.square(parts, out=parts)
        own = bands[start : start + BLOCK]
        np.matmul(parts[:, ::2] + parts[:, 1::2], mel_filters(), out=own)
        own += FLOOR
        np.log(own, out=own)
    return bands


def framed(samples: Samples, width: int) -> Float[np.ndarray, "frames width"]:
    """A view of centred frames, with zeros beyond the ends."""
    padded = np.zeros(len(samples) + width, np.float32)
    padded[width // 2 : width // 2 + len(samples)] = samples
    return sliding_window_view(padded, width)[::HOP]


@cache
def mel_filters() -> Float[np.ndarray, "frequencies bands"]:
    """Triangles of equal area, evenly spaced in Hz up to 1 kHz (mel 15) and in log Hz above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = fft.rfftfreq(WINDOW, 1 / RATE)[:, None]
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return (np.maximum(triangles, 0) * 2 / (high - low)).astype(np.float32)
