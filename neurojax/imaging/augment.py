"""Random changes to a batch of volumes, made on the device."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, PRNGKeyArray

Volumes = Float[Array, "n x y z channels"]


@dataclass(frozen=True)
class Augmentation:
    """The largest of each change. A zoom with a shift is a random crop."""

    flip: bool = True  # left to right
    zoom: float = 0.05
    shift: float = 0.02  # of the field of view
    degrees: float = 0.0  # needs a gather, which on a CPU costs more than the rest together
    gain: float = 0.1
    contrast: float = 0.15


def augment(key: PRNGKeyArray, volumes: Volumes, limits: Augmentation) -> Volumes:
    """Each row gets its own crop, flip, rotation, gain and contrast."""
    draws = jax.random.uniform(key, (12, len(volumes)), minval=-1, maxval=1)
    zooms, shifts, angles, (flips, gains, contrasts) = jnp.split(draws, 4)
    scales = 1 + limits.zoom * zooms
    if limits.flip:
        scales = scales.at[0].multiply(jnp.where(flips < 0, -1, 1))
    if limits.degrees:
        volumes = jax.vmap(rotate)(volumes, jnp.deg2rad(limits.degrees) * angles.T)
    volumes = stretch(volumes, scales, limits.shift * shifts)
    gain = (1 + limits.gain * gains)[:, None, None, None, None]
    bend = (limits.contrast * contrasts)[:, None, None, None, None]
    return gain * volumes * (1 + bend * (1 - jnp.minimum(volumes, 1)))


def stretch(volumes: Volumes, scales: Float[Array, "3 n"], shifts: Float[Array, "3 n"]) -> Volumes:
    """Linear resampling about the centre, as one matrix product an axis. Edges are repeated."""
    n, *shape, channels = volumes.shape
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        centre, places = (size - 1) / 2, jnp.arange(size)
        source = centre + scales[axis, :, None] * (places - centre) + size * shifts[axis, :, None]
        weights = jax.nn.relu(1 - jnp.abs(jnp.clip(source, 0, size - 1)[..., None] - places))
        old = "xyz"[axis]
        volumes = jnp.einsum(f"nw{old},nxyzc->n{'xyz'.replace(old, 'w')}c", weights, volumes)
    return volumes


def rotate(
    volume: Float[Array, "x y z channels"], radians: Float[Array, "3"]
) -> Float[Array, "x y z channels"]:
    """A turn about the centre by a rotation vector. A slice turns only in its own plane."""
    shape = jnp.array(volume.shape[:3])
    in_plane = (shape > 1)[:, None] & (shape > 1)
    turn = jax.scipy.linalg.expm(jnp.cross(jnp.eye(3), radians) * in_plane)
    centre = (shape[:, None, None, None] - 1) / 2
    source = jnp.tensordot(turn, jnp.indices(volume.shape[:3]) - centre, 1) + centre
    sample = jax.vmap(lambda one: map_coordinates(one, list(source), 1, "nearest"), -1, -1)
    return sample(volume)
