"""The TADPOLE challenge's submission columns, and its metrics beyond mAUC and MAE."""

import numpy as np

from neurojax.evaluation import metrics as m
from neurojax.evaluation.metrics import Labels, Score, Values

MONTHS = 60
CLASSES = ("CN", "MCI", "AD")
SCORES = ("ADAS13", "Ventricles_ICV")
PROBABILITIES = [f"{name} relative probability" for name in CLASSES]
FORECASTS = {name: [name, f"{name} 50% CI lower", f"{name} 50% CI upper"] for name in SCORES}
SUBMISSION = [
    "RID", "Forecast Month", "Forecast Date", *PROBABILITIES,
    *(column for columns in FORECASTS.values() for column in columns),
]  # fmt: skip


def bca(labels: Labels, called: Labels, classes: int) -> Score:
    """The mean over classes of (sensitivity + specificity) / 2, an undefined term counting 0.5."""
    if not len(labels):
        return m.undefined(0)
    terms = [
        m.share(side(called, k), side(labels, k))
        for k in range(classes)
        for side in (np.equal, np.not_equal)
    ]
    return m.joined(terms, lambda *values: np.nan_to_num(values, nan=0.5).mean(axis=0))


def wes(truth: Values, predicted: Values, lower: Values, upper: Values) -> Score:
    """The mean absolute error, weighted by one over the width of the 50% interval."""
    width = upper - lower
    return m.mean(np.abs(predicted - truth), 1 / np.where(width > 0, width, np.inf))


def cpa(truth: Values, lower: Values, upper: Values) -> Score:
    """How far the share of truths strictly inside the 50% interval is from a half."""
    inside = m.mean((lower < truth) & (truth < upper), ~np.isnan(truth + lower + upper))
    return m.joined([inside], lambda share: np.abs(share - 0.5))
