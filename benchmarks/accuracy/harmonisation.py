"""What harmonising does to held-out people.

python benchmarks/accuracy/harmonisation.py sites FCON1000.csv
python benchmarks/accuracy/harmonisation.py histogram OASIS1_SLAB/cohort.csv
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

SEEDS = (10, 20, 30)


def sites(path):
    """Predict site and age for held-out people, at the 16 largest sites."""
    from sklearn.linear_model import RidgeClassifier, RidgeCV
    from sklearn.metrics import balanced_accuracy_score
    from sklearn.model_selection import StratifiedKFold
    from sklearn.preprocessing import StandardScaler

    from neurojax.features.combat import apply_combat, fit_combat

    table = pd.read_csv(path)
    table = table[table["site"].isin(table["site"].value_counts().index[:16])]
    values = table.drop(columns=["sub_id", "age", "sex", "site"]).to_numpy(float)
    site, age = table["site"].to_numpy(str), table["age"].to_numpy()
    kept = table[["age", "sex"]].to_numpy(float)
    ways = {"none": None, "no covariates": (0, 0), "age in fit": (1, 0), "age in both": (1, 1)}
    for name, way in ways.items():
        scores = []
        for seed in SEEDS:
            called, guessed = site.copy(), age.copy()
            folds = StratifiedKFold(5, shuffle=True, random_state=seed)
            for train, test in folds.split(values, site):
                x = values
                if way:
                    model = fit_combat(values[train], site[train], kept[train] if way[0] else None)
                    x = apply_combat(model, values, site, kept if way[1] else None)
                x = StandardScaler().fit(x[train]).transform(x)
                probe = RidgeClassifier(10, class_weight="balanced").fit(x[train], site[train])
                called[test] = probe.predict(x[test])
                guessed[test] = RidgeCV([10, 100, 1000]).fit(x[train], age[train]).predict(x[test])
            scores.append([balanced_accuracy_score(site, called), np.abs(guessed - age).mean()])
        print(f"{name}: site balanced accuracy, age MAE {np.mean(scores, axis=0).round(2)}")


def histogram(path):
    """The AUC of ridge regression on the voxels, with and without matching."""
    import nibabel as nib
    from sklearn.linear_model import RidgeCV
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedKFold

    from neurojax.features.histogram import fit_histogram, match_histogram

    table = pd.read_csv(path).dropna(subset="label").drop_duplicates("subject")
    scans = [nib.load(Path(path).parent / name).get_fdata(dtype="f4") for name in table["image"]]
    scans, ill = np.stack(scans)[:, ::2, ::2, ::2, None], (table["label"] == "AD").to_numpy()
    for name in ("as they are", "matched"):
        areas = []
        for seed in SEEDS:
            guessed = np.zeros(len(ill))
            for train, test in StratifiedKFold(5, shuffle=True, random_state=seed).split(ill, ill):
                x = scans
                if name == "matched":
                    reference = fit_histogram([scans[train]])
                    x = np.stack([match_histogram(reference, scan) for scan in scans])
                x = x.reshape(len(x), -1) / np.mean(x[train], dtype=float)
                ridge = RidgeCV(np.logspace(2, 6, 9)).fit(x[train], ill[train])
                guessed[test] = ridge.predict(x[test])
            areas.append(roc_auc_score(ill, guessed))
        print(f"{name}: AUC {np.mean(areas):.3f}")


if __name__ == "__main__":
    {"sites": sites, "histogram": histogram}[sys.argv[1]](*sys.argv[2:])
