"""Functional connectivity between an atlas's regions, from a motion-corrected fMRI series."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from neurojax.errors import InputError

FEWEST_VOLUMES = 30


def check_volumes(count: int) -> None:
    if count < FEWEST_VOLUMES:
        raise InputError(
            f"It has {count} volume{'s' * (count != 1)}, and a correlation over time needs "
            f"{FEWEST_VOLUMES} or more, so it gives no connectivity. Give the whole run."
        )


def region_means(
    values: Float[np.ndarray, "voxels k"],
    labels: Int[np.ndarray, " voxels"],
    regions: Sequence[int],
) -> Float[np.ndarray, "regions k"]:
    """NaN for a region with no voxel."""
    members = sparse.vstack([sparse.csr_array((labels == region)[None]) for region in regions])
    sizes = members.sum(axis=1)[:, None]
    return members.astype(np.float64) @ values / np.where(sizes, sizes, np.nan)


def usable(series: Float[np.ndarray, "x y z volumes"]) -> Bool[np.ndarray, "x y z"]:
    """The voxels that are finite and change."""
    return np.isfinite(series).all(axis=-1) & (series.max(axis=-1) > series.min(axis=-1))


def connectivity(
    series: Float[np.ndarray, "x y z volumes"],
    labels: Int[np.ndarray, "x y z"],
    regions: Sequence[int],
) -> Float[np.ndarray, " pairs"]:
    """Fisher's z of each pair's shrunk, detrended correlation, in `numpy.triu_indices` order."""
    from nilearn import signal
    from nilearn.connectome import ConnectivityMeasure

    check_volumes(series.shape[-1])
    inside = (labels > 0) & usable(series)
    means = region_means(series[inside], labels[inside], regions)
    seen = np.isfinite(means[:, 0])
    if seen.sum() < 2:
        raise InputError("It covers fewer than two of the atlas's regions. Check its space.")
    cleaned = signal.clean(means[seen].T, detrend=True, standardize="zscore_sample", filter=False)
    matrix = np.full((len(regions), len(regions)), np.nan)
    matrix[np.ix_(seen, seen)] = ConnectivityMeasure(kind="correlation").fit_transform([cleaned])[0]
    return np.arctanh(np.clip(matrix[np.triu_indices(len(regions), 1)], -0.999, 0.999))
