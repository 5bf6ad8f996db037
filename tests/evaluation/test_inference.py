"""Intervals and paired tests, against references and in simulation."""

import numpy as np
import pytest
from scipy import stats

from neurojax.evaluation import bootstrap, metrics, paired
from neurojax.evaluation.bootstrap import Bootstrap, average

RUNS = 600  # a rate of 5% is then known to within 0.009


def summary(score):
    people = np.arange(score.terms.shape[1])
    return Bootstrap(people, 4000, 0).estimate(score, people).summary()


@pytest.mark.parametrize(("rows", "blocks"), [(1, 1000), (4, 1000), (1, 50)])
def test_intervals_cover_and_paired_tests_hold_their_level(monkeypatch, rows, blocks):
    """With four rows each, a person's rows are nearly copies: resampling rows would fail."""
    monkeypatch.setattr(bootstrap, "BLOCKS", blocks)
    rng, people = np.random.default_rng(0), np.repeat(np.arange(120), rows)
    resamples, covered, rejected = Bootstrap(people, 500, 0), [], []
    truths = stats.norm.cdf([2**-0.5, 0.5])
    for _ in range(RUNS):
        patient = (rng.random(120) < 0.4)[people]
        own = rng.normal(size=120) * 0.6 + rng.normal(size=(2, 120)) * 0.75
        ours, theirs = patient + own[:, people] + rng.normal(size=(2, len(people))) * 0.0775**0.5
        scores = [
            metrics.auc(patient, ours),
            metrics.balanced_accuracy(patient, ours > 0.5),
            metrics.auc(patient, theirs),
        ]
        area, balanced, rival = (resamples.estimate(score, people) for score in scores)
        low, high = np.transpose([area.interval(), balanced.interval()])
        covered.append((low <= truths) & (truths <= high))
        tests = [paired.paired_bootstrap(area, rival), paired.delong(patient, ours, theirs)]
        rejected.append([test.p < 0.05 for test in tests])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.025)
    by_bootstrap, by_delong = np.mean(rejected, axis=0)
    assert by_bootstrap == pytest.approx(0.05, abs=0.025)
    assert by_delong == pytest.approx(0.05, abs=0.025) if rows == 1 else by_delong > 0.15


def test_the_interval_of_a_skewed_mean_is_scipys_bca():
    values = np.random.default_rng(0).lognormal(size=300)
    expected = stats.bootstrap([values], np.mean, rng=0).confidence_interval
    found = summary(metrics.mean(values))
    np.testing.assert_allclose([found["low"], found["high"]], expected, atol=0.02)


def test_the_projected_auc_spreads_as_one_ranked_again_in_each_resample():
    rng, people = np.random.default_rng(0), np.arange(80)
    patient = people < 30
    score = rng.normal(size=80) + patient
    resamples = Bootstrap(people, 300, 0)
    weights = resamples.counts[:, resamples.block]
    wins = score[patient, None] > score[~patient]
    exact = (weights[:, patient] @ wins * weights[:, ~patient]).sum(axis=1)
    exact /= weights[:, patient].sum(axis=1) * weights[:, ~patient].sum(axis=1)
    draws = resamples.estimate(metrics.auc(patient, score), people).draws
    assert np.std(draws - exact) < 0.2 * exact.std()
    assert draws.std() == pytest.approx(exact.std(), rel=0.03)


def test_delong_equals_its_definition_over_all_pairs():
    rng = np.random.default_rng(0)
    patient = np.arange(50) < 20
    scores = np.round(rng.normal(size=(2, 50)) + patient * [[1.5], [0.3]], 1)
    wins = (np.sign(scores[:, patient, None] - scores[:, None, ~patient]) + 1) / 2
    covariance = np.cov(wins.mean(axis=2)) / 20 + np.cov(wins.mean(axis=1)) / 30
    z = (wins[0].mean() - wins[1].mean()) / np.sqrt([1, -1] @ covariance @ [1, -1])
    assert paired.delong(patient, *scores).p == pytest.approx(2 * stats.norm.sf(abs(z)))


def test_a_perfect_result_on_few_people_is_not_called_certain():
    patient = np.arange(50) < 20
    found, cleared = metrics.share(patient, patient), metrics.share(~patient, ~patient)
    exact = stats.binomtest(20, 20).proportion_ci().low
    assert summary(found) == {"value": 1, "low": pytest.approx(exact), "high": 1, "n": 20}
    assert summary(metrics.auc(patient, patient * 1.0))["low"] == pytest.approx(exact)
    assert summary(metrics.predictive_value(found, cleared, 0.1))["low"] < 0.5
    assert summary(metrics.f1(patient * 1, patient * 1, 2))["low"] < 0.95
    few = np.array([True, True, False, False])
    assert paired.delong(few, few * 1.0, np.zeros(4)).p == 0.5
    assert paired.delong(patient, patient * 1.0, np.zeros(50)).p < 1e-5


def test_one_patient_gives_a_value_and_no_interval():
    found = summary(metrics.auc(np.arange(30) == 20, np.arange(30.0)))
    assert found == {"value": pytest.approx(20 / 29), "low": None, "high": None, "n": 30}


def test_repeats_do_not_pass_for_more_people():
    people = np.arange(40)
    once = Bootstrap(people, 200, 0).estimate(metrics.mean(people * 1.0), people)
    assert average([once] * 4).summary() == pytest.approx(once.summary())


def test_holm():
    adjusted = paired.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.6])
