"""Networks on slices. Variants, which combine with commas: a backbone's name, and `smoke`."""

from ml_collections import ConfigDict

from neurojax.defaults import base_config, with_variants

VARIANTS = {
    "shufflenet": {"model.backbone": "shufflenet"},
    "plain": {"model.backbone": "plain"},
    "resnet50": {"model.backbone": "resnet50"},
    "efficientnet": {"model.backbone": "efficientnet"},
    "vit": {"model.backbone": "vit", "train.learning_rate": 1e-3},
    "cnn_lstm": {"model.backbone": "cnn_lstm", "train.batch": 8},  # a row is a whole scan
    "smoke": {
        "simulate.people": 24,
        "simulate.voxel_mm": 10.0,
        "split.folds": 2,
        "slices.count": 2,
        "model.backbone": "plain",
        "train.steps": 10,
        "train.batch": 8,
        "evidence.resamples": 200,
    },
}
SWEEPS = {"networks": ["plain", "resnet50", "efficientnet", "vit", "cnn_lstm"]}


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.method = "slice_cnn"
    config.baselines = "demographics,slice_linear"
    config.split.inner = 1
    config.slices = {"plane": "", "count": 8, "low": 0.25, "high": 0.65}
    config.model = {"backbone": "shufflenet", "size": "small", "class_cap": 2.0}
    config.augment = {
        "flip": True,
        "zoom": 0.05,
        "shift": 0.03,
        "degrees": 5.0,
        "gain": 0.05,
        "contrast": 0.05,
    }
    config.train.update(steps=200, learning_rate=3e-3, validation=0.0, evaluate_every=25)
    return with_variants(config, variant, VARIANTS)
