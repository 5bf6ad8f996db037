"""What a model sees of a scan: intensities on a common scale, and soft tissue channels."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from neurojax.imaging.grid import pooling

TISSUE_LEVELS = np.linspace(0.15, 1.0, 6, dtype=np.float32)  # from fluid to white matter
LEVEL_WIDTH = 0.1
SMOOTHING = 0.9  # in voxels of the tissue grid
BRIGHTEST = 20.0  # keeps a hot voxel from dominating a loss


def normalised(volume: Float[np.ndarray, "x y z"], channel: str) -> Float[np.ndarray, "x y z"]:
    """A scan on a scale that its scanner's gain does not change. Zero stays the background.

    White matter comes to about 1 in `image`, and the median uptake to 1 in `pet`.
    Modulated grey matter is a volume already.
    """
    if channel == "grey" or not volume.any():
        return volume
    floor = min(np.percentile(volume[volume != 0], 1), 0)  # a z-scored scan has negative tissue
    volume = np.where(volume != 0, volume - floor, 0)
    tissue = volume[volume > 0.25 * volume[volume > 0].mean()] if (volume > 0).any() else 1.0
    return np.clip(volume / np.percentile(tissue, 95 if channel == "image" else 50), 0, BRIGHTEST)


@jax.jit(static_argnames=("channels", "shape"))
def tissue_maps(
    scan: Float[Array, "x y z channels"], channels: tuple[str, ...], shape: tuple[int, ...]
) -> Float[Array, "a b c maps"]:
    """Smooth, coarse maps for linear models: each tissue level's share of a T1, others as they are.

    Atrophy swaps one tissue for another, which is linear in these maps and not in intensity.
    """
    maps = []
    for name, volume in zip(channels, jnp.moveaxis(jnp.float32(scan), -1, 0), strict=True):
        if name == "image":
            distances = (volume - TISSUE_LEVELS[:, None, None, None]) / LEVEL_WIDTH
            maps.append(jax.nn.softmax(-0.5 * distances**2, axis=0) * (volume > 0.02))
        else:
            maps.append(volume[None])
    axes = [pooling(old, new, SMOOTHING) for old, new in zip(scan.shape, shape, strict=False)]
    pooled = jnp.einsum("mxyz,ax,by,cz->abcm", jnp.concatenate(maps), *axes, precision="highest")
    return mirrored(pooled)


def mirrored(maps: Float[Array, "x ..."]) -> Float[Array, "x ..."]:
    """The mean of the two sides on the left, and half their difference on the right.

    Nothing is lost, and a change to both sides shows in one place with less noise.
    """
    sign = np.where(np.arange(len(maps)) < len(maps) / 2, 1, -1)
    return (maps + sign[:, None, None, None] * maps[::-1]) / 2


def unmirrored[Maps: (Array, np.ndarray)](maps: Maps) -> Maps:
    sign = np.sign((len(maps) - 1) / 2 - np.arange(len(maps)))
    return maps - maps[::-1] * sign[:, None, None, None]
