"""A table's cells as the text that a reader sees."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MOST_ROWS = 500


class Column(NamedTuple):
    name: str
    cells: list[str]
    look: str  # a class in the style sheet

    @property
    def letters(self) -> int:
        """About how wide it is, with its padding, once long text has wrapped."""
        return 3 + min(max(map(len, [*self.name.split(), *self.cells]), default=0), 24)


def cell_text(value: Any, whole: bool = False) -> str:
    """Floats to three figures, or to the unit if large or `whole`; nothing for a missing cell."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if not isinstance(value, float | np.floating):
        return str(value)
    return f"{value:.0f}" if whole or 99.95 <= abs(float(value)) < 1e15 else f"{value:#.3g}"


def columns(table: pd.DataFrame) -> list[Column]:
    return [_column(str(name), cells) for name, cells in table.head(MOST_ROWS).items()]


def _column(name: str, values: pd.Series) -> Column:
    # Counts turn into floats as soon as one is missing.
    whole = pd.api.types.is_float_dtype(values) and bool((values.dropna() % 1 == 0).all())
    cells = [cell_text(value, whole) for value in values]
    if pd.api.types.is_numeric_dtype(values):
        return Column(name, cells, "number")
    return Column(name, cells, "short" if max(map(len, cells), default=0) <= 24 else "long")
