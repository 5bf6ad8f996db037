import jax
import numpy as np
import pytest
from scipy import stats

from neurojax.objectives.trajectory import trajectory_prior, trajectory_smoothness

# Person 7's visits are rows 2, 4 and 0. The rest are alone, untimed or of unknown people.
PEOPLE = np.array([7, 3, 7, 7, 7, -1, -1])
YEARS = np.array([4.0, 0.5, 0.0, np.nan, 1.0, 0.0, 1.0])
CODES = np.random.default_rng(0).normal(size=(7, 2))


def test_smoothness_joins_consecutive_visits_in_any_row_order():
    steps = np.sum((CODES[[4, 0]] - CODES[[2, 4]]) ** 2, 1)
    expected = np.mean(np.exp(-0.3 * np.array([1, 3])) * steps)
    actual = jax.jit(trajectory_smoothness)(CODES, PEOPLE, YEARS, rate=0.3)
    assert actual == pytest.approx(expected, 1e-5)


def test_prior_is_the_gaussian_process_density_given_the_first_visit():
    times, codes = YEARS[[2, 4, 0]], CODES[[2, 4, 0]]
    process = stats.multivariate_normal(cov=np.exp(-abs(times[:, None] - times) / 5))
    expected = -(process.logpdf(codes.T).sum() - stats.norm.logpdf(codes[0]).sum()) / 2
    actual = jax.jit(trajectory_prior)(CODES, PEOPLE, YEARS, length_years=5.0)
    assert actual == pytest.approx(expected, 1e-5)
