"""The forecasting tables of docs/forecasting.md: baselines and horizons on PAQUID, three seeds.

    python benchmarks/accuracy/forecasting.py TABLE [--out=runs/forecast_accuracy]

Each study is an ordinary run of the command line, and finished ones are not run again.
"""

import argparse
import contextlib
import io
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cli import main as launch
from neurojax.cohort.read import read_cohort
from neurojax.io.models import load_model
from neurojax.study.fitting import answer
from neurojax.tasks import forecast
from neurojax.tasks.forecast_visits import Timeline
from neurojax.tasks.task import Targets

FEATURES = "MMSE,BVRT,IST,HIER,CESD,CEP"
SHOWN = ["auc_at_risk", "brier_at_risk", "mae_MMSE", "coverage_MMSE", "auc_risk_3y", "auc_risk_5y"]


def study(seed, options):
    workdir = options.out / f"snp-{seed}"
    flags = ["--config=snp", f"--workdir={workdir}", f"--config.seed={seed}"]
    flags += [f"--config.data.table={options.table}", f"--config.data.features={FEATURES}"]
    with contextlib.redirect_stdout(io.StringIO()):
        assert launch(flags) == 0
    return workdir


def folds_of(workdir, cohort):
    folds = pd.read_csv(workdir / "splits.csv", dtype={"subject": str}).set_index("subject")["fold"]
    for k in folds.unique():
        held_out = cohort.take((cohort.rows["subject"].map(folds) == k).to_numpy())
        yield load_model(workdir / f"folds/{k}/model"), held_out


def far_ahead(workdir, cohort):
    """Every held-out visit forecast from every earlier one, by the years between them."""
    tables = []
    for model, held_out in folds_of(workdir, cohort):
        line = Timeline.of(held_out)
        last, then = np.nonzero(
            (line.first[:, None] == line.first) & (line.time[:, None] < line.time)
        )
        table = answer(model, line.blocks(last, line.time[then]))[0]
        mmse, free = line.cohort.measures["MMSE"].to_numpy(), line.state(last) == 0
        covered = (table["MMSE_lower"] <= mmse[then]) & (mmse[then] <= table["MMSE_upper"])
        columns = {
            "years": pd.cut(line.time[then] - line.time[last], [0, 4, 6, 10, 21]),
            "error": (table["MMSE_predicted"] - mmse[then]).abs(),
            "carried": np.abs(mmse[last] - mmse[then]),
            "coverage": covered.astype(float).mask(np.isnan(mmse[then])),
            "forecast dementia": table["p_dementia"].where(free),
            "observed": np.where(free, line.cohort.labels[then], np.nan),
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)


def compared(files, cohort):
    """Means over the seeds, and the first model's paired differences from each of the others."""
    tables = {
        name: pd.concat(
            pd.read_csv(path, dtype={"subject": str}).assign(repeat=n)
            for n, path in enumerate(paths)
        )
        for name, paths in files.items()
    }
    metrics = forecast.evaluate(tables, cohort, Targets(), 0).metrics
    ours = next(iter(metrics.values()))
    print({k: round(v["value"], 3) for k, v in ours.items() if k.startswith("coverage")})
    return pd.DataFrame(
        {
            name: {key: own.get(key, {}).get("value") for key in SHOWN}
            | {f"p_{key}": ours.get(f"{key}_minus_{name}", {}).get("p") for key in SHOWN[0:3:2]}
            for name, own in metrics.items()
        }
    ).T.astype(float)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--out", type=Path, default=Path("runs/forecast_accuracy"))
    parser.add_argument("--seeds", default="10,20,30")
    options = parser.parse_args()
    seeds = options.seeds.split(",")
    cohort = read_cohort(options.table, features=FEATURES)

    runs = [study(seed, options) for seed in seeds]
    files = {"snp": [run / "predictions.csv" for run in runs]}
    for file in sorted((runs[0] / "baselines").glob("*.csv")):
        files[file.stem] = [run / "baselines" / file.name for run in runs]
    print(compared(files, cohort).round(4).to_string())
    far = pd.concat(far_ahead(run, cohort) for run in runs)
    print(far.groupby("years").mean().round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
