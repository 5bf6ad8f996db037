"""Moving a code from one class to another, and asking that the result looks like that class."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from neurojax.objectives.mmd import init_bank, stratum_mmd
from neurojax.objectives.rows import float32
from neurojax.objectives.shapes import Axis, Codes, Ids, Images, Scalar


def counterfactual_shift(
    codes: Codes, means: Float[Array, "classes d"], *, source: int = 0, target: int = -1
) -> Codes:
    """d + μ_target - μ_source; by default from the controls to the last class."""
    return float32(codes) + means[target] - means[source]


def counterfactual_match(
    generated: Images,
    images: Images,
    labels: Ids,
    people: Ids,
    *,
    target: int,
    source: int = 0,
    axis_name: Axis = None,
) -> Scalar:
    """Unbiased MMD² between what is generated from the source's rows and the target's images.

    It costs rows² × voxels, so pass pooled images or other features where scans are large.
    """
    n = len(labels)
    is_real = labels == target
    real = jax.lax.stop_gradient(images).reshape(n, -1)
    samples = jnp.where(is_real[:, None], real, generated.reshape(n, -1))
    sides = jnp.where(is_real, 1, jnp.where(labels == source, 0, -1))
    no_memory = init_bank(0, samples.shape[1])
    one_class = jnp.zeros_like(labels)
    return stratum_mmd(samples, one_class, sides, people, no_memory, axis_name=axis_name)[0]
