"""NeuroFact-Net with CDAA. Its variants combine with commas, as in `cdaa:one_code,smoke`."""

from ml_collections import ConfigDict

from neurojax.defaults import base_config, with_variants

WEIGHTS = {
    "reconstruction": 1.0,
    "kl_age": 1e-3,
    "kl_disease": 0.03,
    "classification": 1.0,
    "age": 1.0,
    "independence": 0.5,
    "additivity": 1.0,
    "age_pathway": 0.5,
    "disease_pathway": 0.5,
    "decorrelation": 0.05,
    "trajectory": 0.01,
    "reweighting": 1.0,
    "mmd": 0.5,
    "adversary": 0.1,
    "invariance": 0.1,
    "supcon": 0.02,
    "hard_negatives": 0.01,
    "stability": 0.1,
    "centre": 0.01,
    "counterfactual": 0.1,
}


def without(*terms: str) -> dict[str, float]:
    return {f"loss.{term}": 0.0 for term in terms}


SEPARATION = ("kl_age", "independence", "age_pathway", "disease_pathway", "decorrelation")
# The default decoder is additive by construction, so that term has nothing to switch off.
EACH_TERM = {f"no_{term}": without(term) for term in WEIGHTS if term != "additivity"}
SWEEPS = {"ablations": ["one_code", "no_supervision", "no_alignment"], "terms": list(EACH_TERM)}
VARIANTS = EACH_TERM | {
    "one_code": {"model.one_code": True} | without(*SEPARATION),
    "no_supervision": without("classification", "age", "trajectory"),
    "no_alignment": without("mmd", "adversary", "invariance", "reweighting"),
    "smoke": {
        "simulate.people": 24,
        "simulate.voxel_mm": 10.0,
        "split.folds": 2,
        "split.inner": 1,
        "model.width": 16,
        "model.max_voxels": 4096,
        "train.steps": 20,
        "train.batch": 8,
        "train.evaluate_every": 10,
        "evidence.resamples": 200,
    },
}


def get_config(variant: str = "") -> ConfigDict:
    config = base_config()
    config.method = "cdaa"
    config.baselines = "demographics,linear,focused_linear,trees"
    config.train.steps = 200
    config.train.evaluate_every = 25
    config.train.learning_rate = 4e-3
    config.model = {
        "width": 64,
        "age_size": 16,
        "disease_size": 8,
        "additive": True,
        "one_code": False,
        "max_voxels": 40_000,
        "trust_people": 1000.0,
    }
    config.augment = {
        "flip": True,
        "zoom": 0.03,
        "shift": 0.01,
        "degrees": 2.0,
        "gain": 0.05,
        "contrast": 0.1,
    }
    config.align = {"conditional": True, "age_bands": 3, "cap": 10.0, "trajectory": "smooth"}
    config.loss = WEIGHTS
    return with_variants(config, variant, VARIANTS)
