"""The look that all figures share, and grids of panels laid out in inches.

Fixed margins stand in for matplotlib's layout engines, which draw each figure twice or more.
"""

import io
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

PAGE_WIDTH = 8.8  # inches, as are all lengths here
LETTER = 0.072
LINE = 0.16
INK, MUTED = "#1c2430", "#5b6675"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a user's `$x$` is not a formula
    "svg.fonttype": "none",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.color": INK,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#eceff3",
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.labelsize": 8.5 for axis in "xy"},
    **{f"{axis}tick.major.size": 2.5 for axis in "xy"},
}


@dataclass(frozen=True)
class Drawing:
    """A figure, what tells its file from the Section's others, and how to read it."""

    figure: Figure
    suffix: str = ""
    caption: str = ""


@contextmanager
def house_style() -> Iterator[None]:
    """Our settings in place of the user's matplotlibrc, for the time being."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw the text
        yield


def to_svg(figure: Figure, name: str) -> str:
    """The same bytes for the same figure, with ids that no figure of another name has."""
    buffer = io.StringIO()
    with mpl.rc_context({"svg.hashsalt": name}):
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", dpi=150, metadata=blank)
    svg = buffer.getvalue()
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def wrap(text: Any, width: float, lines: int = 2) -> str:
    return textwrap.fill(str(text), max(int(width / LETTER), 8), max_lines=lines, placeholder="…")


def tick_text(value: float, _: float = 0) -> str:
    """Each tick with its own exponent, since a shared one would lie over the title."""
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{value:.6g}").replace("-", "−")


def text_width(texts: Iterable[str]) -> float:
    return LETTER * max((len(line) for text in texts for line in text.split("\n")), default=0)


def panel_grid(
    titles: list[str],
    columns: int,
    size: tuple[float, float],
    *,
    left: float = 0.7,
    below: float = 0.5,
    right: float = 0.15,
    gap: float | None = None,
    least_height: float = 0.0,
) -> tuple[Figure, list[Axes]]:
    """A panel of `size` for each title. `gap` parts the columns, and defaults to `left`."""
    (width, height), gap = size, left if gap is None else gap
    titles = [wrap(title, width / 1.05) for title in titles]
    above = 0.12 + LINE * max(len(title.splitlines()) for title in titles)
    step = above + height + below
    total_width = left + columns * (width + gap) - gap + right
    total_height = max(-(-len(titles) // columns) * step, least_height)
    figure = Figure((total_width, total_height))
    for n, title in enumerate(titles):
        row, column = divmod(n, columns)
        x, y = left + column * (width + gap), total_height - row * step - above - height
        box = x / total_width, y / total_height, width / total_width, height / total_height
        figure.add_axes(box).set_title(title)
    return figure, list(figure.axes)


def colour_bar(beside: Axes, scale: ScalarMappable, label: str = "") -> None:
    """A key to the right of a panel, which needs a margin of 0.9 there."""
    width = beside.bbox.width / beside.figure.dpi
    strip = beside.inset_axes((1 + 0.1 / width, 0.05, 0.1 / width, 0.9))
    bar = beside.figure.colorbar(scale, cax=strip, label=label, ticks=MaxNLocator(4))
    strip.yaxis.set_major_formatter(tick_text)
    bar.outline.set_visible(False)  # type: ignore[operator]
