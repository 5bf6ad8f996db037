"""Each feature as Python calls it. Imports are inside the jobs, since a cold run counts them."""

import sys
from pathlib import Path

import numpy as np

from speed.worker import shared_out

# Results that a process remembers, which a warm call must work out again.
MEMORIES = {
    "neurojax.features.regions_measures": "_cached",
    "neurojax.methods.baselines.atlas": "_find",
}


def _tune(**options):
    from neurojax.training.process import tune_process

    tune_process(**options)


def read_table(table, features=""):
    from neurojax.cohort.read import read_cohort

    return lambda: read_cohort(table, features=features)


def read_scans():
    from neurojax.io.scans import read_scan

    files = sorted(Path("inputs").glob("*.nii.gz"))
    return lambda: {"last": [np.array(read_scan(file).data[9, 9]) for file in files]}


def study(recipe, changes):
    from neurojax import load_config

    config = load_config(recipe, changes)
    _tune(large_steps=config.data.channels != "none")
    from neurojax import run_study

    def work():
        for module in MEMORIES.keys() & sys.modules.keys():
            getattr(sys.modules[module], MEMORIES[module]).cache_clear()
        run_study(config, "out")

    return work


def predict(given, **options):
    _tune()
    from neurojax import SavedModel

    model = SavedModel.load("inputs/model")
    given = sorted(Path(given).iterdir()) if Path(given).is_dir() else given
    return lambda: model.predict(given, **options)


def preprocess():
    _tune()
    from neurojax.commands.preprocess import preprocess

    return lambda: preprocess(["inputs/scans"], Path("out"))


def radiomics(regions, **options):
    from neurojax.features.radiomics import Settings, extract

    with np.load("inputs/head.npz") as head:
        arrays = head["image"], head["labels"], head["spacing"].tolist()
    settings = Settings(like_pyradiomics=True, **options)

    def work():
        table = extract(*arrays, settings, regions).table
        return dict(zip(table, table.to_numpy(float).T, strict=True))

    return work


def combat(prior):
    import pandas as pd

    from neurojax.features.combat import apply_combat, fit_combat

    values, people = np.load("inputs/by_row.npy"), pd.read_csv("inputs/people.csv")
    given = values, people["site"], people[["age", "sex"]].to_numpy()
    return lambda: {"first": apply_combat(fit_combat(*given, prior=prior), *given)[:50]}


def interval():
    from neurojax.evaluation.bootstrap import Bootstrap
    from neurojax.evaluation.metrics import auc

    with np.load("inputs/scores.npz") as arrays:
        ill, scores = arrays["ill"], arrays["scores"]
    people = np.arange(len(ill))
    return lambda: {
        "ends": Bootstrap(people, 2000, 0).estimate(auc(ill, scores), people).interval()
    }


def evidence(people):
    """Every metric, interval and paired test of four methods."""
    import pandas as pd
    from scipy.special import expit

    from neurojax.cohort.cohort import Cohort
    from neurojax.tasks import classify
    from neurojax.tasks.task import Targets

    rng, tables = np.random.default_rng(people), {}
    choices = {"label": ["CN", "AD"], "sex": ["F", "M"], "site": list("abcdef")}
    rows = pd.DataFrame({name: rng.choice(values, people) for name, values in choices.items()})
    rows = rows.assign(subject=rows.index.astype(str), visit="", age=rng.uniform(55, 90, people))
    cohort = Cohort(rows, rows[[]], ("CN", "AD"))
    for name in ("method", "demographics", "linear", "trees"):
        chance = expit(rng.normal(size=people) + cohort.labels - 0.5)
        table = classify.answers(cohort).assign(p_CN=1 - chance, p_AD=chance)
        tables[name] = classify.decide(classify.calibrate(table, cohort.classes, Targets()), table)
    return lambda: classify.evaluate(tables, cohort, Targets(), 0)


def table_leaks():
    from neurojax.evaluation.duplicates import link_duplicates
    from neurojax.evaluation.leaks import find_leaks

    cohort = read_table("inputs/cohort.csv", "m_*")()
    return lambda: (find_leaks(cohort), link_duplicates(cohort))


def scan_leaks(count):
    """Fingerprints of noise volumes, and the search among them for copies."""
    from neurojax.evaluation.fingerprints import fingerprint, matching_pairs

    noise = np.random.default_rng(count).random((44 + count, 52, 44), np.float32)

    def work():
        prints = np.stack([fingerprint(noise[start : start + 44]) for start in range(count)])
        return matching_pairs(prints, np.arange(count))

    return work


def slice_features():
    from neurojax.features.slices import slice_features

    slices = np.load("inputs/slices.npy")
    return lambda: {"features": np.vstack([slice_features(one[None]) for one in slices])}


def log_mel():
    from neurojax.features.logmel import log_mel

    recordings, each = np.load("inputs/recordings.npy"), shared_out(log_mel, "threads")
    return lambda: {"first": each(recordings)[0]}


def report():
    from neurojax.report import write_report

    return lambda: write_report(Path("inputs/study"))
