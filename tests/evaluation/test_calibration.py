import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from neurojax.evaluation import calibration, metrics
from neurojax.evaluation.calibration import apply_calibration, conformal_floor, fit_calibration


@pytest.mark.parametrize("classes", [2, 4])
def test_overconfident_and_biased_probabilities_are_put_right(classes):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(6000, classes))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    raw = softmax(2 * logits + np.arange(classes), axis=1)
    model = fit_calibration(raw, labels, np.ones(6000))
    assert model["slope"] == pytest.approx(0.5, abs=0.03)
    assert np.abs(apply_calibration(model, raw) - softmax(logits, axis=1)).mean() < 0.01


@pytest.mark.parametrize("people", [0, 1, 4, 500])
def test_even_a_backward_model_is_never_reversed(people):
    chance = np.linspace(0, 1, 500)
    raw = np.column_stack([1 - chance, chance])
    chosen = np.random.default_rng(0).permutation(500)[:people]
    model = fit_calibration(raw[chosen], (chance[chosen] < 0.5) * 1, np.ones(people))
    calibrated = apply_calibration(model, raw)
    assert (np.diff(calibrated[:, 1]) > 0).all()
    np.testing.assert_allclose(calibrated.sum(axis=1), 1)


def test_the_prior_protects_the_pooled_auc_of_a_small_cohort(monkeypatch):
    def loss():
        rng, labels, fold = np.random.default_rng(0), np.arange(40) % 2, np.arange(40) // 8
        losses = []
        for _ in range(12):
            logits = rng.normal(size=(6, 40)) + labels - 0.5
            outer, *inner = softmax(np.stack([0 * logits, logits], axis=-1), axis=-1)
            models = [
                fit_calibration(inner[k][fold != k], labels[fold != k], np.ones(32))
                for k in range(5)
            ]
            pooled = np.vstack([apply_calibration(models[k], outer[fold == k]) for k in range(5)])
            losses.append(metrics.mauc(labels, outer).value - metrics.mauc(labels, pooled).value)
        return np.mean(losses)

    steady = loss()
    monkeypatch.setattr(calibration, "LOG_SLOPE_SD", 100)
    assert steady < min(0.015, loss())


@pytest.mark.parametrize(("people", "expected"), [(8, 0), (9, 1), (18, 1), (19, 2), (99, 10)])
def test_the_floor_is_the_split_conformal_order_statistic(people, expected):
    scores = np.random.default_rng(0).permutation(people) + 1.0
    assert conformal_floor(scores, np.ones(people), 0.9) == expected


def test_the_floor_holds_for_a_new_person_when_some_people_have_many_rows():
    rng, reached = np.random.default_rng(0), []
    for _ in range(500):
        level = rng.random(40)
        person = np.repeat(np.arange(40), np.where(level > 0.5, 20, 1))  # easy people return
        weights = calibration.person_weights(pd.Series(person))
        reached.append(1 - conformal_floor(level[person], weights, 0.9))
    assert np.mean(reached) == pytest.approx(37 / 41, abs=0.006)
