"""Log-mel spectrograms beside librosa's: their agreement and their speed.

python -m venv benchmarks/.peers/librosa && benchmarks/.peers/librosa/bin/pip install librosa
python benchmarks/speech.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PEER = Path(__file__).parent / ".peers/librosa/bin/python"
BATCHES = [(1, 3), (64, 3), (16, 120)]  # recordings, and seconds in each
SETTINGS = {"sr": 16_000, "n_fft": 400, "hop_length": 160, "n_mels": 80}


def ways(tool):
    """Each way in which the tool can take a batch. The fastest is reported."""
    if tool == "ours":
        from neurojax.features.logmel import log_mel

        return [lambda batch: [log_mel(one) for one in batch]]
    from librosa.feature import melspectrogram

    def whole(batch):
        return np.log(melspectrogram(y=batch, **SETTINGS) + 1e-6).swapaxes(-1, -2)

    return [whole, lambda batch: [whole(one) for one in batch]]


def timed(work, batch):
    start = time.perf_counter()
    work(batch)
    return time.perf_counter() - start


def run(tool, out):
    rng = np.random.default_rng(10)
    batches = [rng.normal(0, 0.1, (n, 16_000 * s)).astype(np.float32) for n, s in BATCHES]
    cold = timed(lambda batch: ways(tool)[0](batch), batches[0])
    warm = [min(timed(way, batch) for way in ways(tool) for _ in range(5)) for batch in batches]
    np.save(out, ways(tool)[0](batches[1]))
    print(json.dumps([cold, *warm]))


def compare():
    seconds, values = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for tool, python in {"ours": sys.executable, "librosa": PEER}.items():
            out = Path(folder) / f"{tool}.npy"
            seconds[tool] = json.loads(subprocess.check_output([python, __file__, tool, out]))
            values[tool] = np.load(out)
    print(f"Largest difference: {np.abs(values['ours'] - values['librosa']).max():.1e}")
    cases = ["import and first call", *(f"{n} of {s} s" for n, s in BATCHES)]
    for case, ours, theirs in zip(cases, *seconds.values(), strict=True):
        print(f"{case}: {1e3 * ours:.2f} ms, librosa {1e3 * theirs:.2f} ms, {theirs / ours:.1f}x")


if __name__ == "__main__":
    run(*sys.argv[1:]) if sys.argv[1:] else compare()
