"""How often the intervals and tests are right in simulation.

python benchmarks/accuracy/evidence.py
"""

import numpy as np
from scipy.special import ndtr

from neurojax.evaluation import metrics, paired
from neurojax.evaluation.bootstrap import Bootstrap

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


if __name__ == "__main__":
    rates()
