"""A monotone map from a bounded, skewed score to a scale on which it is roughly normal.

A score is modelled as a continuous value on that scale, mapped back, rounded to the score's
step and clipped to its bounds. So an observed score is a cell, open-ended at a floor or ceiling.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, ndtri

MOST_LEVELS = 256  # with more distinct values than this, a score counts as continuous
NARROWEST_CELL = 0.01  # on the normal scale
KNOT_LEVELS = ndtr(np.linspace(-2.5, 2.5, 15))


class Grid(NamedTuple):
    """The values that a score can take. A continuous one has step 0."""

    step: float
    floor: float
    ceiling: float


def find_grid(values: Float[np.ndarray, " rows"]) -> Grid:
    """A score with few distinct values keeps to their range; a positive measure stays positive."""
    values = values[np.isfinite(values)]
    levels = np.unique(values)
    if 1 < len(levels) <= min(MOST_LEVELS, len(values) / 2):
        return Grid(float(np.median(np.diff(levels))), float(levels[0]), float(levels[-1]))
    return Grid(0.0, 0.0 if (levels >= 0).all() else -np.inf, np.inf)


def fit_warp(values: Float[np.ndarray, " rows"]) -> Float[np.ndarray, "2 knots"]:
    """Some quantiles of the values, over the normal scores of their mid-ranks."""
    values = np.sort(values[np.isfinite(values)])
    if len(values) == 0 or values[0] == values[-1]:
        centre = values[0] if len(values) else 0.0
        return np.array([[centre, centre + max(abs(centre), 1.0)], [0.0, 1.0]])
    knots = np.unique(np.quantile(values, KNOT_LEVELS, method="inverted_cdf"))
    knots = knots if len(knots) > 1 else values[[0, -1]]
    ranks = np.searchsorted(values, knots, "left") + np.searchsorted(values, knots, "right")
    return np.stack([knots, ndtri(ranks / (2 * len(values)))])


def warp(knots: Float[np.ndarray, "2 knots"], values: np.ndarray) -> np.ndarray:
    """Piecewise linear through the knots, and straight on beyond them. NaN stays NaN."""
    x, y = knots
    segment = np.searchsorted(x[1:-1], values)
    return y[segment] + (values - x[segment]) * (np.diff(y) / np.diff(x))[segment]


def unwarp(knots: Float[np.ndarray, "2 knots"], values: np.ndarray) -> np.ndarray:
    return warp(knots[::-1], values)


def cells(
    knots: Float[np.ndarray, "2 knots"], grid: Grid, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The edges, on the normal scale, of each value's cell. A missing value could be anywhere."""
    lower, upper = warp(knots, values - grid.step / 2), warp(knots, values + grid.step / 2)
    margin = np.maximum(NARROWEST_CELL - (upper - lower), 0) / 2
    lower = np.where(values > grid.floor, lower - margin, -np.inf)
    return lower, np.where(values < grid.ceiling, upper + margin, np.inf)
