from itertools import permutations

import jax
import numpy as np
import pytest
from scipy.spatial import distance

from neurojax.objectives import disentangle


def test_hsic_is_the_u_statistic_within_each_class():
    rng = np.random.default_rng(0)
    labels = np.array([0] * 6 + [1] * 5 + [2] * 3 + [-1] * 2)
    a = rng.normal(size=(16, 3))
    d = a[:, :2] ** 2 + 0.3 * rng.normal(size=(16, 2))
    pairs = (labels[:, None] == labels) & (labels >= 0) & ~np.eye(16, dtype=bool)
    squares = [distance.cdist(z, z, "sqeuclidean") for z in (a, d)]
    p, q = (np.exp(-s / np.quantile(s[pairs], 0.5, method="lower")) for s in squares)

    def hsic(label):
        tuples = permutations(np.flatnonzero(labels == label), 4)
        return np.mean([p[i, j] * (q[i, j] + q[k, m] - 2 * q[i, k]) for i, j, k, m in tuples])

    actual = jax.jit(disentangle.conditional_hsic)(a, d, labels)
    assert actual == pytest.approx((6 * hsic(0) + 5 * hsic(1)) / 11, abs=1e-6)


def test_hsic_ignores_dependence_that_the_class_explains():
    labels = np.arange(200) % 2
    a, d = np.random.default_rng(0).normal(size=(2, 200, 2)) + 3 * labels[:, None]
    hsic = jax.jit(disentangle.conditional_hsic)
    assert abs(hsic(a, d, labels)) < 0.002
    assert hsic(a, d, 0 * labels) > 0.03


def test_additivity_measures_the_interaction_alone():
    a, d = np.random.default_rng(0).normal(size=(2, 3, 5))
    mean_brain = np.arange(5.0)
    passes = (mean_brain + a + d + 0.5 * a * d, mean_brain + a, mean_brain + d, mean_brain)
    expected = np.mean((0.5 * a * d) ** 2)
    assert jax.jit(disentangle.additivity)(*passes) == pytest.approx(expected, 1e-5)


def test_each_pathway_answers_for_its_own_people():
    labels, images = np.array([0, 1, 2, -1]), np.full((4, 2), 10.0)
    age_only, effect = images - np.array([[1.0], [2.0], [4.0], [9.0]]), np.ones((4, 2))
    assert jax.jit(disentangle.age_pathway)(age_only, images, labels) == 1
    disease = jax.jit(jax.value_and_grad(disentangle.disease_pathway, argnums=1))
    value, gradient_to_age = disease(effect, age_only, images, labels)
    assert value == (1 + 9) / 2
    assert not np.any(gradient_to_age)


def test_decorrelation_is_the_squared_cosine_inside_the_mask():
    a, d = np.random.default_rng(0).normal(size=(2, 3, 6))
    expected = np.mean(
        [(1 - distance.cosine(x[:4], y[:4])) ** 2 for x, y in zip(a, d, strict=True)]
    )
    actual = jax.jit(disentangle.decorrelation)(a, -7 * d, mask=np.arange(6) < 4)
    assert actual == pytest.approx(expected, 1e-5)
