"""From slices to the principal components of their fixed features."""

import numpy as np
from jaxtyping import Float

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.slices import measured
from neurojax.features.slices import FAMILIES, slice_features
from neurojax.records import Model
from neurojax.training.wide import MOST_DEVIATIONS

WIDTH = sum(FAMILIES.values())
SAMPLED = 2000  # slices that fit the PCA
MIXED_UNITS = ("texture", "regions")

Features = Float[np.ndarray, "slices features"]


def features_of(slices: Cohort) -> Features:
    return measured(slices, "features", WIDTH, lambda one: np.ravel(slice_features(one[None])))


def fit_pca(features: Features, count: int, seed: int) -> Model:
    """Whitened. Families enter with equal variance; a feature that hardly varies stays small."""
    from sklearn.utils.extmath import randomized_svd

    features = features[np.random.default_rng(seed).permutation(len(features))[:SAMPLED]]
    families = np.hsplit(features, np.cumsum([*FAMILIES.values()])[:-1])
    scales = []
    for name, own in zip(FAMILIES, families, strict=True):
        deviation = own.std(0)
        floor = 0.01 * np.abs(own).mean(0) if name in MIXED_UNITS else 0.3 * deviation.mean()
        gain = 1 / np.where(deviation > 0, deviation + floor, np.inf)
        scales.append([gain, np.full(len(gain), np.linalg.norm(deviation * gain) or 1)])
    (gain, spread), mean = np.hstack(scales, dtype=np.float32), features.mean(0)
    x = (features - mean) * (gain / spread)
    _, lengths, axes = randomized_svd(x, count, n_iter=2, random_state=seed)
    # Few slices give chance directions, which whitening must not blow up.
    deviations = np.sqrt((lengths**2 + np.mean(lengths**2) * count / len(x)) / len(x)) + 1e-9
    return {"mean": mean, "gain": gain, "axes": np.float32(axes.T / spread[:, None] / deviations)}


def components(pca: Model, features: Features) -> Float[np.ndarray, "slices components"]:
    """Sums in float64 give a slice the same values in any company."""
    deviations = np.clip((features - pca["mean"]) * pca["gain"], -MOST_DEVIATIONS, MOST_DEVIATIONS)
    return deviations @ np.float64(pca["axes"])
