"""The entry point: an image and a label map in, a table of regions by features out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from jaxtyping import Float, Integer, Real

from neurojax.features.radiomics import filters, grid
from neurojax.features.radiomics.intensity import FIRSTORDER, discretise, first_order
from neurojax.features.radiomics.regions import Regions, by_slice, find_regions, resegment
from neurojax.features.radiomics.settings import Settings
from neurojax.features.radiomics.shape import SHAPE, SHAPE_2D, shape
from neurojax.features.radiomics.texture import NAMES, texture

FEATURES = {"shape": SHAPE, "shape2D": SHAPE_2D, "firstorder": FIRSTORDER, **NAMES}
DEFAULTS = Settings()

Blocks = dict[str, Float[np.ndarray, "rows features"]]  # by image and family: original_glcm


@dataclass(frozen=True)
class Measurements:
    """`table` has a row for each region, by label number; `notes` gives the reason for each NaN.

    In 2D, `slices` holds the texture of each (region, slice) that `table` averages.
    """

    table: pd.DataFrame
    notes: dict[int, str]
    slices: pd.DataFrame | None = None


def extract(
    image: Real[np.ndarray, "x y z"],
    labels: Integer[np.ndarray, "x y z"],
    spacing_mm: Sequence[float] | Float[np.ndarray, " 3"],
    settings: Settings = DEFAULTS,
    regions: Sequence[int] | None = None,
) -> Measurements:
    """Measure the given label numbers, or all but 0. A 2D image is one slice, 1 mm thick.

    A region's row does not depend on the other regions, and the columns depend only on the
    settings and on whether the image is a single slice. NaN and Inf voxels are left out.
    """
    image, labels, spacing = _as_volumes(image, labels, spacing_mm)
    axes = [axis for axis in settings.texture_axes if image.shape[axis] > 1] or [0]
    volume, labels, spacing, corner = _cut_out(image, labels, spacing, axes, settings, regions)
    found = find_regions(labels)
    measured = resegment(found, volume, settings)
    if settings.wavelet or settings.log_sigmas_mm:
        volume = grid.filled(volume, ~np.isfinite(volume))

    starts, places = measured.starts, None
    if settings.dimensions == "2D":
        measured, starts, places = by_slice(measured, volume.shape, settings.axis)
    with np.errstate(invalid="ignore", divide="ignore"):  # what is undefined becomes NaN
        blocks = dict(_shapes(labels, found, measured, spacing, settings))
        textures: Blocks = {}
        for name, values in filters.filtered(volume, measured.positions, spacing, axes, settings):
            floor = settings.intensity_range[0] if name == "original" else -np.inf
            levels, counts = discretise(values, measured.starts, settings, floor)
            if "firstorder" in settings.families:
                blocks[f"{name}_firstorder"] = first_order(
                    values, levels, measured.starts, spacing.prod(), not settings.like_pyradiomics
                )
            counts = counts if places is None else counts[places[0]]
            for family, block in texture(
                levels, counts, measured.positions, starts, volume.shape, settings
            ):
                textures[f"{name}_{family}"] = block
                blocks[f"{name}_{family}"] = block if places is None else _mean(block, places[0])

    table = _table(blocks, pd.Index(measured.numbers, name="region"))
    numbers = found.numbers.tolist() if regions is None else list(dict.fromkeys(regions))
    notes = _notes(numbers, found, measured, np.isnan(table.to_numpy()).sum(axis=1))
    if numbers != measured.numbers.tolist():
        table = table.reindex(pd.Index(numbers, np.int64, name="region"))
    if places is None:
        return Measurements(table, notes)
    index = [measured.numbers[places[0]], places[1] + corner[settings.axis]]
    slices = _table(textures, pd.MultiIndex.from_arrays(index, names=["region", "slice"]))
    return Measurements(table, notes, slices)


def _as_volumes(
    image: np.ndarray, labels: np.ndarray, spacing_mm: Sequence[float] | np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    image, labels, spacing = np.asarray(image), np.asarray(labels), np.array(spacing_mm, float)
    if image.shape != labels.shape or image.ndim not in (2, 3) or image.size < 2:
        raise ValueError(f"image {image.shape} and labels {labels.shape} need one 2D or 3D shape.")
    if spacing.shape != (image.ndim,) or not (np.isfinite(spacing) & (spacing > 0)).all():
        raise ValueError(f"spacing_mm needs {image.ndim} positive numbers, not {spacing}.")
    if labels.dtype.kind not in "biu":
        raise ValueError(f"labels need an integer or boolean type, not {labels.dtype}.")
    if image.ndim == 2:
        return image[..., None], labels[..., None], np.append(spacing, 1)
    return image, labels, spacing


def _cut_out(
    image: np.ndarray,
    labels: np.ndarray,
    spacing: np.ndarray,
    axes: list[int],
    settings: Settings,
    wanted: Sequence[int] | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The box around the wanted regions, with a margin: image, labels, spacing and its corner."""
    if wanted is not None:  # for a few numbers, "sort" compares with each, which is fastest
        labels = labels * np.isin(labels, wanted, kind="sort" if len(wanted) < 16 else None)
    final = spacing.copy()
    if settings.resample_mm is not None:
        final[axes] = settings.resample_mm
    margins = np.ones(3, int)
    margins[list(settings.texture_axes)] = max(settings.distances)
    margins[axes] = [max(margins[axis], filters.reach(settings, final[axis])) for axis in axes]

    box = grid.bounding_box(labels != 0)
    if settings.resample_mm is not None:
        steps = np.where(np.isclose(final, spacing, rtol=1e-4), 1, final / spacing)
        image, labels = grid.resample(image, labels, steps, box, margins, settings.like_pyradiomics)
        box = grid.bounding_box(labels != 0)
    padded = box + margins[:, None] * [-1, 1]
    volume = grid.cut_mirrored(image, padded)
    inside = np.zeros(volume.shape, np.int32)
    inside[grid.slices(box - padded[:, :1])] = labels[grid.slices(box)]
    return volume, inside, final, padded[:, 0]


