"""Read a cohort as it comes, recording every problem and every exclusion on the way."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cohort.assemble import Sources, assemble, open_sources
from neurojax.cohort.cohort import Cohort, FlowStep
from neurojax.cohort.columns import FILES, FILES_OR_TEXT, SCANS, report_absent
from neurojax.cohort.filters import conditions, describe, meets
from neurojax.cohort.joins import known, surplus_rows
from neurojax.cohort.labels import CONVERTING, STABLE, conversion, merge_labels, order_classes
from neurojax.cohort.measures import choose_features, read_measures
from neurojax.cohort.modality_tables import choose_inputs, with_modalities
from neurojax.cohort.names import loose_ids, one_spelling
from neurojax.cohort.sheet import LISTED, Sheet, some
from neurojax.cohort.visits import name_visits, place_in_time, visit_identity
from neurojax.defaults import listed
from neurojax.errors import Problem

KEPT = (
    "subject", "visit", "time", "date", "label", "stage", "age", "sex", "site", "bmi", "slice",
    *FILES, *FILES_OR_TEXT, "group", "file", "row",
)  # fmt: skip


def read_cohort(
    table: str,
    *,
    join: str = "",
    images: str = "",
    preset: str = "",
    columns: Mapping[str, str] | None = None,
    features: str | Sequence[str] = "",
    classes: str | Sequence[str] = "",
    where: str = "",
    merge: str = "",
    conversion_years: float = 0.0,
    strict: bool = True,
    needs_scans: bool = True,
    modalities: Mapping[str, str] | None = None,
) -> Cohort:
    """The cohort that the config's `data` describes. docs/cohorts.md explains each option.

    Faults are collected in `problems`; InputError is raised only if nothing can be read.
    A sequence of `features` gives exact names. For a table that is only scored, pass
    `strict=False`: it need not have every column in `columns`. With `modalities`, even an empty
    mapping, no row is left out for lacking an input.
    """
    problems: list[Problem] = []
    columns, classes = dict((columns or {}).items()), tuple(dict.fromkeys(listed(classes)))
    sources = open_sources(str(table), join, images, preset, columns, problems)
    sheets = [source.sheet for source in sources.tables]
    barred = {
        n for t in sources.tables for n in t.sheet.names if re.match(t.preset.barred, n, re.I)
    }
    plain, inputs = choose_inputs(features, modalities, sheets, barred)
    names = _features(plain, sources, sheets, barred)
    rows = assemble(sources, [*names, *(each.column for each in inputs if each.numeric)], problems)
    report_absent(sheets, rows, columns, strict)
    rows = _with_every_column(rows, sheets[0])
    rows["label"] = merge_labels(rows["label"], merge, classes, sheets[0])
    rows = place_in_time(rows, sheets[0])

    start = FlowStep("Rows read", len(rows), rows["subject"].nunique())
    cohort = Cohort(rows, pd.DataFrame(index=rows.index), classes, flow=(start,))
    for reason in sorted(set(rows["dropped"].unique()) - {""}):
        cohort = cohort.exclude(cohort.rows["dropped"].to_numpy() == reason, reason)
    history = cohort.rows
    for condition in conditions(where):
        cohort = cohort.exclude(~meets(condition, cohort.rows, sheets), describe(condition, sheets))
    if needs_scans and modalities is None:  # else a row without its scan is kept
        cohort = _with_scans(cohort, problems)
    if conversion_years > 0:
        cohort = _converters(cohort, history, conversion_years)
    if classes:
        cohort = _of_classes(cohort, sheets[0])

    cohort = replace(cohort, measures=read_measures(names, sheets, cohort.rows))
    if modalities is not None:
        cohort = with_modalities(cohort, inputs, sheets, new_study=isinstance(features, str))
    cohort = _without_repeats(cohort, problems)
    rows = cohort.rows.assign(visit=name_visits(cohort.rows, sheets[0]))
    rows = _link_similar_ids(rows, sheets[0])
    if "slice" in rows and (rows["slice"] % 1 == 0).all():
        rows["slice"] = rows["slice"].astype(int)
    classes = classes or order_classes(rows["label"], sheets[0])
    if rows.empty:
        steps = "; ".join(f"{step.step}: {step.rows:,}" for step in cohort.flow)
        sheets[0].say(f"No row is left ({steps}).", "See the last step.", "error")
    for sheet in sheets:
        sheet.report_changes()
    rows = rows[[column for column in KEPT if column in rows]]
    return replace(cohort, rows=rows, classes=classes, problems=tuple(dict.fromkeys(problems)))


def _features(
    features: str | Sequence[str], sources: Sources, sheets: list[Sheet], barred: set[str]
) -> list[str]:
    tables = sources.tables
    if features == "" and not sources.folders and not any("image" in t.rows for t in tables):
        usual = [name for t in tables for name in t.preset.features if t.sheet.find(name)]
        features = [name for name in usual if all(s.roles.get("label") != name for s in sheets)]
    return choose_features(features, sheets, barred)


def _with_every_column(rows: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    if "enrolled_as" in rows and "label" not in rows:
        rows["label"] = rows["enrolled_as"]
        sheet.say(
            "The label is the group at enrolment, not the diagnosis at the scan.",
            "For that, add a table of visits, such as ADNIMERGE, with --config.data.join.",
        )
    rows = rows.assign(**{c: "" for c in ("visit", "label", "sex", "site") if c not in rows})
    return rows.assign(visit=one_spelling(rows["visit"]), site=one_spelling(rows["site"]))


def _with_scans(cohort: Cohort, problems: list[Problem]) -> Cohort:
    """Exclude the rows that name no scan, or a file that is not there."""
    rows = cohort.rows
    if rows.empty or not any(known(rows, kind).any() for kind in SCANS):
        return replace(cohort, rows=rows.drop(columns=list(SCANS), errors="ignore"))
    lost = np.zeros(len(rows), bool)
    for kind in filter(rows.__contains__, SCANS):
        absent = np.array([bool(path) and not Path(path).exists() for path in rows[kind]])
        lost |= absent
        for path, file, row in rows.loc[absent, [kind, "file", "row"]].to_numpy()[:LISTED]:
            problems.append(Problem("excluded", f"{path} is missing.", "", file, row, kind))
        if absent.any() and (absent == known(rows, kind)).all():
            remedy = (
                "Paths are relative to the table, or to --config.data.images. To do without "
                f"them, pass --config.data.columns.{kind}=none."
            )
            problems.append(Problem("error", "No scan is found.", remedy, file, column=kind))
    blank = ~(known(rows, "image") | known(rows, "pet")).to_numpy()
    for file, row in rows.loc[blank, ["file", "row"]].to_numpy()[:LISTED]:
        problems.append(Problem("excluded", "The row has no scan.", "", file, row))
    return cohort.exclude(blank, "No scan").exclude(lost[~blank], "Scan file missing")


def _converters(cohort: Cohort, history: pd.DataFrame, years: float) -> Cohort:
    first, outcome = conversion(cohort.rows, history, years)
    cohort = replace(cohort, rows=cohort.rows.assign(label=outcome))
    cohort = cohort.exclude(~first.to_numpy(), "Not a first visit with MCI and a known time")
    unknown = ~cohort.rows["label"].isin([STABLE, CONVERTING]).to_numpy()
    return cohort.exclude(unknown, f"Outcome at {years:g} years not known")


def _of_classes(cohort: Cohort, sheet: Sheet) -> Cohort:
    labels = cohort.rows["label"]
    other = ~labels.isin(["", *cohort.classes])
    names = sorted(labels[other].unique())
    if names:
        sheet.say(
            f"{other.sum():,} rows are labelled {some(names)}, which the classes leave out.",
            "To keep them, use --config.data.merge=OLD=NEW.",
            "excluded",
        )
    return cohort.exclude(other.to_numpy(), f"Labelled {some(names)}")


def _without_repeats(cohort: Cohort, problems: list[Problem]) -> Cohort:
    identity = visit_identity(cohort.rows, cohort.measures)
    twin = identity.duplicated(keep=False).to_numpy()
    if not twin.any():
        return cohort
    rows = cohort.rows.loc[twin, cohort.rows.columns.intersection(KEPT)]
    rows["identity"] = identity[twin].groupby(list(identity), dropna=False).ngroup()
    values = pd.concat([rows, cohort.measures[twin].add_suffix(" ")], axis=1)
    surplus = np.zeros(len(cohort), bool)
    surplus[twin] = surplus_rows(values, ["identity"], problems)
    return cohort.exclude(surplus, "Repeats another row")


def _link_similar_ids(rows: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    """Give ids that differ only by case or spaces one `group`, and so one fold."""
    group = rows["subject"].groupby(loose_ids(rows["subject"])).transform("first")
    if (group == rows["subject"]).all():
        return rows
    alike = rows["subject"][group.isin(group[group != rows["subject"]])].unique().tolist()
    sheet.say(
        f"The ids {some(alike, 10)} differ from one another only by case or spaces. "
        "They stay separate people, in one fold.",
        "If they are one person, spell the id one way.",
    )
    return rows.assign(group=group)
