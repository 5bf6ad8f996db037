"""Conversion as it was observed: known only to lie between two visits, or not seen at all."""

import numpy as np

from neurojax.evaluation.metrics import Flags, Values

BIN_YEARS = 0.25
LONGEST_YEARS = 40.0


def known_by(free_until: Values, converted_by: Values, years: float) -> tuple[Flags, Flags]:
    """Who had certainly converted within `years`, and who certainly had not."""
    return converted_by <= years, free_until >= years


def turnbull_risk(free_until: Values, converted_by: Values, years: Values) -> Values:
    """Turnbull's (1976) estimate of the share converted within each of `years`, by EM.

    Someone who dropped out has an infinite `converted_by`. Times are binned by the quarter.
    """
    bins = int(LONGEST_YEARS / BIN_YEARS)
    start = np.minimum(np.round(free_until / BIN_YEARS), bins).astype(int)
    stop = np.minimum(np.round(converted_by / BIN_YEARS), bins + 1).astype(int)
    stop = np.maximum(stop, start + 1)
    mass = np.full(bins + 1, 1 / (bins + 1))
    for _ in range(300):
        total = np.append(0, np.cumsum(mass))
        pull = 1 / (total[stop] - total[start])
        steps = np.bincount(start, pull, bins + 2) - np.bincount(stop, pull, bins + 2)
        mass *= np.maximum(np.cumsum(steps)[:-1], 0) / len(start)
    return np.interp(years, BIN_YEARS * np.arange(bins + 2), np.append(0, np.cumsum(mass)))
