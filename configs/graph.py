"""Imaging-genetic attention and three population graphs. Variants: `everything` and `smoke`."""

from ml_collections import ConfigDict

from neurojax.defaults import MULTIMODAL_VARIANTS, base_config, with_modalities, with_variants


def get_config(variant: str = "") -> ConfigDict:
    config = with_modalities(base_config())
    config.method = "graph"
    config.model = {"width": 16, "neighbours": 10, "trust_people": 1000.0}
    config.loss = {"classification": 1.0, "anchor": 4.0}
    return with_variants(config, variant, MULTIMODAL_VARIANTS)
