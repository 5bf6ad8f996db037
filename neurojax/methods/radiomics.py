"""Logistic regression on radiomics and regional measures, chosen inside each fold."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from ml_collections import ConfigDict
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.methods.parts import regional, regional_scans
from neurojax.methods.parts.radiomics_explain import conclude, examine, sheet
from neurojax.methods.parts.regional import READS, warnings
from neurojax.methods.parts.regional_explain import explain
from neurojax.methods.parts.regional_scans import prepare
from neurojax.methods.parts.tuning import Examples, least_loss, logistic, logits, out_of_fold
from neurojax.records import Model, Predictions, Run
from neurojax.training.loop import seed_of

__all__ = ["READS", "conclude", "examine", "explain", "prepare", "sheet", "warnings"]

TASK = "classify"
STRENGTHS = (0.01, 0.04, 0.15, 0.6)
SHARES = (1 / 9, 1 / 3, 1)  # of `selection.most`


def check(config: ConfigDict) -> None:
    regional_scans.check(config)
    if config.selection.most < 1 or not 0 < config.selection.correlation <= 1:
        raise InputError("selection.most must be 1 or more, and its correlation above 0, up to 1.")


def describe(config: ConfigDict) -> str:
    return (
        f"Regions came from {regional_scans.SOURCES[config.regions.source]}. "
        + "Where there were several sites, measures were harmonised by ComBat. "
        * config.regions.combat
        + "Measures were ranked by their F statistic, and any that correlated above "
        f"{config.selection.correlation:g} with a better one was dropped. How many to keep (up to "
        f"{config.selection.most}) and the penalty were chosen by {config.regions.parts}-fold "
        "cross-validation within the training people."
    )


def fit(train: Cohort, config: ConfigDict, run: Run, kinds: Sequence[str] = ()) -> Model:
    """`kinds` limits the inputs."""
    inputs = regional.fit_inputs(train, config, run)
    table = regional.standardised(inputs, regional.measures(inputs, train))
    offered = np.flatnonzero(table.columns.isin(kinds, "kind"))
    offered = offered if len(offered) else np.arange(table.shape[1])
    values = table.to_numpy()[:, offered]
    examples = Examples.of(values, train, config.regions.parts, seed_of(run.key))
    most, limit = config.selection.most, config.selection.correlation
    grid = list(itertools.product(sorted({max(round(s * most), 1) for s in SHARES}), STRENGTHS))

    def answer(own: Examples, asked: np.ndarray) -> list[np.ndarray]:
        ranked = select(own, most, limit)
        return [logits(_fit_on(own, ranked[:k], c), asked[:, ranked[:k]]) for k, c in grid]

    with threadpool_limits(1):  # the matrices are small
        count, strength = grid[least_loss(out_of_fold(examples, answer, len(grid)), examples)]
        chosen = select(examples, count, limit)
        linear = _fit_on(examples, chosen, strength)
    return {
        "inputs": inputs,
        "chosen": offered[chosen],
        "linear": linear,
        "background": np.average(examples.inputs[:, chosen], 0, examples.weights),
    }


def _fit_on(examples: Examples, chosen: np.ndarray, strength: float) -> np.ndarray:
    return logistic(examples._replace(inputs=examples.inputs[:, chosen]), strength)


def select(examples: Examples, most: int, correlation: float) -> Int[np.ndarray, " chosen"]:
    """Inputs by how much of their variance lies between classes, skipping near repeats."""
    weights = examples.weights / examples.weights.sum()
    centred = examples.inputs - weights @ examples.inputs
    unit = centred / np.sqrt(weights @ centred**2 + 1e-12)
    member = np.eye(examples.classes)[examples.labels].T * weights
    merit = ((member @ unit) ** 2 / (member.sum(axis=1, keepdims=True) + 1e-12)).sum(axis=0)
    chosen: list[int] = []
    while len(chosen) < most and merit.max() >= 0:
        chosen.append(best := int(merit.argmax()))
        merit[np.abs((weights * unit[:, best]) @ unit) > correlation] = merit[best] = -1
    return np.array(chosen)


def predict(model: Model, rows: Cohort) -> Predictions:
    table = regional.measures(model["inputs"], rows)
    inputs = regional.standardised(model["inputs"], table).to_numpy()[:, model["chosen"]]
    probabilities = softmax(logits(model["linear"], inputs), axis=1)
    return Predictions(probabilities, regional.reported(model["inputs"], table, rows))
