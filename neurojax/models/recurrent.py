"""Recurrent forecasters: an LSTM, and the MinimalRNN of Chen (2017)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from neurojax.models.forecast_head import Batch, Forecast, Forecaster, Head

State = Float[Array, "rows width"]


class MinimalCell(nn.Module):
    """h ← u h + (1 − u) z, where z = tanh(Wx) and the gate u = σ(U[h, z])."""

    features: int

    @nn.compact
    def __call__(self, carry: tuple[State], inputs: Array) -> tuple[tuple[State], State]:
        (state,), z = carry, nn.tanh(nn.Dense(self.features, name="embed")(inputs))
        keep = nn.sigmoid(nn.Dense(self.features, name="gate")(jnp.concatenate([state, z], -1)))
        state = keep * state + (1 - keep) * z
        return (state,), state


class Recurrent(Forecaster):
    """Reads the visits in order, and decodes its last state as the neural process does."""

    cell: str = "lstm"  # or "minimal"

    @nn.compact
    def __call__(self, batch: Batch, noise: Array, outcomes: Array | None = None) -> Forecast:
        kind, states = {"lstm": (nn.OptimizedLSTMCell, 2), "minimal": (MinimalCell, 1)}[self.cell]
        cell, visits = kind(self.width, name="cell"), batch["visits"]
        carry = (jnp.zeros((len(visits), self.width)),) * states
        for slot in range(visits.shape[1]):
            carry, state = cell(carry, visits[:, slot])
            # Absent slots all come first, so the state stays zero until the first visit.
            carry = tuple(each * batch["present"][:, slot, None] for each in carry)
        return Head(self.width, self.shortcut, name="head")(batch, state, state[:, None])
