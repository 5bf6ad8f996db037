"""A probabilistic atlas learned from label maps, and the crop of a scan that it proposes."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8
from nibabel.affines import apply_affine
from scipy import ndimage

from neurojax.errors import InputError
from neurojax.features.regions import Region, renumbered, structures_of
from neurojax.features.regions_anatomy import labels_onto
from neurojax.imaging import template as icbm
from neurojax.imaging import warp
from neurojax.imaging.grid import Grid, onto
from neurojax.imaging.native import Native
from neurojax.imaging.pipeline import Transforms, above_air
from neurojax.imaging.sampling import indices, sample, scaling, spacing, transform
from neurojax.imaging.tissue import BIAS_MM
from neurojax.io.scans import Scan, to_ras
from neurojax.records import Model

PRIOR_MM = 2.0
SEEN, REACH_MM = 0.02, 8.0  # a structure may lie this far from where its prior is above SEEN
FLOOR = 0.04  # the prior's square root within that reach
ROOM = 1.12  # for a large or tilted head
BRIGHTEST = 1.6  # times white matter; a crop's bytes span 0 to this


class Crop(NamedTuple):
    """The network's channels as bytes, on a grid along the scan's own axes."""

    channels: UInt8[np.ndarray, "x y z channels"]
    is_left: Bool[np.ndarray, "x y z"]
    grid: Grid


def structure_map(labels: Scan, regions: tuple[Region, ...]) -> Scan:
    """Each voxel's place among the structures, from 1. The two sides share one."""
    names = structures_of(regions)
    places = np.array([0, *(1 + names.index(region.structure) for region in regions)], np.uint8)
    return Scan(places[renumbered(labels.data, regions)], labels.affine)


def fit_prior(examples: Iterable[tuple[Scan, Transforms]], regions: tuple[Region, ...]) -> Model:
    """The mean of structure maps in the template's space, where the two sides are pooled."""
    names, shape = structures_of(regions), icbm.grid_shape(PRIOR_MM)
    counts = np.zeros((1 + len(names), np.prod(shape)), np.float32)
    for structures, fitted in examples:
        to_voxels = np.linalg.inv(structures.affine) @ fitted.to_scan
        voxels = transform(to_voxels, warp.displaced(fitted.forward, PRIOR_MM))
        seen = ndimage.map_coordinates(structures.data, voxels, order=0).ravel()
        counts[seen, np.arange(len(seen))] += 1
    paired = {region.structure for region in regions if region.side}
    roots = []
    for name, count in zip(names, counts[1:] / counts[:, 0].sum(), strict=True):
        share = count.reshape(shape)
        share = (share + share[::-1]) / 2 if name in paired else share
        if share.max() <= SEEN:
            raise InputError(
                f"The training label maps do not show {name} in any one place. Check that they "
                "overlay their scans, and give their own numbers, as in "
                "--config.regions.names=hippocampus=17/53."
            )
        near = ndimage.distance_transform_edt(share <= SEEN, PRIOR_MM) <= REACH_MM
        roots.append(near * np.maximum(np.sqrt(ndimage.gaussian_filter(share, 0.4)), FLOOR))
    [box] = ndimage.find_objects(np.uint8(np.any(roots, axis=0)))
    corner = np.array([side.start - 1 for side in box])
    return {
        "roots": np.stack([np.pad(np.uint8(np.round(255 * root[box])), 1) for root in roots]),
        "affine": icbm.grid_affine(PRIOR_MM) @ scaling(1.0, corner),
    }


