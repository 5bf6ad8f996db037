"""Score a TADPOLE submission against the visits that later took place."""

from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cohort.joins import known
from neurojax.cohort.names import nearest_name, numbered_ids
from neurojax.cohort.sheet import Sheet
from neurojax.errors import InputError, raise_errors
from neurojax.evaluation import metrics
from neurojax.evaluation import tadpole as challenge
from neurojax.io.tables import read_table

# Each column of the truth file, and the date at which it was measured.
TRUTHS = {
    "Diagnosis": "CognitiveAssessmentDate",
    "ADAS13": "CognitiveAssessmentDate",
    "Ventricles": "ScanDate",
}
FARTHEST_DAYS = 366  # from a true visit to the forecast that it is scored against


def tadpole(submission: Path, truth: Path) -> int:
    """Print the challenge's metrics."""
    for name, value in tadpole_metrics(submission, truth).items():
        print(f"{name:<20}{value:.4g}")
    return 0


def tadpole_metrics(submission: Path, truth: Path) -> dict[str, float]:
    """Each true visit is scored against the same person's nearest forecast month."""
    # A forecast may lie outside its score's range, so no column's own range applies.
    forecasts = _read(submission, ["Forecast Date"], challenge.SUBMISSION[3:], role="forecast")
    visits = _read(truth, sorted(set(TRUTHS.values())), ["ADAS13", "Ventricles"], "Diagnosis")
    _refuse(submission, _forecast_faults(forecasts))
    _refuse(truth, _truth_faults(visits, forecasts))
    label = pd.Index(challenge.CLASSES).get_indexer(visits["Diagnosis"])
    visits["Diagnosis"] = np.where(label >= 0, label, np.nan)

    def nearest(column: str, wanted: list[str]) -> tuple[np.ndarray, np.ndarray]:
        date = TRUTHS[column]
        seen = visits[["RID", date, column]].dropna().set_axis(["RID", "day", "truth"], axis=1)
        monthly = forecasts.rename(columns={"Forecast Date": "day"}).sort_values("day")
        seen = seen.sort_values("day")
        pairs = pd.merge_asof(
            seen, monthly, "day", by="RID", direction="nearest", tolerance=FARTHEST_DAYS
        ).set_axis(seen.index)
        far = f"no forecast is within a year of this {date}. Correct it, or remove the row"
        _refuse(truth, {far: pairs[wanted[0]].isna()})
        return pairs["truth"].to_numpy(), pairs[wanted].to_numpy()

    labels, shares = nearest("Diagnosis", challenge.PROBABILITIES)
    labels, shares = labels.astype(int), shares.clip(min=1e-12)
    scores = {
        "mAUC": metrics.mauc(labels, shares / shares.sum(axis=1, keepdims=True)),
        "BCA": challenge.bca(labels, shares.argmax(axis=1), len(challenge.CLASSES)),
    }
    for name, column in zip(challenge.SCORES, ["ADAS13", "Ventricles"], strict=True):
        values, forecast = nearest(column, challenge.FORECASTS[name])
        scores[f"{name} MAE"] = metrics.mean(np.abs(forecast[:, 0] - values))
        scores[f"{name} WES"] = challenge.wes(values, *forecast.T)
        scores[f"{name} CPA"] = challenge.cpa(values, *forecast.T[1:])
    return {name: score.value for name, score in scores.items()}


def _forecast_faults(forecasts: pd.DataFrame) -> dict[str, pd.Series]:
    months = forecasts.groupby("RID")["RID"].transform("size")
    return {
        **{f"{name!r} is empty. Fill it in": forecasts[name].isna() for name in forecasts},
        f"this person has fewer than {challenge.MONTHS} months": months < challenge.MONTHS,
        "an earlier row has this RID and Forecast Date. Give each month once": (
            forecasts.duplicated(["RID", "Forecast Date"])
        ),
        "no class has a probability above 0": forecasts[challenge.PROBABILITIES].max(axis=1) <= 0,
        "Ventricles_ICV is over 1. Divide it by the ICV": forecasts["Ventricles_ICV"] > 1,
    } | {
        f"{upper!r} must be above {lower!r}": forecasts[upper] <= forecasts[lower]
        for _, lower, upper in challenge.FORECASTS.values()
    }


def _truth_faults(visits: pd.DataFrame, forecasts: pd.DataFrame) -> dict[str, pd.Series]:
    faults = {
        "the submission has no forecast for this RID": ~visits["RID"].isin(forecasts["RID"]),
        f"the diagnosis is not one of {', '.join(challenge.CLASSES)}": (
            ~visits["Diagnosis"].isin(["", *challenge.CLASSES])
        ),
        "Ventricles is over 1. Divide it by the ICV": visits["Ventricles"] > 1,
        "Ventricles is not above 0. If it is missing, leave it empty": visits["Ventricles"] <= 0,
    }
    for column, date in TRUTHS.items():
        seen = visits.loc[known(visits, column), ["RID", date, column]]
        faults[f"{column} has no {date}. Give the date, or empty the cell"] = seen[date].isna()
        faults[f"an earlier row has another {column} for this RID and date. Keep one"] = (
            seen.drop_duplicates().duplicated(["RID", date])
        )
    return faults


def _refuse(path: Path, faults: dict[str, pd.Series]) -> None:
    for message, faulty in faults.items():
        if faulty.any():
            raise InputError(f"{path}, row {faulty.idxmax()}: {message}.")


def _read(
    path: Path, dates: list[str], numbers: list[str], *texts: str, role: str = ""
) -> pd.DataFrame:
    sheet = Sheet(str(path), read_table(path), [])
    columns = {name: sheet.find(name) for name in ["RID", *dates, *numbers, *texts]}
    for name in (name for name, column in columns.items() if not column):
        near = nearest_name([name], set(sheet.names) - set(columns.values()))
        hint = near and f" If {near!r} is that column, rename it."
        raise InputError(f"{path}: there is no column {name!r}, which TADPOLE needs.{hint}")
    if sheet.cells.empty:
        raise InputError(f"{path}: The table has a header but no rows.")
    table = {name: sheet.text(columns[name]).str.upper() for name in texts}
    table["RID"] = numbered_ids(sheet.text(columns["RID"]))
    table |= {name: sheet.days(columns[name], role="") for name in dates}
    table |= {name: sheet.numbers(columns[name], role=role) for name in numbers}
    raise_errors(sheet.problems)
    return pd.DataFrame(table).set_axis(sheet.cells.index)
