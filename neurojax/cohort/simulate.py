"""A simulated multi-site, longitudinal cohort whose ageing, disease and site effects are known."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from neurojax.cohort import phantom
from neurojax.cohort.phantom import Brain, Grid, Scanner
from neurojax.errors import InputError
from neurojax.io.files import atomic, read_json, write_json
from neurojax.io.parallel import core_count


class Disease(NamedTuple):
    control: str
    patient: str
    stages: tuple[str, ...]  # a control's, then a patient's in order of severity
    region: phantom.Blobs
    asymmetry: float  # typical size; the side is drawn


DISEASES = {
    "alzheimer": Disease("CN", "AD", ("0", "0.5", "1", "2"), phantom.MEDIAL_TEMPORAL, 0.1),
    "parkinson": Disease("HC", "PD", ("0", "1", "2", "3"), phantom.POSTERIOR_PUTAMEN, 0.4),
}
SCANNERS = {
    "A": Scanner(seed=1, gain=1000, gamma=1.0, bias=0.03, blur_mm=0.5, noise=0.025),
    "B": Scanner(seed=2, gain=700, gamma=1.15, bias=0.05, blur_mm=2.0, noise=0.04),
    "C": Scanner(seed=3, gain=1300, gamma=0.85, bias=0.04, blur_mm=1.5, noise=0.03),
    "D": Scanner(seed=4, gain=900, gamma=1.08, bias=0.06, blur_mm=1.0, noise=0.05),
}
PATIENT_SHARES = np.array([0.28, 0.4, 0.56, 0.7])  # by site
UNLABELLED_SHARE = 0.125
MAX_PEOPLE, VOXEL_MM_RANGE = 100_000, (1.0, 16.0)
TABLE_COLUMNS = ["subject", "visit", "time", "image", "pet", "label", "age", "sex", "site", "stage"]


def simulate_cohort(
    folder: Path,
    *,
    people: int = 240,
    voxel_mm: float = 4.0,
    disease: str = "alzheimer",
    seed: int = 0,
) -> Path:
    """Write aligned scans, their table and the truth into a new folder; return the table's path.

    A folder that already holds this very cohort is reused; one that holds anything else is refused.
    """
    folder = Path(folder)
    recipe: dict[str, Any] = {"people": people, "voxel_mm": voxel_mm, "disease": disease}
    check_recipe(**recipe, seed=seed)
    recipe["seed"] = seed
    if not _holds(folder, recipe):
        if folder.is_file() or any(folder.glob("*")):
            raise InputError(f"{folder} holds something else; simulate into a new folder.")
        try:
            with atomic(folder) as scratch:
                _write_cohort(scratch, **recipe)
                write_json(scratch / "simulation.json", recipe)
        except OSError:
            if not _holds(folder, recipe):  # else another process finished the same cohort first
                raise
    return folder / "cohort.csv"


def load_truth(folder: Path) -> dict[str, np.ndarray]:
    """What was planted: `atrophy_map` and its `affine`, and arrays with the table's rows.

    Those are `subject`, `visit`, `patient`, `severity`, `asymmetry` and `brain_age`.
    """
    with np.load(Path(folder) / "truth.npz") as truth:
        return dict(truth)


def draw_visits(people: int, disease: Disease, rng: np.random.Generator) -> pd.DataFrame:
    """One row a visit, with what a study would record and what it could not know."""
    # Evenly spread sequences, not coin tosses, so that a small cohort has every class and site.
    place, site = np.divmod(rng.permutation(people), len(SCANNERS))
    patient = (place * 0.618 + rng.random(len(SCANNERS))[site]) % 1 < PATIENT_SHARES[site]
    labelled = rng.permutation(people) >= int(UNLABELLED_SHARE * people)
    age = np.clip(rng.normal(69 + 3 * patient, 8.5), 50, 92)
    brain_age = age + rng.normal(0, 1.5, people)
    severity = patient * rng.lognormal(-0.05, 0.3, people)
    progression = patient * rng.uniform(0.04, 0.16, people)  # a year
    asymmetry = disease.asymmetry * rng.uniform(0.5, 1.5, people) * rng.choice([-1, 1], people)

    visits = rng.choice([1, 2, 3], people, p=[0.52, 0.29, 0.19])
    who = np.repeat(np.arange(people), visits)
    visit = np.concatenate([np.arange(count) for count in visits])
    time = np.round((visit > 0) * (1.2 * visit + rng.uniform(-0.3, 0.3, len(who))), 2)
    severity = severity[who] + progression[who] * time
    stage = np.array(disease.stages)[np.digitize(severity, [0, 1, 1.5], right=True)]
    label = np.where(patient, disease.patient, disease.control)
    return pd.DataFrame(
        {
            "subject": [f"sim{person + 1:04d}" for person in who],
            "visit": [f"v{number + 1}" for number in visit],
            "time": time,
            "label": np.where(labelled, label, "")[who],
            "age": np.round(age[who] + time, 2),
            "sex": rng.choice(["F", "M"], people)[who],
            "site": np.array(list(SCANNERS))[site[who]],
            "stage": np.where(labelled[who], stage, ""),
            "patient": patient[who],
            "severity": severity,
            "asymmetry": (patient * asymmetry)[who],
            "brain_age": brain_age[who] + time,
            "anatomy": rng.integers(2**62, size=people)[who],
            "session": rng.integers(2**62, size=len(who)),
        }
    )


def check_recipe(people: int, voxel_mm: float, disease: str, seed: int) -> None:
    low, high = VOXEL_MM_RANGE
    if disease not in DISEASES:
        raise InputError(f"simulate.disease is {disease!r}; choose {' or '.join(DISEASES)}.")
    if not 1 <= people <= MAX_PEOPLE:
        raise InputError(f"simulate.people is {people}; choose from 1 to {MAX_PEOPLE:,}.")
    if not low <= voxel_mm <= high:
        raise InputError(f"simulate.voxel_mm is {voxel_mm}; choose from {low:g} to {high:g}.")
    if seed < 0:
        raise InputError(f"seed is {seed}; choose 0 or more.")


def _holds(folder: Path, recipe: dict[str, Any]) -> bool:
    record = folder / "simulation.json"
    return record.is_file() and read_json(record) == recipe


def _write_cohort(folder: Path, people: int, voxel_mm: float, disease: str, seed: int) -> None:
    rows = draw_visits(people, DISEASES[disease], np.random.default_rng(seed))
    stems = "scans/" + rows["subject"] + "_" + rows["visit"]
    rows["image"] = stems + "_T1w.nii.gz"
    if disease == "parkinson":
        rows["pet"] = stems + "_dat.nii.gz"
    grid = phantom.brain_grid(voxel_mm)
    atrophy_map = phantom.loss_map(grid, DISEASES[disease].region)

    (folder / "scans").mkdir(parents=True)
    # A scan's matrix products are small, and BLAS's own threads would spin against ours.
    with threadpool_limits(1), ThreadPoolExecutor(min(core_count(), 4)) as pool:
        list(pool.map(lambda row: _write_scans(folder, row, grid), rows.to_dict("records")))
    rows.filter(TABLE_COLUMNS).to_csv(folder / "cohort.csv", index=False)
    planted = ("subject", "visit", "patient", "severity", "asymmetry", "brain_age")
    truth: dict[str, Any] = {name: np.array(rows[name].tolist()) for name in planted}
    np.savez_compressed(folder / "truth.npz", atrophy_map=atrophy_map, affine=grid.affine, **truth)


def _write_scans(folder: Path, row: dict[str, Any], grid: Grid) -> None:
    loss = {"denervation" if "pet" in row else "atrophy": row["severity"]}
    brain = Brain(row["anatomy"], row["brain_age"], asymmetry=row["asymmetry"], **loss)
    rng = np.random.default_rng(row["session"])
    for column, render in (("image", phantom.render_t1), ("pet", phantom.render_dat)):
        if column in row:
            scan = np.ceil(render(brain, SCANNERS[row["site"]], grid, rng)).astype(np.int16)
            image = nib.Nifti1Image(scan, grid.affine)
            image.set_sform(grid.affine, "mni")
            image.set_qform(grid.affine, "mni")
            image.header.set_xyzt_units("mm")
            image.to_filename(folder / row[column])
