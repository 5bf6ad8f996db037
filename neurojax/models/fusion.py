"""NeuroFact's age and disease codes for each modality, joined by low-rank fusion."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from neurojax.models.neurofact import Posterior
from neurojax.objectives.shapes import Codes

# Parameters share one prior and one learning rate, so these set how freely some of them move.
LOOSE = 2.5  # a modality's gain: two modalities often repeat one another
STIFF = 0.2  # the fusion's constants, each of which rescales other modalities

Inputs = Float[Array, "*n modalities inputs"]  # evidence for each class, age, then components
Present = Bool[Array, "*n modalities"]
Tokens = Float[Array, "*n modalities size"]


def low_rank_fusion(
    codes: Tokens,
    present: Present,
    weights: Float[Array, "modalities rank size out"],
    constants: Float[Array, "modalities rank out"],
) -> Float[Array, "*n out"]:
    """Σ_r Π_m W_mr [z_m; 1]. A missing modality contributes its constant only."""
    codes = jnp.where(present[..., None], codes, 0)
    return (jnp.einsum("...ms,mrso->...mro", codes, weights) + constants).prod(-3).sum(-2)


def drop_modalities(key: PRNGKeyArray, present: Present, rate: float | Array) -> Present:
    """Hide each modality with this probability, but never a row's last."""
    draws = jnp.where(present, jax.random.uniform(key, present.shape), -1)
    return present & ((draws >= rate) | (draws == draws.max(-1, keepdims=True)))


class ModalityDense(nn.Module):
    """A linear map of its own for each modality. With no bias, an average row maps to zero."""

    size: int
    scale: float = 1.0

    @nn.compact
    def __call__(self, x: Tokens) -> Tokens:
        start = nn.initializers.normal(self.scale / x.shape[-1] ** 0.5)
        kernel = self.param("kernel", start, (*x.shape[-2:], self.size))
        return jnp.einsum("...mi,mio->...mo", x, kernel)


class ModalityEncoder(nn.Module):
    """Each modality's code: its wide scores first, and what a small network adds to them."""

    size: int
    width: int

    @nn.compact
    def __call__(self, scores: Tokens, inputs: Inputs, trust: float | Array) -> Tokens:
        gain = 1 + LOOSE * self.param("gain", nn.initializers.zeros, (scores.shape[-2], 1))
        padding = [(0, 0)] * (scores.ndim - 1) + [(0, self.size - scores.shape[-1])]
        deep = ModalityDense(self.size, 0.1)(jnp.tanh(ModalityDense(self.width)(inputs)))
        return jnp.pad(gain * scores, padding) + trust * deep


class LowRankFusion(nn.Module):
    """Starts as the codes' sum: rank m carries code m, and the others' factors there are 1.

    What those factors learn is then how one modality scales another. There are at least as many
    ranks as modalities, and further ones start at zero.
    """

    rank: int

    @nn.compact
    def __call__(self, codes: Tokens, present: Present) -> Codes:
        modalities, size = codes.shape[-2:]
        rank, zeros = max(self.rank, modalities), nn.initializers.zeros
        shape = (modalities, rank, size)
        carries = jnp.arange(modalities)[:, None] == jnp.arange(rank) % modalities
        start = jnp.eye(modalities, rank)[..., None, None] * jnp.eye(size)
        weights = start + self.param("weights", zeros, (*shape, size))
        constants = 1 - carries[..., None] + STIFF * self.param("constants", zeros, shape)
        return low_rank_fusion(codes, present, weights, constants)


class FusionNet(nn.Module):
    """Each modality's (a, d) → fused (a, d) → class, age, stratum and each one's components."""

    modalities: int
    components: int
    classes: int
    strata: int
    width: int = 16
    age_size: int = 4
    disease_size: int = 8
    rank: int = 4

    def setup(self) -> None:
        sizes, zeros = (self.age_size, self.disease_size), nn.initializers.zeros
        self.encoders = [ModalityEncoder(size, self.width) for size in sizes]
        self.fusions = [LowRankFusion(self.rank) for _ in sizes]
        self.spread = nn.Dense(sum(sizes), kernel_init=zeros)
        outputs = self.modalities * self.components
        self.decoders = [nn.Dense(outputs, use_bias=False, kernel_init=zeros) for _ in sizes]
        self.classify = nn.Dense(self.classes, kernel_init=zeros)
        self.project = nn.Sequential([nn.Dense(self.width), nn.relu, nn.Dense(self.disease_size)])
        self.guess = nn.Sequential(
            [nn.Dense(self.width), nn.relu, nn.Dense(self.classes * self.strata)]
        )

    def __call__(self, inputs: Inputs, present: Present) -> list[Array]:
        """Touches every layer, for `init`."""
        a, d = (posterior.mean for posterior in self.encode(inputs, present, 1.0))
        return [*self.heads(a, d), self.effect(a, d), self.projection(d), self.adversary(d)]

    def encode(self, inputs: Inputs, present: Present, trust: float | Array) -> list[Posterior]:
        """q(a) and q(d), whose spread depends on which modalities there are."""
        evidence, age = inputs[..., : self.classes], inputs[..., self.classes, None]
        share = 1 / jnp.maximum(present.sum(-1), 1)[..., None, None]  # ages average; evidence adds
        log_variances = -8 * nn.sigmoid(1 + self.spread(jnp.float32(present)))
        a = self.fusions[0](share * self.encoders[0](age, inputs, 1.0), present)
        d = self.fusions[1](self.encoders[1](evidence, inputs, trust), present)
        return list(
            map(Posterior, (a, d), jnp.split(log_variances, [self.age_size], -1), strict=True)
        )

    def heads(self, a: Codes, d: Codes) -> tuple[Float[Array, "n classes"], Float[Array, " n"]]:
        """Evidence for each class from d alone, and standardised age from a alone."""
        return d[:, : self.classes] + self.classify(d), a[:, 0]

    def projection(self, d: Codes) -> Codes:
        return self.project(d)

    def adversary(self, d: Codes) -> Float[Array, "n classes strata"]:
        return self.guess(d).reshape(len(d), self.classes, self.strata)

    def effect(self, a: Codes | None, d: Codes | None) -> Float[Array, "n components"]:
        """D(a, d) - D(0, 0), additive by construction. None stands for a zero code."""
        pairs = zip(self.decoders, (a, d), strict=True)
        first, *rest = [decoder(code) for decoder, code in pairs if code is not None]
        return sum(rest, first)
