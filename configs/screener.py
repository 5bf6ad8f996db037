"""The two-stage slice screener. Variant: `smoke`."""

from ml_collections import ConfigDict

from neurojax.defaults import SMOKE, base_config, with_variants

VARIANTS = {
    "smoke": {
        **SMOKE,
        "slices.count": 2,
        "model.components": 8,
        "train.steps": 20,
        "train.batch": 8,
    },
}


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.method = "screener"
    config.baselines = "demographics,slice_linear"
    config.slices = {"plane": "", "count": 8, "low": 0.25, "high": 0.65}
    config.model = {
        "components": 120,
        "detection": "128,64",
        "severity": "96,48",
        "dropout": 0.5,
        "class_cap": 4.0,
    }
    config.train.update(steps=200, batch=128, learning_rate=3e-3, validation=0.0, evaluate_every=20)
    return with_variants(config, variant, VARIANTS)
