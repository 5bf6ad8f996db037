"""The detector of named structures, trained from the `segmentation` column. Variant: `smoke`."""

from ml_collections import ConfigDict

from neurojax.defaults import SMOKE, base_config, with_detector, with_variants

VARIANTS = {
    "smoke": {
        **SMOKE,
        "simulate.people": 12,
        "simulate.voxel_mm": 6.0,
        "detector.voxel_mm": 6.0,
        "detector.width": 8,
        "train.steps": 10,
        "train.evaluate_every": 5,
    },
}


def get_config(variant: str = "") -> ConfigDict:
    config = with_detector(base_config())
    config.method = "detector"
    config.baselines = "atlas,label_prior"
    config.data.channels = "image"
    config.simulate.update(people=40, voxel_mm=2.0)
    config.split.inner = 1
    config.regions = {
        "names": "hippocampus,entorhinal,parahippocampal,posterior_cingulate,ventricle"
    }
    return with_variants(config, variant, VARIANTS)
