from functools import partial

import jax
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import log_softmax
from sklearn.utils import compute_sample_weight

from neurojax.objectives import invariance

weigh = jax.jit(partial(invariance.cell_weights, n_classes=2, n_strata=3))
gaussian = jax.jit(jax.value_and_grad(invariance.gaussian_invariance, has_aux=True))


def test_weights_balance_the_cells_up_to_the_cap():
    rng = np.random.default_rng(0)
    labels, strata = rng.integers(-1, 2, 40), rng.choice([-1, 0, 0, 0, 2], 40)
    known = labels >= 0
    expected = np.ones(40)
    expected[known] = compute_sample_weight("balanced", (10 * labels + strata)[known])
    assert expected.max() > 1.2
    for cap in (1.2, 100.0):
        np.testing.assert_allclose(weigh(labels, strata, cap=cap), expected.clip(0, cap), 1e-6)


def test_reversal_keeps_the_value_and_flips_the_gradient():
    square = jax.value_and_grad(lambda x: invariance.reverse_gradient(x, 0.5) ** 2)
    assert jax.jit(square)(3.0) == (9.0, -3.0)


def test_the_adversary_uses_the_head_of_each_rows_class():
    logits = np.random.default_rng(0).normal(size=(4, 2, 3))
    labels, strata = np.array([0, 1, -1, 1]), np.array([2, 0, 1, -1])
    expected = -(log_softmax(logits[0, 0])[2] + log_softmax(logits[1, 1])[0]) / 2
    actual = jax.jit(invariance.adversary_loss)(logits, labels, strata)
    assert actual == pytest.approx(expected, 1e-5)


def mean_cell_kl(codes, labels, strata, age_weights, scored, prior_rows, ridge):
    """The textbook KL between weighted fits to raw rows."""

    def fit(weights):
        return np.average(codes, 0, weights), np.cov(codes.T, aweights=weights, bias=True)

    def kl(row):
        in_class = age_weights * (labels == labels[row]) * (strata >= 0)
        in_cell = in_class * (strata == strata[row]) + prior_rows * in_class / in_class.sum()
        (m0, s0), (m1, s1) = fit(in_cell), fit(in_class)
        s0, s1 = (s + ridge * np.diag(s1).mean() * np.eye(3) for s in (s0, s1))
        quadratic = np.trace(np.linalg.solve(s1, s0)) + (m1 - m0) @ np.linalg.solve(s1, m1 - m0)
        return 0.5 * (quadratic - 3 + np.log(np.linalg.det(s1) / np.linalg.det(s0)))

    return np.mean([kl(row) for row in scored if min(labels[row], strata[row]) >= 0])


@pytest.mark.parametrize(("prior_rows", "ridge"), [(8.0, 0.05), (0.0, 0.2)])
def test_gaussian_invariance_over_two_batches_matches_the_textbook(prior_rows, ridge):
    rng = np.random.default_rng(0)
    labels, strata = rng.integers(-1, 2, 48), rng.integers(-1, 3, 48)
    codes = rng.normal(size=(48, 3)) + 0.5 * strata[:, None]
    moments, options = invariance.init_moments(2, 5, 3), {"prior_rows": prior_rows, "ridge": ridge}
    for rows in (slice(24), slice(24, 48)):
        (value, moments), gradient = gaussian(
            codes[rows], labels[rows], strata[rows], moments, decay=0.6, **options
        )

    def expected(batch):
        both = np.r_[codes[:24], batch.reshape(24, 3)]
        return mean_cell_kl(both, labels, strata, np.repeat([0.6, 1], 24), range(24, 48), **options)

    batch = codes[24:].ravel()
    assert value == pytest.approx(expected(batch), 2e-3)
    np.testing.assert_allclose(gradient.ravel(), approx_fprime(batch, expected), atol=2e-4)
    assert np.abs(gradient).max() > 2e-3
