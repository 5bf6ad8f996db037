"""Baseline: a probabilistic neural network, or Parzen classifier, on the vote's own inputs.

It is not linear, so it checks what the vote's four linear classifiers could miss. Its model holds
the training people's inputs.
"""

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from neurojax.cohort.cohort import Cohort
from neurojax.methods.parts import regional
from neurojax.methods.parts.region_fusion import fit_fusion, fused
from neurojax.methods.parts.regional import READS
from neurojax.methods.parts.tuning import Examples, Logits, least_loss, out_of_fold
from neurojax.records import Model, Predictions, Run

__all__ = ["READS"]

TASK = "classify"
WIDTHS = 2.0 ** np.arange(0, -4.5, -0.5)  # of the inputs' root total variance


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    model, examples = fit_fusion(train, config, run)
    widths = WIDTHS * np.sqrt(len(model["blocks"]))

    def answer(own: Examples, asked: np.ndarray) -> list[Logits]:
        distances = cdist(asked, own.inputs, "sqeuclidean")
        return [parzen(distances, _votes(own), width) for width in widths]

    width = widths[least_loss(out_of_fold(examples, answer, len(widths)), examples)]
    return model | {"patterns": examples.inputs, "votes": _votes(examples), "width": width}


def _votes(examples: Examples) -> Float[np.ndarray, "classes patterns"]:
    return np.eye(examples.classes)[examples.labels].T * examples.weights


def parzen(
    distances: Float[np.ndarray, "rows patterns"],
    votes: Float[np.ndarray, "classes patterns"],
    width: float,
) -> Logits:
    """Each class's log sum of Gaussian kernels, from squared distances. Nothing underflows."""
    logs = -distances / (2 * width**2)
    sums = [logsumexp(logs[:, own > 0], axis=1, b=own[own > 0]) for own in votes]
    return np.stack(sums, axis=1)


def predict(model: Model, rows: Cohort) -> Predictions:
    inputs = fused(model, regional.measures(model["inputs"], rows))
    distances = cdist(inputs, model["patterns"], "sqeuclidean")
    return Predictions(softmax(parzen(distances, model["votes"], model["width"]), axis=1))
