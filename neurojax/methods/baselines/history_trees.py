"""Forecast baseline: gradient-boosted trees on a summary of the history."""

from functools import partial

from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.methods.baselines import trees
from neurojax.methods.parts import summary_models
from neurojax.records import Model, Predictions, Run
from neurojax.training.loop import seed_of

TASK = "forecast"


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    seed = seed_of(run.key)
    classifier = partial(trees.fit_classifier, classes=len(train.classes), seed=seed)
    regressor = partial(trees.fit_regressor, seed=seed)
    return summary_models.fit(train, config.evidence.coverage, classifier, regressor, trees.boosted)


def predict(model: Model, rows: Cohort) -> Predictions:
    return summary_models.predict(model, rows, trees.boosted)
