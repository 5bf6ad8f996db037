"""Forecast baseline: a smoothed transition matrix between classes, in continuous time."""

import numpy as np
from ml_collections import ConfigDict
from scipy.linalg import expm

from neurojax.cohort.cohort import Cohort
from neurojax.features.history import latest_class
from neurojax.methods.parts import histories
from neurojax.records import Model, Predictions, Run
from neurojax.tasks.forecast_rule import RISKS
from neurojax.tasks.forecast_visits import Timeline, unpack

TASK = "forecast"


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    """Each rate is changes over years at risk, after adding half a change and a year to each.

    A change is taken to happen midway between the diagnoses on either side of it.
    """
    line, classes = Timeline.of(train.take(train.labels >= 0)), len(train.classes)
    after, labels = line.targets, line.cohort.labels
    before = line.previous[after]
    changes = np.full((classes, classes), 0.5)
    np.add.at(changes, (labels[before], labels[after]), 1)
    half_gaps = np.tile(line.time[after] - line.time[before], 2) / 2
    years = np.bincount(labels[np.append(before, after)], half_gaps, classes) + 1
    rates = changes / years[:, None]
    prior = np.bincount(labels, minlength=classes) + 0.5
    return {"rates": rates - np.diag(rates.sum(axis=1)), "prior": prior / prior.sum()}


def predict(model: Model, rows: Cohort) -> Predictions:
    past, rates = unpack(rows), model["rates"]
    state = latest_class(past, len(rates))[:, -1]
    start = state[:, :-1] + state[:, -1:] * model["prior"]
    probabilities = np.einsum("qi,qij->qj", start, expm(past.horizon[:, None, None] * rates))
    # To have not yet converted is to have stayed among the classes up to one's own.
    years = np.array(list(RISKS))[:, None, None]
    stayed = [expm(years * rates[: k + 1, : k + 1])[:, k].sum(axis=1) for k in range(len(rates))]
    return Predictions(probabilities, histories.risk_values(1 - start @ np.array(stayed), state))
