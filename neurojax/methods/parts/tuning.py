"""Linear classifiers as data, and choosing their settings by cross-validation."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import log_softmax

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.splits import inner_parts
from neurojax.evaluation.calibration import person_weights

Linear = Float[np.ndarray, "inputs+1 classes"]  # slopes, then the intercepts
Logits = Float[np.ndarray, "rows classes"]
ABSENT = -30.0  # the logit of a class that training lacks


class Examples(NamedTuple):
    """Labelled rows. Weights sum to one for each person."""

    inputs: Float[np.ndarray, "rows inputs"]
    labels: Int[np.ndarray, " rows"]
    weights: Float[np.ndarray, " rows"]
    part: Int[np.ndarray, " rows"]  # for tuning; -1 always trains
    classes: int

    @classmethod
    def of(cls, inputs: np.ndarray, cohort: Cohort, parts: int, seed: int) -> "Examples":
        labelled = cohort.take(cohort.labels >= 0)
        weights, part = person_weights(labelled.rows["subject"]), inner_parts(labelled, parts, seed)
        return cls(inputs[cohort.labels >= 0], labelled.labels, weights, part, len(cohort.classes))

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(*(column[rows] for column in self[:4]), self.classes)  # type: ignore[call-arg]

    @property
    def tested(self) -> "Examples":
        """The rows that `out_of_fold` answers for."""
        return self.take(self.part >= 0)


def as_linear(fitted: Any, classes: int) -> Linear:
    """A scikit-learn linear classifier's decision function, with a column for every class."""
    own = np.vstack([fitted.coef_.T, fitted.intercept_])
    linear = np.zeros((len(own), classes))
    linear[-1] = ABSENT
    linear[:, fitted.classes_] = own if own.shape[1] > 1 else own * [0, 1]
    return linear


def logits(linear: Linear, inputs: Float[np.ndarray, "rows inputs"]) -> Logits:
    return inputs @ linear[:-1] + linear[-1]


def logistic(examples: Examples, strength: float) -> Linear:
    """Ridge logistic regression. `strength` is scikit-learn's C."""
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression(alpha=1 / strength, max_iter=1000).fit(*examples[:3])
    return as_linear(fitted, examples.classes)


def out_of_fold(
    examples: Examples, answer: Callable[[Examples, np.ndarray], Sequence[Logits]], choices: int
) -> Float[np.ndarray, "choices tested classes"]:
    """`answer(training examples, inputs)` gives logits for each choice of settings."""
    result = np.zeros((choices, len(examples.labels), examples.classes))
    for part in range(examples.part.max() + 1):
        out = examples.part == part
        result[:, out] = answer(examples.take(~out), examples.inputs[out])
    return result[:, examples.part >= 0]


def least_loss(held_out: Float[np.ndarray, "choices tested classes"], examples: Examples) -> int:
    """The choice with the least log loss; the first among equals."""
    tested = examples.tested
    right = log_softmax(held_out, axis=-1)[:, np.arange(len(tested.labels)), tested.labels]
    return int(np.argmax(right.clip(np.log(1e-6)) @ tested.weights))
