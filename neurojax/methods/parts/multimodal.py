"""What the speech, fusion and graph methods share: inputs, checks and training."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree
from ml_collections import ConfigDict
from scipy.special import softmax

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.joins import known
from neurojax.cohort.modalities import modalities, modality
from neurojax.cohort.modality_files import SERIES, with_series, with_speech, with_transcripts
from neurojax.cohort.splits import hold_out
from neurojax.errors import InputError
from neurojax.evaluation.summaries import listed
from neurojax.records import Model, Run
from neurojax.training import loop
from neurojax.training.batches import Rows, scoring_order

SCORING_BATCH = 64
NOTHING = "It has no input that can be used, so this is only the study's base rate."


def check_settings(config: ConfigDict, least: Mapping[str, float]) -> None:
    for key, value in least.items():
        if config[key] < value:
            raise InputError(f"{key} is {config[key]}. Give {value} or more.")
    if config.get("augment") and config.augment.get("modality_dropout", 0) >= 1:
        raise InputError("augment.modality_dropout is a share. Give 0 to below 1.")
    if config.harmonise.combat or config.harmonise.histogram:
        raise InputError(f"{config.method} does not harmonise its inputs. Leave harmonise.* out.")


def prepare(cohort: Cohort, config: ConfigDict) -> Cohort:
    """Measure each row's recordings, transcripts, fMRI and diffusion images."""
    aligned = (config.data.aligned or not config.data.table) if "data" in config else config.aligned
    cohort = with_transcripts(with_speech(cohort))
    for name in SERIES:
        if known(cohort.rows, name).any():
            from neurojax.imaging.atlas import load_atlas

            load_atlas(config.regional.atlas)  # its absence is no file's fault
            cohort = with_series(cohort, name, config.regional.atlas, aligned)
    return require_files(cohort, config)


def require_files(cohort: Cohort, config: ConfigDict) -> Cohort:
    """Refuse a study with no input, or with a column of files of which none can be used."""
    if "data" not in config:  # a saved model scores whatever it is given
        return cohort
    for column in ("audio", "transcript", *SERIES):
        faults = [each for each in cohort.problems if each.column == column and each.row]
        if faults and len(faults) >= known(cohort.rows, column).sum():
            raise InputError(
                f"No file in {column!r} can be used. {faults[0].message} To do without them, pass "
                f"--config.data.columns.{column}=none."
            )
    if not modalities(cohort):
        raise InputError(
            f"The table has no input for {config.method}. docs/fusion.md lists the columns that "
            "it reads."
        )
    return cohort


def warnings(model: Model, rows: Cohort) -> dict[str, np.ndarray]:
    """For `predict`'s qc: what each row was scored without."""
    pairs = zip(model["wide"]["names"], model["wide"]["encoders"], strict=True)
    names = np.array([name for name, encoder in pairs if encoder])
    lacks = ~np.stack([modality(rows, name)[0] for name in names], axis=1)
    return {
        NOTHING if pattern.all() else f"Scored without {listed(list(names[pattern]))}.": (
            lacks == pattern
        ).all(axis=1)
        for pattern in np.unique(lacks[lacks.any(axis=1)], axis=0)
    }


def trust_and_people(train: Cohort, config: ConfigDict) -> dict[str, Any]:
    """How far the deep path counts, which grows with the labelled people, and their number."""
    people = train.rows.loc[train.labels >= 0, "subject"].nunique()
    trust = people / (people + config.model.trust_people)
    return {"trust": np.float32(trust), "people": np.float32(people)}


def train_network(
    learner: Any,
    train: Cohort,
    columns: Mapping[str, Any],
    constants: PyTree,
    config: ConfigDict,
    run: Run,
    used: np.ndarray,
) -> Model:
    """Train on the `used` rows of the columns, less any people who validate."""
    settings = loop.Settings(**config.train)
    validating = hold_out(train, settings.validation, loop.seed_of(run.key))
    validating &= (used & ~validating).any()
    taught, judged = (
        Rows.of({name: v[own] for name, v in columns.items()}, train.groups[own])
        for own in (used & ~validating, used & validating)
    )
    weights = jax.tree.map(np.float32, config.loss.to_dict())
    dropout = np.float32(config.augment.modality_dropout)
    given = constants | {"weights": weights, "dropout": dropout}
    return saved(learner, loop.train(learner, taught, judged, given, settings, run))


def saved(learner: Any, trained: loop.Trained) -> Model:
    net = {k: v for k, v in asdict(learner.net).items() if k not in ("parent", "name", "dtype")}
    return {"net": net, "params": trained.params, "step": trained.step, "curves": trained.curves}


def in_batches(score: Callable[[np.ndarray], PyTree], count: int) -> PyTree:
    """`score` of every row number. Batches are of one size, so no row's sums depend on the rest."""
    with jax.default_matmul_precision("highest"):
        parts = [jax.device_get(score(index)) for index in scoring_order(count, SCORING_BATCH)]
    return jax.tree.map(lambda *each: np.concatenate(each)[:count], *parts)


def with_prior(model: Model, evidence: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Probabilities. A row with no modality has no evidence, and so gets the base rate."""
    evidence = np.where(present.any(axis=1, keepdims=True), evidence, 0)
    return softmax(model["wide"]["log_prior"] + evidence, axis=1)
