"""Time for each scan, and memory, from 500 to 5,000 simulated scans: files to a CDAA step.

    python benchmarks/streaming.py [--sizes 500 5000] [--voxel-mm 4]

Each size has a process and an empty cache of its own, and is timed after a small cohort has
taken the same path, so that imports and compilation are left out. Linux only.
"""

# ruff: noqa: E402
from neurojax.training.process import tune_process

tune_process()

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pandas as pd
from jax.sharding import Mesh

from neurojax.cohort.simulate import simulate_cohort
from neurojax.evaluation.duplicates import link_duplicates
from neurojax.evaluation.leaks import find_leaks
from neurojax.io.files import cache_folder
from neurojax.methods import cdaa
from neurojax.records import Run
from neurojax.study import inputs
from neurojax.study.configs import load_config
from neurojax.tasks import classify
from neurojax.training import loop
from neurojax.training.batches import Rows

WARM_UP = 96  # scans
BLOCK, BLOCKS, ROUNDS = 10, 4, 3  # steps between timings, timings in a run, and runs of each kind
STREAMED, RESIDENT = "step, streamed", "step, on the device"


def peak_mb():
    """The most resident memory since the last call."""
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    ctypes.CDLL(None).malloc_trim(0)  # else a stage is charged with what earlier ones freed
    Path("/proc/self/clear_refs").write_text("5")
    return peak / 1024


@contextmanager
def stage(results, name, scans):
    peak_mb()
    start = time.perf_counter()
    yield
    results[name] = {"ms": 1e3 * (time.perf_counter() - start) / scans, "MB": peak_mb()}


def through(cohort, config, results):
    """A study's path up to one member's first step. Returns what it hands the training loop."""
    with stage(results, "hash and shard", len(cohort)):
        cohort = inputs.with_images(cohort, inputs.scan_recipe(cohort, config))
    with stage(results, "leak checks", len(cohort)):
        find_leaks(cohort := link_duplicates(cohort))
    run = Run(jax.random.key(0), Mesh(np.array(jax.local_devices()), ("data",)))
    untrained = mock.patch.object(loop, "train")
    with stage(results, "views and wide path", len(cohort)), untrained as train:
        cdaa.fit(cohort, config, run)
    return train.call_args.args


def step_ms(learner, rows, constants, settings, run):
    """For each sample, in each block of steps but the first."""
    times = []
    run = replace(run, log=lambda _: times.append(time.perf_counter()))
    loop.train(learner, rows, None, constants, settings, run)
    return 1e3 * np.diff(times) / (BLOCK * settings.batch)


def measure(table, size):
    config = load_config("cdaa", {"data.table": table, "data.aligned": True})
    cohort, _ = inputs.read_cohorts(config, classify)
    place, results = np.arange(len(cohort)), {}
    through(cohort.take(place >= len(cohort) - WARM_UP), config, {})
    learner, rows, _, constants, settings, run = through(cohort.take(place < size), config, results)

    settings = replace(settings, steps=BLOCK * (BLOCKS + 1), evaluate_every=BLOCK)
    few = np.arange(4 * settings.batch)  # the same step, with nothing to load
    kinds = {
        RESIDENT: (Rows.of(rows.read(few), rows.people[few]), settings),
        STREAMED: (rows, replace(settings, memory_mb=0)),
    }
    times, peaks = {name: [] for name in kinds}, {}
    for turn in range(ROUNDS):  # by turns, so that a busy machine slows both
        for name, (own, how) in kinds.items():
            peak_mb()
            own_run = replace(run, key=jax.random.key(turn))
            times[name] += list(step_ms(learner, own, constants, how, own_run))
            peaks[name] = peak_mb()
    return results | {name: {"ms": np.median(times[name]), "MB": peaks[name]} for name in kinds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--voxel-mm", type=float, default=4.0)
    parser.add_argument("--table", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.table:
        print(json.dumps(measure(given.table, *given.sizes)))
        return
    people = round(0.63 * (max(given.sizes) + WARM_UP)) + 30  # most have more than one visit
    folder = cache_folder() / "simulated" / f"streaming-{people}-{given.voxel_mm:g}"
    table, results = simulate_cohort(folder, people=people, voxel_mm=given.voxel_mm), {}
    for size in given.sizes:
        with tempfile.TemporaryDirectory(dir=cache_folder()) as cache:
            command = [sys.executable, __file__, f"--table={table}", f"--sizes={size}"]
            output = subprocess.check_output(command, env=os.environ | {"NEUROJAX_CACHE": cache})
        results[size] = pd.DataFrame(json.loads(output)).T
    table = pd.concat(results, axis=1).swaplevel(axis=1)[["ms", "MB"]]
    print("Milliseconds for each scan or sample, and peak memory", table.round(2), sep="\n")
    for size in given.sizes:
        delay = table["ms", size][STREAMED] / table["ms", size][RESIDENT] - 1
        print(f"With {size:,} scans, streaming changes the step's time by {delay:+.1%}")


if __name__ == "__main__":
    main()
