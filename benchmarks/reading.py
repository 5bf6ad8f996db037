"""Time `check` and the readers beside pandas and nibabel, on invented tables and scans.

python benchmarks/reading.py
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from neurojax.cohort.read import read_cohort
from neurojax.io.scans import read_scan, write_scan


def write_cohort(path, rows, columns=200):
    """Four dated visits a person, in no order, with 5% of the measures blank."""
    rng = np.random.default_rng(0)
    person, visit = np.divmod(rng.permutation(rows), 4)
    table = {
        "subject": [f"S{n:06}" for n in person],
        "visit": np.array(["bl", "m12", "m24", "m36"])[visit],
        "time": (np.datetime64("2010-01-01") + person % 2000 + 365 * visit).astype(str),
        "label": np.array(["CN", "MCI", "AD"])[rng.integers(3, size=rows)[person]],
        "age": 60 + person % 25 + visit,
        "sex": np.array(["F", "M"])[person % 2],
        "site": [f"site{n % 20}" for n in person],
    }
    for n in range(columns - len(table)):
        table[f"m_{n}"] = pa.array(rng.normal(100, 15, rows).round(4), mask=rng.random(rows) < 0.05)
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table(table), path, options)


def show(name, call, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(f"  {name:<44}{min(times):8.3f} s", flush=True)


def time_table(path, repeats):
    check = [sys.executable, str(Path(__file__).parent.parent / "launch.py"), "check"]
    check += ["--config=cdaa", f"--config.data.table={path}", "--config.data.features=m_*"]
    show("check, a new process", lambda: subprocess.run(check, check=True, capture_output=True))
    show("read_cohort", lambda: read_cohort(path, features="m_*"), repeats)


def main(folder):
    for rows, repeats in ((1_000, 3), (100_000, 1)):
        path = folder / "cohort.csv"
        write_cohort(path, rows)
        print(f"{rows:,} rows x 200 columns, {path.stat().st_size / 1e6:.0f} MB")
        time_table(path, repeats)
        for engine in ("c", "pyarrow"):
            parse = lambda: pd.read_csv(path, engine=engine)  # noqa: B023, E731
            show(f"pandas.read_csv, {engine} engine, no checks", parse, repeats)
    path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))
    print("The same with semicolons and decimal commas")
    time_table(path, 1)
    show(
        "pandas.read_csv, told the marks, no checks",
        lambda: pd.read_csv(path, sep=";", decimal=","),
    )

    scan = folder / "scan.nii.gz"
    write_scan(
        scan, np.random.default_rng(0).poisson(50, (256, 256, 176)).astype(np.int16), np.eye(4)
    )
    print("A 256 x 256 x 176 int16 .nii.gz")
    show("read_scan", lambda: read_scan(scan), 3)
    show("nibabel get_fdata, no checks", lambda: nib.load(scan).get_fdata(dtype=np.float32), 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
