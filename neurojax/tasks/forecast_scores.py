"""The numbers behind a forecasting study. A case is a visit; people are what is resampled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.evaluation import metrics as m
from neurojax.evaluation import paired, survival, tadpole
from neurojax.evaluation.bootstrap import Bootstrap, Estimate, Summary, average, resampled
from neurojax.records import Metrics
from neurojax.tasks.classify_scores import probabilities
from neurojax.tasks.forecast_rule import RISKS, scores_in
from neurojax.tasks.task import Targets

# Each group's name, and the greatest value in it.
STRATA = {
    "horizon": {"under 0.75": 0.75, "0.75-1.5": 1.5, "1.5-2.5": 2.5, "2.5-4": 4, "over 4": np.inf},
    "history": {"1": 1, "2": 2, "3-4": 4, "5 or more": np.inf},
}
COURSES = ("stable", "converted", "reverted")
FEWEST_CASES = 5  # on each side of the AUC of a risk or a subgroup
MOST_SCORES = 24  # scored in the report; predictions.csv has them all


@dataclass(frozen=True)
class Results:
    """`tables` are of the first repeat, by method, the study's first."""

    classes: tuple[str, ...]
    scores: list[str]
    metrics: Metrics
    comparisons: dict[str, dict[str, Summary]]  # by metric, then baseline
    tables: dict[str, pd.DataFrame]
    headlines: dict[str, dict[str, np.ndarray]]


def score(
    predictions: Mapping[str, pd.DataFrame], cohort: Cohort, targets: Targets, seed: int
) -> Results:
    (method, own), *baselines = predictions.items()
    scores = [name for name in scores_in(own) if name in own][:MOST_SCORES]
    unit = pd.Series(cohort.groups, cohort.rows["subject"]).groupby(level=0).first()
    bootstrap = Bootstrap(unit[own["subject"].unique()], targets.resamples, seed)
    estimates: dict[str, dict[str, Estimate]] = {}
    tables = {}
    for name, table in predictions.items():
        parts = [part for _, part in table.groupby("repeat")] if "repeat" in table else [table]
        runs: dict[str, list[Estimate]] = {}
        for part in parts:
            people = bootstrap.index(unit[part["subject"]])
            for key, rows, metric in _metrics(part, cohort.classes, scores):
                runs.setdefault(key, []).append(bootstrap.estimate(metric, people[rows]))
        estimates[name], tables[name] = {key: average(each) for key, each in runs.items()}, parts[0]
    metrics = {
        name: {key: estimate.summary() for key, estimate in its.items()}
        for name, its in estimates.items()
    }
    comparisons = {}
    for key in ["auc_at_risk", *(f"mae_{name}" for name in scores)]:
        rivals = {name: estimates[name][key] for name, _ in baselines if key in estimates[name]}
        comparisons[key] = paired.compare(
            {
                name: paired.paired_bootstrap(estimates[method][key], its)
                for name, its in rivals.items()
            }
        )
        metrics[method] |= {f"{key}_minus_{name}": each for name, each in comparisons[key].items()}
    keys = ["auc_at_risk", "brier_at_risk", "mauc"][: 2 + (len(cohort.classes) > 2)]
    keys += [f"mae_{name}" for name in scores[:3]]
    return Results(cohort.classes, scores, metrics, comparisons, tables, resampled(estimates, keys))


def classes_of(table: pd.DataFrame, classes: Sequence[str]) -> tuple[m.Labels, m.Labels]:
    """The last class known before each visit, and the class at it; -1 is unknown."""
    index = pd.Index(classes)
    return index.get_indexer(table["last_label"]), index.get_indexer(table["label"])


def at_risk(table: pd.DataFrame, classes: Sequence[str]) -> m.Flags:
    """The diagnosed visits of people who were last known to be free of the final class."""
    before, now = classes_of(table, classes)
    return (before >= 0) & (before < len(classes) - 1) & (now >= 0)


def _metrics(
    table: pd.DataFrame, classes: Sequence[str], scores: Sequence[str]
) -> Iterator[tuple[str, m.Flags, m.Score]]:
    """Each metric's key, the rows that it is of, and its score on them."""
    (before, now), p = classes_of(table, classes), probabilities(table, classes)
    known, exposed, final = now >= 0, at_risk(table, classes), len(classes) - 1
    everyone, called = np.ones(len(table), bool), p.argmax(axis=1)
    scores = [name for name in scores if f"{name}_predicted" in table]

    def area(rows: m.Flags) -> m.Score:
        return m.auc(now[rows] == final, p[rows, final])

    yield "auc_at_risk", exposed, area(exposed)
    yield "brier_at_risk", exposed, m.mean((p[:, final] - (now == final))[exposed] ** 2)
    for k in range(final if final > 1 else 0):
        rows = known & (before == k)
        worse = p[rows, k + 1 :].sum(axis=1)
        yield f"auc_conversion[from={classes[k]}]", rows, m.auc(now[rows] > k, worse)
    yield "mauc", known, m.mauc(now[known], p[known])
    yield "bca", known, tadpole.bca(now[known], called[known], len(classes))
    for name in scores:
        for key, metric in _score_metrics(table, name).items():
            yield f"{key}_{name}", everyone, metric
        rows = (now > before) & (before >= 0)
        yield f"coverage_{name}[converted]", rows, _score_metrics(table[rows], name)["coverage"]
    for years, column in RISKS.items():
        if column in table:
            risk, after, by = table[[column, "free_until", "converted_by"]].to_numpy(float).T
            converted, free = survival.known_by(after, by, years)
            rows = (converted | free) & ~np.isnan(risk)
            if min(converted.sum(), free.sum()) >= FEWEST_CASES:
                yield f"auc_{column}", rows, m.auc(converted[rows], risk[rows])
    groups = {}
    for course, changed in zip(COURSES, (now == before, now > before, now < before), strict=True):
        rows = groups[course] = changed & known & (before >= 0)
        yield f"accuracy[{course}]", rows, m.share((called == now)[rows])
        yield f"probability[{course}]", rows, m.mean(p[rows, now[rows]])
    for column, limits in STRATA.items():
        place = np.searchsorted(list(limits.values()), table[column].to_numpy(float))
        for number in np.unique(place):
            group = f"{column}={list(limits)[number]}"
            rows = groups[group] = place == number
            if np.bincount(now[rows & exposed] == final, minlength=2).min() >= FEWEST_CASES:
                yield f"auc_at_risk[{group}]", rows & exposed, area(rows & exposed)
    for name in scores[:1]:
        error = (table[f"{name}_predicted"] - table[name]).abs().to_numpy(float)
        for group, rows in groups.items():
            yield f"mae_{name}[{group}]", rows, m.mean(error[rows])


def _score_metrics(table: pd.DataFrame, name: str) -> dict[str, m.Score]:
    endings = ("", "_predicted", "_lower", "_upper", "_lower50", "_upper50")
    columns = table.reindex(columns=[name + ending for ending in endings])
    truth, predicted, lower, upper, *half = columns.to_numpy(float).T
    seen = ~np.isnan(truth + lower + upper)
    return {
        "mae": m.mean(np.abs(predicted - truth)),
        "coverage": m.share((lower <= truth) & (truth <= upper), seen),
        "width": m.mean(upper - lower, seen),
        "wes": tadpole.wes(truth, predicted, *half),
        "cpa": tadpole.cpa(truth, *half),
    }
