"""Calibration, thresholds and conformal sets, fitted to held-out rows with each person as one."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from neurojax.evaluation.metrics import Labels, Probabilities, Values
from neurojax.records import Model

FLOOR = 1e-6  # keeps one confident mistake from deciding the slope
LOG_SLOPE_SD = 0.5
SHIFT_SD = 2.0


def person_weights(subjects: pd.Series) -> Values:
    """Weights that sum to one over each person's rows."""
    person, _ = pd.factorize(subjects)
    return 1 / np.bincount(person)[person]


def fit_calibration(probabilities: Probabilities, labels: Labels, weights: Values) -> Model:
    """Fit softmax(slope log p + shifts), which is Platt scaling when there are two classes.

    The slope is positive, so the odds between two classes keep their order. Priors centred on
    no change steady it with few people: folds whose slopes differ by chance would not pool.
    """
    from scipy.optimize import minimize

    logs, truth = np.log(probabilities + FLOOR), np.eye(probabilities.shape[1])[labels]
    precision = np.append(LOG_SLOPE_SD, np.full(logs.shape[1], SHIFT_SD)) ** -2.0
    total = max(weights.sum(), 1)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slope = np.exp(parameters[0])
        fitted = _log_softmax(slope * logs + parameters[1:])
        residual = weights[:, None] * (np.exp(fitted) - truth)
        value = precision @ parameters**2 / 2 - weights @ (truth * fitted).sum(axis=1)
        gradient = np.append(slope * (residual * logs).sum(), residual.sum(axis=0))
        return value / total, (gradient + precision * parameters) / total

    bounds = [(-7, 7)] + [(None, None)] * logs.shape[1]
    options = {"ftol": 1e-14, "gtol": 1e-9}
    best = minimize(loss, np.zeros(len(precision)), jac=True, bounds=bounds, options=options).x
    return {"slope": float(np.exp(best[0])), "shifts": best[1:].tolist()}


def apply_calibration(model: Model, probabilities: Probabilities) -> Probabilities:
    logs = np.log(np.asarray(probabilities, float) + FLOOR)
    return np.exp(_log_softmax(model["slope"] * logs + np.asarray(model["shifts"])))


def conformal_floor(scores: Values, weights: Values, share: float) -> float:
    """The highest score that a row of a new person reaches with probability at least `share`.

    With one row each it is the floor((1 - share)(n + 1))-th lowest of n people. With too few
    people to promise that share it is 0, which every probability reaches.
    """
    order = np.argsort(scores)
    spare = (1 - share) * (weights.sum() + 1) - 1 + 1e-9
    below = np.cumsum(weights[order]) - weights[order]
    allowed = scores[order][below <= spare]
    return float(allowed[-1]) if len(allowed) else 0.0


def conformal_sets(probabilities: Probabilities, floor: float) -> Bool[np.ndarray, "cases classes"]:
    """The classes whose probability reaches the floor, and always the likeliest."""
    return probabilities >= np.minimum(floor, probabilities.max(axis=1, keepdims=True))


def _log_softmax(logits: Float[np.ndarray, "cases classes"]) -> Float[np.ndarray, "cases classes"]:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
