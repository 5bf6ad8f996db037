"""Other views of a cohort's scans. Each is a function of one scan alone, so folds can share it."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from jaxtyping import Float

from neurojax.cohort.cohort import CHUNK_BYTES, Cohort, Images
from neurojax.imaging.channels import TISSUE_LEVELS, tissue_maps
from neurojax.imaging.grid import Grid, coarsened, resized, with_shape

REMEMBERED_BYTES = 2**28  # a view; what does not fit is computed each time that it is read
TISSUE_MM = 4.0
TISSUE_VOXELS = 2**15


def grid_of(images: Images) -> Grid:
    return Grid(images.shape[:3], images.affine)


def view(
    images: Images,
    grid: Grid,
    channels: tuple[str, ...],
    change: Callable[[np.ndarray], np.ndarray],
) -> Images:
    """The scans after `change`, as float16 and remembered by record."""
    remembered: dict[int, np.ndarray] = {}
    room = REMEMBERED_BYTES // (2 * int(np.prod(grid.shape)) * len(channels))

    def read(rows: pd.DataFrame) -> np.ndarray:
        missing = rows[[record not in remembered for record in rows["record"]]]
        missing = missing.drop_duplicates("record")
        scans = (scan for chunk in images.chunks(missing) for scan in chunk)
        fresh = {
            record: np.asarray(change(scan), np.float16)
            for record, scan in zip(missing["record"], scans, strict=True)
        }
        remembered.update(list(fresh.items())[: max(0, room - len(remembered))])
        return np.stack([fresh.get(record, remembered.get(record)) for record in rows["record"]])

    return Images((*grid.shape, len(channels)), grid.affine, channels, read)


def resized_view(images: Images, shape: tuple[int, ...]) -> Images:
    """The same field of view in another number of voxels."""
    if ("resized", shape) not in images.views:
        grid = with_shape(grid_of(images), shape)
        images.views["resized", shape] = view(
            images, grid, images.channels, lambda scan: resized(np.float32(scan), shape)
        )
    return images.views["resized", shape]


def tissue_view(images: Images) -> Images:
    """Smooth, coarse tissue maps."""
    if ("tissue",) not in images.views:
        grid = coarsened(grid_of(images), TISSUE_VOXELS, TISSUE_MM)
        counts = [len(TISSUE_LEVELS) if name == "image" else 1 for name in images.channels]
        images.views["tissue",] = view(
            images,
            grid,
            tuple(np.repeat(images.channels, counts)),
            lambda scan: np.asarray(tissue_maps(scan, images.channels, grid.shape)),
        )
    return images.views["tissue",]


def flat_inputs(cohort: Cohort) -> Iterator[Float[np.ndarray, "chunk inputs"]]:
    """Each row's measures and then its tissue maps, a bounded number of bytes at a time."""
    measures = cohort.measures.to_numpy(np.float32)
    if cohort.images is None:
        yield from np.array_split(measures, 1 + measures.nbytes // CHUNK_BYTES)
        return
    start = 0
    for maps in tissue_view(cohort.images).chunks(cohort.rows):
        own, start = measures[start : start + len(maps)], start + len(maps)
        yield np.hstack([own, as_float32(maps).reshape(len(maps), -1)])


def as_float32(array: np.ndarray) -> np.ndarray:
    """NumPy widens float16 one number at a time, and a table of all 65,536 is faster."""
    return _WIDENED.take(array.view(np.uint16)) if array.dtype == np.float16 else np.float32(array)


_WIDENED = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
