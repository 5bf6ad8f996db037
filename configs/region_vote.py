"""Memory, vision and speech regions, put to a vote of four classifiers. Variant: `smoke`."""

from ml_collections import ConfigDict

from neurojax.defaults import SMOKE, base_config, with_regions, with_variants

VARIANTS = {
    "smoke": {
        **SMOKE,
        "groups.vision": "fusiform",
        "groups.speech": "ba22,angular",
        "regions.parts": 2,
    },
}


def get_config(variant: str = "") -> ConfigDict:
    config = with_regions(base_config())
    config.method = "region_vote"
    config.baselines = "demographics,pnn,linear,trees"
    config.groups = {
        "memory": "hippocampus,entorhinal",
        "vision": "v1,v2,v3,v4,v5",
        "speech": "ba44,ba45,ba22,angular",
        "other": "",
    }
    # For a ready table, in FreeSurfer's and ADNI's names
    config.group_columns = {
        "memory": "*hippocamp*,*entorhinal*",
        "vision": "*calcarine*,*_cuneus*,*lingual*,*occipital*,*fusiform*,v[1-5]*,*_v[1-5]*",
        "speech": "*parsopercularis*,*parstriangularis*,*superiortemporal*,*inferiorparietal*,"
        "*angular*,*broca*,*wernicke*,*ba4[45]*,*ba22*",
    }
    config.vote = {"bins": 4}
    return with_variants(config, variant, VARIANTS)
