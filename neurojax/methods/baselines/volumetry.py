"""Baseline: the radiomics classifier on volumes and SUVR alone, with no texture or shape."""

from dataclasses import replace

from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.methods import radiomics
from neurojax.methods.parts.regional import READS, SUMMARIES
from neurojax.records import Model, Predictions, Run

__all__ = ["READS"]

TASK = "classify"


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    return radiomics.fit(train, config, run, SUMMARIES)


def predict(model: Model, rows: Cohort) -> Predictions:
    return replace(radiomics.predict(model, rows), values={})
