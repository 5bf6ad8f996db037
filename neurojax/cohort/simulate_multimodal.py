"""A simulated cohort in which each modality shows one cause of the disease, and may be missing.

The causes are independent and equally strong. Atrophy matters more with each APOE ε4 allele,
which is the planted gene-by-imaging interaction.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile

from neurojax.cohort import phantom
from neurojax.cohort.modality_files import atlas_on_grid
from neurojax.cohort.simulate import DISEASES, SCANNERS, check_recipe, draw_visits
from neurojax.defaults import listed
from neurojax.errors import InputError
from neurojax.io.files import atomic
from neurojax.io.scans import write_scan

COLUMNS = {"fluid": "csf_*", "clinical": "memory,education,smoking"}
SIGNAL = 3.0  # the deviation of the log-odds that all main effects give together
E4_FREQUENCY, VARIANTS = 0.3, 40
SERIES_MM = 12.0
NOUNS = ("boy", "girl", "mother", "biscuit", "stool", "window", "plate", "water", "curtain", "jar")
VERBS = ("takes", "holds", "drops", "washes", "sees", "opens")


def simulate_multimodal(
    folder: Path,
    *,
    modalities: str,
    people: int = 600,
    voxel_mm: float = 10.0,
    disease: str = "alzheimer",
    missing: float = 0.3,
    interaction: float = 1.5,
    seed: int = 0,
) -> Path:
    """Write the cohort, unless the folder exists, and return its table. truth.csv lies beside."""
    check_recipe(people, voxel_mm, disease, seed)
    names, choices = sorted(set(listed(modalities))), [*WRITERS, "genetic", *COLUMNS]
    if not names or set(names) - set(choices) or not 0 <= missing < 1:
        raise InputError(
            f"simulate.modalities takes some of {','.join(choices)}, and simulate.missing a share "
            "below 1."
        )
    if not folder.exists():
        rng = np.random.default_rng(seed)
        rows, causes = draw_people(people, disease, names, interaction, rng)
        try:
            with atomic(folder) as scratch:
                (scratch / "files").mkdir(parents=True)
                _write(scratch, rows, causes, names, phantom.brain_grid(voxel_mm), missing, rng)
        except OSError:
            if not folder.exists():  # else another process finished the same cohort first
                raise
    return folder / "cohort.csv"


def draw_people(
    people: int, disease: str, names: list[str], interaction: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row a person, and their standardised causes with `e4` and the `log_odds` they give."""
    kind = DISEASES[disease]
    rows = draw_visits(people, kind, rng).drop_duplicates("subject").reset_index(drop=True)
    causes = pd.DataFrame(rng.normal(size=(people, len(names))), columns=names)
    e4 = rng.binomial(2, E4_FREQUENCY, people)
    if "genetic" in names:
        causes["genetic"] = (e4 - 2 * E4_FREQUENCY) / np.sqrt(2 * E4_FREQUENCY * (1 - E4_FREQUENCY))
    log_odds = SIGNAL * causes.sum(axis=1) / np.sqrt(len(names))
    log_odds += interaction * causes.get("image", 0) * causes.get("genetic", 0)
    label = np.where(rng.logistic(size=people) < log_odds, kind.patient, kind.control)
    rows["label"] = np.where(rows["label"] == "", "", label)
    return rows, causes.assign(e4=e4, log_odds=log_odds)


def _write(
    folder: Path,
    rows: pd.DataFrame,
    causes: pd.DataFrame,
    names: list[str],
    grid: phantom.Grid,
    missing: float,
    rng: np.random.Generator,
) -> None:
    table = rows[["subject", "label", "age", "sex", "site"]]
    for name in names:
        has = rng.random(len(rows)) >= missing
        own, cause = rows[has], causes.loc[has, name]
        if name == "genetic":
            _write_genotypes(folder / "genotypes.raw", own["subject"], causes.loc[has, "e4"], rng)
            cells = pd.DataFrame({"genotype": "genotypes.raw"}, own.index)
        elif name in COLUMNS:
            cells = (_fluid if name == "fluid" else _clinical)(cause, rng)
        else:
            column, suffix, write = WRITERS[name]
            cells = ("files/" + own["subject"] + f"_{name}{suffix}").to_frame(column)
            for file, row, size in zip(cells[column], own.to_dict("records"), cause, strict=True):
                write(folder / file, size, row, grid, rng)
        table = table.join(cells)
    table.to_csv(folder / "cohort.csv", index=False)
    rows[["subject"]].join(causes).to_csv(folder / "truth.csv", index=False)


def _write_genotypes(
    path: Path, people: pd.Series, e4: pd.Series, rng: np.random.Generator
) -> None:
    others = rng.binomial(2, rng.uniform(0.1, 0.5, VARIANTS), (len(people), VARIANTS))
    table = pd.DataFrame(others, people.index, [f"sim{n}_A" for n in range(VARIANTS)])
    first = {"FID": people, "IID": people, "PAT": 0, "MAT": 0, "SEX": 0, "PHENOTYPE": -9}
    pd.DataFrame(first | {"rs429358_C": e4}).join(table).to_csv(path, sep=" ", index=False)


