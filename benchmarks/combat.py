"""ComBat's speed beside neuroCombat's, and what harmonising does to held-out people.

python -m venv benchmarks/.peers/neurocombat
benchmarks/.peers/neurocombat/bin/pip install neuroCombat numpy pandas
python benchmarks/combat.py speed
python benchmarks/combat.py sites FCON1000.csv
python benchmarks/combat.py histogram OASIS1_SLAB/cohort.csv
"""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

PEER = Path(__file__).parent / ".peers/neurocombat/bin/python"
CASES = [(100, 200, "parametric"), (1000, 50_000, "parametric"), (200, 1000, "nonparametric")]
SEEDS = (10, 20, 30)


def simulate(rows, features):
    rng, site = np.random.default_rng(10), np.arange(rows) % 10
    covariates = pd.DataFrame({"site": site, "age": rng.integers(50, 90, rows).astype(float)})
    covariates["sex"] = rng.integers(2, size=rows)
    values = rng.normal(size=(rows, features))
    values *= rng.lognormal(0, 0.2, (10, features))[site]
    values += rng.normal(size=(10, features))[site] + 0.05 * covariates[["age"]].to_numpy()
    return values, covariates


def run(tool, rows, features, prior, out):
    """Time three calls in this process, each tool given the layout that it asks for."""
    values, covariates = simulate(int(rows), int(features))
    if tool == "peer":
        from neuroCombat import neuroCombat

        values, parametric = np.ascontiguousarray(values.T), prior == "parametric"

        def harmonise():
            with contextlib.redirect_stdout(io.StringIO()):
                result = neuroCombat(values, covariates, "site", "sex", "age", True, parametric)
            return result["data"].T
    else:
        from neurojax.features.combat import apply_combat, fit_combat

        site, kept = covariates["site"], covariates[["age", "sex"]].to_numpy()

        def harmonise():
            return apply_combat(fit_combat(values, site, kept, prior=prior), values, site, kept)

    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        sample = harmonise()[:50].copy()
        seconds.append(time.perf_counter() - start)
    np.save(out, sample)
    print(json.dumps(seconds))


def speed():
    for case in CASES:
        seconds, results = {}, {}
        for tool, python in {"ours": sys.executable, "peer": PEER}.items():
            with tempfile.TemporaryDirectory() as folder:
                out = Path(folder) / "result.npy"
                command = [python, __file__, "run", tool, *map(str, case), out]
                first, *later = json.loads(subprocess.check_output(command))
                seconds[tool], results[tool] = np.array([first, min(later)]), np.load(out)
        print(
            case,
            "cold and warm seconds:",
            *(f"{tool} {each.round(4)}" for tool, each in seconds.items()),
            f"ratio {(seconds['peer'] / seconds['ours']).round(1)}",
            f"largest difference {np.abs(results['ours'] - results['peer']).max():.1e}",
        )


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
    {"speed": speed, "run": run, "sites": sites, "histogram": histogram}[sys.argv[1]](*sys.argv[2:])
