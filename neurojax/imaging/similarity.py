"""How alike two volumes on one grid are."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jaxtyping import Array, Float

from neurojax.imaging.sampling import separable

BINS = 24


def local_correlation(
    fixed: Float[Array, "x y z"], weight: Float[Array, "x y z"], window: Sequence
) -> Callable[[Float[Array, "x y z"]], Float[Array, ""]]:
    """A volume's mean correlation with `fixed` in small windows, which a bias field hardly alters.

    Voxels of no weight play no part, so a scalp is never matched to a brain. The sign is kept,
    so inverted contrast scores below zero. Intensities should be of order 1.
    """
    mass = separable(weight, window)

    def mean(volume: Array) -> Array:
        return separable(weight * volume, window) / (mass + 1e-4)

    fixed_mean = mean(fixed)
    fixed_variance = mean(fixed**2) - fixed_mean**2

    def score(moving: Array) -> Array:
        moving_mean = mean(moving)
        variance = mean(moving**2) - moving_mean**2
        covariance = mean(moving * fixed) - moving_mean * fixed_mean
        noise = 1e-3 * moving_mean**2 + 1e-5
        correlation = covariance / jnp.sqrt((variance + noise) * (fixed_variance + 1e-3))
        return jnp.sum(mass * correlation) / jnp.sum(mass)

    return score


def mutual_information(
    fixed: Float[Array, "x y z"], weight: Float[Array, "x y z"]
) -> Callable[[Float[Array, "x y z"]], Float[Array, ""]]:
    """A volume's mutual information with `fixed`, in nats, for intensities between 0 and 1."""

    def bins(volume: Array) -> Float[Array, "voxels bins"]:
        distance = jnp.clip(volume, 0, 1).reshape(-1, 1) * (BINS - 3) + 1 - jnp.arange(BINS)
        far, near = (jnp.maximum(0, reach - jnp.abs(distance)) for reach in (1.5, 0.5))
        return (far**2 - 3 * near**2) / 2  # a quadratic B-spline: smooth, and it sums to 1

    def entropy(p: Array) -> Array:
        return -jnp.sum(p * jnp.log(p + 1e-9))

    fixed_bins = (bins(fixed) * weight.reshape(-1, 1) / weight.sum()).T

    def score(moving: Array) -> Array:
        joint = fixed_bins @ bins(moving)
        return entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint)

    return score
