"""The five texture families together: their neighbourhoods, and the names of their columns."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np
from jaxtyping import Float, Int32, Int64

from neurojax.features.radiomics.compiled import Grey, kernel
from neurojax.features.radiomics.cooccurrence import GLCM, glcm
from neurojax.features.radiomics.neighbourhood import NGTDM, compare_neighbours
from neurojax.features.radiomics.settings import MAX_LEVELS, Settings
from neurojax.features.radiomics.sizes import GLDM, GLRLM, GLSZM, gldm, glrlm, glszm

NAMES = {"glcm": GLCM, "glrlm": GLRLM, "glszm": GLSZM, "gldm": GLDM, "ngtdm": NGTDM}


def texture(
    levels: Int32[np.ndarray, " voxels"],
    level_counts: Int64[np.ndarray, " groups"],
    positions: Int64[np.ndarray, " voxels"],
    starts: Int64[np.ndarray, " groups+1"],
    shape: tuple[int, ...],
    settings: Settings,
) -> Iterator[tuple[str, Float[np.ndarray, "groups features"]]]:
    """Each wanted family's features, for every group. Beyond distance 1 a name is like glcm-d3."""
    wanted, merge = NAMES.keys() & settings.families, settings.merge_directions
    if not wanted:
        return
    grey = Grey(np.zeros(np.prod(shape), np.int32), positions, starts, level_counts)
    _write_keys(levels, grey.keys, positions, starts)
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    adjacent = _neighbours(settings.texture_axes, 1) @ strides
    directions = adjacent[len(adjacent) // 2 :]  # one of each opposite pair

    if "glrlm" in wanted:
        yield "glrlm", glrlm(grey, directions, merge, max(shape))
    for distance in sorted(set(settings.distances)):
        suffix = "" if distance == 1 else f"-d{distance}"
        if "glcm" in wanted:
            yield "glcm" + suffix, glcm(grey, directions * distance, merge)
        if wanted & {"gldm", "ngtdm"}:
            neighbours = _neighbours(settings.texture_axes, distance) @ strides
            tone, alike = compare_neighbours(grey, neighbours, settings.like_pyradiomics)
            if "gldm" in wanted:
                yield "gldm" + suffix, gldm(grey, alike)
            if "ngtdm" in wanted:
                yield "ngtdm" + suffix, tone
    if "glszm" in wanted:  # last, because it erases the keys
        yield "glszm", glszm(grey, adjacent)


@kernel
def _write_keys(
    levels: np.ndarray, keys: np.ndarray, positions: np.ndarray, starts: np.ndarray
) -> None:
    for group in range(len(starts) - 1):
        for voxel in range(starts[group], starts[group + 1]):
            keys[positions[voxel]] = (group + 1) * MAX_LEVELS + levels[voxel]


@cache
def _neighbours(axes: Sequence[int], distance: int) -> Int64[np.ndarray, "offsets 3"]:
    """Every offset within this Chebyshev distance, in order, moving along `axes` alone."""
    spans = [range(-distance, distance + 1) if axis in axes else [0] for axis in range(3)]
    return np.array([offset for offset in product(*spans) if any(offset)])
