"""Terms that make a person's codes change slowly from one visit to the next."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from neurojax.objectives.rows import float32, gathered, matmul, row_mean, same
from neurojax.objectives.shapes import Axis, Codes, Ids, Number, Scalar

Years = Float[Array, " n"]

MIN_VARIANCE = 1e-2  # two scans days apart still differ by their noise


def trajectory_smoothness(
    codes: Codes, people: Ids, years: Years, *, rate: Number = 0.5, axis_name: Axis = None
) -> Scalar:
    """exp(-rate Δt) |z' - z|², averaged over the rows that follow an earlier visit."""
    codes, people, years = gathered((codes, people, years), axis_name)
    previous, gap, follows = _previous_visit(codes, people, years)
    return row_mean(jnp.exp(-rate * gap) * jnp.sum((codes - previous) ** 2, -1), follows)


def trajectory_prior(
    codes: Codes, people: Ids, years: Years, *, length_years: Number = 10.0, axis_name: Axis = None
) -> Scalar:
    """-log p(z' | earlier visits) under a Gaussian process with kernel exp(-Δt / length).

    That process is Markov, so the previous visit says all and no matrix is factorised.
    """
    codes, people, years = gathered((codes, people, years), axis_name)
    previous, gap, follows = _previous_visit(codes, people, years)
    correlation = jnp.exp(-gap / length_years)[:, None]
    deviation = jnp.sqrt(jnp.maximum(1 - correlation**2, MIN_VARIANCE))
    density = jax.scipy.stats.norm.logpdf(float32(codes), correlation * previous, deviation)
    return row_mean(-density.sum(-1), follows)


def _previous_visit(
    codes: Codes, people: Ids, years: Years
) -> tuple[Codes, Years, Bool[Array, " n"]]:
    """Each row's person's last earlier code in the batch, the gap, and whether there is one."""
    gaps = float32(years)[:, None] - float32(years)[None]
    earlier = same(people, people) & (gaps > 0)  # False for a NaN time
    gaps, follows = jnp.where(earlier, gaps, jnp.inf), earlier.any(1)
    previous = matmul(jax.nn.one_hot(gaps.argmin(1), len(codes)), codes)
    return previous, jnp.where(follows, gaps.min(1), 0.0), follows
