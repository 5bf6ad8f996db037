"""`preprocess`: masks, atlas labels, template-space volumes and transforms for raw scans."""

import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.commands.inputs import companions, expand_scans, output_names
from neurojax.errors import InputError, Problem, raise_errors
from neurojax.imaging import pipeline, tissue, warp
from neurojax.imaging.atlas import DEFAULT_ATLAS, load_atlas, tissue_atlas
from neurojax.imaging.native import Native
from neurojax.imaging.store import Registered, registered, registered_pet
from neurojax.imaging.template import grid_affine
from neurojax.io.files import atomic
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import read_scan, write_scan
from neurojax.io.tables import write_table
from neurojax.report.qc import write_qc

NO_ATLAS = "none"
VOLUMES = (
    "mask", "brain", "labels", "mni", "grey_mni", "tissues_mni", "warp", "inverse_warp", "pet",
    "pet_mni",
)  # fmt: skip


def preprocess(
    scans: Sequence[str], out: Path, *, atlas: str = DEFAULT_ATLAS, pet: str = ""
) -> int:
    """In `pet`, {folder} and {name} stand for each scan's. A flagged scan gets no files."""
    paths, out = expand_scans(scans), Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: --out must name a folder.")
    regions = {} if atlas == NO_ATLAS else load_atlas(atlas).names
    names, pets = output_names(paths), _pet_files(pet, paths)

    written = {out.resolve() / f"{name}_{end}.nii.gz" for name in names.values() for end in VOLUMES}
    for file in [*map(str, paths), *pets.values()]:
        if Path(file).resolve() in written:
            raise InputError(f"{file}: A result would overwrite it. Give --out another folder.")

    rerun = (out / "qc.csv").exists()

    def process(path: Path) -> list[Registered]:
        results = [t1 := registered(path)]
        if rerun:  # an earlier run's files would not match the new ones
            for end in [*(f"{end}.nii.gz" for end in VOLUMES), "affine.txt", "pet_rigid.txt"]:
                (out / f"{names[path]}_{end}").unlink(missing_ok=True)
        if t1.ok:
            _write_t1(t1, f"{out / names[path]}_", atlas)
        if pet:
            results.append(registered_pet(pets[path], t1))
            if results[-1].ok:
                _write_pet(results[-1], t1, f"{out / names[path]}_")
        return results

    with ThreadPoolExecutor(1) as aside:
        if atlas == DEFAULT_ATLAS:
            aside.submit(tissue_atlas)  # ready by the time that the first scan needs it
        results = [one for group in on_all_cores(process, paths, "Preprocessing") for one in group]
    write_qc(page := out / "qc.html", results)
    flagged = [Problem("error", one.qc, file=str(one.scan)) for one in results if not one.ok]
    if len(flagged) == len(results):
        raise_errors(flagged)
    if regions:
        write_table(out / "labels.csv", pd.DataFrame(regions.items(), columns=["label", "name"]))
    for problem in flagged:
        print(problem, file=sys.stderr)
    print(f"{len(results) - len(flagged)} of {len(results)} scans passed. Look at {page}")
    return 0


def _pet_files(pattern: str, paths: Sequence[Path]) -> dict[Path, str]:
    files = companions(pattern, paths)
    if pattern and len(set(files.values())) < len(paths):
        raise InputError("Several scans would get one PET scan. Use {name} or {folder} in --pet.")
    return files


def _write_t1(result: Registered, prefix: str, atlas: str) -> None:
    native = Native.of(result)
    write_scan(f"{prefix}mask.nii.gz", native.mask, native.scan.affine)
    write_scan(f"{prefix}brain.nii.gz", native.corrected, native.scan.affine)
    if atlas != NO_ATLAS:
        write_scan(f"{prefix}labels.nii.gz", native.labels(atlas), native.scan.affine)
    _copy(result.volume("image"), f"{prefix}mni.nii.gz")
    _copy(result.volume("grey"), f"{prefix}grey_mni.nii.gz")
    tissues, _, _ = tissue.segment(read_scan(result.volume("image")).data, pipeline.MM)
    tissues = np.round(tissues * 256) / 256  # a fifth of the size once compressed
    write_scan(f"{prefix}tissues_mni.nii.gz", np.moveaxis(tissues, 0, -1), pipeline.GRID_AFFINE)
    fitted = native.transforms
    _write_matrix(f"{prefix}affine.txt", fitted.to_scan)
    for name, field in (("warp", fitted.forward), ("inverse_warp", fitted.inverse)):
        write_scan(f"{prefix}{name}.nii.gz", np.stack(list(field), -1), grid_affine(warp.FIELD_MM))


def _write_pet(result: Registered, t1: Registered, prefix: str) -> None:
    _copy(result.volume("pet"), f"{prefix}pet_mni.nii.gz")
    rigid = result.transforms().to_scan @ np.linalg.inv(t1.transforms().to_scan)
    _write_matrix(f"{prefix}pet_rigid.txt", rigid)
    pet = read_scan(result.scan)  # only its header changes, so no value does
    write_scan(f"{prefix}pet.nii.gz", pet.data, np.linalg.inv(rigid) @ pet.affine)


def _copy(source: Path, target: str) -> None:
    with atomic(Path(target)) as scratch:
        shutil.copyfile(source, scratch)


def _write_matrix(target: str, matrix: np.ndarray) -> None:
    with atomic(Path(target)) as scratch:
        np.savetxt(scratch, matrix, "%.8f")
