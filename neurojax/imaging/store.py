"""The pipeline for files: cached by content, on every core, and one bad scan stops nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock
from PIL import Image

from neurojax.errors import InputError
from neurojax.imaging import PIPELINE_VERSION, pipeline
from neurojax.imaging.pipeline import Outcome, Transforms
from neurojax.imaging.quality import OK
from neurojax.io.digests import remembered_digest
from neurojax.io.files import atomic, cache_folder, digest, read_json, write_json
from neurojax.io.parallel import Spread, on_all_cores
from neurojax.io.scans import Scan, read_scan, scan_files, write_scan


@dataclass(frozen=True)
class Registered:
    """A scan's place in the cache. `qc` is "ok", or why the scan must not be used."""

    scan: Path
    qc: str
    folder: Path | None = None  # none if the scan could not be processed at all
    scores: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.qc == OK

    @property
    def picture(self) -> Path | None:
        return self.folder / "qc.jpg" if self.folder and self.scores else None

    def volume(self, name: str) -> Path:
        """The NIfTI file on the template's grid: `image` or `grey` for a T1, `pet` for a PET."""
        return self._file(f"{name}.nii.gz")

    def transforms(self) -> Transforms:
        with np.load(self._file("transforms.npz")) as arrays:
            return Transforms(**arrays)

    def _file(self, name: str) -> Path:
        if not self.ok or self.folder is None:
            raise InputError(f"{self.scan}: {self.qc}")
        return self.folder / name


Pair = tuple[Registered | None, Registered | None]  # a T1 and a PET


def registered(path: str | Path) -> Registered:
    """A raw T1 scan's result, from the cache if it is there. A bad scan is flagged, not raised."""
    return _cached(Path(path), "t1", pipeline.process_t1)


def registered_pet(path: str | Path, t1: Registered | None = None) -> Registered:
    """The same for a PET or SPECT scan, which goes by way of the person's `t1` if there is one."""
    if t1 is None:
        return _cached(Path(path), "pet", pipeline.process_pet)
    if not t1.ok or t1.folder is None:
        return Registered(Path(path), f"Its T1 scan, {t1.scan.name}, is flagged.")

    def process(pet: Scan) -> Outcome:
        return pipeline.process_pet(pet, (read_scan(t1.scan), t1.transforms()))

    return _cached(Path(path), t1.folder.name, process)


def _cached(path: Path, kind: str, process: Callable[[Scan], Outcome]) -> Registered:
    try:
        content = [remembered_digest(file) for file in scan_files(path)]
    except OSError as error:
        return Registered(path, f"It cannot be read ({error.strerror}). Check the path.")
    folder = cache_folder() / "registered" / digest(PIPELINE_VERSION, kind, content)[:32]
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):  # a copy of the scan may be under way
            if not folder.exists():
                try:
                    scan = read_scan(path)
                    outcome = process(scan)
                except InputError as error:
                    return Registered(path, str(error).removeprefix(f"{path}: "))
                except (ArithmeticError, RuntimeError, ValueError) as error:
                    cause = (str(error).strip() or repr(error)).splitlines()[-1].rstrip(".")
                    return Registered(path, f"The registration failed ({cause}). Check the scan.")
                _save(folder, outcome, scan.notes)
    saved = read_json(folder / "result.json")
    return Registered(path, saved["qc"], folder, saved["scores"], tuple(saved["notes"]))


def _save(folder: Path, outcome: Outcome, notes: tuple[str, ...]) -> None:
    with atomic(folder) as scratch:
        write_json(
            scratch / "result.json", {"qc": outcome.qc, "scores": outcome.scores, "notes": notes}
        )
        if outcome.picture is not None:
            Image.fromarray(outcome.picture).save(scratch / "qc.jpg", quality=80, subsampling=0)
        if outcome.qc == OK:
            np.savez(scratch / "transforms.npz", **vars(outcome.transforms))
            for name, volume in outcome.volumes.items():
                write_scan(scratch / f"{name}.nii.gz", volume, pipeline.GRID_AFFINE)


def register_pairs(pairs: Sequence[tuple[str, str]], spread: Spread = on_all_cores) -> list[Pair]:
    """Results for (T1, PET) paths, either of which may be ""."""
    return spread(_both, pairs, "Registering scans")


def _both(pair: tuple[str, str]) -> Pair:
    t1 = registered(pair[0]) if pair[0] else None
    return t1, registered_pet(pair[1], t1) if pair[1] else None
