"""Everything that is measured in one scan's regions, cached by content."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from neurojax.features.radiomics import Settings, extract_scan
from neurojax.features.regions import Region, parse_regions, renumbered
from neurojax.features.regions_anatomy import (
    VENTRICLES,
    Head,
    atlas_regions,
    read_head,
    read_labels,
    read_pet,
)
from neurojax.imaging import PIPELINE_VERSION
from neurojax.io.files import atomic, cache_folder, digest, file_digest
from neurojax.io.scans import Scan, scan_files

MEASURES_VERSION = 3  # raise it with any change to a result
# The regional fusion paper's five, under PyRadiomics' names
SLICE_TEXTURE = {
    "contrast": "Contrast",
    "dissimilarity": "DifferenceAverage",
    "homogeneity": "Idm",
    "correlation": "Correlation",
    "energy": "JointEnergy",
}
SLICE_DISTANCES = (1, 3, 5)
RESCALED_SHARE = 0.2  # reconstruction leaves a few negative voxels in a brain; a z-score, many


class Files(NamedTuple):
    image: str
    pet: str = ""
    segmentation: str = ""


@dataclass(frozen=True)
class Recipe:
    """How to measure. Regions come from `detect`, else the segmentation, else the atlas."""

    regions: str
    register: bool
    radiomics: Settings | None = None
    by_slice: bool = False  # `SLICE_TEXTURE` in each axial slice, instead of whole regions
    detector: str = ""  # a hash of what `detect` does
    detect: Callable[[Head], Int[np.ndarray, "x y z"]] | None = field(default=None, compare=False)


class Measured(NamedTuple):
    """NaN could not be measured. A row of `slices` is a region's index, then its texture."""

    head_ml: Float[np.ndarray, ""]
    volume_ml: Float[np.ndarray, " regions"]
    suvr: Float[np.ndarray, " regions"]
    radiomics: Float[np.ndarray, "regions features"]
    features: tuple[str, ...]
    slices: Float[np.ndarray, "slices 6"]


def measure(files: Files, recipe: Recipe) -> Measured:
    stamps = [os.stat(part) for file in files if file for part in scan_files(file)]  # noqa: PTH116
    return _cached(files, recipe, tuple((stamp.st_mtime_ns, stamp.st_size) for stamp in stamps))


@lru_cache(maxsize=2**15)
def _cached(files: Files, recipe: Recipe, stamps: tuple) -> Measured:
    """Every member of every fold asks again, so results stay in memory until files change."""
    contents = [[file_digest(part) for part in scan_files(file)] if file else [] for file in files]
    how = asdict(replace(recipe, detect=None))
    key = digest(MEASURES_VERSION, PIPELINE_VERSION, contents, how)
    file = cache_folder() / "regions" / f"{key[:32]}.npz"
    if not file.exists():
        with atomic(file) as scratch:
            np.savez_compressed(scratch, **_measure(files, recipe)._asdict())
    with np.load(file) as arrays:
        return Measured(**arrays)._replace(features=_shared(tuple(arrays["features"].tolist())))


@lru_cache(maxsize=8)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    return names


def find_regions(head: Head, files: Files, recipe: Recipe) -> Int[np.ndarray, "x y z"]:
    """Each voxel's place in the recipe's regions, from 1."""
    regions = parse_regions(recipe.regions)
    if recipe.detect:
        labels = recipe.detect(head)
    else:
        labels = read_labels(files.segmentation, head.image) if files.segmentation else head.atlas()
    places = renumbered(labels, regions)
    if not any(region.atlas for region in regions):
        return places
    default = head.atlas() if recipe.detect or files.segmentation else labels
    return np.where(places > 0, places, atlas_regions(head, regions, default))


def _measure(files: Files, recipe: Recipe) -> Measured:
    regions, head = parse_regions(recipe.regions), read_head(files.image, recipe.register)
    places = find_regions(head, files, recipe)
    suvr = np.full(len(regions), np.nan)
    if files.pet:
        reference = renumbered(head.atlas(), parse_regions("cerebellum")) > 0
        suvr = uptake_ratios(
            read_pet(files.pet, files.image, head), places, reference, len(regions)
        )
    volumes = _volumes(head, places, regions, traced=bool(files.segmentation))
    return Measured(np.array(head.size_ml), volumes, suvr, *_texture(head, places, recipe))


def _volumes(
    head: Head, places: np.ndarray, regions: tuple[Region, ...], traced: bool
) -> Float[np.ndarray, " regions"]:
    """A user's label map counts whole voxels. Others count by their tissue, or in a ventricle
    their fluid, because a mask drawn from healthy heads does not shrink as far as atrophy does."""
    inside = places > 0
    owner, tissue = places[inside] - 1, head.tissue(inside)
    whole = np.array([traced and not region.atlas for region in regions])
    fluid = np.array([not one.atlas and set(one.numbers) <= set(VENTRICLES) for one in regions])
    shares = np.where(whole[owner], 1.0, np.where(fluid[owner], 1 - tissue, tissue))
    totals = np.bincount(owner, shares, len(regions))
    present = np.bincount(owner, head.image.data[inside] != 0, len(regions)) > 1
    return np.where(present, totals * abs(np.linalg.det(head.image.affine[:3, :3])) / 1000, np.nan)


def uptake_ratios(
    pet: Float[np.ndarray, "x y z"], places: np.ndarray, reference: np.ndarray, count: int
) -> Float[np.ndarray, " regions"]:
    """SUVR. It is NaN outside the PET's view, and for a PET whose zero has been moved."""
    seen = pet != 0
    inside, base = (places > 0) & seen, pet[reference & seen]
    if (
        not len(base)
        or base.mean() <= 0
        or np.mean(pet[seen & reference | inside] < 0) > RESCALED_SHARE
    ):
        return np.full(count, np.nan)
    sums, sizes = (np.bincount(places[inside] - 1, each, count) for each in (pet[inside], None))
    return np.divide(sums, sizes * base.mean(), out=np.full(count, np.nan), where=sizes > 0)


def _texture(
    head: Head, places: np.ndarray, recipe: Recipe
) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
    numbers = list(range(1, len(parse_regions(recipe.regions)) + 1))
    no_slices = np.zeros((0, 1 + len(SLICE_TEXTURE)), np.float32)
    if recipe.radiomics is None:
        return np.zeros((len(numbers), 0)), (), no_slices
    mask = Scan(places * (head.image.data != 0), head.image.affine)  # a stripped voxel is no tissue
    result = extract_scan(head.image, mask, recipe.radiomics, numbers)
    if not recipe.by_slice:
        return result.table.to_numpy(), tuple(result.table), no_slices
    assert result.slices is not None
    columns = [
        [
            f"original_glcm{f'-d{distance}' * (distance > 1)}_{name}"
            for name in SLICE_TEXTURE.values()
        ]
        for distance in SLICE_DISTANCES
    ]
    owner = result.slices.index.get_level_values("region").to_numpy() - 1
    slices = [np.column_stack([owner, result.slices.reindex(columns=each)]) for each in columns]
    means = np.ma.masked_invalid([result.table.reindex(columns=each) for each in columns]).mean(0)
    return means.filled(np.nan), tuple(SLICE_TEXTURE), np.concatenate(slices, dtype=np.float32)


def slice_settings(resample_mm: float, bins: int) -> Settings:
    """The settings that `Recipe.by_slice` needs."""
    return Settings(
        ("glcm",), bins, dimensions="2D", distances=SLICE_DISTANCES, resample_mm=resample_mm
    )
