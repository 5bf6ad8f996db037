"""From the aligned scans that a cohort names to its `Images`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock
from rich.console import Console
from rich.progress import track

from neurojax.cohort.cohort import Cohort, Images
from neurojax.errors import InputError, Problem
from neurojax.imaging.channels import normalised
from neurojax.imaging.grid import Grid, coarsened, onto
from neurojax.io.files import atomic, cache_folder, digest, file_digest, read_json, write_json
from neurojax.io.scans import Scan, probe_scan, read_scan, scan_files, to_ras

SHARDS_VERSION = 1  # raise it when a record's content changes
MAX_VOXELS = 2**21  # larger scans are stored coarser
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
    return digest([file_digest(file) for file in files if file.exists()])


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


def with_shards(cohort: Cohort, channels: Sequence[str], grid: Grid | None = None) -> Cohort:
    """The cohort with its scans in shards, built once for any content. Bad scans are left out."""
    from neurojax.cohort.shards import open_shards, write_shards

    files = channel_files(cohort, channels)
    grid = grid or _commonest_grid([row[0] for row in files])
    shape = (*grid.shape, len(channels))
    contents = [[scan_digest(file) for file in row] for row in files]
    key = digest(SHARDS_VERSION, contents, channels, grid.shape, grid.affine.tolist())
    folder = cache_folder() / "scans" / key[:20]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with atomic(folder) as scratch:
                outcomes: list[tuple[bool, list[tuple[int, str]]]] = []
                write_shards(scratch, shape, _good_volumes(files, channels, grid, outcomes))
                write_json(scratch / "outcomes.json", outcomes)
    read = open_shards(folder, shape)
    images = Images(shape, grid.affine, tuple(channels), lambda rows: read(rows["record"].values))
    return _attach(cohort, images, files, read_json(folder / "outcomes.json"))


def with_scans(cohort: Cohort, channels: Sequence[str], grid: Grid) -> Cohort:
    """As `with_shards`, but in memory and leaving nothing behind: for a few new scans."""
    files = channel_files(cohort, channels)
    loaded = list(_load_all(files, channels, grid))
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


def _load_all(
    files: list[tuple[str, ...]], channels: Sequence[str], grid: Grid
) -> Iterator[Loaded]:
    """A few at a time, on threads: decompression and resampling release the interpreter."""
    rows = iter(files)
    with ThreadPoolExecutor(4) as pool:
        while chunk := list(islice(rows, 16)):
            yield from pool.map(lambda row: load_volume(row, channels, grid), chunk)


def _good_volumes(
    files: list[tuple[str, ...]], channels: Sequence[str], grid: Grid, outcomes: list
) -> Iterator[np.ndarray]:
    loading = _load_all(files, channels, grid)
    console = Console(stderr=True)
    for one in track(loading, "Reading scans", len(files), console=console, transient=True):
        outcomes.append((one.volume is not None, one.notes))
        if one.volume is not None:
            yield one.volume
    if not any(fine for fine, _ in outcomes):
        raise InputError(f"No scan could be used. {files[0][0]}: {outcomes[0][1][0][1]}")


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
    return coarsened(Grid(shape, np.reshape(affine, (4, 4))), MAX_VOXELS)
