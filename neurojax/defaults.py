"""The config that every recipe starts from. docs/configs.md explains each key."""

from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from neurojax.errors import InputError

COLUMNS = (
    "subject", "visit", "time", "image", "segmentation", "pet", "slice", "label", "stage", "age",
    "sex", "site", "bmi",
)  # fmt: skip


SMOKE = {
    "simulate.people": 24,
    "simulate.voxel_mm": 10.0,
    "split.folds": 2,
    "split.inner": 1,
    "evidence.resamples": 200,
}
MULTIMODAL_VARIANTS = {
    "everything": {
        "simulate.modalities": "image,pet,fmri,dwi,speech,transcript,genetic,fluid,clinical"
    },
    "smoke": {
        **SMOKE,
        "simulate.people": 120,
        "simulate.voxel_mm": 16.0,
        "train.steps": 20,
        "train.evaluate_every": 10,
    },
}


def base_config() -> ConfigDict:
    """The keys that all methods share, unlocked so that a recipe can add its own."""
    config = ConfigDict()
    config.seed = 0
    config.method = ""
    config.baselines = "demographics,linear,trees"
    config.search = ""
    config.data = {
        "table": "",
        "external": "",
        "join": "",
        "images": "",
        "preset": "",
        "columns": dict.fromkeys(COLUMNS, ""),
        "features": "",
        "channels": "",
        "classes": "",
        "where": "",
        "merge": "",
        "conversion_years": 0.0,
        "aligned": False,
    }
    config.simulate = {"people": 240, "voxel_mm": 4.0, "disease": "alzheimer"}
    config.split = {"folds": 5, "by": "", "repeats": 1, "file": "", "inner": 4}
    config.harmonise = {"combat": "", "reference_site": "", "histogram": False}
    config.evidence = {
        "sensitivity": 0.9,
        "coverage": 0.9,
        "prevalence": 0.1,
        "resamples": 2000,
        "shuffle_labels": False,
    }
    config.report = {"ids": True}
    config.train = {
        "steps": 300,
        "batch": 32,
        "learning_rate": 3e-3,
        "warmup": 30,
        "clip": 5.0,
        "weight_decay": 0.0,
        "average": 0.98,
        "validation": 0.15,
        "evaluate_every": 50,
        "checkpoint_seconds": 60.0,
        "precision": "auto",
        "memory_mb": 512,
        "accumulate": 1,
        "rematerialise": False,
        "profile": "",
    }
    return config


def with_detector(config: ConfigDict) -> ConfigDict:
    """Adds what training a detector takes. docs/detection.md explains each key."""
    config.detector = {
        "voxel_mm": 2.0,
        "width": 32,
        "focal": 2.0,
        "gamma": 2.0,
        "ramp": 0.5,
        "dice": 1.0,
        "gain": 0.03,
        "contrast": 0.1,
        "noise": 0.05,
    }
    config.train.update(steps=2000, batch=8, warmup=150, validation=0.0, evaluate_every=100)
    config.train.average = 0.995
    return config


def with_regions(config: ConfigDict) -> ConfigDict:
    """Adds the keys of the methods that measure regions. docs/regions.md explains each."""
    config.regions = {
        "source": "atlas",
        "detector": "",
        "resample_mm": 0.0,
        "bins": 32,
        "combat": True,
        "parts": 3,
    }
    return with_detector(config)


def with_modalities(config: ConfigDict) -> ConfigDict:
    """Adds the keys of the methods that fuse modalities. docs/fusion.md explains each."""
    config.baselines = "demographics,alone,late_average,concatenation"
    config.data.columns.update(fmri="", dwi="", audio="", transcript="", genotype="")
    config.data.modalities = {"clinical": "", "fluid": "", "genetic": ""}
    config.regional = {"atlas": "neuromorphometrics"}
    config.augment = {"modality_dropout": 0.15}
    config.simulate.update(people=600, voxel_mm=10.0, missing=0.3, interaction=1.5, seed=0)
    config.simulate.modalities = "image,genetic,fluid,clinical"
    config.train.update(steps=150, batch=64, learning_rate=0.02, validation=0.0, evaluate_every=25)
    return config


def listed(text: str | Sequence[str]) -> list[str]:
    """The items of a comma-separated value. A sequence is taken as it is."""
    if isinstance(text, str):
        return [item.strip() for item in text.split(",") if item.strip()]
    return list(text)


def with_variants(
    config: ConfigDict, chosen: str, variants: Mapping[str, Mapping[str, Any]]
) -> ConfigDict:
    """The config, locked, after the changes of each variant in a comma-separated list."""
    config.lock()
    for name in listed(chosen):
        if name not in variants:
            raise InputError(f"The config has no variant {name!r}. It has {', '.join(variants)}.")
        config.update_from_flattened_dict(variants[name])
    return config