def propose(native: Native, prior: Model, voxel_mm: float) -> Crop:
    """The part of a scan that the prior covers. At the scan's own voxel size nothing is blurred."""
    scan, fitted, size = to_ras(above_air(native.scan)), native.transforms, prior["roots"].shape[1:]
    shape = 8 * np.ceil(ROOM * PRIOR_MM * np.array(size) / voxel_mm / 8).astype(int)
    to_voxels = np.linalg.inv(scan.affine) @ fitted.to_scan @ prior["affine"]
    step = voxel_mm / spacing(scan.affine)
    step[np.abs(step - 1) < 0.05] = 1
    corner = np.round(apply_affine(to_voxels, (np.array(size) - 1) / 2) - step * (shape - 1) / 2)
    grid = Grid(tuple(shape.tolist()), scan.affine @ scaling(step, corner))
    channels, is_left = _channels(
        onto(scan, grid),
        np.linalg.inv(fitted.to_scan) @ grid.affine,
        fitted.inverse,
        fitted.log_bias,
        icbm.template("t1", PRIOR_MM),
        np.pad(prior["roots"], [(0, 0), *((0, -side % 32) for side in size)]),  # one compilation
        np.linalg.inv(prior["affine"]),
    )
    return Crop(np.asarray(channels), np.asarray(is_left), grid)


@jax.jit
def _channels(
    image: Array,
    to_template: Array,
    inverse: warp.Field,
    log_bias: Array,
    template: Array,
    roots: Array,
    to_prior: Array,
) -> tuple[Array, Array]:
    def on(mm: float, points: list) -> list:
        return transform(np.linalg.inv(icbm.grid_affine(mm)), points)

    points = transform(to_template, indices(image.shape))
    field_voxels = on(warp.FIELD_MM, points)
    points = [at + sample(part, field_voxels) for at, part in zip(points, inverse, strict=True)]
    corrected = image * jnp.exp(-sample(log_bias, on(BIAS_MM, points)))
    pictures = jnp.stack([corrected, sample(template, on(PRIOR_MM, points))]) * 255 / BRIGHTEST
    priors = jax.vmap(partial(sample, voxels=transform(to_prior, points)))(jnp.float32(roots))
    channels = jnp.moveaxis(jnp.concatenate([pictures, priors]), 0, -1)
    return jnp.uint8(jnp.round(channels.clip(0, 255))), points[0] < 0


def as_inputs(channels: UInt8[Array, "... channels"]) -> Float[Array, "... channels"]:
    """Bytes to the network's units: white matter at 1, and priors' roots from 0 to 1."""
    return channels * np.where(np.arange(channels.shape[-1]) < 2, BRIGHTEST, 1).astype("f4") / 255


def paint(
    probabilities: Float[np.ndarray, "x y z classes"],
    crop: Crop,
    regions: tuple[Region, ...],
    like: Scan,
) -> tuple[Int[np.ndarray, "X Y Z"], Float[np.ndarray, " regions"]]:
    """Each voxel of a scan's own grid as its likeliest region's place, and the regions' scores.

    A score is the Dice that the mask would reach on average if the probabilities were right.
    """
    names = structures_of(regions)
    lookup = np.zeros((1 + len(names), 2), np.uint8)  # by structure, and by whether it is left
    for place, region in enumerate(regions, 1):
        sides = {"left": [1], "right": [0], "": [0, 1]}[region.side]
        lookup[1 + names.index(region.structure), sides] = place
    near = probabilities[..., 0] < 0.98
    owners = lookup[:, np.uint8(crop.is_left[near])].T
    chances = probabilities[near]
    called = owners * (chances == chances.max(axis=1, keepdims=True))
    count = len(regions) + 1
    expected, sizes, hits = (
        np.bincount(who.ravel(), weights, count)[1:]
        for who, weights in ((owners, chances.ravel()), (called, None), (called, chances.ravel()))
    )

    to_crop = np.linalg.solve(crop.grid.affine, like.affine)
    reached = ndimage.binary_dilation(probabilities[..., 0] < 0.6)  # no structure wins elsewhere
    within = Scan(reached, crop.grid.affine)
    voxels = np.nonzero(labels_onto(within, Grid(like.data.shape, like.affine)))
    at = apply_affine(to_crop, np.transpose(voxels)).T
    beliefs = [ndimage.map_coordinates(p, at, order=1) for p in np.moveaxis(probabilities, -1, 0)]
    places = np.zeros(like.data.shape, np.uint8)
    is_left = ndimage.map_coordinates(np.uint8(crop.is_left), at, order=0)
    places[voxels] = lookup[np.argmax(beliefs, axis=0), is_left]
    return places, 2 * hits / np.maximum(expected + sizes, 1)
