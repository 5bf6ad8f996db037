"""Folds of people. Nobody is ever parted, and the order of the rows changes nothing."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.names import person_keys
from neurojax.cohort.sheet import some
from neurojax.errors import InputError
from neurojax.io.tables import read_table

NEVER = -1  # the fold of people who always train
TEST_SHARE = 0.15


def assign_folds(
    cohort: Cohort, *, folds: int = 5, by: str = "", file: str | Path = "", seed: int = 0
) -> Int[np.ndarray, " rows"]:
    """Each row's fold, counting from 0, stratified by label and then by site.

    With `folds=1`, fold 0 is a test set of 15% and the others are `NEVER` held out. With
    `by="site"`, whole sites are packed into at most `folds` folds. A `file` of `subject, fold`
    overrides both.
    """
    if by not in ("", "site"):
        raise InputError(f"split.by is {by!r}. Leave it empty to split by person, or use 'site'.")
    if folds < 1:
        raise InputError(f"split.folds is {folds}. Use 1 for a 70/15/15 split, or 2 or more.")
    units, unit = _units(cohort, seed)
    _check_people(cohort, unit, 2 if file or by else max(folds, 3))
    if file:
        fold = _read_folds(cohort, Path(file))
    elif by:
        fold = _pack_sites(units, folds)[unit]
    elif folds == 1:
        fold = np.where(_sample(units, TEST_SHARE), 0, NEVER)[unit]
    else:
        fold = unit % folds
    _check_training(cohort, fold, by_site=bool(by and not file))
    return fold


def inner_parts(cohort: Cohort, parts: int, seed: int) -> Int[np.ndarray, " rows"]:
    """Folds within a fold's training people, which never fail for want of people.

    Whoever a class cannot spare is `NEVER` held out, so there may be fewer parts than asked for.
    """
    _, unit = _units(cohort, seed)
    part, labels = unit % parts, cohort.labels
    for label in np.unique(labels[labels >= 0]):
        if len(np.unique(part[labels == label])) == 1:
            part[unit == unit[labels == label].min()] = NEVER
    return _renumber(part)


def hold_out(cohort: Cohort, share: float, seed: int) -> Bool[np.ndarray, " rows"]:
    """The rows of about `share` of the people; a class of two or more is on both sides."""
    units, unit = _units(cohort, seed)
    return _sample(units, share)[unit]


def _units(cohort: Cohort, seed: int) -> tuple[pd.DataFrame, Int[np.ndarray, " rows"]]:
    """The groups, shuffled within strata that lie end to end, and each row's place among them.

    Any run of that order is then shared evenly by dealing it round the folds. Someone whose
    label changes counts under their rarest label, apart from those who only ever had that one.
    """
    rng = np.random.default_rng(seed)
    group, _ = pd.factorize(cohort.groups)
    site, sites = pd.factorize(cohort.rows["site"], sort=True)
    rows = pd.DataFrame({"group": group, "site": site, "label": cohort.labels})
    rows["subject"] = pd.factorize(cohort.rows["subject"], sort=True)[0]

    seen = rows.loc[rows["label"] >= 0, ["group", "label"]].drop_duplicates()
    seen["people"] = seen.groupby("label")["group"].transform("size")
    labels = seen.sort_values(["people", "label"]).groupby("group")["label"]
    visits = rows.groupby(["group", "site"]).size().rename("rows").reset_index()
    commonest = visits.sort_values(["rows", "site"]).groupby("group")["site"].last()

    units = rows.groupby("group")[["subject"]].min().sort_values("subject")
    units["label"] = labels.first().reindex(units.index, fill_value=len(cohort.classes))
    units["changes"] = labels.size().reindex(units.index, fill_value=0)
    units["site"] = rng.permutation(len(sites))[commonest[units.index]]
    units["draw"] = rng.permutation(len(units))
    units = units.sort_values(["label", "changes", "site", "draw"])
    return units, units.index.get_indexer(group)


def _sample(units: pd.DataFrame, share: float) -> Bool[np.ndarray, " units"]:
    """Evenly spaced units of each label."""
    chosen = np.zeros(len(units), bool)
    for members in units.groupby("label").indices.values():
        count = min(max(round(share * len(members)), int(share > 0)), len(members) - 1)
        places = (np.arange(count) + 0.5) * len(members) / max(count, 1)
        chosen[members[places.astype(int)]] = True
    return chosen


def _pack_sites(units: pd.DataFrame, folds: int) -> Int[np.ndarray, " units"]:
    """Each site goes, largest first, to the fold that has the fewest people so far."""
    sizes = units.groupby("site").size().sort_values(ascending=False, kind="stable")
    if len(sizes) < 2:
        raise InputError(
            "split.by='site' needs two or more sites, and this cohort has one or none. "
            "Name the column with --config.data.columns.site=NAME, or split by person."
        )
    people = np.zeros(min(len(sizes), folds if folds > 1 else round(1 / TEST_SHARE)), int)
    packed = {}
    for site, size in sizes.items():
        packed[site] = people.argmin()
        people[packed[site]] += size
    fold = units["site"].map(packed).to_numpy()
    if folds > 1:
        return fold
    return np.where(fold == np.abs(people - TEST_SHARE * len(units)).argmin(), 0, NEVER)


def _read_folds(cohort: Cohort, path: Path) -> Int[np.ndarray, " rows"]:
    """The user's folds, numbered again from 0. People who are not in the cohort are ignored."""
    table = read_table(path).rename(columns=str.lower)
    if any(list(table).count(name) != 1 for name in ("subject", "fold")):
        raise InputError(
            f"{path}: A splits file needs the columns 'subject' and 'fold', as a study's "
            f"splits.csv has. This one has {_some(table.columns)}."
        )
    if "repeat" in table and (repeats := table["repeat"].nunique()) > 1:
        raise InputError(
            f"{path}: It holds {repeats} repeats of a split, and split.file takes one. Keep the "
            "rows of one, or leave split.file out and give that study's seed and split.repeats."
        )
    subjects, ids = cohort.rows["subject"], table["subject"]
    table = table.assign(subject=_respelt(ids, subjects))
    table = table[table["subject"].isin(subjects)]
    if len(missing := subjects[~subjects.isin(table["subject"])]):
        raise InputError(
            f"{path}: There is no fold for {_some(missing)}. Its ids are like {_some(ids[:2])}. "
            "Add a row for each, spelt as in the cohort, or leave them out with data.where."
        )
    text = table["fold"].str.lower().replace({"train": str(NEVER), "test": "0"})
    if len(faulty := table[~text.str.fullmatch(r"(-1|[0-9]{1,9})(\.0+)?")]):
        raise InputError(
            f"{path}, row {faulty.index[0]}, column 'fold': {faulty['fold'].iloc[0]!r} is not a "
            "fold. Give a whole number, with -1 for people who only train; or 'train' and 'test'."
        )
    table = table.assign(fold=text.astype(float).astype(int))
    group = dict(zip(subjects, cohort.groups, strict=True))
    parted = table[table.groupby(table["subject"].map(group))["fold"].transform("nunique") > 1]
    if len(parted):
        rows = parted[parted["subject"].map(group) == group[parted["subject"].iloc[0]]]
        rows = rows.drop_duplicates("fold").iloc[:2]
        raise InputError(
            f"{path}, rows {rows.index[0]} and {rows.index[1]}: One person "
            f"({_some(rows['subject'])}) is in two folds. Give one fold to a person, and to ids "
            "that share a scan or differ only in case or spaces."
        )
    if table["fold"].nunique() < 2:
        raise InputError(f"{path}: Everyone is in one fold. Give some people another.")
    fold = table.groupby("subject")["fold"].first()
    return _renumber(fold.reindex(subjects).to_numpy())


