"""One table as it was read, which turns its columns into values and says where each fault lies."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from neurojax.cohort.names import column_key
from neurojax.errors import Problem
from neurojax.io.cells import MISSING, decimal_mark, to_days, to_numbers

Severity = Literal["error", "excluded", "note"]

LISTED = 200  # rows named for one kind of fault in one column; the rest are counted
RANGES = {
    "age": (2, 120), "entry_age": (2, 120), "bmi": (8, 100), "mmse": (0, 30), "moca": (0, 30),
    "mcatot": (0, 30), "cdr": (0, 3), "cdrtot": (0, 3), "cdrsb": (0, 18), "cdrsum": (0, 18),
    "adas11": (0, 70), "adas13": (0, 85), "faq": (0, 30), "ravlt_immediate": (0, 75),
    "apoe4": (0, 2), "np3tot": (0, 132), "nhy": (0, 5),
}  # fmt: skip


@dataclass(eq=False)
class Sheet:
    """A table of text. A frame of rows refers to it by positions, in the column `key`."""

    file: str
    cells: pd.DataFrame  # indexed by spreadsheet row
    problems: list[Problem]  # shared by all the sheets of a cohort
    missing_codes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # by name pattern
    files: np.ndarray | None = None  # each row's file, where several were stacked
    derived: dict[str, Callable[[], np.ndarray]] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)  # the column that fills each role
    changed: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def key(self) -> str:
        return f"position in {id(self)}"

    @property
    def names(self) -> list[str]:
        return [*self.cells, *self.derived]

    @cached_property
    def decimal(self) -> str:
        return decimal_mark(self.cells)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        keys = {column_key(name): name for name in reversed(self.cells.columns)}
        return {_unspaced(key): name for key, name in keys.items()} | keys

    def find(self, *names: str) -> str:
        """The first of these columns that the table has, in the table's spelling, or ""."""
        for name in filter(None, names):
            if name in self.cells or name in self.derived:
                return name
            key = column_key(name)
            if found := self._by_key.get(key) or self._by_key.get(_unspaced(key)):
                return found
        return ""

    def text(self, column: str) -> pd.Series:
        """A column by position, "" where it says that there is no value."""
        text = self.cells[column].reset_index(drop=True)
        return text.mask(text.isin(MISSING), "")

    def numbers(
        self, column: str, at: Int[np.ndarray, " rows"] | None = None, role: str = ""
    ) -> Float[np.ndarray, " rows"]:
        """A column's numbers at some positions. A faulty cell is reported and becomes NaN."""
        at = np.arange(len(self.cells)) if at is None else at
        if column in self.derived:
            return self.derived[column]()[at]
        parsed = to_numbers(self.cells[column], self.decimal)
        values, unreadable, ambiguous = (part[at] for part in parsed[:3])
        self.flag(at[unreadable], column, "{} is not a number.", "Correct it, or leave it empty.")
        self.flag(
            at[ambiguous],
            column,
            "In {} the mark could be a decimal one or part the thousands.",
            "Write it with a decimal point and no thousands separator.",
        )
        if parsed.censored:
            self.changed["Censored values such as >1700 are taken at their limit"].append(column)
        values = self._without_codes(column, values)
        low, high = RANGES.get(role or column_key(column), (-np.inf, np.inf))
        outside = (values < low) | (values > high)
        self.flag(
            at[outside],
            column,
            f"{{}} is outside the range {low} to {high}.",
            "Correct it; if the column is in other units, rename it.",
        )
        return np.where(outside, np.nan, values)

    def days(self, column: str, order: str = "", role: str = "time") -> Float[np.ndarray, " rows"]:
        """A column of dates, as days since 1970. With a `role`, a flag can give their order."""
        flag = f", or pass --config.data.columns.{role}='{column}:dmy' or ':mdy'" * bool(role)
        values, unreadable, ambiguous, _ = to_days(self.cells[column], order)
        self.flag(np.flatnonzero(unreadable), column, "{} is not a date.", "Write YYYY-MM-DD.")
        self.flag(
            np.flatnonzero(ambiguous)[:1],
            column,
            "The date {} could have its day or its month first, and the column does not settle it.",
            f"Write YYYY-MM-DD{flag}.",
        )
        return values

    def flag(
        self,
        at: Int[np.ndarray, " faults"],
        column: str,
        message: str,
        remedy: str = "",
        severity: Severity = "error",
    ) -> None:
        """Report a fault at each position. `{}` in the message stands for the cell."""
        for position in at[:LISTED]:
            cell = self.cells[column].iloc[position] if column else ""
            file = self.file if self.files is None else self.files[position]
            text, row = message.replace("{}", repr(cell[:80])), int(self.cells.index[position])
            self.problems.append(Problem(severity, text, remedy, file, row, column))
        if len(at) > LISTED:
            self.say(f"{len(at) - LISTED:,} more rows have that fault.", "", severity, column)

    def say(
        self, message: str, remedy: str = "", severity: Severity = "note", column: str = ""
    ) -> None:
        self.problems.append(Problem(severity, message, remedy, self.file, column=column))

    def report_changes(self) -> None:
        """One note for each kind of value that was changed on reading."""
        for change, columns in self.changed.items():
            self.say(f"{change}, in {some(list(dict.fromkeys(columns)))}.")

    def _without_codes(self, column: str, values: np.ndarray) -> np.ndarray:
        codes = [c for key, cs in self.missing_codes.items() if re.match(key, column) for c in cs]
        if (low := values[values < -100]).size and np.isin(low, (-999, -9999)).all():
            codes += [-999, -9999]
        for code in codes:
            if (coded := values == code).any():
                self.changed[f"The code {code} is taken as missing"].append(column)
                values = np.where(coded, np.nan, values)
        return values


def _unspaced(key: str) -> str:
    """`Whole Brain` is `WholeBrain`, but `22009.1` is not `220091`."""
    return re.sub("(?<=[a-z])_(?=[a-z])", "", key)


def some(names: list[str], shown: int = 5) -> str:
    """The first few names, and a count of the rest."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + more
