"""Regions → radiomics → ComBat → selection → logistic regression, with held-out SHAP values.

Variants, which combine with commas: `wavelets`, `detector` and `smoke`.
"""

from ml_collections import ConfigDict

from neurojax.defaults import SMOKE, base_config, with_regions, with_variants

DETECTED = "hippocampus,entorhinal,parahippocampal,posterior_cingulate,ventricle"
VARIANTS = {
    "wavelets": {"radiomics.wavelet": "coif1"},
    "detector": {
        "regions.source": "detector",
        "regions.names": DETECTED,
        "baselines": "demographics,linear,trees",  # volumetry would train the detectors again
        "split.inner": 1,
    },
    "smoke": {
        **SMOKE,
        "regions.names": "hippocampus,precuneus,thalamus",
        "radiomics.families": "firstorder",
        "selection.most": 3,
    },
}


def get_config(variant: str = "") -> ConfigDict:
    config = with_regions(base_config())
    config.method = "radiomics"
    config.baselines = "demographics,volumetry,linear,trees"
    config.regions.names = (
        f"{DETECTED},amygdala,temporal_horn,middle_temporal,precuneus,thalamus,caudate,putamen"
    )
    config.radiomics = {
        "families": "shape,firstorder,glcm,glrlm,glszm,gldm,ngtdm",
        "distances": "1",
        "wavelet": "",
        "log_sigmas_mm": "",
    }
    config.selection = {"most": 90, "correlation": 0.9}
    return with_variants(config, variant, VARIANTS)
