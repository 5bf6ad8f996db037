"""Say which class a scan or visit belongs to, from that row's inputs alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from warnings import catch_warnings

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.evaluation import calibration
from neurojax.records import Evidence, Model
from neurojax.tasks import classify_scores, classify_sections
from neurojax.tasks.task import Targets

VISIBLE = (
    "subject", "visit", "record", "image", "pet", "slice", "site", "sex", "group", "file", "row",
)  # fmt: skip
BLANK = {"label": "", "age": np.nan, "time": np.nan}
RESAMPLES = (20, 20_000)


def questions(cohort: Cohort, reads: Sequence[str] = ()) -> Cohort:
    """The inputs and what names them. Any other column is hidden unless the method reads it."""
    shown = {*VISIBLE, *reads} - {"label"}
    rows = cohort.rows[[name for name in cohort.rows if name in shown]]
    rows = rows.assign(**{name: blank for name, blank in BLANK.items() if name not in shown})
    return replace(cohort, rows=rows, flow=(), problems=(), truth=None)


def answers(cohort: Cohort) -> pd.DataFrame:
    table = cohort.rows[["subject", "visit", "label"]].copy()
    file = "image" if "image" in cohort.rows else "audio"
    for name, source in {"input": file, "slice": "slice", "age": "age"}.items():
        if source in cohort.rows and cohort.rows[source].replace("", None).notna().any():
            table[name] = cohort.rows[source]
    return table.reset_index(drop=True)


def given_away(train: Cohort) -> list[str]:
    """Predictions that are not reported, because an input restates their target."""
    with np.errstate(all="ignore"), catch_warnings(action="ignore"):  # constant columns
        agreement = train.measures.corrwith(train.rows["age"]).abs()
    return ["age_predicted"] if (agreement > 0.995).any() else []


def check_targets(targets: Targets) -> None:
    for name in ("sensitivity", "coverage", "prevalence"):
        if not 0 < getattr(targets, name) < 1:
            raise InputError(
                f"evidence.{name} is {getattr(targets, name)}. "
                "Give a share above 0 and below 1, such as 0.9 for 90%."
            )
    if not RESAMPLES[0] <= targets.resamples <= RESAMPLES[1]:
        raise InputError(
            f"evidence.resamples is {targets.resamples}. Give {RESAMPLES[0]} to {RESAMPLES[1]}."
        )


def calibrate(held_out: pd.DataFrame, classes: Sequence[str], targets: Targets) -> Model:
    """Fit the calibration, the threshold for the target sensitivity and the conformal floor.

    A person counts once however many rows they have, and each row is judged by its own label.
    The threshold and the floor therefore hold for one scan of a new person, as `decide` uses them.
    """
    check_targets(targets)
    held_out = held_out[held_out["label"].isin(classes)]
    labels, subjects = pd.Index(classes).get_indexer(held_out["label"]), held_out["subject"]
    weights = calibration.person_weights(subjects)
    raw = classify_scores.probabilities(held_out, classes)
    fitted = calibration.fit_calibration(raw, labels, weights)
    calibrated = calibration.apply_calibration(fitted, raw)
    risks = classify_scores.risk(calibrated[labels > 0])
    patient_weights = calibration.person_weights(subjects[labels > 0])
    truths = calibrated[np.arange(len(labels)), labels]
    return {
        "classes": list(classes),
        "calibration": fitted,
        "threshold": calibration.conformal_floor(risks, patient_weights, targets.sensitivity),
        "set_floor": calibration.conformal_floor(truths, weights, targets.coverage),
    }


def decide(rule: Model, predictions: pd.DataFrame) -> pd.DataFrame:
    """Calibrate `p_<class>`, and add `positive` (not a control) and `set`, such as `CN|MCI`."""
    classes = rule["classes"]
    raw = classify_scores.probabilities(predictions, classes)
    calibrated = calibration.apply_calibration(rule["calibration"], raw)
    members = calibration.conformal_sets(calibrated, rule["set_floor"])
    kinds, kind = np.unique(members, axis=0, return_inverse=True)
    names = np.array([classify_scores.OR.join(np.array(classes)[each]) for each in kinds], str)
    return predictions.assign(
        **{f"p_{name}": column for name, column in zip(classes, calibrated.T, strict=True)},
        positive=classify_scores.risk(calibrated) >= rule["threshold"],
        set=names[kind],
    )


def evaluate(
    predictions: Mapping[str, pd.DataFrame], cohort: Cohort, targets: Targets, seed: int
) -> Evidence:
    """Score the method, which comes first, and its baselines. `cohort.classes` are the models'."""
    check_targets(targets)
    results = classify_scores.score(predictions, cohort, targets, seed)
    return Evidence(
        results.metrics,
        classify_sections.verdict(results, targets),
        classify_sections.sections(results, targets),
        results.headlines,
    )
