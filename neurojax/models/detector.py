"""The detector's network: it corrects a probabilistic atlas, voxel by voxel, by what a scan shows.

As in `neurofact`, every layer is a matrix product on patches. Nothing depends on the input's
size, so it trains on small windows and runs on a whole crop.
"""

import itertools

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from neurojax.models.neurofact import Patches, from_patches, shifted, to_patches

PATCH = (2, 2, 2)
IMPOSSIBLE = -20.0  # the logit of a structure beyond its reach


def surroundings(image: Float[Array, "n X Y Z"]) -> Patches:
    """For each patch, its own voxels and those within one voxel of it."""
    padded = jnp.pad(image, [(0, 0), (1, 1), (1, 1), (1, 1)], mode="edge")[..., None]
    x, y, z = image.shape[1:]
    corners = itertools.product((0, 2), repeat=3)
    return jnp.concatenate(
        [to_patches(padded[:, i : i + x, j : j + y, k : k + z], PATCH) for i, j, k in corners], -1
    )


class Mixing(nn.Module):
    """A residual layer that hears a summary of each of its six neighbours."""

    dtype: str

    @nn.compact
    def __call__(self, tokens: Patches) -> Patches:
        width = tokens.shape[-1]
        own, told = jnp.split(nn.Dense(width + width // 4, dtype=self.dtype)(tokens), [width], -1)
        heard = [shifted(told, axis, step) for axis in (1, 2, 3) for step in (1, -1)]
        hidden = nn.relu(own + nn.Dense(width, dtype=self.dtype)(jnp.concatenate(heard, -1)))
        small = nn.initializers.variance_scaling(0.1, "fan_in", "normal")
        return tokens + nn.Dense(width, dtype=self.dtype, kernel_init=small)(hidden)


class AttentionGate(nn.Module):
    """Coarse context decides, for each place and channel, how much fine detail passes."""

    dtype: str

    @nn.compact
    def __call__(self, detail: Patches, context: Patches) -> Patches:
        attention = nn.Dense(detail.shape[-1], dtype=self.dtype)(nn.relu(detail + context))
        return context + 2 * nn.sigmoid(attention) * detail


class Detector(nn.Module):
    """Channels: the scan, the template, then the square root of each structure's prior.

    The logits are the background's and each structure's. Untrained, they are the prior's.
    """

    width: int = 32
    dtype: str = "float32"

    @nn.compact
    def __call__(self, inputs: Float[Array, "n X Y Z channels"]) -> Float[Array, "n X Y Z classes"]:
        image, priors = inputs[..., 0], inputs[..., 2:]
        maps = to_patches(inputs[..., 1:].at[..., 0].add(-image), PATCH)
        seen = jnp.concatenate([4 * surroundings(image - 0.7), 2 * maps], -1)
        hidden = nn.relu(nn.Dense(2 * self.width, dtype=self.dtype)(seen))
        detail = Mixing(self.dtype)(nn.Dense(self.width, dtype=self.dtype)(hidden))

        coarse = nn.Dense(2 * self.width, dtype=self.dtype)(to_patches(detail, PATCH))
        coarse = Mixing(self.dtype)(Mixing(self.dtype)(coarse))
        context = from_patches(nn.Dense(8 * self.width, dtype=self.dtype)(coarse), PATCH)
        tokens = Mixing(self.dtype)(AttentionGate(self.dtype)(detail, context))

        hidden = nn.relu(hidden + nn.Dense(2 * self.width, dtype=self.dtype)(tokens))
        head = nn.Dense(8 * priors.shape[-1], dtype=self.dtype, kernel_init=nn.initializers.zeros)
        logits = prior_logits(priors)
        return logits.at[..., 1:].add(jnp.float32(from_patches(head(hidden), PATCH)))


def prior_logits(roots: Float[Array, "... structures"]) -> Float[Array, "... classes"]:
    """Log priors, the background's first, from their square roots."""
    background = jnp.maximum(1 - jnp.sum(roots**2, -1, keepdims=True), 0.01)
    structures = jnp.where(roots > 0, 2 * jnp.log(jnp.maximum(roots, 1e-3)), IMPOSSIBLE)
    return jnp.concatenate([jnp.log(background), structures], -1)
