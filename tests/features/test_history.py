import numpy as np
import pytest
from scipy import stats

from neurojax.features.history import Past, encode
from neurojax.features.warp import find_grid, fit_warp, unwarp, warp

nan = np.nan
IDENTITY = np.array([[0.0, 1.0], [0.0, 1.0]])


def test_warp_makes_a_skewed_measure_normal_and_is_undone_beyond_the_data():
    values = np.random.default_rng(0).lognormal(10, 0.6, 4000)
    knots = fit_warp(values)
    assert stats.kstest(warp(knots, values), "norm").statistic < 0.02
    wide = np.array([0.0, 2e4, 1e7, nan])
    np.testing.assert_allclose(unwarp(knots, warp(knots, wide)), wide, atol=1e-6)
    assert find_grid(values) == (0, 0, np.inf)


@pytest.mark.parametrize("values", [[], [nan], [3.0, 3.0], [0.0] * 999 + [1.0]])
def test_a_blank_or_nearly_constant_column_still_has_an_increasing_warp(values):
    assert (np.diff(warp(fit_warp(np.array(values)), np.array([-1.0, 0.5, 9.0]))) > 0).all()


def history(lag, label, measures):
    rows = [np.array([each], float) for each in (lag, label)]
    return Past(*rows, 70 - rows[0], 0 * rows[0], np.array([measures], float), np.ones(1))


def test_gaps_are_filled_from_earlier_visits_and_never_from_later_ones():
    past = history([4, 2, 0], [0, 1, nan], [[1, nan, nan], [nan, nan, nan], [nan, 2, nan]])
    arrays = encode(past, [IDENTITY] * 3, classes=2, window=4)
    np.testing.assert_array_equal(arrays["present"], [[0, 1, 1, 1]])
    np.testing.assert_array_equal(arrays["visits"][0, 1:, :2], [[1, 0], [1, 0], [1, 2]])
    np.testing.assert_array_equal(arrays["visits"][0, 1:, 3:5], [[0, 1], [1, 1], [1, 0]])
    np.testing.assert_array_equal(arrays["last"], [[1, 2, nan]])
    np.testing.assert_array_equal(arrays["state"], [[0, 1, 0]])
    assert np.isfinite(arrays["summary"]).all()


def test_padding_for_longer_histories_changes_nothing():
    alone = encode(history([2, 0], [0, 0], [[1], [-1]]), [IDENTITY], 2, 3)
    padded = history([nan, nan, 2, 0], [nan, nan, 0, 0], [[nan], [nan], [1], [-1]])
    for name, array in encode(padded, [IDENTITY], 2, 3).items():
        np.testing.assert_array_equal(array, alone[name])
