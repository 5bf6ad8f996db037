"""Two ways to trade time for memory: accumulating gradients, and recomputing activations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray, PyTree

from neurojax.errors import InputError
from neurojax.training.batches import Batch


@dataclass(frozen=True)
class Accumulating:
    """A Learner that takes each batch in pieces, one after another, and averages them."""

    learner: Any
    pieces: int

    def init(self, *arguments: Any) -> Any:
        return self.learner.init(*arguments)

    def validate(self, *arguments: Any) -> Any:
        return self.learner.validate(*arguments)

    def value_and_grad(
        self, params: PyTree, state: PyTree, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> Any:
        """Running statistics pass from piece to piece, but a count of steps moves once."""
        counts_steps = getattr(self.learner, "STATE_COUNTS_STEPS", False)

        def add(carried: tuple[PyTree, PyTree], piece: tuple[Batch, PRNGKeyArray]) -> Any:
            (total, running), (rows, own_key) = carried, piece
            (loss, (running, terms)), gradients = value_and_grad(self.learner)(
                params, state if counts_steps else running, rows, constants, own_key
            )
            return (jax.tree.map(jnp.add, total, gradients), running), (loss, terms)

        (total, running), values = jax.lax.scan(
            add,
            (jax.tree.map(jnp.zeros_like, params), state),
            (_dealt(batch, self.pieces), jax.random.split(key, self.pieces)),
        )
        loss, terms = jax.tree.map(jnp.mean, values)
        return (loss, (running, terms)), jax.tree.map(lambda each: each / self.pieces, total)


def frugal(learner: Any, accumulate: int, rematerialise: bool) -> Any:
    """The learner, as `train.accumulate` and `train.rematerialise` ask."""
    if rematerialise:
        if "rematerialise" not in vars(type(learner)):  # a subclass has a loss of its own
            raise InputError(
                "train.rematerialise is for networks that read whole volumes, such as cdaa's. "
                "For this one, use train.accumulate."
            )
        learner = replace(learner, rematerialise=True)
    return Accumulating(learner, accumulate) if accumulate > 1 else learner


def value_and_grad(learner: Any) -> Callable[..., Any]:
    if isinstance(learner, Accumulating):
        return learner.value_and_grad
    return jax.value_and_grad(learner.loss, has_aux=True)


def row_by_row(function: Callable[..., PyTree], *rows: PyTree) -> PyTree:
    """`function(*rows)`, if it treats each row alone, holding one row's activations a device.

    They are computed again for the gradient. `jax.checkpoint` without the loop saves next to
    nothing on a CPU, where XLA schedules the second pass early.
    """
    first = jax.tree.leaves(rows)[0]
    pieces = len(first) // max(jax.typeof(first).sharding.mesh.size, 1)
    results = jax.lax.map(
        jax.checkpoint(lambda piece: function(*piece), prevent_cse=False), _dealt(rows, pieces)
    )
    return jax.tree.map(lambda each: jax.lax.collapse(each.swapaxes(0, 1), 0, 2), results)


def interleaved(order: Int[np.ndarray, "steps batch"], pieces: int) -> np.ndarray:
    """Each batch arranged so that dealing it gives runs of neighbours, such as one person's."""
    return order.reshape(len(order), pieces, -1).swapaxes(1, 2).reshape(order.shape)


def _dealt(rows: PyTree, pieces: int) -> PyTree:
    """Rows dealt out like cards, so that each device has a share of each piece and none moves."""
    return jax.tree.map(lambda x: x.reshape(-1, pieces, *x.shape[1:]).swapaxes(0, 1), rows)
