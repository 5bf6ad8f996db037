"""CDAA's training beside MONAI's VarAutoEncoder.

    python3 -m venv benchmarks/.peers/torch
    benchmarks/.peers/torch/bin/pip install torch==2.13.0 monai
    python benchmarks/cdaa.py step [SETTING ...]
    python benchmarks/cdaa.py race OASIS_SLAB/cohort.csv

A SETTING joins any of channels_last, bfloat16 and compiled with "+".
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # compilation is part of what is timed

import jax
import numpy as np
from jax.sharding import Mesh

from neurojax.cohort.splits import hold_out
from neurojax.imaging.augment import Augmentation
from neurojax.methods import cdaa
from neurojax.methods.cdaa_inputs import volume_reader
from neurojax.methods.cdaa_loss import Cdaa
from neurojax.models.neurofact import NeuroFactNet
from neurojax.records import Run
from neurojax.study import inputs
from neurojax.study.configs import load_config
from neurojax.tasks import classify
from neurojax.training import loop
from neurojax.training.batches import Rows
from neurojax.training.process import tune_process

HERE = Path(__file__).parent
SHAPE, BATCH = (64, 80, 64), 8
CHANNELS = [12, 24, 48, 96]  # about as many parameters as the default NeuroFact-Net has
SETTINGS = ["plain", "channels_last", "bfloat16", "channels_last+bfloat16"]
# The peer's allocator gets the same settings as ours.
MALLOC = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}


def monai(name, **arguments):
    command = [
        HERE / ".peers/torch/bin/python",
        HERE / "cdaa_monai.py",
        name,
        json.dumps(arguments),
    ]
    output = subprocess.run(command, env=os.environ | MALLOC, check=True, stdout=subprocess.PIPE)
    return json.loads(output.stdout)


def new_run(**others):
    return Run(jax.random.key(0), Mesh(np.array(jax.devices()), ("data",)), **others)


def our_step():
    """Through the training loop, with every term, augmentation and weight averaging."""
    config, rng, count = load_config("cdaa"), np.random.default_rng(0), 32
    place, ones = np.arange(count, dtype=np.int32), np.ones(count, np.float32)
    rows = {
        "x": rng.random((count, *SHAPE, 1)).astype(np.float16),
        "scores": rng.normal(size=(count, 4)).astype(np.float32),
        "label": place // 2 % 2,
        "stratum": place // 4 % 2,
        "person": place // 2,
        "age": ones,
        "years": ones * (place % 2),
        "weight": ones,
    }
    constants = {"mean": np.full((*SHAPE, 1), 0.5, np.float32), "scale": ones[:1], "trust": ones[0]}
    constants["weights"] = jax.tree.map(np.float32, config.loss.to_dict())
    learner = Cdaa(NeuroFactNet((*SHAPE, 1), 2, 6), Augmentation(**config.augment))
    times = [time.perf_counter()]
    run = new_run(log=lambda _: times.append(time.perf_counter()))
    settings = loop.Settings(steps=80, batch=BATCH, evaluate_every=10)
    trained = loop.train(learner, Rows.of(rows, rows["person"]), None, constants, settings, run)
    parameters = sum(leaf.size for leaf in jax.tree.leaves(trained.params))
    first, *rest = np.diff(times)
    return {"parameters": parameters, "first": first, "step": np.median(rest) / 10}


def step(*settings):
    results = {"neurojax": our_step()}
    for setting in settings or SETTINGS:
        arguments = {"shape": SHAPE, "batch": BATCH, "channels": CHANNELS, "setting": setting}
        results[f"MONAI {setting}"] = monai("throughput", **arguments)
    for name, result in results.items():
        print(
            f"{name:40} {result['parameters']:>9,} parameters, cold {result['first']:5.1f} s, "
            f"{BATCH / result['step']:6.1f} samples/s, "
            f"{result['step'] / results['neurojax']['step']:.1f}x our time"
        )


def race(table, setting="channels_last+bfloat16", rate=1e-3, limit=40):
    """Error is in units of the training variance: the mean scan scores about 1."""
    config = load_config("cdaa", {"data.table": table, "data.aligned": True})
    cohort, _ = inputs.read_cohorts(config, classify)
    cohort = inputs.with_images(cohort, inputs.scan_recipe(cohort, config))
    out = hold_out(cohort, 0.2, seed=0)
    train, test = cohort.take(~out), cohort.take(out)
    start = time.perf_counter()
    model = cdaa.fit(train, config, new_run())
    cold, start = time.perf_counter() - start, time.perf_counter()
    cdaa.fit(train, config, new_run())
    warm = time.perf_counter() - start

    mean, scale = model["constants"]["mean"], model["constants"]["scale"]
    scans = {
        name: (volume_reader(model, rows)(np.arange(len(rows))) - mean) / scale
        for name, rows in {"train": train, "test": test}.items()
    }
    codes = cdaa.predict(model, test).codes
    error = np.mean(
        (cdaa.effect(model, codes["age"], codes["disease"]) / scale - scans["test"]) ** 2
    )
    print(f"The mean scan: {np.mean(scans['test'] ** 2):.3f}")
    print(f"neurojax: {error:.3f} in {cold:.1f} s cold, {warm:.1f} s once compiled")
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := f"{folder}/scans.npz", **scans)
        options = {"setting": setting, "rate": float(rate), "limit": float(limit)}
        curve = monai("race", file=file, channels=CHANNELS[:3], **options)
    reached = next((f"{seconds:.1f} s" for seconds, own in curve if own <= error), "never")
    best = min(curve, key=lambda point: point[1])
    print(f"MONAI: reaches that in {reached}; its best is {best[1]:.3f}, at {best[0]:.1f} s")


if __name__ == "__main__":
    tune_process()
    {"step": step, "race": race}[sys.argv[1]](*sys.argv[2:])
