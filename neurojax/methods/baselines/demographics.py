"""Baseline: logistic regression on age, sex and site, with no look at the inputs."""

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict
from scipy.special import softmax

from neurojax.cohort.cohort import Cohort
from neurojax.methods.parts.tuning import as_linear, logits
from neurojax.records import Model, Predictions, Run

TASK = "classify"
READS = ("age",)


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    from sklearn.linear_model import LogisticRegression

    train = train.take(train.labels >= 0)
    ages = train.rows["age"].dropna()
    model: Model = {
        "age": [float(ages.mean()), float(ages.std(ddof=0)) or 1.0] if len(ages) else None,
        "sites": sorted(set(train.rows["site"]) - {""}),
    }
    fitted = LogisticRegression(max_iter=1000).fit(_inputs(model, train), train.labels)
    return model | {"linear": as_linear(fitted, len(train.classes))}


def predict(model: Model, rows: Cohort) -> Predictions:
    return Predictions(softmax(logits(model["linear"], _inputs(model, rows)), axis=1))


def _inputs(model: Model, cohort: Cohort) -> Float[np.ndarray, "rows inputs"]:
    mean, deviation = model["age"] or (np.nan, 1.0)
    age = np.nan_to_num((cohort.rows["age"].to_numpy(float) - mean) / deviation)
    sexes = [cohort.rows["sex"] == sex for sex in "FM"]
    sites = [cohort.rows["site"] == site for site in model["sites"]]
    return np.column_stack([age, *sexes, *sites])
