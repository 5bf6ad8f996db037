"""The screener's 1,111 features of a 128 x 128 slice, and the five regions that it is cut into.

A slice's first axis runs from left to right and its second upwards. White matter is about 1.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

REGIONS = {  # left, bottom, right and top, in sixteenths
    "Upper cortex": (0, 11, 16, 16),
    "Centre and ventricles": (5, 5, 11, 11),
    "Left side": (0, 5, 5, 11),
    "Right side": (11, 5, 16, 11),
    "Lower cortex": (0, 0, 16, 5),
}
WHITE = 200  # the grey level of white matter, among 256
TISSUES = (10, 100, 170)  # where fluid, grey matter and white matter begin
BINS = 9
FAMILIES = {"pixels": 512, "tissue": 256, "asymmetry": 128, "texture": 160, "regions": 55}

Slices = Float[Array, "n x y"]


def region_masks(side: int) -> Bool[np.ndarray, "regions x y"]:
    masks = np.zeros((len(REGIONS), side, side), bool)
    for mask, box in zip(masks, REGIONS.values(), strict=True):
        left, bottom, right, top = np.multiply(box, side) // 16
        mask[left:right, bottom:top] = True
    return masks


@jax.jit
def slice_features(slices: Slices) -> Float[Array, "n features"]:
    """The families in the order of `FAMILIES`. Only `regions` tells left from right."""
    levels = jnp.clip(jnp.round(jnp.float32(slices) * WHITE), 0, 255)
    tissue = [
        (levels >= low) & (levels < high) for low, high in zip(TISSUES, TISSUES[1:], strict=False)
    ]
    left, right = _sides(_pooled(levels, 8))
    families = [
        _both_sides(_pooled(levels, 4)),
        *(_both_sides(_pooled(mask, 8)) for mask in tissue),
        jnp.abs(left - right),
        *map(_both_sides, _texture(levels)),
        *_region_summaries(levels),
    ]
    return jnp.concatenate([family.reshape(len(slices), -1) for family in families], axis=1)


@jax.jit
def quality(one: Float[Array, "x y"]) -> Float[Array, "3"]:
    """The share that is not background, the mean level there, and the sharpness."""
    x = jnp.float32(one)

    def detail(step: int) -> Array:
        return (
            jnp.square(x[step:] - x[:-step]).mean() + jnp.square(x[:, step:] - x[:, :-step]).mean()
        )

    share = (x > 0.05).mean()
    sharpness = detail(1) / (detail(3) + 1e-9) - 1 / 9  # a smooth ramp's ratio is a ninth
    return jnp.stack([share, x.mean() / (share + 1e-9), sharpness])


def _texture(levels: Slices) -> list[Float[Array, "n 8 8"]]:
    """For each 16 x 16 cell: the mean gradient, then co-occurrence contrast and homogeneity.

    Both are means over neighbouring pairs, in 16 grey levels, so no matrix need be counted.
    """
    padded, coarse = jnp.pad(levels, ((0, 0), (1, 1), (1, 1)), "edge"), jnp.floor(levels / 16)
    across, along = padded[:, 2:] - padded[:, :-2], padded[:, :, 2:] - padded[:, :, :-2]
    sobel_x = across[:, :, 2:] + 2 * across[:, :, 1:-1] + across[:, :, :-2]
    sobel_y = along[:, 2:] + 2 * along[:, 1:-1] + along[:, :-2]
    maps = [_pooled(jnp.sqrt((sobel_x**2 + sobel_y**2) / 32), 16)]
    in_cell = jnp.where(np.arange(levels.shape[1]) % 16 < 15, 16 / 15, 0.0)
    for axis, weight in ((1, in_cell[:, None]), (2, in_cell)):
        squared = jnp.square(jnp.roll(coarse, -1, axis) - coarse)
        maps += [_pooled(weight * squared, 16), _pooled(weight / (1 + squared), 16)]
    return maps


def _region_summaries(levels: Slices) -> list[Float[Array, "n regions"]]:
    """Each region's mean and deviation, and its share in each of nine bins of grey levels."""
    masks = region_masks(16)
    weights = np.float32(masks / masks.sum((1, 2), keepdims=True))

    def mean(values: Array) -> Array:
        return jnp.einsum("nxy,rxy->nr", _pooled(values, 8), weights, precision="highest")

    bins = jnp.floor(levels * BINS / 256)
    deviation = jnp.sqrt(jnp.maximum(mean(levels**2) - mean(levels) ** 2, 0))
    return [mean(levels), deviation, *(mean(bins == each) for each in range(BINS))]


def _pooled(values: Array, size: int) -> Float[Array, "n a b"]:
    """Means of square blocks, an axis at a time, which XLA vectorises."""
    n, x, y = values.shape
    rows = jnp.float32(values).reshape(n, x // size, size, y).sum(2)
    return rows.reshape(n, x // size, y // size, size).sum(3) / size**2


def _sides(maps: Array) -> tuple[Array, Array]:
    half = maps.shape[1] // 2
    return maps[:, :half], maps[:, ::-1][:, :half]


def _both_sides(maps: Array) -> Array:
    return jnp.add(*_sides(maps)) / 2
