"""Log-mel spectrograms in librosa."""

import numpy as np
from librosa.feature import melspectrogram
from speed.worker import shared_out


def one(samples):
    power = melspectrogram(y=samples, sr=16_000, n_fft=400, hop_length=160, n_mels=80)
    return np.log(power + 1e-6).swapaxes(-1, -2)


def log_mel(way):
    """Besides taking them singly, it can take recordings of one length as a `batch`."""
    recordings = np.load("inputs/recordings.npy")
    each = one if way == "batch" else shared_out(one, way)
    return lambda: {"first": each(recordings)[0]}