def _fluid(cause: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    markers = {"abeta": (900, -0.3), "tau": (280, 0.3), "ptau": (25, 0.3), "albumin": (200, 0)}
    return pd.DataFrame(
        {
            f"csf_{name}": (usual * np.exp(slope * cause + rng.normal(0, 0.2, len(cause)))).round(1)
            for name, (usual, slope) in markers.items()
        }
    )


def _clinical(cause: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    memory = (50 - 9 * cause + rng.normal(0, 4, len(cause))).round().to_frame("memory")
    return memory.assign(
        education=rng.integers(8, 21, len(cause)),
        smoking=rng.choice(["never", "former", "current"], len(cause)),
    )


def _scan(render: Callable[..., np.ndarray], loss: str, years: float) -> Callable[..., None]:
    """A writer of scans with a regional loss, and `years` more ageing for each unit of it."""

    def write(path: Path, cause: float, row: dict, grid: phantom.Grid, rng: Any) -> None:
        brain_age = row["brain_age"] + years * cause
        brain = phantom.Brain(row["anatomy"], brain_age, **{loss: max(2 + cause, 0)})
        write_scan(path, render(brain, SCANNERS[row["site"]], grid, rng), grid.affine)

    return write


def vowel(
    pitch_hz: float, jitter: float, shimmer: float, seconds: float, rate: int, rng: Any
) -> np.ndarray:
    """A sustained /a/. Each cycle's period and height vary by these relative deviations."""
    periods = (1 + jitter * rng.normal(size=int(1.2 * seconds * pitch_hz) + 2)) / pitch_hz
    starts, heights = np.cumsum(periods) - periods, 1 + shimmer * rng.normal(size=len(periods))
    time = np.arange(int(seconds * rate)) / rate
    cycle = np.searchsorted(starts, time, "right") - 1
    since = time - starts[cycle]
    formants = sum(size * np.sin(2 * np.pi * hz * since) for hz, size in ((700, 1), (1200, 0.4)))
    return 0.3 * heights[cycle] * np.exp(-600 * since) * formants


def _speech(path: Path, cause: float, row: dict, grid: phantom.Grid, rng: Any) -> None:
    pitch_hz = {"F": 200, "M": 120}[row["sex"]] * rng.lognormal(0, 0.1)
    jitter, shimmer = np.array([0.006, 0.04]) * np.exp(0.4 * cause + rng.normal(0, 0.15, 2))
    samples = vowel(pitch_hz, jitter, shimmer, rng.uniform(1, 2.5), 16_000, rng)
    samples += rng.normal(0, 0.002, len(samples))
    soundfile.write(path, samples, 16_000)


def _transcript(path: Path, cause: float, row: dict, grid: phantom.Grid, rng: Any) -> None:
    def noun() -> str:
        return "um thing" if rng.logistic() < cause - 1 else rng.choice(NOUNS)

    sentences = (f"The {noun()} {rng.choice(VERBS)} the {noun()}." for _ in range(25))
    path.write_text(" ".join(sentences), "utf-8")


def _anatomy() -> tuple[phantom.Grid, np.ndarray, np.ndarray]:
    """A coarse grid, its brain, and the regions that the disease reaches."""
    from neurojax.imaging.atlas import load_atlas

    grid, atlas = phantom.brain_grid(SERIES_MM), load_atlas()
    labels = atlas_on_grid(atlas.labels, grid.shape, grid.affine)
    return grid, labels > 0, (labels >= 160) & (labels < 180)


def _fmri(path: Path, cause: float, row: dict, grid: phantom.Grid, rng: Any) -> None:
    grid, brain, network = _anatomy()
    shared = 0.4 * np.exp(-0.5 * cause) * rng.normal(size=60)
    series = 1000 + 10 * (rng.normal(size=(*grid.shape, 60)) + network[..., None] * shared)
    write_scan(path, (series * brain[..., None]).astype(np.int16), grid.affine)


def _dwi(path: Path, cause: float, row: dict, grid: phantom.Grid, rng: Any) -> None:
    grid, brain, tracts = _anatomy()
    directions = np.vstack([np.zeros(3), np.eye(3), (1 - np.eye(3)) / 2**0.5])
    values = np.where(directions.any(axis=1), 1000, 0)
    across = 0.5 + 0.06 * (cause + rng.normal(0, 0.3)) * tracts[..., None]  # in µm²/ms
    diffusivity = across + (1.4 - across) * directions[:, 0] ** 2
    series = 1000 * np.exp(-values * diffusivity / 1000) + rng.normal(0, 10, diffusivity.shape)
    write_scan(path, (series * brain[..., None]).astype(np.int16), grid.affine)
    np.savetxt(path.with_suffix(".bval"), values[None], "%d")
    np.savetxt(path.with_suffix(".bvec"), directions.T, "%.6f")


WRITERS: dict[str, tuple[str, str, Callable[..., None]]] = {
    "image": ("image", ".nii.gz", _scan(phantom.render_t1, "atrophy", 12)),
    "pet": ("pet", ".nii.gz", _scan(phantom.render_dat, "denervation", 0)),
    "fmri": ("fmri", ".nii", _fmri),
    "dwi": ("dwi", ".nii", _dwi),
    "speech": ("audio", ".wav", _speech),
    "transcript": ("transcript", ".txt", _transcript),
}
