"""Radiomics to IBSI's definitions, under PyRadiomics' names. See docs/radiomics.md."""

from importlib.util import find_spec

from neurojax.errors import InputError

if not all(map(find_spec, ("numba", "pywt", "skimage"))):
    raise InputError(
        "Radiomics needs numba, PyWavelets and scikit-image. "
        "In the neurojax folder, run: pip install '.[radiomics]'"
    )

from neurojax.features.radiomics.masks import extract_scan
from neurojax.features.radiomics.measure import Measurements, extract
from neurojax.features.radiomics.settings import Settings

__all__ = ["Measurements", "Settings", "extract", "extract_scan"]
