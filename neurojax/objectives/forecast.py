"""Likelihoods for what later visits show: bounded scores, and a conversion between two visits."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

HAZARD_EDGES = (0.0, 1.0, 2.0, 3.0, 5.0, 8.0)  # years at which each bin starts; the last is open


def logistic_log_mass(
    lower: Float[Array, "..."],
    upper: Float[Array, "..."],
    location: Float[Array, "..."],
    scale: Float[Array, "..."],
) -> Float[Array, "..."]:
    """log P(lower < u < upper) for a logistic u; an infinite edge is a score's floor or ceiling.

    σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), which stays exact for narrow and distant cells.
    """
    floor, ceiling = jnp.isinf(lower), jnp.isinf(upper)
    lower, upper = jnp.where(floor, 0.0, lower), jnp.where(ceiling, 0.0, upper)
    width = jnp.where(floor | ceiling, 1.0, upper - lower)
    return (
        jnp.where(ceiling, 0.0, jax.nn.log_sigmoid((upper - location) / scale))
        + jnp.where(floor, 0.0, jax.nn.log_sigmoid((location - lower) / scale))
        + jnp.where(floor | ceiling, 0.0, jnp.log(-jnp.expm1(-width / scale)))
    )


def mixture_quantiles(
    levels: Float[Array, " levels"],
    location: Float[Array, "samples ..."],
    scale: Float[Array, "samples ..."],
) -> Float[Array, "levels ..."]:
    """Quantiles of an even mixture of logistics, by bisection between those of its components."""
    levels = levels.reshape(-1, *[1] * (location.ndim - 1))
    own = location[:, None] + scale[:, None] * jax.scipy.special.logit(levels)[None]

    def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bracket
        middle = (low + high) / 2
        mass = jax.nn.sigmoid((middle[None] - location[:, None]) / scale[:, None]).mean(0)
        return jnp.where(mass < levels, middle, low), jnp.where(mass < levels, high, middle)

    low, high = jax.lax.fori_loop(0, 14, halve, (own.min(0), own.max(0)))
    return (low + high) / 2


def cumulative_hazard(
    log_rates: Float[Array, "... bins"], years: Float[Array, "..."]
) -> Float[Array, "..."]:
    """−log of the chance of not converting within `years`, at a constant rate inside each bin.

    Bin j's discrete hazard is h_j = 1 − exp(−rate × width): the risk at an edge is 1 − Π(1 − h_j).
    """
    starts = np.array(HAZARD_EDGES, np.float32)
    exposure = jnp.clip(years[..., None] - starts, 0.0, np.diff(starts, append=np.float32("inf")))
    return jnp.sum(jnp.exp(log_rates) * exposure, axis=-1)


def conversion_log_likelihood(
    log_rates: Float[Array, "... bins"],
    free_until: Float[Array, "..."],
    converted_by: Float[Array, "..."],
) -> Float[Array, "..."]:
    """log(S(free_until) − S(converted_by)). Someone who dropped out has `converted_by` = ∞."""
    seen = jnp.isfinite(converted_by)
    before = cumulative_hazard(log_rates, free_until)
    between = cumulative_hazard(log_rates, jnp.where(seen, converted_by, free_until + 1)) - before
    return jnp.where(seen, jnp.log(-jnp.expm1(-jnp.maximum(between, 1e-12))), 0.0) - before


def visit_log_likelihood(
    logits: Float[Array, "samples rows targets classes"],
    location: Float[Array, "samples rows targets scores"],
    scale: Float[Array, "samples rows targets scores"],
    label: Float[Array, "rows targets classes"],
    lower: Float[Array, "rows targets scores"],
    upper: Float[Array, "rows targets scores"],
) -> Float[Array, "samples rows targets"]:
    """Of a class and scores that are independent given z. What was not observed adds nothing:
    a blank label is all zeros, and a blank score's cell is the whole line."""
    scores = logistic_log_mass(lower[None], upper[None], location, scale).sum(-1)
    return scores + jnp.sum(label[None] * jax.nn.log_softmax(logits), axis=-1)
