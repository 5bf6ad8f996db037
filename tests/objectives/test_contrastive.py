import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from neurojax.objectives import contrastive

# Rows 0 and 1 are one person; class 2 is one person too, so its anchors have no positive.
LABELS = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, -1])
PEOPLE = np.array([0, 0, 1, 2, 3, 4, 5, 6, 6, 7])
WEIGHTS = np.arange(1.0, 11.0)


def anchors(codes, temperature):
    """The scaled cosines to each anchor's positives and negatives."""
    logits = (1 - cdist(codes, codes, "cosine")) / temperature
    for row in range(7):
        others = (PEOPLE[row] != PEOPLE) & (LABELS >= 0)
        agree = LABELS[row] == LABELS
        yield logits[row, others & agree], logits[row, others & ~agree]


@pytest.mark.parametrize("temperature", [0.005, 0.1, 1.0])
def test_supcon_matches_a_loop_over_anchors(temperature):
    codes = np.random.default_rng(0).normal(size=(10, 4))
    nats = [logsumexp(np.r_[p, n]) - p.mean() for p, n in anchors(codes, temperature)]
    loss = jax.jit(contrastive.supcon)
    actual = loss(codes, LABELS, PEOPLE, temperature=temperature, weights=WEIGHTS)
    assert actual == pytest.approx(np.average(nats, weights=WEIGHTS[:7]), 1e-5)


@pytest.mark.parametrize("k", [2, 50])
def test_hard_negatives_match_a_loop_over_anchors(k):
    codes = np.random.default_rng(1).normal(size=(10, 4))
    nats = [logsumexp([p.min(), *np.sort(n)[-k:]]) - p.min() for p, n in anchors(codes, 0.1)]
    actual = jax.jit(contrastive.hard_negatives, static_argnames="k")(codes, LABELS, PEOPLE, k=k)
    assert actual == pytest.approx(np.mean(nats), 1e-5)


def test_stability_is_the_squared_chord_between_directions():
    turned = 5 * np.array([[np.cos(0.4), np.sin(0.4)]])
    actual = jax.jit(contrastive.stability)(np.array([[2.0, 0.0]]), turned)
    assert actual == pytest.approx(2 - 2 * np.cos(0.4), 1e-5)


def test_centres_start_at_the_first_mean_and_move_only_when_their_class_is_present():
    step = jax.jit(jax.value_and_grad(contrastive.centre_loss, has_aux=True))
    codes, centres = np.array([[1.0], [3.0], [10.0]]), contrastive.init_centres(2, 1)
    (_, centres), _ = step(codes, np.array([0, 0, 1]), centres, decay=0.5)
    np.testing.assert_allclose(centres.means, [[2], [10]])
    (value, centres), gradient = step(codes + 3, np.array([0, 0, -1]), centres, decay=0.5)
    np.testing.assert_allclose(centres.means, [[4], [10]])  # (0.5 * 4 + 10) / (0.5 * 2 + 2)
    np.testing.assert_allclose(centres.counts, [3, 1])
    assert value == (0 + 2) / 2
    np.testing.assert_allclose(gradient, [[0], [1], [0]])
