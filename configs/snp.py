"""Forecast each person's next visit with a sequential neural process and normalising flows."""

from ml_collections import ConfigDict

from neurojax.defaults import base_config, with_variants

NO_FLOW = {"model.flows": ""}
NO_TRANSFORMER = {"model.heads": 0}
LATENT_ONLY = {"model.deterministic": False}
VARIANTS: dict[str, dict] = {
    "smoke": {
        "baselines": "carry_forward,transitions,history_linear",
        "simulate.people": 60,
        "model.width": 8,
        "model.layers": 0,
        "model.flows": "householder",
        "model.flow_steps": 1,
        "train.steps": 40,
        "train.warmup": 5,
        "split.folds": 2,
        "split.inner": 2,
        "evidence.resamples": 100,
    },
    "paper": {
        "model.width": 128,
        "model.layers": 2,
        "model.heads": 4,
        "model.latent": 8,
        "model.flow_steps": 4,
    },
    # The paper's ablations.
    "np": NO_TRANSFORMER | NO_FLOW,
    "latent_only": LATENT_ONLY | NO_FLOW,
    "deterministic_only": {"model.latent": 0},
    "no_flow": NO_FLOW,
    "flow_only": LATENT_ONLY | NO_TRANSFORMER | {"model.window": 1},
    "np_flow": NO_TRANSFORMER,
    # The paper's flow without ours, and the network without the linear shortcut.
    "householder": {"model.flows": "householder"},
    "no_shortcut": {"model.shortcut": False},
}
SWEEPS = {
    "ablations": [
        "no_flow", "np_flow", "np", "deterministic_only", "latent_only", "flow_only",
        "householder", "no_shortcut",
    ],
    "flow_steps": ["model.flow_steps=1,2,4,8"],
    "width": ["model.width=16,32,64,128"],
    "depth": ["model.layers=0,1,2,3"],
}  # fmt: skip


def get_config(variant: str = "") -> ConfigDict:
    """Append `:smoke` to the config path for a quick run, or any other of `VARIANTS`."""
    config = base_config()
    config.method = "snp"
    config.baselines = "carry_forward,transitions,history_linear,history_trees,lstm,minimal_rnn"
    config.codes = ""  # a cdaa study's workdir, whose codes of each visit's scan become inputs
    config.data.channels = "none"  # scans are read only for those codes
    config.simulate.people = 400
    config.model = {
        "window": 4,  # visits that the network reads; the shortcut's summary reads up to 16
        "width": 32,
        "layers": 1,
        "heads": 2,
        "latent": 4,
        "deterministic": True,
        "shortcut": True,
        "flows": "householder,spline",
        "flow_steps": 2,
    }
    config.loss = {
        "visits_ahead": 3,  # targets of each history: the next visit, and some from the rest
        "kl_warmup": 150,  # steps; without it the latent path is never used
        "encoder_decay": 25.0,
        "head_decay": 25.0,
    }
    config.train.update(steps=300, batch=64, learning_rate=1.5e-2, validation=0.0)
    return with_variants(config, variant, VARIANTS)
