"""Baseline: a linear model on pitch, jitter, shimmer, noise, pauses and MFCCs."""

from dataclasses import replace

from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.methods.baselines import late_average
from neurojax.records import Model, Predictions, Run

TASK = "classify"
READS = late_average.READS


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    return late_average.fit(speech_alone(train, "^(?!band_)"), config, run)


def predict(model: Model, rows: Cohort) -> Predictions:
    return late_average.predict(model, speech_alone(rows, "^(?!band_)"))


def speech_alone(cohort: Cohort, names: str = ".") -> Cohort:
    """The cohort with no input but the speech measures whose names match."""
    block = cohort.blocks.get("speech")
    blocks = {} if block is None else {"speech": block.filter(regex=names)}
    return replace(cohort, measures=cohort.measures[[]], blocks=blocks)
