"""Imaging-genetic attention fusion, then convolution over population graphs joined by attention."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from neurojax.models.fusion import Inputs, ModalityEncoder, Present

GRAPHS = ("imaging", "genetic", "clinical")
SOURCES = ("imaging", "genetic", "product")


class Nodes(NamedTuple):
    inputs: Inputs
    present: Present
    degrees: Float[Array, "*n graphs"]  # of A + I


class Answer(NamedTuple):
    evidence: Float[Array, "n classes"]
    source_attention: Float[Array, "n sources"]
    graph_attention: Float[Array, "n graphs"]


def propagate(
    own: Float[Array, "*n size"],
    neighbours: Float[Array, "*n k size"],
    edges: Float[Array, "*n k"],
    neighbour_degrees: Float[Array, "*n k"],
) -> Float[Array, "*n size"]:
    """Rows of D^-½ (A + I) D^-½ H, from each row's k edges."""
    degree = 1 + edges.sum(-1, keepdims=True)
    weights = edges / jnp.sqrt(degree * neighbour_degrees)
    return own / degree + jnp.einsum("...k,...ks->...s", weights, neighbours)


class Attention(nn.Module):
    """Weights over the tokens that are there: even at first, and all zero if there are none."""

    @nn.compact
    def __call__(
        self, tokens: Float[Array, "*n tokens size"], there: Bool[Array, "*n tokens"]
    ) -> Float[Array, "*n tokens"]:
        context = jnp.where(there[..., None], tokens, 0).reshape(*there.shape[:-1], -1)
        hidden = jnp.tanh(nn.Dense(tokens.shape[-1])(context))
        scores = nn.Dense(there.shape[-1], kernel_init=nn.initializers.zeros)(hidden)
        return nn.softmax(jnp.where(there, scores, -1e9)) * there


class GraphNet(nn.Module):
    """One convolution on each graph, so a row needs its own neighbours and nobody else."""

    graph_of: tuple[int, ...]  # each modality's place in GRAPHS
    classes: int
    width: int = 16
    size: int = 8

    def setup(self) -> None:
        zeros = nn.initializers.zeros
        self.encoder = ModalityEncoder(self.size, self.width)
        self.pair = self.param("pair", zeros, (self.size, self.size, self.size))
        self.over_sources, self.over_graphs = Attention(), Attention()
        self.convolve = self.param(
            "convolve", nn.initializers.lecun_normal(), (len(GRAPHS), self.size, self.width)
        )
        self.classify = nn.Dense(self.classes, kernel_init=zeros)

    def __call__(
        self, own: Nodes, neighbours: Nodes, edges: Float[Array, "n graphs k"], trust: float | Array
    ) -> Answer:
        """`neighbours` has the axes of `edges`."""
        features, source_attention, there = self.features(own, trust)
        degrees = jnp.einsum("ngkg->ngk", neighbours.degrees)
        mixed = propagate(features[:, None], self.features(neighbours, trust)[0], edges, degrees)
        views = jnp.tanh(jnp.einsum("ngs,gsw->ngw", mixed, self.convolve))
        graph_attention = self.over_graphs(views, there)
        joined = jnp.einsum("ng,ngw->nw", graph_attention, views)
        evidence = features[:, : self.classes] + trust * self.classify(joined)
        return Answer(evidence, source_attention, graph_attention)

    def features(self, nodes: Nodes, trust: float | Array) -> tuple[Array, Array, Array]:
        """H, the attention over SOURCES that made it, and which graphs each node is in."""
        member = jnp.eye(len(GRAPHS))[jnp.array(self.graph_of)] * nodes.present[..., None]
        codes = self.encoder(nodes.inputs[..., : self.classes], nodes.inputs, trust)
        imaging, genetic, clinical = jnp.einsum("...ms,...mg->g...s", codes, member)
        there = member.any(-2)
        outer = imaging[..., None] * genetic[..., None, :]
        product = outer.reshape(*outer.shape[:-2], -1) @ self.pair.reshape(-1, self.size)
        sources = jnp.stack([imaging, genetic, product], -2)
        has = there.at[..., 2].set(there[..., 0] & there[..., 1])
        attention = self.over_sources(sources, has)
        # Evidence adds, so even attention gives the sum and not the mean.
        fused = has.sum(-1, keepdims=True) * jnp.einsum("...t,...ts->...s", attention, sources)
        return fused + clinical, attention, there
