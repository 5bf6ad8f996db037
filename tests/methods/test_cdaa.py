import jax
import jax.numpy as jnp
import numpy as np
import pytest

from neurojax.methods import cdaa
from neurojax.methods.cdaa_inputs import volume_reader
from neurojax.methods.cdaa_loss import Cdaa, _decoding, centred_patches, projected
from neurojax.models.neurofact import NeuroFactNet, from_patches, to_patches
from neurojax.objectives import contrastive, disentangle
from neurojax.study import inputs
from neurojax.study.configs import flattened, load_config
from neurojax.tasks import classify

KEY = jax.random.key(0)


def test_no_alignment_changes_four_weights_and_nothing_else():
    full, bare = (dict(flattened(load_config(n).to_dict())) for n in ("cdaa", "cdaa:no_alignment"))
    changed = {key: value for key, value in bare.items() if value != full[key]}
    assert changed == {f"loss.{t}": 0 for t in ("mmd", "adversary", "invariance", "reweighting")}


def test_patches_are_blocks_of_the_volume_and_go_back():
    volumes = np.random.default_rng(0).random((2, 16, 3, 8, 2))
    patches = to_patches(volumes, (8, 3, 8))
    np.testing.assert_array_equal(patches[1, 1, 0, 0], volumes[1, 8:].ravel())
    np.testing.assert_array_equal(from_patches(patches, (8, 3, 8)), volumes)


def test_losses_on_coefficients_equal_those_on_decoded_images():
    rng = np.random.default_rng(0)
    net = NeuroFactNet((16, 8, 8, 1), classes=2, strata=1, width=16, age_size=3, disease_size=3)
    volumes, labels = rng.normal(size=(6, 16, 8, 8, 1)), np.array([0, 0, 1, 1, 1, -1])
    a, d = 20 * rng.normal(size=(2, 6, 3))

    @jax.jit
    def both_ways():
        patches = to_patches(jnp.array(volumes), (8, 8, 8))
        params = net.init(KEY, patches, jnp.zeros((6, 3)))["params"]
        params["patterns"] += 0.05 * jax.random.normal(KEY, params["patterns"].shape)
        bound = net.bind({"params": params})
        batch = {"label": labels, "person": jnp.arange(6)}
        targets = projected(bound, patches)
        terms = _decoding(bound, a, d, targets, batch, contrastive.init_centres(2, 3))
        aged, ill = bound.decode(a, None), bound.decode(None, d)
        return terms, {
            "reconstruction": jnp.mean((bound.decode(a, d) - volumes) ** 2),
            "age_pathway": disentangle.age_pathway(aged, volumes, labels),
            "disease_pathway": disentangle.disease_pathway(ill, aged, volumes, labels),
            "decorrelation": disentangle.decorrelation(aged, ill),
        }

    terms, expected = both_ways()
    for name, value in expected.items():
        assert terms[name] == pytest.approx(float(value), rel=1e-4), name


def test_every_term_has_a_weight_and_a_gradient_on_the_simulated_cohort():
    config = load_config("cdaa:smoke", {"model.additive": False, "align.age_bands": 1})
    cohort, _ = inputs.read_cohorts(config, classify)
    cohort = inputs.with_images(cohort, inputs.scan_recipe(cohort, config))
    learner, model, batch = cdaa.set_up(cohort, config, seed=0)
    batch["x"] = volume_reader(model, cohort)(np.arange(len(cohort)))
    names = sorted(set(config.loss) - {"reweighting"})

    def constants(weights):
        return model["constants"] | {"weights": dict(zip(names, weights, strict=True))}

    params, state = jax.jit(learner.init)(KEY, batch, constants(np.ones(len(names))))
    gradient = jax.jit(jax.grad(learner.loss, has_aux=True))
    for name, weights in zip(names, np.eye(len(names)), strict=True):
        slopes, (_, terms) = gradient(params, state, batch, constants(weights), KEY)
        size = sum(float(np.abs(leaf).sum()) for leaf in jax.tree.leaves(slopes))
        assert 1e-7 < size < np.inf, name
    assert sorted(terms) == names
    assert np.ptp(batch["weight"]) > 0


@pytest.mark.parametrize("shape", [(16, 16, 1, 2), (1, 1, 1, 11)])
def test_mixed_precision_keeps_losses_statistics_and_parameters_in_float32(shape):
    net = NeuroFactNet(shape, classes=3, strata=2, width=16, dtype="bfloat16")
    learner = Cdaa(net, conditional=False, trajectory="prior")
    ids, numbers = np.zeros(4, np.int32), np.ones(4, np.float32)
    batch = {"x": np.ones((4, *shape), np.float16), "scores": np.ones((4, 5), np.float32)}
    batch |= dict.fromkeys(["label", "stratum", "person"], ids)
    batch |= dict.fromkeys(["age", "years", "weight"], numbers)
    constants = {"mean": 0.0, "scale": 1.0, "trust": 1.0}
    constants["weights"] = load_config("cdaa").loss.to_dict()
    params, state = jax.eval_shape(learner.init, KEY, batch, constants)
    outputs = jax.eval_shape(learner.loss, params, state, batch, constants, KEY)
    assert {str(leaf.dtype) for leaf in jax.tree.leaves((params, outputs))} == {"float32", "int32"}
    assert centred_patches(batch["x"], constants).dtype == jnp.float32
    effect = jax.eval_shape(
        lambda p: net.bind({"params": p}).effect(None, jnp.ones((1, 8))), params
    )
    assert effect.dtype == jnp.bfloat16
