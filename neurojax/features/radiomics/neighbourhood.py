"""Each voxel against its neighbours: grey tone difference (NGTDM), and the counts for GLDM."""

import numpy as np
from jaxtyping import Float, Int16, Int64

from neurojax.features.radiomics.compiled import Grey, helper, kernel, unsigned
from neurojax.features.radiomics.settings import MAX_LEVELS

NGTDM = ("Busyness", "Coarseness", "Complexity", "Contrast", "Strength")
STRIP = 128  # consecutive voxels whose neighbours are summed together, by vector instructions


def compare_neighbours(
    grey: Grey, neighbours: Int64[np.ndarray, " offsets"], count_isolated: bool
) -> tuple[Float[np.ndarray, "groups 5"], Int16[np.ndarray, " volume"]]:
    """The NGTDM features, and how many of each voxel's neighbours share its level.

    IBSI's NGTDM leaves out a voxel that has no neighbour; PyRadiomics counts it.
    """
    features = np.full((len(grey.level_counts), len(NGTDM)), np.nan)
    alike = np.zeros(len(grey.keys), np.int16)
    levels = int(grey.level_counts.max(initial=1))
    _compare(grey.keys, neighbours, levels, count_isolated, features, alike)
    return features, alike


@kernel
def _compare(
    keys: np.ndarray,
    neighbours: np.ndarray,
    levels: int,
    count_isolated: bool,
    features: np.ndarray,
    alike: np.ndarray,
) -> None:
    """One sweep of the volume, whatever the groups. `neighbours` is in increasing order."""
    counts = np.zeros(len(features) * levels, np.int64)
    differences = np.zeros(len(features) * levels, np.float64)
    tallies, gaps = np.zeros(STRIP, np.int32), np.zeros(STRIP, np.int32)
    start, stop = -neighbours[0], len(keys) - neighbours[-1]
    while start < stop:
        if keys[unsigned(start)] == 0:
            start += 1
            continue
        first, width = unsigned(start), unsigned(min(STRIP, stop - start))
        for lane in range(width):
            tallies[lane], gaps[lane] = 0, 0
        for step in neighbours:
            for lane in range(width):
                key, other = keys[first + lane], keys[unsigned(start + step) + lane]
                inside = np.int32(key ^ other) < np.int32(MAX_LEVELS)
                tallies[lane] += inside + ((key == other) << 16)  # two counts in one sum
                gaps[lane] += np.int32(other - key) if inside else np.int32(0)
        for lane in range(width):
            key, present = keys[first + lane], tallies[lane] & 0xFFFF
            if key and (present or count_isolated):
                cell = unsigned((key // MAX_LEVELS - 1) * levels + key % MAX_LEVELS)
                alike[first + lane] = tallies[lane] >> 16
                counts[cell] += 1
                differences[cell] += abs(gaps[lane] / max(present, 1))
        start += STRIP
    for group in range(len(features)):
        first_cell, last_cell = group * levels, (group + 1) * levels
        _write_features(
            counts[first_cell:last_cell], differences[first_cell:last_cell], features[group]
        )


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
