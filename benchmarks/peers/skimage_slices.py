"""The screener's features in plain scikit-image: the peer for speed, and the tests' reference."""

import numpy as np
from skimage.feature import graycomatrix, graycoprops
from skimage.filters import sobel
from skimage.transform import downscale_local_mean
from skimage.util import view_as_blocks

from neurojax.features.slices import region_masks

MASKS = region_masks(128)


def both_sides(maps):
    return ((maps + maps[::-1]) / 2)[: len(maps) // 2]


def features(one):
    levels = np.clip(np.round(np.float32(one) * 200), 0, 255).astype(float)
    coarse = downscale_local_mean(levels, 8)
    families = [both_sides(downscale_local_mean(levels, 4))]
    for low, high in ((10, 100), (100, 170)):
        families.append(both_sides(downscale_local_mean((levels >= low) & (levels < high), 8)))
    families += [
        np.abs(coarse - coarse[::-1])[:8],
        both_sides(downscale_local_mean(sobel(levels), 16)),
    ]
    cells = view_as_blocks(np.uint8(levels // 16), (16, 16)).reshape(64, 16, 16)
    counts = np.concatenate([graycomatrix(c, [1], [np.pi / 2, 0], 16) for c in cells], axis=2)
    properties = [graycoprops(counts, name) for name in ("contrast", "homogeneity")]
    families += [both_sides(own[:, way].reshape(8, 8)) for way in (0, 1) for own in properties]
    regions = [
        [inside.mean(), inside.std(), *np.histogram(inside, 9, (0, 256))[0] / inside.size]
        for inside in (levels[mask] for mask in MASKS)
    ]
    return np.concatenate([np.ravel(family) for family in [*families, np.transpose(regions)]])


def measure():
    slices = np.load("inputs/slices.npy")
    return lambda: {"features": np.stack([features(one) for one in slices])}
