"""The config's `data` as keywords for `read_cohort`. It imports no JAX, so `check` starts fast."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort


def reading_options(config: ConfigDict) -> dict[str, Any]:
    others = ("table", "external", "channels", "aligned")
    return {key: value for key, value in config.data.to_dict().items() if key not in others}


def external_options(config: ConfigDict, cohort: Cohort) -> dict[str, Any]:
    """The study's inputs and classes, from a cohort that may have a layout of its own."""
    inputs = {"features": list(cohort.measures), "classes": cohort.classes, "strict": False}
    own_scans = {"images": ""} if Path(config.data.external).is_dir() else {}
    return reading_options(config) | inputs | own_scans | {"join": "", "preset": ""}
