"""A transformer on log-mel windows with SpecAugment, added to a wide linear path."""

from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import RECORDS
from neurojax.cohort.modality_files import with_speech
from neurojax.cohort.splits import hold_out
from neurojax.errors import InputError
from neurojax.evaluation.calibration import person_weights
from neurojax.features.logmel import BANDS
from neurojax.methods.baselines.voice import speech_alone
from neurojax.methods.parts import age_matching, modality_report, multimodal
from neurojax.methods.parts.encoders import encode, fit_encoders
from neurojax.methods.parts.fusion_loss import surprise
from neurojax.models.speech import FRAMES_A_TOKEN, SpeechTransformer, Windows, spec_augment
from neurojax.objectives.elbo import cross_entropy
from neurojax.records import Model, Predictions, Run, Section
from neurojax.training import loop
from neurojax.training.batches import Batch, Rows

TASK = "classify"
READS = RECORDS
warnings, explain = multimodal.warnings, modality_report.explain


@dataclass(frozen=True)
class Listener:
    """The training loop's Learner. A row is a window, with its recording's wide `logits`."""

    net: SpeechTransformer
    most_frames: int
    most_bands: int

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, None]:
        return self.net.init(key, batch["windows"])["params"], None

    def loss(
        self, params: PyTree, state: None, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Array, tuple[None, dict[str, Array]]]:
        heard = spec_augment(key, batch["windows"], self.most_frames, self.most_bands)
        logits = batch["logits"] + _evidence(self.net, params, heard)
        return cross_entropy(logits, batch["label"], weights=batch["weight"]), (None, {})

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Float[Array, " batch"]:
        return surprise(batch["logits"] + _evidence(self.net, params, batch["windows"]), batch)


def check(config: ConfigDict) -> None:
    model, augment = config.model, config.augment
    least = {"model.heads": 1, "model.layers": 1, "model.width": 1, "model.frames": FRAMES_A_TOKEN}
    multimodal.check_settings(config, least)
    if model.width % model.heads or model.frames % FRAMES_A_TOKEN:
        raise InputError(
            f"model.width must be a multiple of model.heads, and model.frames of {FRAMES_A_TOKEN}."
        )
    if augment.frames > model.frames or augment.bands > BANDS:
        raise InputError(f"augment.frames may be up to model.frames, and augment.bands {BANDS}.")


def describe(config: ConfigDict) -> str:
    model = config.model
    wide = " Its evidence was added to that of a linear model on voice and band measures."
    return (
        f"Recordings were resampled to 16 kHz, trimmed, levelled and turned into {BANDS} log-mel "
        f"bands. A transformer ({model.layers} layers of width {model.width}) scored windows of "
        f"{model.frames * 10} ms, which were averaged over each recording.{wide * model.wide}"
    )


def prepare(cohort: Cohort, config: ConfigDict) -> Cohort:
    return multimodal.require_files(with_speech(cohort, spectrograms=True), config)


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    settings, seed = loop.Settings(**config.train), loop.seed_of(run.key)
    wide, encoded = fit_encoders(speech_alone(train), seed)
    heard = train.blocks["speech"].iloc[train.rows["record_speech"][encoded.present[:, 0]]]
    means, deviations = (heard.filter(regex=rf"^band_\d+_{k}$").to_numpy() for k in ("mean", "sd"))
    trust = multimodal.trust_and_people(train, config)["trust"] if config.model.wide else 1.0
    model: Model = {
        "wide": wide,
        "shares": [float(config.model.wide), float(trust)],  # of the wide path and the transformer
        "frames": config.model.frames,
        "mean": means.mean(axis=0),
        "scale": np.sqrt(means.var(axis=0).mean() + np.mean(deviations**2)) + 1e-6,
    }
    logits = (wide["log_prior"] + _wide_evidence(model, encoded.inputs)).astype(np.float32)
    labels = train.labels.astype(np.int32)

    def rows(chosen: np.ndarray) -> Rows:
        row, start = _windows(train, chosen & (labels >= 0), model["frames"])
        weight = person_weights(train.groups[row]).astype(np.float32)
        columns = {"label": labels[row], "logits": logits[row], "weight": weight}
        return Rows(
            len(row),
            lambda i: (
                {"windows": _cut(model, train, row[i], start[i])}
                | {name: values[i] for name, values in columns.items()}
            ),
        )

    sizes = {name: config.model[name] for name in ("width", "layers", "heads")}
    net = SpeechTransformer(len(train.classes), **sizes, dtype=settings.dtype)
    learner = Listener(net, config.augment.frames, config.augment.bands)
    validating = hold_out(train, settings.validation, seed)
    trained = loop.train(learner, rows(~validating), rows(validating), {}, settings, run)
    return model | multimodal.saved(learner, trained)


def predict(model: Model, rows: Cohort) -> Predictions:
    encoded = encode(model["wide"], speech_alone(rows))
    evidence = _wide_evidence(model, encoded.inputs).astype(float)
    if encoded.present.any():
        row, start = _windows(rows, encoded.present[:, 0], model["frames"])
        net, params = SpeechTransformer(**model["net"]), jax.device_put(model["params"])
        each = multimodal.in_batches(
            lambda i: _evidence(net, params, _cut(model, rows, row[i], start[i])), len(row)
        )
        np.add.at(evidence, row, model["shares"][1] * each / np.bincount(row)[row, None])
    return Predictions(multimodal.with_prior(model, evidence, encoded.present))


def conclude(
    tables: dict[str, pd.DataFrame], cohort: Cohort, config: ConfigDict, workdir: Path
) -> tuple[list[str], list[Section]]:
    sentences, sections = age_matching.conclude(tables, cohort, config)
    if unheard := np.sum(cohort.rows["record_speech"] < 0):
        sentences.append(f"{unheard:,} rows have no usable recording, and got the base rate.")
    return sentences, sections


@jax.jit(static_argnames="net")
def _evidence(net: SpeechTransformer, params: PyTree, windows: Windows) -> Array:
    return net.bind({"params": params})(windows)


def _wide_evidence(model: Model, inputs: np.ndarray) -> Float[np.ndarray, "rows classes"]:
    return model["shares"][0] * inputs[:, 0, : len(model["wide"]["log_prior"])]


def _windows(cohort: Cohort, chosen: np.ndarray, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Each window's row and first frame. They cover a recording, overlapping by half or more."""
    records = cohort.rows["record_speech"].to_numpy()
    rows = np.flatnonzero(chosen & (records >= 0))
    lasts = [max(len(cohort.blocks["log_mel"][record]) - frames, 0) for record in records[rows]]
    starts = [np.linspace(0, last, 1 - (-2 * last // frames), dtype=int) for last in lasts]
    return np.repeat(rows, list(map(len, starts))), np.concatenate([np.zeros(0, int), *starts])


def _cut(
    model: Model, cohort: Cohort, rows: Int[np.ndarray, " n"], starts: Int[np.ndarray, " n"]
) -> Float[np.ndarray, "n frames bands"]:
    """Standardised windows. A recording shorter than one is repeated."""
    records, span = cohort.rows["record_speech"].to_numpy()[rows], np.arange(model["frames"])
    windows = [
        cohort.blocks["log_mel"][record].take(start + span, axis=0, mode="wrap")
        for record, start in zip(records, starts, strict=True)
    ]
    return ((np.stack(windows) - model["mean"]) / model["scale"]).astype(np.float32)
