"""A dense layer whose gradient is quick on a CPU."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
from jaxtyping import Array, Float


@jax.custom_jvp
def product(x: Float[Array, "... inputs"], kernel: Float[Array, "inputs outputs"]) -> Array:
    """`x @ kernel`.

    The kernel's gradient is a product with x transposed. XLA's fast CPU routine takes no
    transposed left operand, and the other is three times slower, so x is copied first.
    """
    return x @ kernel


@product.defjvp
def _product_tangent(given: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    (x, kernel), (x_tangent, kernel_tangent) = given, tangents
    turned = x.reshape(-1, len(kernel)).T
    if jax.default_backend() == "cpu":
        turned = jax.lax.optimization_barrier(turned)
    by_kernel = jax.lax.dot_general(turned, kernel_tangent, (((0,), (0,)), ((), ())))
    return x @ kernel, x_tangent @ kernel + by_kernel.reshape(*x.shape[:-1], -1)


def _dot_general(x: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return product(x, kernel)


Dense = partial(nn.Dense, dot_general=_dot_general)
