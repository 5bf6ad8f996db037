"""Whether a row's inputs are unlike those of the training people."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from neurojax.cohort.cohort import Cohort
from neurojax.records import Model
from neurojax.training.wide import fit_scaler, standardised

MOST_SCANS = 600
MARGIN = 1.25  # training rows helped to set the mean, so new rows lie a little further from it


def fit_novelty(train: Cohort) -> Model:
    """The training mean and spread, and a limit that nearly all training rows are well within."""
    if train.images and len(train) > MOST_SCANS:  # by record, so that folds share the tissue maps
        draws = pd.util.hash_array(train.rows["record"].to_numpy())
        train = train.take(draws <= np.sort(draws)[MOST_SCANS - 1])
    scaler = fit_scaler(train)
    distances = distance(scaler, train)
    small_sample = np.sqrt(1 + 6 / len(train))
    return {"scaler": scaler, "limit": MARGIN * small_sample * float(np.quantile(distances, 0.99))}


def distance(scaler: Model, cohort: Cohort) -> Float[np.ndarray, " rows"]:
    """The root mean square of each row's inputs, in training deviations."""
    return np.concatenate([np.sqrt(np.mean(z**2, axis=1)) for z in standardised(scaler, cohort)])


def is_novel(model: Model, cohort: Cohort) -> Bool[np.ndarray, " rows"]:
    return distance(model["scaler"], cohort) > model["limit"]
