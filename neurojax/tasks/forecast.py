"""Forecast a visit's class and scores from its time and the same person's earlier visits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.simulate_visits import simulate_visits
from neurojax.errors import InputError, Problem
from neurojax.io.tables import write_table
from neurojax.records import Evidence
from neurojax.tasks import forecast_scores, forecast_sections
from neurojax.tasks.forecast_outputs import ask, deliver
from neurojax.tasks.forecast_rule import calibrate, decide
from neurojax.tasks.forecast_visits import CODE_PREFIX, Timeline
from neurojax.tasks.task import Targets

__all__ = [
    "answers", "ask", "calibrate", "decide", "deliver", "evaluate", "prepare",
    "questions", "simulate",
]  # fmt: skip

NEEDS_SCANS = False  # most visits have none
BUILT_IN = ("age", "time")
RESERVED = (
    "subject", "visit", "label", "fold", "repeat", "horizon", "history", "last_label",
    "free_until", "converted_by", "unsupported", "qc",
)  # fmt: skip
LONGEST_FOLLOW_UP = 100  # years


def simulate(folder: Path, settings: Mapping[str, Any]) -> Path:
    """The default cohort's table."""
    path = folder / "ADNIMERGE_simulated.csv"
    write_table(path, simulate_visits(settings["people"]))
    return path


def prepare(cohort: Cohort) -> Cohort:
    """Leave out visits that cannot be placed in time, and refuse times that are not years."""
    if cohort.rows["subject"].is_unique:  # a lone visit needs no place in time
        cohort = replace(cohort, rows=cohort.rows.fillna({"time": 0.0}))
    rows, problems = cohort.rows, list(cohort.problems)
    file, untimed = str(rows["file"].iloc[0]), rows["time"].isna()
    span = rows.groupby("subject")["time"].agg(lambda time: time.max() - time.min()).max()
    remedy = "Name a column of years or dates with --config.data.columns.time=NAME."
    if untimed.all():
        raise InputError(f"{file}: a forecast needs the time of each visit. {remedy}")
    if span > LONGEST_FOLLOW_UP:
        raise InputError(
            f"{file}: one person's visits span {span:g}, so the time is not in years. {remedy}"
        )
    for name in cohort.measures.columns.intersection(list(RESERVED)):
        message = "A forecast's table has a column of this name, so a feature cannot."
        problems.append(Problem("error", message, "Rename it.", file, column=name))
    for place in rows[untimed].itertuples():
        message, remedy = "The visit has no time.", "Fill it in to keep the visit."
        problems.append(Problem("excluded", message, remedy, str(place.file), place.row))
    measures = cohort.measures.drop(columns=list(BUILT_IN), errors="ignore")
    cohort = replace(cohort, measures=measures, problems=tuple(problems))
    return cohort.exclude(untimed.to_numpy(), "No time")


def questions(cohort: Cohort, reads: Sequence[str] = ()) -> Cohort:
    """A block of strictly earlier visits for every visit that has any. Of the visit itself a
    block holds `forecast_time` alone, and the column `question` numbers the blocks."""
    line = Timeline.of(cohort)
    return line.blocks(line.previous[line.targets], line.time[line.targets])


def answers(cohort: Cohort) -> pd.DataFrame:
    """What each forecast visit showed, and when the person was later seen to convert."""
    line = Timeline.of(cohort)
    targets, last = line.targets, line.previous[line.targets]
    free_until, converted_by = line.conversion(last)
    visits = line.cohort.rows[["subject", "visit", "time", "label"]].take(targets)
    table = visits.assign(
        **line.describe(last),
        horizon=line.time[targets] - line.time[last],
        free_until=free_until,
        converted_by=np.where(np.isinf(converted_by), np.nan, converted_by),
    )
    scores = [name for name in cohort.measures if not name.startswith(CODE_PREFIX)]
    truths = line.cohort.measures[scores].take(targets)
    return pd.concat([table, truths], axis=1).reset_index(drop=True)


def evaluate(
    predictions: Mapping[str, pd.DataFrame], cohort: Cohort, targets: Targets, seed: int
) -> Evidence:
    results = forecast_scores.score(predictions, cohort, targets, seed)
    return Evidence(
        results.metrics,
        forecast_sections.verdict(results, targets),
        forecast_sections.sections(results, cohort, targets),
        results.headlines,
    )
