import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from neurojax.training.ridge import FOCUSED, PLAIN, fit_link, fit_ridge, linked, ridge_path


@pytest.mark.parametrize("shape", [(40, 7), (15, 60)])
def test_the_path_equals_scikit_learns_weighted_ridge(shape):
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=shape), rng.normal(size=(shape[0], 2)), rng.random(shape[0])
    weights /= weights.mean()
    unit = np.mean(weights * np.sum(x**2, axis=1))
    for penalty, slopes in zip(
        [0.1, 3], ridge_path(x, y, weights, np.array([0.1, 3])), strict=True
    ):
        expected = Ridge(penalty * unit, fit_intercept=False).fit(x, y, weights).coef_.T
        np.testing.assert_allclose(slopes, expected, atol=1e-9)


def sample(seed, effect):
    y = np.arange(200) % 2
    x = np.random.default_rng(seed).normal(size=(200, 3000)).astype(np.float32)
    x[:, :5] += effect * y[:, None]
    return x, y


def fit(x, y, powers):
    return fit_ridge(x, np.float64(y[:, None]), np.ones(200), np.arange(200) // 2 % 5, powers)


def test_focus_finds_a_few_inputs_that_plain_ridge_drowns():
    new, truth = sample(1, 0.8)
    plain, focused = (
        roc_auc_score(truth, new @ fit(*sample(0, 0.8), powers).slopes)
        for powers in (PLAIN, FOCUSED)
    )
    assert focused > 0.8 and focused > plain + 0.1


def test_held_out_scores_of_noise_are_at_chance_though_the_fit_is_perfect():
    x, y = sample(0, 0.0)
    ridge = fit(x, y, FOCUSED)
    assert roc_auc_score(y, x @ ridge.slopes) > 0.95
    assert abs(roc_auc_score(y, ridge.held_out) - 0.5) < 0.12


def test_a_link_follows_a_bend_and_never_falls():
    scores = np.random.default_rng(0).uniform(-1, 1, 2000)
    grid = np.linspace(-1, 1, 9)[:, None]
    bent = linked(fit_link(scores, np.maximum(scores, 0.2)), grid)
    np.testing.assert_allclose(bent, np.maximum(grid, 0.2), atol=0.03)
    assert (np.diff(linked(fit_link(scores, scores**2), grid), axis=0) >= 0).all()
