"""Every term at once, under jit, vmap and grad, on the batches that make losses divide by zero."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from neurojax.objectives import (
    contrastive,
    counterfactual,
    disentangle,
    elbo,
    invariance,
    mmd,
    trajectory,
)

N, WIDTH = 12, 4
ROWS = np.arange(N)
ORDINARY = {
    "z": np.random.default_rng(0).normal(size=(N, WIDTH)),
    "labels": ROWS // 6,
    "strata": ROWS // 2 % 2,
    "people": np.maximum(ROWS, 1),
    "years": 1.0 * ROWS,
    "mask": np.ones(WIDTH),
    "scale": 1.0,
}
CHANGES = {
    "ordinary": {},
    "one class": {"labels": 0 * ROWS},
    "no labels": {"labels": 0 * ROWS - 1},
    "one stratum": {"strata": 0 * ROWS},
    "a stratum a row": {"strata": ROWS},
    "no strata": {"strata": 0 * ROWS - 1},
    "one person": {"people": 0 * ROWS},
    "visits moments apart": {"people": 0 * ROWS, "years": 1e-9 * ROWS},
    "no times or ages": {"years": np.nan * ROWS},
    "identical codes": {"z": np.full((N, WIDTH), 3.3)},
    "collapsed far from zero": {"z": 300 + 1e-3 * ORDINARY["z"]},
    "all zeros": {"z": np.zeros((N, WIDTH))},
    "empty mask": {"mask": np.zeros(WIDTH)},
    "zero weights": {"scale": 0.0},
}


def every_term(z, labels, strata, people, years, mask, scale):
    """`z` stands in for codes, logits and images alike."""
    other, x = z[:, ::-1], jnp.ones_like(z)
    weights = scale * invariance.cell_weights(labels, strata, n_classes=2, n_strata=N)
    w = {"weights": weights}
    heads = jnp.tile(invariance.reverse_gradient(z), 6).reshape(-1, 2, N)
    centre, centres = contrastive.centre_loss(z, labels, contrastive.init_centres(2, WIDTH), **w)
    shifted = counterfactual.counterfactual_shift(z, centres.means)
    moments = invariance.init_moments(2, N, WIDTH)
    return {
        "reconstruction": elbo.reconstruction_error(z, x, mask=mask, **w),
        "kl": elbo.gaussian_kl(z, jnp.tanh(other), **w),
        "class": elbo.cross_entropy(z, labels, **w),
        "age": elbo.age_error(z[:, 0], years, **w),
        "hsic": disentangle.conditional_hsic(z, other, labels),
        "additivity": disentangle.additivity(z, other, x, x[0], mask=mask),
        "age pathway": disentangle.age_pathway(z, x, labels, mask=mask, **w),
        "disease pathway": disentangle.disease_pathway(z, other, x, labels, mask=mask, **w),
        "decorrelation": disentangle.decorrelation(z, other, mask=mask),
        "smoothness": trajectory.trajectory_smoothness(z, people, years),
        "prior": trajectory.trajectory_prior(z, people, years),
        "mmd": mmd.stratum_mmd(z, labels, strata, people, mmd.init_bank(5, WIDTH))[0],
        "adversary": invariance.adversary_loss(heads, labels, strata, **w),
        "gaussian": invariance.gaussian_invariance(z, labels, strata, moments, **w)[0],
        "supcon": contrastive.supcon(z, labels, people, **w),
        "hard negatives": contrastive.hard_negatives(z, labels, people, **w),
        "stability": contrastive.stability(z, z + 0.1),
        "centre": centre,
        "match": counterfactual.counterfactual_match(shifted, x, labels, people, target=1),
    }


def terms_and_gradients(batch):
    rest = {name: value for name, value in batch.items() if name != "z"}
    return jax.jacrev(lambda z: (every_term(z, **rest),) * 2, has_aux=True)(batch["z"])[::-1]


@pytest.fixture(scope="module")
def results():
    batches = jax.tree.map(lambda *x: np.stack(x), *(ORDINARY | c for c in CHANGES.values()))
    stacked = jax.device_get(jax.jit(jax.vmap(terms_and_gradients))(batches))
    return {name: jax.tree.map(lambda x, i=i: x[i], stacked) for i, name in enumerate(CHANGES)}


def not_finite(terms):
    return [name for name, value in terms.items() if not np.isfinite(value).all()]


@pytest.mark.parametrize("case", CHANGES)
def test_values_and_gradients_are_finite(results, case):
    values, gradients = results[case]
    assert not_finite(values) == not_finite(gradients) == []


def test_every_term_has_a_gradient_on_an_ordinary_batch(results):
    _, gradients = results["ordinary"]
    assert [name for name, value in gradients.items() if np.abs(value).max() < 1e-5] == []


def test_without_labels_only_the_terms_that_need_none_remain(results):
    values, _ = results["no labels"]
    assert {name for name, value in values.items() if value != 0} == {
        "reconstruction", "kl", "age", "additivity", "decorrelation", "smoothness", "prior",
        "stability",
    }  # fmt: skip


def test_one_row_of_bfloat16_gives_finite_float32_terms():
    row = {name: x[:1] if np.shape(x)[:1] == (N,) else x for name, x in ORDINARY.items()}
    z = row.pop("z").astype(jnp.bfloat16)

    def total(z):
        terms = every_term(z, **row)
        return sum(terms.values()), terms

    gradient, terms = jax.jit(jax.grad(total, has_aux=True))(z)
    assert not_finite(terms | {"gradient": gradient}) == []
    assert {value.dtype.name for value in terms.values()} == {"float32"}
    assert terms["reconstruction"] == pytest.approx(np.mean((z.astype(float) - 1) ** 2), 1e-6)
