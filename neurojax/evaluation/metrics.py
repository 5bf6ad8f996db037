"""Metrics, each written as a function of sums over cases.

In that form one matrix product resamples any of them (see `bootstrap`). A metric that is
undefined, such as an AUC with one class, is NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

TAIL = 0.025  # on each side of an interval

Labels = Int[np.ndarray, " cases"]
Flags = Bool[np.ndarray, " cases"]
Values = Float[np.ndarray, " cases"]
Probabilities = Float[np.ndarray, "cases classes"]
Sums = Float[np.ndarray, "terms ..."]


@dataclass(frozen=True)
class Score:
    """A metric is `combine` of its summed `terms`. A case whose terms are all 0 plays no part.

    `trials` is the count in its smallest class, if it has classes. `plausible` holds values that
    the data cannot rule out although no resample shows them: 20 right out of 20 never varies.
    """

    terms: Float[np.ndarray, "terms cases"]
    combine: Callable[[Sums], Float[np.ndarray, "..."]]
    trials: int = 0
    plausible: tuple[float, ...] = ()

    def at(self, sums: Sums) -> Float[np.ndarray, "..."]:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.combine(sums)

    @property
    def value(self) -> float:
        return float(self.at(self.terms.sum(axis=1)))


def mean(values: Shaped[np.ndarray, " cases"], weights: Flags | Values | None = None) -> Score:
    """The weighted mean of the values that are not NaN; a mask serves as weights."""
    weights = np.where(np.isnan(values), 0.0, 1.0 if weights is None else weights)
    terms = np.stack([np.where(weights > 0, values, 0) * weights, weights])
    return Score(terms, lambda sums: sums[0] / sums[1])


def share(hits: Flags | Values, among: Flags | None = None) -> Score:
    """A mean of values between 0 and 1. All or none has the exact binomial bound."""
    score = mean(hits, among)
    trials = round(score.terms[1].sum())
    bound = TAIL ** (1 / max(trials, 1))
    plausible = {1.0: (bound,), 0.0: (1 - bound,)}.get(score.value, ())
    return Score(score.terms, score.combine, trials, plausible)


def joined(scores: Sequence[Score], combine: Callable[..., np.ndarray]) -> Score:
    """A function of several scores of the same cases."""
    cuts = np.cumsum([len(score.terms) for score in scores])[:-1]
    values = np.array([score.value for score in scores])
    with np.errstate(divide="ignore", invalid="ignore"):
        plausible = tuple(
            float(combine(*values[:at], other, *values[at + 1 :]))
            for at, score in enumerate(scores)
            for other in score.plausible
        )
    return Score(
        np.concatenate([score.terms for score in scores]),
        lambda sums: combine(*map(Score.at, scores, np.split(sums, cuts), strict=True)),
        min(score.trials for score in scores),
        plausible,
    )


def macro(scores: Sequence[Score]) -> Score:
    return joined(scores, lambda *values: np.mean(values, axis=0))


def undefined(cases: int) -> Score:
    return mean(np.full(cases, np.nan))


def placements(score: Values, positive: Flags, negative: Flags) -> Values:
    """For each case, the share of the other class that it is rightly ranked against."""
    placed = np.zeros(len(score))
    for own, other, sign in ((positive, negative, 1), (negative, positive, -1)):
        ranked, mine = np.sort(sign * score[other]), sign * score[own]
        below = np.searchsorted(ranked, mine, "left") + np.searchsorted(ranked, mine, "right")
        placed[own] = below / (2 * max(len(ranked), 1))
    return placed


def auc(positive: Flags, score: Values, negative: Flags | None = None) -> Score:
    """The area under the ROC curve, ties counting half.

    It is the mean placement in either class. A resample moves it by the sum of both means'
    moves (Hájek's projection, as in DeLong's variance), so that nothing is ranked again.
    """
    negative = ~positive if negative is None else negative
    placed = placements(score, positive, negative)
    sides = [share(placed, positive), share(placed, negative)]
    area = sides[0].value
    return joined(sides, lambda first, second: np.clip(first + second - area, 0, 1))


def mauc(labels: Labels, probabilities: Probabilities) -> Score:
    """Hand and Till's mean AUC over pairs of the classes present; with two classes, the AUC."""
    if probabilities.shape[1] == 2:
        return auc(labels == 1, probabilities[:, 1])
    pairs = permutations(np.unique(labels), 2)
    areas = [auc(labels == i, probabilities[:, i], labels == j) for i, j in pairs]
    return macro(areas) if areas else undefined(len(labels))


def balanced_accuracy(labels: Labels, called: Labels) -> Score:
    """Mean recall over the classes present."""
    recalls = [share(called == label, labels == label) for label in np.unique(labels)]
    return macro(recalls) if len(recalls) > 1 else undefined(len(labels))


def f1(labels: Labels, called: Labels, classes: int) -> Score:
    """F1 of the second of two classes, or its mean over the classes that occur or are called."""

    def of(label: int) -> Score:
        real, said = labels == label, called == label
        overlap, everyone = share(real & said, real | said), share(np.ones(len(real)))
        return joined([overlap, everyone], lambda jaccard, _: 2 * jaccard / (1 + jaccard))

    if len(np.unique(labels)) < 2:
        return undefined(len(labels))
    return of(1) if classes == 2 else macro([of(label) for label in np.union1d(labels, called)])


def brier(labels: Labels, probabilities: Probabilities) -> Score:
    """Squared error summed over classes; halved for two, as is usual."""
    classes = probabilities.shape[1]
    error = np.square(probabilities - np.eye(classes)[labels]).sum(axis=1)
    return mean(error / 2 if classes == 2 else error)


def predictive_value(sensitivity: Score, specificity: Score, prevalence: float) -> Score:
    """PPV by Bayes' rule. For NPV, swap the first two and give 1 - prevalence."""

    def bayes(found: np.ndarray, cleared: np.ndarray) -> np.ndarray:
        return found * prevalence / (found * prevalence + (1 - cleared) * (1 - prevalence))

    return joined([sensitivity, specificity], bayes)


def adjusted_difference(values: Values, covariate: Values, group: Values, control: Values) -> Score:
    """How far a group's mean lies above the controls' regression line. Both are weights."""
    x, y = covariate - covariate.mean(), values

    def above(*means: np.ndarray) -> np.ndarray:
        group_x, group_y, mean_x, mean_y, mean_xx, mean_xy = means
        variance = mean_xx - mean_x**2
        slope = (mean_xy - mean_x * mean_y) / np.where(variance > 1e-9, variance, np.nan)
        return group_y - mean_y - slope * (group_x - mean_x)

    moments = [mean(term, control) for term in (x, y, x * x, x * y)]
    return joined([mean(x, group), mean(y, group), *moments], above)


def roc_curve(positive: Flags, score: Values) -> Float[np.ndarray, "2 points"]:
    """False and true positive rates at each distinct score, from (0, 0) to (1, 1)."""
    cuts = np.append(np.inf, np.unique(score)[::-1])
    sides = np.sort(score[~positive]), np.sort(score[positive])
    return np.stack([1 - np.searchsorted(side, cuts) / len(side) for side in sides])
