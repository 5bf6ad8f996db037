import numpy as np
import pytest

from neurojax.evaluation.probes import probe

RNG = np.random.default_rng(0)
CODES, NOISE = RNG.normal(size=(1200, 3)), RNG.normal(size=(1200, 1))
PEOPLE, FOLDS, CLASSES = np.arange(1200), np.arange(1200) // 600, np.arange(1200) % 2


def test_it_recovers_the_planted_share_of_variance_though_folds_have_their_own_spaces():
    turned = np.where(FOLDS[:, None], -CODES, CODES)
    assert probe(turned, CODES[:, :1] + NOISE, PEOPLE, FOLDS) == pytest.approx(0.5, abs=0.05)


def test_what_the_class_explains_does_not_count_within_class():
    codes, age = CODES + 5 * CLASSES[:, None], NOISE + 5 * CLASSES[:, None]
    assert probe(codes, age, PEOPLE, FOLDS) > 0.7
    assert abs(probe(codes, age, PEOPLE, FOLDS, CLASSES)) < 0.03
