"""A weighted vote of four linear classifiers on regional texture, volume, SUVR and BMI."""

import warnings as python_warnings
from functools import partial

import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.evaluation.calibration import fit_calibration
from neurojax.evaluation.metrics import mauc
from neurojax.methods.parts import regional, regional_explain, regional_scans, tuning
from neurojax.methods.parts.region_fusion import fit_fusion, fused
from neurojax.methods.parts.region_vote_explain import conclude, examine
from neurojax.methods.parts.regional import READS, warnings
from neurojax.methods.parts.regional_explain import explain
from neurojax.methods.parts.regional_scans import prepare
from neurojax.methods.parts.tuning import Examples, Linear
from neurojax.records import Model, Predictions, Run, Section
from neurojax.training.loop import seed_of

__all__ = ["READS", "conclude", "examine", "explain", "prepare", "warnings"]

TASK = "classify"
# From the strongest penalty to the weakest: C, C, shrinkage and C
GRIDS = {
    "logistic": (0.03, 0.2, 1.5),
    "sgd": (0.03, 0.2, 1.5),
    "lda": (0.97, 0.8, 0.3),
    "svm": (0.003, 0.02, 0.15),
}
MOST_BINS = 64


def check(config: ConfigDict) -> None:
    regional_scans.check(config)
    if not 2 <= config.vote.bins <= MOST_BINS:
        raise InputError(f"vote.bins is {config.vote.bins}. Give 2 to {MOST_BINS}.")


def describe(config: ConfigDict) -> str:
    return (
        "The classifiers were logistic regression, its form by stochastic gradient descent, linear "
        f"discriminant analysis and a linear SVM, each tuned by {config.regions.parts}-fold "
        "cross-validation within the training people and weighted by its AUC there. Regions in "
        f"scans came from {regional_scans.SOURCES[config.regions.source]}."
        + " Where there were several sites, measures were harmonised by ComBat."
        * config.regions.combat
    )


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    from sklearn.exceptions import ConvergenceWarning

    model, examples = fit_fusion(train, config, run)
    with threadpool_limits(1), python_warnings.catch_warnings():
        python_warnings.simplefilter("ignore", ConvergenceWarning)  # the grid judges the result
        python_warnings.filterwarnings("ignore", "Only one sample")
        fitted = [_tuned(name, examples, seed_of(run.key)) for name in GRIDS]
    linears, areas = zip(*fitted, strict=True)
    merit = np.maximum(np.nan_to_num(areas) - 0.5, 0.01)
    return model | {"linear": np.stack(linears), "votes": merit / merit.sum(), "names": list(GRIDS)}


def _tuned(name: str, examples: Examples, seed: int) -> tuple[Linear, float]:
    """The classifier with the best held-out AUC, scaled to give probabilities; and that AUC."""
    grid, tested, classifier = GRIDS[name], examples.tested, partial(_classifier, name, seed)

    def answer(own: Examples, asked: np.ndarray) -> list[np.ndarray]:
        return [tuning.logits(classifier(own, value), asked) for value in grid]

    held_out = softmax(tuning.out_of_fold(examples, answer, len(grid)), axis=-1)
    areas = [mauc(tested.labels, each).value for each in held_out]
    best = int(np.argmax(np.nan_to_num(areas)))
    platt = fit_calibration(held_out[best], tested.labels, tested.weights)
    linear = platt["slope"] * classifier(examples, grid[best])
    linear[-1] += platt["shifts"]
    return linear, areas[best]


def _classifier(name: str, seed: int, examples: Examples, value: float) -> Linear:
    from sklearn.linear_model import SGDClassifier
    from sklearn.svm import LinearSVC

    if name == "logistic":
        return tuning.logistic(examples, value)
    if name == "lda":
        return discriminant(examples, value)
    if name == "svm":
        fitted = LinearSVC(C=value, random_state=seed).fit(*examples[:3])
        return 2 * tuning.as_linear(fitted, examples.classes)  # a margin is about half a logit
    penalty = 1 / (value * len(examples.labels))
    descent = SGDClassifier("log_loss", alpha=penalty, average=True, random_state=seed)
    descent.set_params(learning_rate="invscaling", eta0=0.5, max_iter=30, tol=None)
    return tuning.as_linear(
        descent.fit(*examples[:2], sample_weight=examples.weights), examples.classes
    )


def discriminant(examples: Examples, shrinkage: float) -> Linear:
    """LDA with the covariance shrunk towards a sphere, solved on whichever side is smaller."""
    member = np.eye(examples.classes)[examples.labels].T * examples.weights
    shares = member.sum(axis=1) / member.sum()
    means = member @ examples.inputs / np.maximum(member.sum(axis=1, keepdims=True), 1e-12)
    rest = examples.inputs - means[examples.labels]
    rest *= np.sqrt(examples.weights / member.sum())[:, None]
    rows, width = rest.shape
    ridge = shrinkage * np.square(rest).sum() / width + 1e-9
    rest *= np.sqrt(1 - shrinkage)
    if width <= rows:
        slopes = np.linalg.solve(rest.T @ rest + ridge * np.eye(width), means.T)
    else:  # Woodbury's identity
        inner = np.linalg.solve(rest @ rest.T + ridge * np.eye(rows), rest @ means.T)
        slopes = (means.T - rest.T @ inner) / ridge
    intercepts = np.log(np.maximum(shares, np.exp(tuning.ABSENT))) - (means * slopes.T).sum(1) / 2
    return np.vstack([slopes, intercepts])


def predict(model: Model, rows: Cohort) -> Predictions:
    table = regional.measures(model["inputs"], rows)
    inputs = fused(model, table)
    each = softmax([tuning.logits(linear, inputs) for linear in model["linear"]], axis=-1)
    values = regional.reported(model["inputs"], table, rows)
    return Predictions(np.tensordot(model["votes"], each, 1), values)


def sheet(model: Model, row: Cohort, prediction: pd.Series) -> list[Section]:
    return regional_explain.measure_sections(model["members"][0]["inputs"], row, prediction)
