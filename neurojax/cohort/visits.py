"""When each row was: its time, its age, its place in a person's history, and its visit's name."""

import numpy as np
import pandas as pd

from neurojax.cohort.joins import known
from neurojax.cohort.names import DAYS_A_YEAR, natural, nominal_years
from neurojax.cohort.sheet import Sheet, some

SCAN_IDS = ("image", "image_id", "pet", "fmri", "dwi", "audio", "transcript")


def place_in_time(rows: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    """Rows by person and time, with `time` in years, the `age` then, and `date` as text."""
    people, nowhere = rows["subject"], pd.Series(np.nan, rows.index)
    days, stated = rows.get("date", nowhere), rows.get("time", nowhere)
    nominal = nominal_years(rows["visit"])
    # One person's rows share one clock: dates, or else a column of times, or else visit codes.
    time = nominal
    for clock in (stated, (days - days.groupby(people).transform("min")) / DAYS_A_YEAR):
        covers = clock.groupby(people).transform("count") >= time.groupby(people).transform("count")
        time = clock.where(covers, time)
    age = rows.get("age", nowhere)
    if "entry_age" in rows:
        elapsed = rows.get("since_entry", (days - rows.get("entry_date", np.nan)) / DAYS_A_YEAR)
        elapsed = elapsed.fillna(time.where(time < 50) if sheet.roles.get("entry_age") else nowhere)
        elapsed = elapsed.fillna(time - time.groupby(people).transform("min")).fillna(0.0)
        age = age.fillna(rows["entry_age"] + elapsed)
    _check_units(time, age, people, sheet)
    rows = rows.assign(time=time, age=age)
    if "date" in rows:
        rows["date"] = pd.to_datetime(days, unit="D").dt.strftime("%Y-%m-%d").fillna("").astype(str)
    screening = rows["visit"].str.lower().isin(["sc", "scmri", "screening"])
    order = pd.DataFrame(
        {
            "subject": people,
            "time": time.mask(time.isna() & screening, -np.inf),
            "later": ~screening,
            "visit": rows["visit"].map({code: natural(code) for code in rows["visit"].unique()}),
            "age": age,
            **{column: rows[column] for column in ("slice", *SCAN_IDS) if column in rows},
        }
    )
    return rows.loc[order.sort_values(list(order)).index].reset_index(drop=True)


def _check_units(time: pd.Series, age: pd.Series, people: pd.Series, sheet: Sheet) -> None:
    both = pd.DataFrame({"time": time, "age": age}).dropna().groupby(people)
    spans = both.max() - both.min()
    pace = (spans["time"] / spans["age"])[spans["age"] >= 1].median()
    if pace > 6:
        column = sheet.roles.get("time", "time")
        sheet.say(
            f"Time runs {pace:.0f} times as fast as age, so it is not in years.",
            f"Give its unit, as in --config.data.columns.time='{column}:months'.",
            "error",
        )


def visit_identity(rows: pd.DataFrame, measures: pd.DataFrame) -> pd.DataFrame:
    """What tells a row from a repeat of it. With no visit, time or scan, only its values can."""
    identity = rows[["subject", "visit", *(c for c in ("slice", *SCAN_IDS) if c in rows)]].copy()
    unnamed = rows["visit"] == ""
    identity["time"] = rows["time"].where(unnamed)
    vague = unnamed & rows["time"].isna() & rows.duplicated("subject", keep=False)
    values = pd.concat([rows.loc[vague, ["label", "age"]], measures[vague]], axis=1)
    identity["values"] = pd.util.hash_pandas_object(values, index=False).astype(str)
    return identity


def name_visits(rows: pd.DataFrame, sheet: Sheet) -> pd.Series:
    """Visit names with which (subject, visit, slice) identifies a row."""
    visits, slices = rows["visit"], ["slice"] * ("slice" in rows)
    several = rows.duplicated(["subject", *slices], keep=False) & (visits == "")
    when = rows["time"].where(several).map("{:.8g}".format).replace("nan", "").astype(str)
    if "date" in rows:
        when = rows["date"].where(known(rows, "date"), when)
    visits = visits.mask(several, when)
    keys = [rows["subject"], visits, *(rows[column] for column in slices)]
    number = visits.groupby(keys, dropna=False).cumcount() + 1
    if (number > 1).any():
        sheet.say(
            f"{some(rows['subject'][number > 1].unique().tolist())} have several rows that no "
            "visit or time tells apart. They are kept as repeats, and numbered."
        )
    numbered = (visits + "#").mask(visits == "", "") + number.astype(str)
    return visits.mask((number > 1) | (several & (visits == "")), numbered)
