"""Leak-proof studies of Alzheimer's and Parkinson's cohorts, in JAX. See docs/python.md."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0.dev0"

# Imported on first use, so that the command line and the pure packages start quickly.
_HOMES = {
    "InputError": "errors",
    "Predictions": "records",
    "SavedModel": "api.model",
    "Study": "api.study",
    "compare": "study.compare",
    "flat_inputs": "cohort.views",
    "flax_method": "api.network",
    "load_config": "study.configs",
    "run_study": "api.study",
    "simulate_cohort": "cohort.simulate",
    "tune_process": "training.process",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'neurojax' has no attribute {name!r}")
    return getattr(import_module(f"neurojax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
