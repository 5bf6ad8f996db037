"""The decoder that every neural forecaster ends in, so that they differ in their encoders alone."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float

from neurojax.models.products import Dense
from neurojax.objectives.forecast import HAZARD_EDGES

GAIN = 2.5  # one event a person says less than their scores do, so its weights are shrunk less

Batch = Mapping[str, Array]
"""One row a history: `visits [rows, window, features]`, `present [rows, window]`, `summary`,
`state`, `horizon [rows, targets]`, and for each score its `anchor` (the last value) and the
`spread` of its usual change, both `[rows, scores]`."""


class Forecast(NamedTuple):
    """A class distribution and a logistic for each score, for each draw of the latent variable."""

    logits: Float[Array, "samples rows targets classes"]
    location: Float[Array, "samples rows targets scores"]
    scale: Float[Array, "samples rows targets scores"]
    log_rates: Float[Array, "rows bins"]  # of conversion, a year
    kl: Float[Array, " rows"] | float = 0.0
    attention: Float[Array, "rows targets window"] | None = None


class Forecaster(nn.Module):
    """Called with a `Batch`, standard normal noise `[samples, rows or 1, latent]` and, only in
    training, a description of the targets `[rows, targets, features]`. Gives a `Forecast`."""

    width: int = 128
    latent: int = 0  # the size of z; 0 for none
    shortcut: bool = True


def time_features(years: Float[Array, "..."]) -> Float[Array, "... 2"]:
    """Linear time suits a steady drift, and its logarithm a hazard. Both are 0 near two years."""
    return jnp.stack([years / 4 - 0.5, jnp.log(years + 0.25) - 0.8], axis=-1)


def _silent(features: int, name: str, *, bias: bool = True) -> nn.Dense:
    return nn.Dense(features, use_bias=bias, kernel_init=nn.initializers.zeros, name=name)


class Head(nn.Module):
    """Forecasts a change from the last visit. Untrained, it carries that visit forward.

    The `shortcut` is linear in the history's summary. A few hundred people pin it down well, which
    leaves the network only what is not linear to learn.
    """

    width: int
    shortcut: bool = True

    @nn.compact
    def __call__(
        self,
        batch: Batch,
        pooled: Float[Array, "rows width"],
        attended: Float[Array, "rows #targets width"] | None,
        z: Float[Array, "samples rows latent"] | None = None,
    ) -> Forecast:
        state, time = batch["state"], time_features(batch["horizon"])
        classes, scores = state.shape[-1] - 1, batch["anchor"].shape[-1]
        outputs = classes + 2 * scores
        hidden = nn.Dense(self.width, name="time")(time)[None]
        out = _silent(outputs, "drift")(time)[None]
        if attended is not None:
            hidden += Dense(self.width, use_bias=False, name="attended")(attended)[None]
        if z is not None:
            hidden += nn.Dense(self.width, use_bias=False, name="z")(z)[:, :, None]
            # z must matter from the first step, or the posterior never leaves the prior.
            loud = nn.initializers.normal(0.1)
            out += nn.Dense(outputs, use_bias=False, kernel_init=loud, name="noise")(z)[:, :, None]
        out += _silent(outputs, "readout")(nn.relu(hidden))
        rates = _silent(classes + 1, "rate")(pooled)
        if self.shortcut:
            linear = _silent(2 * outputs + classes + 1, "shortcut", bias=False)(batch["summary"])
            level, slope, more = jnp.split(linear, [outputs, 2 * outputs], axis=-1)
            out += (level[:, None] + slope[:, None] * time[..., :1] / 2)[None]
            rates += GAIN * more
        # Each class has its own rate of conversion.
        log_rate = jnp.sum(rates * state, axis=-1, keepdims=True)
        logits, change, log_scale = jnp.split(out, [classes, classes + scores], axis=-1)
        stay = 3 * state[:, :classes] + 3 * _silent(classes, "transitions")(state)
        spread = batch["spread"][None, :, None]
        by_bin = self.param("by_bin", nn.initializers.zeros, (1, len(HAZARD_EDGES)))
        location = batch["anchor"][None, :, None] + spread * change
        # A diagnosis rests on the scores at that visit, so it borrows what their forecasts learn.
        logits += _silent(classes, "link", bias=False)(location)
        return Forecast(
            logits=logits + stay[None, :, None],
            location=location,
            scale=spread * 0.5 * jnp.exp(_bounded(log_scale, 3.0)),
            log_rates=_bounded(log_rate + 2 * by_bin, 8.0) - 3.5,
        )


def _bounded(x: Array, limit: float) -> Array:
    return limit * jax.nn.tanh(x / limit)


def squared_weights(params: Mapping[str, Any]) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """Sums of squares of a forecaster's encoder, and of the head's weights on what it encodes.

    Biases, the latent flow and the effects of time and class are few, and are left free. So are
    attention's queries and keys, which any shrinkage flattens to an even average.
    """
    free = {"head", "latent", "query", "key"}
    encoder = [x for path, x in flatten_dict(dict(params)).items() if free.isdisjoint(path)]
    head = [params["head"].get(name) for name in ("readout", "rate", "shortcut")]

    def total(tree: Any) -> Array:
        return jnp.stack([jnp.sum(x * x) for x in jax.tree.leaves(tree) if x.ndim == 2]).sum()

    return total(encoder), total(head)
