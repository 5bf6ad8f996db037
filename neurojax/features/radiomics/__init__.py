"""Radiomics to IBSI's definitions, under PyRadiomics' names. See docs/radiomics.md."""
# ruff: noqa: E402

from neurojax.io.extras import check_extra

check_extra("radiomics", "numba", "pywt", "skimage")

from neurojax.features.radiomics.masks import extract_scan
from neurojax.features.radiomics.measure import Measurements, extract
from neurojax.features.radiomics.settings import Settings

__all__ = ["Measurements", "Settings", "extract", "extract_scan"]
