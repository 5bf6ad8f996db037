"""What NeuroFact-Net is fed: small volumes for its deep path, and scores for its wide one."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from neurojax.cohort.cohort import Cohort, Images
from neurojax.cohort.views import as_float32, grid_of, resized_view
from neurojax.imaging.grid import coarsened
from neurojax.models.neurofact import PATCH
from neurojax.records import Model
from neurojax.training.wide import standardised


def working_shape(images: Images, max_voxels: int) -> tuple[int, ...]:
    """About `max_voxels` at most, in whole patches."""
    shape = coarsened(grid_of(images), max_voxels).shape
    return tuple(size if size <= PATCH else PATCH * round(size / PATCH) for size in shape)


def volume_reader(model: Model, cohort: Cohort) -> Callable[[np.ndarray], np.ndarray]:
    """From row numbers to the deep path's input. Without scans, that is the measures."""
    if cohort.images is None:
        measures = np.concatenate(list(standardised(model["wide"]["scaler"], cohort)))
        return lambda index: measures[index, None, None, None]
    images = resized_view(cohort.images, tuple(model["shape"]))
    return lambda index: images.read(cohort.rows.iloc[index])


def mean_and_scale(read: Callable[[np.ndarray], np.ndarray], count: int) -> tuple[np.ndarray, ...]:
    """The mean volume, and each channel's deviation from it."""
    total, squares = np.zeros(()), np.zeros(())
    for index in np.array_split(np.arange(count), -(-count // 64)):
        volumes = as_float32(read(index))
        total, squares = total + volumes.sum(0), squares + np.einsum("n...,n...", volumes, volumes)
    variance = np.maximum(squares / count - (total / count) ** 2, 0).mean((0, 1, 2))
    return np.asarray(total / count, np.float32), np.asarray(np.sqrt(variance) + 1e-6, np.float32)


def score_matrix(scores: Mapping[str, np.ndarray]) -> Float[np.ndarray, "rows scores"]:
    """Classes, then age, then sites. A cohort without ages has a column of zeros for them."""
    blank = np.zeros((len(scores["class"]), 1))
    return np.hstack([scores["class"], scores.get("age", blank), scores.get("site", blank)])


def ids(values: pd.Series) -> tuple[Int[np.ndarray, " rows"], int]:
    """A number for each name, with -1 for a blank, and the count of names."""
    numbers, names = pd.factorize(values.replace("", None), sort=True)
    return numbers, len(names)


def strata(cohort: Cohort, age_bands: int) -> tuple[Int[np.ndarray, " rows"], int]:
    """Site by sex by age band, and a bound on their count. Bands share the labelled rows evenly."""
    rows = cohort.rows
    ages = rows.loc[cohort.labels >= 0, "age"].dropna()
    edges = np.quantile(ages, np.arange(1, age_bands) / age_bands) if len(ages) else []
    band = np.searchsorted(edges, rows["age"].fillna(ages.median()))
    stratum, count = band, age_bands
    for name in ("site", "sex"):
        kind, kinds = pd.factorize(rows[name], sort=True)
        stratum, count = stratum * len(kinds) + kind, count * len(kinds)
    return stratum, count
