"""Paired tests of a method against its baselines, on the same people."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, ndtri

from neurojax.evaluation.bootstrap import Estimate, Summary, plain
from neurojax.evaluation.metrics import TAIL, Flags, Values, placements

LEVEL = 2 * TAIL


@dataclass(frozen=True)
class Difference:
    """The method's metric less a baseline's, with the standard error of that difference."""

    value: float
    error: float
    n: int
    trials: int
    test: str

    @property
    def p(self) -> float:
        """Two-sided. If every person differs alike there is no spread, and a sign test decides."""
        if not np.isfinite(self.value + self.error):
            return np.nan
        if abs(self.value) < 1e-12:
            return 1.0
        if self.error < 1e-12:
            return min(1.0, 2 * 0.5**self.trials)
        return float(2 * ndtr(-abs(self.value) / self.error))


def delong(positive: Flags, method: Values, baseline: Values) -> Difference:
    """DeLong's test of two AUCs. It takes the cases to be independent: one a person."""
    gaps = placements(method, positive, ~positive) - placements(baseline, positive, ~positive)
    sides = gaps[positive], gaps[~positive]
    trials = min(map(len, sides))
    value = sides[0].mean() if trials else np.nan
    variance = sum(side.var(ddof=1) / len(side) for side in sides) if trials > 1 else np.nan
    return Difference(value, np.sqrt(variance), len(positive), trials, "DeLong")


def paired_bootstrap(method: Estimate, baseline: Estimate) -> Difference:
    """The difference of two estimates from one `Bootstrap`."""
    gaps = method.draws - baseline.draws
    gaps = gaps[np.isfinite(gaps)]
    error = gaps.std(ddof=1) if len(gaps) > 1 and method.trials > 1 else np.nan
    value = method.value - baseline.value
    return Difference(value, error, method.n, method.trials, "paired bootstrap")


def resampled_difference(
    method: Float[np.ndarray, "seeds samples"], baseline: Float[np.ndarray, "others samples"]
) -> Difference:
    """Each seed has a metric in the sample, followed by that in each resample of its people.

    Seeds add no people, so each resample is averaged over them. Their own spread is then added.
    """
    gaps = method.mean(axis=0) - baseline.mean(axis=0)
    draws = gaps[1:][np.isfinite(gaps[1:])]
    sides = [method - baseline] if len(method) == len(baseline) else [method, baseline]
    luck = sum(side[:, 0].var(ddof=1) / len(side) for side in sides if len(side) > 1)
    error = np.sqrt(draws.var(ddof=1) + luck) if len(draws) > 1 else np.nan
    return Difference(gaps[0], error, 0, 0, "paired bootstrap")


def holm(p: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """Holm's step-down adjustment. A test that could not be made stays NaN and is not counted."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def compare(differences: Mapping[str, Difference]) -> dict[str, Summary]:
    """For each baseline `value, low, high, n`, with `p` and `p_holm`, adjusted across them all."""
    adjusted = holm(np.array([each.p for each in differences.values()], float))
    return {
        name: {
            "value": plain(each.value),
            "low": plain(each.value + ndtri(TAIL) * each.error),
            "high": plain(each.value - ndtri(TAIL) * each.error),
            "n": each.n,
            "p": plain(each.p),
            "p_holm": plain(p_holm),
        }
        for (name, each), p_holm in zip(differences.items(), adjusted, strict=True)
    }
