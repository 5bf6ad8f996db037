"""Columns of text as numbers and dates, however people spell them. Nothing ambiguous is guessed."""

import datetime
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float

MISSING = (
    "", "NA", "Na", "na", "N/A", "N/a", "n/a", "n.a.", "N.A.", "NaN", "nan", "NAN", "NaT", "NULL",
    "Null", "null", "<NA>", "#N/A", "#NULL!", "\\N", ".", "?", "--", "–", "—", "missing", "Missing",
)  # fmt: skip
NO_VALUE = (*MISSING, "-", "None", "none")  # these could be a label, but not a number or a date
PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 is a thousand to some and a fraction to others
SURE = r"^[-+]?(\d*D\d+(e[-+]?\d+)?|\d{1,3}(G\d{2,3})*G\d{3}(D\d+|G\d{3}))$"  # Decimal, Group
MIXED = ",."  # mostly decimal commas, so that 1.234 is in doubt as well as 1,234
CENSORED = r"^([<>]=?|[≤≥]) ?|\+$"
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
CLOCK = re.compile(r"[T ,]+\d{1,2}:\d\d.*$")
EPOCH = datetime.date(1970, 1, 1)


class Parsed(NamedTuple):
    """Values, NaN where a cell is empty or unread, and why cells were unread."""

    values: Float[np.ndarray, " rows"]
    unreadable: Bool[np.ndarray, " rows"]
    ambiguous: Bool[np.ndarray, " rows"]
    censored: bool = False


def decimal_mark(table: pd.DataFrame) -> str:
    """The mark that a table's first rows settle on: ".", ",", MIXED, or "" for none."""
    cells = pa.array(table.head(200).to_numpy(object).ravel(), pa.string())
    dot, comma = _sure(cells, "."), _sure(cells, ",")
    return MIXED if comma.sum() > dot.sum() > 0 else _settled(dot, comma)


def to_numbers(text: pd.Series, decimal: str = "") -> Parsed:
    """Numbers in any locale; `>1700` is 1700. `decimal` decides 1,234 if the column does not."""
    cells, never = pa.array(text), np.zeros(len(text), bool)
    cells = pc.if_else(pc.is_in(cells, pa.array(NO_VALUE, cells.type)), None, cells)
    try:  # nearly every column is plain, and a cast is twenty times faster than the patterns
        plain = cells
        if decimal == MIXED:
            plain = pc.replace_substring(cells, ".", "!")
        elif decimal == ",":
            plain = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
        values = _floats(plain)
        return Parsed(np.where(np.isinf(values), np.nan, values), np.isinf(values), never)
    except pa.ArrowInvalid:
        cells = pc.replace_substring(pc.utf8_lower(cells), "−", "-")
    censored = _matches(cells, CENSORED)
    for pattern, replacement in (
        (CENSORED, ""),
        (r"(\d)[\p{Zs}'’](\d{3})\b", r"\1\2"),
        (r"(\d)[\p{Zs}'’](\d{3})\b", r"\1\2"),  # again, for the group that the first pass ate into
        ("^(true|yes)$", "1"),
        ("^(false|no)$", "0"),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    dot, comma, either = _sure(cells, "."), _sure(cells, ","), _matches(cells, EITHER)
    mark = _settled(dot, comma) if dot.any() or comma.any() else decimal
    ambiguous = either & ((mark == MIXED) | (mark == "") & (comma.any() | _matches(cells, ",")))
    cells = pc.if_else(
        comma | (either & (mark == ",")),
        pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", "."),
        pc.if_else(dot | either, pc.replace_substring(cells, ",", ""), cells),
    )
    values = _floats(pc.if_else(_matches(cells, PLAIN) & ~ambiguous, cells, None))
    unreadable = ~np.isfinite(values) & np.asarray(pc.is_valid(cells)) & ~ambiguous
    values = np.where(unreadable, np.nan, values)
    return Parsed(values, unreadable, ambiguous, bool((censored & ~unreadable).any()))


def to_days(text: pd.Series, order: str = "") -> Parsed:
    """Dates as days since 1970. `order`, dmy or mdy, decides 01/02/2024 if the column does not."""
    codes, cells = pd.factorize(text)
    readings = np.array([_readings(cell) for cell in cells], float).reshape(-1, 2)
    dmy, mdy = readings.T
    shown = {
        "dmy": (np.isnan(mdy) > np.isnan(dmy)).any(),
        "mdy": (np.isnan(dmy) > np.isnan(mdy)).any(),
    }
    if any(shown.values()):
        order = "" if all(shown.values()) else max(shown, key=shown.__getitem__)
    ambiguous = (np.abs(dmy - mdy) > 0) & (order == "")
    days = {"dmy": dmy, "mdy": mdy}.get(order, np.where(ambiguous, np.nan, np.fmax(dmy, mdy)))
    unreadable = np.isnan(days) & ~ambiguous & ~cells.isin(NO_VALUE)
    return Parsed(days[codes], unreadable[codes], ambiguous[codes])


def _floats(cells: pa.Array) -> np.ndarray:
    return np.asarray(pc.cast(cells, pa.float64()))


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.fill_null(pc.match_substring_regex(cells, pattern), False))


def _sure(cells: pa.Array, mark: str) -> np.ndarray:
    """The cells that are numbers only if `mark` is the decimal mark."""
    pattern = SURE.replace("D", f"[{mark}]").replace("G", "[,]" if mark == "." else "[.]")
    return _matches(cells, pattern) & ~_matches(cells, EITHER)


def _settled(dot: np.ndarray, comma: np.ndarray) -> str:
    return "" if dot.any() == comma.any() else "." if dot.any() else ","


def _readings(cell: str) -> tuple[float, float]:
    """A date read day first and month first. The two are equal where its form leaves no doubt."""
    cell = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", CLOCK.sub("", cell))
    parts = re.findall(r"\d+", cell)
    months = [
        MONTHS.index(w[:3]) + 1 for w in re.findall("[a-z]+", cell.lower()) if w[:3] in MONTHS
    ]
    if not parts or len(parts) + len(months) not in (2, 3) or max(map(len, parts)) > 4:
        return np.nan, np.nan
    year_first = len(parts[0]) == 4
    year = parts.pop(0 if year_first else -1)
    rest = [*months, *map(int, parts)]
    if len(rest) == 1 and (len(year) < 4 or re.fullmatch(r"\d+[.,]\d+", cell)):
        return np.nan, np.nan  # 2020.5 is a number, and Feb-11 a day or a year
    first, second = (*rest, 1)[:2]
    if year_first or months or len(rest) == 1:
        return (_day(year, first, second),) * 2
    if "." in cell and second <= 12:  # only those who put the day first write dots
        return (_day(year, second, first),) * 2
    return _day(year, second, first), _day(year, first, second)


def _day(year: str, month: int, day: int) -> float:
    try:
        century = {2: 1900 if int(year) >= 69 else 2000, 4: 0}[len(year)]  # POSIX's rule
        return (datetime.date(century + int(year), month, day) - EPOCH).days
    except ValueError, KeyError:
        return np.nan
