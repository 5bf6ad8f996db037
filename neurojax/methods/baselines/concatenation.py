"""Baseline: one linear model on every modality's inputs side by side, with means for blanks."""

from collections.abc import Iterator

import numpy as np
from ml_collections import ConfigDict
from scipy.special import softmax

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import RECORDS, modality
from neurojax.cohort.splits import inner_parts
from neurojax.evaluation.calibration import person_weights
from neurojax.methods.parts.encoders import fit_encoders
from neurojax.records import Model, Predictions, Run
from neurojax.training import wide
from neurojax.training.loop import seed_of
from neurojax.training.ridge import FOCUSED, SPARSE, fit_ridge

TASK = "classify"
READS = RECORDS
ROWS_AT_ONCE = 256


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    seed = seed_of(run.key)
    fitted = fit_encoders(train, seed)[0]
    pairs = zip(fitted["names"], fitted["encoders"], strict=True)
    scalers = {name: encoder["wide"]["scaler"] for name, encoder in pairs if encoder}
    width = sum(len(scaler["kept"]) for scaler in scalers.values())
    train = train.take(train.labels >= 0)
    train = train.take(wide.sample_people(train, width, seed))
    x, y = np.concatenate(list(_joined(scalers, train))), np.eye(len(train.classes))[train.labels]
    experts = FOCUSED if {"image", "pet"} & set(scalers) else SPARSE  # as the encoders choose
    weights = person_weights(train.rows["subject"])
    ridge = fit_ridge(x, y, weights, inner_parts(train, wide.PARTS, seed), experts)
    return {"scalers": scalers, "slopes": np.float64(ridge.slopes), "at_0": ridge.intercept}


def predict(model: Model, rows: Cohort) -> Predictions:
    scores = np.concatenate([x @ model["slopes"] for x in _joined(model["scalers"], rows)])
    return Predictions(softmax(len(rows.classes) * (scores + model["at_0"]), axis=1))


def _joined(scalers: dict[str, Model], cohort: Cohort) -> Iterator[np.ndarray]:
    chunk = np.arange(len(cohort)) // ROWS_AT_ONCE
    for rows in (cohort.take(chunk == each) for each in np.unique(chunk)):
        blocks = []
        for name, scaler in scalers.items():
            has, own = modality(rows, name)
            blocks.append(np.zeros((len(rows), len(scaler["kept"])), np.float32))
            if has.any():
                blocks[-1][has] = np.concatenate(list(wide.standardised(scaler, own)))
        yield np.hstack(blocks)