def _shapes(
    labels: np.ndarray, found: Regions, measured: Regions, spacing: np.ndarray, settings: Settings
) -> Iterator[tuple[str, np.ndarray]]:
    """Shape takes the whole of each region, whatever its intensities."""
    if {"shape", "shape2D"}.isdisjoint(settings.families):
        return
    starts, rows = found.starts, np.searchsorted(found.numbers, measured.numbers)
    voxels = [found.positions[starts[row] : starts[row + 1]] for row in rows]
    blocks = shape(labels, voxels, spacing, settings.axis, not settings.like_pyradiomics)
    for family, block in zip(("shape", "shape2D"), blocks, strict=True):
        if family in settings.families:
            yield f"original_{family}", block


def _mean(block: Float[np.ndarray, "slices features"], rows: np.ndarray) -> np.ndarray:
    """Each region's mean over the slices where a feature is defined."""
    firsts, defined = np.unique(rows, return_index=True)[1], ~np.isnan(block)
    return np.add.reduceat(np.where(defined, block, 0), firsts) / np.add.reduceat(defined, firsts)


def _table(blocks: Blocks, index: pd.Index) -> pd.DataFrame:
    values = np.hstack([np.empty((len(index), 0)), *blocks.values()])
    return pd.DataFrame(values, index, _columns(tuple(blocks)).view(), copy=False)


@lru_cache(maxsize=16)
def _columns(blocks: tuple[str, ...]) -> pd.Index:
    families = [block.rpartition("_")[2].partition("-")[0] for block in blocks]
    pairs = zip(blocks, families, strict=True)
    return pd.Index([f"{block}_{name}" for block, family in pairs for name in FEATURES[family]])


def _notes(
    numbers: list[int], found: Regions, measured: Regions, undefined: np.ndarray
) -> dict[int, str]:
    sizes = dict(zip(found.numbers.tolist(), found.sizes.tolist(), strict=True))
    kept = zip(measured.sizes.tolist(), undefined.tolist(), strict=True)
    outcomes = dict(zip(measured.numbers.tolist(), kept, strict=True))
    notes = {n: _note(sizes.get(n, 0), *outcomes.get(n, (0, 0))) for n in numbers}
    return {number: note for number, note in notes.items() if note}


def _note(size: int, kept: int, undefined: int) -> str:
    if size < 2:
        return "The region is a single voxel." if size else "The region is empty."
    if kept < 2:
        return f"Fewer than two of its {size:,} voxels have a usable intensity."
    sentences = {
        f"{size - kept:,} of its {size:,} voxels are left out for their intensity.": kept < size,
        f"{undefined} features are undefined for a region of this size or form.": undefined > 0,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
