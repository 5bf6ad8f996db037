import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from neurojax.evaluation import attributions
from neurojax.evaluation.bootstrap import Bootstrap


def shapley_values(model, row, background, players):
    """By definition: each player's mean contribution over every order of arrival."""
    values, orders = np.zeros((len(players), 2)), list(itertools.permutations(range(len(players))))
    for order in orders:
        mixed = background.copy()
        for player in order:
            before = model(mixed).mean(axis=0)
            mixed[:, players[player]] = row[players[player]]
            values[player] += model(mixed).mean(axis=0) - before
    return values / len(orders)


@pytest.mark.parametrize("players", [[[0], [1], [2], [3]], [[0, 2], [1], [3]]])
def test_linear_shap_equals_shapley_values_by_brute_force(players):
    rng = np.random.default_rng(0)
    slopes, row = rng.normal(size=(4, 3)), rng.normal(size=4)
    background = rng.normal(size=(20, 4)) @ rng.normal(size=(4, 4)) + 1  # correlated inputs

    def log_odds(inputs):
        p = softmax(inputs @ slopes + [0.3, -1, 2], axis=1)
        return np.log(p[:, 1:] / p[:, :1])

    [values] = attributions.linear_shap(slopes, row[None], background.mean(axis=0))
    summed = [values[own].sum(axis=0) for own in players]
    np.testing.assert_allclose(summed, shapley_values(log_odds, row, background, players))


def test_rows_are_shuffled_only_within_their_stratum():
    strata = np.random.default_rng(0).choice(["a", "b", "c"], 200)
    order = attributions.shuffled_within(strata, np.random.default_rng(1))
    assert sorted(order) == list(range(200)) and (strata[order] == strata).all()
    assert np.mean(order != np.arange(200)) > 0.9


def test_permuting_the_only_signal_costs_all_auc_above_chance_and_noise_costs_none():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 2
    signal, noise = 10 * labels + rng.normal(size=400), rng.normal(size=400)

    def lost(score):
        def predict(order):
            return softmax(np.outer(score(order), [0, 1]), axis=1)

        bootstrap = Bootstrap(np.arange(400), 200, 0)
        return attributions.permutation_importance(predict, labels, np.zeros(400), bootstrap, 0)

    of_signal = lost(lambda order: signal[order] + noise)
    assert of_signal["value"] == pytest.approx(0.5, abs=0.02)
    assert 0.4 < of_signal["low"] < of_signal["value"] < of_signal["high"] < 0.6
    assert lost(lambda order: signal + noise[order])["value"] == pytest.approx(0, abs=1e-3)


def test_stability_counts_the_folds_that_use_and_favour_an_input():
    importance = pd.DataFrame([[3, 3, 1], [2, 0, 2], [0, 0, 0]], dtype=float)
    assert attributions.stability(importance, 1).to_numpy().tolist() == [[3, 2], [2, 1], [0, 0]]
    assert attributions.rank_agreement(importance[[0, 2]]) == pytest.approx(0.5)
    assert np.isnan(attributions.rank_agreement(importance[[0]]))
