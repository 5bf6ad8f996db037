"""Classifiers of slices: the screener's two MLPs, and a backbone with its head and Grad-CAM."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from neurojax.models.backbones import BACKBONES
from neurojax.models.planes import Maps, batch_last

Slices = Float[Array, "n x y"]
Logits = Float[Array, "n classes"]


class TwoStage(nn.Module):
    """log P(control), then log P(patient) + log P(class | patient). The stages share nothing."""

    classes: int
    detection: Sequence[int]
    severity: Sequence[int]
    dropout: float = 0.0

    @nn.compact
    def __call__(self, inputs: Float[Array, "n inputs"]) -> Logits:
        def mlp(widths: Sequence[int], outputs: int) -> Array:
            x = inputs
            for width in widths:
                x = nn.relu(nn.Dense(width)(x))
                x = nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))(x)
            return nn.Dense(outputs, kernel_init=nn.initializers.zeros)(x)

        patient = mlp(self.detection, 1)
        severity = nn.log_softmax(mlp(self.severity, self.classes - 1))
        return jnp.hstack([nn.log_sigmoid(-patient), nn.log_sigmoid(patient) + severity])


class SliceNet(nn.Module):
    """Logits for each slice. In `cnn_lstm`, each `sequence` of them is read both ways."""

    backbone: str
    full: bool
    classes: int
    sequence: int = 1
    dtype: str = "float32"

    @nn.compact
    def __call__(self, slices: Slices, nudge: Maps | float = 0.0) -> tuple[Logits, Maps]:
        """Also gives the watched map less its mean. `nudge` is added to it, for a gradient."""
        watched = []

        def watch(maps: Maps) -> Maps:
            usual = self.variable("moments", "watched", jnp.zeros, (*maps.shape[:3], 1))
            if self.is_mutable_collection("moments"):
                usual.value = jnp.float32(maps).mean(-1, keepdims=True)
            watched.append(maps - usual.value)
            return maps + nudge

        x = batch_last(slices).astype(self.dtype)
        features = jnp.float32(BACKBONES[self.backbone](self.full)(x, watch)).mean((1, 2)).T
        if self.backbone == "cnn_lstm":
            width = features.shape[1] // 2
            forwards, backwards = (nn.RNN(nn.OptimizedLSTMCell(width)) for _ in range(2))
            read = nn.Bidirectional(forwards, backwards)(
                features.reshape(-1, self.sequence, 2 * width)
            )
            features = jnp.asarray(read).reshape(features.shape)
        # Adam moves every weight alike, so a wide layer's logits would jump at each step.
        features = (features - features.mean(1, keepdims=True)) * 8 / features.shape[1] ** 0.5
        return nn.Dense(self.classes, kernel_init=nn.initializers.zeros)(features), watched[0]


def grad_cam(net: SliceNet, variables: PyTree, slices: Slices) -> Slices:
    """What raises the log odds of any class against the first (Selvaraju et al. 2017).

    Maps count from their training mean, so that missing tissue shows and shared anatomy does not.
    """

    def odds(nudge: Maps) -> tuple[Array, PyTree]:
        logits, maps = net.apply(variables, slices, nudge)
        return (nn.logsumexp(logits[:, 1:], axis=1) - logits[:, 0]).sum(), maps

    shape = jax.eval_shape(net.apply, variables, slices)[1]
    gradient, maps = jax.grad(odds, has_aux=True)(jnp.zeros_like(shape))
    cam = nn.relu(jnp.einsum("cn,cxyn->nxy", gradient.mean((1, 2)), maps))
    # A strided window is centred on the first pixel of its cell, and a patch on the middle.
    shift = 0 if net.backbone == "vit" else slices.shape[1] // cam.shape[1] // 2
    cam = jax.image.resize(cam, slices.shape, "linear")[:, shift:, shift:]
    return jnp.pad(cam, ((0, 0), (0, shift), (0, shift)), "edge")
