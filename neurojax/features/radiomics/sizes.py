"""Runs (GLRLM), zones (GLSZM) and dependence (GLDM): counts by grey level and by a size."""

import numpy as np
from jaxtyping import Float, Int64

from neurojax.features.radiomics.compiled import Grey, entropy, helper, kernel, unsigned

# One row a formula: its name for runs, for zones and for dependence.
_NAMES = (
    ("ShortRunEmphasis", "SmallAreaEmphasis", "SmallDependenceEmphasis"),
    ("LongRunEmphasis", "LargeAreaEmphasis", "LargeDependenceEmphasis"),
    ("LowGrayLevelRunEmphasis", "LowGrayLevelZoneEmphasis", "LowGrayLevelEmphasis"),
    ("HighGrayLevelRunEmphasis", "HighGrayLevelZoneEmphasis", "HighGrayLevelEmphasis"),
    *(
        tuple(f"{size}{level}GrayLevelEmphasis" for size in sizes)
        for sizes in [
            ("ShortRun", "SmallArea", "SmallDependence"),
            ("LongRun", "LargeArea", "LargeDependence"),
        ]
        for level in ("Low", "High")
    ),
    ("GrayLevelVariance",) * 3,
    ("RunVariance", "ZoneVariance", "DependenceVariance"),
    ("RunEntropy", "ZoneEntropy", "DependenceEntropy"),
    ("GrayLevelNonUniformity",) * 3,
    ("RunLengthNonUniformity", "SizeZoneNonUniformity", "DependenceNonUniformity"),
    tuple(f"{size}NonUniformityNormalized" for size in ("RunLength", "SizeZone", "Dependence")),
    ("GrayLevelNonUniformityNormalized",) * 3,
    ("RunPercentage", "ZonePercentage", ""),
)
GLRLM, GLSZM, _DEPENDENCE = zip(*_NAMES, strict=True)
GLDM = _DEPENDENCE[:-2]  # the last two would be firstorder_Uniformity and 1


def glrlm(
    grey: Grey, directions: Int64[np.ndarray, " directions"], merge: bool, longest: int
) -> Float[np.ndarray, "groups 16"]:
    """As for the GLCM, a direction counts if two voxels of the group are neighbours along it."""
    sums = np.zeros((len(grey.starts) - 1, len(_NAMES) + 1))
    _count_runs(*grey, directions, len(directions) if merge else 1, longest, sums)
    return sums[:, :-1] / sums[:, -1:]


def glszm(grey: Grey, neighbours: Int64[np.ndarray, " offsets"]) -> Float[np.ndarray, "groups 16"]:
    sums = np.zeros((len(grey.starts) - 1, len(_NAMES) + 1))
    _count_zones(grey.keys.copy(), *grey[1:], neighbours, sums)
    return sums[:, :-1]


def gldm(grey: Grey, alike: Int64[np.ndarray, " voxels"]) -> Float[np.ndarray, "groups 14"]:
    """`alike` counts each voxel's neighbours that share its level."""
    sums = np.zeros((len(grey.starts) - 1, len(_NAMES) + 1))
    _count_dependence(*grey, alike, int(alike.max(initial=0)) + 1, sums)
    return sums[:, : len(GLDM)]


@kernel
def _count_runs(
    keys: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    bases: np.ndarray,
    directions: np.ndarray,
    merged: int,
    longest: int,
    sums: np.ndarray,
) -> None:
    """Only runs of two or more are walked; the voxels that are left over are runs of one."""
    heads, sizes = np.zeros(len(positions) + 1, np.int64), _one_to(longest)
    for group in range(len(sums)):
        voxels = positions[starts[group] : starts[group + 1]]
        base, levels = bases[group], bases[group + 1] - bases[group]
        histogram, counts = np.zeros(levels, np.int64), np.zeros(longest * levels, np.int64)
        for here in voxels:
            histogram[unsigned(keys[unsigned(here)] - base)] += 1
        for first in range(0, len(directions), merged):
            used, rows = 0, 1
            for step in directions[first : first + merged]:
                if not _has_pair(keys, voxels, step, base, levels):
                    continue
                used += 1
                for level in range(levels):
                    counts[level] += histogram[level]
                found = 0
                for here in voxels:  # without a branch, which could not be predicted
                    key, heads[unsigned(found)] = keys[unsigned(here)], here
                    ahead, behind = keys[unsigned(here + step)], keys[unsigned(here - step)]
                    found += (ahead == key) & (behind != key)
                for here in heads[:found]:
                    key, length = keys[unsigned(here)], 2
                    while keys[unsigned(here + length * step)] == key:
                        length += 1
                    counts[unsigned((length - 1) * levels + key - base)] += 1
                    counts[unsigned(key - base)] -= length
                    rows = max(rows, length)
            if used:
                _add_features(
                    counts[: rows * levels], sizes, levels, used * len(voxels), sums[group]
                )
                for cell in range(rows * levels):
                    counts[cell] = 0


