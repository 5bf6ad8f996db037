"""One person under two ids: within a cohort, and between it and an external one."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import FROM_FILES, modality
from neurojax.errors import Problem
from neurojax.evaluation.fingerprints import WIDTH, fingerprint, matching_pairs

Pairs = Int[np.ndarray, "pairs 2"]
VARIED = 50  # distinct values; scores and codes have fewer, and agree between people in blocks
FEWEST_COLUMNS = 4
CHANCE = 1e-4  # that any two strangers in the cohort have rows as alike
MOST_COPIES = 4  # a row that more people share is a filler, such as the columns' means
MOST_YEARS_APART = 20
CONFLICTS = 0.25  # half of what unrelated people show in sex alone


def link_duplicates(cohort: Cohort) -> Cohort:
    """Set `group` so that ids which share a scan or a row of measures stay in one fold."""
    rows = cohort.rows
    people = pd.factorize(_plain_ids(rows))[0]
    copies = _copies([cohort], people)
    sets = _linked(len(rows), [*copies.values(), _equal(people), _equal(cohort.groups)])
    group = pd.Series(cohort.groups, rows.index).groupby(sets).transform("first")
    notes = [note for what, pairs in copies.items() for note in _notes(rows, people, pairs, what)]
    return replace(cohort, rows=rows.assign(group=group), problems=(*cohort.problems, *notes))


def shared_people(cohort: Cohort, external: Cohort) -> Bool[np.ndarray, " external_rows"]:
    """Every row of each external person who is in `cohort` too, by id, scan or measures."""
    ours, theirs = (pd.factorize(_plain_ids(c.rows))[0] for c in (cohort, external))
    people = np.concatenate([ours, theirs + len(cohort)])
    links = [*_copies([cohort, external], people).values(), _equal(people)]
    sets = _linked(len(people), [*links, _equal(external.groups) + len(cohort)])
    by_id = _plain_ids(external.rows).isin(_same_ids(cohort.rows, external.rows)).to_numpy()
    known = sets[np.concatenate([np.ones(len(cohort), bool), by_id])]
    return np.isin(sets[len(cohort) :], known)


def without_shared_people(cohort: Cohort, external: Cohort) -> Cohort:
    """`external` less the people of `cohort`, with each of them named among its problems."""
    shared, rows = shared_people(cohort, external), external.rows
    same_id = _plain_ids(rows).isin(_plain_ids(cohort.rows).unique()).to_numpy()
    remedy = "If the ids are equal by coincidence, put a prefix before those of one cohort."
    problems = [
        Problem(
            "excluded",
            f"{row.subject} is also in the training cohort, "
            + ("under the same id." if row.same_id else "by a scan or a row of measures."),
            remedy if row.same_id else "",
            **_place(row._asdict()),
        )
        for row in rows.assign(same_id=same_id)[shared].drop_duplicates("subject").itertuples()
    ]
    if namesakes := rows["subject"][same_id & ~shared].nunique():
        message = (
            f"{namesakes} external ids also occur in the training cohort, but too many differ in "
            "sex or age to be the same people, so they were kept."
        )
        problems.append(Problem("note", message, "If they are the same people, remove them."))
    kept = external.exclude(shared, "Also in the training cohort")
    return replace(kept, problems=(*kept.problems, *problems))


def _plain_ids(rows: pd.DataFrame) -> pd.Series:
    return rows["subject"].astype(str).str.replace(r"\s+", "", regex=True).str.lower()


def _same_ids(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.Index:
    """The ids in both, less any family of ids (`sub-#`) that each cohort seems to count itself."""
    one, other = (
        rows[["sex", "age"]]
        .assign(sex=rows["sex"].where(rows["sex"] != ""))
        .groupby(_plain_ids(rows))
        .first()
        for rows in (ours, theirs)
    )
    one, other = one.align(other, join="inner", axis=0)
    sexes = one["sex"].notna() & other["sex"].notna()
    years = (one["age"] - other["age"]).abs()
    conflict = (sexes & (one["sex"] != other["sex"])) | (years > MOST_YEARS_APART)
    family = one.index.str.replace(r"\d+", "#", regex=True)
    conflicts, known = (
        x.groupby(family).transform("sum") for x in (conflict, sexes | years.notna())
    )
    return one.index[(conflicts < 2) | (conflicts < CONFLICTS * known)]  # one may be a typing error


def _copies(cohorts: list[Cohort], people: Int[np.ndarray, " rows"]) -> dict[str, Pairs]:
    """Pairs of rows, counted through all the cohorts, that hold the same data under two ids."""
    measures = pd.concat([cohort.measures for cohort in cohorts], join="inner", ignore_index=True)
    copies = {"row of measures": _identical_rows(measures, people)}
    if all(cohort.images is not None for cohort in cohorts):
        copies["scan"] = matching_pairs(_fingerprints(cohorts), people)
    for name in (name for name in FROM_FILES if all(name in cohort.blocks for cohort in cohorts)):
        has, own = zip(*(modality(cohort, name) for cohort in cohorts), strict=True)
        at = np.flatnonzero(np.concatenate(has))
        copies[name] = at[np.concatenate(list(_copies(list(own), people[at]).values()))]
    return copies


def _fingerprints(cohorts: list[Cohort]) -> Float[np.ndarray, "rows width"]:
    prints = (
        fingerprint(scan[..., 0])
        for cohort in cohorts
        if cohort.images is not None
        for chunk in cohort.images.chunks(cohort.rows)
        for scan in chunk
    )
    return np.fromiter(prints, np.dtype((np.float32, WIDTH)), sum(map(len, cohorts)))


def _identical_rows(measures: pd.DataFrame, people: Int[np.ndarray, " rows"]) -> Pairs:
    """Equal rows whose values are too rare for that to be chance."""
    if measures.shape[1] < FEWEST_COLUMNS:
        return np.empty((0, 2), int)
    measures = measures.astype(np.float32)  # saving a table again may change its last digits
    hashes = pd.util.hash_pandas_object(measures, index=False).to_numpy()
    pairs = _equal(hashes)
    sharers = pd.Series(people).groupby(hashes).transform("nunique").to_numpy()
    pairs = pairs[
        (people[pairs[:, 0]] != people[pairs[:, 1]]) & (sharers[pairs[:, 0]] <= MOST_COPIES)
    ]
    if not len(pairs):
        return pairs
    columns, log_chance = np.zeros((2, len(pairs)))
    for _, values in measures.items():
        codes, distinct = pd.factorize(values)
        if len(distinct) > min(VARIED, len(values) / 2):
            # Coincidence is judged by the other rows: the pair itself counts once.
            held = codes[pairs[:, 0]]
            frequency = (np.bincount(codes + 1)[held + 1] - 1) / len(codes)
            columns += held >= 0
            log_chance += np.log(frequency) * (held >= 0)
    unlikely = log_chance < np.log(CHANCE / (len(measures) ** 2 / 2))
    return pairs[(columns >= FEWEST_COLUMNS) & unlikely]


def _equal(keys: np.ndarray) -> Pairs:
    """Each row, paired with the first that has its key."""
    codes = pd.factorize(keys, use_na_sentinel=False)[0]
    first = np.unique(codes, return_index=True)[1]
    return np.column_stack([first[codes], np.arange(len(codes))])


def _linked(rows: int, links: list[Pairs]) -> Int[np.ndarray, " rows"]:
    one, other = np.concatenate(links).T
    graph = coo_array((np.ones(len(one), bool), (one, other)), (rows, rows))
    return connected_components(graph, directed=False)[1]


def _notes(rows: pd.DataFrame, people: np.ndarray, pairs: Pairs, what: str) -> list[Problem]:
    """One note for each two people, however many rows they share."""
    pairs = pairs[np.unique(np.sort(people[pairs], axis=1), axis=0, return_index=True)[1]]
    ones, others = (rows.iloc[side].to_dict("records") for side in pairs.T)
    notes = []
    for one, other in zip(ones, others, strict=True):
        message = f"{other['subject']} has the same {what} as {one['subject']}"
        if len({one["label"], other["label"]} - {""}) > 1:
            message += f", yet is labelled {other['label']}, not {one['label']}"
        remedy = "They are kept in one fold but counted as two people: give one person one id."
        notes.append(Problem("note", f"{message}.", remedy, **_place(other)))
    return notes


def _place(row: dict) -> dict:
    return {"file": row["file"], "row": None if pd.isna(row["row"]) else int(row["row"])}
