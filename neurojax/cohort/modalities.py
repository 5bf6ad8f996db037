"""A cohort seen one modality at a time. Any row may lack any of them.

Columns and variants are measures whose names end in a tag, such as `tau [fluid]`, so the names
alone tell how to read another table. What comes from files is in `Cohort.blocks`, where
`record_<modality>` gives each row's place, or -1.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from neurojax.cohort.cohort import Cohort, Images
from neurojax.cohort.joins import known
from neurojax.errors import Problem

FROM_FILES = ("image", "pet", "fmri", "dwi", "speech", "transcript")
FROM_COLUMNS = ("genetic", "fluid", "clinical")
RECORDS = tuple(f"record_{name}" for name in FROM_FILES)
TAGGED = re.compile(r"(.+) \[(genetic|fluid|clinical|variant)\]", re.DOTALL)
KEPT_WITHOUT = "The row is kept without it."


def modality_of(measure: str) -> str:
    """A measure with no tag, from `data.features`, is clinical."""
    tagged = TAGGED.fullmatch(measure)
    return tagged[2].replace("variant", "genetic") if tagged else "clinical"


def modalities(cohort: Cohort) -> list[str]:
    """Those that the cohort was read with, which every part of it shares."""
    there = {*cohort.blocks, *map(modality_of, cohort.measures)}
    return [name for name in (*FROM_FILES, *FROM_COLUMNS) if name in there]


def modality(cohort: Cohort, name: str) -> tuple[Bool[np.ndarray, " rows"], Cohort]:
    """Which rows have a modality, and those rows as a plain cohort with no other input."""
    plain = replace(cohort, measures=cohort.measures[[]], blocks={})
    if name in FROM_COLUMNS:
        measures = cohort.measures.loc[:, [modality_of(each) == name for each in cohort.measures]]
        has = measures.notna().any(axis=1).to_numpy()
        return has, replace(plain, measures=measures).take(has)
    block = cohort.blocks.get(name)
    records = np.full(len(cohort), -1) if block is None else cohort.rows[f"record_{name}"].values
    own = plain.take(has := records >= 0)
    own = replace(own, rows=own.rows.assign(record=records[has]))
    if isinstance(block, pd.DataFrame):
        return has, replace(own, measures=block.iloc[records[has]].reset_index(drop=True))
    return has, replace(own, images=block)


def with_block(cohort: Cohort, name: str, block: Any, records: Int[np.ndarray, " rows"]) -> Cohort:
    rows = cohort.rows.assign(**{f"record_{name}": records})
    return replace(cohort, rows=rows, blocks={**cohort.blocks, name: block})


def naming(cohort: Cohort, column: str) -> Cohort:
    """The rows that name a file in this column, each with its place in `at`."""
    placed = replace(cohort, rows=cohort.rows.assign(at=range(len(cohort))), problems=())
    return placed.take(known(cohort.rows, column).to_numpy())


def with_scan_block(cohort: Cohort, name: str, loaded: Cohort) -> Cohort:
    """`loaded` is what is left of `naming` once its scans are read. The rows that it lost stay."""
    records = np.full(len(cohort), -1)
    records[loaded.rows["at"]] = loaded.rows["record"]
    return with_block(with_rows_kept(cohort, loaded.problems), name, loaded.images, records)


def with_rows_kept(cohort: Cohort, problems: Sequence[Problem]) -> Cohort:
    """The cohort with more problems, where those that would cost a row become notes."""
    notes = [
        replace(each, severity="note", remedy=KEPT_WITHOUT) if each.severity == "excluded" else each
        for each in problems
    ]
    return cohort.noting(notes)


def scan_grids(cohort: Cohort) -> dict[str, tuple]:
    """The shape and affine of each kind of scan."""
    scans = {name: block for name, block in cohort.blocks.items() if isinstance(block, Images)}
    return {name: (block.shape[:3], block.affine) for name, block in scans.items()}
