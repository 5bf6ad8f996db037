"""Log-mel spectrograms beside librosa's: their agreement and their speed.

python -m venv benchmarks/.peers/librosa && benchmarks/.peers/librosa/bin/pip install librosa
python benchmarks/speech.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

PEER = Path(__file__).parent / ".peers/librosa/bin/python"
BATCHES = [(1, 3), (64, 3), (16, 120)]  # recordings, and seconds in each
SETTINGS = {"sr": 16_000, "n_fft": 400, "hop_length": 160, "n_mels": 80}


def load(tool):
    if tool == "ours":
        from neurojax.features.logmel import log_mel

        return log_mel
    from librosa.feature import melspectrogram

    return lambda y: np.log(melspectrogram(y=y, **SETTINGS) + 1e-6).swapaxes(-1, -2)


def timed(work, batch):
    start = time.perf_counter()
    work(batch)
    return time.perf_counter() - start


def run(tool, out):
    """Both tools share recordings among threads, as a study does. Each one's best way counts."""
    rng = np.random.default_rng(10)
    batches = [rng.normal(0, 0.1, (n, 16_000 * s)).astype(np.float32) for n, s in BATCHES]
    cold = timed(lambda batch: load(tool)(batch[0]), batches[0])
    one = load(tool)
    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        ways = [lambda batch: list(map(one, batch)), lambda batch: list(pool.map(one, batch))]
        ways += [one] * (tool == "librosa")  # it also takes a batch of equal lengths whole
        warm = [min(timed(way, batch) for way in ways for _ in range(5)) for batch in batches]
    np.save(out, list(map(one, batches[1])))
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