@helper
def _has_pair(keys: np.ndarray, voxels: np.ndarray, step: int, base: int, levels: int) -> bool:
    for here in voxels:  # noqa: SIM110 (numba cannot compile a generator expression)
        if 0 <= keys[here + step] - base < levels:
            return True
    return False


@kernel
def _count_zones(
    keys: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    bases: np.ndarray,
    neighbours: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Floods each zone, erasing it from `keys`. Only the sizes that occur get a row."""
    for group in range(len(sums)):
        voxels = positions[starts[group] : starts[group + 1]]
        base, levels = bases[group], bases[group + 1] - bases[group]
        most = int(np.sqrt(2.0 * len(voxels))) + 1  # k different sizes take k² / 2 voxels
        counts, sizes = np.zeros(most * levels, np.int64), np.zeros(most, np.int64)
        queue, row_of = np.zeros(len(voxels), np.int64), np.zeros(len(voxels) + 1, np.int64)
        rows = 0
        for seed in voxels:
            key = keys[unsigned(seed)]
            if key == 0:
                continue
            keys[unsigned(seed)], queue[0], done, size = 0, seed, 0, 1
            while done < size:
                here = queue[unsigned(done)]
                done += 1
                for step in neighbours:
                    if keys[unsigned(here + step)] == key:
                        keys[unsigned(here + step)], queue[unsigned(size)] = 0, here + step
                        size += 1
            if row_of[size] == 0:
                sizes[rows] = size
                rows = row_of[size] = rows + 1
            counts[(row_of[size] - 1) * levels + key - base] += 1
        _add_features(counts[: rows * levels], sizes, levels, len(voxels), sums[group])


@kernel
def _count_dependence(
    keys: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    bases: np.ndarray,
    alike: np.ndarray,
    rows: int,
    sums: np.ndarray,
) -> None:
    sizes = _one_to(rows)
    for group in range(len(sums)):
        base, levels = bases[group], bases[group + 1] - bases[group]
        counts = np.zeros(rows * levels, np.int64)
        for voxel in range(starts[group], starts[group + 1]):
            counts[alike[voxel] * levels + keys[positions[voxel]] - base] += 1
        _add_features(counts, sizes, levels, starts[group + 1] - starts[group], sums[group])


@helper
def _one_to(last: int) -> np.ndarray:
    numbers = np.zeros(last, np.int64)
    for index in range(last):
        numbers[index] = index + 1
    return numbers


@helper
def _add_features(
    counts: np.ndarray, sizes: np.ndarray, levels: int, voxels: int, sums: np.ndarray
) -> None:
    """`counts` is flat, with a row of `levels` cells for each of the first `sizes`."""
    rows = len(counts) // levels
    by_level, by_size = np.zeros(levels, np.int64), np.zeros(rows, np.int64)
    total = level_sum = size_sum = 0
    small_low = small_high = large_low = large_high = 0.0
    for row in range(rows):
        low = high = 0.0
        for level in range(levels):
            count = counts[unsigned(row * levels + level)]
            by_level[level] += count
            by_size[row] += count
            level_sum += count * (level + 1)
            low += count / ((level + 1) * (level + 1))
            high += count * (level + 1) * (level + 1)
        total += by_size[row]
        size_sum += by_size[row] * sizes[row]
        size2 = sizes[row] * sizes[row]
        small_low, small_high = small_low + low / size2, small_high + high / size2
        large_low, large_high = large_low + low * size2, large_high + high * size2

    low, high, level_variance, level_squares = _marginal(
        by_level, _one_to(levels), level_sum / total
    )
    small, large, size_variance, size_squares = _marginal(by_size, sizes, size_sum / total)
    values = (
        small, large, low, high, small_low, small_high, large_low, large_high,
        level_variance, size_variance, entropy(counts) * total, level_squares, size_squares,
        size_squares / total, level_squares / total, total / voxels * total, float(total),
    )  # fmt: skip
    for k in range(len(values)):
        sums[k] += values[k] / total


@helper
def _marginal(counts: np.ndarray, x: np.ndarray, mean: float) -> tuple[float, float, float, float]:
    """Σ n / x², Σ n x², Σ n (x − mean)² and Σ n²."""
    inverse = direct = spread = squares = 0.0
    for k in range(len(counts)):
        count = float(counts[k])
        inverse += count / (x[k] * x[k])
        direct += count * x[k] * x[k]
        spread += count * (x[k] - mean) * (x[k] - mean)
        squares += count * count
    return inverse, direct, spread, squares
