"""The one-page sheet that `predict` writes for a scan."""

from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.views import grid_of
from neurojax.imaging.grid import Grid, onto, resized
from neurojax.io.scans import Scan, read_scan, to_ras, write_scan
from neurojax.records import Section
from neurojax.report import write_page
from neurojax.study.fitting import questions
from neurojax.study.saved import AIR, Predictor

SIMULATED = "The model was trained on simulated people, so this says nothing about a real one."


def write_sheet(saved: Predictor, row: Cohort, prediction: pd.Series, prefix: Path) -> None:
    """PREFIX.html and, if the method has one, PREFIX_disease.nii.gz on the scan's own grid."""
    scans = saved.model["inputs"]["scans"]
    path = row.rows["image" if "image" in row.rows else "pet"].iloc[0]
    sections = [_summary(saved, prediction), _numbers(saved, prediction)]
    if hasattr(saved.method, "sheet"):
        asked = questions(saved.method, saved.ready(row))
        sections += saved.method.sheet(saved.model, asked, prediction)
    result = None
    if scans["register"]:
        from neurojax.imaging.store import registered, registered_pet
        from neurojax.report.qc import qc_section

        result = registered(path) if "image" in row.rows else registered_pet(path)
        sections.append(qc_section(result))
    if hasattr(saved.method, "disease_maps"):
        scan, in_model_space = read_scan(path), _disease_map(saved, saved.ready(row))
        if result:
            from neurojax.imaging.native import to_native

            native = to_native(result, in_model_space.data, in_model_space.affine)
        else:
            native = _on_own_grid(in_model_space, scan)
        write_scan(f"{prefix}_disease.nii.gz", native.data, native.affine)
        sections.append(_map_section(to_ras(scan), to_ras(native)))
    write_page(Path(f"{prefix}.html"), f"Prediction for {prefix.name}", sections)


def _summary(saved: Predictor, prediction: pd.Series) -> Section:
    classes = saved.model["classes"]
    likeliest = max(classes, key=lambda name: prediction[f"p_{name}"])
    coverage = saved.model["inputs"]["config"]["evidence"]["coverage"]
    sentences = [
        prediction["qc"] != "ok" and f"Warning: {prediction['qc']}",
        saved.model["inputs"]["simulated"] and SIMULATED,
        f"The likeliest class is {likeliest}, at {prediction[f'p_{likeliest}']:.0%}. "
        f"The set that holds the true class for about {coverage:.0%} of people like those in the "
        f"study is: {prediction['set'].replace('|', ' or ')}.",
    ]
    return Section("verdict", "Prediction", "\n\n".join(filter(None, sentences)))


def _numbers(saved: Predictor, prediction: pd.Series) -> Section:
    cells = {f"P({name})": f"{prediction[f'p_{name}']:.2f}" for name in saved.model["classes"]}
    sensitivity = saved.model["inputs"]["config"]["evidence"]["sensitivity"]
    if pd.notna(positive := prediction["positive"]):
        cells[f"Positive at {sensitivity:.0%} sensitivity"] = "yes" if positive else "no"
    if "age_predicted" in prediction:
        cells["Brain age (years)"] = f"{prediction['age_predicted']:.1f}"
    text = "Probabilities assume the study's own mix of classes."
    return Section("numbers", "Numbers", text, "table", pd.DataFrame([cells]))


def _disease_map(saved: Predictor, row: Cohort) -> Scan:
    """The members' mean."""
    assert row.images is not None
    asked, grid = questions(saved.method, row), grid_of(row.images)
    maps = [saved.method.disease_maps(member, asked)[0] for member in saved.model["members"]]
    head = row.images.read(row.rows)[0, ..., 0] > AIR
    return Scan(head * resized(np.mean(maps, axis=0), grid.shape), grid.affine)


def _on_own_grid(volume: Scan, scan: Scan) -> Scan:
    from nibabel import orientations

    ras = to_ras(scan)
    data = onto(volume, Grid(ras.data.shape, ras.affine))
    stored = orientations.io_orientation(scan.affine)
    back = orientations.ornt_transform(orientations.axcodes2ornt("RAS"), stored)
    return Scan(orientations.apply_orientation(data, back), scan.affine)


def _map_section(scan: Scan, disease: Scan) -> Section:
    text = (
        "What the model takes to be disease in this scan, as a change from a control's. It "
        "illustrates the model, and is not a finding about the person."
    )
    options = {"affine": scan.affine.tolist(), "signed": ["Disease map"], "background": "Scan"}
    arrays = {"Scan": scan.data, "Disease map": disease.data}
    return Section("disease", "Disease map", text, "volumes", arrays=arrays, options=options)
