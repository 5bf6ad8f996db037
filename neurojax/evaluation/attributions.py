"""Which inputs a prediction rests on: exact SHAP values, and importance by permutation."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from neurojax.evaluation.bootstrap import Bootstrap, Summary, average
from neurojax.evaluation.metrics import Labels, Probabilities, Score, joined, mauc

Order = Int[np.ndarray, " rows"]
PERMUTATIONS = 20


def linear_shap(
    slopes: Float[np.ndarray, "inputs classes"],
    inputs: Float[np.ndarray, "rows inputs"],
    background: Float[np.ndarray, " inputs"],
) -> Float[np.ndarray, "rows inputs classes-1"]:
    """Interventional SHAP values of each class's log-odds against the first class.

    In a sum of terms, an input adds the same whichever others are known: its term less that
    term's mean in the background. For the same reason a group's value is the sum of its members'.
    """
    return (inputs - background)[:, :, None] * (slopes[:, 1:] - slopes[:, :1])


def shuffled_within(strata: np.ndarray, rng: np.random.Generator) -> Order:
    """An order that moves rows only among those of the same stratum."""
    codes = pd.factorize(strata)[0]
    order = np.empty(len(codes), int)
    order[np.argsort(codes, kind="stable")] = np.lexsort((rng.random(len(codes)), codes))
    return order


def permutation_importance(
    predict: Callable[[Order], Probabilities],
    labels: Labels,
    strata: np.ndarray,
    bootstrap: Bootstrap,
    seed: int,
) -> Summary:
    """The AUC lost when people swap a group of inputs, with an interval over people.

    Rows are the bootstrap's people, in its order. `predict(order)` gives each row the group's
    inputs from the row `order[row]`.
    """
    rng, rows = np.random.default_rng(seed), np.arange(len(labels))
    intact = mauc(labels, predict(rows))

    def loss() -> Score:
        shuffled = mauc(labels, predict(shuffled_within(strata, rng)))
        return joined([intact, shuffled], np.subtract)

    return average([bootstrap.estimate(loss(), rows) for _ in range(PERMUTATIONS)]).summary()


def stability(importance: pd.DataFrame, top: int) -> pd.DataFrame:
    """From inputs by folds: in how many folds each input was used, and was among the `top`."""
    ranks = importance.where(importance > 0).rank(ascending=False)
    return pd.DataFrame({"used": ranks.count(axis=1), "top": (ranks <= top).sum(axis=1)})


def rank_agreement(importance: pd.DataFrame) -> float:
    """The mean Spearman correlation between two folds' importances; NaN with one fold."""
    pairs = importance.corr("spearman").to_numpy()[np.triu_indices(importance.shape[1], 1)]
    return float(pairs[np.isfinite(pairs)].mean()) if np.isfinite(pairs).any() else np.nan
