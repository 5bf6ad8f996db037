"""Training, through the product's loop, with its augmentation, clipping and weight averaging."""

import json
import time
from pathlib import Path

import numpy as np
from numpy.random import default_rng

from neurojax.study.configs import load_config
from neurojax.training.process import tune_process

rng = default_rng(4177)


def _training(learner, rows, constants, batch, steps, devices=None, **settings):
    """Each call also initialises the weights, which the peers do only once."""
    import jax

    from neurojax.records import Run
    from neurojax.training import loop
    from neurojax.training.batches import Rows

    mesh = jax.sharding.Mesh(np.array(devices or jax.local_devices()), ("data",))
    given = learner, Rows.of(rows, rows.get("person")), None, constants
    settings = loop.Settings(steps=steps, batch=batch, **settings)
    return lambda **more: loop.train(*given, settings, Run(jax.random.key(0), mesh, **more))


def cdaa_problem(shape, count, precision="auto"):
    """The default learner with every term, random rows, and its constants."""
    from neurojax.imaging.augment import Augmentation
    from neurojax.methods.cdaa_loss import Cdaa
    from neurojax.models.neurofact import NeuroFactNet
    from neurojax.training.loop import Settings

    config, place, rng = load_config("cdaa"), np.arange(count, dtype=np.int32), default_rng(4177)
    ones = np.ones(len(place), np.float32)
    rows = {
        "x": rng.random((len(place), *shape, 1), np.float32).astype(np.float16),
        "scores": rng.standard_normal((len(place), 4), np.float32),
        "label": place // 2 % 2,
        "stratum": place // 4 % 2,
        "person": place // 2,
        "age": ones,
        "years": ones * (place % 2),
        "weight": ones,
    }
    constants = {"mean": np.full((*shape, 1), 0.5, np.float32), "scale": ones[:1], "trust": ones[0]}
    constants["weights"] = {name: np.float32(weight) for name, weight in config.loss.items()}
    net = NeuroFactNet((*shape, 1), 2, 6, dtype=Settings(precision=precision).dtype)
    return Cdaa(net, Augmentation(**config.augment)), rows, constants


def cdaa(shape, batch, steps):
    tune_process()
    return _training(*cdaa_problem(shape, max(batch, 16)), batch, steps)


def throughput(shape, batch, block, devices=1, precision="auto", **settings):
    """The median of five blocks of CDAA's steps, after one that compiles."""
    tune_process()
    import jax

    chosen = jax.local_devices()[:devices]
    problem = cdaa_problem(shape, 2 * batch, precision)
    train = _training(*problem, batch, 6 * block, chosen, evaluate_every=block, **settings)

    def work():
        times = [time.perf_counter()]
        trained = train(log=lambda _: times.append(time.perf_counter()))
        first, *rest = np.diff(times)
        return {
            "weights": sum(leaf.size for leaf in jax.tree.leaves(trained.params)),
            "compile_seconds": first - np.median(rest),
            "samples_per_second": batch * block / np.median(rest),
            "device_mb": (chosen[0].memory_stats() or {}).get("peak_bytes_in_use", np.nan) / 2**20,
        }

    return work


def trajectory(shape, batch, precision, products=None):
    """CDAA's first gradient, and its loss at each of 20 steps. `products` is JAX's precision."""
    import jax
    from jax.flatten_util import ravel_pytree

    jax.config.update("jax_default_matmul_precision", products)
    learner, rows, constants = cdaa_problem(shape, 3 * batch, precision)
    train = _training(learner, rows, constants, batch, 20, jax.devices()[:1], evaluate_every=1)

    @jax.jit
    def gradient(key, first):
        params, state = learner.init(key, first, constants)
        found, _ = jax.grad(learner.loss, has_aux=True)(params, state, first, constants, key)
        return ravel_pytree(found)[0]

    first = {name: values[:batch] for name, values in rows.items()}
    return lambda: {"gradient": gradient(jax.random.key(0), first), "loss": train().curves["loss"]}


def hardware():
    import jax

    found = {"platform": jax.default_backend(), "kind": jax.devices()[0].device_kind}
    return lambda: found | {"count": jax.local_device_count(), "jax": jax.__version__}


def forecaster_problem(recipe, folder):
    from neurojax.methods import forecaster, snp

    design = {key: value for key, value in load_config(recipe).model.items() if key != "window"}
    settings = json.loads((folder / "settings.json").read_text())
    constants = {key: np.float32(settings[key]) for key in ("encoder_decay", "head_decay")}
    constants |= {"kl_warmup": np.float32(1), "noise": forecaster.fixed_noise(design["latent"], 0)}
    learner = forecaster.Learner(snp.network(design))
    return learner, dict(np.load(folder / "examples.npz")), constants


def forecaster(recipe, batch, steps):
    tune_process(large_steps=load_config(recipe).data.channels != "none")
    return _training(*forecaster_problem(recipe, Path("inputs")), batch, steps)


def shufflenet(batch, steps):
    tune_process()
    from neurojax.imaging.augment import Augmentation
    from neurojax.methods.slice_cnn import Learner
    from neurojax.models.slice_nets import SliceNet

    augmentation = Augmentation(**load_config("slice_cnn").augment)
    rows = {
        "x": rng.random((batch, 1, 128, 128), np.float32).astype(np.float16),
        "label": np.arange(batch, dtype=np.int32)[:, None] % 4,
        "weight": np.ones((batch, 1), np.float32),
    }
    learner = Learner(SliceNet("shufflenet", False, 4), augmentation)
    return _training(learner, rows, {"shares": np.full(4, 0.25, np.float32)}, batch, steps)


def objectives(rows):
    """The value and gradient of seven terms on codes 16 wide, with 100 strata and a bank of 256."""
    tune_process(large_steps=False)
    import jax

    from neurojax.objectives import contrastive, disentangle, invariance, mmd, trajectory

    def draw(n):
        return rng.normal(size=(n, 16)), *(rng.integers(high, size=n) for high in (2, 100, 200))

    def total(z, y, strata, people, years, bank, moments, centres):
        terms = [
            disentangle.conditional_hsic(z[:, :8], z[:, 8:], y),
            trajectory.trajectory_prior(z, people, years),
            contrastive.supcon(z, y, people),
            contrastive.hard_negatives(z, y, people),
        ]
        values, states = zip(
            mmd.stratum_mmd(z, y, strata, people, bank),
            invariance.gaussian_invariance(z, y, strata, moments),
            contrastive.centre_loss(z, y, centres),
            strict=True,
        )
        return sum(terms) + sum(values), states

    states = invariance.init_moments(2, 100, 16), contrastive.init_centres(2, 16)
    given = jax.device_put((*draw(rows), rng.random(rows), mmd.Bank(*draw(256)), *states))
    step = jax.jit(jax.value_and_grad(total, has_aux=True))
    return lambda: jax.block_until_ready(step(*given))
