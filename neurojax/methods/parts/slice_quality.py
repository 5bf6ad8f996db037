"""Image quality control for slices, against limits that the training slices set."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.slices import measured
from neurojax.features.slices import quality
from neurojax.records import Section

FAULTS = (  # below and above the limits of each measure
    ("mostly empty", "without a dark background"),
    ("dim", "washed out"),
    ("blurred", "noisy"),
)
DEVIATIONS, LEAST_FACTOR = 6.0, 1.4


def limits(slices: Cohort) -> Float[np.ndarray, "2 measures"]:
    """Far from the median, both by the usual spread and by a factor that the eye would see."""
    logs = _log_measures(slices)
    median = np.median(logs, axis=0)
    spread = 1.4826 * np.median(np.abs(logs - median), axis=0)
    return median + np.outer([-1, 1], np.maximum(DEVIATIONS * spread, np.log(LEAST_FACTOR)))


def faults(limits: Float[np.ndarray, "2 measures"], slices: Cohort) -> np.ndarray:
    """Each slice's first fault, or ""."""
    logs = _log_measures(slices)
    outside = np.stack([logs < limits[0], logs > limits[1]], axis=-1).reshape(len(logs), -1)
    return np.where(outside.any(1), np.ravel(FAULTS)[outside.argmax(1)], "")


def section(slices: pd.DataFrame) -> Section:
    faulty = slices[slices["fault"] != ""]
    table = faulty.groupby(["fault", "label"])["subject"].agg(["size", "nunique"]).reset_index()
    text = (
        f"{len(faulty):,} of {len(slices):,} held-out slices lie outside the limits of coverage, "
        "brightness and sharpness that their fold's training slices set. Such slices are not "
        "trained on, but they are scored, and predictions flag them."
    )
    table.columns = ["Fault", "Class", "Slices", "People"]
    return Section("image_quality", "Image quality", text, "table" if len(table) else "text", table)


def _log_measures(slices: Cohort) -> Float[np.ndarray, "slices measures"]:
    return np.log(np.maximum(measured(slices, "quality", len(FAULTS), quality), 1e-4))
