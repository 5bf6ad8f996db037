from itertools import combinations

import jax
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist, pdist

from neurojax.objectives.counterfactual import counterfactual_match, counterfactual_shift
from neurojax.objectives.mmd import Bank, init_bank, stratum_mmd
from neurojax.objectives.rows import masked_median

N = 16
PEOPLE, NO_LABEL, NO_BANK = np.arange(N), np.zeros(N, int), init_bank(0, 2)
mmd_and_gradient = jax.jit(jax.value_and_grad(stratum_mmd, has_aux=True))


def mmd(*args):
    return float(mmd_and_gradient(*args)[0][0])


def median_square(groups):
    squares = np.concatenate([pdist(group, "sqeuclidean") for group in groups])
    return np.quantile(squares, 0.5, method="lower")


def two_sample_mmd(x, y, bandwidth):
    within = sum(np.exp(-pdist(z, "sqeuclidean") / bandwidth).mean() for z in (x, y))
    return within - 2 * np.exp(-cdist(x, y, "sqeuclidean") / bandwidth).mean()


@pytest.mark.parametrize("seed", range(5))
def test_masked_median_is_exact(seed):
    rng = np.random.default_rng(seed)
    values, keep = rng.lognormal(0, 9, (5, 7)).astype("f4"), rng.random((5, 7)) < 0.6
    assert jax.jit(masked_median)(values, keep) == np.quantile(values[keep], 0.5, method="lower")


@pytest.mark.parametrize("seed", range(5))
def test_value_and_gradient_match_a_loop_over_pairs_of_cells(seed):
    rng = np.random.default_rng(seed)
    labels = np.array([0] * 8 + [1] * 7 + [-1])
    strata = np.array([0, 0, 0, 1, 1, 2, 2, 3, 0, 0, 1, 1, 1, -1, -1, 0])
    codes = 50 + rng.normal(size=(N, 2)) + strata[:, None]
    classes = [[[0, 1, 2], [3, 4], [5, 6]], [[8, 9], [10, 11, 12]]]
    pairs = [pair for cells in classes for pair in combinations(cells, 2)]
    bandwidth = median_square([codes[:7], codes[8:13]])

    def expected(flat):
        z = flat.reshape(N, 2)
        values = [two_sample_mmd(z[s], z[t], bandwidth) for s, t in pairs]
        return np.average(values, weights=[len(s) * len(t) for s, t in pairs])

    (value, _), gradient = mmd_and_gradient(codes, labels, strata, PEOPLE, NO_BANK)
    assert value == pytest.approx(expected(codes.ravel()), abs=1e-5)
    np.testing.assert_allclose(gradient.ravel(), approx_fprime(codes.ravel(), expected), atol=1e-5)


def test_cells_of_four_from_one_distribution_average_zero():
    batches = np.random.default_rng(0).normal(size=(400, N, 2))
    values = [mmd(codes, NO_LABEL, PEOPLE % 4, PEOPLE, NO_BANK) for codes in batches]
    assert abs(np.mean(values)) < 0.01
    assert min(values) < 0


def test_case_mix_alone_troubles_the_marginal_form_only():
    strata, labels = PEOPLE // 8, np.array([0] * 6 + [1] * 2 + [0] * 2 + [1] * 6)
    codes = np.stack([labels, labels], 1).astype(float)
    assert mmd(codes, labels, strata, PEOPLE, NO_BANK) == pytest.approx(0, abs=1e-6)
    assert mmd(codes, NO_LABEL, strata, PEOPLE, NO_BANK) > 0.1


def test_the_bank_sees_a_shift_between_sites_that_outnumber_the_batch():
    """People recur in the bank, which must not pass for a site effect."""
    rng = np.random.default_rng(0)
    codes, sites = rng.normal(size=(96, 2)), np.arange(96) % N

    def mean_mmd(codes):
        bank, values = init_bank(128, 2), []
        for _ in range(60):
            people = N * rng.integers(6, size=N) + PEOPLE  # one row a site
            (value, bank), _ = mmd_and_gradient(
                codes[people], NO_LABEL, sites[people], people, bank
            )
            values.append(value)
        assert values[0] == 0
        np.testing.assert_array_equal(bank.people[:N], people)
        return np.mean(values[10:])

    assert abs(mean_mmd(codes)) < 0.04
    assert mean_mmd(codes + 3 * rng.normal(size=(N, 2))[sites]) > 0.5


def test_a_bank_with_the_batchs_mix_gives_the_closed_form_for_point_masses():
    strata = np.arange(128) % 2
    codes = np.stack([strata, 0 * strata], 1) * 3.0
    bank = Bank(codes, 0 * strata, strata, N + np.arange(128))
    value = mmd(codes[:N], NO_LABEL, strata[:N], PEOPLE, bank)
    assert value == pytest.approx(2 - 2 * np.exp(-1), 1e-5)  # the median is the gap


def test_shift_carries_the_control_mean_to_the_patient_mean():
    means = np.array([[1.0, 2.0], [0.0, 0.0], [5.0, -1.0]])
    np.testing.assert_allclose(counterfactual_shift(means[:1], means), means[2:])
    np.testing.assert_allclose(counterfactual_shift(means[2:], means, source=2, target=1), 0)


def test_match_compares_generated_controls_with_real_patients():
    generated, images = np.random.default_rng(0).normal(size=(2, 9, 2, 3))
    labels = np.array([0, 0, 0, 2, 2, 2, 2, 1, -1])
    x, y = generated[:3].reshape(3, -1), images[3:7].reshape(4, -1)
    actual = jax.jit(counterfactual_match)(generated, images, labels, PEOPLE[:9], target=2)
    assert actual == pytest.approx(two_sample_mmd(x, y, median_square([np.r_[x, y]])), abs=1e-5)
