"""A cohort's flow, Table 1 and problems. Only private Sections name ids or files."""

from collections import Counter
from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort, FlowStep
from neurojax.records import Section

MOST_LEVELS = 12
MOST_MEASURES = 12
SEVERITIES = {"error": "Error", "excluded": "Left out", "note": "Note"}


def describe_cohort(cohort: Cohort, external: bool = False) -> list[Section]:
    """The flow diagram, Table 1 and, if there are any, the problems."""
    sections = [cohort_flow(cohort), table_one(cohort)]
    if cohort.problems:
        sections.append(problem_list(cohort))
    if not external:
        return sections
    return [
        replace(s, name=f"external_{s.name}", title=f"{s.title}: external cohort") for s in sections
    ]


def cohort_flow(cohort: Cohort) -> Section:
    rows, labelled = cohort.rows, cohort.labels >= 0
    steps = list(cohort.flow)
    if not steps or steps[-1].rows != len(rows):
        steps.append(FlowStep("In the study", len(rows), rows["subject"].nunique()))
    table = pd.DataFrame(steps)
    text = "Every exclusion, in the order made." if len(steps) > 1 else "No row was left out."
    if labelled.any() and not labelled.all():
        text += (
            f" {labelled.sum():,} of the study's rows, from "
            f"{rows['subject'][labelled].nunique():,} people, have a label. The other "
            f"{(~labelled).sum():,} serve only where none is needed."
        )
    if counts := Counter(problem.severity for problem in cohort.problems):
        text += f" Problems and notes recorded while reading: {counts.total():,}."
    return Section("cohort_flow", "Cohort flow", text, "flow", table)


def table_one(cohort: Cohort) -> Section:
    """Each person counts once, at their first labelled row, or else their first."""
    rows, labelled = cohort.rows, cohort.labels >= 0
    order = np.argsort(~labelled, kind="stable")
    first = order[~rows["subject"].iloc[order].duplicated().to_numpy()]
    person = rows.groupby("subject", sort=False)
    people = rows.assign(
        count=person["subject"].transform("size"),
        years=person["time"].transform("max") - person["time"].transform("min"),
        changed=rows["label"].where(labelled).groupby(rows["subject"]).transform("nunique") > 1,
    ).iloc[first]
    classes = {name: people["label"] == name for name in cohort.classes}
    who = [*classes.items(), ("No label", ~people["label"].isin(cohort.classes))]
    who = [(name, chosen.to_numpy()) for name, chosen in who if chosen.any()]
    if len(who) != 1:
        who.append(("All", np.ones(len(people), bool)))
    lines = [
        [name, *(summary(values[chosen]) for _, chosen in who)]
        for name, values, summary in _characteristics(people, cohort.measures.iloc[first])
    ]
    table = pd.DataFrame(lines, columns=["", *(name for name, _ in who)])
    text = "Each person counts once, as at their first labelled visit."
    return Section("table_one", "Who took part (Table 1)", text, "table", table)


def problem_list(cohort: Cohort) -> Section:
    problems = sorted(cohort.problems, key=lambda p: list(SEVERITIES).index(p.severity))
    table = pd.DataFrame(
        [
            (
                SEVERITIES[p.severity],
                PurePath(p.file).name,
                p.row,
                p.column,
                f"{p.message} {p.remedy}".strip(),
            )
            for p in problems
        ],
        columns=["Kind", "File", "Row", "Column", "Problem"],
    )
    table = table.loc[:, (table.notna() & (table != "")).any()]
    text = "What was found while the cohort was read and checked."
    return Section("problems", "Problems", text, "table", table, options={"private": True})


def _characteristics(people: pd.DataFrame, measures: pd.DataFrame) -> list[tuple]:
    """Each line's name, values and summary. A line that would say nothing is left out."""
    lines: list[tuple] = [("People", people["count"], lambda values: f"{len(values):,}")]
    if (people["count"] > 1).any():
        lines.append(("Rows", people["count"], lambda values: f"{values.sum():,}"))
    lines += _numeric("Age in years", people["age"], ranged=True)
    if (people["sex"] != "").any():
        lines += _levels("Sex", people["sex"].replace({"F": "female", "M": "male"}))
    if (people["years"] > 0).any():
        lines += _numeric("Follow-up in years", people["years"])
    if people["changed"].any():
        lines.append(("Label changes later, n (%)", people["changed"], _count))
    if "bmi" in people:
        lines += _numeric("BMI", people["bmi"])
    for column in ("stage", "site"):
        if column in people and people[column].nunique() > 1:
            lines += _levels(column.capitalize(), people[column])
    if measures.shape[1] <= MOST_MEASURES:
        lines += [line for name, values in measures.items() for line in _numeric(str(name), values)]
    return lines


def _numeric(name: str, values: pd.Series, ranged: bool = False) -> list[tuple]:
    if values.isna().all():
        return []
    spread = np.nan_to_num(values.std()) or abs(values.mean()) or 1
    decimals = int(np.clip(np.nan_to_num(1 - np.floor(np.log10(spread))), ranged, 8))

    def mean(part: pd.Series) -> str:
        sd = f" ({part.std():.{decimals}f})" if part.count() > 1 else ""
        return f"{part.mean():.{decimals}f}{sd}" if part.count() else ""

    def extremes(part: pd.Series) -> str:
        return f"{part.min():.0f}–{part.max():.0f}" if part.count() else ""

    lines: list[tuple] = [(f"{name}, mean (SD)", values, mean)]
    if ranged:
        lines.append(("    range", values, extremes))
    if values.isna().any():
        lines.append(("    unknown, n (%)", values.isna(), _count))
    return lines


def _levels(name: str, values: pd.Series) -> list[tuple]:
    known = values[values != ""].value_counts().index
    shown = sorted(known[:MOST_LEVELS])
    lines: list[tuple] = [(f"{name}, n (%)", values, lambda _: "")]
    lines += [(f"    {level}", values == level, _count) for level in shown]
    if len(known) > len(shown):
        lines.append((f"    {len(known) - len(shown)} more", ~values.isin([*shown, ""]), _count))
    if (values == "").any():
        lines.append(("    unknown", values == "", _count))
    return lines


def _count(flags: pd.Series) -> str:
    return f"{flags.sum():,} ({100 * flags.mean():.0f})"
