"""A sequential neural process with flows: a transformer, a deterministic and a latent path."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from neurojax.models.flows import FLOWS, Latent, sample_and_kl
from neurojax.models.forecast_head import Batch, Forecast, Forecaster, Head, time_features
from neurojax.models.products import Dense

Tokens = Float[Array, "rows window width"]
Present = Float[Array, "rows window"]


def attend(
    queries: Float[Array, "rows queries width"],
    keys: Tokens,
    values: Tokens,
    present: Present,
    heads: int,
) -> tuple[Float[Array, "rows queries width"], Float[Array, "rows queries window"]]:
    """Scaled dot-product attention to the visits present, and its weights averaged over heads."""
    q, k, v = (x.reshape(*x.shape[:2], heads, -1) for x in (queries, keys, values))
    # A few visits are too few for matrix products to pay. Axes: rows, queries, window, heads.
    scores = jnp.sum(q[:, :, None] * k[:, None], axis=-1) / q.shape[-1] ** 0.5
    weights = jax.nn.softmax(jnp.where(present[:, None, :, None] > 0, scores, -1e9), axis=2)
    return jnp.sum(weights[..., None] * v[:, None], axis=2).reshape(queries.shape), weights.mean(-1)


def masked_mean(tokens: Tokens, present: Present) -> Float[Array, "rows width"]:
    return jnp.sum(tokens * present[..., None], 1) / jnp.maximum(present.sum(1, keepdims=True), 1)


class Block(nn.Module):
    """A pre-norm transformer layer. With no heads, each visit passes through it alone."""

    heads: int

    @nn.compact
    def __call__(self, tokens: Tokens, present: Present) -> Tokens:
        width = tokens.shape[-1]
        if self.heads:
            normed = nn.LayerNorm(name="before")(tokens)
            queries, keys, values = (
                Dense(width, name=n)(normed) for n in ("query", "key", "value")
            )
            mixed, _ = attend(queries, keys, values, present, self.heads)
            tokens += Dense(width, name="mix")(mixed)
        hidden = Dense(2 * width, name="up")(nn.LayerNorm(name="between")(tokens))
        return tokens + Dense(width, name="down")(nn.relu(hidden))


class NeuralProcess(Forecaster):
    """Forecasts later visits T from earlier ones C.

    `noise` is standard normal, and becomes draws of z from q(z|C). Only given `outcomes`, which
    describe the targets and exist only in training, does it become draws from q(z|C,T).
    """

    layers: int = 2
    heads: int = 4  # 0: no attention anywhere, as in a plain neural process
    latent: int = 8  # 0: no latent path
    deterministic: bool = True
    flows: tuple[str, ...] = FLOWS
    flow_steps: int = 4

    @nn.compact
    def __call__(
        self,
        batch: Batch,
        noise: Float[Array, "samples #rows latent"],
        outcomes: Float[Array, "rows targets features"] | None = None,
    ) -> Forecast:
        present, time = batch["present"], time_features(batch["horizon"])
        tokens = Dense(self.width, name="embed")(batch["visits"])
        for layer in range(self.layers):
            tokens = Block(self.heads, name=f"block{layer}")(tokens, present)
        pooled = masked_mean(tokens, present)

        attended, attention = pooled[:, None] if self.deterministic else None, None
        if self.deterministic and self.heads:
            queries = Dense(self.width, name="query")(time) + pooled[:, None]
            # Keys see each visit as it was given, so that its time is never lost to shrinkage.
            described = jnp.concatenate([tokens, batch["visits"]], axis=-1)
            keys = Dense(self.width, use_bias=False, name="key")(described)
            attended, attention = attend(queries, keys, tokens, present, self.heads)

        z, kl = None, jnp.zeros(len(present))
        if self.latent:
            latent = Latent(self.latent, self.flows, self.flow_steps, name="latent")
            if outcomes is None:
                z = latent(pooled).bijector.forward(noise)
            else:
                seen = Dense(self.width, name="seen")(jnp.concatenate([outcomes, time], -1))
                news = masked_mean(nn.leaky_relu(seen + pooled[:, None], 0.5), batch["weight"])
                posterior = latent(pooled + Dense(self.width, name="news")(news))
                z, kl = sample_and_kl(posterior, latent(pooled), noise)

        head = Head(self.width, self.shortcut and self.deterministic, name="head")
        return head(batch, pooled, attended, z)._replace(kl=kl, attention=attention)
