"""Forecast each person's next visit with a sequential neural process and normalising flows."""

from ml_collections import ConfigDict

from neurojax.defaults import base_config
from neurojax.errors import InputError

NO_FLOW = {"flows": ""}
NO_TRANSFORMER = {"heads": 0}
DESIGNS = {
    "paper": {"width": 128, "layers": 2, "heads": 4, "latent": 8, "flow_steps": 4},
    # The paper's ablations.
    "np": NO_TRANSFORMER | NO_FLOW,
    "latent_only": {"deterministic": False} | NO_FLOW,
    "deterministic_only": {"latent": 0},
    "no_flow": NO_FLOW,
    "flow_only": {"window": 1, "deterministic": False} | NO_TRANSFORMER,
    "np_flow": NO_TRANSFORMER,
    # The paper's flow without ours, and the network without the linear shortcut.
    "householder": {"flows": "householder"},
    "no_shortcut": {"shortcut": False},
}


def get_config(variant: str = "full") -> ConfigDict:
    """Append `:smoke` to the config path for a quick run, or the name of one of `DESIGNS`."""
    config = base_config()
    config.method = "snp"
    config.baselines = "carry_forward,transitions,history_linear,history_trees,lstm,minimal_rnn"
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
        "visits_ahead": 3,  # targets of each history, which is what teaches longer horizons
        "kl_warmup": 150,  # steps; without it the latent path is never used
        "encoder_decay": 15.0,
        "head_decay": 40.0,
    }
    config.train.update(steps=300, batch=64, learning_rate=1.5e-2, validation=0.0)
    if variant == "smoke":
        config.baselines = "carry_forward,transitions,history_linear"
        config.simulate.people = 60
        config.model.update(width=8, layers=0, flows="householder", flow_steps=1)
        config.train.update(steps=40, warmup=5)
        config.split.update(folds=2, inner=2)
        config.evidence.resamples = 100
    elif variant in DESIGNS:
        config.model.update(DESIGNS[variant])
    elif variant != "full":
        raise InputError(f"snp has no variant {variant!r}. It has smoke, {', '.join(DESIGNS)}.")
    return config.lock()
