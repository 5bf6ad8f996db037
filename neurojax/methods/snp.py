"""Forecast later visits with a sequential neural process and normalising flows."""

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.defaults import listed
from neurojax.errors import InputError
from neurojax.methods import forecaster
from neurojax.models.flows import FLOWS
from neurojax.models.neural_process import NeuralProcess
from neurojax.records import Model, Predictions, Run, Section
from neurojax.tasks import forecast

TASK = "forecast"


def check(config: ConfigDict) -> None:
    forecaster.check(config)
    network(_design(config))


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    design = _design(config)
    return forecaster.fit(network(design), train, config, run) | {"design": design}


def predict(model: Model, rows: Cohort) -> Predictions:
    return forecaster.predict(network(model["design"]), model, rows)


def explain(model: Model, train: Cohort, held_out: Cohort, run: Run) -> list[Section]:
    sections = [_curves(model["curves"])]
    questions = forecast.questions(held_out)
    if len(questions):
        batch, out = forecaster.run_network(network(model["design"]), model, questions)
        if "attention" in out:
            sections.append(_attention(out["attention"], batch["present"] > 0))
    return sections


def network(design: Model) -> NeuralProcess:
    """The network that the config's `model` block describes."""
    flows = tuple(listed(design["flows"]))
    rules = {
        "flows": (set(flows) <= set(FLOWS), f"Give any of {', '.join(FLOWS)}, or nothing."),
        "flow_steps": (design["flow_steps"] > 0, "Give 1 or more, or empty model.flows."),
        "latent": (
            design["latent"] % 2 == 0 and design["latent"] >= 2 * (not design["deterministic"]),
            "Give an even number; 0 needs model.deterministic.",
        ),
        "heads": (design["heads"] >= 0, "Give 0 or more."),
        "width": (
            design["width"] > 0 and design["width"] % max(design["heads"], 1) == 0,
            "Give a multiple of model.heads.",
        ),
    }
    for key, (holds, remedy) in rules.items():
        if not holds:
            raise InputError(f"model.{key} is {design[key]!r}. {remedy}")
    return NeuralProcess(**design).clone(flows=flows)


def _design(config: ConfigDict) -> Model:
    return {key: value for key, value in config.model.items() if key != "window"}


def _curves(curves: dict[str, np.ndarray]) -> Section:
    table = pd.DataFrame(curves).drop(columns=["loss", "gradient_norm"]).dropna(axis=1, how="all")
    text = (
        "One model of the first fold. 'visits' and 'conversion' are negative log-likelihoods. 'kl' "
        "is what the later visits tell the latent path, in nats; at zero that path is unused."
    )
    options = {"x": "step", "y": "value", "panel": "term"}
    long = table.melt("step", var_name="term")
    return Section("training", "Training", text, "lines", long, options=options)


def _attention(weights: np.ndarray, present: np.ndarray) -> Section:
    question, slot = np.nonzero(present)
    x, y = "Visits back (0 is the latest)", "Visits in the window"
    cells = {x: present.shape[1] - 1 - slot, y: present.sum(1)[question]}
    table = pd.DataFrame(cells | {"Attention": weights[present]}).groupby([y, x]).mean()
    text = (
        "The mean weight that the forecast's time puts on each past visit, for held-out people of "
        "the first fold. Each row sums to one. The linear shortcut reads the history too, so an "
        "even row does not mean that all visits count alike."
    )
    options = {"x": x, "y": y, "value": "Attention"}
    title = "Attention over past visits"
    return Section("attention", title, text, "heatmap", table.reset_index(), options=options)
