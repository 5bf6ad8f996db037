"""The whole `preprocess` command beside ANTsPy's N4 and SyN, on 20 heads or on the 1 mm head.

python -m venv benchmarks/.peers/ants && benchmarks/.peers/ants/bin/pip install antspyx
python benchmarks/preprocess.py DATA heads|single
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from preprocess_accuracy import overlaps

from neurojax.imaging import template as icbm
from neurojax.imaging.atlas import load_atlas
from neurojax.io.scans import read_scan, scan_name, write_scan

HERE = Path(__file__).parent


def ours(scans, work):
    """Seconds and CPU seconds of a new process, with no scan in the cache."""
    for entry in work.glob("cache/registered/*/"):
        shutil.rmtree(entry)
    environment = {name: value for name, value in os.environ.items() if "JAX" not in name}
    command = [sys.executable, HERE.parent / "launch.py", "preprocess", *scans, f"--out={work}/out"]
    start, before = time.perf_counter(), os.times()
    subprocess.run(command, env=environment | {"NEUROJAX_CACHE": str(work / "cache")}, check=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


def ants(scans, masks, work):
    """Seconds and CPU seconds of each step, summed over the scans."""
    for mm in (1, 2):
        write_scan(work / f"template{mm}.nii", icbm.template("t1", mm), icbm.grid_affine(mm))
    write_scan(work / "atlas.nii", load_atlas().labels.data, load_atlas().labels.affine)
    files = [file for pair in zip(scans, masks, strict=True) for file in pair]
    python = HERE / ".peers/ants/bin/python"
    subprocess.run([python, HERE / "preprocess_ants.py", work, *files], check=True)
    return pd.read_csv(work / "ants.csv").groupby("step").sum()


def main(data, which, work):
    if which == "heads":
        cohort = pd.read_csv(data / "ixi_heads/cohort.csv")[:20]
        scans, masks = (
            [data / "ixi_heads" / f for f in cohort[c]] for c in ("image", "segmentation")
        )
    else:  # it has no labels, so ANTs gets our mask
        scans = [data / "single_scans/IXI533-Guys-1066-T1.nii.gz"]
        masks = [work / f"out/{scan_name(scans[0])}_mask.nii.gz"]
    times = {"empty caches": ours(scans, work), "compiled before": ours(scans, work)}
    steps = ants(scans, masks, work)
    fine = "SyN at 1 mm" if which == "single" else "SyN at 2 mm"
    for n4, syn in (
        ("default N4", fine),
        ("default N4", "SyN at 2 mm"),
        ("tuned N4", "SyN at 2 mm"),
    ):
        times[f"ANTs: {n4}, {syn}"] = tuple(steps.loc[[n4, syn]].sum())
    print(steps.round(1), pd.DataFrame(times, ["seconds", "CPU seconds"]).T.round(1), sep="\n\n")
    if which == "heads":
        truths = [read_scan(mask, labels=True).data for mask in masks]
        for tool, files in {
            "neurojax": [work / f"out/{scan_name(scan)}_labels.nii.gz" for scan in scans],
            "ANTs": [work / f"ants{number}.nii" for number in range(len(scans))],
        }.items():
            found = [read_scan(file, labels=True).data for file in files]
            dice = pd.DataFrame(map(overlaps, found, truths)).drop(columns="mask")
            print(tool, dice.mean().round(3).to_dict())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), sys.argv[2], Path(folder))
