"""Voxel grids, and moving volumes between them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from nibabel.affines import voxel_sizes

from neurojax.io.scans import Scan


class Grid(NamedTuple):
    shape: tuple[int, ...]  # x, y, z
    affine: Float[np.ndarray, "4 4"]


def with_shape(grid: Grid, shape: tuple[int, ...]) -> Grid:
    """The same field of view, cut into another number of voxels."""
    zoom = np.divide(grid.shape, shape)
    change = np.diag([*zoom, 1.0])
    change[:3, 3] = (zoom - 1) / 2
    return Grid(tuple(map(int, shape)), grid.affine @ change)


def coarsened(grid: Grid, max_voxels: int, finest_mm: float = 0.0) -> Grid:
    """The finest grid of near-cubic voxels, over the same field of view, within both limits."""
    if np.prod(grid.shape) <= max_voxels and not finest_mm:
        return grid
    sizes = voxel_sizes(grid.affine)
    voxel_mm = max(finest_mm, sizes.min())
    while True:
        shape = np.clip(np.round(grid.shape * sizes / voxel_mm), 1, grid.shape).astype(int)
        if shape.prod() <= max_voxels:
            return with_shape(grid, tuple(shape))
        voxel_mm *= 1.02


def pooling(old: int, new: int, sigma: float) -> Float[np.ndarray, "new old"]:
    """Resamples one axis by Gaussian weights, whose width is `sigma` of the coarser voxels."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    distances = (np.arange(old) - centres[:, None]) / (sigma * max(old / new, 1))
    weights = np.exp(-0.5 * distances**2) * (np.abs(distances) < 5)  # no slow subnormal numbers
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def resized(volume: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The first three axes resampled over the same field of view, without aliasing."""
    for axis, new in enumerate(shape):
        if (old := volume.shape[axis]) != new:
            volume = np.moveaxis(np.tensordot(pooling(old, new, 0.45), volume, (1, axis)), 0, axis)
    return volume


def onto(scan: Scan, grid: Grid) -> Float[np.ndarray, "x y z"]:
    """An RAS scan on another grid, through world space. A 2D picture is stretched to fit."""
    own = Grid(scan.data.shape, scan.affine)
    if 1 in grid.shape or np.allclose(with_shape(own, grid.shape).affine, grid.affine, atol=1e-2):
        return resized(scan.data, grid.shape)
    from scipy import ndimage

    excess = np.maximum(voxel_sizes(grid.affine) / voxel_sizes(scan.affine) - 1, 0)
    smooth = ndimage.gaussian_filter(scan.data, 0.45 * excess)
    to_scan = np.linalg.solve(scan.affine, grid.affine)
    return ndimage.affine_transform(
        smooth, to_scan, output_shape=grid.shape, order=1, mode="grid-constant"
    )
