"""A transformer over windows of a log-mel spectrogram, and SpecAugment."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

FRAMES_A_TOKEN = 4

Windows = Float[Array, "n frames bands"]


def spec_augment(
    key: PRNGKeyArray, windows: Windows, most_frames: int, most_bands: int, masks: int = 2
) -> Windows:
    """Zero `masks` random spans of time and of frequency in each standardised window."""
    n, frames, bands = windows.shape

    def hidden(key: PRNGKeyArray, size: int, most: int) -> Bool[Array, "n size"]:
        draws = jax.random.uniform(key, (2, n, masks, 1))
        width = jnp.floor(draws[0] * (most + 1))
        offset = jnp.arange(size) - jnp.floor(draws[1] * (size - width + 1))
        return ((offset >= 0) & (offset < width)).any(1)

    time_key, band_key = jax.random.split(key)
    in_time, in_band = hidden(time_key, frames, most_frames), hidden(band_key, bands, most_bands)
    return jnp.where(in_time[:, :, None] | in_band[:, None], 0, windows)


class Block(nn.Module):
    heads: int
    dtype: str

    @nn.compact
    def __call__(self, tokens: Float[Array, "n tokens width"]) -> Float[Array, "n tokens width"]:
        width = tokens.shape[-1]
        attend = nn.MultiHeadDotProductAttention(self.heads, dtype=self.dtype)
        tokens = tokens + attend(nn.LayerNorm(dtype=self.dtype)(tokens))
        hidden = nn.Dense(2 * width, dtype=self.dtype)(nn.LayerNorm(dtype=self.dtype)(tokens))
        return tokens + nn.Dense(width, dtype=self.dtype)(nn.relu(hidden))


class SpeechTransformer(nn.Module):
    """Each window's evidence for each class, which starts at zero."""

    classes: int
    width: int = 32
    layers: int = 2
    heads: int = 2
    dtype: str = "float32"

    @nn.compact
    def __call__(self, windows: Windows) -> Float[Array, "n classes"]:
        n, frames, _ = windows.shape
        stacked = windows.reshape(n, frames // FRAMES_A_TOKEN, -1)
        tokens = nn.Dense(self.width, dtype=self.dtype)(stacked)
        place = self.param("place", nn.initializers.normal(0.1), tokens.shape[1:])
        tokens = tokens + place.astype(self.dtype)
        for _ in range(self.layers):
            tokens = Block(self.heads, self.dtype)(tokens)
        pooled = nn.LayerNorm()(jnp.float32(tokens)).mean(1)
        return nn.Dense(self.classes, kernel_init=nn.initializers.zeros)(pooled)
