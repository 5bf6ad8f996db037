"""Layers for pictures laid out as [channels, x, y, batch].

With the batch last, a shifted copy is contiguous however small the map, and every convolution
is a matrix product. On a CPU, XLA runs these several times faster than its own convolutions.
"""

from collections.abc import Callable
from itertools import product

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float

Maps = Float[Array, "channels x y n"]
Vector = Float[Array, " channels"]
HE = nn.initializers.variance_scaling(2.0, "fan_in", "normal", in_axis=1, out_axis=0)
SMALL_MAP = 64  # pixels


def patches(x: Maps, size: int, stride: int) -> Maps:
    """What each window sees, as channels, with zeros beyond the edges."""
    along_x = _shifts(x, 1, size, stride)
    return jnp.concatenate([copy for one in along_x for copy in _shifts(one, 2, size, stride)])


def batch_last(slices: Float[Array, "n x y"]) -> Maps:
    if jax.device_count() == 1:  # or XLA folds the move into augmentation's gather, at 5x the cost
        slices = with_layout_constraint(slices, Layout((0, 1, 2)))
    return jnp.moveaxis(slices, 0, -1)[None]


def mix(weights: Float[Array, "out channels"], x: Maps) -> Maps:
    return _product(weights.astype(x.dtype), x, 1)


def depthwise(kernel: Float[Array, "channels size size"], x: Maps, stride: int) -> Maps:
    """Each channel's own convolution, as a product with a banded matrix.

    The zeros in it cost less than the size² copies of the map that a gradient would keep.
    """
    channels, size, _ = kernel.shape
    along_x, along_y = (_bands(length, size, stride) for length in x.shape[1:3])
    kernel = kernel.astype(x.dtype)
    if x.shape[1] * x.shape[2] <= SMALL_MAP:
        bands = np.einsum("iab,jcd->ijacbd", along_x, along_y).reshape(size**2, -1)
        matrix = kernel.reshape(channels, -1) @ bands.astype(x.dtype)
        flat = x.reshape(channels, -1, x.shape[-1])
        flat = matrix.reshape(channels, -1, flat.shape[1]) @ flat
        return flat.reshape(channels, along_x.shape[1], along_y.shape[1], -1)
    matrix = jnp.einsum("cij,ivw->cvjw", kernel, along_x.astype(x.dtype))
    copies = jnp.concatenate(_shifts(x, 2, size, stride), axis=1)
    return _product(matrix.reshape(channels, -1, copies.shape[1]), copies, 2)


@jax.custom_vjp
def max_pool(x: Maps) -> Maps:
    """Over 3 x 3 windows at stride 2. Each pixel that ties for a maximum gets its gradient."""
    for axis in (1, 2):  # on a CPU, ten times as fast as `reduce_window`
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        even, odd = (jax.lax.index_in_dim(pairs, i, axis + 1, keepdims=False) for i in (0, 1))
        before = jnp.take(odd, np.arange(-1, odd.shape[axis] - 1).clip(0), axis, mode="clip")
        x = jnp.maximum(jnp.maximum(even, odd), before)
    return x


def _max_pool_forward(x: Maps) -> tuple[Maps, tuple[Maps, Maps]]:
    pooled = max_pool(x)
    return pooled, (x, pooled)


def _max_pool_backward(kept: tuple[Maps, Maps], gradient: Maps) -> tuple[Maps]:
    """Each pixel gathers from its windows. An odd one lies in its own and in the next."""
    x, pooled = kept
    channels, width, height, n = pooled.shape
    pairs, odd = x.reshape(channels, width, 2, height, 2, n), np.arange(2)
    total = jnp.zeros_like(pairs)
    for i, j in product((0, 1), repeat=2):
        top, share = (
            jnp.pad(maps[:, i:, j:], ((0, 0), (0, i), (0, j), (0, 0)))[:, :, None, :, None]
            for maps in (pooled, gradient)
        )
        inside = (odd >= i)[:, None, None, None] & (odd >= j)[:, None]
        total += jnp.where(inside & (pairs == top), share, 0)
    return (total.reshape(x.shape),)


max_pool.defvjp(_max_pool_forward, _max_pool_backward)


