"""From a forecaster's raw output to what is reported: calibrated, possible, and flagged."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurojax.evaluation import calibration
from neurojax.features.warp import Grid, find_grid
from neurojax.records import Model
from neurojax.tasks.classify_scores import probabilities
from neurojax.tasks.task import Targets

ENDINGS = ("predicted", "lower", "upper", "lower50", "upper50")
RISKS = {1: "risk_1y", 2: "risk_2y", 3: "risk_3y", 5: "risk_5y"}
UNSUPPORTED = "Too few training people had visits this far apart to support this horizon."
NEARBY = 1.25  # two visits support a horizon that is within this factor of their gap
SUPPORT_PEOPLE, SUPPORT_SHARE = 5, 0.05
SUPPORT_YEARS = np.geomspace(1 / 64, 64, 193)


def quantile_levels(coverage: float) -> np.ndarray:
    """The quantile that each of `ENDINGS` stands for."""
    return np.array([0.5, (1 - coverage) / 2, (1 + coverage) / 2, 0.25, 0.75])


def scores_in(table: pd.DataFrame) -> list[str]:
    """The scores that a table of predictions forecasts."""
    names = [name.removesuffix("_predicted") for name in table if name.endswith("_predicted")]
    return [name for name in names if table[f"{name}_predicted"].notna().any()]


def calibrate(held_out: pd.DataFrame, classes: Sequence[str], targets: Targets) -> Model:
    """Fit the probabilities' calibration, each interval's conformal margin, and which horizons
    the visits support."""
    labelled = held_out[held_out["label"].isin(classes)]
    raw, labels = probabilities(labelled, classes), pd.Index(classes).get_indexer(labelled["label"])
    scores = [name for name in scores_in(held_out) if name in held_out]
    return {
        "classes": list(classes),
        # By visit: to weigh people alike would inflate the risk, as converters are seen less often.
        "calibration": calibration.fit_calibration(raw, labels, np.ones(len(labels))),
        "scores": {name: _fit_score(held_out, name, targets.coverage) for name in scores},
        "supported": _supported(held_out),
    }


def decide(rule: Model, predictions: pd.DataFrame) -> pd.DataFrame:
    """Apply the rule. `qc` flags a horizon that the training visits do not support, and
    `unsupported` names the risks of which the same is true."""
    raw = probabilities(predictions, rule["classes"])
    certain = raw.max(axis=1, keepdims=True) == 1  # carry-forward states no probability
    calibrated = np.where(certain, raw, calibration.apply_calibration(rule["calibration"], raw))
    columns = {f"p_{name}": p for name, p in zip(rule["classes"], calibrated.T, strict=True)}
    for name, fitted in rule["scores"].items():
        if f"{name}_predicted" in predictions:
            columns |= _apply_score(predictions, name, fitted)
    risks = [name for years, name in RISKS.items() if not is_supported(rule["supported"], years)]
    if "horizon" in predictions:
        fine = is_supported(rule["supported"], predictions["horizon"].to_numpy(float))
        columns["qc"] = np.where(fine, "ok", UNSUPPORTED)
    changed = pd.DataFrame(columns, predictions.index).assign(unsupported=" ".join(risks))
    kept = predictions.drop(columns=list(changed), errors="ignore")
    return pd.concat([kept, changed], axis=1)[list(dict.fromkeys([*predictions, *changed]))]


def is_supported(supported: np.ndarray, years: np.ndarray | float) -> np.ndarray:
    return np.interp(years, SUPPORT_YEARS, np.asarray(supported, float), left=0, right=0) > 0.5


def _supported(held_out: pd.DataFrame) -> np.ndarray:
    """For each of `SUPPORT_YEARS`, whether enough people had two visits about that far apart."""
    people = np.zeros(len(SUPPORT_YEARS))
    time, horizon = held_out["time"].to_numpy(float), held_out["horizon"].to_numpy(float)
    own_rows = held_out.groupby("subject").indices.values()
    for rows in own_rows:
        visits = np.sort(np.append(time[rows], (time[rows] - horizon[rows]).min()))
        soonest = np.searchsorted(visits, visits[:, None] + SUPPORT_YEARS / NEARBY, "left")
        latest = np.searchsorted(visits, visits[:, None] + SUPPORT_YEARS * NEARBY, "right")
        people += (latest > soonest).any(axis=0)
    return people >= max(SUPPORT_PEOPLE, SUPPORT_SHARE * len(own_rows))


def _fit_score(held_out: pd.DataFrame, name: str, coverage: float) -> Model:
    """Conformalised quantile regression (Romano et al. 2019), each person with a weight of one."""
    seen = held_out.dropna(subset=[name, f"{name}_predicted"])
    truth = seen[name].to_numpy(float)
    grid = find_grid(truth)
    # Rounding is safe only where the steps are even: ADAS-Cog's thirds are saved as .33 and .67.
    steps = (truth - grid.floor) / grid.step if grid.step else np.array([0.5])
    fitted: Model = {"grid": np.array(grid), "round": bool(np.allclose(steps, steps.round()))}
    exact = _median(seen, name, fitted) == truth
    weights = calibration.person_weights(seen["subject"])
    for ending, share in {"": coverage, "50": 0.5}.items():
        lower, upper = seen[f"{name}_lower{ending}"], seen[f"{name}_upper{ending}"]
        room = np.minimum(truth - lower, upper - truth).to_numpy()
        room = np.where(exact, room.max(initial=0), room)  # an interval always holds its median
        fitted[f"margin{ending}"] = -calibration.conformal_floor(room, weights, share)
    return fitted


def _median(table: pd.DataFrame, name: str, fitted: Model) -> np.ndarray:
    grid, median = Grid(*fitted["grid"]), table[f"{name}_predicted"].to_numpy(float)
    if fitted["round"]:
        median = grid.floor + grid.step * np.round((median - grid.floor) / grid.step)
    return np.clip(median, grid.floor, grid.ceiling)


def _apply_score(table: pd.DataFrame, name: str, fitted: Model) -> dict[str, np.ndarray]:
    grid, median = Grid(*fitted["grid"]), _median(table, name, fitted)
    columns = {f"{name}_predicted": median}
    lower, upper = median - grid.step / 2, median + grid.step / 2
    for ending in ("50", ""):  # from the inside out, so that the intervals nest
        low, high, margin = f"{name}_lower{ending}", f"{name}_upper{ending}", f"margin{ending}"
        # A margin can land exactly on a possible score, which float error must not shut out.
        lower = np.minimum(lower, table[low].to_numpy(float) - fitted[margin] - 1e-4 * grid.step)
        upper = np.maximum(upper, table[high].to_numpy(float) + fitted[margin] + 1e-4 * grid.step)
        columns |= {low: lower.clip(min=grid.floor), high: upper.clip(max=grid.ceiling)}
    return columns
