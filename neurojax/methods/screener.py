"""A two-stage screener: fixed features of each slice, PCA, then MLPs for disease and severity."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.slices import SIDE, Cutting, as_slices, read_slices
from neurojax.cohort.splits import hold_out
from neurojax.cohort.views import as_float32
from neurojax.errors import InputError
from neurojax.evaluation.metrics import Probabilities
from neurojax.features.slices import REGIONS, region_masks, slice_features
from neurojax.methods.parts import screener_report, slice_results
from neurojax.methods.parts.slice_components import (
    WIDTH,
    Features,
    components,
    features_of,
    fit_pca,
)
from neurojax.methods.parts.slice_results import by_scan, calibrated, class_weights, sliced
from neurojax.models.slice_nets import TwoStage
from neurojax.records import Model, Predictions, Run, Section
from neurojax.tasks.classify_scores import risk
from neurojax.training import loop
from neurojax.training.batches import Batch, Rows, scoring_order

TASK = "classify"
STAGES = ("detection", "severity")
SCORING_BATCH = 256

operating_points, sheet = screener_report.operating_points, screener_report.sheet


@dataclass(frozen=True)
class Learner:
    net: TwoStage

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, PyTree]:
        return self.net.init(key, batch["x"]), {}

    def loss(
        self, params: PyTree, state: PyTree, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Array, tuple[PyTree, dict]]:
        return self._errors(params, batch, {"dropout": key}).mean(), (state, {})

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Array:
        return self._errors(params, batch, {})

    def _errors(self, params: PyTree, batch: Batch, keys: dict) -> Array:
        """The first stage weighs patients and controls alike, and the second its own classes."""
        logs = jnp.asarray(self.net.apply(params, batch["x"], rngs=keys))
        patient = jax.nn.logsumexp(logs[:, 1:], axis=1)
        first = jnp.where(batch["label"] > 0, patient, logs[:, 0])
        second = logs[jnp.arange(len(logs)), batch["label"]] - first
        return -batch["first"] * first - batch["second"] * second


def check(config: ConfigDict) -> None:
    Cutting(**config.slices)
    model = config.model
    for stage in STAGES:
        if not re.fullmatch(r"[1-9]\d{0,3}(, ?[1-9]\d{0,3})*", model[stage]):
            raise InputError(f"model.{stage} is {model[stage]!r}. Give widths, such as 128,64.")
    if not 1 <= model.components <= WIDTH or not 0 <= model.dropout < 1 or model.class_cap < 1:
        raise InputError(
            f"Give model.components from 1 to {WIDTH}, model.dropout from 0 to below 1, and a "
            "model.class_cap of 1 or more."
        )


def describe(config: ConfigDict) -> str:
    widths = (config.model[stage].replace(",", "-") for stage in STAGES)
    return (
        f"{WIDTH:,} features of each {SIDE} × {SIDE} slice were reduced to "
        f"{config.model.components} components, for MLPs of {' and '.join(widths)} units. A "
        "class's probability is that of disease times that of the class given disease."
    )


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    cutting, settings = Cutting(**config.slices), loop.Settings(**config.train)
    slices, seed = as_slices(train.take(train.labels >= 0), cutting), loop.seed_of(run.key)
    features, sample = features_of(slices), np.random.default_rng(seed).permutation(len(slices))
    model: Model = {
        "cutting": asdict(cutting),
        "pca": fit_pca(features, config.model.components, seed),
        "mean_slice": as_float32(read_slices(slices, sample[:128])).mean(0),
        "net": [len(train.classes), *(config.model[stage] for stage in STAGES)],
    }
    labels, people, cap = slices.labels, slices.rows["subject"], config.model.class_cap
    columns = {
        "x": np.asarray(components(model["pca"], features), np.float32),
        "label": labels.astype(np.int32),
        "first": class_weights(np.minimum(labels, 1), people, cap),
        "second": class_weights(labels - 1, people, cap),
    }
    validating = hold_out(slices, settings.validation, seed)
    rows, validation = (
        Rows.of({name: values[chosen] for name, values in columns.items()})
        for chosen in (~validating, validating)
    )
    learner = Learner(_network(model, config.model.dropout))
    trained = loop.train(learner, rows, validation, {}, settings, run)
    return model | {"params": trained.params, "curves": trained.curves}


def predict(model: Model, rows: Cohort) -> Predictions:
    return by_scan(_probabilities(model, features_of(sliced(model, rows))), rows)


def examine(model: Model, held_out: Cohort) -> pd.DataFrame:
    """Each slice's probabilities, its risk with each region hidden, and the fold's thresholds."""
    members = model["members"]
    slices = sliced(members[0], held_out)
    features = features_of(slices)
    table = slice_results.slice_table(model, slices, [_probabilities(m, features) for m in members])
    filler = np.mean([member["mean_slice"] for member in members], axis=0)
    hidden = []
    for index in scoring_order(len(slices), 16):
        pixels = as_float32(read_slices(slices, index))
        hidden.append(
            [slice_features(np.where(mask, filler, pixels)) for mask in region_masks(SIDE)]
        )
    for region, own in zip(REGIONS, np.hstack(hidden)[:, : len(slices)], strict=True):
        table[region] = risk(calibrated(model, [_probabilities(m, own) for m in members]))
    return table.assign(**model["points"])


def explain(model: Model, train: Cohort, held_out: Cohort, run: Run) -> list[Section]:
    known, new = (sliced(model, cohort.take(cohort.labels >= 0)) for cohort in (train, held_out))
    if not len(new):
        return []
    inputs = [components(model["pca"], features_of(side)) for side in (known, new)]
    return [screener_report.lda_view(known, new, *inputs), slice_results.report_curves(model)]


def conclude(
    tables: dict, cohort: Cohort, config: ConfigDict, workdir: Path, details: pd.DataFrame
) -> tuple[list[str], list[Section]]:
    scored = slice_results.Scored(details, cohort, config)
    sentences, sections = slice_results.shared_findings(scored, cohort, config, (fit, predict))
    return sentences, [*sections, *screener_report.sections(scored, cohort, config)]


def _network(model: Model, dropout: float = 0.0) -> TwoStage:
    classes, *stages = model["net"]
    detection, severity = (tuple(map(int, widths.split(","))) for widths in stages)
    return TwoStage(classes, detection, severity, dropout)


def _probabilities(model: Model, features: Features) -> Probabilities:
    inputs, params = (
        np.asarray(components(model["pca"], features), np.float32),
        jax.device_put(model["params"]),
    )
    order = scoring_order(len(inputs), SCORING_BATCH)
    return np.vstack([_apply(_network(model), params, inputs[i]) for i in order])[: len(inputs)]


@jax.jit(static_argnames="net")
def _apply(net: TwoStage, params: PyTree, inputs: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return jnp.exp(jnp.asarray(net.apply(params, inputs)))
