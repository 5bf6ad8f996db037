"""Every term inside a user's own shard_map or pmap, against the whole batch on one device."""

import os
import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from neurojax.objectives import (
    contrastive,
    counterfactual,
    disentangle,
    elbo,
    focal,
    invariance,
    mmd,
    trajectory,
)

N, WIDTH, DEVICES = 16, 4, 4
RNG, ROWS = np.random.default_rng(0), np.arange(N)
BATCH = {  # classes, strata and people straddle the devices, and the first device has no label
    "x": RNG.normal(size=(N, WIDTH)),
    "labels": np.where(ROWS < 4, -1, ROWS % 2),
    "strata": ROWS // 10,
    "people": ROWS % 13,
    "years": np.where(ROWS == 5, np.nan, ROWS / 4),
    "weights": RNG.uniform(0.5, 2, N),
}
MATRIX = RNG.normal(size=(WIDTH, WIDTH))


def terms(matrix, batch, axis_name):
    """Each term with its state and its gradient."""
    x, labels, strata, people, years, weights = (batch[name] for name in BATCH)
    a = {"axis_name": axis_name}
    w, voxels = a | {"weights": weights}, jnp.maximum(labels, 0)
    bank, moments = mmd.init_bank(20, WIDTH), invariance.init_moments(2, 2, WIDTH)
    with_state = {
        "mmd": lambda z: mmd.stratum_mmd(z, labels, strata, people, bank, **a),
        "gaussian": lambda z: invariance.gaussian_invariance(z, labels, strata, moments, **w),
        "centre": lambda z: contrastive.centre_loss(z, labels, contrastive.init_centres(2, 4), **w),
    }
    plain = {
        "reconstruction": lambda z: elbo.reconstruction_error(z, x, **w),
        "kl": lambda z: elbo.gaussian_kl(z, x, **w),
        "class": lambda z: elbo.cross_entropy(z, labels, **w),
        "age": lambda z: elbo.age_error(z[:, 0], years, **w),
        "hsic": lambda z: disentangle.conditional_hsic(z, x, labels, **a),
        "additivity": lambda z: disentangle.additivity(z, x, x, 0.0, **a),
        "age pathway": lambda z: disentangle.age_pathway(z, x, labels, **w),
        "disease pathway": lambda z: disentangle.disease_pathway(z, x, 2 * x, labels, **w),
        "decorrelation": lambda z: disentangle.decorrelation(z, x, **a),
        "smoothness": lambda z: trajectory.trajectory_smoothness(z, people, years, **a),
        "prior": lambda z: trajectory.trajectory_prior(z, people, years, **a),
        "adversary": lambda z: invariance.adversary_loss(z.reshape(-1, 2, 2), labels, strata, **w),
        "supcon": lambda z: contrastive.supcon(z, labels, people, **w),
        "hard negatives": lambda z: contrastive.hard_negatives(z, labels, people, **w),
        "stability": lambda z: contrastive.stability(z, x, **a),
        "match": lambda z: counterfactual.counterfactual_match(z, x, labels, people, target=1, **a),
        "focal": lambda z: focal.focal_loss(z, voxels, 2.0, **a),
        "dice": lambda z: focal.dice_loss(z, voxels, **a),
    }
    every = with_state | {name: lambda z, f=f: (f(z), ()) for name, f in plain.items()}
    results = {}
    for name, term in every.items():
        value, gradient = jax.value_and_grad(lambda m, f=term: f(x @ m), has_aux=True)(matrix)
        results[name] = value, jax.lax.pmean(gradient, axis_name) if axis_name else gradient
    return results


def on_four_devices():
    def own(matrix, batch):
        return terms(matrix, batch, "rows")

    mesh = Mesh(np.array(jax.devices()), ("rows",))
    sharded = jax.shard_map(own, mesh=mesh, in_specs=(P(), P("rows")), out_specs=P())
    split = jax.tree.map(lambda array: array.reshape(DEVICES, -1, *array.shape[1:]), BATCH)
    mapped = jax.device_get(jax.pmap(own, "rows", in_axes=(None, 0))(MATRIX, split))
    return {
        "shard_map": jax.device_get(jax.jit(sharded)(MATRIX, BATCH)),
        "pmap": jax.tree.map(lambda each: each[-1], mapped),
    }


@pytest.fixture(scope="module")
def results():
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(DEVICES), "JAX_PLATFORMS": "cpu"}
    spread = pickle.loads(subprocess.check_output([sys.executable, __file__], env=environment))
    return spread | {"whole": jax.jit(terms, static_argnums=2)(MATRIX, BATCH, None)}


@pytest.mark.parametrize("transform", ["shard_map", "pmap"])
def test_values_states_and_gradients_are_those_of_the_whole_batch(results, transform):
    for name, whole in results["whole"].items():
        assert np.abs(whole[1]).max() > 1e-4, name
        pairs = zip(*map(jax.tree.leaves, (results[transform][name], whole)), strict=True)
        for actual, expected in pairs:
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, err_msg=name)


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(on_four_devices()))
