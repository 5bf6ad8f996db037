"""Forecast baseline: logistic and ridge regression on a summary of the history."""

import numpy as np
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.methods.parts import summary_models
from neurojax.methods.parts.summary_models import Matrix
from neurojax.records import Model, Predictions, Run

TASK = "forecast"
PENALTY = 10.0  # on inputs of about unit spread


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    return summary_models.fit(train, config.evidence.coverage, _logistic, _ridge, _apply)


def predict(model: Model, rows: Cohort) -> Predictions:
    return summary_models.predict(model, rows, _apply)


def _logistic(inputs: Matrix, labels: np.ndarray) -> Model:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(C=1 / PENALTY, max_iter=1000).fit(inputs, labels)
    weights = np.column_stack([fitted.intercept_, fitted.coef_])
    # With two classes scikit-learn gives the second's logit alone.
    return {"weights": np.vstack([0 * weights, weights]) if len(weights) == 1 else weights}


def _ridge(inputs: Matrix, values: np.ndarray) -> Model:
    from sklearn.linear_model import Ridge

    fitted = Ridge(PENALTY).fit(inputs, values)
    return {"weights": np.append(fitted.intercept_, fitted.coef_)[None]}


def _apply(model: Model, inputs: Matrix) -> Matrix:
    return model["weights"][:, 0] + inputs @ model["weights"][:, 1:].T
