"""Where a scan lies in the template, and where the atlases' regions lie in the scan."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage

from neurojax.errors import InputError
from neurojax.features.regions import Region, renumbered
from neurojax.imaging import template as icbm
from neurojax.imaging import warp
from neurojax.imaging.atlas import DEFAULT_ATLAS, load_atlas
from neurojax.imaging.grid import Grid, onto
from neurojax.imaging.native import Native
from neurojax.imaging.pipeline import Transforms, above_air
from neurojax.imaging.sampling import spacing
from neurojax.imaging.store import registered, registered_pet
from neurojax.imaging.tissue import BIAS_MM
from neurojax.io.scans import Scan, read_scan, to_ras

# Neuromorphometrics' numbers
VENTRICLES = (4, 11, 49, 50, 51, 52)
BESIDE_VENTRICLES = (36, 37, 44, 45, 59, 60)  # what an enlarged ventricle pushes aside
FIRST_CORTICAL = 100
VENTRICLE_REACH_MM = 9.0
LEAST_CONTRAST, LEAST_SAMPLES, LEAST_FILLED = 1.05, 10, 0.7
NOT_ALIGNED = (
    "It is not a T1-weighted volume in MNI space, so its regions cannot be placed. "
    "If it is a raw scan, set --config.data.aligned=False."
)


class Head(NamedTuple):
    """A T1 scan on its own voxels, in RAS order, with white matter at 1."""

    image: Scan
    native: Native
    size_ml: float  # inside the skull; NaN for an aligned scan, whose size has been taken out
    aligned: bool

    def atlas(self, name: str = DEFAULT_ATLAS) -> Int[np.ndarray, "x y z"]:
        if not self.aligned:
            return self.native.labels(name)
        grid = _key(self.image)
        if name != DEFAULT_ATLAS:
            return _atlas_on(name, *grid)
        fluid, grey = self.native.transforms.tissues[:2]
        dark = (self.image.data > 0) & (self.image.data < (fluid + grey) / 2)
        reach = _ventricle_reach(*grid)
        return np.where(dark & (reach > 0), reach, _atlas_on(name, *grid))

    def tissue(self, where: Bool[np.ndarray, "x y z"]) -> Float[np.ndarray, " voxels"]:
        """The share of each chosen voxel that is not fluid."""
        fluid, grey = self.native.transforms.tissues[:2]
        return np.clip((self.image.data[where] - fluid) / (grey - fluid), 0, 1)


def locate(path: str, register: bool) -> Native:
    """A scan with its map to the template. An aligned scan's is the identity."""
    if register:
        return Native.of(registered(path))
    scan = read_scan(path)
    white, tissues = _tissue_levels(to_ras(above_air(scan)), path)
    log_bias = np.full(icbm.grid_shape(BIAS_MM), np.log(white), np.float32)
    return Native(scan, _unmoved(log_bias=log_bias, tissues=tissues))


def read_head(path: str, register: bool) -> Head:
    stored = locate(path, register)
    native = Native(to_ras(stored.scan), stored.transforms)
    if register:
        image, size = native.corrected, registered(path).scores["brain_ml"]
    else:
        image = above_air(native.scan).data / np.exp(native.transforms.log_bias.flat[0])
        size = np.nan
    return Head(Scan(image, native.scan.affine), native, size, not register)


def atlas_regions(
    head: Head, regions: tuple[Region, ...], default: Int[np.ndarray, "x y z"]
) -> Int[np.ndarray, "x y z"]:
    """The places, from 1, of regions that name an atlas. Jülich's are cut down to the cortex."""
    result = np.zeros(default.shape, np.uint8)
    for atlas in dict.fromkeys(region.atlas for region in regions if region.atlas):
        own = renumbered(head.atlas(atlas), regions, atlas)
        if atlas == "juelich":
            own *= default >= FIRST_CORTICAL
        result = np.where(result > 0, result, own)
    return result


