"""Intervals from resampling people. All metrics and methods share one set of resamples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import ndtr, ndtri, stdtrit

from neurojax.evaluation.metrics import TAIL, Score

BLOCKS = 1000

Summary = dict[str, float | None]


@dataclass(frozen=True)
class Estimate:
    """A metric in the sample, in each resample, and with each block of people left out."""

    value: float
    draws: Float[np.ndarray, " resamples"]
    jackknife: Float[np.ndarray, " blocks"]
    n: int  # people
    trials: int  # people in the smallest class, at most
    plausible: tuple[float, ...] = ()

    def interval(self) -> tuple[float, float]:
        """The bias-corrected and accelerated 95% interval, widened for small samples.

        Resamples in which the metric is undefined are dropped. One person gives no interval.
        """
        draws = self.draws[np.isfinite(self.draws)]
        if not np.isfinite(self.value) or not len(draws) or self.trials < 2:
            return np.nan, np.nan
        gaps = np.round(draws - self.value, 12)
        bias = ndtri(np.clip((1 - np.sign(gaps).mean()) / 2, TAIL, 1 - TAIL))
        influence = self.value - self.jackknife[np.isfinite(self.jackknife)]
        skew = (influence**3).sum() / (6 * (influence**2).sum() ** 1.5 + 1e-30)
        # Resampling takes the sample's spread as known and divides by n; Student's t undoes both.
        z = bias + stdtrit(self.trials - 1, [TAIL, 1 - TAIL]) / np.sqrt(1 - 1 / self.trials)
        ends = np.quantile(draws, ndtr(bias + z / np.maximum(1 - skew * z, 1e-6)))
        inside = [*ends, self.value, *self.plausible]
        return np.nanmin(inside), np.nanmax(inside)

    def summary(self) -> Summary:
        low, high = self.interval()
        return {"value": plain(self.value), "low": plain(low), "high": plain(high), "n": self.n}


class Bootstrap:
    """Resamples of the named people.

    Beyond `BLOCKS` people, they are dealt at random into that many blocks and the blocks are
    resampled. A sum's variance is the same, and the cost stops growing with the cohort.
    """

    def __init__(self, people: Sequence[str] | np.ndarray | pd.Series, resamples: int, seed: int):
        rng = np.random.default_rng(seed)
        self.people = pd.Index(people).unique().sort_values()
        blocks = int(np.clip(len(self.people), 1, BLOCKS))
        self.block = rng.permutation(len(self.people)) % blocks
        picks = (rng.integers(blocks, size=blocks) for _ in range(resamples))
        self.counts = np.stack([np.bincount(pick, minlength=blocks) for pick in picks], dtype=float)

    def index(self, people: Sequence[str] | np.ndarray | pd.Series) -> Int[np.ndarray, " cases"]:
        """The numbers by which `estimate` knows these people."""
        return self.people.get_indexer(people)

    def estimate(self, score: Score, people: Int[np.ndarray, " cases"]) -> Estimate:
        """Resample a score. `people` says, from `index`, whose each case is."""
        block, blocks = self.block[people], self.counts.shape[1]
        sums = np.stack([np.bincount(block, term, blocks) for term in score.terms])
        n = int(np.count_nonzero(np.bincount(people[score.terms.any(axis=0)])))
        jackknife = score.at(sums.sum(axis=1, keepdims=True) - sums)
        draws, trials = score.at(sums @ self.counts.T), min(score.trials or n, n)
        return Estimate(score.value, draws, jackknife, n, trials, score.plausible)


def average(estimates: Sequence[Estimate]) -> Estimate:
    """The mean over repeated splits. Repeats add no people, so each resample is averaged too."""
    estimates = [each for each in estimates if np.isfinite(each.value)] or estimates
    ends = [[each.value, *each.plausible] for each in estimates]
    return Estimate(
        float(np.mean([each.value for each in estimates])),
        np.mean([each.draws for each in estimates], axis=0),
        np.mean([each.jackknife for each in estimates], axis=0),
        max(each.n for each in estimates),
        min(each.trials for each in estimates),
        tuple(float(np.mean([pick(each) for each in ends])) for pick in (min, max)),
    )


def resampled(
    estimates: Mapping[str, Mapping[str, Estimate]], keys: Sequence[str]
) -> dict[str, dict[str, np.ndarray]]:
    """By method and key, the value and then its resamples: all that a later paired test needs."""
    return {
        name: {key: np.append(own[key].value, own[key].draws) for key in keys if key in own}
        for name, own in estimates.items()
    }


def plain(number: float) -> float | None:
    """A number that JSON can hold."""
    return float(number) if np.isfinite(number) else None
