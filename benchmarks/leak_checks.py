"""Time the leak checks and the report on invented inputs: python benchmarks/leak_checks.py"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.evaluation.describe import describe_cohort
from neurojax.evaluation.duplicates import link_duplicates
from neurojax.evaluation.fingerprints import WIDTH, fingerprint, matching_pairs
from neurojax.evaluation.leaks import find_leaks
from neurojax.records import Section
from neurojax.report import write_page

rng = np.random.default_rng(0)


def clock(name: str, job: Callable, *arguments: object) -> None:
    start = time.perf_counter()
    job(*arguments)
    print(f"{name}: {time.perf_counter() - start:.2f} s")


def table_cohort(size: int, width: int) -> Cohort:
    """Four visits a person, three classes, and a twentieth of the cells blank."""
    row = np.arange(size)
    rows = pd.DataFrame({"subject": (row // 4).astype(str), "time": row % 4.0, "row": row + 2})
    rows = rows.assign(
        label=rng.choice(["CN", "MCI", "AD"], size),
        age=rng.normal(70, 8, size),
        sex=rng.choice(["F", "M"], size),
        site=rng.integers(60, size=size).astype(str),
        visit="",
        file="cohort.csv",
    )
    values = np.where(rng.random((size, width)) < 0.05, np.nan, rng.normal(size=(size, width)))
    return Cohort(rows, pd.DataFrame(values).add_prefix("m"), ("CN", "MCI", "AD"))


def figures(points: int) -> list[Section]:
    """Sixteen curves, and two scatter plots in each of three colourings."""
    table = table_cohort(points, 0).rows.assign(x=np.arange(points), y=rng.normal(size=points))
    table["term"] = table["x"] % 16
    xy = {"x": "x", "y": "y"}
    colours = {"panel": "sex", "colour": ["label", "age", "site"]}
    return [
        Section("curves", "Curves", "", "lines", table, options=xy | {"panel": "term"}),
        Section("codes", "Codes", "", "scatter", table, options=xy | colours),
    ]


def main() -> None:
    cohort = table_cohort(100_000, 200)
    for job in (find_leaks, link_duplicates, describe_cohort):
        clock(f"{job.__name__}, 100,000 rows x 200 measures", job, cohort)
    scan = rng.random((64, 80, 64), np.float32)
    clock("1,000 fingerprints, 64 x 80 x 64", lambda: [fingerprint(scan) for _ in range(1000)])
    for scans in (5_000, 50_000):
        prints = rng.standard_normal((scans, WIDTH), np.float32)
        prints /= np.linalg.norm(prints, axis=1, keepdims=True)
        clock(f"search of {scans:,} fingerprints", matching_pairs, prints, np.arange(scans))
    with tempfile.TemporaryDirectory() as folder:
        for points in (1_000, 100_000):
            page = Path(folder) / "page.html"
            clock(f"page of 22 panels, {points:,} rows", write_page, page, "", figures(points))
            print(f"  {page.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
