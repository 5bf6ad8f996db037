"""Estimates as tables, curves and sentences, for any task."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from neurojax.evaluation.bootstrap import Summary
from neurojax.evaluation.metrics import TAIL, Flags, Values, roc_curve
from neurojax.evaluation.paired import LEVEL
from neurojax.records import Metrics

CURVE_POINTS = 300


def number(value: float | None, digits: int = 2) -> str:
    return "n/a" if value is None else f"{value:z.{digits}f}"


def cell(summary: Summary | None, digits: int = 2) -> str:
    """`0.75 (0.68 to 0.82)`."""
    if summary is None or summary["value"] is None:
        return "n/a"
    value, low, high = (number(summary[key], digits) for key in ("value", "low", "high"))
    return value if summary["low"] is None else f"{value} ({low} to {high})"


def p_value(p: float | None) -> str:
    if p is not None and not 0.001 <= p <= 0.99:
        return "< 0.001" if p < 0.001 else "> 0.99"
    return number(p, 3)


def first_repeat(table: pd.DataFrame) -> pd.DataFrame:
    return (table[table["repeat"] == 0] if "repeat" in table else table).reset_index(drop=True)


def listed(names: Sequence[str]) -> str:
    """`a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def metrics_table(metrics: Metrics, titles: Mapping[str, str]) -> pd.DataFrame:
    """A row for each titled metric that some method has a value for, and a column a method."""
    method = next(iter(metrics.values()))
    rows = [
        [title, method.get(key, {}).get("n"), *(cell(own.get(key)) for own in metrics.values())]
        for key, title in titles.items()
        if any(own.get(key, {}).get("value") is not None for own in metrics.values())
    ]
    return pd.DataFrame(rows, columns=["Metric", "People", *metrics])


def comparison_table(comparisons: Mapping[str, Mapping[str, Summary]]) -> pd.DataFrame:
    """Lay out `{a metric's title: the result of paired.compare}`."""
    rows = [
        [title, baseline, cell(result, 3), p_value(result["p"]), p_value(result["p_holm"])]
        for title, results in comparisons.items()
        for baseline, result in results.items()
    ]
    return pd.DataFrame(rows, columns=["Metric", "Baseline", "Difference", "p", "Holm's p"])


def comparison_sentences(
    metrics: Metrics, key: str, title: str, results: Mapping[str, Summary], higher_wins: bool = True
) -> str:
    """Say which baselines the method loses to, is not shown to beat, and beats: in that order."""
    outcomes: dict[str, list[str]] = {"is worse than": [], "does not beat": [], "beats": []}
    for baseline, result in results.items():
        p, gain = result["p_holm"], result["value"] or 0
        outcome = "beats" if (gain > 0) == higher_wins else "is worse than"
        test = "not testable" if p is None else f"p {'= ' * (0.001 <= p <= 0.99)}{p_value(p)}"
        outcomes[outcome if p is not None and p < LEVEL else "does not beat"].append(
            f"{baseline} ({title} {number(metrics[baseline][key]['value'])}, {test})"
        )
    return " ".join(
        f"It {outcome} the baseline{'s' * (len(names) > 1)} {listed(names)}"
        + (" by more than chance could explain." if outcome == "does not beat" else ".")
        for outcome, names in outcomes.items()
        if names
    )


def roc_table(positive: Flags, score: Values) -> pd.DataFrame:
    """The ROC curve, thinned to what a figure can show."""
    curve = roc_curve(positive, score)
    kept = np.unique(np.linspace(0, curve.shape[1] - 1, CURVE_POINTS).round().astype(int))
    return pd.DataFrame({"1 - specificity": curve[0, kept], "sensitivity": curve[1, kept]})


def reliability_table(happened: Flags, probability: Values) -> pd.DataFrame:
    """Observed against predicted shares in up to ten bins of equal size, with Wilson intervals."""
    bins = int(np.clip(len(happened) // 25, 2, 10))
    edges = np.quantile(probability, np.arange(1, bins) / bins)
    cases = pd.DataFrame({"predicted": probability, "observed": happened})
    grouped = cases.groupby(np.searchsorted(edges, probability))
    table = grouped.mean().assign(people=grouped.size()).reset_index(drop=True)
    observed, pull = table["observed"], ndtri(TAIL) ** 2 / table["people"]
    centre = (observed + pull / 2) / (1 + pull)
    half = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4) / (1 + pull)
    return table.assign(
        low=(centre - half).clip(0, observed), high=(centre + half).clip(observed, 1)
    )
