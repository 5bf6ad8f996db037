"""What the losses share: means over the rows that count, and comparisons between rows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PyTree

from neurojax.objectives.shapes import Axis, Codes, Ids, Images, Mask, Scalar, Weights

TINY = 1e-12
MIN_MEDIAN = 1e-3  # of squared distances, so that collapsed codes have bounded gradients


def float32(x: Array) -> Array:
    return jnp.asarray(x, jnp.float32)


def matmul(a: Array, b: Array) -> Array:
    """A product in full float32. Accelerators round by default, and these losses subtract."""
    return jnp.matmul(float32(a), float32(b), precision="highest")


def difference(a: Array, b: Array) -> Array:
    """a - b in float32, refusing to broadcast."""
    if a.shape != b.shape:
        raise ValueError(f"Expected equal shapes, got {a.shape} and {b.shape}.")
    return float32(a) - float32(b)


def gathered(rows: PyTree, axis_name: Axis) -> PyTree:
    """Each array with the rows of every device along the axis, in the devices' order.

    It is a sum of padded copies, since shard_map knows that a sum is the same on every device and
    does not know it of `all_gather`.
    """
    if axis_name is None:
        return rows

    def gather(own: Array) -> Array:
        places = jnp.zeros((jax.lax.axis_size(axis_name), *own.shape), own.dtype)
        every = jax.lax.psum(places.at[jax.lax.axis_index(axis_name)].set(own), axis_name)
        return jax.lax.collapse(every, 0, 2)

    return jax.tree.map(gather, rows)


def row_mean(
    values: Float[Array, " n"],
    keep: Bool[Array, " n"] | bool,
    weights: Weights = None,
    axis_name: Axis = None,
) -> Scalar:
    """The weighted mean of the kept rows, or 0 if there are none."""
    share = jnp.where(keep, jnp.ones_like(values) if weights is None else float32(weights), 0.0)
    values, share = gathered((values, share), axis_name)
    total = share.sum()
    return jnp.sum(share * values) / jnp.where(total > 0, total, 1.0)


def voxel_mean(images: Images, mask: Mask = None) -> Float[Array, " n"]:
    """Each row's mean inside a mask that broadcasts against the images."""
    axes = tuple(range(1, images.ndim))
    if mask is None:
        return images.mean(axes)
    mask = jax.lax.broadcast_to_rank(float32(mask), images.ndim)
    return (images * mask).mean(axes) / jnp.maximum(mask.mean(axes), TINY)


def same(a: Ids, b: Int[Array, " m"]) -> Bool[Array, "n m"]:
    """Which pairs share a known id."""
    return (a[:, None] == b[None]) & (a[:, None] >= 0)


def other_people(people: Ids) -> Bool[Array, "n n"]:
    """Which pairs are two rows that are not known to be one person's."""
    return ~same(people, people) & ~jnp.eye(len(people), dtype=bool)


def unit(codes: Codes) -> Codes:
    """Rows scaled to length 1. A zero row stays zero, with a finite gradient."""
    codes = float32(codes)
    return codes * jax.lax.rsqrt(jnp.sum(codes**2, -1, keepdims=True) + 1e-8)


def squared_distances(x: Codes, y: Float[Array, "m d"]) -> Float[Array, "n m"]:
    origin = jax.lax.stop_gradient(float32(x).mean(0))  # a common offset would cost precision
    x, y = x - origin, y - origin
    return jnp.sum(x**2, -1)[:, None] + jnp.sum(y**2, -1)[None] - 2 * matmul(x, y.T)


def masked_median(values: Float[Array, "n m"], keep: Bool[Array, "n m"]) -> Scalar:
    """The lower median of non-negative values, exactly, with no gradient; 0 if none is kept.

    Such floats order as their bits do, so 31 counts find it. Sorting is far slower on a CPU.
    """
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(values), jnp.int32)
    bits = jnp.where(keep, bits, jnp.iinfo(jnp.int32).max)
    half = float32(keep).sum() / 2

    def decide_bit(step: Array, median: Array) -> Array:
        trial = median | (1 << (30 - step))
        return jnp.where(float32(bits < trial).sum() < half, trial, median)

    median = jax.lax.fori_loop(0, 31, decide_bit, jnp.int32(0))
    return jax.lax.bitcast_convert_type(median, jnp.float32)


def rbf_kernel(x: Codes, y: Float[Array, "m d"], pairs: Bool[Array, "n m"]) -> Float[Array, "n m"]:
    """exp(-|x - y|² / median |x - y|²) on the chosen pairs, and 0 elsewhere."""
    distances = squared_distances(x, y)
    bandwidth = jnp.maximum(masked_median(distances, pairs), MIN_MEDIAN)
    return jnp.where(pairs, jnp.exp(-jnp.maximum(distances, 0.0) / bandwidth), 0.0)
