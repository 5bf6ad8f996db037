"""A dense layer whose gradient is quick on a CPU."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from neurojax.models.barrier import unfused


@jax.custom_jvp
def product(x: Float[Array, "... inputs"], kernel: Float[Array, "inputs outputs"]) -> Array:
    """`x @ kernel`.

    The kernel's gradient is a product with one side transposed. XLA's fast CPU routine takes no
    such left operand, and the other is three times slower, so the narrower side is copied first.
    """
    return x @ kernel


@product.defjvp
def _product_tangent(given: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    (x, kernel), (x_tangent, kernel_tangent) = given, tangents
    rows, (inputs, outputs) = x.reshape(-1, len(kernel)), kernel.shape
    if inputs > outputs:
        by_kernel = unfused(jnp.einsum("oi,ni->on", unfused(kernel_tangent.T), rows)).T
    else:
        by_kernel = jnp.einsum("in,io->no", unfused(rows.T), kernel_tangent)
    return x @ kernel, x_tangent @ kernel + by_kernel.reshape(*x.shape[:-1], -1)


def _dot_general(x: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return product(x, kernel)


Dense = partial(nn.Dense, dot_general=_dot_general)
