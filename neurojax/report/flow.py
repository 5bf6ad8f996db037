"""The cohort flow diagram: who was read, who was left out and why, and who is left."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from neurojax.report.canvas import LINE, MUTED, Drawing, wrap

MAIN_WIDTH, SIDE_LEFT, SIDE_WIDTH = 3.2, 3.0, 4.2


def draw_flow(table: pd.DataFrame) -> Iterator[Drawing]:
    """A step that loses rows is drawn to the side, as an exclusion; any other is a box in line."""
    figure = Figure()
    ax = figure.add_axes((0, 0, 1, 1))
    ax.set_axis_off()
    steps = list(zip(table["step"], table["rows"], table["people"], strict=True))
    y = _box(ax, 0, 0, MAIN_WIDTH, wrap(steps[0][0], MAIN_WIDTH - 0.2, 4), _count(*steps[0][1:]))
    for before, (step, rows, people) in zip(steps, steps[1:], strict=False):
        start, title = y, wrap(step, MAIN_WIDTH - 0.2, 4)
        if rows < before[1]:
            lost = f"Left out: {_count(before[1] - rows, before[2] - people)}"
            y = _box(ax, SIDE_LEFT, y + 0.08, SIDE_WIDTH, wrap(step, SIDE_WIDTH - 0.2, 4), lost)
            middle, title = (start + 0.08 + y) / 2, ""
            _arrow(ax, (MAIN_WIDTH / 2, middle), (SIDE_LEFT, middle))
        y = max(y + 0.08, start + 0.3)
        _arrow(ax, (MAIN_WIDTH / 2, start), (MAIN_WIDTH / 2, y))
        y = _box(ax, 0, y, MAIN_WIDTH, title, _count(rows, people))
    ax.set(xlim=(-0.05, SIDE_LEFT + SIDE_WIDTH + 0.05), ylim=(y + 0.05, -0.05))
    figure.set_size_inches(SIDE_LEFT + SIDE_WIDTH + 0.1, y + 0.1)
    yield Drawing(figure)


def _count(rows: int, people: int) -> str:
    return f"{rows:,} row{'s' * (rows != 1)}, {people:,} {'person' if people == 1 else 'people'}"


def _box(ax: Axes, x: float, top: float, width: float, title: str, count: str) -> float:
    """Draw a box, and give the place of its lower edge."""
    lines = [*title.splitlines(), count]
    height = 0.2 + 1.1 * LINE * len(lines)
    fill, edge = ("#f6f7f9", "#b4bac2") if x else ("#e8f2f9", "#0072b2")
    ax.add_patch(Rectangle((x, top), width, height, facecolor=fill, edgecolor=edge, linewidth=0.8))
    for n, line in enumerate(lines, 1):
        weight = "bold" if n == len(lines) else "normal"
        ax.text(x + width / 2, top + 0.06 + 1.1 * LINE * n, line, ha="center", weight=weight)
    return top + height


def _arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    look: dict[str, Any] = {"arrowstyle": "-|>", "color": MUTED, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=look)
