"""DataFrames to and from tables on disk, so that they meet the one reader and its checks."""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from neurojax.cohort.columns import FILES, FILES_OR_TEXT
from neurojax.cohort.names import column_key
from neurojax.errors import InputError
from neurojax.io.cells import MISSING
from neurojax.io.files import file_digest
from neurojax.io.tables import read_table, write_table

FIRST_ROW = 2  # the reader numbers rows as a spreadsheet does
TEXT_COLUMNS = ("subject", "visit", "label", "last_label", "set", "site", "input")


def write_frame(frame: pd.DataFrame, folder: Path) -> Path:
    """A CSV file named by its content. A named index, such as `subject`, becomes a column."""
    if frame.empty:
        raise InputError("The DataFrame is empty. It needs a `subject` column, and a row a visit.")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    scratch = folder / f".partial-{uuid.uuid4().hex}.csv"
    write_table(scratch, frame.reset_index(levels) if levels else frame)
    return scratch.replace(folder / f"{file_digest(scratch)[:20]}.csv")


def with_absolute_paths(frame: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """A file's paths start from its folder, and a DataFrame's from the current one."""
    roles = {column_key(columns.get(role) or role): role for role in (*FILES, *FILES_OR_TEXT)}
    frame = frame.copy(deep=False)
    for name in frame.columns[~frame.columns.duplicated(keep=False)]:
        if role := roles.get(column_key(str(name))):
            frame[name] = [_absolute(cell, FILES_OR_TEXT.get(role)) for cell in frame[name]]
    return frame


def _absolute(cell: object, suffix: re.Pattern | None) -> object:
    text = str(cell).strip()
    if cell is None or text in MISSING or (suffix and not suffix.search(text)):
        return cell
    return str(Path(text).expanduser().absolute())


@contextmanager
def naming_frames(frames: Mapping[Path, tuple[str, pd.DataFrame]]) -> Iterator[None]:
    """Errors name each DataFrame and its index, in place of the file that stood for it."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for path, (name, frame) in frames.items():
            message = _renamed(message, path, name, frame.index)
        raise type(error)(message) from None


def _renamed(message: str, path: Path, name: str, index: pd.Index) -> str:
    def label(row: re.Match) -> str:
        return f"{name}, index {index[int(row[1]) - FIRST_ROW]}"

    return re.sub(rf"{re.escape(str(path))}, row (\d+)", label, message).replace(str(path), name)


def read_frame(path: Path) -> pd.DataFrame:
    """A table that a study wrote. Ids and labels stay text, so that 007 is not 7."""
    cells = read_table(path).reset_index(drop=True).astype(str)
    return pd.DataFrame(
        {name: cells[name] if name in TEXT_COLUMNS else _typed(cells[name]) for name in cells}
    )


def _typed(text: pd.Series) -> pd.Series:
    values = text.mask(text == "")
    if values.notna().any() and text.isin(["True", "False", ""]).all():
        return values.map({"True": True, "False": False}).astype("boolean")
    for kind in (int, float):
        with suppress(ValueError):
            return values.astype(kind)
    return text
