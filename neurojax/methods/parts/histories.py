"""What the learned forecasters share: scales fitted to training people, and training examples."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from neurojax.cohort.cohort import Cohort
from neurojax.features.history import Past, encode
from neurojax.features.warp import NARROWEST_CELL, cells, find_grid, fit_warp, unwarp, warp
from neurojax.records import Model
from neurojax.tasks.forecast_rule import ENDINGS, RISKS
from neurojax.tasks.forecast_visits import Timeline, require_follow_up, unpack, varying

Arrays = dict[str, np.ndarray]
LATER_WEIGHT = 0.5  # of a visit beyond the next, which another history has as its next


def fit_scales(train: Cohort) -> Model:
    """Each measure's warp, which measures are scores, and how much those move between visits."""
    require_follow_up(train)
    names, scores = list(train.measures), varying(train)
    knots = [fit_warp(train.measures[name].to_numpy(float)) for name in names]
    spread = []
    for name in scores:
        seen = train.measures[name].dropna()
        normal = pd.Series(warp(knots[names.index(name)], seen.to_numpy(float)), seen.index)
        change = normal.groupby(train.rows["subject"]).diff()
        spread.append(max(float(np.sqrt((change**2).mean())), NARROWEST_CELL))
    return {
        "classes": len(train.classes),
        "measures": names,
        "knots": knots,
        "scores": scores,
        "spread": np.array(spread),
    }


def inputs(scales: Model, past: Past, window: int) -> Arrays:
    """A `Batch` for these histories, with each question's horizon as its one target."""
    arrays = encode(past, scales["knots"], scales["classes"], window)
    last = arrays.pop("last")[:, _score_columns(scales)]
    return arrays | {
        "anchor": np.nan_to_num(last),
        "spread": np.where(np.isnan(last), 1.0, scales["spread"]).astype(np.float32),
        "horizon": past.horizon[:, None].astype(np.float32),
    }


def examples(scales: Model, train: Cohort, window: int, ahead: int) -> Arrays:
    """Every history in `train` with up to `ahead` visits that followed it."""
    line = Timeline.of(train)
    targets, last = line.targets, line.previous[line.targets]
    arrays = inputs(scales, unpack(line.blocks(last, line.time[targets])), window)

    final = line.final[targets, None]
    later = targets[:, None] + _offsets(final - targets[:, None], ahead)
    exists, later = later <= final, np.minimum(later, final)
    values = line.cohort.measures[scales["scores"]].to_numpy(float)
    normal, lower, upper = np.empty((3, *values.shape))
    for score, column in enumerate(_score_columns(scales)):
        knots, own = scales["knots"][column], values[:, score]
        normal[:, score] = warp(knots, own)
        lower[:, score], upper[:, score] = cells(knots, find_grid(own), own)
    free_until, converted_by = line.conversion(last)
    outcomes = {
        "horizon": line.time[later] - line.time[last, None],
        "weight": exists * np.where(np.arange(ahead) == 0, 1.0, LATER_WEIGHT),
        "label": line.cohort.labels[later][..., None] == np.arange(scales["classes"]),
        "change": (normal[later] - arrays["anchor"][:, None]) / arrays["spread"][:, None],
        "lower": lower[later],
        "upper": upper[later],
        # Someone not at risk is censored at once, and so adds nothing to the likelihood.
        "free_until": np.nan_to_num(free_until),
        "converted_by": np.where(np.isnan(converted_by), np.inf, converted_by),
    }
    return arrays | {name: array.astype(np.float32) for name, array in outcomes.items()}


def read(scales: Model, questions: Cohort) -> Past:
    """The questions' histories, with the measures in the order that the model was fitted on."""
    if list(questions.measures) != scales["measures"]:
        measures = questions.measures.reindex(columns=scales["measures"])  # no scan, no codes
        questions = replace(questions, measures=measures)
    return unpack(questions)


def score_values(scales: Model, quantiles: Float[np.ndarray, "questions levels scores"]) -> Arrays:
    """The columns for quantiles at `quantile_levels`, from the normal scale to each score's own."""
    values: Arrays = {}
    for score, column in enumerate(_score_columns(scales)):
        own = unwarp(scales["knots"][column], quantiles[..., score].astype(float))
        names = [f"{scales['scores'][score]}_{ending}" for ending in ENDINGS]
        values |= dict(zip(names, own.T, strict=True))
    return values


def risk_values(risks: Float[np.ndarray, "questions years"], state: np.ndarray) -> Arrays:
    """The risk columns, blank for someone whose one-hot `state` is unknown or the final class."""
    at_risk = state[:, :-2].any(axis=1, keepdims=True)
    return dict(zip(RISKS.values(), np.where(at_risk, risks.astype(float), np.nan).T, strict=True))


def _offsets(left: Int[np.ndarray, "rows 1"], ahead: int) -> Int[np.ndarray, "rows ahead"]:
    """0 for the next visit, then rising offsets spread geometrically over the visits `left`.

    Always taking the nearest visits would leave the long horizons of a frequently seen cohort
    unlearnt. Each history starts at its own phase, so that together they cover every offset.
    """
    phase, slot = np.arange(len(left))[:, None] * 0.618034 % 1, np.arange(ahead)
    spread = (left + 1) ** ((slot[:-1] + phase) / max(ahead - 1, 1))
    return np.maximum.accumulate(np.hstack([0 * left, spread.astype(int)]) - slot, axis=1) + slot


def _score_columns(scales: Model) -> list[int]:
    return [scales["measures"].index(name) for name in scales["scores"]]
