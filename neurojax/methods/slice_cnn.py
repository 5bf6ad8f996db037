"""A network on slices, with image quality control, augmentation and class weights."""

from dataclasses import asdict, dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jaxtyping import Array, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.slices import SIDE, Cutting, as_slices, read_slices
from neurojax.cohort.splits import hold_out
from neurojax.errors import InputError
from neurojax.evaluation.metrics import Probabilities
from neurojax.imaging.augment import Augmentation, augment
from neurojax.methods.parts import slice_maps, slice_quality, slice_results
from neurojax.methods.parts.slice_results import by_scan, class_weights, sliced
from neurojax.models.backbones import BACKBONES
from neurojax.models.slice_nets import SliceNet
from neurojax.records import Model, Predictions, Run, Section
from neurojax.training import loop
from neurojax.training.batches import Batch, Rows, scoring_order, training_order

TASK = "classify"
SCORING_SLICES = 16
MOMENT_BATCHES = 16
SMOOTHING = 0.1


@dataclass(frozen=True)
class Learner:
    """A row is a sequence of slices, of one unless the network reads them in order."""

    net: SliceNet
    augmentation: Augmentation

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, PyTree]:
        return self.net.init(key, batch["x"][0])["params"], {}

    def loss(
        self, params: PyTree, state: PyTree, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Array, tuple[PyTree, dict]]:
        channels_last = jnp.moveaxis(jnp.float32(batch["x"]), 1, -1)[:, :, :, None]
        x = jnp.moveaxis(augment(key, channels_last, self.augmentation)[:, :, :, 0], -1, 1)
        return self.validate(params, batch | {"x": x}, constants).mean(), (state, {})

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Array:
        logits = _measured(self.net, params, batch["x"])[0].reshape(*batch["label"].shape, -1)
        # Smoothing towards the training mix adds no doubt in favour of a rare class.
        targets = jax.nn.one_hot(batch["label"], self.net.classes)
        targets += SMOOTHING * (constants["shares"] - targets)
        return (batch["weight"] * optax.softmax_cross_entropy(logits, targets)).mean(1)


def check(config: ConfigDict) -> None:
    Cutting(**config.slices)
    if config.model.backbone not in BACKBONES:
        raise InputError(f"model.backbone must be one of {', '.join(BACKBONES)}.")
    if config.model.size not in ("small", "full") or config.model.class_cap < 1:
        raise InputError("Give a model.size of small or full, and a model.class_cap of 1 or more.")


def describe(config: ConfigDict) -> str:
    return (
        f"The network was {config.model.backbone} ({config.model.size} size), trained from "
        f"scratch on {SIDE} × {SIDE} slices for {config.train.steps} steps of "
        f"{config.train.batch} rows. A scan's probability is the mean over its slices."
    )


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    cutting, settings = Cutting(**config.slices), loop.Settings(**config.train)
    scans, seed = train.take(train.labels >= 0), loop.seed_of(run.key)
    slices = as_slices(scans, cutting)
    sequence = len(slices) // len(scans) if config.model.backbone == "cnn_lstm" else 1
    if config.model.backbone == "cnn_lstm" and sequence == 1:
        raise InputError(
            "cnn_lstm reads a volume's slices in order, and each row here is one slice. Give "
            "volumes and a slices.count above 1, or another model.backbone."
        )
    net = config.model.backbone, config.model.size == "full", len(train.classes), sequence
    model: Model = {"cutting": asdict(cutting), "net": net, "quality": slice_quality.limits(slices)}
    good = slice_quality.faults(model["quality"], slices) == ""
    labels = slices.labels.astype(np.int32)
    weights = good * class_weights(labels, slices.rows["subject"], config.model.class_cap)
    shares = np.bincount(labels, weights, len(train.classes)) / weights.sum()

    def rows(chosen: np.ndarray) -> Rows:
        own = np.flatnonzero(chosen).reshape(-1, sequence)
        # Shuffled, since validation normalises by the batch too.
        own = np.random.default_rng(seed).permutation(own[good[own].any(1)])
        return Rows(
            len(own),
            lambda i: {
                "x": read_slices(slices, own[i].ravel()).reshape(-1, sequence, SIDE, SIDE),
                "label": labels[own[i]],
                "weight": weights[own[i]],
            },
        )

    validating = hold_out(slices, settings.validation, seed)
    learner = Learner(SliceNet(*net, settings.dtype), Augmentation(**config.augment))
    training, constants = rows(~validating), {"shares": np.float32(shares)}
    trained = loop.train(learner, training, rows(validating), constants, settings, run)
    # The parameters are an average over steps, so no step's own moments fit them.
    order, params = training_order(training, MOMENT_BATCHES, settings.batch, seed), trained.params
    moments = jax.device_get(
        [_moments(SliceNet(*net), params, training.read(i)["x"]) for i in order]
    )
    variables = {"params": params, **jax.tree.map(lambda *each: np.mean(each, axis=0), *moments)}
    return model | {"variables": variables, "curves": trained.curves}


