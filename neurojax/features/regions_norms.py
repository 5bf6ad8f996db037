"""Regional measures set against other people's: head size, z-scores, histograms and BMI classes."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from neurojax.records import Model

Values = Float[np.ndarray, "rows measures"]
Covariates = Float[np.ndarray, "rows covariates"]
Column = Float[np.ndarray, " rows"]

LEAST_PEOPLE = 10  # fewer give no usable slope or spread
BMI_EDGES = (18.5, 25, 30, 35, 40)
BMI_CLASSES = ("underweight", "normal", "pre-obese", "obese I", "obese II", "obese III")
OBESE = 30


class Regression(NamedTuple):
    """One fit a measure. The intercept comes first; a measure with too few people is all NaN."""

    coefficients: Float[np.ndarray, "measures terms"]
    covariance: Float[np.ndarray, "measures terms terms"]
    spread: Float[np.ndarray, " measures"]
    freedom: Float[np.ndarray, " measures"]


def regress(values: Values, covariates: Covariates, weights: Column) -> Regression:
    """Least squares for every measure at once, each on the rows where nothing is blank.

    Weights sum to one over a person's rows, so that repeated visits add no degrees of freedom.
    """
    design = np.column_stack([np.ones(len(values)), covariates])
    counted = np.isfinite(values) * (weights * np.isfinite(design).all(axis=1))[:, None]
    design, values = np.nan_to_num(design), np.nan_to_num(values)
    inverse = np.linalg.pinv(np.einsum("nm,ni,nj->mij", counted, design, design, optimize=True))
    coefficients = np.einsum("mij,mj->mi", inverse, (counted * values).T @ design)
    people = counted.sum(axis=0)
    freedom = np.where(people > LEAST_PEOPLE - 1e-6, people - design.shape[1], np.nan)
    variance = (counted * (values - design @ coefficients.T) ** 2).sum(axis=0) / freedom
    coefficients[np.isnan(freedom)] = np.nan
    return Regression(coefficients, variance[:, None, None] * inverse, np.sqrt(variance), freedom)


def fit_head_size(volumes: Values, head: Column, weights: Column) -> Model | None:
    """The residual method's slopes. Give patients no weight, or atrophy would bend them."""
    known = np.isfinite(head) & (weights > 0)
    if not known.any() or not np.ptp(head[known]):
        return None
    mean = float(np.average(head[known], weights=weights[known]))
    slopes = regress(volumes, (head - mean)[:, None], weights).coefficients[:, 1]
    return {"mean": mean, "slopes": np.nan_to_num(slopes)} if np.isfinite(slopes).any() else None


def adjust_for_head(model: Model | None, volumes: Values, head: Column) -> Values:
    """The volumes that these people would have in a head of the controls' mean size."""
    if model is None:
        return volumes
    return volumes - np.nan_to_num(head - model["mean"])[:, None] * model["slopes"]


def asymmetry(left: Values, right: Values) -> Values:
    """Left less right, over their mean."""
    total = left + right
    return 2 * (left - right) / np.where(total > 0, total, np.nan)


def fit_norms(values: Values, covariates: Covariates, weights: Column) -> Model:
    """The controls' regression on those covariates that most of them have and that vary."""
    own = covariates[weights > 0]
    usable = [np.isfinite(one).mean() > 0.5 and np.ptp(one[np.isfinite(one)]) > 0 for one in own.T]
    used = np.flatnonzero(usable)
    fitted = regress(values, covariates[:, used], weights)
    varies = fitted.spread > 1e-6 * np.abs(fitted.coefficients[:, 0])
    spread = np.where(varies, fitted.spread, np.nan)
    return {"used": used, "coefficients": fitted.coefficients, "spread": spread}


def z_scores(norms: Model, values: Values, covariates: Covariates) -> Values:
    """Deviations from controls with the same covariates; NaN for a row that lacks one."""
    intercept, slopes = norms["coefficients"][:, 0], norms["coefficients"][:, 1:]
    return (values - intercept - covariates[:, norms["used"]] @ slopes.T) / norms["spread"]


def bmi_classes(bmi: Column) -> Float[np.ndarray, "rows 6"]:
    """Indicators of the World Health Organization's classes, and NaN where BMI is unknown."""
    indicators = np.eye(len(BMI_CLASSES))[np.searchsorted(BMI_EDGES, np.nan_to_num(bmi), "right")]
    return np.where(np.isnan(bmi)[:, None], np.nan, indicators)


def histogram_ranges(
    owner: Int[np.ndarray, " slices"], values: Float[np.ndarray, "slices k"], regions: int
) -> Float[np.ndarray, "2 regions k"]:
    """The 1st and 99th percentiles in each region, so that one odd slice does not set the bins."""
    ranges = np.zeros((2, regions, values.shape[1]))
    for region in np.unique(owner):
        for place, own in enumerate(values[owner == region].T):
            if np.isfinite(own).any():
                ranges[:, region, place] = np.percentile(own[np.isfinite(own)], [1, 99])
    return ranges


def histograms(
    owner: Int[np.ndarray, " slices"],
    values: Float[np.ndarray, "slices k"],
    ranges: Float[np.ndarray, "2 regions k"],
    bins: int,
) -> Float[np.ndarray, "regions k bins"]:
    """The share of a region's slices in each bin. The outer bins take what is beyond the range."""
    (low, high), (regions, width) = ranges[:, owner], ranges.shape[1:]
    scaled = (values - low) / np.where(high > low, high - low, 1)
    cell = (owner[:, None] * width + np.arange(width)) * bins + np.clip(scaled * bins, 0, bins - 1)
    flat = np.bincount(cell[np.isfinite(cell)].astype(int), minlength=regions * width * bins)
    counts = flat.reshape(regions, width, bins)
    totals = counts.sum(axis=-1, keepdims=True)
    return counts / np.where(totals > 0, totals, np.nan)
