"""The time for CDAA and MONAI's VarAutoEncoder to reach one held-out reconstruction error.

    python benchmarks/race.py OASIS_SLAB/cohort.csv

Error is in units of the training variance, so the mean scan scores about 1.
"""

# ruff: noqa: E402
import os

from neurojax import load_config, tune_process

os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # compilation is part of what is timed
tune_process()

import sys
import time

import jax
import numpy as np
from peers import SAME_ALLOCATOR
from speed import harness

from neurojax.cohort.splits import hold_out
from neurojax.methods import cdaa
from neurojax.methods.cdaa_inputs import volume_reader
from neurojax.records import Run
from neurojax.study import inputs
from neurojax.tasks import classify
from neurojax.training.hosts import local_mesh

SETTINGS = "channels_last", "channels_last+bfloat16"  # which is faster depends on the processor
RATES, LIMIT_SECONDS = (1e-3, 3e-3), 40


def ours(table):
    """The error that a default member ends with, and the scans as it saw them."""
    config = load_config("cdaa", {"data.table": table, "data.aligned": True})
    cohort, _ = inputs.read_cohorts(config, classify)
    cohort = inputs.with_images(cohort, inputs.scan_recipe(cohort, config))
    out = hold_out(cohort, 0.2, seed=0)
    parts, times = {"train": cohort.take(~out), "test": cohort.take(out)}, [time.perf_counter()]
    for _ in range(2):
        model = cdaa.fit(parts["train"], config, Run(jax.random.key(0), local_mesh()))
        times.append(time.perf_counter())
    mean, scale = model["constants"]["mean"], model["constants"]["scale"]
    scans = {
        name: (volume_reader(model, rows)(np.arange(len(rows))) - mean) / scale
        for name, rows in parts.items()
    }
    codes = cdaa.predict(model, parts["test"]).codes
    drawn = cdaa.effect(model, codes["age"], codes["disease"]) / scale
    error, (cold, warm) = np.mean((drawn - scans["test"]) ** 2), np.diff(times)
    print(f"The mean scan: {np.mean(scans['test'] ** 2):.3f}")
    print(f"neurojax: {error:.3f} in {cold:.1f} s cold, {warm:.1f} s once compiled", flush=True)
    return error, scans


def pace(setting):
    job = harness.job("peers.monai:throughput", shape=[32] * 3, batch=4, block=1, setting=setting)
    return harness.fresh(job, "monai", SAME_ALLOCATOR)["samples_per_second"]


def race(table):
    (error, scans), setting = ours(table), max(SETTINGS, key=pace)
    with harness.scratch() as folder:
        np.savez(folder / "scans.npz", **scans)
        for rate in RATES:
            job = harness.job("peers.monai:race", setting=setting, rate=rate, limit=LIMIT_SECONDS)
            harness.work(job, folder, 1, "monai", SAME_ALLOCATOR)
            curve = harness.values(folder)["curve"]
            reached = next((f"in {at:.1f} s" for at, own in curve if own <= error), "never")
            at, best = curve[curve[:, 1].argmin()]
            print(f"MONAI at {rate}: reaches that {reached}; its best is {best:.3f}, at {at:.1f} s")


if __name__ == "__main__":
    race(*sys.argv[1:])
