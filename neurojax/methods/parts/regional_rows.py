"""Leaving out the rows in which regions cannot be found."""

import numpy as np
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError, Problem
from neurojax.features.regions_anatomy import locate
from neurojax.io.parallel import on_all_cores
from neurojax.methods.baselines.label_prior import is_registered
from neurojax.tasks.detect import with_segmentations


def is_study(config: ConfigDict) -> bool:
    """`predict` prepares its rows too, with a saved config, which has no `data`."""
    return "data" in config


def with_usable_scans(cohort: Cohort, config: ConfigDict) -> Cohort:
    """Registration has judged raw scans already. An aligned one must be a T1 in MNI space."""
    if cohort.images is None or "image" not in cohort.rows:
        raise InputError(
            "Regions are found in T1 scans, and this study reads none. Name their column with "
            "--config.data.columns.image=NAME, and do not set data.channels to none."
        )
    if config.regions.get("source") == "segmentation":
        cohort = with_segmentations(cohort)
    if is_registered(cohort):
        return cohort

    def fault(path: str) -> Problem | None:
        try:
            locate(path, register=False)
        except InputError as error:
            return Problem("excluded", str(error).removeprefix(f"{path}: "), file=path)
        return None

    faults = on_all_cores(fault, cohort.rows["image"].tolist(), "Checking scans")
    if all(faults) and is_study(config):  # `predict` gives each row's reason instead
        raise InputError(f"No scan can be used. {faults[0]}")
    cohort = cohort.noting(filter(None, faults))
    return cohort.exclude(np.array([one is not None for one in faults]), "Not a T1 in MNI space")