def read_pet(path: str, t1: str, head: Head) -> Float[np.ndarray, "x y z"]:
    """A PET scan in its own units on the grid of the person's T1."""
    pet = to_ras(read_scan(path))
    to_t1 = np.eye(4)
    if not head.aligned:
        to_pet = registered_pet(path, registered(t1)).transforms().to_scan
        to_t1 = head.native.transforms.to_scan @ np.linalg.inv(to_pet)
    return onto(Scan(pet.data, to_t1 @ pet.affine), Grid(head.image.data.shape, head.image.affine))


def read_labels(path: str, like: Scan) -> Int[np.ndarray, "x y z"]:
    """A label map on a scan's grid."""
    return labels_onto(read_scan(path, labels=True), Grid(like.data.shape, like.affine))


def labels_onto(labels: Scan, grid: Grid) -> Int[np.ndarray, "x y z"]:
    labels = to_ras(labels)
    to_labels = np.linalg.solve(labels.affine, grid.affine)
    if labels.data.shape == grid.shape and np.allclose(to_labels, np.eye(4), atol=1e-4):
        return labels.data
    to_labels[:3, 3] += 1e-3  # halfway rounds up, whatever the rounding in the headers
    return ndimage.affine_transform(
        labels.data, to_labels, output_shape=grid.shape, order=0, mode="grid-constant"
    )


def _unmoved(**known: np.ndarray) -> Transforms:
    still = warp.identity()
    return Transforms(np.eye(4), still, still, still, **known)


def _key(scan: Scan) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """Aligned scans share a grid, so what depends on the grid alone is worked out once."""
    return scan.data.shape, tuple(scan.affine.ravel())


@lru_cache(maxsize=8)
def _atlas_on(name: str, shape: tuple[int, ...], affine: tuple[float, ...]) -> np.ndarray:
    return labels_onto(load_atlas(name).labels, Grid(shape, np.reshape(affine, (4, 4))))


@lru_cache(maxsize=2)
def _ventricle_reach(shape: tuple[int, ...], affine: tuple[float, ...]) -> np.ndarray:
    """The nearest ventricle's number wherever fluid would belong to it, and 0 elsewhere."""
    labels = _atlas_on(DEFAULT_ATLAS, shape, affine)
    outside = ~np.isin(labels, VENTRICLES)
    if outside.all():
        return np.zeros_like(labels)
    distance, nearest = ndimage.distance_transform_edt(
        outside, spacing(np.reshape(affine, (4, 4))), return_indices=True
    )
    return labels[*nearest] * ((distance < VENTRICLE_REACH_MM) & np.isin(labels, BESIDE_VENTRICLES))


@lru_cache(maxsize=2)
def _pure_tissues(shape: tuple[int, ...], affine: tuple[float, ...]) -> list[np.ndarray]:
    """Where the template has the brain, grey matter and white matter."""
    grid = Grid(shape, np.reshape(affine, (4, 4)))
    return [
        labels_onto(Scan(icbm.template(name, 2.0) > least, icbm.grid_affine(2.0)), grid)
        for name, least in (("brain", 0.9), ("gm", 0.8), ("wm", 0.9))
    ]


def _tissue_levels(scan: Scan, path: str) -> tuple[float, Float[np.ndarray, " 4"]]:
    """White matter's intensity; and, relative to it, fluid's, grey's, white's and their spread."""
    brain, *tissues = (scan.data[where] for where in _pure_tissues(*_key(scan)))
    grey, white = (values[values > 0] for values in tissues)
    if min(scan.data.shape) == 1 or min(len(grey), len(white)) < LEAST_SAMPLES:
        raise InputError(f"{path}: {NOT_ALIGNED}")
    levels = np.array([np.percentile(brain[brain > 0], 2), np.median(grey), np.median(white)])
    if not levels[0] < levels[1] < levels[2] / LEAST_CONTRAST or np.mean(brain > 0) < LEAST_FILLED:
        raise InputError(f"{path}: {NOT_ALIGNED}")
    return float(levels[2]), np.append(levels, (levels[2] - levels[1]) / 3) / levels[2]
