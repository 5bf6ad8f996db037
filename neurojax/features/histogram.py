"""Histogram matching: give every scan the intensities of a typical training scan."""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

from neurojax.errors import InputError

LEVELS = np.linspace(0.001, 0.999, 256)  # short of the ends, where a stray voxel would decide


def fit_histogram(
    chunks: Iterable[Float[np.ndarray, "chunk ... channels"]],
) -> Float[np.ndarray, "channels levels"]:
    """The reference: for each channel, the median over scans of each quantile of the foreground."""
    quantiles = np.array(
        [
            [_quantiles(channel[_foreground(channel)]) for channel in np.moveaxis(scan, -1, 0)]
            for chunk in chunks
            for scan in chunk
        ]
    )
    if not len(quantiles) or np.isnan(quantiles).all(axis=0).any():
        raise InputError("Histogram matching needs training scans that are not blank.")
    return np.nanmedian(quantiles, axis=0)


def match_histogram(
    reference: Float[np.ndarray, "channels levels"], scan: Float[np.ndarray, "... channels"]
) -> Float[np.ndarray, "... channels"]:
    """Map one scan's quantiles onto the reference's. Zeros are background, and stay zero."""
    matched = scan.astype(np.float32)
    for channel, target in zip(np.moveaxis(matched, -1, 0), reference, strict=True):
        inside = _foreground(channel)
        if len(values := channel[inside]):
            # Equal quantiles, as in an 8-bit scan, share the mean of their targets.
            knots, knot = np.unique(_quantiles(values), return_inverse=True)
            channel[inside] = np.interp(
                values, knots, np.bincount(knot, target) / np.bincount(knot)
            )
    return matched


def _foreground(channel: np.ndarray) -> np.ndarray:
    return np.isfinite(channel) & (channel != 0)


def _quantiles(values: Float[np.ndarray, " voxels"]) -> Float[np.ndarray, " levels"]:
    if not len(values):
        return np.full(len(LEVELS), np.nan)
    # One sort is several times quicker than np.quantile's partitions.
    return np.sort(values)[np.rint(LEVELS * (len(values) - 1)).astype(int)].astype(float)
