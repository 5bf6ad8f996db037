"""The SCAN... arguments of a command."""

from collections.abc import Sequence
from pathlib import Path

from neurojax.errors import InputError
from neurojax.io.scans import SCAN_SUFFIX


def expand_scans(arguments: Sequence[str]) -> list[Path]:
    """Each scan once. A BIDS root gives its T1 scans, and any other folder the scans in it."""
    scans = [scan for argument in arguments for scan in _scans_at(Path(argument))]
    if not scans:
        raise InputError(f"There are no scans in {', '.join(arguments) or 'the command'}.")
    return list(dict.fromkeys(scans))


def _scans_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    from neurojax.cohort.folders import bids_scans, is_bids

    if is_bids(path):
        return bids_scans(path)
    files = [file for file in sorted(path.glob("[!.]*")) if SCAN_SUFFIX.search(file.name)]
    whole = [file for file in files if not file.name.lower().endswith((".dcm", ".img", ".img.gz"))]
    return whole or [path]  # a DICOM series
