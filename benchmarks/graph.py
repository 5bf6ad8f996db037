"""The graph model's memory and time on a large simulated cohort: python benchmarks/graph.py"""

import resource
import sys
import time

import jax
import numpy as np
import pandas as pd
from jax.sharding import Mesh

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.simulate_multimodal import draw_people
from neurojax.evaluation.metrics import auc
from neurojax.methods import graph
from neurojax.records import Run
from neurojax.study.configs import load_config

WIDTH, NEW_PEOPLE = 32, 1000


def simulate(people):
    """Each of three modalities is 32 noisy measures of its cause, and 30% of each is missing."""
    rng, names = np.random.default_rng(10), ["image", "genetic", "clinical"]
    rows, causes = draw_people(people, "alzheimer", names, 1.5, rng)
    has, blocks = rng.random((3, people)) >= 0.3, {}
    for name, there in zip(names, has, strict=True):
        values = np.outer(causes[name], rng.normal(size=WIDTH)) + rng.normal(size=(people, WIDTH))
        values[~there] = np.nan
        blocks[name] = pd.DataFrame(values).add_suffix(f" [{name}]")
    rows["record_dwi"] = np.where(has[0], rows.index, -1)
    measures = blocks["genetic"].join(blocks["clinical"])
    return Cohort(rows, measures, ("CN", "AD"), blocks={"dwi": blocks["image"]})


if __name__ == "__main__":
    people = int(sys.argv[1]) if sys.argv[1:] else 50_000
    cohort = simulate(people + NEW_PEOPLE)
    train, new = cohort.take(cohort.rows.index < people), cohort.take(cohort.rows.index >= people)
    run = Run(jax.random.key(10), Mesh(np.array(jax.devices()), ("data",)))
    start = time.process_time()
    model = graph.fit(train, load_config("graph"), run)
    fitted = time.process_time()
    risk = graph.predict(model, new).probabilities[:, 1]
    print(f"Fit to {people:,}: {fitted - start:.1f} CPU s")
    print(f"Predict {NEW_PEOPLE:,}: {time.process_time() - fitted:.1f} CPU s")
    print(f"AUC: {auc(new.labels == 1, risk, new.labels == 0).value:.3f}")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
