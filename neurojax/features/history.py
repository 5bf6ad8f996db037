"""Irregular, incomplete histories as a model's inputs. Gaps are filled from earlier visits only."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from neurojax.features.warp import warp

MEMORY_YEARS = 4.0  # a visit this long before the last counts 1/e as much in a mean
SLOPE_SHRINKAGE = 4.0  # in years²: keeps two close visits from giving a wild slope
AGE_CENTRE, AGE_SPREAD = 75.0, 8.0

Slots = Float[np.ndarray, "questions slots"]
Series = Float[np.ndarray, "questions slots measures"]


class Past(NamedTuple):
    """What is known when a question is asked. NaN is unknown; the latest visit comes last."""

    lag: Slots  # years before the latest visit
    label: Slots
    age: Slots
    sex: Slots
    measures: Series
    horizon: Float[np.ndarray, " questions"]  # years from the latest visit to the one forecast


def fill_forward(values: np.ndarray) -> np.ndarray:
    """Each NaN replaced by the latest value before it along the second axis, if there is one."""
    slot = np.arange(values.shape[1]).reshape(1, -1, *[1] * (values.ndim - 2))
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, slot), axis=1)
    return np.take_along_axis(values, latest, axis=1)


def latest_class(past: Past, classes: int) -> Float[np.ndarray, "questions slots classes+1"]:
    """The last class known at each visit, one-hot, with a final place for none."""
    return np.eye(classes + 1)[np.nan_to_num(fill_forward(past.label), nan=classes).astype(int)]


def encode(past: Past, knots: list[np.ndarray], classes: int, window: int) -> dict[str, np.ndarray]:
    """A network's view of the histories, with each measure on its normal scale.

    `visits` and `present` describe the latest `window` visits, and `summary` all of them. `last`
    is each measure's latest value, NaN if it has none, and `state` is the latest class.
    """
    values = past.measures.copy()
    for column, each in enumerate(knots):
        values[..., column] = warp(each, values[..., column])
    present, seen, filled = ~np.isnan(past.lag), ~np.isnan(values), fill_forward(values)
    lag, known = np.nan_to_num(past.lag), np.clip(np.nan_to_num(filled), -5, 5)
    state = latest_class(past, classes)
    age = (fill_forward(past.age + past.lag) - past.lag - AGE_CENTRE) / AGE_SPREAD
    clock = [age, fill_forward(past.sex), lag / 5, np.exp(-lag), np.isnan(past.label)]
    visits = np.concatenate([known, ~seen, state, np.nan_to_num(np.stack(clock, -1))], axis=-1)
    visits *= present[..., None]
    span = [np.log(present.sum(1)) - 1, np.log1p(lag.max(1)) - 1]
    stayed = np.log1p(lag.max(1, where=_unchanged(state) & present, initial=0)) - 1
    summary = [
        visits[:, -1, :-3],
        *_trends(known, seen, lag),
        np.stack([*span, stayed], axis=-1),
    ]
    arrays = {
        "visits": _latest(visits, window),
        "present": _latest(present, window),
        "summary": np.concatenate(summary, axis=-1),
        "last": filled[:, -1],
        "state": state[:, -1],
    }
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def _trends(values: Series, seen: np.ndarray, lag: Slots) -> list[np.ndarray]:
    """How far each measure's recent mean and its peak lie from its last value, and its slope."""
    years = -lag[..., None]
    weight = seen * np.maximum(np.exp(years / MEMORY_YEARS), 1e-6)
    total, last = weight.sum(1) + 1e-30, values[:, -1]
    mean = (weight * values).sum(1) / total
    offset = years - ((weight * years).sum(1) / total)[:, None]
    slope = (weight * offset * values).sum(1) / ((weight * offset**2).sum(1) + SLOPE_SHRINKAGE)
    peak = np.maximum(values.max(1, where=seen, initial=-np.inf), last)
    return [2 * (mean - last), peak - last, 5 * slope]


def _unchanged(state: np.ndarray) -> np.ndarray:
    """The visits since which the class has stayed as it is now."""
    same = (state == state[:, -1:]).all(-1)
    return np.logical_and.accumulate(same[:, ::-1], axis=1)[:, ::-1]


def _latest(array: np.ndarray, window: int) -> np.ndarray:
    kept = array[:, -window:]
    padding = np.zeros((len(kept), window - kept.shape[1], *kept.shape[2:]), kept.dtype)
    return np.concatenate([padding, kept], axis=1)
