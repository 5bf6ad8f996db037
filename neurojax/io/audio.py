"""Recordings on disk, of any rate and channel count, read to one form."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neurojax.errors import InputError

RATE = 16_000
SECONDS = (0.1, 3600.0)
LOWEST_RATE = 4000
MOST_SAMPLES = 2**29  # over all channels: an hour of stereo at 48 kHz fits
AUDIO_SUFFIX = re.compile(r"\.(?:wav|flac|mp3|ogg|opus|aiff?|au|sph|m4a|aac|wma)$", re.IGNORECASE)

Samples = Float[np.ndarray, " samples"]


class Recording(NamedTuple):
    samples: Samples  # mono, at RATE
    source_rate: int


def read_audio(path: str | Path) -> Recording:
    """The mean of the channels, at 16 kHz."""
    import soundfile
    import soxr

    if not Path(path).is_file():
        raise InputError(f"{path}: There is no such file. Check the path.")
    try:
        with soundfile.SoundFile(path) as file:
            _check_size(path, file.frames, file.samplerate, file.channels)
            channels, rate = file.read(dtype="float32", always_2d=True), file.samplerate
    except soundfile.SoundFileError as error:
        raise InputError(
            f"{path}: The recording is damaged or of an unknown format. Convert it to WAV or FLAC."
        ) from error
    _check_size(path, len(channels), rate, channels.shape[1])  # a header may promise more
    samples = channels.mean(axis=1)
    if not np.isfinite(samples).all():
        raise InputError(f"{path}: The recording holds NaN or Inf samples. Export it again.")
    if samples.min() == samples.max():
        raise InputError(f"{path}: The recording is silent. Replace it.")
    if rate != RATE:
        samples = soxr.resample(samples, rate, RATE)
    return Recording(samples, rate)


def _check_size(path: str | Path, frames: int, rate: int, channels: int) -> None:
    if rate < LOWEST_RATE:
        raise InputError(f"{path}: Its rate is {rate} Hz, and speech needs {LOWEST_RATE} or more.")
    if not SECONDS[0] <= frames / rate <= SECONDS[1] or frames * channels > MOST_SAMPLES:
        raise InputError(
            f"{path}: It lasts {frames / rate:.6g} s in {frames * channels:,} samples. A recording "
            f"may last {SECONDS[0]} s to an hour, in up to {MOST_SAMPLES:,}. Cut or replace it."
        )
