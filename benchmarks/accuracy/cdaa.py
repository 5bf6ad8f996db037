"""CDAA's published accuracy: each study on seeds 10, 20 and 30, through the command line.

    python benchmarks/accuracy/cdaa.py DATA OUT [STUDY ...]

DATA holds oasis1_slab/ and fcon1000/. Studies that have finished in OUT are not run again.
"""

import json
import sys
from pathlib import Path

import pandas as pd

from neurojax.cli import main
from neurojax.io.sections import load_sections

SEEDS = (10, 20, 30)
METRICS = ("auc", "balanced_accuracy", "age_mae", "coverage")


def studies(data):
    oasis = [f"data.table={data}/oasis1_slab/cohort.csv", "data.aligned=True"]
    sites = [
        f"data.table={data}/fcon1000/confounded_train.csv",
        f"data.external={data}/fcon1000/confounded_test.csv",
        "data.features=m_*",
        "split.folds=2",  # only the final model meets the external cohort
    ]
    return {
        "oasis": ("cdaa", oasis),
        "shuffled": ("cdaa", [*oasis, "evidence.shuffle_labels=True", "baselines="]),
        "simulated": ("cdaa", []),
        "sites": ("cdaa", sites),
        "sites_no_alignment": ("cdaa:no_alignment", [*sites, "baselines="]),
        "sites_reweighting_only": (
            "cdaa:no_alignment",
            [*sites, "baselines=", "loss.reweighting=1"],
        ),
        "sites_no_reweighting": ("cdaa", [*sites, "baselines=", "loss.reweighting=0"]),
    }


def figures(workdir):
    file = next(workdir.glob("external_metrics.json"), workdir / "metrics.json")
    found = {
        f"{method} {metric}": metrics[metric]["value"]
        for method, metrics in json.loads(file.read_text()).items()
        for metric in METRICS
        if metric in metrics
    }
    for section in load_sections(workdir / "sections"):
        if section.name in ("probes", "recovery"):
            cells = section.table.set_index(section.table.columns[0]).stack()
            found |= {": ".join(key): value for key, value in cells.items()}
    return found


if __name__ == "__main__":
    data, out, *chosen = sys.argv[1:]
    for name in chosen or studies(data):
        config, changes = studies(data)[name]
        workdirs = {seed: Path(out) / f"{name}-{seed}" for seed in SEEDS}
        for seed, workdir in workdirs.items():
            flags = [f"--config.{change}" for change in (*changes, f"seed={seed}")]
            if main([f"--config={config}", f"--workdir={workdir}", *flags]):
                raise SystemExit(f"{workdir} failed")
        table = pd.DataFrame({seed: figures(workdir) for seed, workdir in workdirs.items()})
        print(f"\n{name}\n{table.assign(mean=table.mean(axis=1)).round(3).to_string()}", flush=True)
