"""Other views of a cohort's scans. Each is a function of one scan alone, so folds can share it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from jaxtyping import Float

from neurojax.cohort.cohort import CHUNK_BYTES, Cohort, Images
from neurojax.imaging.channels import TISSUE_LEVELS, tissue_maps, unmirrored
from neurojax.imaging.grid import Grid, coarsened, resized, with_shape
from neurojax.imaging.nudge import nudged
from neurojax.io.scratch import Scratch

TISSUE_MM = 4.0
TISSUE_VOXELS = 2**15
TEMPLATE_VOXELS = 2**12
TEMPLATES_KEPT = 4  # a fold's members, whom the baselines then share


def grid_of(images: Images) -> Grid:
    return Grid(images.shape[:3], images.affine)


def view(
    images: Images,
    grid: Grid,
    channels: tuple[str, ...],
    change: Callable[[np.ndarray], np.ndarray],
) -> Images:
    """The scans after `change`, as float16 and remembered by record."""
    shape, remembered = (*grid.shape, len(channels)), Scratch()

    def changed(scan: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(change(scan), np.float16)

    def read(rows: pd.DataFrame) -> np.ndarray:
        records, out = rows["record"].to_numpy(), np.empty((len(rows), *shape), np.float16)
        found = np.fromiter(
            map(remembered.fill, records.tolist(), out, strict=True), bool, len(rows)
        )
        if not found.all():
            missing = rows[~found].drop_duplicates("record")
            places = pd.Series(records).groupby(records).indices
            with ThreadPoolExecutor(4) as pool:
                done = (one for chunk in images.chunks(missing) for one in pool.map(changed, chunk))
                for record, one in zip(missing["record"].tolist(), done, strict=True):
                    out[places[record]] = one
                    remembered.keep(record, one)
        return out

    return Images(shape, grid.affine, channels, read)


def resized_view(images: Images, shape: tuple[int, ...]) -> Images:
    """The same field of view in another number of voxels."""
    if ("resized", shape) not in images.views:
        grid = with_shape(grid_of(images), shape)
        images.views["resized", shape] = view(
            images, grid, images.channels, lambda scan: resized(np.asarray(scan, np.float32), shape)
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


def mean_template(cohort: Cohort) -> Float[np.ndarray, "a b c"] | None:
    """The cohort's coarse mean T1, for `nudged_view`, if it has T1 scans."""
    if cohort.images is None or "image" not in cohort.images.channels:
        return None
    maps = tissue_view(cohort.images)
    total = sum(as_float32(chunk).sum(0) for chunk in maps.chunks(cohort.rows))
    mean = np.asarray(total) / len(cohort)
    shape = coarsened(grid_of(maps), TEMPLATE_VOXELS).shape
    return np.asarray(resized(unmirrored(mean) @ _levels(maps), shape), np.float32)


def nudged_view(images: Images, template: Float[np.ndarray, "a b c"]) -> Images:
    """Tissue maps, aligned a little more to a template."""
    maps, key = tissue_view(images), ("nudged", template.tobytes())
    if key not in maps.views:
        for old in list(maps.views)[: 1 - TEMPLATES_KEPT]:
            del maps.views[old]
        levels = _levels(maps)
        maps.views[key] = view(
            maps,
            grid_of(maps),
            maps.channels,
            lambda one: np.asarray(nudged(one, levels, template).astype(np.float16)),
        )
    return maps.views[key]


def _levels(maps: Images) -> Float[np.ndarray, " maps"]:
    levels = np.zeros(len(maps.channels), np.float32)
    levels[np.array(maps.channels) == "image"] = TISSUE_LEVELS
    return levels


def flat_inputs(
    cohort: Cohort, template: np.ndarray | None = None
) -> Iterator[Float[np.ndarray, "chunk inputs"]]:
    """Each row's measures and then its tissue maps, a bounded number of bytes at a time."""
    measures = cohort.measures.to_numpy(np.float32)
    if cohort.images is None:
        yield from np.array_split(measures, 1 + measures.nbytes // CHUNK_BYTES)
        return
    start = 0
    images = (
        tissue_view(cohort.images) if template is None else nudged_view(cohort.images, template)
    )
    for maps in images.chunks(cohort.rows):
        own, start = measures[start : start + len(maps)], start + len(maps)
        yield np.hstack([own, as_float32(maps).reshape(len(maps), -1)])


def as_float32(array: np.ndarray) -> np.ndarray:
    """NumPy widens float16 one number at a time, and a table of all 65,536 is faster."""
    if array.dtype != np.float16:
        return np.asarray(array, np.float32)
    bits, out = array.ravel().view(np.uint16), np.empty(array.size, np.float32)
    for at in range(0, len(bits), 2**15):  # `take` copies its indices, best within the cache
        _WIDENED.take(bits[at : at + 2**15], out=out[at : at + 2**15], mode="wrap")
    return out.reshape(array.shape)


_WIDENED = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
