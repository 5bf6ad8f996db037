import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from neurojax.methods.baselines import trees

X, NEW = np.random.default_rng(0).normal(size=(2, 90, 5))


@pytest.mark.parametrize("classes", [2, 3])
def test_saved_trees_give_scikit_learns_probabilities(classes):
    labels = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], [-0.3, 0.8][: classes - 1])
    expected = (
        GradientBoostingClassifier(**trees._settings(90, 1)).fit(X, labels).predict_proba(NEW)
    )
    actual = softmax(trees.boosted(trees.fit_classifier(X, labels, classes, 1), NEW), axis=1)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_saved_trees_give_scikit_learns_regression():
    y = 70 + X[:, 0] ** 2
    expected = GradientBoostingRegressor(**trees._settings(90, 1)).fit(X, y).predict(NEW)
    np.testing.assert_allclose(trees.boosted(trees.fit_regressor(X, y, 1), NEW)[:, 0], expected)
