"""Baseline: the mean of the probabilities from each modality that a person has."""

import numpy as np
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import RECORDS
from neurojax.methods.parts.encoders import each_probability, encode, fit_encoders
from neurojax.records import Model, Predictions, Run
from neurojax.training.loop import seed_of

TASK = "classify"
READS = RECORDS


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    return fit_encoders(train, seed_of(run.key))[0]


def predict(model: Model, rows: Cohort) -> Predictions:
    encoded = encode(model, rows)
    counted = encoded.present | ~encoded.present.any(axis=1, keepdims=True)
    shares = counted / counted.sum(axis=1, keepdims=True)
    return Predictions(np.einsum("nm,nmc->nc", shares, each_probability(model, encoded)))
