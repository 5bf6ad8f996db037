"""Find named structures in a scan, and be judged against its label map."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError, Problem
from neurojax.features.regions_picture import outlined
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import read_scan, write_scan
from neurojax.io.tables import write_table
from neurojax.records import Evidence, Model, Section
from neurojax.tasks import classify, detect_scores, detect_sections
from neurojax.tasks.detect_found import detections
from neurojax.tasks.task import Targets

NEEDS_LABELS = False
DOUBT = 4.0  # deviations below the mean score of people whom the model never saw
LEAST_SPREAD = 0.02
MOST_PICTURES = 50


def simulate(folder: Path, settings: Mapping[str, Any]) -> Path:
    from neurojax.cohort.simulate_labels import simulate_labelled

    return simulate_labelled(folder, settings["people"], settings["voxel_mm"])


def prepare(cohort: Cohort) -> Cohort:
    """Diagnoses play no part."""
    return with_segmentations(replace(cohort, rows=cohort.rows.assign(label=""), classes=()))


def with_segmentations(cohort: Cohort) -> Cohort:
    """Without the rows whose label map is missing, unreadable or empty."""
    if "segmentation" not in cohort.rows:
        raise InputError(
            "This needs a label map for each scan. Give it a table, and name their column with "
            "--config.data.columns.segmentation=NAME."
        )

    def fault(row: Any) -> Problem | None:
        try:
            if row.segmentation and read_scan(row.segmentation, labels=True).data.any():
                return None
            message = "The label map is empty." if row.segmentation else "There is no label map."
        except InputError as error:
            message = str(error)
        return Problem("excluded", message, "", row.file, row.row, "segmentation")

    faults = on_all_cores(fault, list(cohort.rows.itertuples()), "Checking label maps")
    if all(faults):
        raise InputError(f"No label map can be used. {faults[0]}")
    cohort = replace(cohort, problems=(*cohort.problems, *filter(None, faults)))
    return cohort.exclude(np.array([one is not None for one in faults]), "No usable label map")


def questions(cohort: Cohort, reads: Sequence[str] = ()) -> Cohort:
    return classify.questions(cohort, [name for name in reads if name != "segmentation"])


def answers(cohort: Cohort) -> pd.DataFrame:
    table = cohort.rows[["subject", "visit", "image", "segmentation"]]
    return table.rename(columns={"image": "input"}).reset_index(drop=True)


def calibrate(held_out: pd.DataFrame, classes: Sequence[str], targets: Targets) -> Model:
    """For each region, the score below which a mask is unlike those of the study's own scans."""
    scores = held_out.filter(regex="_score$")
    floors = scores.mean() - DOUBT * scores.std().clip(lower=LEAST_SPREAD)
    return {"floors": floors.fillna(0).clip(lower=0).to_dict()}


def decide(rule: Model, predictions: pd.DataFrame) -> pd.DataFrame:
    """Add `doubtful`: the regions that were not found or scored unusually low, such as `a|b`."""
    floors = pd.Series(rule["floors"])
    names = floors.index.str.removesuffix("_score")
    low = (predictions[floors.index] <= floors).to_numpy()
    return predictions.assign(doubtful=["|".join(names[row]) for row in low])


def warnings(decided: pd.DataFrame) -> dict[str, np.ndarray]:
    doubtful = decided["doubtful"].to_numpy()
    return {
        f"Not found, or unusually doubtful: {names.replace('|', ', ')}.": doubtful == names
        for names in set(doubtful) - {""}
    }


def evaluate(
    predictions: Mapping[str, pd.DataFrame], cohort: Cohort, targets: Targets, seed: int
) -> Evidence:
    results = detect_scores.score(predictions, targets.resamples, seed)
    own = next(iter(predictions.values()))
    verdict, sections = detect_sections.verdict(results), detect_sections.sections(results, own)
    return Evidence(results.metrics, verdict, sections, results.headlines)


def write_outputs(
    predictions: pd.DataFrame, names: Mapping[Path, str], folder: Path
) -> list[Section]:
    """NAME_labels.nii.gz on each scan's own grid, and detections.csv. Returns pictures of them."""
    write_table(folder / "detections.csv", detections(predictions))
    pictures = []
    for place, row in enumerate(predictions.itertuples()):
        labels, name = row.details.labels(), names[Path(row.input)]
        write_scan(folder / f"{name}_labels.nii.gz", labels, row.details.affine)
        if place < MOST_PICTURES:
            arrays = {"Coronal cuts, left on the left": outlined(read_scan(row.input), [labels])}
            text = "" if row.qc == "ok" else f"Warning: {row.qc}"
            pictures.append(Section(f"scan_{place}", name, text, "picture", arrays=arrays))
    return pictures
