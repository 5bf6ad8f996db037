"""Forecasting the next visit from a history's summary, with any classifier and regressor."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from neurojax.cohort.cohort import Cohort
from neurojax.methods.parts import histories
from neurojax.records import Model, Predictions
from neurojax.tasks.forecast_rule import quantile_levels

Matrix = Float[np.ndarray, "rows columns"]
Fit = Callable[[Matrix, np.ndarray], Model]
Apply = Callable[[Model, Matrix], Matrix]


def fit(train: Cohort, coverage: float, classifier: Fit, regressor: Fit, apply: Apply) -> Model:
    """Each score's model is of its change on the normal scale, and its errors give intervals."""
    scales = histories.fit_scales(train)
    batch = histories.examples(scales, train, window=1, ahead=1)
    inputs, label, classes = _inputs(batch), batch["label"][:, 0], scales["classes"]
    # An average history for each class, and one with no change, keep every fit possible.
    average = inputs.mean(axis=0, keepdims=True).repeat(classes, axis=0)
    known = label.any(axis=1)
    labels = np.append(label[known].argmax(axis=1), np.arange(classes))
    scores, errors = [], np.zeros((len(scales["scores"]), len(quantile_levels(coverage))))
    for score, change in enumerate(batch["change"][:, 0].T):
        seen = ~np.isnan(change)
        rows, changes = np.vstack([inputs[seen], average]), np.append(change[seen], [0] * classes)
        scores.append(regressor(rows, changes))
        errors[score] = np.quantile(
            changes - apply(scores[-1], rows)[:, 0], quantile_levels(coverage)
        )
    return {
        "scales": scales,
        "classes": classifier(np.vstack([inputs[known], average]), labels),
        "scores": scores,
        "errors": errors.T,
    }


def predict(model: Model, questions: Cohort, apply: Apply) -> Predictions:
    scales = model["scales"]
    batch = histories.inputs(scales, histories.read(scales, questions), window=1)
    inputs = _inputs(batch)
    change = np.hstack([inputs[:, :0], *(apply(each, inputs) for each in model["scores"])])
    moves = batch["spread"][:, None] * (change[:, None] + model["errors"])
    values = histories.score_values(scales, batch["anchor"][:, None] + moves)
    return Predictions(softmax(apply(model["classes"], inputs), axis=1), values)


def _inputs(batch: histories.Arrays) -> Matrix:
    """The class is scaled up so that a ridge penalty hardly shrinks it."""
    years = batch["horizon"]
    return np.hstack(
        [batch["summary"], 3 * batch["state"], years / 4, np.log(years + 0.25)], dtype=float
    )
