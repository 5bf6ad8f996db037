"""How often the intervals and tests are right in simulation, and how long scoring takes.

python benchmarks/evidence.py rates
python benchmarks/evidence.py speed
"""

import resource
import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from neurojax.cohort.cohort import Cohort
from neurojax.evaluation import metrics, paired
from neurojax.evaluation.bootstrap import Bootstrap
from neurojax.tasks import classify
from neurojax.tasks.task import Targets

STUDIES = 2000
COHORTS = [(40, 0.5, 1), (40, 0.5, 2.2), (200, 0.5, 1), (200, 0.1, 1.8), (200, 0.5, 2.5)]


def rates():
    """Scores are normal, `gap` apart for patients, so each true value is known."""
    print("people, share ill, AUC | AUC, balanced accuracy, sensitivity | DeLong, bootstrap")
    for count, share, gap in COHORTS:
        rng, people, outcomes = np.random.default_rng(10), np.arange(count), []
        bootstrap, truths = Bootstrap(people, 2000, 10), ndtr(gap / np.array([2**0.5, 2, 2]))
        for _ in range(STUDIES):
            ill = rng.random(count) < share
            ours, theirs = rng.normal(size=(2, count)) + gap * ill
            scores = [
                metrics.auc(ill, ours),
                metrics.balanced_accuracy(ill, ours > gap / 2),
                metrics.share(ours > gap / 2, ill),
                metrics.auc(ill, theirs),
            ]
            *own, rival = (bootstrap.estimate(score, people) for score in scores)
            low, high = np.transpose([estimate.interval() for estimate in own])
            tests = paired.delong(ill, ours, theirs), paired.paired_bootstrap(own[0], rival)
            outcomes.append([*(low <= truths) & (truths <= high), *(t.p < 0.05 for t in tests)])
        print(count, share, truths[0].round(2), np.mean(outcomes, axis=0).round(3))


def speed():
    """All of `evaluate` for four methods; and scipy's bootstrap of one AUC from scikit-learn."""
    from scipy.stats import bootstrap
    from sklearn.metrics import roc_auc_score

    for count in (500, 100_000):
        rng = np.random.default_rng(10)
        choices = {"label": ["CN", "AD"], "sex": ["F", "M"], "site": list("abcde")}
        rows = pd.DataFrame({name: rng.choice(values, count) for name, values in choices.items()})
        rows = rows.assign(subject=rows.index.astype(str), visit="", age=rng.uniform(55, 90, count))
        cohort, tables = Cohort(rows, rows[[]], ("CN", "AD")), {}
        for name in ("method", "demographics", "linear", "trees"):
            chance = expit(rng.normal(size=count) + cohort.labels - 0.5)
            table = classify.answers(cohort).assign(p_CN=1 - chance, p_AD=chance)
            rule = classify.calibrate(table, cohort.classes, Targets())
            tables[name] = classify.decide(rule, table)
        for state in ("cold", "warm"):
            start = time.perf_counter()
            evidence = classify.evaluate(tables, cohort, Targets(), 10)
            print(f"{count} people, {state}: {time.perf_counter() - start:.2f} s")
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{sum(map(len, evidence.metrics.values()))} intervals, {megabytes:.0f} MB at most")
        if count == 500:
            start, pair = time.perf_counter(), (cohort.labels, chance)
            bootstrap(pair, roc_auc_score, n_resamples=2000, paired=True, vectorized=False)
            print(f"scipy and scikit-learn, one interval: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    {"rates": rates, "speed": speed}[sys.argv[1]]()
