"""Baseline: ridge regression on tissue maps and measures, for the class and for age."""

from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax

from neurojax.cohort.cohort import Cohort
from neurojax.records import Model, Predictions, Run
from neurojax.training.loop import seed_of
from neurojax.training.ridge import PLAIN
from neurojax.training.wide import Target, fit_wide, one_hot, wide_scores

TASK = "classify"


def fit(train: Cohort, config: ConfigDict, run: Run, powers: Sequence[int] = PLAIN) -> Model:
    targets = {
        "class": Target(one_hot(train.labels, len(train.classes)), powers),
        "age": Target(train.rows[["age"]].to_numpy(float), powers, bends=powers != PLAIN),
    }
    return fit_wide(train, targets, seed_of(run.key), nudge=powers != PLAIN)[0]


def predict(model: Model, rows: Cohort) -> Predictions:
    scores = wide_scores(model, rows)
    # With this gain, the softmax has the least-squares fit's slope where the classes are even.
    probabilities = softmax(scores["class"].shape[1] * scores["class"], axis=1)
    values = {"age_predicted": np.ravel(scores["age"])} if "age" in scores else {}
    return Predictions(probabilities, values)
