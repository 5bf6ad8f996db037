"""What the harness needs from a task. A task is a module with these functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.records import Evidence, Model


@dataclass(frozen=True)
class Targets:
    """The operating points and effort that the user asked for: the config's `evidence`."""

    sensitivity: float = 0.9
    coverage: float = 0.9
    prevalence: float = 0.1
    resamples: int = 2000


class Task(Protocol):
    """A table of predictions is `answers` beside `p_<class>` and the method's other values."""

    def questions(self, cohort: Cohort, reads: Sequence[str] = ()) -> Cohort:
        """All that `predict` may see. `reads` names columns that a method never predicts."""

    def answers(self, cohort: Cohort) -> pd.DataFrame:
        """One row a question: `subject`, `visit`, `label` and whatever else is scored."""

    def calibrate(self, held_out: pd.DataFrame, classes: Sequence[str], targets: Targets) -> Model:
        """The decision rule, fitted to predictions for people whom their model never saw."""

    def decide(self, rule: Model, predictions: pd.DataFrame) -> pd.DataFrame:
        """Apply the rule row by row: calibrated `p_<class>`, and columns for the decision."""

    def evaluate(
        self, predictions: Mapping[str, pd.DataFrame], cohort: Cohort, targets: Targets, seed: int
    ) -> Evidence:
        """Score the method, which comes first, beside its baselines.

        Each table has the same rows, with `fold`, and `repeat` if the folds were repeated.
        """
