"""Householder and spline flows as distrax bijectors, and a latent distribution built from them."""

from collections.abc import Callable
from functools import partial

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

SPLINE_RANGE = 4.0  # the identity outside ± this
SPLINE_BINS = 4
FLOWS = ("householder", "spline")


class Householder(distrax.Bijector):
    """The reflection z − 2v(v·z)/‖v‖². It is its own inverse and keeps volume."""

    def __init__(self, vector: Float[Array, "... latent"]) -> None:
        super().__init__(event_ndims_in=1, is_constant_jacobian=True)
        self._vector = vector

    def forward_and_log_det(
        self, x: Float[Array, "... latent"]
    ) -> tuple[Float[Array, "... latent"], Float[Array, "..."]]:
        v = self._vector
        length2 = jnp.maximum(jnp.sum(v * v, axis=-1, keepdims=True), 1e-12)
        y = x - 2 * v * jnp.sum(v * x, axis=-1, keepdims=True) / length2
        return y, jnp.zeros(y.shape[:-1], y.dtype)

    inverse_and_log_det = forward_and_log_det


def spline_coupling(
    conditioner: Callable[[Float[Array, "... kept"]], Float[Array, "... moved knots"]],
    split: int,
    *,
    swap: bool,
) -> distrax.Bijector:
    """Bends one part of z by rational-quadratic splines whose knots depend on the other part.

    The conditioner gives 3 × bins + 1 numbers a coordinate; zeros give the identity.
    """
    spline = partial(
        distrax.RationalQuadraticSpline,
        range_min=-SPLINE_RANGE,
        range_max=SPLINE_RANGE,
        boundary_slopes="identity",
        min_bin_size=1e-2,
        min_knot_slope=1e-2,
    )
    return distrax.SplitCoupling(split, 1, conditioner, spline, swap=swap)


def _knots(kept: Array, *, context: Array, inner: Array, outer: Array) -> Array:
    knots = jax.nn.relu(kept @ inner + context) @ outer
    return knots.reshape(*kept.shape, 3 * SPLINE_BINS + 1)


class Latent(nn.Module):
    """A diagonal Gaussian pushed through `steps` of each of `flows`, all set by an encoding.

    The result's base is the standard normal, so that a caller can bring its own noise. Two
    encodings give two different flows, so the flow does not cancel in their KL divergence.
    """

    size: int  # even, for the coupling's two halves
    flows: tuple[str, ...] = FLOWS
    steps: int = 4
    hidden: int = 16

    @nn.compact
    def __call__(self, encoding: Float[Array, "rows width"]) -> distrax.Transformed:
        small = nn.initializers.normal(0.01)
        mean, log_scale = jnp.split(nn.Dense(2 * self.size, kernel_init=small)(encoding), 2, -1)
        affine = distrax.ScalarAffine(mean, log_scale=3 * jnp.tanh(log_scale / 3))
        chain = [distrax.Block(affine, 1), *self._bijectors(encoding)]
        standard = distrax.Independent(distrax.Normal(jnp.zeros(self.size), 1.0), 1)
        return distrax.Transformed(standard, distrax.Chain(chain[::-1]))

    def _bijectors(self, encoding: Float[Array, "rows width"]) -> list[distrax.Bijector]:
        def by_step(name: str, size: int, **options: Callable) -> list[Array]:
            dense = nn.Dense(self.steps * size, name=name, **options)  # type: ignore[arg-type]
            return jnp.split(dense(encoding), self.steps, axis=-1)

        layers = []
        if "householder" in self.flows:
            # Far from zero at first, where a small change in v would swing the mirror round.
            start = {"kernel_init": nn.initializers.zeros, "bias_init": nn.initializers.normal(1.0)}
            layers.append([Householder(v) for v in by_step("mirrors", self.size, **start)])
        if "spline" in self.flows:
            half, couplings = self.size // 2, []
            for step, context in enumerate(by_step("context", self.hidden)):
                spread = nn.initializers.normal(1 / np.sqrt(half))
                inner = self.param(f"inner{step}", spread, (half, self.hidden))
                knots = half * (3 * SPLINE_BINS + 1)
                outer = self.param(f"outer{step}", nn.initializers.zeros, (self.hidden, knots))
                conditioner = partial(_knots, context=context, inner=inner, outer=outer)
                couplings.append(spline_coupling(conditioner, half, swap=step % 2 == 1))
            layers.append(couplings)
        return [bijector for step in zip(*layers, strict=True) for bijector in step]


def sample_and_kl(
    posterior: distrax.Transformed,
    prior: distrax.Transformed,
    noise: Float[Array, "samples rows latent"],
) -> tuple[Float[Array, "samples rows latent"], Float[Array, " rows"]]:
    """Draws from the posterior, and the Monte Carlo estimate of KL(posterior ‖ prior) they give."""
    z, log_det = posterior.bijector.forward_and_log_det(noise)
    log_posterior = posterior.distribution.log_prob(noise) - log_det
    return z, jnp.mean(log_posterior - prior.log_prob(z), axis=0)
