"""Resampling. Scans of any shape are brought to fixed shapes in NumPy, so JAX compiles once."""

import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from neurojax.io.scans import Scan
from neurojax.models.barrier import unfused

Matrix = Float[np.ndarray, "4 4"]


def spacing(affine: Matrix) -> Float[np.ndarray, " 3"]:
    return np.linalg.norm(affine[:3, :3], axis=0)


def scaling(step: np.ndarray | float, origin: np.ndarray | float) -> Matrix:
    matrix = np.diag([*np.broadcast_to(step, 3), 1.0])
    matrix[:3, 3] = origin
    return matrix


def indices(shape: Sequence[int]) -> list[np.ndarray]:
    """Voxel coordinates, as three arrays that broadcast to `shape`."""
    return list(np.indices(shape, np.float32, sparse=True))


def transform(matrix: Matrix | Array, points: Sequence) -> list:
    """Apply an affine map to points given as their three coordinates."""
    x, y, z = points
    return [row[0] * x + row[1] * y + row[3] + row[2] * z for row in matrix[:3].astype(np.float32)]


def axis_weights(size: int, at: np.ndarray, sigma: float = 0.0) -> Float[np.ndarray, "at size"]:
    """Blur a line of voxels by `sigma` and interpolate it linearly `at` these places."""
    line = np.arange(size)
    weights = np.maximum(0, 1 - np.abs(np.clip(at, 0, size - 1)[:, None] - line))
    if sigma > 0.1:
        blur = np.exp(-0.5 * ((line[:, None] - line) / sigma) ** 2)
        blur[blur < 1e-4] = 0  # denormal numbers would slow the products many times over
        weights = weights @ (blur / blur.sum(1, keepdims=True))
    return weights.astype(np.float32)


def separable[Volume: (np.ndarray, Array)](volume: Volume, weights: Sequence) -> Volume:
    """Apply one matrix along each axis: on a CPU, several times faster than a convolution."""
    x, y, z = weights
    volume = (x @ volume.reshape(len(volume), -1)).reshape(-1, *volume.shape[1:])
    return y @ volume @ z.T


def regrid(scan: Scan, mm: float, shape: Sequence[int], centre: np.ndarray) -> Scan:
    """The scan around a point, along its own axes, in voxels of at least `mm`; zero outside."""
    step = np.maximum(1, mm / spacing(scan.affine))
    step[step < 1.05] = 1  # a plain crop, which blurs nothing
    middle = (np.linalg.inv(scan.affine) @ [*centre, 1])[:3]
    origin = np.round(middle - step * (np.array(shape) - 1) / 2)
    weights = []
    for size, count, start, by in zip(scan.data.shape, shape, origin, step, strict=True):
        at = start + by * np.arange(count)
        inside = np.abs(at - (size - 1) / 2) <= size / 2
        weights.append(axis_weights(size, at, antialias(by)) * inside[:, None])
    return Scan(separable(scan.data, weights), scan.affine @ scaling(step, origin))


def antialias(step: float) -> float:
    """The blur, in voxels, that widens a voxel's point spread to `step` voxels at half height."""
    return float(np.sqrt(max(step**2 - 1, 0)) / 2.355)


@partial(jax.jit, static_argnames="order")
def sample(volume: Shaped[Array, "*axes"], voxels: Sequence, order: int = 1) -> Array:
    """Values at voxel coordinates: nearest, or linear with `order` 1. The edge extends outwards.

    Further axes of the volume are channels. With one flat index this traces and compiles much
    faster than `map_coordinates`.
    """
    sizes, channels = volume.shape[: len(voxels)], volume.shape[len(voxels) :]
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    index, shares = jnp.uint32(0), []
    for at, size, stride in zip(voxels, sizes, strides, strict=True):
        low = jnp.clip(jnp.floor(at) if order else jnp.round(at), 0, max(size - 1 - order, 0))
        index += low.astype(jnp.uint32) * stride
        shares.append(jnp.clip(at - low, 0, 1)[..., *[None] * len(channels)])
    index = unfused(index)  # else each corner's gather works it out again

    def blend(axis: int, offset: int) -> Array:
        if axis == len(sizes) or not order:
            return volume.reshape(-1, *channels).at[index + offset].get(mode="promise_in_bounds")
        near = blend(axis + 1, offset)
        far = blend(axis + 1, offset + strides[axis] * (volume.shape[axis] > 1))
        return near + shares[axis] * (far - near)

    return blend(0, 0)
