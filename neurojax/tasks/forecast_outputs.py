"""Forecasts for new people: the questions, each person's chart, and TADPOLE's submission."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.evaluation import tadpole
from neurojax.io.tables import write_table
from neurojax.records import Section
from neurojax.tasks.forecast_rule import RISKS, scores_in
from neurojax.tasks.forecast_visits import Timeline

Answer = Callable[[Cohort], pd.DataFrame]
LONGEST_HORIZON = 30  # years
CHART_STEPS, MOST_CHARTS, MOST_PANELS = 10, 24, 11
SUBMISSION_KNOTS = 11  # forecasts are smooth in time, so the months between are interpolated


def ask(cohort: Cohort, horizon: float) -> tuple[Cohort, pd.DataFrame]:
    """One question a person, about `horizon` years after their last visit."""
    if horizon is None or not 0 < horizon <= LONGEST_HORIZON:
        raise InputError(
            f"A forecast needs --horizon=YEARS, above 0 and at most {LONGEST_HORIZON}: "
            "the time from each person's last visit."
        )
    line = Timeline.of(cohort)
    last = np.unique(line.final)
    times = line.time[last] + horizon
    people = {"subject": line.cohort.rows["subject"].to_numpy()[last], "time": times}
    return line.blocks(last, times), pd.DataFrame(
        people | line.describe(last) | {"horizon": horizon}
    )


def deliver(
    answer: Answer, cohort: Cohort, predictions: pd.DataFrame, folder: Path
) -> list[Section]:
    """Write every person's course up to the horizon and, if it applies, a TADPOLE submission.

    Returns the charts.
    """
    line = Timeline.of(cohort)
    last = np.unique(line.final)
    steps = np.linspace(0, predictions["horizon"].max(), CHART_STEPS + 1)[1:]
    courses = _courses(answer, line, np.tile(steps, (len(last), 1)))
    courses = courses.drop(columns=[*RISKS.values(), "unsupported"], errors="ignore")
    write_table(folder / "courses.csv", courses)
    shares = [name for name in predictions if name.startswith("p_") and name[2:] in cohort.classes]
    if len(shares) == 3 and set(tadpole.SCORES) <= set(scores_in(predictions)):
        submission = _submission(answer, line, shares)
        file = folder / "TADPOLE_Submission_neurojax.csv"
        if submission is None:
            file.unlink(missing_ok=True)
            print("No TADPOLE submission is written: someone's last visit has no date.")
        else:
            write_table(file, submission)

    charts = []
    for number, (_, person) in enumerate(predictions.head(MOST_CHARTS).iterrows(), 1):
        own = cohort.take((cohort.rows["subject"] == person["subject"]).to_numpy())
        charts.append(_chart(number, person, own, courses[courses["subject"] == person["subject"]]))
    if len(predictions) > MOST_CHARTS:
        text = (
            f"The first {MOST_CHARTS} of {len(predictions):,} people are drawn. courses.csv holds "
            "every person's curves; to draw others, predict from a table of just their visits."
        )
        charts.insert(0, Section("charts", "Charts", text))
    return charts


def fan_chart(own: Cohort, ahead: pd.DataFrame, score: str, origin: float) -> pd.DataFrame:
    """One person's observed score beside its forecasts, in years from `origin`."""
    observed = {"years": own.rows["time"] - origin, "observed": own.measures[score]}
    endings = {"forecast": "predicted", "low": "lower", "high": "upper"}
    forecast = {column: ahead[f"{score}_{ending}"] for column, ending in endings.items()}
    forecast["years"] = ahead["time"] - origin
    return pd.DataFrame(observed).merge(pd.DataFrame(forecast), how="outer", on="years")


def _courses(
    answer: Answer, line: Timeline, horizons: Float[np.ndarray, "people steps"]
) -> pd.DataFrame:
    last = np.unique(line.final).repeat(horizons.shape[1])
    times = line.time[last] + horizons.ravel()
    subjects = line.cohort.rows["subject"].to_numpy()[last]
    asked = pd.DataFrame({"subject": subjects, "time": times, "horizon": horizons.ravel()})
    return pd.concat([asked, answer(line.blocks(last, times)).reset_index(drop=True)], axis=1)


def _chart(number: int, person: pd.Series, own: Cohort, ahead: pd.DataFrame) -> Section:
    now, final = own.rows["time"].max(), own.classes[-1]
    was = (own.rows["label"] == final).astype(float).where(own.labels >= 0)
    chance = pd.concat(
        [
            pd.DataFrame({"years": own.rows["time"] - now, "observed": was}),
            pd.DataFrame({"years": ahead["horizon"], "forecast": ahead[f"p_{final}"]}),
        ]
    )
    panels = [chance.assign(panel=f"Probability of {final}")]
    panels += [
        fan_chart(own, ahead, name, now).assign(panel=name)
        for name in scores_in(ahead)[:MOST_PANELS]
    ]
    x = "Years from the last visit"
    table = pd.concat(panels).reindex(
        columns=["panel", "years", "observed", "forecast", "low", "high"]
    )
    options = {"x": x, "y": "value", "low": "low", "high": "high", "points": "observed"}
    table = table.rename(columns={"years": x, "forecast": "value"})
    title, options["panel"] = f"Person {person['subject']}", "panel"
    return Section(f"person_{number}", title, _caption(person), "lines", table, options=options)


def _caption(person: pd.Series) -> str:
    said = [f"Last diagnosis: {person['last_label'] or 'unknown'}."]
    unsupported = str(person.get("unsupported", "")).split()
    risks = [
        f"{person[name]:.0%} by year {years}" + " (unsupported)" * (name in unsupported)
        for years, name in RISKS.items()
        if pd.notna(person.get(name))
    ]
    if risks:
        said.append(f"Risk of converting to a later class: {', '.join(risks)}.")
    if person.get("qc", "ok") != "ok":
        said.append(person["qc"])
    said.append("Dots were observed. Lines are forecasts, and bands their intervals.")
    return " ".join(said)


def _submission(answer: Answer, line: Timeline, shares: list[str]) -> pd.DataFrame | None:
    """Sixty months from the January after the table's last visit; None if that has no date."""
    last = np.unique(line.final)
    rows = line.cohort.rows.iloc[last]
    seen = pd.to_datetime(rows.reindex(columns=["date"])["date"], errors="coerce").to_numpy()
    if np.isnat(seen).any():
        return None
    next_year = seen.max().astype("M8[Y]") + np.timedelta64(1, "Y")
    months = pd.date_range(str(next_year), periods=tadpole.MONTHS, freq="MS")
    knots = np.linspace(0, tadpole.MONTHS - 1, SUBMISSION_KNOTS).round().astype(int)
    days = (months.to_numpy()[knots] - seen[:, None]) / np.timedelta64(1, "D")
    courses = _courses(answer, line, days / 365.25)
    between = np.stack([np.interp(range(len(months)), knots, one) for one in np.eye(len(knots))])
    endings = ("predicted", "lower50", "upper50")
    ours = [*shares, *(f"{score}_{ending}" for score in tadpole.SCORES for ending in endings)]
    columns = [
        rows["subject"].to_numpy().repeat(len(months)),
        np.tile(np.arange(len(months)) + 1, len(last)),
        np.tile(months.strftime("%Y-%m"), len(last)),
        *((courses[name].to_numpy().reshape(len(last), -1) @ between).ravel() for name in ours),
    ]
    return pd.DataFrame(dict(zip(tadpole.SUBMISSION, columns, strict=True)))
