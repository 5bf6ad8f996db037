"""Histogram matching and ComBat as steps of a fold's model. Neither ever sees a label."""

from dataclasses import replace

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort, Images
from neurojax.cohort.views import as_float32, grid_of, view
from neurojax.features.combat import apply_combat, fit_combat
from neurojax.features.histogram import fit_histogram, match_histogram
from neurojax.records import Model

COMBAT: dict[str, dict] = {
    "parametric": {"prior": "parametric"},
    "nonparametric": {"prior": "nonparametric"},
    "no_prior": {"prior": "none"},
    "mean_only": {"prior": "none", "mean_only": True},
}


def fit_harmonise(train: Cohort, settings: ConfigDict) -> Model:
    """The steps that the config asks for, fitted to training people."""
    steps: Model = {}
    rows, images = train.rows, train.images
    if settings.histogram and images:
        channel = images.channels.index("image")
        steps["histogram"] = fit_histogram(
            as_float32(chunk[..., [channel]]) for chunk in images.chunks(rows)
        )
        images = _matched(images, steps["histogram"])
    if settings.combat:
        kept = np.column_stack([rows["age"], rows["sex"].map({"F": 0.0, "M": 1.0})]).astype(float)
        options = {"people": train.groups, "reference": settings.reference_site}
        options |= COMBAT[settings.combat]
        if train.measures.size:
            steps["measures"] = fit_combat(train.measures.to_numpy(), rows["site"], kept, **options)
        if images:
            chunks = map(as_float32, images.chunks(rows))
            steps["voxels"] = fit_combat(chunks, rows["site"], kept, **options)
    return steps


def harmonised(steps: Model, cohort: Cohort) -> Cohort:
    """Apply the steps row by row, from each row's site alone."""
    measures, images = cohort.measures, cohort.images
    if "measures" in steps:
        values = apply_combat(steps["measures"], measures.to_numpy(), cohort.rows["site"])
        measures = pd.DataFrame(values, measures.index, measures.columns)
    if "histogram" in steps and images:
        images = _matched(images, steps["histogram"])
    if "voxels" in steps and images:
        read = images.read
        images = replace(
            images,
            read=lambda rows: apply_combat(steps["voxels"], as_float32(read(rows)), rows["site"]),
        )
    return replace(cohort, measures=measures, images=images)


def unharmonised_rows(steps: Model, cohort: Cohort) -> np.ndarray:
    """Rows that ComBat passes unchanged: their site is blank, new, or was too small."""
    combat = steps.get("measures") or steps.get("voxels")
    if not combat:
        return np.zeros(len(cohort), bool)
    return ~cohort.rows["site"].isin(combat["sites"]).to_numpy()


def _matched(images: Images, reference: np.ndarray) -> Images:
    channel = [images.channels.index("image")]

    def match(scan: np.ndarray) -> np.ndarray:
        scan = as_float32(scan)
        scan[..., channel] = match_histogram(reference, scan[..., channel])
        return scan

    return view(images, grid_of(images), images.channels, match)
