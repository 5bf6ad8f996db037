"""Baseline: the Neuromorphometrics atlas, carried by registration and fitted to the tissues."""

from functools import lru_cache

import numpy as np
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.images import scan_digest
from neurojax.errors import InputError
from neurojax.features.regions import CATALOGUE, Region, parse_regions, renumbered
from neurojax.features.regions_anatomy import locate
from neurojax.io.parallel import on_all_cores
from neurojax.methods.baselines.label_prior import is_registered
from neurojax.records import Model, Predictions, Run
from neurojax.tasks.detect_found import Found, as_predictions

TASK = "detect"


def counterparts(regions: tuple[Region, ...]) -> tuple[Region, ...]:
    """The atlas's regions of the same names, whatever numbers the label maps use."""
    known = {one.name: one for one in parse_regions(",".join(CATALOGUE)) if not one.atlas}
    if unknown := [region.name for region in regions if region.name not in known]:
        raise InputError(
            f"The atlas baseline knows no region called {unknown[0]}. Use a name from "
            "docs/regions.md, or leave it out with --config.baselines=label_prior."
        )
    return tuple(known[region.name] for region in regions)


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    return {"regions": config.regions.names, "register": is_registered(train)}


def predict(model: Model, rows: Cohort) -> Predictions:
    def one(path: str) -> Found:
        return _find(path, scan_digest(path), model["regions"], model["register"])

    return as_predictions(on_all_cores(one, rows.rows["image"].tolist(), "Labelling"), rows)


@lru_cache(maxsize=1024)
def _find(path: str, content: str, names: str, register: bool) -> Found:
    """No fold changes the answer, and an atlas has no confidence to rank by."""
    regions, native = parse_regions(names), locate(path, register)
    places = renumbered(native.labels(), counterparts(regions))
    return Found.of(places, native.scan.affine, regions, np.ones(len(regions)))
