"""Grey level co-occurrence (GLCM), from symmetric matrices."""

import numpy as np
from jaxtyping import Float, Int64

from neurojax.features.radiomics.compiled import (
    Grey,
    count_log_count,
    entropy,
    helper,
    kernel,
    unsigned,
)
from neurojax.features.radiomics.settings import MAX_LEVELS

GLCM = (
    "Autocorrelation", "ClusterProminence", "ClusterShade", "ClusterTendency", "Contrast",
    "Correlation", "DifferenceAverage", "DifferenceEntropy", "DifferenceVariance", "Id", "Idm",
    "Idmn", "Idn", "Imc1", "Imc2", "InverseVariance", "JointAverage", "JointEnergy", "JointEntropy",
    "MCC", "MaximumProbability", "SumAverage", "SumEntropy", "SumSquares",
)  # fmt: skip


def glcm(
    grey: Grey, directions: Int64[np.ndarray, " directions"], merge: bool
) -> Float[np.ndarray, "groups 24"]:
    """The mean over the directions that hold a pair, or the features of their merged matrix."""
    sums = np.zeros((len(grey.starts) - 1, len(GLCM) + 1))
    _count_pairs(*grey, directions, merge, sums)
    return sums[:, :-1] / sums[:, -1:]


@kernel
def _count_pairs(
    keys: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    level_counts: np.ndarray,
    directions: np.ndarray,
    merge: bool,
    sums: np.ndarray,
) -> None:
    for group in range(len(sums)):
        base, levels = (group + 1) * MAX_LEVELS, level_counts[group]
        cells = levels * (levels + 1)  # the last column takes neighbours outside the group
        matrices, stride = (1, 0) if merge else (len(directions), cells)
        pairs = np.zeros(matrices * cells, np.int64)
        for here in positions[starts[group] : starts[group + 1]]:
            row = (keys[unsigned(here)] - base) * (levels + 1)
            for step in directions:
                column = min(unsigned(keys[unsigned(here + step)] - base), unsigned(levels))
                pairs[unsigned(row) + column] += 1
                row += stride
        for matrix in range(matrices):
            _add_features(pairs[matrix * cells :], levels, sums[group])


@helper
def _add_features(pairs: np.ndarray, levels: int, sums: np.ndarray) -> None:
    """All but four features follow from the counts by level, by sum and by difference."""
    by_level, by_gap = np.zeros(levels, np.int64), np.zeros(levels, np.int64)
    by_sum = np.zeros(2 * levels, np.int64)
    total, largest, squares, parts = 0, 0, 0.0, 0.0
    for i in range(levels):
        for j in range(i + 1):
            below, above = unsigned(i * (levels + 1) + j), unsigned(j * (levels + 1) + i)
            count = pairs[below] + pairs[above]
            pairs[below] = count
            cells = 1 if i == j else 2
            by_level[unsigned(i)] += count
            by_level[unsigned(j)] += count * (cells - 1)
            by_gap[unsigned(i - j)] += count * cells
            by_sum[unsigned(i + j)] += count * cells
            total += count * cells
            largest = max(largest, count)
            squares += float(count) * count * cells
            parts += count_log_count(count) * cells
    if total == 0:
        return

    level_sum = gap_sum = 0
    for k in range(levels):
        level_sum += (k + 1) * by_level[k]
        gap_sum += k * by_gap[k]
    mean, mean_gap = level_sum / total, gap_sum / total

    variance = gap_variance = inverse = inverse2 = scaled = scaled2 = inverse_variance = 0.0
    for k in range(levels):
        p = by_gap[k] / total
        variance += by_level[k] / total * (k + 1 - mean) * (k + 1 - mean)
        gap_variance += p * (k - mean_gap) * (k - mean_gap)
        inverse += p / (1 + k)
        inverse2 += p / (1 + k * k)
        scaled += p / (1 + k / levels)
        scaled2 += p / (1 + k * k / (levels * levels))
        inverse_variance += p / (k * k) if k else 0.0

    tendency = shade = prominence = 0.0
    for k in range(2 * levels):
        deviation = k + 2 - 2 * mean
        term = by_sum[k] / total * deviation * deviation
        tendency += term
        shade += term * deviation
        prominence += term * deviation * deviation

    contrast = gap_variance + mean_gap * mean_gap
    covariance = (tendency - contrast) / 4
    level_entropy, joint_entropy = entropy(by_level), (count_log_count(total) - parts) / total
    information = 2 * level_entropy - joint_entropy  # IBSI's HXY1 and HXY2 both equal 2 HX
    values = (
        covariance + mean * mean, prominence, shade, tendency, contrast,
        covariance / variance if variance else 1.0,
        mean_gap, entropy(by_gap), gap_variance, inverse, inverse2, scaled2, scaled,
        -information / level_entropy if level_entropy else 0.0,
        np.sqrt(1 - np.exp(-2 * information)) if information > 0 else 0.0,
        inverse_variance, mean, squares / total / total, joint_entropy,
        _maximal_correlation(pairs, by_level) if levels > 1 else 1.0,
        largest / total, 2 * mean, entropy(by_sum), variance, 1.0,
    )  # fmt: skip
    for k in range(len(values)):
        sums[k] += values[k]


