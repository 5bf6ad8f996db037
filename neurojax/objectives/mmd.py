"""Maximum mean discrepancy between strata, with a memory bank for strata that a batch misses."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from neurojax.objectives.rows import float32, gathered, other_people, rbf_kernel, same
from neurojax.objectives.shapes import Axis, Codes, Ids, Scalar


class Bank(NamedTuple):
    """Recent rows, newest first. An unfilled slot has -1 for each id."""

    codes: Float[Array, "size d"]
    labels: Int[Array, " size"]
    strata: Int[Array, " size"]
    people: Int[Array, " size"]


def init_bank(size: int, width: int) -> Bank:
    return Bank(jnp.zeros((size, width)), *(jnp.full(size, -1, jnp.int32) for _ in range(3)))


def stratum_mmd(
    codes: Codes, labels: Ids, strata: Ids, people: Ids, bank: Bank, *, axis_name: Axis = None
) -> tuple[Scalar, Bank]:
    """Unbiased MMD² between the strata of each class, and the bank with this batch added.

    Pairs of cells are weighted by the product of their sizes. Give every row label 0 for
    the marginal form, and `init_bank(0, width)` for no memory. The value may be negative.
    """
    batch = gathered(Bank(float32(codes), labels, strata, people), axis_name)
    rows = Bank(*(jnp.concatenate(part) for part in zip(batch, bank, strict=True)))
    n = len(batch.codes)

    # A person recurs in the bank and across visits; such pairs would look like a stratum effect.
    classmates = same(rows.labels, rows.labels) & other_people(rows.people)
    cellmates = classmates & same(rows.strata, rows.strata)
    counted = cellmates.any(1)
    pairs = classmates[:n] & counted[:n, None] & counted[None]
    within, across = cellmates[:n], pairs & ~cellmates[:n]

    # Summed over pairs of cells, MMD² is linear in the kernel, so each entry has one coefficient.
    n_across = float32(across).sum(1, keepdims=True)
    n_within = jnp.maximum(float32(within).sum(1, keepdims=True), 1.0)
    coefficients = within * (n_across / n_within) - across
    kernel = rbf_kernel(batch.codes, rows.codes, pairs)
    value = 2 * jnp.sum(coefficients * kernel) / jnp.maximum(n_across.sum(), 1.0)
    return value, jax.lax.stop_gradient(Bank(*(part[: len(bank.codes)] for part in rows)))
