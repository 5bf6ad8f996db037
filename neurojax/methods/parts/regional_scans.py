"""Measuring a cohort's regions, wherever they come from: an atlas, label maps or a detector."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.defaults import listed
from neurojax.errors import InputError
from neurojax.features.radiomics import Settings
from neurojax.features.regions import parse_regions
from neurojax.features.regions_anatomy import Head
from neurojax.features.regions_measures import Files, Measured, Recipe, measure, slice_settings
from neurojax.imaging.sampling import spacing
from neurojax.io.models import load_model
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import probe_scan
from neurojax.methods import detector
from neurojax.methods.baselines import label_prior
from neurojax.methods.parts.regional_rows import is_study, with_usable_scans
from neurojax.records import Model, Run
from neurojax.tasks.detect import with_segmentations

SOURCES = {
    "atlas": "atlases",
    "segmentation": "each scan's label map",
    "detector": "a detector that had not seen the held-out people",
}
VOXEL_STEP_MM = 0.25


def region_list(config: ConfigDict) -> str:
    return config.regions.get("names") or ",".join(filter(None, config.groups.values()))


def check(config: ConfigDict) -> None:
    own, regions = config.regions, parse_regions(region_list(config))
    if own.source not in SOURCES:
        raise InputError(f"regions.source is {own.source!r}. Use {', '.join(SOURCES)}.")
    if own.detector and own.source != "detector":
        raise InputError("regions.detector is set. Add --config.regions.source=detector to use it.")
    if own.parts < 2:
        raise InputError(f"regions.parts is {own.parts}. Give 2 or more.")
    if 0 < own.resample_mm < 0.5:
        raise InputError("regions.resample_mm must be 0.5 or more, or 0 for the scans' own size.")
    _settings(_texture(config, own.resample_mm or 1.0))
    if own.detector:
        known = [region.name for region in parse_regions(saved_detector(own.detector)["regions"])]
        if lacking := [one.name for one in regions if not one.atlas and one.name not in known]:
            raise InputError(
                f"{own.detector}: The detector does not find {lacking[0]}. Name only its own "
                f"regions: {', '.join(known)}."
            )
    elif own.source == "detector":
        detector.check_training(_for_detector(config))


def saved_detector(folder: str) -> Model:
    model = load_model(Path(folder, "model") if Path(folder, "model").is_dir() else Path(folder))
    if model["method"] != "detector":
        raise InputError(f"{folder}: This is a {model['method']} model. Give a detector's workdir.")
    return model["members"][0]


def prepare(cohort: Cohort, config: ConfigDict) -> Cohort:
    if cohort.images is None and cohort.measures.size:
        return cohort
    cohort = with_usable_scans(cohort, config)
    if config.regions.detector and is_study(config):
        _refuse_known_people(cohort, config.regions.detector)
    return cohort


def _refuse_known_people(cohort: Cohort, folder: str) -> None:
    """Everyone is held out once, so a saved detector must have seen nobody here."""
    taught = set(saved_detector(folder)["taught_by"])
    seen = [not taught.isdisjoint(marks) for marks in detector.fingerprints(cohort)]
    if len(people := cohort.rows["subject"][seen].unique()):
        raise InputError(
            f"{folder}: The detector trained on {len(people)} of this study's people, such as "
            f"{people[0]}, by their id or their scan. Use one that trained on others, or leave "
            "regions.detector empty to train one in each fold. If ids are equal by coincidence, "
            "prefix those of one cohort."
        )


def has_pet(cohort: Cohort) -> bool:
    return cohort.images is not None and "pet" in cohort.images.channels


def fit_measuring(train: Cohort, config: ConfigDict, run: Run) -> Model:
    """All that decides how a scan is measured."""
    own, finder = config.regions, None
    if own.detector:
        finder = saved_detector(own.detector)
    elif own.source == "detector":
        finder = detector.fit(with_segmentations(train), _for_detector(config), run)
    voxel_mm = float(np.median(voxel_sizes(train)))
    usual_mm = max(round(voxel_mm / VOXEL_STEP_MM), 1) * VOXEL_STEP_MM
    return {
        "regions": region_list(config),
        "source": own.source,
        "register": label_prior.is_registered(train),
        "pet": has_pet(train),
        "voxel_mm": voxel_mm,
        "texture": _texture(config, own.resample_mm or usual_mm),
        "detector": finder
        and {k: v for k, v in finder.items() if k not in ("taught_by", "curves")},
    }


def voxel_sizes(cohort: Cohort) -> np.ndarray:
    """The side of a cube as large as each scan's voxel."""
    return np.array(
        [_voxel_mm(path, Path(path).stat().st_mtime_ns) for path in cohort.rows["image"]]
    )


@lru_cache(maxsize=2**15)
def _voxel_mm(path: str, changed: int) -> float:
    return float(np.cbrt(spacing(probe_scan(path).affine).prod()))


def _for_detector(config: ConfigDict) -> ConfigDict:
    names = ",".join(
        n for n in region_list(config).split(",") if n and not parse_regions(n)[0].atlas
    )
    return ConfigDict(config.to_dict() | {"regions": {"names": names}})


def _texture(config: ConfigDict, resample_mm: float) -> dict[str, Any]:
    """`Settings` as plain data. A config without a `radiomics` block takes texture by slice."""
    texture: dict[str, Any] = {"resample_mm": resample_mm, "bins": config.regions.bins}
    if "radiomics" not in config:
        return texture
    own = config.radiomics
    try:
        distances = [int(one) for one in own.distances.split(",")]
        sigmas = [float(one) for one in own.log_sigmas_mm.split(",") if one]
    except ValueError as error:
        raise InputError(
            "radiomics.distances and log_sigmas_mm take numbers between commas, such as 1,3."
        ) from error
    lists = {"families": listed(own.families), "distances": distances}
    return texture | lists | {"wavelet": own.wavelet, "log_sigmas_mm": sigmas}


def _settings(texture: dict[str, Any]) -> Settings:
    if "families" not in texture:
        return slice_settings(**texture)
    hashable: Model = {k: tuple(v) if isinstance(v, list) else v for k, v in texture.items()}
    return Settings(**hashable)


def recipe_of(how: Model) -> Recipe:
    texture = how["texture"]
    recipe = Recipe(how["regions"], how["register"], _settings(texture), "families" not in texture)
    if not how["detector"]:
        return recipe
    content = b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(how["detector"]))
    return replace(recipe, detector=sha256(content).hexdigest(), detect=_detect(how))


def _detect(how: Model) -> Callable[[Head], np.ndarray]:
    """The detector's masks under this study's numbers, matched by the regions' names."""
    numbers = {one.name: one.numbers[0] for one in parse_regions(how["regions"]) if not one.atlas}
    classify = detector.classifier(how["detector"])

    def labels(head: Head) -> np.ndarray:
        found = label_prior.find(how["detector"], head.native, classify)
        renamed = [one._replace(numbers=(numbers.get(one.name, 0),)) for one in found.regions]
        return replace(found, regions=tuple(renamed)).labels()

    return labels


def files_of(how: Model, cohort: Cohort) -> list[Files]:
    used = ["image", *["pet"] * how["pet"], *["segmentation"] * (how["source"] == "segmentation")]
    return [Files(**row) for row in cohort.rows[used].to_dict("records")]


def measure_rows(how: Model, cohort: Cohort) -> list[Measured]:
    recipe = recipe_of(how)
    return on_all_cores(lambda files: measure(files, recipe), files_of(how, cohort), "Measuring")
