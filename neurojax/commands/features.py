"""`features`: a table of radiomics, with a row for each scan and region."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurojax.commands.inputs import companions, expand_scans
from neurojax.errors import InputError, Problem, raise_errors
from neurojax.features.radiomics import Settings, extract_scan
from neurojax.features.radiomics.masks import same_grid
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import Scan, read_scan
from neurojax.io.tables import write_table

Labeller = Callable[[Path, Scan], Scan]


def features(
    scans: Sequence[str],
    out: Path,
    *,
    mask: str = "",
    atlas: str = "",
    regions: Sequence[int] = (),
    **options: Any,
) -> int:
    """`options` are fields of `Settings`. A scan that fails gets one row, and a reason in `qc`."""
    settings, paths, out = Settings(**options), expand_scans(scans), Path(out)
    if mask and atlas:
        raise InputError("Give --mask or --atlas, not both.")
    if out.is_dir() or out.suffix.lower() != ".csv":
        raise InputError(f"{out}: --out must name a .csv file.")
    labeller, names = (_from_masks(mask, paths), {}) if mask else _from_atlas(atlas, regions)

    def measure(path: Path) -> pd.DataFrame:
        try:
            scan = read_scan(path, fill=np.nan)
            return _rows(path, scan, labeller(path, scan), names, settings, regions)
        except InputError as error:
            reason = str(error).removeprefix(f"{path}: ")
            return pd.DataFrame({"input": [str(path)], "region": "", "qc": reason})

    tables = on_all_cores(measure, paths, "Measuring")
    failures = [
        Problem("error", table.qc[0], file=table.input[0])
        for table in tables
        if table.region[0] == ""
    ]
    if len(failures) == len(paths):
        raise_errors(failures)
    table = pd.concat(tables)
    table["qc"] = table.pop("qc")
    write_table(out, table)
    for failure in failures:
        print(failure, file=sys.stderr)
    print(
        f"Wrote {out}: {len(paths) - len(failures)} of {len(paths)} scans, {len(table):,} rows, "
        f"{table.shape[1] - 3:,} features. Rows with a remark in `qc`: {sum(table.qc != 'ok'):,}."
    )
    return 0


def _rows(
    path: Path,
    scan: Scan,
    labels: Scan,
    names: Mapping[int, str],
    settings: Settings,
    regions: Sequence[int],
) -> pd.DataFrame:
    # An empty mask still has a row: that of the label which a binary mask would hold.
    numbers = list(regions or names) or (None if labels.data.any() else [1])
    result = extract_scan(scan, labels, settings, numbers)
    numbers = result.table.index.tolist()
    remarks = [[result.notes.get(n, ""), *scan.notes, *labels.notes] for n in numbers]
    front = pd.DataFrame({"input": str(path), "region": [names.get(n, str(n)) for n in numbers]})
    qc = pd.Series([" ".join(parts).strip() or "ok" for parts in remarks], name="qc")
    return pd.concat([front, result.table.reset_index(drop=True), qc], axis=1)


def _from_masks(pattern: str, paths: Sequence[Path]) -> Labeller:
    files = companions(pattern, paths)
    owners = {file: path for path, file in files.items()}
    for path, file in files.items():
        if "{name}" in pattern and owners[file] != path:
            raise InputError(
                f"{path} and {owners[file]} have one name, so both would get the mask {file}. "
                "Use {folder} in --mask, or rename them."
            )
    shared = read_scan(files[paths[0]], labels=True) if len(owners) == 1 else None

    def labeller(path: Path, scan: Scan) -> Scan:
        labels = shared or read_scan(files[path], labels=True)
        notes = [f"Mask: {note}" for note in labels.notes]
        if not same_grid(scan, labels):
            notes.append("The mask is on another grid, and was resampled in world space.")
        return replace(labels, notes=tuple(notes))

    return labeller


def _from_atlas(atlas: str, regions: Sequence[int]) -> tuple[Labeller, Mapping[int, str]]:
    from neurojax.imaging.atlas import DEFAULT_ATLAS, load_atlas
    from neurojax.imaging.native import native_labels
    from neurojax.imaging.store import registered

    atlas = atlas or DEFAULT_ATLAS
    names = load_atlas(atlas).names
    if unknown := [number for number in regions if number not in names]:
        raise InputError(f"The atlas {atlas} has no region {unknown[0]}. Check --regions.")
    return lambda path, scan: native_labels(registered(path), atlas), names
