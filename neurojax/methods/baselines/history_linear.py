"""Forecast baseline: logistic and ridge regression on a summary of the history."""

import numpy as np
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.methods.parts import summary_models
from neurojax.methods.parts.summary_models import Matrix
from neurojax.methods.parts.tuning import as_linear, logits
from neurojax.records import Model, Predictions, Run

TASK = "forecast"
PENALTY = 10.0  # on inputs of about unit spread


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    return summary_models.fit(train, config.evidence.coverage, _logistic, _ridge, _apply)


def predict(model: Model, rows: Cohort) -> Predictions:
    return summary_models.predict(model, rows, _apply)


def _logistic(inputs: Matrix, labels: np.ndarray) -> Model:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(alpha=PENALTY, max_iter=1000).fit(inputs, labels)
    return {"linear": as_linear(fitted, len(fitted.classes_))}


def _ridge(inputs: Matrix, values: np.ndarray) -> Model:
    from sklearn.linear_model import Ridge

    fitted = Ridge(PENALTY).fit(inputs, values)
    return {"linear": np.append(fitted.coef_, fitted.intercept_)[:, None]}


def _apply(model: Model, inputs: Matrix) -> Matrix:
    return logits(model["linear"], inputs)
