"""A transformer on log-mel spectrograms. Variants: `paper` (its size, alone) and `smoke`."""

from ml_collections import ConfigDict

from neurojax.defaults import base_config, with_variants

VARIANTS = {
    "paper": {
        "model.layers": 12,
        "model.width": 512,
        "model.heads": 8,
        "model.wide": False,
        "split.inner": 1,
        "train.steps": 20_000,
        "train.warmup": 1000,
        "train.learning_rate": 3e-4,
        "train.evaluate_every": 500,
    },
    "smoke": {
        "simulate.people": 40,
        "split.folds": 2,
        "split.inner": 1,
        "model.layers": 1,
        "train.steps": 20,
        "train.evaluate_every": 10,
        "evidence.resamples": 200,
    },
}


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.method = "speech"
    config.baselines = "demographics,voice"
    config.data.columns.audio = ""
    config.data.channels = "none"
    config.data.modalities = {}  # no columns are inputs, and a row may lack its recording
    config.simulate.update(
        people=120, disease="parkinson", modalities="speech", missing=0.0, seed=0
    )
    config.model = {
        "width": 32,
        "layers": 2,
        "heads": 2,
        "frames": 64,
        "wide": True,
        "trust_people": 100.0,
    }
    config.augment = {"frames": 10, "bands": 12}
    config.train.update(steps=150, learning_rate=2e-3, weight_decay=0.1, evaluate_every=25)
    return with_variants(config, variant, VARIANTS)
