"""Each voxel against its neighbours: grey tone difference (NGTDM), and the counts for GLDM."""

import numpy as np
from jaxtyping import Float, Int64

from neurojax.features.radiomics.compiled import Grey, helper, kernel, unsigned

NGTDM = ("Busyness", "Coarseness", "Complexity", "Contrast", "Strength")


def compare_neighbours(
    grey: Grey, neighbours: Int64[np.ndarray, " offsets"]
) -> tuple[Float[np.ndarray, "groups 5"], Int64[np.ndarray, " voxels"]]:
    """The NGTDM features, and how many of each voxel's neighbours share its level."""
    features = np.full((len(grey.starts) - 1, len(NGTDM)), np.nan)
    alike = np.empty(len(grey.positions), np.int64)
    _compare(*grey, neighbours, features, alike)
    return features, alike


@kernel
def _compare(
    keys: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    bases: np.ndarray,
    neighbours: np.ndarray,
    features: np.ndarray,
    alike: np.ndarray,
) -> None:
    for group in range(len(features)):
        base, levels = bases[group], bases[group + 1] - bases[group]
        counts, differences = np.zeros(levels, np.int64), np.zeros(levels, np.float64)
        for voxel in range(starts[group], starts[group + 1]):
            here = positions[voxel]
            level = keys[here] - base
            present = total = same = 0
            for step in neighbours:
                other = keys[unsigned(here + step)] - base
                inside = unsigned(other) < unsigned(levels)
                present += inside
                total += inside * other
                same += other == level
            alike[voxel] = same
            if present:
                counts[level] += 1
                differences[level] += abs(level - total / present)
        _write_features(counts, differences, features[group])


@helper
def _write_features(counts: np.ndarray, differences: np.ndarray, features: np.ndarray) -> None:
    voxels = occupied = 0
    difference = weighted = spread = imbalance = complexity = strength = 0.0
    for i in range(len(counts)):
        if counts[i] == 0:
            continue
        voxels += counts[i]
        occupied += 1
        difference += differences[i]
        weighted += counts[i] * differences[i]
        for j in range(i):  # each unordered pair once, hence the twos below
            if counts[j]:
                both, gap = counts[i] + counts[j], i - j
                spread += float(counts[i]) * counts[j] * gap * gap
                imbalance += abs((i + 1) * counts[i] - (j + 1) * counts[j])
                complexity += gap * (counts[i] * differences[i] + counts[j] * differences[j]) / both
                strength += both * gap * gap
    if voxels == 0:
        return
    pairs = occupied * (occupied - 1) / 2
    features[0] = weighted / (2 * imbalance) if imbalance else 0.0
    features[1] = voxels / weighted if weighted else 1e6
    features[2] = 2 * complexity / voxels
    features[3] = spread / voxels / voxels / pairs * difference / voxels if pairs else 0.0
    features[4] = 2 * strength / voxels / difference if difference else 0.0
