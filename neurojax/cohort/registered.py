"""A cohort of raw scans, brought to the template's grid."""

from dataclasses import replace

import numpy as np

from neurojax.cohort.cohort import Cohort
from neurojax.errors import Problem
from neurojax.imaging.quality import OK
from neurojax.imaging.store import Pair, Registered, register_pairs
from neurojax.io.parallel import Spread, on_all_cores

WITHOUT_T1 = (
    "With no T1 scan, this one is fitted to the template by a linear map alone, "
    "unlike those in the cohort that have one."
)


def register_cohort(cohort: Cohort, spread: Spread = on_all_cores) -> Cohort:
    """The cohort with `qc` and paths in `aligned_image`, `aligned_grey` and `aligned_pet`.

    Only the columns for the kinds of scan that it has are added, and a row without such a scan
    gets "". A row with a flagged scan is left out.
    """
    pairs = _results(cohort, spread)
    columns = {
        f"aligned_{volume}": [_path(pair[place], volume) for pair in pairs]
        for volume, source, place in (
            ("image", "image", 0),
            ("grey", "image", 0),
            ("pet", "pet", 1),
        )
        if source in cohort.rows
    }
    flagged = [next((one for one in pair if one and not one.ok), None) for pair in pairs]
    problems = [Problem("excluded", one.qc, file=str(one.scan)) for one in flagged if one]
    problems += [
        Problem("note", note, file=str(one.scan))
        for pair in pairs
        for one in filter(None, pair)
        for note in one.notes
    ]
    if any(t1 and pet for t1, pet in pairs):
        alone = [pet for t1, pet in pairs if pet and not t1]
        problems += [Problem("note", WITHOUT_T1, file=str(pet.scan)) for pet in alone]
    rows = cohort.rows.assign(**columns, qc=[one.qc if one else OK for one in flagged])
    cohort = replace(cohort, rows=rows, problems=(*cohort.problems, *dict.fromkeys(problems)))
    return cohort.exclude(np.array(rows["qc"] != OK), "Scan failed quality control")


def scan_results(cohort: Cohort) -> list[Registered]:
    """Each scan's result once, for the QC page. Give the cohort as it was before any exclusion."""
    return list({one.scan: one for pair in _results(cohort) for one in pair if one}.values())


def _results(cohort: Cohort, spread: Spread = on_all_cores) -> list[Pair]:
    paths = cohort.rows.reindex(columns=["image", "pet"], fill_value="").fillna("")
    return register_pairs(list(paths.itertuples(index=False, name=None)), spread)


def _path(result: Registered | None, volume: str) -> str:
    return str(result.volume(volume)) if result and result.ok else ""
