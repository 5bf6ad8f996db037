"""Slices: recovering people, the screener's features, and a ShuffleNet step beside PyTorch's.

    python benchmarks/slices.py people ../shared/data/dementia_slices
    python benchmarks/slices.py features ../shared/data/dementia_slices
    python benchmarks/slices.py accuracy ../shared/data/dementia_slices screener 10 20 30
    python benchmarks/slices.py step

`step` needs PyTorch in benchmarks/.peers/torch:

    python -m venv benchmarks/.peers/torch && benchmarks/.peers/torch/bin/pip install torch==2.13.0
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent
SAME_ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


def people(data):
    from sklearn.metrics import adjusted_rand_score

    from neurojax.cohort.read import read_cohort
    from neurojax.cohort.splits import assign_folds

    table = pd.read_csv(Path(data) / "cohort.csv")
    for count in (1600, 6400):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["NEUROJAX_CACHE"], truth = f"{scratch}/cache", {}
            for name, row in enumerate(table[:count].sample(frac=1, random_state=0).itertuples()):
                copy = Path(scratch, Path(row.image).parent, f"{name}.jpg")
                copy.parent.mkdir(parents=True, exist_ok=True)
                truth[str(shutil.copyfile(Path(data, row.image), copy))] = row.subject
            start = time.perf_counter()
            cohort = read_cohort(f"{scratch}/images")
            seconds, person = time.perf_counter() - start, cohort.rows["image"].map(truth)
        parted = (pd.Series(assign_folds(cohort)).groupby(person).nunique() > 1).sum()
        rand = adjusted_rand_score(person, cohort.rows["subject"])
        print(f"{count} pictures: {seconds:.1f} s, adjusted Rand {rand:.3f}, {parted} in two folds")


def features(data):
    from neurojax.features.slices import slice_features
    from neurojax.imaging.channels import normalised
    from neurojax.imaging.grid import resized
    from neurojax.io.scans import read_scan

    plain = runpy.run_path(str(HERE / "slices_skimage.py"))["features"]
    files = pd.read_csv(Path(data) / "cohort.csv")["image"][::64]
    scans = (normalised(read_scan(Path(data, file)).data, "image") for file in files)
    slices = [np.float16(resized(scan[..., 0], (128, 128))) for scan in scans]

    def ours():
        return np.vstack([slice_features(one[None]) for one in slices])

    cold = timeit.timeit(ours, number=1)
    warm = min(timeit.repeat(ours, number=1, repeat=3))
    start = time.perf_counter()
    expected = np.stack([plain(one) for one in slices])
    peer = time.perf_counter() - start
    gap = np.max(np.abs(ours() - expected) / (1 + np.abs(expected)))
    print(f"{len(slices)} slices: {warm:.3f} s ({cold:.2f} s cold); scikit-image {peer:.2f} s")
    print(f"{peer / warm:.0f} times as fast; values differ by at most {gap:.1e}")


def accuracy(data, recipe, *seeds):
    """A study's held-out AUC of patients against controls, without its baselines and report."""
    from neurojax.training.process import tune_process

    tune_process()
    import jax
    from sklearn.metrics import roc_auc_score

    from neurojax.cohort.images import with_shards
    from neurojax.cohort.read import read_cohort
    from neurojax.cohort.splits import assign_folds
    from neurojax.records import Run
    from neurojax.study.configs import load_config
    from neurojax.study.fitting import cross_fit, held_out_predictions, inner_held_out

    cohort = with_shards(read_cohort(f"{data}/images"), ["image"])
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("data",))
    for seed in map(int, seeds):
        config, fold, tables = load_config(recipe), assign_folds(cohort, seed=seed), []
        for k in range(config.split.folds):
            train, run = (
                cohort.take(fold != k),
                Run(jax.random.fold_in(jax.random.key(seed), k + 1), mesh),
            )
            model = cross_fit(config.method, train, inner_held_out(train, config, run), config, run)
            tables.append(held_out_predictions(model, cohort.take(fold == k))[0])
        well = pd.concat(tables).groupby(["label", "subject"])["p_NonDemented"].mean().reset_index()
        area = roc_auc_score(well["label"] == "NonDemented", well["p_NonDemented"])
        print(f"{recipe}, seed {seed}: {area:.4f}", flush=True)


def step():
    """The product's step, with the augmentation, clipping and averaging that the peer lacks."""
    import jax

    from neurojax.imaging.augment import Augmentation
    from neurojax.methods.slice_cnn import Learner
    from neurojax.models.slice_nets import SliceNet
    from neurojax.study.configs import load_config
    from neurojax.training import loop
    from neurojax.training.process import tune_process

    tune_process()
    config, key = load_config("slice_cnn"), jax.random.key(0)
    learner = Learner(SliceNet("shufflenet", False, 4), Augmentation(**config.augment))
    x = np.random.default_rng(0).random((32, 1, 128, 128)).astype(np.float16)
    batch = {"x": x, "label": np.arange(32)[:, None] % 4, "weight": np.ones((32, 1))}
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("data",))
    rest = batch, {"shares": np.full(4, 0.25)}, loop.Settings().rates
    rest = jax.device_put(rest, loop.replicated(mesh))
    fit, seconds, start = None, [], time.perf_counter()
    for _ in range(41):
        fit = fit or loop.start(learner, key, *rest, mesh)
        fit = jax.block_until_ready(loop.step(learner, fit, *rest, key))[0]
        seconds.append(time.perf_counter() - start)
        start = time.perf_counter()
    count = sum(leaf.size for leaf in jax.tree.leaves(fit.params))
    print(f"neurojax: {1e3 * np.median(seconds):.0f} ms, first {seconds[0]:.1f} s, {count} weights")
    peer = [HERE / ".peers/torch/bin/python", HERE / "slices_torch.py"]
    subprocess.run(peer, env=os.environ | SAME_ALLOCATOR, check=True)


if __name__ == "__main__":
    {f.__name__: f for f in (people, features, accuracy, step)}[sys.argv[1]](*sys.argv[2:])
