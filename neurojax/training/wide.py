"""Linear scores from all of a cohort's inputs: the linear baselines, and a network's wide path."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.splits import inner_parts
from neurojax.cohort.views import flat_inputs, mean_template
from neurojax.errors import InputError
from neurojax.io.memo import shared
from neurojax.records import Model
from neurojax.training.ridge import fit_link, fit_ridge, linked

# Past either limit, the fit takes a sample of the rows.
MAX_CELLS = 2**26  # rows times inputs
MAX_SIDE = 1024  # the fewer of rows and inputs: the cost is its cube
PARTS = 5
MOST_DEVIATIONS = 6.0  # one wild value must not decide a prediction


class Target(NamedTuple):
    values: Float[np.ndarray, "rows width"]  # NaN where unknown
    powers: Sequence[int]
    weights: Float[np.ndarray, " rows"] | float = 1.0
    bends: bool = False  # pass a single score through a fitted, increasing curve


def one_hot(ids: np.ndarray, count: int) -> Float[np.ndarray, "rows count"]:
    """Indicators, and NaN where the id is -1."""
    return np.where(ids[:, None] < 0, np.nan, ids[:, None] == np.arange(count))


def fit_scaler(cohort: Cohort, nudge: bool = False) -> Model:
    """The inputs that vary, with their means and deviations.

    With `nudge`, tissue maps are first aligned to the cohort's mean.
    """
    template = mean_template(cohort) if nudge else None
    count, total, squares = 0, 0.0, 0.0
    named = cohort.measures.shape[1]
    origin = cohort.measures.mean().fillna(0).to_numpy(np.float32)  # squares would lose precision
    for chunk in flat_inputs(cohort, template):
        chunk = chunk.copy() if cohort.images is None else chunk
        chunk[:, :named] = np.nan_to_num(chunk[:, :named] - origin)
        count, total = count + len(chunk), total + np.float64(chunk.sum(0))
        squares = squares + np.float64(np.einsum("ni,ni->i", chunk, chunk))
    mean = np.asarray(total) / count
    deviation = np.sqrt(np.maximum(squares / count - mean**2, 0))
    mean[:named] += origin
    varies = deviation > 1e-6 * np.abs(mean)
    if cohort.images is not None:  # voxels that hardly vary are not amplified
        varies[named:] &= deviation[named:] > 0.2 * deviation[named:].mean()
        deviation[named:] += 0.3 * deviation[named:][varies[named:]].mean()
    if not varies.any():
        raise InputError(
            "No input varies between the training people. Give the table an `image` column, or "
            "name numeric columns with --config.data.features=NAME,NAME."
        )
    kept = np.flatnonzero(varies).astype(np.int32)
    scaler = {"kept": kept, "mean": np.float32(mean[kept]), "scale": np.float32(deviation[kept])}
    return scaler if template is None else scaler | {"template": template}


def standardised(scaler: Model, cohort: Cohort) -> Iterator[Float[np.ndarray, "chunk inputs"]]:
    """Inputs in deviations from the training mean, which stands in for a blank."""
    named = np.searchsorted(scaler["kept"], cohort.measures.shape[1])
    for chunk in flat_inputs(cohort, scaler.get("template")):
        chunk = chunk.take(scaler["kept"], axis=1)
        chunk -= scaler["mean"]
        chunk /= scaler["scale"]
        chunk[:, :named] = np.nan_to_num(chunk[:, :named])
        yield np.clip(chunk, -MOST_DEVIATIONS, MOST_DEVIATIONS, out=chunk)


def fit_wide(
    cohort: Cohort, targets: Mapping[str, Target], seed: int, nudge: bool = False
) -> tuple[Model, dict[str, Float[np.ndarray, "rows width"]]]:
    """The model, and each row's scores from a fit that never saw that person's targets."""
    key = partial(_identity, cohort, targets, seed, nudge)
    return shared(key, lambda: _fit_wide(cohort, targets, seed, nudge))


def _fit_wide(
    cohort: Cohort, targets: Mapping[str, Target], seed: int, nudge: bool
) -> tuple[Model, dict[str, Float[np.ndarray, "rows width"]]]:
    scaler = fit_scaler(cohort, nudge)
    sampled = sample_people(cohort, len(scaler["kept"]), seed)
    sample = cohort.take(sampled)
    inputs = np.concatenate(list(standardised(scaler, sample)))
    parts = inner_parts(sample, PARTS, seed)
    visits = sample.rows.groupby("subject")["subject"].transform("size").to_numpy()
    model: Model = {"scaler": scaler, "targets": {}}
    fitted = {}
    for name, (values, powers, weights, bends) in targets.items():
        known = np.isfinite(values[sampled]).all(axis=1)
        weights = np.broadcast_to(weights, len(cohort))[sampled] / visits
        if known.any():
            x = inputs if known.all() else inputs[known]
            ridge = fit_ridge(x, values[sampled][known], weights[known], parts[known], powers)
            model["targets"][name] = {"slopes": np.float32(ridge.slopes), "at_0": ridge.intercept}
            held_out = ridge.held_out
            if bends:
                link = fit_link(held_out[:, 0], values[sampled][known, 0])
                model["targets"][name]["link"], held_out = link, linked(link, held_out)
            fitted[name] = np.flatnonzero(sampled)[known], held_out
    scores = _apply(model, iter([inputs])) if sampled.all() else wide_scores(model, cohort)
    for name, (rows, held_out) in fitted.items():
        # A row outside the sample must not gain from its person's rows inside it.
        own = pd.DataFrame(held_out).groupby(cohort.groups[rows]).mean().reindex(cohort.groups)
        scores[name] = np.where(own.isna(), scores[name], own)
        scores[name][rows] = held_out
    return model, scores


def wide_scores(model: Model, cohort: Cohort) -> dict[str, Float[np.ndarray, "rows width"]]:
    """Scores for new rows, for each target that training knew."""
    key = partial(_identity, cohort, model)
    return shared(key, lambda: _apply(model, standardised(model["scaler"], cohort)))


def _identity(cohort: Cohort, *others: object) -> Hashable:
    """Equal only for equal inputs, so that a sweep's variants can share the wide path."""
    scans = cohort.images and cohort.images.read
    return scans, joblib.hash((cohort.rows, cohort.measures, cohort.classes, others))


def _apply(model: Model, chunks: Iterator[np.ndarray]) -> dict[str, np.ndarray]:
    targets = model["targets"]
    slopes = np.hstack([target["slopes"] for target in targets.values()], dtype=np.float64)
    # Sums in float64 give a row the same score in any company.
    pieces = (chunk[i : i + 64] for chunk in chunks for i in range(0, len(chunk), 64))
    scores = np.concatenate([piece @ slopes for piece in pieces])
    ends = np.cumsum([len(target["at_0"]) for target in targets.values()])
    return {
        name: linked(target.get("link"), own + target["at_0"])
        for (name, target), own in zip(targets.items(), np.hsplit(scores, ends[:-1]), strict=True)
    }


def sample_people(cohort: Cohort, width: int, seed: int) -> Bool[np.ndarray, " rows"]:
    """Rows drawn at random: one of each person before a second, and the labelled first."""
    most_rows = min(MAX_CELLS // width, MAX_SIDE if width > MAX_SIDE else len(cohort))
    draws = pd.Series(np.random.default_rng(seed).random(len(cohort)))
    turn = draws.groupby(cohort.groups).rank()
    return np.isin(np.arange(len(cohort)), np.lexsort((draws, cohort.labels < 0, turn))[:most_rows])
