"""NeuroFact-Net: a variational autoencoder with one code for age and one for disease.

Every layer is a matrix product on patches. On a CPU that is many times faster than a 3D
convolution, and it suits tensor cores too. A row of measures is a volume of one patch.
"""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.fft import dct

from neurojax.models.products import Dense, product
from neurojax.objectives.rows import Codes, matmul

Patches = Float[Array, "n x y z width"]
PATCH = 8


class Posterior(NamedTuple):
    mean: Codes
    log_variance: Codes


def patch_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(min(PATCH, size) for size in shape[:3])


def to_patches(volumes: Float[Array, "n X Y Z channels"], patch: tuple[int, ...]) -> Patches:
    """Space to depth. Each side must be a whole number of patches."""
    n, *shape, channels = volumes.shape
    counts = [size // side for size, side in zip(shape, patch, strict=True)]
    split = [length for pair in zip(counts, patch, strict=True) for length in pair]
    blocks = volumes.reshape(n, *split, channels).transpose(0, 1, 3, 5, 2, 4, 6, 7)
    return blocks.reshape(n, *counts, -1)


def from_patches(patches: Patches, patch: tuple[int, ...]) -> Float[Array, "n X Y Z channels"]:
    n, *counts, _ = patches.shape
    blocks = patches.reshape(n, *counts, *patch, -1).transpose(0, 1, 4, 2, 5, 3, 6, 7)
    return blocks.reshape(n, *(count * side for count, side in zip(counts, patch, strict=True)), -1)


def shifted(tokens: Patches, axis: int, steps: int) -> Patches:
    """Moved along one axis, with zeros coming in."""
    edges = [(steps, -steps, 0) if each == axis else (0, 0, 0) for each in range(tokens.ndim)]
    return jax.lax.pad(tokens, jnp.zeros((), tokens.dtype), edges)


class DilatedMixing(nn.Module):
    """A residual layer in which each group of channels comes from another neighbour.

    It has no bias, so it maps zero to zero.
    """

    dilations: tuple[int, ...]
    dtype: str

    @nn.compact
    def __call__(self, tokens: Patches) -> Patches:
        moves = [
            (axis, sign * dilation)
            for dilation in self.dilations
            for axis in (1, 2, 3)
            for sign in (1, -1)
            if dilation < tokens.shape[axis]
        ]
        width = tokens.shape[-1]
        share = width // (len(moves) + 2)
        *groups, own = jnp.split(nn.relu(tokens), [share * (i + 1) for i in range(len(moves))], -1)
        moved = [shifted(group, *move) for group, move in zip(groups, moves, strict=True)]
        mix = Dense(width, use_bias=False, dtype=self.dtype)
        return tokens + mix(jnp.concatenate([*moved, own], -1))


class Calibration(nn.Module):
    """Gates each channel by the whole volume, and each place by its own channels."""

    dtype: str

    @nn.compact
    def __call__(self, tokens: Patches) -> Patches:
        width = tokens.shape[-1]
        summary = nn.relu(Dense(width // 4, dtype=self.dtype)(tokens.mean((1, 2, 3))))
        channels = nn.sigmoid(Dense(width, dtype=self.dtype)(summary))
        places = nn.sigmoid(Dense(1, dtype=self.dtype)(tokens))
        return 4 * tokens * channels[:, None, None, None] * places


class ClassKeyAttention(nn.Module):
    """Self-attention that also offers one learned key and value a class, the same to every row."""

    classes: int
    dtype: str

    @nn.compact
    def __call__(self, tokens: Float[Array, "n tokens width"]) -> Float[Array, "n tokens width"]:
        n, _, width = tokens.shape
        normed = nn.LayerNorm(dtype=self.dtype)(tokens)
        query, *own = jnp.split(Dense(3 * width, dtype=self.dtype)(normed), 3, -1)
        learned = self.param("classes", nn.initializers.normal(1.0), (2, self.classes, width))
        keys, values = (
            jnp.concatenate([mine, jnp.broadcast_to(shared, (n, self.classes, width))], 1)
            for mine, shared in zip(own, learned.astype(self.dtype), strict=True)
        )
        attention = nn.softmax(jnp.float32(query @ keys.mT) / width**0.5)
        return tokens + attention.astype(self.dtype) @ values


class Encoder(nn.Module):
    """The deep path: patches to one vector."""

    width: int
    classes: int
    dtype: str

    @nn.compact
    def __call__(self, patches: Patches) -> Float[Array, "n width"]:
        tokens = Dense(self.width, use_bias=False, dtype=self.dtype)(patches)
        place = self.param("place", nn.initializers.normal(0.1), tokens.shape[1:])
        tokens = DilatedMixing((1, 2), self.dtype)(tokens + place.astype(self.dtype))
        tokens = Calibration(self.dtype)(tokens)
        merged = tuple(min(2, count) for count in tokens.shape[1:4])
        padding = [
            (0, -count % side) for count, side in zip(tokens.shape[1:4], merged, strict=True)
        ]
        tokens = to_patches(jnp.pad(tokens, [(0, 0), *padding, (0, 0)]), merged)
        tokens = Dense(self.width, dtype=self.dtype)(tokens).reshape(len(tokens), -1, self.width)
        tokens = ClassKeyAttention(self.classes, self.dtype)(tokens)
        flat = nn.relu(tokens).reshape(len(tokens), -1)
        return nn.LayerNorm()(Dense(self.width, dtype=self.dtype)(flat))


class Decoder(nn.Module):
    """A code to its effect on every patch, as coefficients of a basis. A zero code has none."""

    counts: tuple[int, ...]  # of patches
    width: int
    size: int
    dtype: str

    @nn.compact
    def __call__(self, codes: Codes) -> Patches:
        small = nn.initializers.variance_scaling(0.01, "fan_in", "normal")
        count = math.prod(self.counts)
        spread = Dense(count * self.width, use_bias=False, dtype=self.dtype, kernel_init=small)
        tokens = DilatedMixing((1,), self.dtype)(
            spread(codes).reshape(len(codes), *self.counts, -1)
        )
        if self.size == self.width:
            return tokens
        return Dense(self.size, use_bias=False, dtype=self.dtype)(tokens)


def cosine_basis(patch: tuple[int, ...], size: int, count: int) -> Float[np.ndarray, "count size"]:
    """The smoothest orthonormal cosines over a patch of `size` numbers, for each channel."""
    waves, frequencies = np.ones((1, 1)), np.zeros(1)
    for side in patch:
        waves = np.kron(waves, dct(np.eye(side), norm="ortho", axis=0))
        frequencies = np.add.outer(frequencies, (np.arange(side) / side) ** 2).ravel()
    smoothest = waves[np.argsort(frequencies, kind="stable")[:count]]
    return np.kron(smoothest, np.eye(size // len(waves)))[:count]


class NeuroFactNet(nn.Module):
    """Patches and wide scores → codes (a, d) → class, age, stratum and D(a, d) - D(0, 0).

    The wide scores are one a class, then age, then any others. At first the heads just repeat them.

    The decoders end in one learned orthonormal basis for patches. Sums of squares are the same in
    its coefficients as in voxels, so the losses are exact without a decoded image being formed.
    """

    shape: tuple[int, ...]  # of one row: x, y, z, channels
    classes: int
    strata: int
    width: int = 64
    age_size: int = 16
    disease_size: int = 8
    additive: bool = True
    one_code: bool = False  # an ablation: a and d are both the whole code, d's numbers first
    dtype: str = "float32"

    def setup(self) -> None:
        size = self.age_size + self.disease_size
        self.encoder = Encoder(self.width, self.classes, self.dtype)
        self.from_deep = nn.Dense(size, kernel_init=nn.initializers.normal(0.01))
        self.spread = nn.Dense(size, kernel_init=nn.initializers.zeros)
        self.from_wide = nn.Dense(size, use_bias=False, kernel_init=self._pass_scores)
        patch = patch_shape(self.shape)
        counts = tuple(size // side for size, side in zip(self.shape, patch, strict=False))
        numbers = math.prod(patch) * self.shape[-1]
        kept = min(self.width // 2, numbers)
        if self.is_image:
            cosines = cosine_basis(patch, numbers, kept)
            self.patterns = self.param("patterns", lambda _: jnp.float32(cosines))
        widths = (kept, kept) if self.is_image else (self.width, numbers)
        self.decoders = [Decoder(counts, *widths, self.dtype) for _ in range(1 + self.additive)]
        self.classify = nn.Dense(
            self.classes, kernel_init=lambda _, s, t: jnp.eye(s[0], s[1], dtype=t) / 2
        )
        self.regress = nn.Dense(1, kernel_init=lambda _, s, t: jnp.eye(s[0], s[1], dtype=t))
        self.project = nn.Sequential([nn.Dense(self.width), nn.relu, nn.Dense(self.disease_size)])
        self.guess = nn.Sequential(
            [nn.Dense(self.width), nn.relu, nn.Dense(self.classes * self.strata)]
        )

    @property
    def is_image(self) -> bool:
        """Measures have no smooth patterns to favour, so they are their own coefficients."""
        return math.prod(self.shape[:3]) > 1

    @property
    def share(self) -> float:
        """Coefficients for each number of a patch."""
        return self.patterns.shape[0] / self.patterns.shape[1] if self.is_image else 1.0

    @property
    def disease_width(self) -> int:
        return self.disease_size + self.one_code * self.age_size

    def _pass_scores(self, key: Array, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
        classes = jnp.arange(self.classes)
        kernel = jnp.zeros(shape, dtype).at[self.classes, 0].set(1)
        return kernel.at[classes, self.age_size + classes].set(1)

    def __call__(self, patches: Patches, scores: Float[Array, "n scores"]) -> list[Array]:
        """Touches every layer, for `init`."""
        a, d = (posterior.mean for posterior in self.encode(patches, scores))
        return [*self.heads(a, d), self.effect(a, d), self.projection(d), self.adversary(d)]

    def encode(
        self, patches: Patches, scores: Float[Array, "n scores"], trust: float | Array = 1.0
    ) -> tuple[Posterior, Posterior]:
        """q(a) and q(d). `trust` bounds the deep path's say in what is supervised.

        Unbounded, it learns a few hundred people by heart. The first number of a is brain age,
        and the others are free to describe anatomy.
        """
        features = jnp.float32(self.encoder(patches))
        deep, place = self.from_deep(features), jnp.arange(self.age_size + self.disease_size)
        deep = jnp.where((place > 0) & (place < self.age_size), deep, trust * jnp.tanh(deep))
        mean = self.from_wide(scores) + deep
        log_variance = -6 * nn.sigmoid(self.spread(features))
        if self.one_code:
            whole = Posterior(*(jnp.roll(part, -self.age_size, 1) for part in (mean, log_variance)))
            return whole, whole
        age, disease = slice(self.age_size), slice(self.age_size, None)
        return (
            Posterior(mean[:, age], log_variance[:, age]),
            Posterior(mean[:, disease], log_variance[:, disease]),
        )

    def basis(self) -> Float[Array, "coefficients patch"]:
        """The learned patterns, made orthonormal by Gram-Schmidt."""
        factor = jnp.linalg.cholesky(matmul(self.patterns, self.patterns.T))
        return jax.scipy.linalg.solve_triangular(factor, self.patterns, lower=True)

    def coefficients(self, patches: Patches) -> Patches:
        if not self.is_image:
            return patches
        return product(patches.astype(self.dtype), self.basis().T.astype(self.dtype))

    def decode(self, a: Codes | None, d: Codes | None) -> Float[Array, "n x y z channels"]:
        """D(a, d) - D(0, 0) in voxels."""
        effect = self.effect(a, d)
        return from_patches(
            effect @ self.basis() if self.is_image else effect, patch_shape(self.shape)
        )

    def heads(
        self, a: Codes, d: Codes, trust: float | Array = 1.0
    ) -> tuple[Float[Array, "n classes"], Float[Array, " n"]]:
        """Class logits from d alone, and standardised age from a alone."""
        a = jnp.roll(a, self.age_size, 1) if self.one_code else a
        a = a.at[:, 1:].multiply(trust**2)
        d = d.at[:, self.classes :].multiply(trust)
        return self.classify(d), self.regress(a)[:, 0]

    def projection(self, d: Codes) -> Codes:
        return self.project(d)

    def adversary(self, d: Codes) -> Float[Array, "n classes strata"]:
        return self.guess(d).reshape(len(d), self.classes, self.strata)

    def effect(self, a: Codes | None, d: Codes | None) -> Patches:
        """D(a, d) - D(0, 0) as coefficients of `basis`, where None stands for a zero code."""
        if self.additive:
            pairs = zip(self.decoders, (a, d), strict=True)
            first, *rest = [decoder(code) for decoder, code in pairs if code is not None]
            return sum(rest, first)
        n = len(a if a is not None else d)  # type: ignore[arg-type]
        a = jnp.zeros((n, self.age_size + self.one_code * self.disease_size)) if a is None else a
        d = jnp.zeros((n, self.disease_width)) if d is None else d
        return self.decoders[0](jnp.concatenate([a, d], -1))
