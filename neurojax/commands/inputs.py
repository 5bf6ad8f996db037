"""The SCAN... arguments of a command, and the options for a table given in their place."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from neurojax.defaults import COLUMNS
from neurojax.errors import InputError
from neurojax.io.audio import AUDIO_SUFFIX
from neurojax.io.scans import PICTURES, SCAN_SUFFIX, scan_name


def expand_scans(arguments: Sequence[str]) -> list[Path]:
    """Each scan once. A BIDS root gives its T1 scans, and any other folder the scans in it."""
    scans = [scan for argument in arguments for scan in _scans_at(Path(argument))]
    if not scans:
        raise InputError(f"There are no scans in {', '.join(arguments) or 'the command'}.")
    return list(dict.fromkeys(scans))


def check_table_options(columns: Mapping[str, str], site: str) -> None:
    """Refuse what would have no effect on a table that is to be scored."""
    if not set(columns) <= set(COLUMNS) or not all(columns.values()):
        raise InputError(f"--columns takes pairs such as subject=ID, for {', '.join(COLUMNS)}.")
    if site:
        raise InputError("--site is for scans given as files. Give a table a column `site`.")


def companions(pattern: str, paths: Sequence[Path]) -> dict[Path, str]:
    """Each scan's mask or PET, from a pattern in which {folder} and {name} stand for the scan's."""
    return {
        path: pattern.replace("{folder}", str(path.parent)).replace("{name}", scan_name(path))
        for path in paths
    }


def output_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Each scan's name, after as many of its folders as it takes to tell it from the others."""
    parts = {path: [*path.absolute().parts[1:-1], scan_name(path.absolute())] for path in paths}
    depth = dict.fromkeys(paths, 1)
    while True:
        names = {path: "_".join(parts[path][-depth[path] :]) for path in paths}
        counts = Counter(name.casefold() for name in names.values())
        shared = [path for path in paths if counts[names[path].casefold()] > 1]
        if not shared:
            return names
        if all(depth[path] >= len(parts[path]) for path in shared):
            raise InputError(f"{shared[0]}: Another scan in its folder has its name. Rename one.")
        depth |= {path: depth[path] + 1 for path in shared}


def _scans_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    from neurojax.cohort.folders import bids_scans, is_bids

    if is_bids(path):
        return bids_scans(path)
    files = [file for file in sorted(path.glob("[!.]*")) if SCAN_SUFFIX.search(file.name)]
    whole = [file for file in files if not file.name.lower().endswith((".dcm", ".img", ".img.gz"))]
    if any(file.suffix.lower() == ".dcm" for file in files):  # a series' thumbnails are not scans
        whole = [file for file in whole if file.suffix.lower() not in PICTURES]
    heard = [file for file in sorted(path.glob("[!.]*")) if AUDIO_SUFFIX.search(file.name)]
    return whole or heard or [path]  # a DICOM series
