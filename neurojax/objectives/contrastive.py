"""Terms that gather each class's codes and push the classes apart."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from neurojax.objectives.rows import (
    difference,
    float32,
    gathered,
    matmul,
    other_people,
    row_mean,
    same,
    unit,
)
from neurojax.objectives.shapes import Axis, Codes, Ids, Number, Scalar, Weights

FAR = 1e9  # a finite mask, since an anchor with nothing to compare must not give NaN


class Centres(NamedTuple):
    """Each class's running mean code, and the decayed count of the rows behind it."""

    means: Float[Array, "classes d"]
    counts: Float[Array, " classes"]


def supcon(
    projections: Codes,
    labels: Ids,
    people: Ids,
    *,
    temperature: Number = 0.1,
    weights: Weights = None,
    axis_name: Axis = None,
) -> Scalar:
    """Supervised contrastive loss, with the mean over positives outside the logarithm."""
    projections, labels, people, weights = gathered(
        (projections, labels, people, weights), axis_name
    )
    logits, positive, negative = _compare(projections, labels, people, temperature)
    log_shares = jax.nn.log_softmax(jnp.where(positive | negative, logits, -FAR))
    nats = -jnp.where(positive, log_shares, 0.0).sum(1) / jnp.maximum(positive.sum(1), 1)
    return row_mean(nats, positive.any(1), weights)


def hard_negatives(
    projections: Codes,
    labels: Ids,
    people: Ids,
    *,
    k: int = 4,
    temperature: Number = 0.1,
    weights: Weights = None,
    axis_name: Axis = None,
) -> Scalar:
    """Cross-entropy of each anchor's least similar positive against its k nearest negatives."""
    projections, labels, people, weights = gathered(
        (projections, labels, people, weights), axis_name
    )
    logits, positive, negative = _compare(projections, labels, people, temperature)
    hardest = jnp.where(positive, logits, FAR).min(1)
    nearest, _ = jax.lax.top_k(jnp.where(negative, logits, -FAR), min(k, len(labels)))
    nats = jax.nn.softplus(jax.nn.logsumexp(nearest, 1) - hardest)
    return row_mean(nats, positive.any(1) & negative.any(1), weights)


def stability(projections: Codes, perturbed: Codes, *, axis_name: Axis = None) -> Scalar:
    """|h(d + ε) - h(d)|², given the two projections before they are normalised."""
    moved = jnp.sum(difference(unit(perturbed), unit(projections)) ** 2, -1)
    return gathered(moved, axis_name).mean()


def init_centres(n_classes: int, width: int) -> Centres:
    return Centres(jnp.zeros((n_classes, width)), jnp.zeros(n_classes))


def centre_loss(
    codes: Codes,
    labels: Ids,
    centres: Centres,
    *,
    decay: Number = 0.9,
    weights: Weights = None,
    axis_name: Axis = None,
) -> tuple[Scalar, Centres]:
    """½|d - c_y|², and the centres c after the classes in this batch have moved them."""
    codes, labels, weights = gathered((codes, labels, weights), axis_name)
    members = jax.nn.one_hot(labels, len(centres.counts))
    sizes = members.sum(0)
    counts = jnp.where(sizes > 0, decay * centres.counts + sizes, centres.counts)
    pull = matmul(members.T, jax.lax.stop_gradient(codes)) - sizes[:, None] * centres.means
    means = centres.means + pull / jnp.maximum(counts, 1.0)[:, None]
    distances = 0.5 * jnp.sum((float32(codes) - matmul(members, means)) ** 2, -1)
    return row_mean(distances, labels >= 0, weights), Centres(means, counts)


def _compare(
    projections: Codes, labels: Ids, people: Ids, temperature: Number
) -> tuple[Float[Array, "n n"], Bool[Array, "n n"], Bool[Array, "n n"]]:
    """Scaled cosines, and which pairs of two labelled people are positive and negative."""
    directions = unit(projections)
    pairs = other_people(people) & (labels[:, None] >= 0) & (labels[None] >= 0)
    agree = same(labels, labels)
    return matmul(directions, directions.T) / temperature, pairs & agree, pairs & ~agree
