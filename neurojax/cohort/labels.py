"""Labels: their spelling, their order, merging them, and stable against converting MCI."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.names import natural
from neurojax.cohort.sheet import Sheet, some
from neurojax.defaults import listed
from neurojax.errors import InputError, Problem

CONTROLS = (
    "cn", "hc", "nc", "nl", "cu", "control", "controls", "ctrl", "ctl", "healthy", "healthycontrol",
    "normal", "cognitivelynormal", "nondemented",
)  # fmt: skip
NEGATIVES = ("0", "no", "false", "negative", "none", "stable", "nonconverter", "noimpairment")
MCI = ("emci", "smci", "mci", "lmci", "pmci")
DEMENTIA = ("ad", "alzheimer", "alzheimers", "alzheimersdisease", "dementia", "demented")
BY_SEVERITY = (
    "smc", "scd", "swedd", "prodromal", *MCI, "converted", "futuredementia", "verymild",
    "verymilddemented", "mild", "milddemented", "moderate", "moderatedemented", "severe",
    "impaired", *DEMENTIA, "pd", "parkinson", "parkinsons", "parkinsonsdisease", "patient",
    "case",
)  # fmt: skip
STABLE, CONVERTING = "sMCI", "pMCI"
MAX_CLASSES = 50


def _word(label: str) -> str:
    return re.sub(
        r"[\s\0_'’]|(?<=[a-z])-(?=[a-z])|\.$", "", unicodedata.normalize("NFKC", label).lower()
    )


def merge_labels(labels: pd.Series, merge: str, classes: Sequence[str], sheet: Sheet) -> pd.Series:
    """Apply `OLD=NEW,...`, and give labels that differ only in spelling a single one."""
    rules = [[side.strip() for side in rule.split("=")] for rule in listed(merge)]
    if any(len(rule) != 2 or not rule[0] for rule in rules):
        raise InputError(f"--config.data.merge is {merge!r}. Write it as 'EMCI=MCI,LMCI=MCI'.")
    present = (
        labels[labels != ""]
        .value_counts()
        .sort_index()
        .sort_values(ascending=False, kind="stable")
        .index
    )
    if idle := [old for old, _ in rules if _word(old) not in map(_word, present)]:
        sheet.say(f"No row has the label {some(idle)}, which --config.data.merge names.")
    merged = {_word(old): new for old, new in rules}
    spelling = {_word(name): name for name in reversed([*classes, *merged.values(), *present])}
    names = {old: merged.get(_word(old), spelling[_word(old)]) for old in present}
    names = {old: spelling[_word(new)] for old, new in names.items()}
    controls = [
        name for name in classes or dict.fromkeys(names.values()) if _word(name) in CONTROLS
    ]
    for old, new in names.items():
        if controls and _word(new) in CONTROLS and new not in classes:
            names[old] = controls[0]
        if names[old] != old and _word(old) not in merged:
            sheet.say(f"The label {old!r} is read as {names[old]!r}.")
    return labels.map(names | {"": ""}).astype(str)


def order_classes(labels: pd.Series, sheet: Sheet) -> tuple[str, ...]:
    """The labels with the control first, then by severity. Unfamiliar ones go alphabetically."""

    def rank(label: str) -> tuple[int, str]:
        word = _word(label)
        unfamiliar = -2 if word in CONTROLS + NEGATIVES else -1
        return BY_SEVERITY.index(word) if word in BY_SEVERITY else unfamiliar, natural(label)

    classes = tuple(sorted(set(labels.unique()) - {""}, key=rank))
    if len(classes) > 1 and rank(classes[0])[0] == -1:
        sheet.say(
            f"{classes[0]!r} is taken as the control class.",
            "To choose another, list the labels, control first, in --config.data.classes.",
        )
    return classes


def conversion(
    rows: pd.DataFrame, history: pd.DataFrame, years: float
) -> tuple[pd.Series, pd.Series]:
    """Which rows are a person's first with MCI, and each row's outcome, or "" if it is not known.

    Converting is dementia within `years`. Stable is being seen without it at `years` or later.
    """
    words = history["label"].map(_word)
    demented, people = words.isin(DEMENTIA), history["subject"]
    onset = history["time"].where(demented).groupby(people).min()
    well = (words != "") & ~demented & ~(history["time"] >= people.map(onset).astype(float))
    last_well = history["time"].where(well).groupby(people).max()
    until_onset = rows["subject"].map(onset).astype(float) - rows["time"]
    at_risk = rows["label"].map(_word).isin(MCI) & ~(until_onset <= 0)
    first = rows["time"] == rows["time"].where(at_risk).groupby(rows["subject"]).transform("min")
    followed = rows["subject"].map(last_well).astype(float) - rows["time"]
    slack = 1e-9  # a difference of times in years is not exact
    outcome = np.select(
        [until_onset <= years + slack, followed >= years - slack], [CONVERTING, STABLE], ""
    )
    return first & at_risk, pd.Series(outcome, rows.index, str)


def label_problems(cohort: Cohort) -> list[Problem]:
    """Why a classifier cannot be trained on this cohort, if it cannot."""
    file = cohort.rows["file"].iloc[0] if len(cohort) else ""
    present = sorted(set(cohort.rows["label"].unique()) - {""})
    if not present:
        hints = [p for p in cohort.problems if "columns.label=" in p.remedy]
        remedy = hints[0].remedy if hints else "Name its column with --config.data.columns.label."
        message = hints[0].message if hints else "No row has a label."
    elif absent := [name for name in cohort.classes if name not in present]:
        message = f"No row has the label {some(absent)}."
        remedy = "Correct --config.data.classes."
    elif len(present) == 1:
        message, remedy = f"Every label is {present[0]!r}.", "A study needs two classes or more."
    elif len(present) > MAX_CLASSES:
        message = f"There are {len(present):,} labels, and the limit is {MAX_CLASSES}."
        remedy = "Name the column of diagnoses with --config.data.columns.label."
    else:
        return []
    return [Problem("error", message, remedy, file)]
