"""The config's `data` as keywords for `read_cohort`."""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.study.plugins import load_method, task_of


def reading_options(config: ConfigDict) -> dict[str, Any]:
    others = ("table", "external", "channels", "aligned")
    options = {key: value for key, value in config.data.to_dict().items() if key not in others}
    method = load_method(config.method)
    # A method that prepares its own inputs may read scans that are not in shards.
    reads_scans = config.data.channels != "none" or hasattr(method, "prepare")
    return options | {"needs_scans": reads_scans and getattr(task_of(method), "NEEDS_SCANS", True)}


def external_options(config: ConfigDict, cohort: Cohort) -> dict[str, Any]:
    """The study's inputs and classes, from a cohort that may have a layout of its own."""
    inputs = {"features": list(cohort.measures), "classes": cohort.classes, "strict": False}
    own_scans = {"images": ""} if Path(config.data.external).is_dir() else {}
    return reading_options(config) | inputs | own_scans | {"join": "", "preset": ""}
