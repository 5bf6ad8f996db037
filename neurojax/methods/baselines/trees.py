"""Baseline: gradient-boosted trees on tissue maps and measures, for the class and for age."""

from typing import Any

import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict
from scipy.special import softmax

from neurojax.cohort.cohort import Cohort
from neurojax.records import Model, Predictions, Run
from neurojax.training.loop import seed_of
from neurojax.training.wide import fit_scaler, standardised

TASK = "classify"
MAX_INPUTS = 4096  # smooth maps repeat themselves, so a random sample of voxels loses little
ROWS_A_TREE = 2000
TREES, DEPTH, RATE = 150, 3, 0.05


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    seed = seed_of(run.key)
    scaler = fit_scaler(train)
    is_voxel = scaler["kept"] >= train.measures.shape[1]
    draws = np.random.default_rng(seed).random(len(is_voxel)) * is_voxel
    chosen = np.sort(np.argsort(draws)[: max(MAX_INPUTS, np.sum(~is_voxel))])
    scaler = {name: values[chosen] for name, values in scaler.items()}
    inputs = np.concatenate(list(standardised(scaler, train)))
    labels, ages = train.labels, train.rows["age"].to_numpy(float)
    labelled, aged = labels >= 0, np.isfinite(ages)
    return {
        "scaler": scaler,
        "classes": fit_classifier(inputs[labelled], labels[labelled], len(train.classes), seed),
        "age": fit_regressor(inputs[aged], ages[aged], seed) if aged.sum() > 2 else None,
    }


def predict(model: Model, rows: Cohort) -> Predictions:
    inputs = np.concatenate(list(standardised(model["scaler"], rows)))
    values = {"age_predicted": boosted(model["age"], inputs)[:, 0]} if model["age"] else {}
    return Predictions(softmax(boosted(model["classes"], inputs), axis=1), values)


def fit_classifier(inputs: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> Model:
    """Trees whose `boosted` sum is a logit for each class."""
    from sklearn.ensemble import GradientBoostingClassifier

    fitted = GradientBoostingClassifier(**_settings(len(inputs), seed)).fit(inputs, labels)
    start = np.log(np.maximum(np.bincount(labels, minlength=classes) / len(labels), 1e-12))
    return _as_data(fitted.estimators_, fitted.classes_[-fitted.estimators_.shape[1] :], start)


def fit_regressor(inputs: np.ndarray, values: np.ndarray, seed: int) -> Model:
    from sklearn.ensemble import GradientBoostingRegressor

    fitted = GradientBoostingRegressor(**_settings(len(inputs), seed)).fit(inputs, values)
    return _as_data(fitted.estimators_, np.zeros(1, int), values.mean(keepdims=True))


def boosted(model: Model, inputs: Float[np.ndarray, "n inputs"]) -> Float[np.ndarray, "n outputs"]:
    """Walk every row down every tree at once."""
    node = np.broadcast_to(model["roots"], (len(inputs), len(model["roots"])))
    for _ in range(DEPTH):
        value = np.take_along_axis(np.float32(inputs), model["input"][node], axis=1)
        node = np.where(
            value <= model["threshold"][node], model["left"][node], model["right"][node]
        )
    return model["start"] + model["value"][node] @ np.eye(len(model["start"]))[model["output"]]


def _settings(rows: int, seed: int) -> dict[str, Any]:
    return {
        "n_estimators": TREES,
        "max_depth": DEPTH,
        "learning_rate": RATE,
        "subsample": min(0.7, ROWS_A_TREE / rows),
        "max_features": "sqrt",
        "min_samples_leaf": 3,
        "random_state": seed,
    }


def _as_data(estimators: np.ndarray, outputs: np.ndarray, start: np.ndarray) -> Model:
    """All trees' nodes in flat arrays. A leaf leads to itself."""
    trees = [estimator.tree_ for estimator in estimators.ravel()]
    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name).ravel() for tree in trees])

    leaf, offset = joined("children_left") < 0, np.repeat(roots, sizes)
    return {
        side: np.where(leaf, np.arange(len(leaf)), offset + joined(f"children_{side}"))
        for side in ("left", "right")
    } | {
        "roots": roots,
        "input": np.maximum(joined("feature"), 0),
        "threshold": joined("threshold"),
        "value": RATE * joined("value"),
        "output": np.tile(outputs, len(estimators)),
        "start": start,
    }
