"""Tables on disk: CSV, TSV and spreadsheets, read as text and written safely."""

import csv
import itertools
import re
import statistics
import zipfile
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from neurojax.errors import InputError
from neurojax.io.files import atomic

MAX_BYTES = 2**31
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 2_000_000, 50_000, 2**27
MAX_LINE_BYTES = 2**22
MAX_WORKBOOK_BYTES = 2**29  # once unpacked
MAX_WORKBOOK_CELLS = 2**24  # each becomes a Python object, even if it is empty
SHEET_END = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
TRIM = "Export only the rows and columns that the study needs, as CSV."
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
HEAD_ROWS = 50  # the header is looked for among these
FORMULA = r"'*[=+\-@\t\r]"  # how a cell starts that a spreadsheet would run, or one escaped already
TEXT = pd.StringDtype("pyarrow")

Grid = tuple[list[str], list[pa.ChunkedArray], np.ndarray]  # names, columns, row numbers


def read_table(path: str | Path) -> pd.DataFrame:
    """Every cell as trimmed text, "" where empty, indexed by the row's number in a spreadsheet.

    Titles above the header, empty rows and repeats of the header are left out. `attrs["notes"]`
    lists what the user should know. `neurojax.io.cells` turns columns into numbers and dates.
    """
    path, notes = Path(path), list[str]()
    if not path.is_file():
        raise InputError(f"{path}: There is no such table. Check the path.")
    workbook = path.suffix.lower() in WORKBOOKS
    _within(path, "bytes", path.stat().st_size, MAX_WORKBOOK_BYTES if workbook else MAX_BYTES)
    names, columns, rows = (_read_workbook if workbook else _read_text)(path, notes)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        names, columns = [_unescape(n.strip()) for n in names], list(pool.map(_tidy, columns))
    keep = ~(_rows_equal(columns, [""] * len(names)) | _rows_equal(columns, names))
    table = pa.table(_by_name(path, names, columns))
    frame = (table if keep.all() else table.filter(keep)).to_pandas(types_mapper=lambda _: TEXT)
    frame.index = pd.Index(rows[keep], name="row")
    if not frame.index.is_monotonic_increasing:
        frame = frame.sort_index()
    frame.attrs["notes"] = tuple(notes)
    return frame


def write_table(path: str | Path, frame: pd.DataFrame) -> None:
    """Write a CSV file. Text that a spreadsheet would run gets a leading apostrophe."""
    frame = frame.copy(deep=False)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        frame[name] = frame[name].map(_escape)
    with atomic(Path(path)) as scratch:
        frame.rename(columns=_escape).to_csv(scratch, index=False, lineterminator="\n")


def _within(path: Path, what: str, count: int, limit: int, remedy: str = TRIM) -> None:
    if count > limit:
        raise InputError(f"{path}: It has {count:,} {what}, over the limit of {limit:,}. {remedy}")


def _escape(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    value = re.sub(r"\r\n?", "\n", value)  # the writer would not quote \r, which ends a row
    return f"'{value}" if re.match(FORMULA, value) else value


def _unescape(text: str) -> str:
    return text[1:] if re.match(f"'{FORMULA}", text) else text


def _tidy(column: pa.ChunkedArray) -> pa.ChunkedArray:
    column = pc.utf8_trim_whitespace(column)
    if pc.any(pc.starts_with(column, "'")).as_py():
        column = pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1")
    return column


def _rows_equal(columns: Sequence[pa.ChunkedArray], cells: Sequence[str]) -> np.ndarray:
    same = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, cells, strict=True):
        if same.any():
            same &= pc.equal(column, cell).to_numpy()
    return same


def _by_name(
    path: Path, names: Sequence[str], columns: Sequence[pa.ChunkedArray]
) -> dict[str, pa.ChunkedArray]:
    named: dict[str, pa.ChunkedArray] = {}
    for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if not name and not pc.any(pc.not_equal(column, "")).as_py():
            continue
        if not named.setdefault(name or f"unnamed_{number}", column).equals(column):
            raise InputError(f"{path}: Two different columns are named {name!r}. Rename one.")
    return named


def _header_at(head: Sequence[Sequence[str]]) -> int | None:
    """The first row about as full as most. A title fills one cell; an index column has no name."""
    filled = {
        at: sum(bool(cell.strip()) for cell in row[1:])
        for at, row in enumerate(head)
        if "".join(row).strip()
    }
    usual = statistics.median_high([count for count in filled.values() if count] or [0])
    return next((at for at, count in filled.items() if count >= 0.75 * usual), None)


def _fit(head: Sequence[Sequence[str]]) -> int:
    """How many rows a choice of delimiter makes into a table."""
    at = _header_at(head)
    return 0 if at is None else sum(1 < len(row) <= len(head[at]) for row in head[at:])


