"""DataFrames to and from tables on disk, so that they meet the one reader and its checks."""

import os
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
ROWS = re.compile(r"\brows? (\d+)(?: and (\d+))?\b(?! of )")  # "row 3 of" is another file's

type Frames = Mapping[Path, tuple[str, pd.DataFrame]]  # by its file, each one with its name


def write_frame(frame: pd.DataFrame, folder: Path) -> Path:
    """A CSV file named by its content. A named index, such as `subject`, becomes a column."""
    if frame.empty:
        raise InputError("The DataFrame is empty. It needs a `subject` column, and a row a visit.")
    if frame.columns.nlevels > 1:  # each level would take a line, and move every row down
        raise InputError(
            "The DataFrame's columns have several levels. Give each one name, as with "
            "frame.columns = frame.columns.get_level_values(0)."
        )
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    scratch = folder / f".partial-{uuid.uuid4().hex}.csv"
    write_table(scratch, frame.reset_index(levels) if levels else frame)
    return scratch.replace(folder / f"{file_digest(scratch)[:20]}.csv")


def path_of(value: object, name: str, allowed: str = "a path") -> str:
    """An argument that must be a path, as text."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"`{name}` takes {allowed}, and was given {type(value).__name__}.")
    return os.fspath(value)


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
def naming_frames(frames: Frames) -> Iterator[None]:
    """Errors name each DataFrame and its index, in place of the file that stood for it."""
    try:
        yield
    except InputError as error:
        raise type(error)(in_frames_terms(str(error), frames)) from None


def in_frames_terms(message: str, frames: Frames) -> str:
    lines = message.split("\n")
    for path, (name, frame) in frames.items():
        lines = [_renamed(line, str(path), name, frame.index) for line in lines]
    return "\n".join(lines)


def _renamed(line: str, path: str, name: str, index: pd.Index) -> str:
    def labels(rows: re.Match) -> str:
        places = [int(row) - FIRST_ROW for row in rows.groups() if row]
        if not all(0 <= place < len(index) for place in places):  # a cell's text, then
            return rows[0]
        return " and ".join(f"index {index[place]}" for place in places)

    return (ROWS.sub(labels, line) if line.startswith(path) else line).replace(path, name)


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
