"""Fitting one method to one fold's training people, and asking the result about others."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.splits import TEST_SHARE, hold_out, inner_parts
from neurojax.errors import InputError
from neurojax.evaluation.calibration import person_weights
from neurojax.io.models import load_model, save_model
from neurojax.records import Model, Predictions, Run
from neurojax.study import team
from neurojax.study.plugins import code_digest, load_method, task_of
from neurojax.tasks.classify_scores import probabilities
from neurojax.tasks.task import Targets
from neurojax.training.loop import seed_of


def targets_of(config: ConfigDict) -> Targets:
    return Targets(**{k: v for k, v in config.evidence.items() if k != "shuffle_labels"})


def inner_held_out(train: Cohort, config: ConfigDict, run: Run) -> list[np.ndarray]:
    """For each member of the ensemble, the rows that it leaves out for calibration."""
    seed = seed_of(run.key)
    if config.split.inner == 1 or (config.split.folds == 1 and not config.split.file):
        parts = [hold_out(train, TEST_SHARE / (1 - TEST_SHARE), seed)]
    else:
        part = inner_parts(train, config.split.inner, seed)
        parts = [part == each for each in range(part.max() + 1)]
    if not np.any(parts):
        raise InputError(
            "A fold has too few training people to spare any for calibration. Add more."
        )
    return parts


def cross_fit(
    name: str, train: Cohort, inner: list[np.ndarray], config: ConfigDict, run: Run
) -> Model:
    """An ensemble, and a decision rule from people whom their member never saw.

    Every training person teaches most members and calibrates through one, so none is spent on
    calibration alone. Finished members wait in `run.checkpoints`, so that a rerun skips them.
    """
    method = load_method(name)
    task, members, held_out = task_of(method), [], []
    for place, out in enumerate(inner):
        own = replace(run, key=jax.random.fold_in(run.key, place))
        members.append(_fit_member(method, train, ~out, config, own, place))
        left_out = train.take(out)
        raw = _ask(method, members[-1:], questions(method, left_out))
        held_out.append(beside(task.answers(left_out), _table(raw, train.classes)))
    unseen = pd.concat(held_out, ignore_index=True)
    rule = task.calibrate(unseen, train.classes, targets_of(config))
    name = str(Path(name).resolve()) if name.endswith(".py") else name
    model = {"method": name, "classes": list(train.classes), "members": members, "rule": rule}
    model["code"] = code_digest(name)
    if config.search:
        model["inner_loss"] = log_loss(task.decide(rule, unseen), train.classes)
    model["unscored"] = task.given_away(train) if hasattr(task, "given_away") else []
    if hasattr(method, "operating_points"):
        model["points"] = method.operating_points(task.decide(rule, unseen), train.classes, config)
    return model


def log_loss(predictions: pd.DataFrame, classes: Sequence[str]) -> float:
    """The mean over people of minus the log of the probability given to each row's label."""
    known = predictions[predictions["label"].isin(classes)]
    truths = pd.Index(classes).get_indexer(known["label"])
    given = probabilities(known, classes)[np.arange(len(known)), truths]
    return float(np.average(-np.log(given.clip(1e-12)), weights=person_weights(known["subject"])))


def _fit_member(
    method: ModuleType, train: Cohort, taught: np.ndarray, config: ConfigDict, run: Run, place: int
) -> Model:
    def fit(checkpoints: Path | None) -> Model:
        team.announce_member(taught, config, run)
        return method.fit(train.take(taught), config, replace(run, checkpoints=checkpoints))

    if run.checkpoints is None:
        return fit(None)
    saved, checkpoints = run.checkpoints / f"member_{place}", run.checkpoints / f"steps_{place}"
    if not saved.exists():
        save_model(saved, fit(checkpoints))
        shutil.rmtree(checkpoints, ignore_errors=True)
    return load_model(saved)


def questions(method: ModuleType, cohort: Cohort) -> Cohort:
    return task_of(method).questions(cohort, getattr(method, "READS", ()))


def answer(
    model: Model, asked: Cohort, known: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The ensemble's calibrated answers and decisions, and its first member's codes.

    `known` holds columns about each question that the decision may read.
    """
    method = load_method(model["method"])
    raw = _ask(method, model["members"], asked)
    codes = {
        f"z_{name}_{place}": column
        for name, code in raw.codes.items()
        for place, column in enumerate(np.asarray(code).T)
    }
    table = _table(raw, model["classes"]).drop(columns=model["unscored"], errors="ignore")
    known = table[[]] if known is None else known
    decided = task_of(method).decide(model["rule"], beside(known, table))
    return decided.drop(columns=list(known)), pd.DataFrame(codes)


def held_out_predictions(model: Model, cohort: Cohort) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Answers and codes, each beside what identifies its row."""
    method = load_method(model["method"])
    truth = task_of(method).answers(cohort)
    table, codes = answer(model, questions(method, cohort))
    names = truth[[name for name in ("subject", "visit", "slice") if name in truth]]
    return beside(truth, table), beside(names, codes) if codes.size else codes


def beside(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    if len(left) != len(right):
        raise ValueError(f"The method gave {len(right)} answers to {len(left)} questions.")
    return pd.concat([left.reset_index(drop=True), right], axis=1)


def _ask(method: ModuleType, members: Sequence[Model], asked: Cohort) -> Predictions:
    each = [method.predict(member, asked) for member in members]
    shared = [name for name in each[0].values if all(name in one.values for one in each)]
    return Predictions(
        np.mean([one.probabilities for one in each], axis=0, dtype=float),
        {name: np.mean([one.values[name] for one in each], axis=0, dtype=float) for name in shared},
        each[0].codes,  # each member has a latent space of its own
        each[0].details,
    )


def _table(raw: Predictions, classes: Sequence[str]) -> pd.DataFrame:
    named = zip(classes, raw.probabilities.T, strict=True)
    table = pd.DataFrame({**{f"p_{name}": column for name, column in named}, **raw.values})
    return table.assign(details=pd.Series(raw.details, dtype=object)) if raw.details else table
