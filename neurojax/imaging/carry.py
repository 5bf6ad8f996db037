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
def _locate(inverse: Field, to_template: Array, to_volume: Array) -> list[Array]:
    points = transform(to_template, indices(BLOCK))
    at = transform(np.linalg.inv(icbm.grid_affine(FIELD_MM)), points)
    return transform(
        to_volume, [p + sample(part, at) for p, part in zip(points, inverse, strict=True)]
    )


def push(
    read: Callable[[list[Array], tuple[slice, ...]], Array],
    affine: Matrix,
    inverse: Field,
    to_scan: Matrix,
    scan: Scan,
    dtype: DTypeLike = np.float32,
) -> Shaped[np.ndarray, "x y z"]:
    """Fill a scan's grid by `read(voxels, window)`, given where a window lies on the grid `affine`.

    Windows have one shape, and cover only the template's box; the rest of the scan is zero.
    """
    to_template = np.linalg.inv(to_scan) @ scan.affine
    box = np.array(list(itertools.product(*[(0, n - 1) for n in icbm.grid_shape(FIELD_MM)], [1])))
    corners = (np.linalg.inv(to_template) @ icbm.grid_affine(FIELD_MM) @ box.T)[:3]
    low, high = np.clip([corners.min(1), corners.max(1) + 1], 0, scan.data.shape).astype(int)
    inverse, to_volume = jax.device_put((inverse, np.linalg.inv(affine)))
    result = np.zeros(scan.data.shape, dtype)
    for start in itertools.product(*map(range, low, high, BLOCK)):
        window = tuple(slice(at, at + size) for at, size in zip(start, BLOCK, strict=True))
        voxels = _locate(inverse, to_template @ scaling(1.0, np.array(start)), to_volume)
        result[window] = np.asarray(read(voxels, window))[*map(slice, result[window].shape)]
    return result


@partial(jax.jit, static_argnames="order")
def _read(volume: Array, voxels: list[Array], order: int) -> Array:
    return sample(volume, voxels, order) * _inside(voxels, volume.shape)


def push_volume(
    volume: Scan, inverse: Field, to_scan: Matrix, scan: Scan
) -> Shaped[np.ndarray, "x y z"]:
    """A template-space volume on a scan's grid. Whole numbers are labels, and stay whole."""
    data = jnp.asarray(volume.data)
    whole = volume.data.dtype.kind in "iu"
    data = data if whole else data.astype(np.float32)
    order = 0 if whole else 1
    return push(
        lambda at, _: _read(data, at, order), volume.affine, inverse, to_scan, scan, data.dtype
    )
