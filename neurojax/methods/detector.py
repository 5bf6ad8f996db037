"""An attention-guided 3D detector, which gives each named structure a mask, a box and a score."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, PyTree
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.images import scan_digest
from neurojax.cohort.splits import hold_out
from neurojax.defaults import listed
from neurojax.errors import InputError
from neurojax.features.regions import parse_regions
from neurojax.features.regions_crops import as_inputs
from neurojax.imaging.atlas import load_atlas
from neurojax.io.files import digest
from neurojax.io.tables import write_table
from neurojax.methods.baselines import atlas, label_prior
from neurojax.methods.parts.detector_training import WINDOW, Learner, windows
from neurojax.methods.parts.regional_rows import with_usable_scans
from neurojax.models.detector import Detector
from neurojax.records import Model, Predictions, Run, Section
from neurojax.tasks.detect_found import detections
from neurojax.training import loop

TASK = "detect"
VOXEL_MM = (0.8, 8.0)
MOST_STRUCTURES = 32  # each is a channel of every crop
VALIDATION_WINDOWS = 256


def check(config: ConfigDict) -> None:
    check_training(config)
    if config.split.inner != 1:
        raise InputError("The detector is one network, not an ensemble. Leave split.inner at 1.")
    if config.evidence.shuffle_labels:
        raise InputError("A detector uses no diagnoses. Leave evidence.shuffle_labels off.")
    if "atlas" in listed(config.baselines):
        load_atlas()  # a missing extra is named before any scan is registered
        atlas.counterparts(parse_regions(config.regions.names))


def check_training(config: ConfigDict) -> None:
    regions = parse_regions(config.regions.names)
    if other := [region for region in regions if region.atlas]:
        raise InputError(
            f"{other[0].structure} is a region of the {other[0].atlas} atlas, and the detector "
            "learns from label maps. Give its numbers there, as NAME=LEFT/RIGHT."
        )
    if len({region.structure for region in regions}) > MOST_STRUCTURES:
        raise InputError(f"A detector learns up to {MOST_STRUCTURES} structures. Name fewer.")
    if not VOXEL_MM[0] <= config.detector.voxel_mm <= VOXEL_MM[1]:
        raise InputError(f"detector.voxel_mm must be from {VOXEL_MM[0]} to {VOXEL_MM[1]}.")
    if config.detector.width < 4:
        raise InputError(f"detector.width is {config.detector.width}. Give 4 or more.")


def describe(config: ConfigDict) -> str:
    return (
        "Registration carries the mean of the training label maps onto a scan, and a network with "
        f"an attention gate corrects it in {config.detector.voxel_mm:g} mm voxels. "
        "Each box encloses its mask. "
        f"It trained for {config.train.steps} steps of {config.train.batch} windows of "
        f"{WINDOW}³ voxels on soft Dice and a focal loss whose γ rose from 0 to "
        f"{config.detector.gamma:g}."
    )


def prepare(cohort: Cohort, config: ConfigDict) -> Cohort:
    return with_usable_scans(cohort, config)


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    settings = replace(loop.Settings(**config.train), memory_mb=0)  # windows are cut on demand
    model, seed = label_prior.fit(train, config, run), loop.seed_of(run.key)
    own = config.detector
    constants = {k: own[k] for k in ("focal", "dice", "gamma", "gain", "contrast", "noise")}
    constants = jax.tree.map(np.float32, constants | {"ramp": own.ramp * settings.steps})
    learner = Learner(Detector(own.width, settings.dtype))
    validating = hold_out(train, settings.validation, seed)
    with (
        windows(model, train.take(~validating), settings.steps * settings.batch, seed) as rows,
        windows(model, train.take(validating), VALIDATION_WINDOWS, seed) as validation,
    ):
        assert rows is not None
        trained = loop.train(learner, rows, validation, constants, settings, run)
    model["taught_by"] = sorted({mark for marks in fingerprints(train) for mark in marks})
    return model | {"width": own.width, "params": trained.params, "curves": trained.curves}


def fingerprints(cohort: Cohort) -> list[tuple[str, str]]:
    """Hashes of each row's id and scan, by which a later study tells whom a detector has seen."""
    rows = cohort.rows[["subject", "image"]].to_numpy()
    return [(digest(name.strip().lower())[:16], scan_digest(scan)[:16]) for name, scan in rows]


def classifier(model: Model) -> label_prior.Classifier:
    return partial(_probabilities, Detector(model["width"]), jax.device_put(model["params"]))


@jax.jit(static_argnames="net")
def _probabilities(net: Detector, params: PyTree, channels: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return jax.nn.softmax(net.apply({"params": params}, as_inputs(channels)[None])[0])


def predict(model: Model, rows: Cohort) -> Predictions:
    return label_prior.predict(model, rows, classifier(model))


def explain(model: Model, train: Cohort, held_out: Cohort, run: Run) -> list[Section]:
    names = {"step": "Step", "focal": "Focal loss", "dice": "Dice loss", "gamma": "γ"}
    curves = pd.DataFrame(model["curves"]).rename(columns=names | {"validation": "Validation"})
    table = curves.filter([*names.values(), "Validation"]).melt("Step", value_name="Value").dropna()
    options = {"x": "Step", "y": "Value", "panel": "variable"}
    return [Section("training", "Training", "The first fold.", "lines", table, options=options)]


def conclude(
    tables: dict[str, pd.DataFrame], cohort: Cohort, config: ConfigDict, workdir: Path
) -> tuple[list[str], list[Section]]:
    write_table(workdir / "detections.csv", detections(next(iter(tables.values()))))
    return [], []
