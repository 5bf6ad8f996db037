"""Slices: how well people are recovered under scrambled names, and a config's held-out AUC.

python benchmarks/accuracy/slices.py people SLICES    SLICES holds images/ and cohort.csv
python benchmarks/accuracy/slices.py accuracy SLICES screener 10 20 30
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd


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
            cohort = read_cohort(f"{scratch}/images")
            person = cohort.rows["image"].map(truth)
        parted = (pd.Series(assign_folds(cohort)).groupby(person).nunique() > 1).sum()
        rand = adjusted_rand_score(person, cohort.rows["subject"])
        print(f"{count} pictures: adjusted Rand {rand:.3f}, {parted} in two folds")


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


if __name__ == "__main__":
    {f.__name__: f for f in (people, accuracy)}[sys.argv[1]](*sys.argv[2:])
