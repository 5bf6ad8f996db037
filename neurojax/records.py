"""The few types that cross layers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from jaxtyping import Float

if TYPE_CHECKING:
    import pandas as pd
    from jax.sharding import Mesh
    from jaxtyping import PRNGKeyArray

Model = dict[str, Any]
"""A fitted model is data: dicts with text keys, lists, arrays, numbers, text and None."""

Metrics = dict[str, dict[str, dict[str, float | None]]]
"""`{method or baseline: {metric: {value, low, high, n}}}`."""


@dataclass(frozen=True)
class Predictions:
    """A method's answers, one a question, in the order asked."""

    probabilities: Float[np.ndarray, "rows classes"]
    values: Mapping[str, Float[np.ndarray, " rows"]] = field(default_factory=dict)  # by column
    codes: Mapping[str, Float[np.ndarray, "rows width"]] = field(default_factory=dict)
    details: Sequence[Any] = ()  # what no cell can hold, such as masks; for the task, never saved


@dataclass(frozen=True)
class Run:
    """Where and how one fit runs."""

    key: PRNGKeyArray
    mesh: Mesh
    checkpoints: Path | None = None
    log: Callable[[Mapping[str, float]], None] = lambda scalars: None  # has `step` and `steps`
    stages: Iterator[int] = field(default_factory=count, init=False, compare=False)  # of training


@dataclass(frozen=True)
class Section:
    """One part of a report, as data. `options` name columns of `table`, and depend on `kind`:

    - `text`: none. `table`: none; cells are shown as they are, floats to three figures.
    - `lines`, `scatter`: `x`, `y`, and optionally `colour`, `panel` (one plot a value), `low` and
      `high` (a band, or error bars), `points` (dots over lines), and the switch `diagonal`.
      A list of columns for `colour` draws every panel once for each.
    - `bars`: as `lines`, with names in `x`; `reference` is a value to mark.
    - `heatmap`: `x`, `y`, `value`, and optionally `panel`.
    - `flow`: the table's columns are `step`, `rows` and `people`, as left after each step.
    - `volumes`: `arrays` holds 3D volumes by title, on the grid of the 4 x 4 list `affine`.
      `signed` lists those that are differences, drawn over the volume that `background` names.
    - `picture`: `arrays` holds RGB pictures by caption, as uint8 [height, width, 3].
    - `threshold`: a slider over the table's rows of `threshold` (from 0 up), `found` and
      `false_alarms`, at a `prevalence`. `marks` names thresholds to jump to.
    - `regions`: one square picture in `arrays`. Each row of the table lights up its one of
      `boxes`: left, top, right and bottom, as shares of the picture.

    The option `private` marks a section that shows one person's data.
    """

    name: str  # a file name: letters, digits and underscores
    title: str
    text: str = ""  # plain text; a blank line starts a paragraph
    kind: Literal[
        "text", "table", "lines", "scatter", "bars", "heatmap", "flow", "volumes", "picture",
        "threshold", "regions",
    ] = "text"  # fmt: skip
    table: pd.DataFrame | None = None
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    """What a task concludes from held-out predictions."""

    metrics: Metrics
    verdict: str  # the report's first paragraph
    sections: list[Section]
    # By method, then by the few metrics that studies are compared on: its value, then resamples.
    headlines: Mapping[str, Mapping[str, np.ndarray]] = field(default_factory=dict)
