"""Terms that remove the stratum from a code: reweighting, an adversary and matched Gaussians."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from neurojax.objectives.elbo import cross_entropy
from neurojax.objectives.rows import float32, gathered, matmul, row_mean
from neurojax.objectives.shapes import Axis, Codes, Ids, Number, Scalar, Weights

# Each cell's decayed sum of [1, z][1, z]ᵀ, which holds its count, mean and covariance.
Moments = Float[Array, "classes strata d+1 d+1"]


def cell_weights(
    labels: Ids, strata: Ids, *, n_classes: int, n_strata: int, cap: Number = 10.0
) -> Float[Array, " n"]:
    """Mean cell size over each row's cell size, at most `cap`; 1 for an unlabelled row.

    A cell is a class and a stratum, the unknown stratum included. Pass all training rows.
    """
    cells = jnp.where(labels >= 0, labels * (n_strata + 1) + strata + 1, 0)
    sizes = jnp.bincount(cells, float32(labels >= 0), length=n_classes * (n_strata + 1))
    mean_size = sizes.sum() / jnp.maximum(jnp.sum(sizes > 0), 1)
    return jnp.where(labels >= 0, jnp.minimum(mean_size / jnp.maximum(sizes[cells], 1), cap), 1.0)


def reverse_gradient(x: Array, scale: Number = 1.0) -> Array:
    """The identity, with its gradient multiplied by -scale."""
    fixed = jax.lax.stop_gradient(x)
    return (fixed + scale * (fixed - x)).astype(x.dtype)


def adversary_loss(
    logits: Float[Array, "n classes strata"],
    labels: Ids,
    strata: Ids,
    *,
    weights: Weights = None,
    axis_name: Axis = None,
) -> Scalar:
    """Cross-entropy of the stratum, from the head of the row's own class.

    The logits come from `reverse_gradient(codes)`. Marginal form: one head, and label 0 for all.
    """
    own = jnp.sum(jax.nn.one_hot(labels, logits.shape[1])[..., None] * float32(logits), 1)
    targets = jnp.where(labels >= 0, strata, -1)
    return cross_entropy(own, targets, smoothing=0.0, weights=weights, axis_name=axis_name)


def init_moments(n_classes: int, n_strata: int, width: int) -> Moments:
    return jnp.zeros((n_classes, n_strata, width + 1, width + 1))


def gaussian_invariance(
    codes: Codes,
    labels: Ids,
    strata: Ids,
    moments: Moments,
    *,
    decay: Number = 0.9,
    prior_rows: Number = 8.0,
    ridge: Number = 0.05,
    weights: Weights = None,
    axis_name: Axis = None,
) -> tuple[Scalar, Moments]:
    """KL(the row's cell ‖ its class), as Gaussians, averaged over rows; and the new moments.

    The moments include this batch, through which the gradient flows. Each cell is shrunk by
    `prior_rows` rows from its class, and both covariances gain `ridge` of the mean variance.
    """
    codes, labels, strata, weights = gathered((codes, labels, strata, weights), axis_name)
    n_classes, n_strata, size, _ = moments.shape
    known = (labels >= 0) & (strata >= 0)
    lifted = jnp.pad(float32(codes), ((0, 0), (1, 0)), constant_values=1.0)
    outer = (lifted[:, :, None] * lifted[:, None]).reshape(len(codes), -1)
    cells = jax.nn.one_hot(jnp.where(known, labels * n_strata + strata, -1), n_classes * n_strata)
    moments = decay * moments + matmul(cells.T, outer).reshape(moments.shape)

    # Only the batch's own cells are factorised, however many strata there are.
    pooled = moments.sum(1) + 1e-6 * jnp.eye(size)
    pooled = pooled / pooled[:, :1, :1]
    own_class = jnp.maximum(labels, 0)
    cell = matmul(cells, moments.reshape(-1, size * size)).reshape(-1, size, size)
    cell = cell + jnp.maximum(prior_rows, 1e-6) * pooled[own_class]
    cell = cell / cell[:, :1, :1]
    loading = _diagonal_loading(pooled, ridge)
    divergence = _gaussian_kl(cell + loading[own_class], pooled + loading, own_class)
    return row_mean(divergence, known, weights), jax.lax.stop_gradient(moments)


def _diagonal_loading(pooled: Float[Array, "k e e"], ridge: Number) -> Float[Array, "k e e"]:
    """What each class's covariance gains: the ridge, and a floor above float32's rounding."""
    power = jnp.diagonal(pooled, axis1=1, axis2=2)[:, 1:]
    variance = jnp.maximum(jnp.mean(power - pooled[:, 0, 1:] ** 2, -1), 0.0)
    amount = ridge * variance + 1e-5 * (1 + power.sum(-1))
    return amount[:, None, None] * jnp.eye(pooled.shape[-1]).at[0, 0].set(0.0)


def _gaussian_kl(
    cells: Float[Array, "n e e"], classes: Float[Array, "k e e"], own_class: Ids
) -> Float[Array, " n"]:
    """KL between Gaussians, which is that between zero-mean ones with their lifted moments."""
    factors = jnp.linalg.cholesky(jnp.concatenate([cells, classes]))
    log_dets = 2 * jnp.log(jnp.diagonal(factors, axis1=1, axis2=2)).sum(-1)
    n = len(cells)
    trace = jnp.sum(jnp.linalg.inv(classes)[own_class] * (cells - classes[own_class]), (1, 2))
    return 0.5 * (trace + log_dets[n:][own_class] - log_dets[:n])
