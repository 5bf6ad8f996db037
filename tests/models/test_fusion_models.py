from functools import reduce

import jax
import numpy as np
import pytest

from neurojax.models.fusion import LowRankFusion, drop_modalities, low_rank_fusion
from neurojax.models.graph import propagate
from neurojax.models.speech import spec_augment


@pytest.mark.parametrize("present", [[True, True, True], [True, False, True]])
def test_low_rank_fusion_equals_the_full_tensors(present):
    rng = np.random.default_rng(0)
    codes, factors = rng.normal(size=(3, 2)), rng.normal(size=(3, 4, 3, 5))
    tensor = np.einsum("rao,rbo,rco->abco", *factors)
    lifted = np.column_stack([codes * np.array(present)[:, None], np.ones(3)])
    expected = np.tensordot(reduce(np.multiply.outer, lifted), tensor, 3)
    codes[~np.array(present)] = np.nan
    found = jax.jit(low_rank_fusion)(codes, np.array(present), factors[:, :, :2], factors[:, :, 2])
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_low_rank_fusion_starts_as_the_sum():
    codes, present = np.random.default_rng(0).normal(size=(7, 4, 3)), np.ones((7, 4), bool)
    found, _ = jax.jit(LowRankFusion(6).init_with_output)(jax.random.key(0), codes, present)
    np.testing.assert_allclose(found, codes.sum(axis=1), atol=1e-5)


def test_dropout_hides_its_share_but_never_the_last_modality():
    present = np.random.default_rng(0).random((4000, 6)) < np.repeat([1, 0.2], 2000)[:, None]
    seen = np.asarray(jax.jit(drop_modalities)(jax.random.key(0), present, 0.3))
    assert not (seen & ~present).any()
    np.testing.assert_array_equal(seen.any(axis=1), present.any(axis=1))
    assert seen[:2000].mean() == pytest.approx(0.7, abs=0.02)


def test_sparse_propagation_equals_the_dense_formula():
    rng = np.random.default_rng(0)
    features, edges = rng.normal(size=(6, 3)), rng.random((6, 2))
    neighbours = (np.arange(6)[:, None] + [1, 3]) % 6
    dense = np.eye(6)
    np.put_along_axis(dense, neighbours, edges, axis=1)
    degrees = dense.sum(axis=1)
    expected = np.diag(degrees**-0.5) @ dense @ np.diag(degrees**-0.5) @ features
    found = jax.jit(propagate)(features, features[neighbours], edges, degrees[neighbours])
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_spec_augment_hides_whole_spans_up_to_their_limit():
    augment = jax.jit(spec_augment, static_argnums=(2, 3, 4))
    hidden = np.asarray(augment(jax.random.key(0), np.ones((200, 32, 20)), 6, 4, 1)) == 0
    frames, bands = hidden.all(axis=2), hidden.all(axis=1)
    np.testing.assert_array_equal(hidden, frames[:, :, None] | bands[:, None])
    assert (set(frames.sum(axis=1)), set(bands.sum(axis=1))) == (set(range(7)), set(range(5)))
