"""Our answers beside a peer's, on real heads.

python benchmarks/agreement.py radiomics DATA    features beside PyRadiomics', setting by setting
python benchmarks/agreement.py ants DATA         each tool's Dice with the reference, on 20 heads
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy.preprocessing import overlaps
from speed import cases, harness

from neurojax.io.scans import read_scan, scan_name

STORE = Path("runs/benchmarks/inputs").resolve()
HIPPOCAMPUS, WHITE_MATTER = [48], [45]
SETTINGS = [
    (cases.DEEP[:4] + cases.CORTEX[:96] + WHITE_MATTER, {"wavelet": "coif1"}),
    (HIPPOCAMPUS, {"wavelet": "coif1", "bin_width": 5}),
    (HIPPOCAMPUS, {"wavelet": "coif1", "dimensions": "2.5D"}),
    (HIPPOCAMPUS, {"resample_mm": 1.37}),
    (HIPPOCAMPUS, {"log_sigmas_mm": [1.0]}),
    (HIPPOCAMPUS, {"log_sigmas_mm": [3.0]}),
]


def radiomics(data, folder):
    """Relative differences by feature, the largest over the regions."""
    harness.link(folder, harness.written(cases.written("labelled_head", data=data), STORE))
    tools = {"": "speed.calls:radiomics", "pyradiomics": "peers.pyradiomics:extract"}
    for regions, options in SETTINGS:
        found = []
        for environment, name in tools.items():
            harness.work(harness.job(name, regions=regions, **options), folder, 1, environment)
            found.append(pd.DataFrame(harness.values(folder)))
        gaps = ((found[0] - found[1]).abs() / (found[1].abs() + 1e-9)).max(skipna=False)
        beyond = gaps[~(gaps < 1e-4)]
        print(f"{len(regions)} regions, {options}: {sum(gaps < 1e-4)} of {len(gaps)} agree to 1e-4")
        print(f"The rest: median {beyond.median():.1e}, and at most")
        print(beyond.nlargest(4).to_string(), flush=True)


def ants(data, folder):
    heads = cases.written("heads", data=data, count=20, first=0)
    harness.link(folder, harness.written(heads, STORE))
    for tool, environment, job, end in [
        ("neurojax", "", cases.ours("preprocess"), "_labels"),
        ("ANTs", "ants", harness.job("peers.ants:preprocess", tuned=False), ""),
    ]:
        harness.work(job, folder, 1, environment)
        pairs = [
            (folder / f"out/{scan_name(truth)}{end}.nii.gz", truth)
            for truth in (folder / "inputs/masks").iterdir()
        ]
        dice = [overlaps(*(read_scan(file, labels=True).data for file in pair)) for pair in pairs]
        print(tool, np.round(pd.DataFrame(dice).drop(columns="mask").mean(), 3).to_dict())


if __name__ == "__main__":
    which, data = sys.argv[1:]
    with harness.scratch() as scratch:
        {"radiomics": radiomics, "ants": ants}[which](str(Path(data).resolve()), scratch)
