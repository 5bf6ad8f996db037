"""The five texture families together: their neighbourhoods, and the names of their columns."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np
from jaxtyping import Float, Int32, Int64

from neurojax.features.radiomics.compiled import Grey
from neurojax.features.radiomics.cooccurrence import GLCM, glcm
from neurojax.features.radiomics.neighbourhood import NGTDM, compare_neighbours
from neurojax.features.radiomics.settings import Settings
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
    bases = np.concatenate([[1], 1 + level_counts.cumsum()])
    grey = Grey(np.zeros(np.prod(shape), np.int32), positions, starts, bases)
    grey.keys[positions] = levels + bases[:-1].astype(np.int32).repeat(np.diff(starts))
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    adjacent = _neighbours(settings.texture_axes, 1) @ strides
    directions = adjacent[len(adjacent) // 2 :]  # one of each opposite pair

    if "glrlm" in wanted:
        yield "glrlm", glrlm(grey, directions, merge, max(shape))
    if "glszm" in wanted:
        yield "glszm", glszm(grey, adjacent)
    for distance in sorted(set(settings.distances)):
        suffix = "" if distance == 1 else f"-d{distance}"
        if "glcm" in wanted:
            yield "glcm" + suffix, glcm(grey, directions * distance, merge)
        if wanted & {"gldm", "ngtdm"}:
            neighbours = _neighbours(settings.texture_axes, distance) @ strides
            tone, alike = compare_neighbours(grey, neighbours)
            if "gldm" in wanted:
                yield "gldm" + suffix, gldm(grey, alike)
            if "ngtdm" in wanted:
                yield "ngtdm" + suffix, tone


@cache
def _neighbours(axes: Sequence[int], distance: int) -> Int64[np.ndarray, "offsets 3"]:
    """Every offset within this Chebyshev distance, in order, moving along `axes` alone."""
    spans = [range(-distance, distance + 1) if axis in axes else [0] for axis in range(3)]
    return np.array([offset for offset in product(*spans) if any(offset)])
