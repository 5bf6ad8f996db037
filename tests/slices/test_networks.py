import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from neurojax.models import planes
from neurojax.models.slice_nets import SliceNet, TwoStage


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def convolve(kernel, x, stride, groups=1):
    edges, layout = [(kernel.shape[-1] // 2,) * 2] * 2, ("CHWN", "OIHW", "CHWN")
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, edges, None, None, layout, groups)


def assert_same_with_gradients(ours, reference, *arguments):
    def both(function):
        value, back = jax.vjp(function, *arguments)
        return value, back(normal(*value.shape))

    for got, expected in zip(
        *map(jax.tree.leaves, jax.jit(lambda: (both(ours), both(reference)))()), strict=True
    ):
        np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("side", "size", "stride"), [(4, 5, 1), (8, 3, 2), (12, 3, 1), (12, 5, 2)])
def test_depthwise_is_xlas_grouped_convolution(side, size, stride):
    assert_same_with_gradients(
        lambda kernel, x: planes.depthwise(kernel, x, stride),
        lambda kernel, x: convolve(kernel[:, None], x, stride, groups=3),
        normal(3, size, size),
        normal(3, side, side, 2),
    )


def test_the_products_for_several_devices_give_the_same(monkeypatch):
    def layers():
        x = planes.depthwise(normal(3, 3, 3), normal(3, 12, 12, 2), 2)
        return planes.mix(normal(5, 3), x)

    on_one = jax.jit(layers)()
    monkeypatch.setattr(jax, "device_count", lambda: 2)
    np.testing.assert_allclose(jax.jit(lambda: layers())(), on_one, atol=1e-4)


def test_the_stem_is_convolution_batch_norm_relu_and_pooling():
    x = normal(1, 16, 16, 3) + 1

    def ours(kernel, scale, bias):
        params = {"kernel": kernel.reshape(4, 9), "Norm_0": {"scale": scale, "bias": bias}}
        return planes.Stem(4, 3).apply({"params": params}, x, mutable="moments")[0]

    def reference(kernel, scale, bias):
        maps = jax.nn.standardize(convolve(kernel, x, 2), (1, 2, 3))
        maps = jax.nn.relu(maps * scale[:, None, None, None] + bias[:, None, None, None])
        edges = (0, 0), (1, 1), (1, 1), (0, 0)
        return jax.lax.reduce_window(maps, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), edges)

    scale = np.float32([1, -2, 0.5, -1])
    assert_same_with_gradients(ours, reference, normal(4, 1, 3, 3), scale, normal(4))


@pytest.mark.parametrize(
    ("backbone", "full", "published", "lacking"),
    [  # torchvision's counts, less the weights of two colour channels
        ("shufflenet", False, 1_366_792, 2 * 24 * 9),
        ("shufflenet", True, 2_278_604, 2 * 24 * 9),
        ("resnet50", True, 25_557_032, 2 * 64 * 49),
        ("efficientnet", True, 5_288_548, 2 * 32 * 9),
        ("vit", True, 86_567_656, 2 * 768 * 256 + 2 * 768),  # and a class token with its position
    ],
)
def test_backbones_have_their_published_sizes(backbone, full, published, lacking):
    net = SliceNet(backbone, full, 1000)
    (_, watched), variables = jax.eval_shape(
        net.init_with_output, jax.random.key(0), np.zeros((2, 224, 224))
    )
    count = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(variables["params"]))
    assert count == published - lacking
    assert watched.shape[1:] == (14, 14, 2)


def test_the_lstm_joins_a_scans_slices_and_no_others():
    net, x = SliceNet("cnn_lstm", False, 2, sequence=3), normal(6, 32, 32)
    shapes = jax.eval_shape(net.init, jax.random.key(0), x)
    variables = {
        "params": jax.tree.map(lambda leaf: 0.2 * normal(*leaf.shape), shapes["params"]),
        "moments": jax.tree.map(lambda leaf: np.full(leaf.shape, 0.1), shapes["moments"]),
    }
    apply, changed = jax.jit(net.apply), x * np.float32([1, -9, 1, 1, 1, 1])[:, None, None]
    moved = np.abs(apply(variables, x)[0] - apply(variables, changed)[0]).max(1) > 0
    assert moved.tolist() == [True] * 3 + [False] * 3


def test_severity_only_shares_out_the_probability_of_disease():
    net, x = TwoStage(4, (5,), (3,)), normal(7, 6)
    shapes = jax.eval_shape(net.init, jax.random.key(0), x)["params"]
    params = jax.tree.map(lambda leaf: normal(*leaf.shape), shapes)
    other = params | {"Dense_3": jax.tree.map(np.negative, params["Dense_3"])}
    before, after = (np.exp(jax.jit(net.apply)({"params": p}, x)) for p in (params, other))
    np.testing.assert_allclose(before.sum(1), 1, rtol=1e-5)
    np.testing.assert_array_equal(before[:, 0], after[:, 0])
    assert not np.allclose(before[:, 1:], after[:, 1:])
