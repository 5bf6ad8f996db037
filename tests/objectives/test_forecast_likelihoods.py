import jax
import numpy as np
from scipy import optimize, stats

from neurojax.features.warp import cells, find_grid, fit_warp
from neurojax.objectives import forecast as f

log_mass = jax.jit(f.logistic_log_mass)


def test_cell_mass_matches_scipy_even_when_narrow_or_far_away():
    lower = np.array([-np.inf, -1.0, 0.5, 2.0, -40.0, -np.inf])
    upper = np.array([0.3, 0.2, 0.51, np.inf, -39.0, np.inf])
    expected = np.log(np.diff(stats.logistic(0.4, 0.7).cdf([lower, upper]), axis=0)[0])
    np.testing.assert_allclose(log_mass(lower, upper, 0.4, 0.7), expected, rtol=1e-5, atol=1e-6)
    slopes = jax.jit(jax.grad(lambda p: log_mass(lower, upper, *p).sum()))((0.4, 0.7))
    assert np.isfinite(slopes).all()


def test_a_bounded_skewed_score_has_all_its_mass_on_possible_values():
    mmse = (30 - np.random.default_rng(0).gamma(1.2, 4, 3000)).round().clip(0, 30)
    grid = find_grid(mmse)
    assert grid == (1, 0, 30)
    lower, upper = cells(fit_warp(mmse), grid, np.arange(31.0))
    for location in (-6.0, 0.0, 6.0):
        np.testing.assert_allclose(np.exp(log_mass(lower, upper, location, 0.5)).sum(), 1, 1e-5)


def test_mixture_quantiles_invert_the_mixture():
    rng, levels = np.random.default_rng(0), np.array([0.05, 0.5, 0.9])
    location, scale = rng.normal(0, 2, (5, 7)), rng.uniform(0.3, 1, (5, 7))
    quantiles = np.asarray(jax.jit(f.mixture_quantiles)(levels, location, scale))
    reached = stats.logistic(location, scale).cdf(quantiles[:, None]).mean(axis=1)
    np.testing.assert_allclose(reached, levels[:, None].repeat(7, 1), atol=2e-4)


def test_risk_is_one_less_the_product_of_surviving_each_bin():
    hazards, edges = np.array([0.1, 0.2, 0.05, 0.3, 0.5]), np.array(f.HAZARD_EDGES)
    log_rates = np.log(np.append(-np.log1p(-hazards) / np.diff(edges), 1.0))
    risk = 1 - np.exp(-jax.jit(f.cumulative_hazard)(log_rates, edges[1:]))
    np.testing.assert_allclose(risk, 1 - np.cumprod(1 - hazards), rtol=1e-5)


def test_the_true_rate_is_recovered_despite_sparse_visits_and_heavy_drop_out():
    rng = np.random.default_rng(0)
    onset, last_visit = rng.exponential(1 / 0.2, 20_000), 2.5 * rng.integers(0, 3, 20_000)
    seen = onset <= last_visit
    free_until = np.where(seen, onset // 2.5 * 2.5, last_visit)
    converted_by = np.where(seen, free_until + 2.5, np.inf)
    bins = np.ones(len(f.HAZARD_EDGES))
    loss = jax.jit(
        lambda r: -f.conversion_log_likelihood(r * bins, free_until, converted_by).mean()
    )
    best = optimize.minimize_scalar(lambda r: float(loss(r)), bounds=(-4, 1))
    np.testing.assert_allclose(np.exp(best.x), 0.2, rtol=0.04)
