"""Lines, scatter plots, bars and heatmaps from a Section's table."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from neurojax.report.canvas import (
    INK,
    MUTED,
    PAGE_WIDTH,
    Drawing,
    colour_bar,
    panel_grid,
    text_width,
    tick_text,
    wrap,
)
from neurojax.report.colours import PALETTE, UNKNOWN, Colouring, as_text, colouring, levels, places
from neurojax.report.tables import cell_text

Options = Mapping[str, Any]
MOST_PANELS = 48
MOST_BARS = 60
MOST_VECTOR_MARKS = 1500  # more are drawn as pixels, which bounds the size of the file
MOST_LINE_POINTS = 800
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.8, "linestyle": (0, (4, 3))}


def draw_xy(table: pd.DataFrame, options: Options, kind: str) -> Iterator[Drawing]:
    """`lines` and `scatter`: a grid of panels for each column that colours them."""
    panels, caption = _panels(table, options)
    columns = _columns(len(panels))
    for suffix, colours in _colourings(table, options, kind):
        right, key_height = colours.key_size
        if suffix:
            right = max(right, 1.5)  # the same panels in other colours should line up
        width = min((PAGE_WIDTH - right) / columns - 0.7, 5.2)
        size = (width, min(max(0.68 * width, 1.15), 3.0))
        if options.get("diagonal") or (kind == "scatter" and columns > 1):
            size = (min(width, 3.5),) * 2 if options.get("diagonal") else (width, 0.85 * width)
        figure, axes = panel_grid(list(panels), columns, size, right=right, least_height=key_height)
        for n, (ax, rows) in enumerate(zip(axes, panels.values(), strict=True)):
            pixels = len(table) > MOST_VECTOR_MARKS
            (_lines if kind == "lines" else _scatter)(ax, rows, options, colours, pixels)
            _frame(ax, rows, options, ticks=3 if size[0] < 2 else 5)
            ax.set_xlabel(wrap(options["x"], size[0], 1) if n + columns >= len(axes) else "")
            ax.set_ylabel(wrap(options["y"], size[1] + 0.6, 1) if n % columns == 0 else "")
        colours.draw_key(axes[columns - 1], kind)
        yield Drawing(figure, suffix, caption)


def draw_bars(table: pd.DataFrame, options: Options) -> Iterator[Drawing]:
    """Bars lie on their sides, so that long names can be read."""
    panels, caption = _panels(table, options)
    names = {title: levels(rows[options["x"]]) for title, rows in panels.items()}
    most = max(map(len, names.values()))
    if most > MOST_BARS:
        caption += f" The first {MOST_BARS} of {most:,} names are drawn."
    names = {title: found[:MOST_BARS] for title, found in names.items()}
    labels = {title: [wrap(name, 2.6) for name in found] for title, found in names.items()}
    left = 0.3 + max(map(text_width, labels.values()))
    shared = len({tuple(found) for found in names.values()}) == 1
    columns = min(_columns(len(panels)), 3 if shared else 2)
    gap = 0.35 if shared else left
    for suffix, colours in _colourings(table, options, "bars"):
        right, key_height = colours.key_size
        keys = [options[key] for key in ("panel", "x") if options.get(key)]
        abreast = bool(colours.column) and table.duplicated(keys).any()
        pitch = max(0.32, 0.1 + 0.14 * len(colours.styles) * abreast)
        width = np.clip((PAGE_WIDTH - right - left + gap) / columns - gap, 1.5, 5.0)
        size = (float(width), pitch * min(most, MOST_BARS) + 0.1)
        figure, axes = panel_grid(
            list(panels), columns, size, left=left, gap=gap, right=right, least_height=key_height
        )
        for n, (ax, title) in enumerate(zip(axes, panels, strict=True)):
            _bars(ax, panels[title], options, colours, names[title], abreast)
            shown = [] if shared and n % columns else labels[title]
            ax.set_yticks(range(len(shown)), shown, color=INK)
        colours.draw_key(axes[columns - 1], "bars")
        yield Drawing(figure, suffix, caption.strip())


def draw_heatmap(table: pd.DataFrame, options: Options) -> Iterator[Drawing]:
    """All panels share their names and one scale, which is symmetric if both signs occur."""
    panels, caption = _panels(table, options)
    sides = (table[options[axis]] for axis in "xy")
    xs, ys = (pd.Index(levels(s, ordered=pd.api.types.is_numeric_dtype(s))) for s in sides)
    x_labels, y_labels = ([wrap(name, 1.8, 1) for name in names] for names in (xs, ys))
    values = _numbers(table, options["value"])
    low, high = np.nanmin(values, initial=0), np.nanmax(values, initial=0)
    peak = max(-low, high) or 1
    scale = ScalarMappable(Normalize(-peak * (low < 0), peak), "RdBu_r" if low < 0 else "Blues")
    columns, left = min(_columns(len(panels)), 3), 0.5 + text_width(y_labels)
    width = min(max((PAGE_WIDTH - 0.95) / columns - left, 1.2), 0.95 * len(xs))
    size = (width, min(len(ys) * float(np.clip(0.75 * width / len(xs), 0.22, 0.7)), 7.0))
    upright = text_width(x_labels) > width / len(xs)
    below = 0.5 + upright * text_width(x_labels)
    figure, axes = panel_grid(list(panels), columns, size, left=left, below=below, right=0.95)
    for ax, rows in zip(axes, panels.values(), strict=True):
        grid = np.full((len(ys), len(xs)), np.nan)
        at = (
            ys.get_indexer(as_text(rows[options["y"]])),
            xs.get_indexer(as_text(rows[options["x"]])),
        )
        grid[at] = _numbers(rows, options["value"])
        _cells(ax, grid, scale, written=width / len(xs) > 0.38 and grid.size <= 200)
        x_step, y_step = int(0.16 * len(xs) / size[0]) + 1, int(0.16 * len(ys) / size[1]) + 1
        ax.set_xticks(range(0, len(xs), x_step), x_labels[::x_step], rotation=90 * upright)
        ax.set_yticks(range(0, len(ys), y_step), y_labels[::y_step])
        ax.set(xlabel=options["x"], ylabel=options["y"])
    colour_bar(axes[columns - 1], scale, options["value"])
    yield Drawing(figure, caption=caption)


def _panels(table: pd.DataFrame, options: Options) -> tuple[dict[str, pd.DataFrame], str]:
    if not options.get("panel"):
        return {"": table}, ""
    column = table[options["panel"]]
    titles, groups = levels(column), places(column)
    cut = f"The first {MOST_PANELS} of {len(titles):,} panels are drawn."
    panels = {title: table.iloc[groups[title]] for title in titles[:MOST_PANELS]}
    return panels, cut if len(titles) > MOST_PANELS else ""


def _columns(panels: int) -> int:
    return 2 if panels == 4 else min(panels, 3 if panels <= 9 else 4)


def _colourings(table: pd.DataFrame, options: Options, kind: str) -> list[tuple[str, Colouring]]:
    asked = options.get("colour") or None
    if isinstance(asked, list | tuple):
        return [(column, colouring(table, column, kind)) for column in asked]
    return [("", colouring(table, asked, kind))]


def _numbers(rows: pd.DataFrame, column: str) -> np.ndarray:
    values = rows[column].to_numpy(float, na_value=np.nan)
    return np.where(np.isfinite(values), values, np.nan)


def _has_interval(options: Options) -> bool:
    return bool(options.get("low") and options.get("high"))


def _outline(y: np.ndarray) -> np.ndarray:
    """Which points of a line to draw: all of a short one, and each stretch's extremes if long."""
    known = np.flatnonzero(~np.isnan(y))
    if len(known) <= MOST_LINE_POINTS:
        return known
    stretches = np.array_split(known, MOST_LINE_POINTS // 2)
    extremes = [part[pick(y[part])] for part in stretches for pick in (np.argmin, np.argmax)]
    return np.unique([known[0], *extremes, known[-1]])


def _lines(ax: Axes, table: pd.DataFrame, options: Options, by: Colouring, pixels: bool) -> None:
    for style, rows in by.split(table, pool_others=False):
        x, y = rows[options["x"]].to_numpy(), _numbers(rows, options["y"])
        keep = _outline(y)
        dotted = options.get("points") is True or len(keep) == 1
        marker = style.marker if dotted else ""
        ax.plot(x[keep], y[keep], color=style.colour, linestyle=style.dash, marker=marker, ms=4)
        if _has_interval(options):
            low, high = (_numbers(rows, options[end])[keep] for end in ("low", "high"))
            ax.fill_between(x[keep], low, high, color=style.colour, alpha=0.16, linewidth=0)
        if isinstance(options.get("points"), str):
            dots, colour = _numbers(rows, options["points"]), style.colour if by.column else INK
            ax.plot(x, dots, style.marker, color=colour, ms=4, zorder=3, rasterized=pixels)


def _scatter(ax: Axes, table: pd.DataFrame, options: Options, by: Colouring, pixels: bool) -> None:
    size = float(np.clip(22 / len(table) ** 0.27, 1.2, 6))
    look: Options = {"ms": size, "mew": 0, "alpha": 0.8 if size > 3 else 0.5, "rasterized": pixels}
    for colour, marker, rows in _shuffled_layers(table, by):
        x, y = rows[options["x"]].to_numpy(), _numbers(rows, options["y"])
        ax.plot(x, y, linestyle="", marker=marker, color=colour, **look)
        if _has_interval(options):
            low, high = (_numbers(rows, options[end]) for end in ("low", "high"))
            ax.vlines(x, low, high, color=colour, linewidth=0.9, alpha=0.6, rasterized=pixels)


def _shuffled_layers(table: pd.DataFrame, by: Colouring) -> list[tuple[Any, str, pd.DataFrame]]:
    """Rows in sets of one look, which draw far faster than a colour a point.

    Crowded sets are cut up and interleaved, so that the last one drawn does not hide the rest.
    """
    sets: list[tuple[Any, str, pd.DataFrame]]
    if by.scale is None:
        sets = [(style.colour, style.marker, rows) for style, rows in by.split(table)]
    else:
        shade = np.interp(_numbers(table, str(by.column)), by.scale.get_clim(), (0, 1))
        sets = [
            (UNKNOWN.colour if np.isnan(value) else by.scale.cmap(float(value)), "o", rows)
            for value, rows in table.assign(_shade=np.round(shade * 24) / 24).groupby(
                "_shade", dropna=False
            )
        ]
    cuts = min(1 + len(table) // MOST_VECTOR_MARKS, 6)
    layers = [(*look, rows.iloc[n::cuts]) for n in range(cuts) for *look, rows in sets]
    shuffled = [layers[n] for n in np.random.default_rng(0).permutation(len(layers))]
    return sorted(shuffled, key=lambda layer: layer[0] != UNKNOWN.colour)


def _frame(ax: Axes, rows: pd.DataFrame, options: Options, ticks: int) -> None:
    ax.grid()
    for axis, column in ((ax.xaxis, rows[options["x"]]), (ax.yaxis, rows[options["y"]])):
        if pd.api.types.is_numeric_dtype(column):
            whole = pd.api.types.is_integer_dtype(column)
            axis.set_major_locator(MaxNLocator(ticks + 1, steps=[1, 2, 5, 10], integer=whole))
            axis.set_major_formatter(tick_text)
    if options.get("diagonal"):
        limits = (*ax.get_xlim(), *ax.get_ylim())
        span = min(limits), max(limits)
        if span[0] > -0.06 and 0.3 < span[1] < 1.06:  # probabilities
            span = -0.02, 1.02
        ax.plot(span, span, zorder=1.6, **GUIDE)
        ax.set(xlim=span, ylim=span)


def _bars(
    ax: Axes, table: pd.DataFrame, options: Options, by: Colouring, names: list[str], abreast: bool
) -> None:
    order = list(by.styles.values())
    thickness = 0.74 / (len(order) if abreast else 1)
    for style, rows in by.split(table[as_text(table[options["x"]]).isin(names)]):
        place = pd.Index(names).get_indexer(as_text(rows[options["x"]])).astype(float)
        if abreast:
            place += (order.index(style) - (len(order) - 1) / 2) * thickness
        colour = style.colour if by.column else PALETTE[5]
        ax.barh(place, _numbers(rows, options["y"]), 0.92 * thickness, color=colour, alpha=0.8)
        if _has_interval(options):
            low, high = (_numbers(rows, options[end]) for end in ("low", "high"))
            ax.hlines(place, low, high, color=INK, linewidth=1.1)
        if isinstance(options.get("points"), str):
            ax.plot(_numbers(rows, options["points"]), place, "o", color=INK, ms=4)
    if options.get("reference") is not None:
        ax.axvline(options["reference"], **{**GUIDE, "color": INK})
    ax.set(ylim=(len(names) - 0.45, -0.55), xlabel=options["y"])
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(tick_text)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x")


def _cells(ax: Axes, grid: np.ndarray, scale: ScalarMappable, written: bool) -> None:
    low, high = scale.get_clim()
    ax.imshow(grid, scale.cmap, vmin=low, vmax=high, aspect="auto", interpolation="nearest")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelcolor=INK)
    whole = bool(np.all(np.nan_to_num(grid) % 1 == 0))
    for row, column in np.argwhere(~np.isnan(grid) & written):
        value = grid[row, column]
        colour = "white" if abs(value) > 0.6 * high else INK
        ax.text(column, row, cell_text(value, whole), ha="center", va="center", color=colour)