class Norm(nn.Module):
    """Batch normalisation's scale and shift. It measures if `moments` is mutable."""

    channels: int
    gain: float = 1.0

    @nn.compact
    def __call__(self, measure: Callable[[], tuple[Vector, Vector]]) -> tuple[Vector, Vector]:
        scale = self.param("scale", nn.initializers.constant(self.gain), (self.channels,))
        # Most ReLUs start open, so that a deep network starts nearly linear.
        bias = self.param("bias", nn.initializers.constant(self.gain / 2), (self.channels,))
        moments = self.variable("moments", "powers", jnp.ones, (2, self.channels))
        if self.is_mutable_collection("moments"):
            mean, square = measure()
            moments.value = jnp.stack([mean, square])
        else:
            mean, square = moments.value
        scale *= jax.lax.rsqrt(jnp.maximum(square - mean**2, 0) + 1e-5)
        return scale, bias - mean * scale


class Conv(nn.Module):
    """A convolution, batch normalisation and an activation. `channels=0` makes it depthwise."""

    channels: int
    size: int = 1
    stride: int = 1
    activation: Callable[[Array], Array] | None = nn.relu
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        if self.channels:
            x = patches(x, self.size, self.stride)
            x = mix(self.param("kernel", HE, (self.channels, len(x))), x)
        else:
            x = depthwise(self.param("kernel", _blur, len(x), self.size), x, self.stride)
        wide = jnp.float32(x)
        scale, bias = Norm(len(x), self.gain)(lambda: (_mean(wide), _mean(wide * wide)))
        x = x * _by_channel(scale, x) + _by_channel(bias, x)
        return self.activation(x) if self.activation else x


class Stem(nn.Module):
    """`max_pool` of a `Conv` at stride 2, with few passes over the network's largest map.

    The map's moments follow from those of the patches, so the scale goes into the kernel, and
    the shift and the ReLU wait until after pooling.
    """

    channels: int
    size: int

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        x = patches(x, self.size, 2)
        kernel = self.param("kernel", HE, (self.channels, len(x)))

        def measure() -> tuple[Vector, Vector]:
            flat = jnp.float32(x).reshape(len(x), -1)
            products = flat @ flat.T / flat.shape[1]
            return kernel @ flat.mean(1), (kernel @ products * kernel).sum(1)

        scale, bias = Norm(self.channels)(measure)
        return nn.relu(max_pool(mix(kernel * scale[:, None], x)) + _by_channel(bias, x))


def _blur(key: Array, channels: int, size: int) -> Float[Array, "channels size size"]:
    """Near a blur, since a stack of random filters scrambles what a short training could learn."""
    bell = np.exp(-1.5 * (np.arange(size) - size // 2) ** 2)
    return np.float32(np.outer(bell, bell)) + jax.random.uniform(
        key, (channels, size, size), minval=-0.1, maxval=0.1
    )


def _shifts(x: Maps, axis: int, size: int, stride: int) -> list[Maps]:
    padded = jnp.pad(x, [(size // 2,) * 2 if each == axis else (0, 0) for each in range(4)])
    return [jax.lax.slice_in_dim(padded, i, i + x.shape[axis], stride, axis) for i in range(size)]


def _bands(length: int, size: int, stride: int) -> Float[np.ndarray, "size outputs length"]:
    """For each place in the window, which input each output reads."""
    reads = np.arange(0, length, stride) + np.arange(size)[:, None] - size // 2
    return np.asarray(reads[..., None] == np.arange(length), np.float32)


def _product(matrix: Array, x: Maps, axes: int) -> Maps:
    """A matrix product with the last of the maps' first `axes` axes."""
    if jax.device_count() > 1:  # flattening is faster, but would gather a sharded batch
        return jnp.einsum("oc,cxyn->oxyn" if axes == 1 else "cvx,cxyn->cvyn", matrix, x)
    flat = matrix @ x.reshape(*x.shape[:axes], -1)
    return flat.reshape(*flat.shape[:-1], *x.shape[axes:])


def _mean(x: Maps) -> Vector:
    return x.mean((1, 2, 3))


def _by_channel(values: Vector, like: Maps) -> Maps:
    return values[:, None, None, None].astype(like.dtype)
