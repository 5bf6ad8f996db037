"""From the aligned scans that a cohort names to its `Images`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neurojax.cohort.cohort import Cohort, Images
from neurojax.errors import InputError, Problem
from neurojax.imaging.channels import normalised
from neurojax.imaging.grid import Grid, coarsened, onto
from neurojax.io.digests import remembered_digest
from neurojax.io.files import cache_folder, digest
from neurojax.io.memo import shared
from neurojax.io.parallel import Spread, on_all_cores
from neurojax.io.scans import Scan, probe_scan, read_scan, scan_files, to_ras

SHARDS_VERSION = 2  # raise it when a record's content changes
MAX_VOXELS = 2**21  # larger scans are stored coarser, unless a model asks for more
CHANNELS = ("image", "grey", "pet")


class Loaded(NamedTuple):
    volume: np.ndarray | None
    notes: list[tuple[int, str]]  # by channel, without the file's name; the fault, if no volume


def channel_files(cohort: Cohort, channels: Sequence[str]) -> list[tuple[str, ...]]:
    """Each row's files, one a channel: the registered ones if there are any."""
    columns = [f"aligned_{name}" if f"aligned_{name}" in cohort.rows else name for name in channels]
    for name in columns:
        if name not in cohort.rows or name.removeprefix("aligned_") not in CHANNELS:
            raise InputError(
                f"data.channels names {name!r}, which this cohort does not have. The channels are "
                "`image`, `pet` and, for scans that neurojax registers, `grey`."
            )
    return list(cohort.rows[columns].itertuples(index=False, name=None))


def scan_digest(path: str) -> str:
    """A hash of a scan's content, whatever its name."""
    files = scan_files(path) if path and Path(path).exists() else []
    return digest([remembered_digest(file) for file in files if file.exists()])


def load_volume(files: Sequence[str], channels: Sequence[str], grid: Grid) -> Loaded:
    """One row's scans, normalised and on the grid, exactly as the shards hold them."""
    volumes, notes = [], []
    for place, (file, channel) in enumerate(zip(files, channels, strict=True)):
        try:
            volume, remarks = _load_channel(file, channel, grid)
        except InputError as error:
            return Loaded(None, [(place, str(error).removeprefix(f"{file}: "))])
        volumes.append(volume)
        notes += [(place, remark) for remark in remarks]
    return Loaded(np.stack(volumes, axis=-1).astype(np.float16), notes)


def _load_channel(file: str, channel: str, grid: Grid) -> tuple[np.ndarray, tuple[str, ...]]:
    if not file:
        raise InputError(f"The row has no {channel} scan. Add one, or change data.channels.")
    scan = to_ras(read_scan(file))
    if np.equal(scan.data.shape, 1).tolist() != np.equal(grid.shape, 1).tolist():
        raise InputError(
            f"Its shape {scan.data.shape} is of another kind than the study's {grid.shape}. "
            "Give volumes alone, or slices in one plane alone."
        )
    volume = onto(replace(scan, data=normalised(scan.data, channel)), grid)
    if not volume.any():
        raise InputError("It lies outside the space of the other scans. Align it with them.")
    return volume, scan.notes


def with_shards(
    cohort: Cohort,
    channels: Sequence[str],
    grid: Grid | None = None,
    max_voxels: int = MAX_VOXELS,
    spread: Spread = on_all_cores,
) -> Cohort:
    """The cohort with its scans in shards, built once for any content. Bad scans are left out."""
    from neurojax.cohort.shards import Source, built_shards

    files = channel_files(cohort, channels)
    grid = grid or coarsened(_commonest_grid([row[0] for row in files]), max_voxels)
    shape = (*grid.shape, len(channels))
    contents = spread(_digests, files, "Hashing scans")
    key = digest(SHARDS_VERSION, contents, channels, grid.shape, grid.affine.tolist())
    rows = list(zip(files, contents, strict=True))
    source = Source(shape, rows, partial(_load_hashed, channels=channels, grid=grid))
    read, outcomes = built_shards(cache_folder() / "scans" / key[:20], source, spread)
    if not any(fine for fine, _ in outcomes):
        place, fault = outcomes[0][1][0]
        raise InputError(f"No scan could be used. {files[0][place]}: {fault}")
    images = Images(shape, grid.affine, tuple(channels), lambda rows: read(rows["record"].values))
    return _attach(cohort, shared(lambda: key, lambda: images), files, outcomes)  # with its views


def _digests(files: Sequence[str]) -> list[str]:
    return [scan_digest(file) for file in files]


def _load_hashed(
    row: tuple[Sequence[str], list[str]], channels: Sequence[str], grid: Grid
) -> Loaded:
    """A fault is kept under the content's hash, so it must not be a passing one."""
    files, contents = row
    loaded = load_volume(files, channels, grid)
    if loaded.volume is None and _digests(files) != contents:
        raise InputError(
            f"{files[loaded.notes[0][0]]}: It changed or went out of reach while the scans were "
            "being read. Run the same command again."
        )
    return loaded


def with_scans(cohort: Cohort, channels: Sequence[str], grid: Grid) -> Cohort:
    """As `with_shards`, but in memory and leaving nothing behind: for a few new scans."""
    files = channel_files(cohort, channels)
    loaded = on_all_cores(
        partial(load_volume, channels=channels, grid=grid), files, "Reading scans"
    )
    volumes = [one.volume for one in loaded if one.volume is not None]
    images = Images(
        (*grid.shape, len(channels)),
        grid.affine,
        tuple(channels),
        lambda rows: np.stack([volumes[record] for record in rows["record"]]),
    )
    return _attach(cohort, images, files, [(one.volume is not None, one.notes) for one in loaded])


def _attach(cohort: Cohort, images: Images, files: list[tuple[str, ...]], outcomes: list) -> Cohort:
    good = np.array([fine for fine, _ in outcomes], bool)
    problems = [
        Problem("note" if fine else "excluded", note, file=row[place] or source, row=line)
        for row, (fine, notes), source, number in zip(
            files, outcomes, cohort.rows["file"], cohort.rows["row"], strict=True
        )
        for place, note in notes
        for line in [None if row[place] else int(number)]
    ]
    cohort = replace(
        cohort,
        rows=cohort.rows.assign(record=np.cumsum(good) - 1),
        images=images,
        problems=(*cohort.problems, *problems),
    )
    return cohort.exclude(~good, "Scan unreadable, blank or out of place")


def _commonest_grid(files: Sequence[str]) -> Grid:
    """The RAS grid that most scans are on, from their headers."""
    grids: Counter[tuple[tuple[int, ...], tuple[float, ...]]] = Counter()
    for file in filter(None, files[:: max(1, len(files) // 200)]):
        with suppress(InputError):  # it is reported when the scan is read
            header = probe_scan(file)
            ras = to_ras(Scan(np.broadcast_to(0, header.shape[:3]), header.affine))
            grids[ras.data.shape, tuple(ras.affine.round(4).ravel() + 0.0)] += 1
    if not grids:
        raise InputError("No scan could be read. The `check` command gives the reason for each.")
    shape, affine = max(sorted(grids), key=grids.__getitem__)
    return Grid(shape, np.reshape(affine, (4, 4)))
