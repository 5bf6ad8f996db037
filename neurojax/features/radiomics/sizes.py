"""Runs (GLRLM), zones (GLSZM) and dependence (GLDM): counts by grey level and by a size."""

import numpy as np
from jaxtyping import Float, Int16, Int64

from neurojax.features.radiomics.compiled import Grey, entropy, helper, kernel, unsigned
from neurojax.features.radiomics.settings import MAX_LEVELS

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
CHUNK = 1024  # voxels whose runs are followed together, in the cache


def glrlm(
    grey: Grey, directions: Int64[np.ndarray, " directions"], merge: bool, longest: int
) -> Float[np.ndarray, "groups 16"]:
    """As for the GLCM, a direction counts if two voxels of the group are neighbours along it."""
    sums = np.zeros((len(grey.starts) - 1, len(_NAMES) + 1))
    _count_runs(*grey, directions, len(directions) if merge else 1, longest, sums)
    return sums[:, :-1] / sums[:, -1:]


def glszm(grey: Grey, neighbours: Int64[np.ndarray, " offsets"]) -> Float[np.ndarray, "groups 16"]:
    """Leaves `grey.keys` erased."""
    sums = np.zeros((len(grey.starts) - 1, len(_NAMES) + 1))
    # NumPy's zeros, unlike numba's, cost nothing until they are touched.
    queue, row_of = np.zeros((2, len(grey.positions) + 1), np.int64)
    _count_zones(*grey, neighbours, queue, row_of, sums)
    return sums[:, :-1]


def gldm(grey: Grey, alike: Int16[np.ndarray, " volume"]) -> Float[np.ndarray, "groups 14"]:
    """`alike` counts each voxel's neighbours that share its level."""
    sums = np.zeros((len(grey.starts) - 1, len(_NAMES) + 1))
    _count_dependence(*grey, alike, int(alike.max(initial=0)) + 1, sums)
    return sums[:, : len(GLDM)]


@kernel
def _count_runs(
    keys: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    level_counts: np.ndarray,
    directions: np.ndarray,
    merged: int,
    longest: int,
    sums: np.ndarray,
) -> None:
    """Only runs of two or more are followed; the voxels that are left over are runs of one."""
    heads, sizes = np.zeros(CHUNK, np.int64), _one_to(longest)
    for group in range(len(sums)):
        voxels = positions[starts[group] : starts[group + 1]]
        base, levels = (group + 1) * MAX_LEVELS, level_counts[group]
        histogram, counts = np.zeros(levels, np.int64), np.zeros(longest * levels, np.int64)
        for here in voxels:
            histogram[unsigned(keys[unsigned(here)] - base)] += 1
        for first in range(0, len(directions), merged):
            used, rows = 0, 1
            for step in directions[first : first + merged]:
                if _has_pair(keys, voxels, step, base, levels):
                    used += 1
                    for start in range(0, len(voxels), CHUNK):
                        chunk = voxels[start : start + CHUNK]
                        rows = max(rows, _follow(keys, chunk, step, base, levels, heads, counts))
            if used == 0:
                continue
            for level in range(levels):
                counts[level] = used * histogram[level]
                for row in range(1, rows):
                    counts[level] -= sizes[row] * counts[row * levels + level]
            _add_features(counts[: rows * levels], sizes, levels, used * len(voxels), sums[group])
            for cell in range(rows * levels):
                counts[cell] = 0


@helper
def _follow(
    keys: np.ndarray,
    voxels: np.ndarray,
    step: int,
    base: int,
    levels: int,
    heads: np.ndarray,
    counts: np.ndarray,
) -> int:
    """Counts the runs that start at `voxels`, and returns the longest.

    All advance together, and those that end are dropped without a branch: none could be predicted.
    """
    found, length = 0, 1
    for here in voxels:
        key, heads[unsigned(found)] = keys[unsigned(here)], here
        found += (keys[unsigned(here + step)] == key) & (keys[unsigned(here - step)] != key)
    while found:
        running, found, length = found, 0, length + 1
        for here in heads[:running]:
            key, heads[unsigned(found)] = keys[unsigned(here)], here
            continues = keys[unsigned(here + length * step)] == key
            counts[unsigned((length - 1) * levels + key - base)] += 1 - continues
            found += continues
    return length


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
    level_counts: np.ndarray,
    neighbours: np.ndarray,
    queue: np.ndarray,
    row_of: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Floods each zone, erasing it from `keys`. Only the sizes that occur get a row."""
    for group in range(len(sums)):
        voxels = positions[starts[group] : starts[group + 1]]
        base, levels = (group + 1) * MAX_LEVELS, level_counts[group]
        most = int(np.sqrt(2.0 * len(voxels))) + 1  # k different sizes take k² / 2 voxels
        counts, sizes = np.zeros(most * levels, np.int64), np.zeros(most, np.int64)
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
                    other, queue[unsigned(size)] = keys[unsigned(here + step)], here + step
                    keys[unsigned(here + step)] = other * (other != key)
                    size += other == key
            if row_of[size] == 0:
                sizes[rows] = size
                rows += 1
                row_of[size] = rows
            counts[(row_of[size] - 1) * levels + key - base] += 1
        _add_features(counts[: rows * levels], sizes, levels, len(voxels), sums[group])
        for row in range(rows):
            row_of[sizes[row]] = 0


@kernel
def _count_dependence(
    keys: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    level_counts: np.ndarray,
    alike: np.ndarray,
    rows: int,
    sums: np.ndarray,
) -> None:
    sizes = _one_to(rows)
    for group in range(len(sums)):
        base, levels = (group + 1) * MAX_LEVELS, level_counts[group]
        counts = np.zeros(rows * levels, np.int64)
        for here in positions[starts[group] : starts[group + 1]]:
            counts[alike[here] * levels + keys[here] - base] += 1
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
