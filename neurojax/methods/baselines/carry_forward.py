"""Forecast baseline: nothing changes. The last known class and scores are the forecast."""

import numpy as np
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.methods.parts import histories
from neurojax.records import Model, Predictions, Run
from neurojax.tasks.forecast_rule import ENDINGS, RISKS

TASK = "forecast"


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    counts = np.bincount(train.labels[train.labels >= 0], minlength=len(train.classes)) + 0.5
    return {"scales": histories.fit_scales(train), "prior": counts / counts.sum()}


def predict(model: Model, rows: Cohort) -> Predictions:
    """What was never recorded is taken to be typical. Calibration gives intervals their width."""
    scales = model["scales"]
    batch = histories.inputs(scales, histories.read(scales, rows), window=1)
    state = batch["state"].astype(float)
    values = histories.score_values(scales, batch["anchor"][:, None].repeat(len(ENDINGS), axis=1))
    risks = histories.risk_values(np.zeros((len(state), len(RISKS))), state)
    return Predictions(state[:, :-1] + state[:, -1:] * model["prior"], values | risks)