def predict(model: Model, rows: Cohort) -> Predictions:
    return by_scan(_probabilities(model, sliced(model, rows)), rows)


def warnings(model: Model, rows: Cohort) -> dict[str, np.ndarray]:
    faults = slice_quality.faults(model["quality"], sliced(model, rows)).reshape(len(rows), -1)
    return {
        f"Beside the training slices, one here is {fault}.": (faults == fault).any(1)
        for fault in np.unique(faults[faults != ""])
    }


def examine(model: Model, held_out: Cohort) -> pd.DataFrame:
    members = model["members"]
    slices = sliced(members[0], held_out)
    table = slice_results.slice_table(model, slices, [_probabilities(m, slices) for m in members])
    return table.assign(fault=slice_quality.faults(members[0]["quality"], slices))


def explain(model: Model, train: Cohort, held_out: Cohort, run: Run) -> list[Section]:
    maps = slice_maps.sections(SliceNet(*model["net"]), model["variables"], sliced(model, held_out))
    return [*maps, slice_results.report_curves(model)]


def sheet(model: Model, row: Cohort, prediction: pd.Series) -> list[Section]:
    member = model["members"][0]
    slices = sliced(member, row)
    pixels = np.asarray(read_slices(slices, np.arange(len(slices))), np.float32)
    return [slice_maps.of_one_scan(SliceNet(*member["net"]), member["variables"], pixels)]


def conclude(
    tables: dict, cohort: Cohort, config: ConfigDict, workdir: Path, details: pd.DataFrame
) -> tuple[list[str], list[Section]]:
    scored = slice_results.Scored(details, cohort, config)
    by_slice = None if config.model.backbone == "cnn_lstm" else (fit, predict)
    sentences, sections = slice_results.shared_findings(scored, cohort, config, by_slice)
    return sentences, [*sections, slice_quality.section(scored.slices)]


def _probabilities(model: Model, slices: Cohort) -> Probabilities:
    net, variables = SliceNet(*model["net"]), jax.device_put(model["variables"])
    order = scoring_order(len(slices), net.sequence * -(-SCORING_SLICES // net.sequence))
    return np.vstack([_apply(net, variables, read_slices(slices, i)) for i in order])[: len(slices)]


def _measured(net: SliceNet, params: PyTree, sequences: Array) -> tuple[Array, PyTree]:
    """Logits under the batch's own moments, and those moments."""
    slices = sequences.reshape(-1, SIDE, SIDE)
    (logits, _), moments = net.apply({"params": params}, slices, mutable=["moments"])
    return logits, moments


@jax.jit(static_argnames="net")
def _moments(net: SliceNet, params: PyTree, sequences: Array) -> PyTree:
    return _measured(net, params, sequences)[1]


@jax.jit(static_argnames="net")
def _apply(net: SliceNet, variables: PyTree, slices: Array) -> Array:
    with jax.default_matmul_precision("highest"):
        return jax.nn.softmax(net.apply(variables, slices)[0])
