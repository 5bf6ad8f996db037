"""How long the simulated cohort takes to write, and how hard it is for linear models.

python benchmarks/accuracy/simulation.py [--disease=parkinson] [--seeds 10 20 30]
"""

import argparse
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from neurojax.cohort.simulate import load_truth, simulate_cohort


def smoothed_voxels(paths):
    scans = (nib.load(path).get_fdata(dtype=np.float32) for path in paths)
    voxels = np.stack([gaussian_filter(s / s[s > 0].mean(), 1.0)[::2, ::2, ::2] for s in scans])
    return voxels.reshape(len(voxels), -1).astype(float)


def held_out(inputs, target, people):
    ridge = RidgeCV(np.logspace(-1, 3, 9))
    return cross_val_predict(ridge, inputs, target, groups=people, cv=GroupKFold(5))


def person_auc(inputs, rows, patient):
    known = rows["label"].notna().to_numpy()
    people, patient = rows["subject"][known], patient[known].astype(float)
    scores = {"patient": patient, "score": held_out(inputs[known], patient, people)}
    means = pd.DataFrame(scores).groupby(people.to_numpy()).mean()
    return roc_auc_score(means["patient"], means["score"])


def measure(folder, disease, seed):
    start = time.perf_counter()
    table = simulate_cohort(folder, disease=disease, seed=seed)
    seconds = time.perf_counter() - start
    rows, truth = pd.read_csv(table), load_truth(folder)
    t1 = smoothed_voxels(folder / name for name in rows["image"])
    voxels = smoothed_voxels(folder / name for name in rows["pet"]) if "pet" in rows else t1
    demographics = pd.get_dummies(rows[["age", "sex", "site"]]).to_numpy(float)
    region = truth["atrophy_map"][::2, ::2, ::2].ravel() > 0.05
    return {
        "scans": len(rows),
        "seconds": seconds,
        "AUC demographics": person_auc(demographics, rows, truth["patient"]),
        "AUC voxels": person_auc(voxels, rows, truth["patient"]),
        "AUC true region": person_auc(voxels[:, region], rows, truth["patient"]),
        "age R2": r2_score(rows["age"], held_out(t1, rows["age"], rows["subject"])),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--disease", default="alzheimer")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 20, 30])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = {s: measure(Path(scratch) / str(s), args.disease, s) for s in args.seeds}
    table = pd.DataFrame(results).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())
