"""Overlap of the pipeline's masks and labels with DLMUSE's automatic labels on 91 IXI heads.

python benchmarks/accuracy/preprocessing.py DATA    DATA holds ixi_heads/cohort.csv
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

HIPPOCAMPUS, VENTRICLES = (47, 48), (51, 52)
REGIONS = {
    "hippocampus": HIPPOCAMPUS,
    "ventricles": VENTRICLES,
    "amygdala": (31, 32),
    "caudate": (36, 37),
    "putamen": (57, 58),
    "thalamus": (59, 60),
    "cortex": range(100, 208),
}
DEVELOPMENT = ("IXI012", "IXI079", "IXI165", "IXI216", "IXI284", "IXI383", "IXI448", "IXI526")


def dice(found, true):
    return 2 * np.sum(found & true) / (found.sum() + true.sum())


def overlaps(found, true, regions=("hippocampus", "ventricles")):
    """Dice of the mask, and of regions with their sides pooled."""
    pairs = {name: [np.isin(each, REGIONS[name]) for each in (found, true)] for name in regions}
    return {"mask": dice(found > 0, true > 0)} | {name: dice(*pairs[name]) for name in regions}


def main(data):
    from neurojax.imaging.native import native_labels
    from neurojax.imaging.store import registered
    from neurojax.io.parallel import on_all_cores
    from neurojax.io.scans import read_scan

    folder = Path(data) / "ixi_heads"
    cohort = pd.read_csv(folder / "cohort.csv")

    def score(person):
        result = registered(folder / person.image)
        found = native_labels(result).data
        true = read_scan(folder / person.segmentation, labels=True).data
        sizes = {
            f"{name} {source}": np.isin(labels, REGIONS[name]).sum()
            for name in ("hippocampus", "ventricles")
            for source, labels in (("found", found), ("true", true))
        }
        return overlaps(found, true, REGIONS) | result.scores | sizes

    table = pd.DataFrame(on_all_cores(score, list(cohort.itertuples()), "Scoring"))
    unseen = ~cohort.subject.str.startswith(DEVELOPMENT)
    groups = {"All": unseen | True, "Not used in development": unseen, "Aged 65+": cohort.age >= 65}
    for title, chosen in groups.items():
        part = table[chosen]
        print(f"\n{title}: {len(part)} heads\n{part.agg(['mean', 'min', 'max']).T.round(3)}")
        for name in ("hippocampus", "ventricles"):
            found, true = part[f"{name} found"], part[f"{name} true"]
            print(f"{name} volume: ratio {(found / true).mean():.3f}, r {found.corr(true):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