@helper
def _maximal_correlation(pairs: np.ndarray, by_level: np.ndarray) -> float:
    """The second largest |eigenvalue| of D^-½ P D^-½, with D the marginal of P.

    Its square is the second eigenvalue of Haralick's Q. On matrices this small LAPACK would take
    longer than all the other features together.
    """
    present, size = np.zeros(len(by_level), np.int64), 0
    scale = np.zeros(len(by_level), np.float64)
    for level in range(len(by_level)):
        if by_level[level]:
            present[size], scale[size] = level, 1 / np.sqrt(by_level[level])
            size += 1
    matrix = np.zeros(size * size, np.float64)
    for i in range(size):
        for j in range(i + 1):
            count = pairs[unsigned(present[i] * (len(by_level) + 1) + present[j])]
            value = count * scale[i] * scale[j]
            matrix[unsigned(i * size + j)] = matrix[unsigned(j * size + i)] = value
    couplings = _tridiagonalise(matrix, size)

    low, high = 0.0, 1.0
    for _ in range(34):  # bisect; the negative pivots of T − xI count the eigenvalues below x
        bound = (low + high) / 2
        upper, lower, within = 1.0, 1.0, 0
        for i in range(size):
            diagonal = matrix[unsigned(i * size + i)]
            upper = diagonal - bound - couplings[i] / upper + 1e-300  # a pivot is never zero
            lower = diagonal + bound - couplings[i] / lower + 1e-300
            within += int(upper < 0) - int(lower < 0)
        low, high = (bound, high) if size - within >= 2 else (low, bound)
    return low


@helper
def _tridiagonalise(matrix: np.ndarray, size: int) -> np.ndarray:
    """Householder's reduction. Leaves the diagonal in place; returns the squared subdiagonal."""
    couplings, mirror = np.zeros(size, np.float64), np.zeros(size, np.float64)
    image = np.zeros(size, np.float64)
    for last in range(size - 1, 0, -1):
        width, norm2 = unsigned(last), 0.0
        for j in range(width):
            mirror[j], image[j] = matrix[unsigned(last * size) + j], 0.0
            norm2 += mirror[j] * mirror[j]
        couplings[last] = norm2
        if norm2 < 1e-60:
            continue
        shift = np.copysign(np.sqrt(norm2), mirror[last - 1])
        scale = 1 / (norm2 + shift * mirror[last - 1])
        mirror[last - 1] += shift
        for i in range(last):
            row, weight = unsigned(i * size), mirror[i] * scale
            for j in range(width):
                image[j] += weight * matrix[row + j]
        overlap = 0.0
        for j in range(width):
            overlap += image[j] * mirror[j]
        for j in range(width):
            image[j] -= overlap * scale / 2 * mirror[j]
        for i in range(last):
            row, mirror_i, image_i = unsigned(i * size), mirror[i], image[i]
            for j in range(width):
                matrix[row + j] -= mirror_i * image[j] + image_i * mirror[j]
    return couplings