def _records(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    try:
        return list(itertools.islice(csv.reader(lines, delimiter=delimiter), HEAD_ROWS))
    except csv.Error:  # with the wrong delimiter, a wide row is one enormous cell
        return []


def _count_lines(path: Path) -> int:
    """Much quicker than parsing, so that a table past the limits is refused before it is held."""
    lines = 0
    with path.open("rb") as file:
        while block := file.read(MAX_LINE_BYTES):
            lines += (ends := block.count(b"\n") or block.count(b"\r"))
            if not ends and len(block) == MAX_LINE_BYTES:
                raise InputError(f"{path}: A line is over {MAX_LINE_BYTES:,} bytes long. {TRIM}")
    return lines


def _read_text(path: Path, notes: list[str]) -> Grid:
    _within(path, "rows", lines := _count_lines(path) - 1, MAX_ROWS)
    try:
        with path.open(encoding="utf-8-sig", newline="") as text:
            head = text.readlines(MAX_LINE_BYTES // 4) + text.readlines(1)
        heads = {delimiter: _records(head, delimiter) for delimiter in "\t;|,"}
        delimiter = max(heads, key=lambda d: (_fit(heads[d]), d == ","))
        if (at := _header_at(heads[delimiter])) is None:
            raise InputError(f"{path}: The file holds no table. It needs a header, then rows.")
        names = heads[delimiter][at]
        _within(path, "columns", len(names), MAX_COLUMNS)
        _within(path, "cells", lines * len(names), MAX_CELLS)
        return _parse(path, delimiter, names, at, notes)
    except (UnicodeDecodeError, pa.ArrowInvalid, OSError) as error:
        raise InputError(
            f"{path}: The file cannot be read as UTF-8 text ({str(error)[:120]}). "
            "Save it as 'CSV UTF-8' or as xlsx."
        ) from error


def _split(path: Path, delimiter: str, width: int) -> tuple[pa.Table, dict[int, list[str]]]:
    """The rows that have `width` cells and, by number, those that do not."""
    keys, ragged = list(map(str, range(width))), {}

    def set_aside(row: Any) -> str:
        ragged[row.number] = next(csv.reader([row.text[:100_000]], delimiter=delimiter))
        return "skip"

    def read(threads: bool) -> pa.Table:
        return pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=keys, use_threads=threads, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=None if threads else set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        )

    try:
        return read(threads=True), ragged
    except pa.ArrowInvalid:  # only a single thread can number the rows that it sets aside
        return read(threads=False), ragged


def _parse(path: Path, delimiter: str, names: list[str], at: int, notes: list[str]) -> Grid:
    table, ragged = _split(path, delimiter, len(names))
    rows = np.delete(np.arange(1, len(table) + len(ragged) + 1), [n - 1 for n in ragged])
    table, rows = table.slice(np.count_nonzero(rows <= at + 1)), rows[rows > at + 1]
    ragged = {n: cells for n, cells in ragged.items() if n > at + 1 and "".join(cells).strip()}
    last = {rows[-1]: [column[-1].as_py() for column in table.columns]} if len(rows) else {}
    for number, cells in (ragged | last).items():
        if "".join(cells[len(names) :]).strip():
            raise InputError(
                f"{path}, row {number}: The row has {len(cells)} cells and the header "
                f"{len(names)}. Put quotes around any cell that holds a {delimiter!r}."
            )
        if cells[-1].partition("\n")[2].count(delimiter) >= max(1, len(names) - 1):
            raise InputError(f"{path}, row {number}: A stray quote swallows later rows. Remove it.")
    if short := [number for number, cells in ragged.items() if len(cells) < len(names)]:
        notes.append(
            f"{len(short)} rows, from row {short[0]}, have fewer cells than the header; "
            "their last cells are taken as empty."
        )
    if ragged:
        mended = pa.table(_columns(list(ragged.values()), len(names)), table.column_names)
        table, rows = pa.concat_tables([table, mended]), np.append(rows, list(ragged))
    return names, table.columns, rows


def _columns(rows: Sequence[Sequence[str]], width: int) -> list[pa.ChunkedArray]:
    columns = list(itertools.zip_longest([""] * width, *rows, fillvalue=""))[:width]
    return [pa.chunked_array([column[1:]], pa.large_string()) for column in columns]


def _check_unpacked(path: Path) -> None:
    """A small workbook can unpack to gigabytes, or have one stray cell a million rows down."""
    with zipfile.ZipFile(path) as book:
        size = sum(part.file_size for part in book.infolist())
        _within(path, "bytes once unpacked", size, MAX_WORKBOOK_BYTES)
        cells = 0
        for name in book.namelist():
            with book.open(name) as part:
                if end := SHEET_END.search(part.read(4096)):
                    width = sum(26**i * (letter - 64) for i, letter in enumerate(end[1][::-1]))
                    cells += width * int(end[2])
    remedy = f"Empty cells count, up to each sheet's last. {TRIM}"
    _within(path, "cells", cells, MAX_WORKBOOK_CELLS, remedy)


def _read_workbook(path: Path, notes: list[str]) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            _check_unpacked(path)
        with CalamineWorkbook.from_path(path) as book:
            merged = path.suffix.lower() != ".ods"
            sheets = [book.get_sheet_by_name(n, load_merged_cells=merged) for n in book.sheet_names]
    except (CalamineError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: The workbook cannot be read ({error}). Save it again."
        ) from error
    sheets = [sheet for sheet in sheets if sheet.height > 1]
    sheets = [sheet for sheet in sheets if sheet.width > 1] or sheets  # a cover has one column
    for bottom, right in (sheet.end for sheet in sheets[:1] if sheet.end):
        _within(path, "cells", (bottom + 1) * (right + 1), MAX_WORKBOOK_CELLS)
    cells = sheets[0].to_python(skip_empty_area=False) if sheets else []
    rows = [[_cell_text(cell) for cell in row] for row in cells]
    if (at := _header_at(rows[:HEAD_ROWS])) is None:
        raise InputError(f"{path}: The workbook holds no table. It needs a header, then rows.")
    for (top, left), (bottom, _) in sheets[0].merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if top > at and left < len(rows[at]) else ():
            row[left] = rows[top][left]  # a cell merged downwards holds for each of its rows
    if len(sheets) > 1:
        notes.append(f"Of {len(sheets)} sheets only the first, {sheets[0].name!r}, is read.")
    return rows[at], _columns(rows[at + 1 :], len(rows[at])), np.arange(at + 2, len(rows) + 1)


def _cell_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
