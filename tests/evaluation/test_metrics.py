import numpy as np
import pytest
from sklearn import metrics as sk

from neurojax.evaluation import metrics, summaries


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_equal_scikit_learns_even_with_ties(classes, seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, 80, p=np.arange(classes, 0, -1) / sum(range(classes + 1)))
    votes = rng.integers(1, 5, (80, classes)) + np.eye(classes)[labels]
    chances = votes / votes.sum(axis=1, keepdims=True)
    called, given = chances.argmax(axis=1), chances[:, 1] if classes == 2 else chances
    average = "binary" if classes == 2 else "macro"
    for ours, theirs in [
        (metrics.mauc(labels, chances), sk.roc_auc_score(labels, given, multi_class="ovo")),
        (metrics.share(called == labels), sk.accuracy_score(labels, called)),
        (metrics.balanced_accuracy(labels, called), sk.balanced_accuracy_score(labels, called)),
        (metrics.f1(labels, called, classes), sk.f1_score(labels, called, average=average)),
        (metrics.brier(labels, chances), sk.brier_score_loss(labels, given)),
    ]:
        assert ours.value == pytest.approx(theirs, abs=1e-12)
    expected = sk.roc_curve(labels == 1, chances[:, 1], drop_intermediate=False)[:2]
    np.testing.assert_allclose(metrics.roc_curve(labels == 1, chances[:, 1]), expected, atol=1e-12)


def test_predictive_value_at_the_samples_own_prevalence_is_precision():
    real, said = np.random.default_rng(0).random((2, 200)) < 0.3
    ppv = metrics.predictive_value(
        metrics.share(said, real), metrics.share(~said, ~real), real.mean()
    )
    assert ppv.value == pytest.approx(sk.precision_score(real, said))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("cases", [0, 5])
def test_one_class_or_none_leaves_discrimination_undefined(classes, cases):
    labels, chances = np.ones(cases, int), np.full((cases, classes), 1 / classes)
    assert np.isnan(metrics.mauc(labels, chances).value)
    assert np.isnan(metrics.balanced_accuracy(labels, labels).value)
    assert np.isnan(metrics.f1(labels, labels, classes).value)


def test_a_difference_is_adjusted_along_the_controls_line():
    patient = np.arange(40) >= 25
    age = np.linspace(50, 90, 40)
    gap = 30 - 0.4 * age + 3 * patient
    assert metrics.adjusted_difference(gap, age, patient, ~patient).value == pytest.approx(3)


def test_the_reliability_curve_equals_scikit_learns_with_wilson_intervals():
    from scipy.stats import binomtest
    from sklearn.calibration import calibration_curve

    chance, draw = np.random.default_rng(0).random((2, 400))
    table = summaries.reliability_table(draw < chance, chance)
    expected = calibration_curve(draw < chance, chance, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(table[["observed", "predicted"]].T, expected)
    wilson = binomtest(round(table["observed"][3] * 40), 40).proportion_ci(method="wilson")
    np.testing.assert_allclose(table.loc[3, ["low", "high"]], wilson)
