"""Random changes to a batch of volumes, made on the device."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from neurojax.models.barrier import unfused

Volumes = Float[Array, "n x y z channels"]


@dataclass(frozen=True)
class Augmentation:
    """The largest of each change. A zoom with a shift is a random crop."""

    flip: bool = True  # left to right
    zoom: float = 0.05
    shift: float = 0.02  # of the field of view
    degrees: float = 3.0
    gain: float = 0.1
    contrast: float = 0.15


def augment(key: PRNGKeyArray, volumes: Volumes, limits: Augmentation) -> Volumes:
    """Each row gets its own crop, flip, rotation, gain and contrast. The result is float32."""
    return change(draw_changes(key, len(volumes)), volumes, limits)


def draw_changes(key: PRNGKeyArray, rows: int) -> Float[Array, "n 12"]:
    return jax.random.uniform(key, (rows, 12), minval=-1, maxval=1)


def change(draws: Float[Array, "n 12"], volumes: Volumes, limits: Augmentation) -> Volumes:
    _, *shape, _ = volumes.shape
    zooms, shifts, angles, others = jnp.split(draws, 4, axis=1)
    scales = 1 + limits.zoom * zooms
    if limits.flip:
        scales = scales.at[:, 0].multiply(jnp.where(others[:, 0] < 0, -1, 1))
    thick = np.array(shape) > 8  # a slice or a thin slab turns only in its own plane
    turns = jnp.cross(jnp.eye(3), jnp.deg2rad(limits.degrees) * angles[:, None])
    turns *= np.outer(thick, thick)
    rotations = jnp.eye(3) + turns + turns @ turns / 2  # the exponential, for small angles
    offsets = limits.shift * shifts * np.array(shape)
    moved = jnp.float32(transform(volumes, rotations * scales[:, None], offsets))
    gain = 1 + limits.gain * others[:, 1, None, None, None, None]
    bend = limits.contrast * others[:, 2, None, None, None, None]
    return gain * moved * (1 + bend * (1 - jnp.minimum(moved, 1)))


def transform(
    volumes: Volumes, matrices: Float[Array, "n 3 3"], offsets: Float[Array, "n 3"]
) -> Volumes:
    """Each voxel takes the value nearest to matrix @ voxel + offset, about the centre.

    One gather makes the whole change, where interpolation would take eight. Edges are repeated.
    """
    n, *shape, channels = volumes.shape
    index = jnp.arange(n)[:, None, None, None]
    places = np.ix_(*(np.arange(size, dtype=np.float32) - (size - 1) / 2 for size in shape))
    for axis, size in enumerate(shape):
        source = (offsets[:, axis] + size / 2)[:, None, None, None]
        for other, place in enumerate(places):
            source = source + matrices[:, axis, other, None, None, None] * place
        index = index * size + jnp.int32(jnp.clip(source, 0, size - 1))
    flat = jnp.asarray(volumes).reshape(-1, channels)
    # Fused with its neighbours, the gather takes three times as long.
    picked = flat.at[unfused(index)]
    return unfused(picked.get(mode="promise_in_bounds", wrap_negative_indices=False))
