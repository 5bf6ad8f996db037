"""Losses for labelling voxels. The last axis is the class, and class 0 is the background."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from neurojax.objectives.rows import gathered
from neurojax.objectives.shapes import Axis, Number, Scalar

Logits = Float[Array, "... classes"]
Targets = Int[Array, "..."]
SMALLEST_MISS = 1e-6


def focal_loss(
    logits: Logits, targets: Targets, gamma: Number, *, axis_name: Axis = None
) -> Scalar:
    """The mean of -(1 - p)^γ log p, where p is the right class's probability (Lin et al. 2017).

    For γ < 1 the power has an infinite slope at p = 1, so 1 - p is floored.
    """
    right = jax.nn.one_hot(targets, logits.shape[-1])
    log_p = jnp.sum(right * jax.nn.log_softmax(jnp.float32(logits)), -1)
    own = -jnp.mean(jnp.maximum(-jnp.expm1(log_p), SMALLEST_MISS) ** gamma * log_p)
    return gathered(own[None], axis_name).mean()


def ramped(gamma: Number, step: Number, steps: Number) -> Scalar:
    """γ, rising from 0 over `steps`: first all voxels teach, and later the hard ones."""
    return gamma * jnp.minimum(step / jnp.maximum(steps, 1), 1)


def dice_loss(logits: Logits, targets: Targets, *, axis_name: Axis = None) -> Scalar:
    """1 - soft Dice over all voxels, averaged over the classes other than the background."""
    classes = logits.shape[-1]
    said = jax.nn.softmax(jnp.float32(logits)).reshape(-1, classes)
    right = jax.nn.one_hot(targets.ravel(), classes)
    own = (jnp.sum(each, 0, keepdims=True) for each in (said * right, said + right))
    overlap, sizes = (each.sum(0) for each in gathered(tuple(own), axis_name))
    dice = (2 * overlap + 1) / (sizes + 1)
    return 1 - jnp.mean(dice[1:])
