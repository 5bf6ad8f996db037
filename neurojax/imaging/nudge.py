"""A small, smooth alignment of tissue maps to their cohort's mean.

After an affine registration a temporal lobe can still be several millimetres out, which hides a
focal loss from a linear model. This deformation is too smooth to undo the loss itself.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from neurojax.imaging.channels import mirrored, unmirrored
from neurojax.imaging.grid import pooling
from neurojax.imaging.sampling import indices, sample
from neurojax.models.barrier import unfused
from neurojax.objectives.rows import matmul

STEPS = 10
SMOOTHING = 3.0  # of each update, in voxels of the template
FIELD_SMOOTHING = 0.6
Field = Float[Array, "3 a b c"]


@jax.jit
def nudged(
    maps: Float[Array, "x y z maps"], levels: Float[Array, " maps"], template: Float[Array, "a b c"]
) -> Float[Array, "x y z maps"]:
    """Mirrored tissue maps, moved so that their intensity, `maps @ levels`, fits the template."""
    maps, shape = unmirrored(jnp.float32(maps)), maps.shape[:3]
    guide = _resampled(jnp.sum(maps * levels, -1)[None], template.shape, 0.45)[0]
    zoom = np.divide(shape, template.shape)[:, None, None, None]
    field = zoom * jax.image.resize(demons(guide, template), (3, *shape), "linear")
    # Fused with its neighbours, the move takes four times as long.
    moved = unfused(_moved(*unfused((maps, field))))
    return mirrored(moved)


def demons(volume: Float[Array, "a b c"], template: Float[Array, "a b c"]) -> Field:
    """Thirion's demons: where in the volume each voxel of the template lies. Thin axes stay."""

    def step(_: int, field: Field) -> Field:
        moved = _moved(volume, field)
        gap = template - moved
        slopes = jnp.stack(
            [
                jnp.asarray(jnp.gradient(moved, axis=axis)) if size > 4 else 0 * gap
                for axis, size in enumerate(gap.shape)
            ]
        )
        update = gap * slopes / (jnp.sum(slopes**2, 0) + gap**2 + 1e-3)
        field += _resampled(update, gap.shape, SMOOTHING)
        return _resampled(field, gap.shape, FIELD_SMOOTHING)

    return jax.lax.fori_loop(0, STEPS, step, jnp.zeros((3, *volume.shape)))


def _moved(volume: Float[Array, "a b c *maps"], field: Field) -> Float[Array, "a b c *maps"]:
    return sample(volume, [at + by for at, by in zip(indices(field.shape[1:]), field, strict=True)])


def _resampled(volumes: Float[Array, "n x y z"], shape: tuple[int, ...], sigma: float) -> Array:
    """A stack of products along each axis. An einsum would spend as long again on transposes."""
    x, y, z = (pooling(old, new, sigma) for old, new in zip(volumes.shape[1:], shape, strict=True))
    n, *old = volumes.shape
    planes = matmul(jnp.tile(x, (n, 1, 1)), volumes.reshape(n, old[0], -1)).reshape(-1, *old[1:])
    lines = matmul(jnp.tile(y, (len(planes), 1, 1)), planes).reshape(-1, old[2])
    return matmul(lines, jnp.asarray(z.T)).reshape(n, *shape)
