"""Networks that turn slices into feature maps. Each has its published size, and a small one.

`watch` marks the map that Grad-CAM explains: the last one at a sixteenth of the slice's size.
"""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp

from neurojax.models.planes import Conv, Maps, Stem

Watch = Callable[[Maps], Maps]


class Plain(nn.Module):
    """Five 3 x 3 convolutions, each of which halves the map."""

    full: bool

    @nn.compact
    def __call__(self, x: Maps, watch: Watch) -> Maps:
        *widths, last = (32, 64, 128, 256, 512) if self.full else (8, 16, 32, 64, 128)
        for width in widths:
            x = Conv(width, 3, 2)(x)
        return Conv(last, 3, 2)(watch(x))


class ShuffleNet(nn.Module):
    """ShuffleNet V2 (Ma et al. 2018) at 1x, or when small at 0.5x."""

    full: bool

    @nn.compact
    def __call__(self, x: Maps, watch: Watch) -> Maps:
        x = Stem(24, 3)(x)
        for stage, units in enumerate((4, 8, 4)):
            half = (58 if self.full else 24) * 2**stage
            kept = Conv(half)(Conv(0, 3, 2, None)(x))
            for unit in range(units):
                if unit:
                    kept, x = jnp.split(x, 2)
                x = Conv(half)(Conv(0, 3, 1 if unit else 2, None)(Conv(half)(x)))
                x = jnp.stack([kept, x], axis=1).reshape(-1, *x.shape[1:])  # the shuffle
            x = watch(x) if stage == 1 else x
        return Conv(1024)(x)


class ResNet50(nn.Module):
    """ResNet-50 (He et al. 2016), or when small all 50 layers at an eighth of the width."""

    full: bool

    @nn.compact
    def __call__(self, x: Maps, watch: Watch) -> Maps:
        base = 64 if self.full else 8
        x = Stem(base, 7)(x)
        for stage, blocks in enumerate((3, 4, 6, 3)):
            width = base * 2**stage
            for block in range(blocks):
                stride = 2 if stage and not block else 1
                change = Conv(width, 3, stride)(Conv(width)(x))
                change = Conv(4 * width, activation=None, gain=0.0)(change)
                x = nn.relu(change + (x if block else Conv(4 * width, 1, stride, None)(x)))
            x = watch(x) if stage == 2 else x
        return x


class EfficientNet(nn.Module):
    """EfficientNet-B0 (Tan and Le 2019), or when small a quarter as wide with one block a stage."""

    full: bool

    @nn.compact
    def __call__(self, x: Maps, watch: Watch) -> Maps:
        stages = (  # expansion, window, stride, channels, blocks
            (1, 3, 1, 16, 1), (6, 3, 2, 24, 2), (6, 5, 2, 40, 2), (6, 3, 2, 80, 3),
            (6, 5, 1, 112, 3), (6, 5, 2, 192, 4), (6, 3, 1, 320, 1),
        )  # fmt: skip
        thinner = 1 if self.full else 4
        x = Conv(32 // thinner, 3, 2, nn.silu)(x)
        for stage, (expansion, size, stride, channels, blocks) in enumerate(stages):
            for block in range(blocks if self.full else 1):
                y = Conv(expansion * len(x), activation=nn.silu)(x) if expansion > 1 else x
                y = Conv(0, size, 1 if block else stride, nn.silu)(y)
                squeezed = nn.silu(nn.Dense(max(1, len(x) // 4))(y.mean((1, 2)).T))
                y *= nn.sigmoid(nn.Dense(len(y))(squeezed)).T[:, None, None].astype(y.dtype)
                y = Conv(channels // thinner, activation=None)(y)
                x = x + y if block else y
            x = watch(x) if stage == 4 else x
        return Conv(1280 // thinner, activation=nn.silu)(x)


class VisionTransformer(nn.Module):
    """ViT-B/16 (Dosovitskiy et al. 2021) with no class token, or when small 4 layers of 64."""

    full: bool

    @nn.compact
    def __call__(self, x: Maps, watch: Watch) -> Maps:
        width, layers, heads = (768, 12, 12) if self.full else (64, 4, 2)
        side, n, dtype = x.shape[1] // 16, x.shape[-1], x.dtype

        def as_maps(tokens: Maps) -> Maps:
            return tokens.T.reshape(width, side, side, n)

        x = x.reshape(-1, side, 16, side, 16, n).transpose(5, 1, 3, 0, 2, 4).reshape(n, side**2, -1)
        x = nn.Dense(width, dtype=dtype)(x)
        x += self.param("positions", nn.initializers.normal(0.02), x.shape[1:]).astype(dtype)
        for layer in range(layers):
            if layer == layers - 1:
                x = watch(as_maps(x)).reshape(width, -1, n).T
            x += nn.MultiHeadDotProductAttention(heads, dtype)(nn.LayerNorm(dtype=dtype)(x))
            hidden = nn.gelu(nn.Dense(4 * width, dtype=dtype)(nn.LayerNorm(dtype=dtype)(x)))
            x += nn.Dense(width, dtype=dtype)(hidden)
        return as_maps(nn.LayerNorm(dtype=dtype)(x))


BACKBONES = {
    "shufflenet": ShuffleNet,
    "plain": Plain,
    "resnet50": ResNet50,
    "efficientnet": EfficientNet,
    "vit": VisionTransformer,
    "cnn_lstm": Plain,
}
