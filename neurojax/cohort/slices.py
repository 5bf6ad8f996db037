"""Any cohort as square slices: its pictures as they are, or slices cut from its volumes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Float
from nibabel.affines import voxel_sizes
from numpy.typing import ArrayLike

from neurojax.cohort.cohort import Cohort, Images
from neurojax.cohort.views import as_float32, view
from neurojax.errors import InputError
from neurojax.imaging.grid import Grid, resized

SIDE = 128
AXES = {"coronal": 1, "axial": 2}  # in both, the first axis of a slice runs from left to right
SLICE = ("slice",)
PET_GAIN = 0.25  # a PET scan's median is 1, and its peaks must fit the range of a T1


@dataclass(frozen=True)
class Cutting:
    """The config's `slices` block. `low` and `high` are shares of the way along the volume."""

    plane: str = ""
    count: int = 8
    low: float = 0.25
    high: float = 0.65

    def __post_init__(self) -> None:
        if self.plane not in ("", *AXES):
            raise InputError(f"slices.plane is {self.plane!r}. Give axial or coronal, or nothing.")
        if self.count < 1 or not 0 <= self.low <= self.high <= 1:
            raise InputError("Give a slices.count of 1 or more, and 0 <= low <= high <= 1.")

    def places(self, images: Images) -> tuple[int, np.ndarray]:
        """The axis and the places along it. A slab is cut in its own plane, from end to end."""
        extent = np.multiply(images.shape[:3], voxel_sizes(images.affine))
        thinnest = int(extent.argmin())
        axis = thinnest if extent[thinnest] < np.median(extent) / 3 else None
        if 1 not in images.shape[:3] and self.plane and AXES[self.plane] != axis:
            axis = None
        ends = (self.low, self.high) if axis is None else (0, 1)
        axis = AXES[self.plane or "axial"] if axis is None else axis
        shares = ends[0] + np.diff(ends) * (np.arange(self.count) + 0.5) / self.count
        size = images.shape[axis]
        return axis, np.unique(np.minimum(shares * size, size - 1).astype(int))


def as_slices(cohort: Cohort, cutting: Cutting) -> Cohort:
    """One row a slice of the first channel, with each scan's slices together and in order."""
    images = cohort.images
    if images is None:
        raise InputError(
            "This method reads slices, and the cohort has no scans. Give a folder of class "
            "folders, or a table with a column `image`."
        )
    if images.channels == SLICE:
        return cohort
    axis, places = cutting.places(images)
    if ("slices", cutting) not in images.views:
        images.views["slices", cutting] = _cut(images, axis, places)
    scan, cut = np.divmod(np.arange(len(cohort) * len(places)), len(places))
    rows = cohort.rows.iloc[scan].reset_index(drop=True)
    rows["record"] = rows["record"] * len(places) + cut
    if len(places) > 1:
        rows["slice"] = places[cut]
    measures = pd.DataFrame(index=rows.index)
    return replace(cohort, rows=rows, measures=measures, images=images.views["slices", cutting])


def read_slices(slices: Cohort, index: np.ndarray) -> Float[np.ndarray, "n x y"]:
    """The rows at `index` of a cohort that `as_slices` gave."""
    assert slices.images is not None
    return slices.images.read(slices.rows.iloc[index])[..., 0, 0]


def measured(
    slices: Cohort, name: str, width: int, measure: Callable[[np.ndarray], ArrayLike]
) -> Float[np.ndarray, "slices width"]:
    """A function of each slice alone, computed once for all folds."""
    assert slices.images is not None
    views, grid = slices.images.views, Grid((width,), np.eye(4))
    if (name,) not in views:
        views[name,] = view(
            slices.images, grid, (name,), lambda x: np.reshape(measure(x[..., 0, 0]), (-1, 1))
        )
    return as_float32(views[name,].read(slices.rows)[..., 0])


def _cut(images: Images, axis: int, places: np.ndarray) -> Images:
    gain = PET_GAIN if images.channels[0] == "pet" else 1.0

    def read(rows: pd.DataFrame) -> np.ndarray:
        record, cut = np.divmod(rows["record"].to_numpy(), len(places))
        scans = rows.assign(record=record).drop_duplicates("record")
        stacks = [chunk[..., 0].take(places, axis + 1) for chunk in images.chunks(scans)]
        stacked = np.moveaxis(np.concatenate(stacks), axis + 1, 1)
        return stacked[pd.Index(scans["record"]).get_indexer(record), cut]

    plane = tuple(np.delete(images.shape[:3], axis))
    return view(
        Images(plane, np.eye(4), SLICE, read),
        Grid((SIDE, SIDE, 1), np.eye(4)),
        SLICE,
        lambda one: gain * resized(as_float32(one), (SIDE, SIDE))[..., None, None],
    )
