"""Carrying volumes between a scan's own grid and the template's, in one interpolation."""

import itertools
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Shaped
from numpy.typing import DTypeLike
from scipy import ndimage

from neurojax.imaging import template as icbm
from neurojax.imaging.sampling import (
    Matrix,
    antialias,
    axis_weights,
    indices,
    sample,
    scaling,
    separable,
    spacing,
    transform,
)  # fmt: skip
from neurojax.imaging.warp import FIELD_MM, Field, displaced
from neurojax.io.scans import Scan

BLOCK = (32, 32, 32)


def pull(scan: Scan, to_scan: Matrix, field: Field, mm: float) -> Float[np.ndarray, "x y z"]:
    """A scan's values on a template grid, blurred first if its voxels are much finer."""
    data, steps = scan.data, mm / spacing(scan.affine)
    if steps.max() > 1.05:
        sizes = zip(data.shape, steps, strict=True)
        data = separable(data, [axis_weights(n, np.arange(n), antialias(by)) for n, by in sizes])
    voxels = transform(np.linalg.inv(scan.affine) @ to_scan, displaced(field, mm))
    return ndimage.map_coordinates(data, voxels, order=1, mode="constant")


def _inside(voxels: list, shape: tuple[int, ...]) -> Array:
    x, y, z = (abs(at - (size - 1) / 2) <= size / 2 for at, size in zip(voxels, shape, strict=True))
    return x & y & z


def seen(scan: Scan, to_scan: Matrix, mm: float) -> Bool[np.ndarray, "x y z"]:
    """Which voxels of a template grid lie in a scan's field of view."""
    to_voxels = np.linalg.inv(scan.affine) @ to_scan @ icbm.grid_affine(mm)
    return np.asarray(_inside(transform(to_voxels, indices(icbm.grid_shape(mm))), scan.data.shape))


@jax.jit
def _locate(shifts: Field, to_field: Array, to_volume: Array) -> list[Array]:
    at, voxels = (transform(matrix, indices(BLOCK)) for matrix in (to_field, to_volume))
    return [voxel + sample(shift, at) for voxel, shift in zip(voxels, shifts, strict=True)]


def push(
    read: Callable[[list[Array], tuple[slice, ...]], Array],
    affine: Matrix,
    inverse: Field,
    to_scan: Matrix,
    scan: Scan,
    dtype: DTypeLike,
    needed: Bool[np.ndarray, "x y z"] | None = None,
) -> Shaped[np.ndarray, "x y z"]:
    """Fill a scan's grid by `read(voxels, window)`, given where a window lies on the grid `affine`.

    Windows have one shape. Those outside the template's box, or with no voxel `needed`, stay zero.
    """
    to_field, to_volume = (
        np.linalg.inv(to_scan @ grid) @ scan.affine for grid in (icbm.grid_affine(FIELD_MM), affine)
    )
    box = np.array(list(itertools.product(*[(0, n - 1) for n in icbm.grid_shape(FIELD_MM)], [1])))
    corners = np.linalg.solve(to_field, box.T)[:3]
    low, high = np.clip([corners.min(1), corners.max(1) + 1], 0, scan.data.shape).astype(int)
    shifts = jnp.asarray(np.tensordot(np.linalg.inv(affine[:3, :3]), inverse, 1), jnp.float32)
    result = np.zeros_like(scan.data, dtype)
    for start in itertools.product(*map(range, low, high, BLOCK, strict=True)):
        window = tuple(slice(at, at + size) for at, size in zip(start, BLOCK, strict=True))
        if needed is None or needed[window].any():
            offset = scaling(1.0, np.array(start))
            values = read(_locate(shifts, to_field @ offset, to_volume @ offset), window)
            result[window] = np.asarray(values)[*map(slice, result[window].shape)]
    return result


@partial(jax.jit, static_argnames="order")
def _read(volume: Array, voxels: list[Array], order: int) -> Array:
    return sample(volume, voxels, order) * _inside(voxels, volume.shape)


def push_volume(
    volume: Scan,
    inverse: Field,
    to_scan: Matrix,
    scan: Scan,
    needed: Bool[np.ndarray, "x y z"] | None = None,
) -> Shaped[np.ndarray, "x y z"]:
    """A template-space volume on a scan's grid. Whole numbers are labels, and stay whole."""
    whole = volume.data.dtype.kind in "iu"
    data = jnp.asarray(volume.data, np.int32 if whole else np.float32)

    def read(voxels: list[Array], _: tuple[slice, ...]) -> Array:
        return _read(data, voxels, order=0 if whole else 1)

    return push(read, volume.affine, inverse, to_scan, scan, data.dtype, needed)
