"""Choosing the numeric inputs, and gathering any column from the tables behind a frame of rows."""

import fnmatch
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from neurojax.cohort.names import column_key, nearest_name
from neurojax.cohort.sheet import LISTED, Sheet, some
from neurojax.defaults import listed
from neurojax.errors import Problem
from neurojax.io.cells import NO_VALUE, to_numbers

LARGEST = 1e15  # its square must fit float32
NEVER_INPUTS = ("subject", "label")
MATCHED_BY_GLOBS = ("age", "entry_age", "bmi")  # the only roles that are also measurements


def choose_features(
    features: str | Sequence[str],
    sheets: Sequence[Sheet],
    barred: set[str],
    key: str = "data.features",
) -> list[str]:
    """The columns that names and globs select. `barred` are those that restate the label."""
    barred = barred | {s.roles[role] for s in sheets for role in NEVER_INPUTS if role in s.roles}
    chosen: list[str] = []
    for name in listed(features):
        glob = isinstance(features, str) and re.search(r"[*?[]", name)
        if glob and not any(name in sheet.names for sheet in sheets):
            found = _matching(name, sheets, barred)
        else:
            spelt = [column for sheet in sheets if (column := sheet.find(name))]
            found = [spelt[0] if isinstance(features, str) else name] if spelt else []
            if barred.intersection(spelt):
                message = "The column gives the label or the person, so it cannot be an input."
                sheets[0].say(message, f"Take it out of --config.{key}.", "error", name)
                continue
        if not found:
            near = nearest_name([name], [column for sheet in sheets for column in sheet.names])
            sheets[0].say(
                f"No numeric column matches {name!r}{near and f'; the nearest is {near!r}'}.",
                f"Correct --config.{key}, or the table's header.",
                "error",
            )
        chosen += found
    return list(dict.fromkeys(chosen))


def _matching(glob: str, sheets: Sequence[Sheet], barred: set[str]) -> list[str]:
    found: list[str] = []
    for sheet in sheets:
        roles = {column for role, column in sheet.roles.items() if role not in MATCHED_BY_GLOBS}
        earlier = set(map(column_key, found))
        matched = [n for n in sheet.names if fnmatch.fnmatchcase(n.lower(), glob.lower())]
        skipped = [
            n
            for n in matched
            if n in roles | barred or n.startswith("unnamed_") or is_text(sheet, n)
        ]
        if skipped:
            sheet.say(f"{glob!r} leaves out {some(skipped)}: they are not measurements.")
        found += [n for n in matched if n not in skipped and column_key(n) not in earlier]
    return found


def is_text(sheet: Sheet, column: str) -> bool:
    if column in sheet.derived:
        return False
    cells = sheet.cells[column]
    for sample in (cells.head(20), cells):  # the first rows nearly always settle it
        parsed = to_numbers(sample, sheet.decimal)
        if not np.isnan(parsed.values).all() or parsed.ambiguous.any():
            return False
    return not cells.isin(NO_VALUE).all()


def sources(
    name: str, sheets: Sequence[Sheet], rows: pd.DataFrame
) -> Iterator[tuple[Sheet, str, Bool[np.ndarray, " rows"], Int[np.ndarray, " linked"]]]:
    """Each sheet with such a column: its spelling, the rows that it serves, and their positions."""
    for sheet in sheets:
        if column := sheet.find(name):
            at = rows[sheet.key].to_numpy(float)
            yield sheet, column, ~np.isnan(at), at[~np.isnan(at)].astype(int)


def gather(name: str, sheets: Sequence[Sheet], rows: pd.DataFrame) -> Float[np.ndarray, " rows"]:
    """A column's numbers for each row, from the first table that has a value."""
    values = np.full(len(rows), np.nan)
    for sheet, column, linked, at in sources(name, sheets, rows):
        earlier, numbers = values[linked], sheet.numbers(column, at)
        if (np.abs(earlier - numbers) > 1e-6 * np.abs(earlier)).any():
            sheet.changed["An earlier table has other values, which are used"].append(column)
        values[linked] = np.where(np.isnan(earlier), numbers, earlier)
    return values


def read_measures(
    features: Sequence[str], sheets: Sequence[Sheet], rows: pd.DataFrame
) -> pd.DataFrame:
    """The inputs, row for row. A column that holds the sex gives 0 for F and 1 for M."""
    values = np.empty((len(rows), len(features)), order="F")
    for number, name in enumerate(features):
        if any(sheet.roles.get("sex") == sheet.find(name) for sheet in sheets) and any(rows["sex"]):
            values[:, number] = rows["sex"].map({"F": 0.0, "M": 1.0})
        else:
            values[:, number] = gather(name, sheets, rows)
    huge = np.argwhere(np.abs(values) > LARGEST)
    for row, number in huge[:LISTED]:
        message = f"{values[row, number]:g} is too large for an input."
        remedy = f"Blank it if it means missing, or rescale the column to within {LARGEST:g}."
        place = rows["file"].iloc[row], int(rows["row"].iloc[row]), features[number]
        sheets[0].problems.append(Problem("error", message, remedy, *place))
    if len(huge) > LISTED:
        sheets[0].say(f"{len(huge) - LISTED:,} more values are too large.", "", "error")
    if len(rows) and (empty := np.isnan(values).all(axis=0)).any():
        sheets[0].say(f"No row has a value for {some(np.array(features)[empty].tolist())}.")
    return pd.DataFrame(values, columns=list(features), copy=False)