def _respelt(ids: pd.Series, subjects: pd.Series) -> pd.Series:
    """Ids as the cohort spells them, such as 12 for 12.0, where only one person can be meant."""
    unlisted = subjects[~subjects.isin(ids)].drop_duplicates()
    keys = person_keys(unlisted).drop_duplicates(keep=False)
    meant = person_keys(ids).map(unlisted[keys.index].set_axis(keys))
    return ids.where(ids.isin(subjects) | meant.isna(), meant)


def _renumber(fold: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    return np.where(fold == NEVER, NEVER, np.searchsorted(np.unique(fold[fold != NEVER]), fold))


def _check_people(cohort: Cohort, unit: Int[np.ndarray, " rows"], needed: int) -> None:
    labels = cohort.labels
    people = {
        cohort.classes[label]: len(np.unique(unit[labels == label]))
        for label in np.unique(labels[labels >= 0])
    }
    if len(people) == 1:
        raise InputError(
            f"Everyone with a label is {next(iter(people))!r}, and a study needs two classes. "
            "Check data.columns.label, data.classes and data.where."
        )
    count = len(np.unique(unit[labels >= 0] if people else unit))
    if count < needed:
        raise InputError(
            f"This split needs at least {needed} {'labelled ' * bool(people)}people, and the "
            f"cohort has {count}. Add people, or lower split.folds."
        )
    for name, count in people.items():
        if count == 1:
            row = cohort.rows[cohort.rows["label"] == name].iloc[0]
            raise InputError(
                f"Only one person, {row['subject']!r}, is {name!r}, so that class cannot be both "
                "learnt and tested. Correct the label, join the class to another with "
                "data.merge, or leave it out of data.classes."
            )


def _check_training(cohort: Cohort, fold: Int[np.ndarray, " rows"], by_site: bool) -> None:
    labels = cohort.labels
    for label in np.unique(labels[labels >= 0]):
        first, *others = np.unique(fold[labels == label])
        if others or first == NEVER:
            continue
        sites = cohort.rows.loc[labels == label, "site"]
        place = f" (site {_some(sites)})" if by_site else ""
        raise InputError(
            f"Everyone who is {cohort.classes[label]!r} is in fold {first}{place}, which leaves "
            "none of them to train on. Split another way, or join the class to another with "
            "data.merge."
        )


def _some(names: Iterable[str]) -> str:
    return some(sorted(set(names)))
