"""Baseline: the mean of the training label maps, carried by registration, with no network."""

from collections.abc import Callable

import jax
import numpy as np
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.features.regions import parse_regions
from neurojax.features.regions_anatomy import locate
from neurojax.features.regions_crops import as_inputs, fit_prior, paint, propose, structure_map
from neurojax.imaging.native import Native
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import read_scan
from neurojax.models.detector import prior_logits
from neurojax.records import Model, Predictions, Run
from neurojax.tasks.detect_found import Found, as_predictions

TASK = "detect"

Classifier = Callable[[np.ndarray], jax.Array]  # from a crop's channels to its probabilities


def is_registered(cohort: Cohort) -> bool:
    """Whether the study registered these scans, or took them to be aligned."""
    return "aligned_image" in cohort.rows


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    regions, register = parse_regions(config.regions.names), is_registered(train)
    examples = (
        (structure_map(read_scan(labels, labels=True), regions), locate(image, register).transforms)
        for image, labels in train.rows[["image", "segmentation"]].to_numpy()
    )
    return {
        "regions": config.regions.names,
        "register": register,
        "voxel_mm": config.detector.voxel_mm,
        "prior": fit_prior(examples, regions),
    }


def find(model: Model, native: Native, classify: Classifier) -> Found:
    regions = parse_regions(model["regions"])
    crop = propose(native, model["prior"], model["voxel_mm"])
    places, scores = paint(np.asarray(classify(crop.channels)), crop, regions, native.scan)
    return Found.of(places, native.scan.affine, regions, scores)


@jax.jit
def _prior_alone(channels: jax.Array) -> jax.Array:
    return jax.nn.softmax(prior_logits(as_inputs(channels)[..., 2:]))


def predict(model: Model, rows: Cohort, classify: Classifier = _prior_alone) -> Predictions:
    def one(path: str) -> Found:
        return find(model, locate(path, model["register"]), classify)

    return as_predictions(on_all_cores(one, rows.rows["image"].tolist(), "Detecting"), rows)
