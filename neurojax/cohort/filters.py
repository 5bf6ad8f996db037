"""Row filters such as `age>=60, site=A|B`. They are parsed, and never run as code."""

import operator
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from neurojax.cohort.measures import gather, sources
from neurojax.cohort.names import column_key, nearest_name
from neurojax.cohort.sheet import Sheet
from neurojax.defaults import COLUMNS
from neurojax.errors import InputError
from neurojax.io.cells import to_days, to_numbers

ORDERS = {
    ">=": operator.ge, "≥": operator.ge, "<=": operator.le, "≤": operator.le, ">": operator.gt,
    "<": operator.lt,
}  # fmt: skip
IDENTIFYING = ("subject", "image", "pet", "segmentation", "image_id", "PTID")
CONDITION = re.compile(r"([^<>=!≥≤]+?)\s*(>=|<=|==|!=|[<>=≥≤])\s*([^<>=≥≤]*)")


def conditions(where: str) -> list[str]:
    """The conditions of a filter, all of which a row must meet."""
    return [part.strip() for part in re.split(r",| (?:and|AND|&&?) ", where) if part.strip()]


def describe(condition: str, sheets: Sequence[Sheet]) -> str:
    """The reason for leaving rows out, as the cohort's flow gives it. That never names a person."""
    name = re.split("[<>=!≥≤]", condition)[0].strip(" `'\"")
    private = {*IDENTIFYING, *(s.roles.get(role, "") for s in sheets for role in IDENTIFYING)}
    if column_key(name) in map(column_key, private):
        return "Left out by id"
    return f"Fails the filter {condition}"


def meets(condition: str, rows: pd.DataFrame, sheets: Sequence[Sheet]) -> Bool[np.ndarray, " rows"]:
    """Which rows meet one condition. An empty cell meets only `COLUMN=` and `COLUMN!=VALUE`."""
    if not (parts := CONDITION.fullmatch(condition)):
        raise InputError(
            f"--config.data.where cannot use {condition!r}. Write conditions as "
            "'age>=60, site=A|B, label!=MCI', with the comparisons = != < <= > >=."
        )
    name, sign, value = parts[1].strip("`'\""), parts[2], parts[3]
    role = name.lower() if name.lower() in (*COLUMNS, "date") and name.lower() in rows else ""
    if not role and not any(sheet.find(name) for sheet in sheets):
        near = nearest_name([name], [c for sheet in sheets for c in sheet.names])
        message = f"There is no column {name!r}{near and f'; the nearest is {near!r}'}."
        sheets[0].say(message, "Correct --config.data.where.", "error")
        return np.ones(len(rows), bool)
    wanted = pd.Series([choice.strip().strip("'\"") for choice in value.split("|")], dtype=str)
    numbers = to_numbers(wanted, ".").values
    if sign not in ORDERS:
        text = _text(name, role, rows, sheets)
        equal = text.str.lower().isin(wanted.str.lower()).to_numpy()
        if role != "subject" and not np.isnan(numbers).all():  # 007 and 7 are different people
            equal = equal | np.isin(to_numbers(text).values, numbers)
        return equal != (sign == "!=")
    if len(wanted) == 1 and re.fullmatch(r"\d{4}-\d\d(-\d\d)?", wanted[0]):
        days = to_days(_text(name, role, rows, sheets))
        if not (days.unreadable | days.ambiguous).any():
            return ORDERS[sign](days.values, to_days(wanted).values[0])
    if len(wanted) > 1 or np.isnan(numbers[0]):
        raise InputError(
            f"--config.data.where cannot use {condition!r}: {sign} compares a column of numbers "
            "with one number, or one of dates with YYYY-MM-DD."
        )
    values = (
        to_numbers(_text(name, role, rows, sheets)).values if role else gather(name, sheets, rows)
    )
    return ORDERS[sign](values, numbers[0])


def _text(name: str, role: str, rows: pd.DataFrame, sheets: Sequence[Sheet]) -> pd.Series:
    if role:
        return rows[role].astype(object).fillna("").astype(str)
    text = np.full(len(rows), "", object)
    for sheet, column, linked, at in sources(name, sheets, rows):
        cells = (
            pd.Series(sheet.numbers(column)).map("{:g}".format).replace("nan", "")
            if column in sheet.derived
            else sheet.text(column)
        )
        text[linked] = np.where(text[linked] == "", cells.to_numpy(object)[at], text[linked])
    return pd.Series(text, dtype=str)
