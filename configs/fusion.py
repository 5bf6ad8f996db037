"""Low-rank fusion of any modalities, trained with CDAA. Variants: `everything` and `smoke`."""

from ml_collections import ConfigDict

from neurojax.defaults import MULTIMODAL_VARIANTS, base_config, with_modalities, with_variants


def get_config(variant: str = "") -> ConfigDict:
    config = with_modalities(base_config())
    config.method = "fusion"
    config.model = {
        "width": 16,
        "age_size": 4,
        "disease_size": 6,
        "rank": 4,
        "trust_people": 1000.0,
    }
    config.align = {"conditional": True, "age_bands": 3, "cap": 10.0, "trajectory": "smooth"}
    config.loss = {
        "classification": 1.0,
        "anchor": 4.0,
        "age": 0.2,
        "reconstruction": 0.2,
        "kl_age": 1e-3,
        "kl_disease": 1e-3,
        "independence": 0.2,
        "age_pathway": 0.1,
        "disease_pathway": 0.1,
        "decorrelation": 0.01,
        "trajectory": 0.01,
        "reweighting": 0.5,
        "mmd": 0.1,
        "adversary": 0.02,
        "invariance": 0.01,
        "supcon": 0.005,
        "hard_negatives": 0.002,
        "stability": 0.02,
        "centre": 0.002,
        "counterfactual": 0.02,
    }
    return with_variants(config, variant, MULTIMODAL_VARIANTS)
