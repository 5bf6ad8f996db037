"""From a column to colours, shapes and a key that colour-blind readers can follow."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.lines import Line2D

from neurojax.report.canvas import LINE, colour_bar, text_width, wrap

# Okabe and Ito's colours, less yellow, and with a grey for black so that error bars show.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#666666")
MARKERS = "o^sDvPX"
DASHES = ("-", "--", "-.", ":", (0, (7, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (2, 2)))
MOST_LEVELS = 4 * len(PALETTE)


class Style(NamedTuple):
    colour: str
    marker: str = "o"
    dash: Any = "-"


UNKNOWN = Style("#b4bac2")


@dataclass(frozen=True)
class Colouring:
    """`styles` by level, or a numeric `scale`; neither when there is no column."""

    column: str | None
    styles: dict[str, Style]
    scale: ScalarMappable | None = None

    def split(
        self, table: pd.DataFrame, pool_others: bool = True
    ) -> Iterator[tuple[Style, pd.DataFrame]]:
        """Each level's style and rows, with the first level last so that it is drawn on top."""
        if self.column is None:
            yield Style(PALETTE[0]), table
            return
        parts = places(table[self.column])
        others = [rows for name, rows in parts.items() if name not in self.styles]
        for rows in [np.concatenate(others)] if others and pool_others else others:
            yield UNKNOWN, table.iloc[rows]
        for name in (name for name in reversed(self.styles) if name in parts):
            yield self.styles[name], table.iloc[parts[name]]

    @property
    def key_size(self) -> tuple[float, float]:
        """The margin that the key needs to the right of the panels, and its height."""
        if self.scale is not None:
            return 0.95, 0.0
        if self.column is None:
            return 0.15, 0.0
        labels = [*self._labels(), wrap(self.column, 2.0)]
        return 0.7 + text_width(labels), 0.5 + 1.2 * LINE * len("\n".join(labels).splitlines())

    def draw_key(self, beside: Axes, kind: str) -> None:
        if self.scale is not None:
            colour_bar(beside, self.scale, wrap(self.column, 2.5, 1))
        elif self.column is not None:
            handles = [_handle(style, kind) for style in self.styles.values()]
            title = wrap(self.column, 2.0)
            place: dict[str, Any] = {
                "loc": "upper left",
                "bbox_to_anchor": (1.02, 1),
                "borderaxespad": 0,
            }
            beside.legend(handles, self._labels(), title=title, alignment="left", **place)

    def _labels(self) -> list[str]:
        return [wrap(name or "unknown", 2.0) for name in self.styles]


def as_text(column: pd.Series) -> pd.Series:
    """Cells as the names of levels, where "" is unknown."""
    if pd.api.types.is_float_dtype(column):
        return column.map(lambda value: "" if pd.isna(value) else f"{value:g}").astype(str)
    return column.astype(str).where(column.notna(), "")


def places(column: pd.Series) -> dict[str, np.ndarray]:
    """The positions of each level's rows."""
    return as_text(column).to_frame("level").groupby("level", sort=False).indices


def levels(column: pd.Series, *, ordered: bool = False) -> list[str]:
    """A categorical's own order; otherwise sorted if `ordered`, or else as they first appear."""
    distinct = column.drop_duplicates()
    if isinstance(column.dtype, pd.CategoricalDtype):
        distinct = distinct.sort_values()
    elif ordered:
        distinct = distinct.sort_values(key=as_text if column.dtype == object else None)
    return list(dict.fromkeys(as_text(distinct)))


def colouring(table: pd.DataFrame, column: str | None, kind: str) -> Colouring:
    if column is None:
        return Colouring(None, {})
    values = table[column]
    numeric = pd.api.types.is_numeric_dtype(values)
    if kind == "scatter" and numeric and values.nunique() > len(PALETTE):
        finite = values[np.isfinite(values)]
        return Colouring(column, {}, ScalarMappable(Normalize(finite.min(), finite.max())))
    names = levels(values, ordered=kind == "scatter")
    known = [name for name in names if name]
    styles = {name: _style(n, len(known)) for n, name in enumerate(known[:MOST_LEVELS])}
    if len(known) > MOST_LEVELS:
        styles[f"{len(names) - MOST_LEVELS} others"] = UNKNOWN
    elif "" in names:
        styles[""] = UNKNOWN
    return Colouring(column, styles)


def _style(n: int, count: int) -> Style:
    """Shape repeats what colour says, for grey print; past the palette it tells levels apart."""
    lap, place = divmod(n, len(PALETTE))
    shape = lap if count > len(PALETTE) else n
    return Style(PALETTE[place], MARKERS[shape], DASHES[shape])


def _handle(style: Style, kind: str) -> Line2D:
    if kind == "lines":
        return Line2D([], [], color=style.colour, linestyle=style.dash)
    marker = "s" if kind == "bars" else style.marker
    return Line2D([], [], color=style.colour, linestyle="", marker=marker, markeredgewidth=0)
