import jax
import numpy as np
import optax
import pytest

from neurojax.objectives.focal import dice_loss, focal_loss, ramped

LOGITS = np.random.default_rng(0).normal(size=(4, 5, 3)).astype(np.float32) * 2
TARGETS = np.random.default_rng(1).integers(3, size=(4, 5))


def test_focal_loss_is_cross_entropy_at_gamma_zero():
    expected = optax.softmax_cross_entropy_with_integer_labels(LOGITS, TARGETS).mean()
    np.testing.assert_allclose(jax.jit(focal_loss)(LOGITS, TARGETS, 0.0), expected, rtol=1e-5)


@pytest.mark.parametrize("gamma", [0.5, 2.0])
def test_focal_loss_of_two_classes_matches_optax(gamma):
    logits, targets = LOGITS[..., :2], TARGETS % 2
    expected = optax.sigmoid_focal_loss(logits[..., 1] - logits[..., 0], targets, gamma=gamma)
    actual = jax.jit(focal_loss)(logits, targets, gamma)
    np.testing.assert_allclose(actual, expected.mean(), rtol=1e-4)


@pytest.mark.parametrize("gamma", [0.0, 0.3, 2.0])
def test_the_gradient_is_finite_where_a_voxel_is_certain(gamma):
    certain = np.array([[200.0, 0.0], [0.0, 200.0]], np.float32)
    gradient = jax.jit(jax.grad(focal_loss))(certain, np.array([0, 0]), gamma)
    np.testing.assert_allclose(gradient, [[0, 0], [-0.5, 0.5]], atol=1e-6)


def test_gamma_rises_from_zero_and_then_holds():
    np.testing.assert_allclose(ramped(2.0, np.array([0, 25, 100, 900]), 100), [0, 0.5, 2, 2])


def test_dice_loss_of_hard_masks_is_one_less_their_dice():
    said, right = np.zeros((2, 3000), int)
    said[:1000], right[500:2000] = 1, 1
    loss = jax.jit(dice_loss)(50 * np.eye(2)[said], right)
    np.testing.assert_allclose(loss, 1 - 2 * 500 / 2500, atol=1e-3)
