"""Baseline: ridge regression on the principal components of each slice's fixed features."""

from dataclasses import asdict

import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.slices import Cutting, as_slices
from neurojax.cohort.splits import inner_parts
from neurojax.evaluation.calibration import person_weights
from neurojax.methods.parts.slice_components import components, features_of, fit_pca
from neurojax.methods.parts.slice_results import by_scan, sliced
from neurojax.records import Model, Predictions, Run
from neurojax.training.loop import seed_of
from neurojax.training.ridge import PLAIN, fit_ridge
from neurojax.training.wide import PARTS, one_hot

TASK = "classify"
COMPONENTS = 120


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    cutting, seed = Cutting(**config.get("slices", {})), seed_of(run.key)
    slices = as_slices(train.take(train.labels >= 0), cutting)
    features = features_of(slices)
    pca = fit_pca(features, COMPONENTS, seed)
    ridge = fit_ridge(
        np.asarray(components(pca, features), np.float32),
        one_hot(slices.labels, len(train.classes)),
        person_weights(slices.rows["subject"]),
        inner_parts(slices, PARTS, seed),
        PLAIN,
    )
    return {"cutting": asdict(cutting), "pca": pca, "slopes": ridge.slopes, "at_0": ridge.intercept}


def predict(model: Model, rows: Cohort) -> Predictions:
    inputs = components(model["pca"], features_of(sliced(model, rows)))
    scores = inputs @ model["slopes"] + model["at_0"]
    return by_scan(softmax(scores.shape[1] * scores, axis=1), rows)
