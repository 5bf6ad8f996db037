"""The two parts of the evidence lower bound, and the supervised heads."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from neurojax.objectives.rows import difference, float32, row_mean, voxel_mean
from neurojax.objectives.shapes import Axis, Codes, Ids, Images, Mask, Number, Scalar, Weights


def reconstruction_error(
    decoded: Images,
    images: Images,
    *,
    mask: Mask = None,
    weights: Weights = None,
    axis_name: Axis = None,
) -> Scalar:
    """Squared error a voxel inside `mask`: a mean, so that its weight suits any image size."""
    return row_mean(voxel_mean(difference(decoded, images) ** 2, mask), True, weights, axis_name)


def gaussian_kl(
    mean: Codes, log_variance: Codes, *, weights: Weights = None, axis_name: Axis = None
) -> Scalar:
    """KL(N(mean, variance) ‖ N(0, I)) in nats a row."""
    mean, log_variance = float32(mean), float32(log_variance)
    nats = 0.5 * jnp.sum(mean**2 + jnp.expm1(log_variance) - log_variance, -1)
    return row_mean(nats, True, weights, axis_name)


def cross_entropy(
    logits: Float[Array, "n k"],
    labels: Ids,
    *,
    smoothing: Number = 0.1,
    weights: Weights = None,
    axis_name: Axis = None,
) -> Scalar:
    """Cross-entropy of the labelled rows, with `smoothing` of the target spread evenly."""
    classes = logits.shape[-1]
    target = (1 - smoothing) * jax.nn.one_hot(labels, classes) + smoothing / classes
    nats = -jnp.sum(target * jax.nn.log_softmax(float32(logits)), -1)
    return row_mean(nats, labels >= 0, weights, axis_name)


def age_error(
    predicted: Float[Array, " n"],
    age: Float[Array, " n"],
    *,
    weights: Weights = None,
    axis_name: Axis = None,
) -> Scalar:
    """Squared error against standardised age, where it is known."""
    known = jnp.isfinite(age)
    return row_mean(
        difference(predicted, jnp.where(known, age, 0.0)) ** 2, known, weights, axis_name
    )
