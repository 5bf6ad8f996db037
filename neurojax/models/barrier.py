"""A way round XLA's slow fusions on a CPU."""

import jax


def unfused[Arrays](arrays: Arrays) -> Arrays:
    """The same arrays. On a CPU, XLA must write them out, and cannot merge them into a reader."""
    return jax.lax.optimization_barrier(arrays) if jax.default_backend() == "cpu" else arrays
