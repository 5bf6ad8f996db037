"""A cohort in memory: its rows, their inputs, and the story of who was left out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from neurojax.errors import Problem

CHUNK_BYTES = 2**26


class FlowStep(NamedTuple):
    """What is left of a cohort after one step of reading or exclusion."""

    step: str
    rows: int
    people: int


@dataclass(frozen=True)
class Images:
    """A cohort's scans on one RAS grid, read on demand. A 2D slice is a volume one voxel thick."""

    shape: tuple[int, ...]  # x, y, z, channels
    affine: Float[np.ndarray, "4 4"]
    channels: tuple[str, ...]
    read: Callable[[pd.DataFrame], Float[np.ndarray, "rows x y z channels"]]
    views: dict[tuple, "Images"] = field(default_factory=dict, init=False, repr=False)

    def chunks(self, rows: pd.DataFrame) -> Iterator[Float[np.ndarray, "chunk x y z channels"]]:
        """The rows' scans in order, a bounded number of bytes at a time."""
        size = max(1, CHUNK_BYTES // (4 * int(np.prod(self.shape))))
        for start in range(0, len(rows), size):
            yield self.read(rows.iloc[start : start + size])


@dataclass(frozen=True)
class Cohort:
    """One row a scan or visit, with a person's rows in order of time.

    `rows` always has the text columns `subject`, `visit`, `label`, `sex` (F or M) and `site`,
    where "" is unknown; the numbers `time` (years) and `age`, where NaN is unknown; and `file`
    and `row`, which say where the row was read. Where the table has them it also has `image`,
    `pet` and `segmentation` (absolute paths), `stage` (text), `slice` and `bmi`. A study adds
    `group`, shared by all rows that must stay in one fold, and `record`, a scan's place in
    its shards. `measures` holds the numeric inputs, row for row; it may have no columns.
    """

    rows: pd.DataFrame
    measures: pd.DataFrame
    classes: tuple[str, ...]  # control first
    images: Images | None = None
    flow: tuple[FlowStep, ...] = ()
    problems: tuple[Problem, ...] = ()
    truth: dict[str, np.ndarray] | None = None  # what was planted, in a simulated cohort
    blocks: Mapping[str, Any] = field(default_factory=dict)  # inputs that a row may lack

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def labels(self) -> np.ndarray:
        """Each row's place in `classes`, or -1 where it has no label."""
        return pd.Index(self.classes).get_indexer(self.rows["label"])

    @property
    def groups(self) -> np.ndarray:
        """Each row's unit of splitting: its person, joined with anyone who shares a scan."""
        return self.rows["group" if "group" in self.rows else "subject"].to_numpy()

    def take(self, keep: Bool[np.ndarray, " rows"]) -> Self:
        """The chosen rows, numbered again from 0."""
        rows, measures = self.rows[keep], self.measures[keep]
        return replace(
            self, rows=rows.reset_index(drop=True), measures=measures.reset_index(drop=True)
        )

    def noting(self, problems: Iterable[Problem]) -> Self:
        return replace(self, problems=(*self.problems, *problems))

    def exclude(self, drop: Bool[np.ndarray, " rows"], reason: str) -> Self:
        """The cohort without some rows, with the reason recorded in its flow."""
        if not drop.any():
            return self
        kept = self.take(~drop)
        step = FlowStep(reason, len(kept), kept.rows["subject"].nunique())
        return replace(kept, flow=(*self.flow, step))
