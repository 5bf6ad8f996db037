"""Cutting out the part of a scan that holds the regions, and resampling it."""

import numpy as np
from jaxtyping import Bool, Float, Int, Real, Shaped

from neurojax.errors import InputError

MAX_RESAMPLED_VOXELS = 2**26
SPLINE_REACH = 16  # voxels; the cubic spline's weights fall by 0.27 with each


def bounding_box(inside: Bool[np.ndarray, "x y z"]) -> Int[np.ndarray, "3 2"]:
    """Start and stop along each axis; the whole volume if nothing is inside."""
    face = np.asarray(inside.any(axis=0))
    shadows = map(np.asarray, (inside.any(axis=(1, 2)), face.any(axis=1), face.any(axis=0)))
    return np.array([(s.argmax(), len(s) - s[::-1].argmax()) for s in shadows])


def cut_mirrored(image: Real[np.ndarray, "x y z"], box: Int[np.ndarray, "3 2"]) -> np.ndarray:
    """A C-ordered float64 copy of the box; beyond its edge the image is mirrored."""
    within = np.clip(box, 0, np.array(image.shape)[:, None])
    part = image[slices(within)]
    if (within != box).any():
        part = np.pad(part, np.abs(box - within), mode="symmetric")
    return np.array(part, np.float64, order="C")


def slices(box: Int[np.ndarray, "3 2"]) -> tuple[slice, ...]:
    return tuple(slice(*ends) for ends in box.tolist())


def filled(
    volume: Float[np.ndarray, "x y z"], missing: Bool[np.ndarray, "x y z"]
) -> Float[np.ndarray, "x y z"]:
    """Missing voxels take their nearest neighbour's value, so that filters see no false edge."""
    if not missing.any() or missing.all():
        return volume
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(missing, return_distances=False, return_indices=True)
    return volume[*nearest]


def resample(
    image: Real[np.ndarray, "x y z"],
    labels: Int[np.ndarray, "x y z"],
    steps: Float[np.ndarray, " 3"],
    box: Int[np.ndarray, "3 2"],
    margins: Int[np.ndarray, " 3"],
    align_corners: bool,
) -> tuple[Float[np.ndarray, "i j k"], Int[np.ndarray, "i j k"]]:
    """Cubic splines for the image and nearest neighbours for labels, `steps` old voxels apart.

    The new grid belongs to the whole image, and only `box` with `margins` new voxels is computed.
    An axis whose step is 1 is left whole.
    """
    from scipy import ndimage

    sizes = np.minimum(np.diff(box)[:, 0] / steps + 2 * margins, image.shape / steps)
    if (voxels := np.where(steps == 1, image.shape, sizes).prod()) > MAX_RESAMPLED_VOXELS:
        raise InputError(
            f"Resampling would make {voxels:.3g} voxels, and the limit is "
            f"{MAX_RESAMPLED_VOXELS:,}. Choose larger voxels."
        )
    window, grids = np.array([(0, size) for size in image.shape]), {}
    for axis in np.flatnonzero(steps != 1).tolist():
        centres = _centres(image.shape[axis], steps[axis], align_corners)
        first, last = np.searchsorted(centres, box[axis] - 0.5)
        centres = centres[max(first - margins[axis] - 1, 0) : last + margins[axis] + 1]
        ends = centres[0] - SPLINE_REACH, centres[-1] + SPLINE_REACH
        window[axis] = np.clip(ends, (0, 1), (image.shape[axis] - 1, image.shape[axis]))
        grids[axis] = centres - window[axis, 0]

    volume, labels = cut_mirrored(image, window), labels[slices(window)]
    missing = ~np.isfinite(volume)
    volume = filled(volume, missing)
    for axis, centres in grids.items():
        size = volume.shape[axis]
        weights = ndimage.affine_transform(
            np.eye(size), [steps[axis], 1], [centres[0], 0], (len(centres), size), mode="mirror"
        )
        volume = np.moveaxis(np.tensordot(weights, volume, (1, axis)), 0, axis)
        labels, missing = _nearest(labels, centres, axis), _nearest(missing, centres, axis)
    # Rounding to the precision of a scan keeps a flat region flat, so that no noise is binned.
    return np.where(missing, np.nan, volume).astype(np.float32), labels


def _centres(size: int, step: float, align_corners: bool) -> Float[np.ndarray, " new"]:
    """The new voxels' centres, in old voxels. IBSI aligns the centres of the two grids."""
    count = max(1, int(np.ceil(size / step - 1e-2)))
    if align_corners:
        return (np.arange(count) + 0.5) * step - 0.5
    return (size - 1) / 2 + (np.arange(count) - (count - 1) / 2) * step


def _nearest(volume: Shaped[np.ndarray, "x y z"], centres: np.ndarray, axis: int) -> np.ndarray:
    """Halfway rounds up, even when the spacing in the header is slightly off."""
    return volume.take(np.floor(centres + 0.501).astype(int), axis, mode="clip")
