"""Grey levels and first-order features. Values come region by region, split at `starts`."""

from itertools import pairwise

import numpy as np
from jaxtyping import Float, Int32, Int64

from neurojax.errors import InputError
from neurojax.features.radiomics.compiled import entropy, helper, kernel
from neurojax.features.radiomics.settings import MAX_LEVELS, Settings

FIRSTORDER = (
    "10Percentile", "90Percentile", "Energy", "Entropy", "InterquartileRange", "Kurtosis",
    "Maximum", "MeanAbsoluteDeviation", "Mean", "Median", "Minimum", "Range",
    "RobustMeanAbsoluteDeviation", "RootMeanSquared", "Skewness", "TotalEnergy", "Uniformity",
    "Variance",
)  # fmt: skip


def discretise(
    values: Float[np.ndarray, " voxels"],
    starts: Int64[np.ndarray, " regions+1"],
    settings: Settings,
    floor: float,
) -> tuple[Int32[np.ndarray, " voxels"], Int64[np.ndarray, " regions"]]:
    """Each voxel's level, from 0, and each region's number of levels.

    Bins of a fixed width start at `floor` if it is finite, otherwise at the region's minimum.
    """
    low, high = np.minimum.reduceat(values, starts[:-1]), np.maximum.reduceat(values, starts[:-1])
    if settings.bin_width is None:
        steps, spans = settings.bins, np.where(high > low, high - low, 1)
        counts = np.where(high > low, settings.bins, 1)
    else:
        if settings.like_pyradiomics:
            low = low - low % settings.bin_width
        elif np.isfinite(floor):
            low = np.full_like(low, floor)
        steps, spans = 1, np.full_like(low, settings.bin_width)
        counts = np.floor((high - low) / spans) + 1
        if counts.max(initial=0) > MAX_LEVELS:
            raise InputError(
                f"A bin width of {settings.bin_width:g} gives {counts.max():.0f} grey levels, and "
                f"the limit is {MAX_LEVELS}. Use wider bins, or a fixed number of them."
            )
    levels, counts = np.empty(len(values), np.int32), counts.astype(np.int64)
    _assign_levels(values, starts, low, spans, float(steps), counts, levels)
    return levels, counts


def first_order(
    values: Float[np.ndarray, " voxels"],
    levels: Int32[np.ndarray, " voxels"],
    starts: Int64[np.ndarray, " regions+1"],
    voxel_mm3: float,
    excess_kurtosis: bool,
) -> Float[np.ndarray, "regions 18"]:
    ordered = values.copy()
    for start, stop in pairwise(starts.tolist()):
        ordered[start:stop].sort()  # NumPy's sort is many times faster than numba's
    features = np.empty((len(starts) - 1, len(FIRSTORDER)))
    _describe(ordered, levels, starts, voxel_mm3, 3.0 * excess_kurtosis, features)
    return features


@kernel
def _assign_levels(
    values: np.ndarray,
    starts: np.ndarray,
    low: np.ndarray,
    spans: np.ndarray,
    steps: float,
    counts: np.ndarray,
    levels: np.ndarray,
) -> None:
    for region in range(len(counts)):
        for voxel in range(starts[region], starts[region + 1]):
            # Multiplying first keeps whole-numbered values exactly on their bin edges.
            level = int((values[voxel] - low[region]) * steps / spans[region])
            levels[voxel] = max(0, min(level, counts[region] - 1))


@kernel
def _describe(
    ordered: np.ndarray,
    levels: np.ndarray,
    starts: np.ndarray,
    voxel_mm3: float,
    normal_kurtosis: float,
    features: np.ndarray,
) -> None:
    for region in range(len(features)):
        x = ordered[starts[region] : starts[region + 1]]
        histogram, uniformity = np.zeros(MAX_LEVELS, np.int64), 0.0
        for level in levels[starts[region] : starts[region + 1]]:
            histogram[level] += 1
        for count in histogram:
            uniformity += (count / len(x)) * (count / len(x))

        p10, p90 = _quantile(x, 10.0), _quantile(x, 90.0)
        first = stop = 0
        for value in x:
            first += value < p10
            stop += value <= p90
        mean, deviation, m2, m3, m4 = _moments(x)
        mean_square, middle = m2 + mean * mean, _quantile(x, 75.0) - _quantile(x, 25.0)
        values = (
            p10, p90, mean_square * len(x), entropy(histogram), middle,
            m4 / m2 / m2 - normal_kurtosis if m2 else 0.0,
            x[-1], deviation, mean, _quantile(x, 50.0), x[0], x[-1] - x[0],
            _moments(x[first:stop])[1] if stop > first else np.nan,
            np.sqrt(mean_square), m3 / m2 / np.sqrt(m2) if m2 else 0.0,
            mean_square * len(x) * voxel_mm3, uniformity, m2,
        )  # fmt: skip
        for k in range(len(values)):
            features[region, k] = values[k]


@helper
def _quantile(ordered: np.ndarray, percent: float) -> float:
    rank = (len(ordered) - 1) * percent / 100
    below = int(rank)
    return ordered[below] + (rank - below) * (ordered[below + 1] - ordered[below])


@helper
def _moments(x: np.ndarray) -> tuple[float, float, float, float, float]:
    """The mean, the mean absolute deviation and the central moments 2 to 4."""
    excess = absolute = m2 = m3 = m4 = 0.0
    for value in x:
        excess += value - x[0]  # so that a flat region has exactly no variance
    mean = x[0] + excess / len(x)
    for value in x:
        gap = value - mean
        absolute += abs(gap)
        m2 += gap * gap
        m3 += gap * gap * gap
        m4 += gap * gap * gap * gap
    return mean, absolute / len(x), m2 / len(x), m3 / len(x), m4 / len(x)
