import jax
import numpy as np
import optax
import pytest
from scipy import integrate, stats

from neurojax.objectives import elbo


def test_reconstruction_error_ignores_image_size_and_padding():
    error = jax.jit(elbo.reconstruction_error)
    images = np.zeros((2, 4, 6), np.float32)
    decoded = images + np.array([1.0, 3.0])[:, None, None]
    assert error(decoded, images) == error(decoded[:, :2, 0], images[:, :2, 0]) == 5
    decoded[:, :, 4:] = 100
    mask, weights = np.arange(6) < 4, np.array([3.0, 1.0])
    assert error(decoded, images, mask=mask, weights=weights) == pytest.approx((3 * 1 + 9) / 4)


def test_reconstruction_error_takes_a_mask_for_each_row():
    decoded, mask = np.array([[1.0, 9.0], [2.0, 4.0]]), np.array([[1, 0], [1, 1]])
    actual = jax.jit(elbo.reconstruction_error)(decoded, np.zeros((2, 2)), mask=mask)
    assert actual == pytest.approx((1 + 10) / 2)


def test_mismatched_shapes_are_refused_rather_than_broadcast():
    with pytest.raises(ValueError, match=r"\(3, 1\) and \(3,\)"):
        jax.eval_shape(elbo.age_error, np.zeros((3, 1)), np.zeros(3))


def test_kl_matches_numerical_integration():
    mean, deviation = np.array([[0.5, -2.0]]), np.array([[0.3, 1.7]])
    z = np.linspace(-20, 20, 8001)[:, None]
    log_q = stats.norm.logpdf(z, mean, deviation)
    expected = integrate.trapezoid(np.exp(log_q) * (log_q - stats.norm.logpdf(z)), z, axis=0).sum()
    assert jax.jit(elbo.gaussian_kl)(mean, 2 * np.log(deviation)) == pytest.approx(expected, 1e-5)


def test_cross_entropy_matches_optax_on_the_labelled_rows():
    logits = np.random.default_rng(0).normal(size=(5, 3))
    labels, weights = np.array([0, 2, 1, 2, -1]), np.array([1.0, 2.0, 3.0, 4.0, 5.0])
    targets = optax.smooth_labels(np.eye(3)[labels[:4]], 0.1)
    nats = jax.jit(optax.softmax_cross_entropy)(logits[:4], targets)
    actual = jax.jit(elbo.cross_entropy)(logits, labels, weights=weights)
    assert actual == pytest.approx(np.average(nats, weights=weights[:4]), 1e-5)


def test_an_unknown_age_adds_no_error_and_no_gradient():
    predicted, age = np.array([1.0, 5.0, 0.0]), np.array([0.0, np.nan, 3.0])
    value, gradient = jax.jit(jax.value_and_grad(elbo.age_error))(predicted, age)
    assert value == 5
    np.testing.assert_allclose(gradient, [1, 0, -3])
