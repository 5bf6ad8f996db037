"""Baseline: logistic regression on age, sex and site, with no look at the inputs."""

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict
from scipy.special import softmax

from neurojax.cohort.cohort import Cohort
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
    slopes = np.zeros((fitted.coef_.shape[1], len(train.classes)))
    intercept = np.full(len(train.classes), -30.0)  # for a class that training lacks
    intercept[fitted.classes_] = 0.0
    modelled = fitted.classes_[-len(fitted.coef_) :]  # two classes share one logit
    slopes[:, modelled], intercept[modelled] = fitted.coef_.T, fitted.intercept_
    return model | {"slopes": slopes, "intercept": intercept}


def predict(model: Model, rows: Cohort) -> Predictions:
    return Predictions(softmax(_inputs(model, rows) @ model["slopes"] + model["intercept"], axis=1))


def _inputs(model: Model, cohort: Cohort) -> Float[np.ndarray, "rows inputs"]:
    mean, deviation = model["age"] or (np.nan, 1.0)
    age = np.nan_to_num((cohort.rows["age"].to_numpy(float) - mean) / deviation)
    sexes = [cohort.rows["sex"] == sex for sex in "FM"]
    sites = [cohort.rows["site"] == site for site in model["sites"]]
    return np.column_stack([age, *sexes, *sites])
