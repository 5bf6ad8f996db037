"""Training, through the product's loop, with its augmentation, clipping and weight averaging."""

import json
from pathlib import Path

import numpy as np

from neurojax.study.configs import load_config
from neurojax.training.process import tune_process

rng = np.random.default_rng(4177)


def _training(learner, rows, constants, batch, steps, people=None):
    """Each call also initialises the weights, which the peers do only once."""
    import jax

    from neurojax.records import Run
    from neurojax.training import loop
    from neurojax.training.batches import Rows

    run = Run(jax.random.key(0), jax.sharding.Mesh(np.array(jax.local_devices()), ("data",)))
    settings = loop.Settings(steps=steps, batch=batch)
    return lambda: loop.train(learner, Rows.of(rows, people), None, constants, settings, run)


def cdaa(shape, batch, steps):
    tune_process()
    from neurojax.imaging.augment import Augmentation
    from neurojax.methods.cdaa_loss import Cdaa
    from neurojax.models.neurofact import NeuroFactNet

    config, place = load_config("cdaa"), np.arange(max(batch, 16), dtype=np.int32)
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
    learner = Cdaa(NeuroFactNet((*shape, 1), 2, 6), Augmentation(**config.augment))
    return _training(learner, rows, constants, batch, steps, rows["person"])


def forecaster(recipe, batch, steps):
    config = load_config(recipe)
    tune_process(large_steps=config.data.channels != "none")
    from neurojax.methods import forecaster, snp

    design = {key: value for key, value in config.model.items() if key != "window"}
    settings = json.loads(Path("inputs/settings.json").read_text())
    constants = {key: np.float32(settings[key]) for key in ("encoder_decay", "head_decay")}
    constants |= {"kl_warmup": np.float32(1), "noise": forecaster.fixed_noise(design["latent"], 0)}
    learner = forecaster.Learner(snp.network(design))
    return _training(learner, dict(np.load("inputs/examples.npz")), constants, batch, steps)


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
