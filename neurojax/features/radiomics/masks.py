"""Radiomics of a scan and a label map as they are stored, each on a grid of its own."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from jaxtyping import Shaped
from nibabel.affines import apply_affine, voxel_sizes

from neurojax.features.radiomics.measure import DEFAULTS, Measurements, extract
from neurojax.features.radiomics.settings import Settings
from neurojax.io.scans import Scan, to_ras

SAME_GRID_VOXELS = 0.05  # grids whose corners lie closer than this differ by rounding alone


def extract_scan(
    scan: Scan, mask: Scan, settings: Settings = DEFAULTS, regions: Sequence[int] | None = None
) -> Measurements:
    """`extract` on the scan's own voxels, turned to RAS so that their stored order is immaterial.

    A mask on another grid is carried there in world space, and keeps a row for every label.
    """
    scan, mask = to_ras(scan), to_ras(mask)
    spacing = voxel_sizes(scan.affine)
    if same_grid(scan, mask):
        return extract(scan.data, mask.data, spacing, settings, regions)
    numbers = np.unique(mask.data[mask.data != 0]).tolist() if regions is None else regions
    result = extract(scan.data, _nearest(mask, scan), spacing, settings, numbers)
    seen = _nearest(Scan(np.ones(scan.data.shape, bool), scan.affine), mask)
    inside, outside = (set(np.unique(mask.data[where]).tolist()) for where in (seen, ~seen))
    notes = dict(result.notes)
    for number in outside.intersection(numbers):
        cut = f"Part of the region lies outside the scan. {notes.get(number, '')}".strip()
        notes[number] = cut if number in inside else "The region lies outside the scan."
    return replace(result, notes=notes)


def same_grid(one: Scan, other: Scan) -> bool:
    """Whether two scans have the same voxels, in whatever order they are stored."""
    one, other = to_ras(one), to_ras(other)
    corners = np.array(list(product(*((0, size) for size in one.data.shape))))
    moved = apply_affine(np.linalg.solve(other.affine, one.affine), corners)
    return one.data.shape == other.data.shape and np.abs(moved - corners).max() < SAME_GRID_VOXELS


def _nearest(source: Scan, target: Scan) -> Shaped[np.ndarray, "x y z"]:
    from scipy.ndimage import affine_transform

    to_source = np.linalg.solve(source.affine, target.affine)
    to_source[:3, 3] += 1e-3  # halfway rounds up, whatever the rounding in the headers
    return affine_transform(
        source.data, to_source, output_shape=target.data.shape, order=0, mode="grid-constant"
    )
