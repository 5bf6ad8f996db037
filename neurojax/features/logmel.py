"""Log-mel spectrograms: 25 ms Hann windows every 10 ms at 16 kHz, in 80 of Slaney's bands."""

from functools import cache

import numpy as np
from jaxtyping import Float
from scipy import fft

from neurojax.io.audio import RATE, Samples

WINDOW, HOP, BANDS = 400, 160, 80
FLOOR = 1e-6  # added to the power before the logarithm
BLOCK = 256  # frames at a time, which stay in the processor's cache from window to logarithm
HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)

Spectrogram = Float[np.ndarray, "frames bands"]


def log_mel(samples: Samples) -> Spectrogram:
    """ln(mel power + FLOOR), in frames centred on every 160th sample."""
    bands = np.empty((1 + len(samples) // HOP, BANDS), np.float32)
    for start in range(0, len(bands), BLOCK):
        own = bands[start : start + BLOCK]
        parts = fft.rfft(framed(samples, WINDOW, start, len(own)) * HANN).view(np.float32)
        np.square(parts, out=parts)
        for rows, columns, filters in _tiles():
            np.matmul(parts[:, rows], filters, out=own[:, columns])
        own += FLOOR
        np.log(own, out=own)
    return bands


def framed(
    samples: Samples, width: int, start: int = 0, count: int | None = None
) -> Float[np.ndarray, "frames width"]:
    """A view of `count` centred frames, or of all, with zeros beyond the recording's ends."""
    count = 1 + len(samples) // HOP - start if count is None else count
    first, span = start * HOP - width // 2, np.zeros((count - 1) * HOP + width, np.float32)
    inside = samples[max(first, 0) : first + len(span)]
    span[max(-first, 0) :][: len(inside)] = inside
    return np.ndarray((count, width), np.float32, span, strides=(4 * HOP, 4))


@cache
def _tiles() -> list[tuple[slice, slice, np.ndarray]]:
    """The filters' non-zero parts, 16 bands at a time, over real and imaginary parts in turn."""
    filters, tiles = np.repeat(mel_filters(), 2, axis=0), []
    for columns in (slice(band, band + 16) for band in range(0, BANDS, 16)):
        used = np.flatnonzero(filters[:, columns].any(axis=1))
        rows = slice(used[0], used[-1] + 1)
        tiles.append((rows, columns, filters[rows, columns].copy()))
    return tiles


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
