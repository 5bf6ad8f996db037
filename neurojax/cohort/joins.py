"""Joining tables by person and visit, and finding rows that claim the same visit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from neurojax.cohort.names import DAYS_A_YEAR, person_keys, visit_keys
from neurojax.cohort.sheet import LISTED, Sheet, some
from neurojax.errors import Problem

NEAREST_DAYS = 183
WHEN = ("visit", "date", "time")
BOOKKEEPING = ("file", "row", "dropped", "family")


def known(rows: pd.DataFrame, column: str) -> pd.Series:
    """Where a column, which the rows need not have, holds a value."""
    if column not in rows:
        return pd.Series(False, rows.index)
    return rows[column].notna() & (rows[column] != "")


def has_visits(rows: pd.DataFrame) -> bool:
    return any(known(rows, column).any() for column in WHEN)


def blank_text(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows numbered from 0, with "" for the gaps that stacking or joining left in text."""
    text = rows.select_dtypes(exclude="number")
    return rows.assign(**text.fillna("").astype(str)).reset_index(drop=True)


def link_keys(left: pd.DataFrame, right: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each side's `person`, `visit`, `date` and `time` (in days), in a spelling that they share."""
    shared = np.intersect1d(*(side["subject"].unique().tolist() for side in (left, right)))
    pooled = left["family"].nunique() > 1 and known(right, "family").all()

    def keys(rows: pd.DataFrame) -> pd.DataFrame:
        ids = rows["subject"]
        person = ("~" + person_keys(ids)).mask(ids.isin(shared), "=" + ids)
        return pd.DataFrame(
            {
                "person": (rows["family"] + person if pooled else person).astype(str),
                "visit": visit_keys(rows["visit"]).astype(str) if "visit" in rows else "",
                "date": rows.get("date", np.nan),
                "time": rows.get("time", np.nan) * DAYS_A_YEAR,
                "at": np.arange(len(rows)),
            }
        ).reset_index(drop=True)

    return keys(left), keys(right)


def match_visits(
    left: pd.DataFrame, right: pd.DataFrame, mutual: bool = True
) -> Int[np.ndarray, " left"]:
    """For each row of `left`, the position in `right` of the same or the nearest visit, or -1.

    With `mutual`, a row of `right` serves only the visit nearest to it, so that one measurement
    never stands in for two visits.
    """
    ours, theirs = link_keys(left, right)
    named = theirs[theirs["visit"] != ""].drop_duplicates(["person", "visit"])
    same = ours.merge(named, "left", ["person", "visit"], suffixes=("", "_theirs"))
    apart = (same["date"] - same["date_theirs"]).abs() > NEAREST_DAYS
    found = np.array(same["at_theirs"].mask(apart).fillna(-1), int)
    for clock in ("date", "time"):
        free = theirs[~theirs["at"].isin(found)] if mutual else theirs
        waiting = ours[found < 0].dropna(subset=clock)
        pairs = _nearest(waiting, free.dropna(subset=clock), clock)
        if mutual:
            later = _next_visit(ours, clock)[pairs["at"].to_numpy(int)]
            pairs = pairs[~(pairs["then"] >= later)]  # a forecast would see its own future
            gaps = pairs["gap"].groupby(pairs["at_theirs"]).transform("min")
            pairs = pairs[pairs["gap"] == gaps]
        found[pairs["at"]] = pairs["at_theirs"].astype(int)
    return found


def _next_visit(keys: pd.DataFrame, clock: str) -> np.ndarray:
    """When each row's person is next seen, or NaN."""
    visits = keys[["person", clock]].astype({clock: float})
    each = visits.dropna().drop_duplicates().sort_values(clock)
    each["next"] = each.groupby("person")[clock].shift(-1)
    return visits.merge(each, "left", ["person", clock])["next"].to_numpy()


def _nearest(ours: pd.DataFrame, theirs: pd.DataFrame, clock: str) -> pd.DataFrame:
    theirs = theirs.drop_duplicates(["person", clock]).assign(then=theirs[clock])
    sides = (side.astype({clock: float}).sort_values(clock) for side in (ours, theirs))
    pairs = pd.merge_asof(
        *sides, on=clock, by="person", direction="nearest", suffixes=("", "_theirs")
    )
    pairs["gap"] = (pairs[clock] - pairs["then"]).abs()
    return pairs[pairs["gap"] <= NEAREST_DAYS]


def pair_rows(
    left: pd.DataFrame, right: pd.DataFrame, mutual: bool = True
) -> tuple[Int[np.ndarray, " pairs"], Int[np.ndarray, " pairs"]]:
    """Positions in `left`, and their partners in `right` or -1.

    Visits are matched. A row that stands for a whole person meets each of that person's visits.
    """
    ours, theirs = link_keys(left, right)
    if not has_visits(right):
        theirs = theirs.drop_duplicates("person")
        whole = np.ones(len(left), bool)
    else:
        undated = ~np.any([known(left, column) for column in WHEN], axis=0)
        single = theirs["person"].drop_duplicates(keep=False)
        whole = undated & (~ours["person"].duplicated(keep=False) | ours["person"].isin(single))
    pairs = ours[whole].merge(theirs, "left", "person", suffixes=("", "_theirs"))
    at, partners = pairs["at"].to_numpy(), np.array(pairs["at_theirs"].fillna(-1), int)
    if not whole.all():
        visits = np.flatnonzero(~whole)
        at, partners = np.r_[at, visits], np.r_[partners, match_visits(left, right, mutual)[visits]]
    order = np.argsort(at, kind="stable")
    return at[order], partners[order]


def combine(
    left: pd.DataFrame, right: pd.DataFrame, ours: np.ndarray, theirs: np.ndarray
) -> pd.DataFrame:
    """Paired rows side by side. A visit's value beats a person's; otherwise the left one wins."""
    finer = has_visits(right) and not has_visits(left)
    if has_visits(left) != has_visits(right):  # one age for all of a person's visits is the first
        left, right = (
            side
            if has_visits(side) or "entry_age" in side
            else side.rename(columns={"age": "entry_age"})
            for side in (left, right)
        )
    rows = blank_text(left.iloc[ours])
    added = blank_text(right.reset_index(drop=True).reindex(theirs))
    for column in added.columns.difference(["subject", "file", "row", "family"]):
        if column not in rows:
            rows[column] = added[column]
        else:
            first, second = (added, rows) if finer and column != "dropped" else (rows, added)
            rows[column] = first[column].where(known(first, column), second[column])
    return rows


def join_table(
    rows: pd.DataFrame, sheet: Sheet, other: pd.DataFrame, features: Sequence[str]
) -> pd.DataFrame:
    """`rows` with what another table says about the same people and visits."""
    kept = other["dropped"] == ""
    other = other[
        (kept | ~kept.groupby(other["subject"]).transform("any")) & known(other, "subject")
    ]
    when = [column for column in WHEN if known(other, column).any()][:1]
    identity = other[["subject", *when]]
    identified = known(other, when[0]) if when else True
    twins = other[identity.duplicated(keep=False) & identified & (other["dropped"] == "")]
    if len(twins):
        at, used = twins[sheet.key].to_numpy(), filter(None, map(sheet.find, features))
        values = twins.assign(**{f"{name} ": sheet.numbers(name, at) for name in used})
        other = other.drop(twins.index[surplus_rows(values, list(identity), sheet.problems)])
    ours, theirs = pair_rows(rows, other, mutual="image_id" not in rows)
    _report_join(rows, sheet, other, ours, theirs)
    return combine(rows, other, ours, theirs)


def _report_join(
    rows: pd.DataFrame, sheet: Sheet, other: pd.DataFrame, ours: np.ndarray, theirs: np.ndarray
) -> None:
    if (theirs < 0).all():
        its, cohorts = (some(list(side["subject"].unique()[:2])) for side in (other, rows))
        sheet.say(
            f"No row matches the cohort. Its ids are like {its}, and the cohort's like {cohorts}.",
            "Give both tables the same ids, and the same visit codes or dates.",
            "error",
        )
    elif lonely := np.count_nonzero(theirs < 0):
        sheet.say(f"{lonely:,} of the cohort's {len(theirs):,} rows have no match here.")
    for side, at in ((rows, ours), (other, theirs[theirs >= 0])):
        spread = known(side, "image").to_numpy()[at] & pd.Index(at).duplicated()
        if spread.any() and not has_visits(side):
            sheet.say(
                "The join would give one scan to several visits.",
                "Add a column `visit` or `time` to the table of scans.",
                "error",
            )
    for role in ("label", "sex"):
        if role in rows and role in other:
            ours_said = rows[role].to_numpy(object)[ours]
            theirs_said = np.append(other[role].to_numpy(object), "")[theirs]
            if differ := np.sum(
                (ours_said != theirs_said) & (ours_said != "") & (theirs_said != "")
            ):
                winner = "this one" if has_visits(other) > has_visits(rows) else "the earlier one"
                sheet.say(f"The tables disagree on {role} in {differ:,} rows; {winner} is used.")


def surplus_rows(
    rows: pd.DataFrame, identity: list[str], problems: list[Problem]
) -> Bool[np.ndarray, " rows"]:
    """All but the fullest of the rows that share an identity. Those that disagree are errors."""
    rows = rows.reset_index(drop=True)
    twins = rows[rows.duplicated(identity, keep=False)]
    compared = [c for c in rows if c not in (*BOOKKEEPING, *identity) and "position in" not in c]
    values = twins[compared].mask(twins[compared] == "")
    group = twins.groupby(identity, dropna=False, sort=False).ngroup()
    best = values.notna().sum(axis=1).groupby(group).transform("idxmax")
    extra = twins.index[best != twins.index]
    differs = (
        values.groupby(group).nunique() > 1 if compared else pd.DataFrame(index=group.unique())
    )
    conflict = differs.any(axis=1)[group[extra]].to_numpy(bool)
    for at in (*extra[conflict][:LISTED], *extra[~conflict][:LISTED]):
        row, first = rows.loc[at], rows.loc[best[at]]
        place = f"row {first['row']}" + (f" of {first['file']}" * (first["file"] != row["file"]))
        names = [name.strip() for name in differs.columns[differs.loc[group[at]].to_numpy(bool)]]
        about = f"This row and {place} are for one visit of {row['subject']!r}"
        problems.append(
            Problem(
                "error",
                f"{about}, but differ in {some(names)}.",
                "Remove one, or give each its own visit.",
                row["file"],
                int(row["row"]),
            )
            if names
            else Problem("excluded", f"{about}, and agree.", "", row["file"], int(row["row"]))
        )
    return rows.index.isin(extra)
