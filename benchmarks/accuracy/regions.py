"""Measured hippocampal volume against planted atrophy, in simulated heads of one size.

python benchmarks/accuracy/regions.py [DETECTOR_WORKDIR]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cohort import phantom
from neurojax.features.regions_anatomy import locate
from neurojax.features.regions_measures import Files, Recipe, measure
from neurojax.io.scans import write_scan
from neurojax.methods import detector
from neurojax.methods.baselines import label_prior
from neurojax.methods.parts.regional_scans import recipe_of, saved_detector
from neurojax.training.process import tune_process

ATROPHY = (0.0, 0.5, 1.0, 2.0)  # 1 is a typical simulated patient


def measured(path: str, model: dict | None) -> dict[str, float]:
    aligned, raw = (measure(Files(path), Recipe("hippocampus,precuneus", r)) for r in (False, True))
    row = {
        "hippocampi, aligned": aligned.volume_ml[:2].sum(),
        "hippocampi, registered": raw.volume_ml[:2].sum(),
        "precuneus, registered": raw.volume_ml[2:].sum(),
        "head, registered": float(raw.head_ml),
    }
    if model:
        found = label_prior.find(model, locate(path, True), detector.classifier(model))
        own = [region.structure == "hippocampus" for region in found.regions]
        row["hippocampi, detector's whole voxels"] = found.volumes_ml[own].sum()
        how = {"regions": "hippocampus", "register": True, "detector": model}
        recipe = recipe_of(how | {"texture": {"resample_mm": 2.0, "bins": 32}})
        row["hippocampi, detector"] = measure(Files(path), recipe).volume_ml.sum()
    return row


def main() -> None:
    tune_process()
    model = saved_detector(sys.argv[1]) if sys.argv[1:] else None
    grid, rows = phantom.brain_grid(2.0), {}
    with tempfile.TemporaryDirectory() as folder:
        for atrophy in ATROPHY:
            brain, rng = phantom.Brain(10, atrophy=atrophy), np.random.default_rng(10)
            path = Path(folder, f"{atrophy}.nii")
            write_scan(path, phantom.render_t1(brain, phantom.Scanner(), grid, rng), grid.affine)
            rows[atrophy] = measured(str(path), model)
    print("Volumes in ml, by planted atrophy\n", pd.DataFrame(rows).round(2))


if __name__ == "__main__":
    main()
