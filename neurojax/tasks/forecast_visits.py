"""Each visit's place in its person's record: what came before it, and what came after."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.features.history import Past

LONGEST_HISTORY = 16  # a longer one is cut to its first visit and the latest 15
CODE_PREFIX = "code:"  # marks a measure that is an input and is never forecast
SHOWN = ["subject", "visit", "time", "label", "age", "sex"]

Rows = Int[np.ndarray, " questions"]


@dataclass(frozen=True)
class Timeline:
    """A cohort in order of person and time. Each array gives, for every row, another row."""

    cohort: Cohort
    first: Int[np.ndarray, " rows"]  # the person's first visit
    final: Int[np.ndarray, " rows"]  # and their last
    previous: Int[np.ndarray, " rows"]  # their latest at a strictly earlier time, or first - 1

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        person, time = pd.factorize(cohort.rows["subject"])[0], cohort.rows["time"].to_numpy(float)
        order = np.lexsort([time, person])
        person, time, row = person[order], time[order], np.arange(len(order))
        fresh = (np.diff(person, prepend=-1) != 0) | (np.diff(time, prepend=-np.inf) > 0)
        return cls(
            _gather(cohort, order),
            np.searchsorted(person, person, "left"),
            np.searchsorted(person, person, "right") - 1,
            np.maximum.accumulate(np.where(fresh, row, 0)) - 1,
        )

    @property
    def time(self) -> Float[np.ndarray, " rows"]:
        return self.cohort.rows["time"].to_numpy(float)

    @property
    def targets(self) -> Rows:
        """The visits that have a past."""
        return np.flatnonzero(self.previous >= self.first)

    def latest(self, known: Bool[np.ndarray, " rows"], rows: Rows) -> Rows:
        """The person's latest row, up to each of `rows`, at which `known` holds; else -1."""
        found = np.maximum.accumulate(np.where(known, np.arange(len(known)), -1))[rows]
        return np.where(found >= self.first[rows], found, -1)

    def state(self, rows: Rows) -> Int[np.ndarray, " questions"]:
        """The last diagnosis known at each of `rows`, or -1."""
        labels = self.cohort.labels
        return np.append(labels, -1)[self.latest(labels >= 0, rows)]

    def describe(self, last: Rows) -> dict[str, np.ndarray]:
        """The number of visits up to each of `last`, and the last diagnosis known by then."""
        names = np.array([*self.cohort.classes, ""])
        return {"history": last - self.first[last] + 1, "last_label": names[self.state(last)]}

    def conversion(self, last: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Years from each of `last` for which no later class was seen, and by which one was.

        The second is infinite for someone never seen to convert. Both are NaN for someone whose
        class is unknown or is already the final one.
        """
        labels, time, state = self.cohort.labels, self.time, self.state(last)
        free_until, converted_by = np.full((2, len(last)), np.nan)
        for now in range(len(self.cohort.classes) - 1):
            rows = last[state == now]
            worse = np.append(np.flatnonzero(labels > now), len(labels))
            event = worse[np.searchsorted(worse, rows, "right")]
            free = self.latest(labels >= 0, np.minimum(event - 1, self.final[rows]))
            free_until[state == now] = np.maximum(time[free] - time[rows], 0)
            wait = np.append(time, np.inf)[event] - time[rows]
            converted_by[state == now] = np.where(event <= self.final[rows], wait, np.inf)
        return free_until, converted_by

    def blocks(self, last: Rows, times: Float[np.ndarray, " questions"]) -> Cohort:
        """One block of rows a question: the visits up to `last`, and the time asked about."""
        lengths = np.minimum(last - self.first[last] + 1, LONGEST_HISTORY)
        question = np.repeat(np.arange(len(last)), lengths)
        back = np.cumsum(lengths)[question] - 1 - np.arange(len(question))
        source = last[question] - back
        source = np.where(back == lengths[question] - 1, self.first[source], source)
        visits = _gather(replace(self.cohort, rows=self.cohort.rows[SHOWN]), source)
        rows = visits.rows.assign(question=question, forecast_time=times[question])
        return Cohort(rows, visits.measures, visits.classes)


def unpack(questions: Cohort) -> Past:
    """Blocks of rows as arrays, with each question's latest visit last and NaN before its first."""
    rows = questions.rows
    question = rows["question"].to_numpy()
    lengths = np.bincount(question)
    ends, slots = np.cumsum(lengths) - 1, lengths.max(initial=1)

    def spread(values: np.ndarray) -> np.ndarray:
        dense = np.full((len(lengths), slots, *values.shape[1:]), np.nan)
        dense[question, np.arange(len(question)) - ends[question] + slots - 1] = values
        return dense

    time, sex, label = (
        rows["time"].to_numpy(float),
        rows["sex"].to_numpy(),
        rows["label"].to_numpy(),
    )
    is_class = [label == name for name in questions.classes]
    return Past(
        lag=spread(time[ends][question] - time),
        label=spread(np.select(is_class, range(len(is_class)), np.nan)),
        age=spread(rows["age"].to_numpy(float)),
        sex=spread(np.select([sex == "F", sex == "M"], [-0.5, 0.5], np.nan)),
        measures=spread(questions.measures.to_numpy(float)),
        horizon=(rows["forecast_time"].to_numpy() - time)[ends],
    )


def require_follow_up(train: Cohort) -> None:
    if not len(Timeline.of(train).targets):
        raise InputError(
            "None of the people that a model would train on was seen at two different times. "
            "Forecasting needs more people with a follow-up visit."
        )


def varying(cohort: Cohort) -> list[str]:
    """The measures that change within a person, which are the ones worth forecasting."""
    by_person = cohort.measures.groupby(cohort.rows["subject"].to_numpy())
    changes = (by_person.max() > by_person.min()).sum()
    # A few people with a corrected year of schooling do not make it a score.
    moving = changes > 0.05 * (by_person.count() > 1).sum()
    return [name for name in moving.index[moving] if not name.startswith(CODE_PREFIX)]


def _gather(cohort: Cohort, rows: Int[np.ndarray, " rows"]) -> Cohort:
    return replace(
        cohort,
        rows=cohort.rows.take(rows).reset_index(drop=True),
        measures=cohort.measures.take(rows).reset_index(drop=True),
    )
