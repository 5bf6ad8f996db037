"""`predict`: a saved model's answers for new scans or a table."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.commands.inputs import check_table_options, expand_scans, output_names
from neurojax.errors import InputError
from neurojax.io.tables import write_table
from neurojax.report import write_page
from neurojax.study.codes import with_codes
from neurojax.study.fitting import beside
from neurojax.study.inputs import prepared
from neurojax.study.plugins import listed
from neurojax.study.saved import TABLES, Predictor, names_of
from neurojax.study.sheet import write_sheet

MOST_SHEETS = 50  # each takes a second or so to draw


def predict(
    model: Path,
    inputs: Sequence[str],
    out: Path,
    horizon: float | None = None,
    site: str = "",
    images: str = "",
    join: str = "",
    columns: str = "",
) -> int:
    saved = Predictor.load(model)
    _check_out(out, inputs)
    names = dict(pair.partition("=")[::2] for pair in listed(columns))
    options = images, join, names
    is_table = [Path(one).suffix.lower() in TABLES for one in inputs]
    check_table_options(names, site if any(is_table) else "")
    if any(is_table) and len(inputs) > 1:
        raise InputError("Give either scans or one table.")
    if hasattr(saved.task, "ask"):
        table = _forecast(
            saved, saved.read_table(inputs[0], *options), horizon, out.with_suffix("")
        )
    elif horizon is not None:
        raise InputError("This model does not forecast. Leave --horizon out.")
    elif any(is_table):
        cohort = saved.read_table(inputs[0], *options)
        _say_left_out(cohort)
        table = beside(names_of(cohort), saved.predict(cohort))
        if "details" in table:
            _write_outputs(saved, table.assign(input=cohort.rows["image"]), out.with_suffix(""))
    else:
        table = _score_scans(saved, expand_scans(inputs), site, out.with_suffix(""))
    write_table(out, table.drop(columns="details", errors="ignore"))
    flagged = table[table["qc"] != "ok"]
    for name, qc in zip(flagged.iloc[:20, 0], flagged["qc"], strict=False):
        print(f"{name}: {qc}", file=sys.stderr)
    print(f"Wrote {len(table):,} rows, {len(flagged):,} of them flagged in `qc`, to {out}")
    return 0 if _scored(table).any() else 2


def _check_out(out: Path, inputs: Sequence[str]) -> None:
    """Only what `predict` itself wrote may be replaced."""
    if out.suffix.lower() != ".csv" or any(out.resolve() == Path(one).resolve() for one in inputs):
        raise InputError(f"--out is {out}. Name a .csv file that is not an input.")
    if out.is_file() and out.stat().st_size:
        with out.open(encoding="utf-8-sig", errors="replace") as file:
            header = file.readline().strip().replace('"', "").split(",")
        if header[-1] != "qc" or "label" in header or "region" in header:
            raise InputError(
                f"{out}: It holds something else than predictions. Name another --out."
            )


def _scored(table: pd.DataFrame) -> np.ndarray:
    return table.iloc[:, 1:].select_dtypes("number").notna().any(axis=1).to_numpy()


def _say_left_out(cohort: Cohort) -> None:
    for problem in cohort.problems:
        if problem.severity == "excluded":
            print(f"Left out: {problem}", file=sys.stderr)
        elif problem.column == "genotype":
            print(f"Note: {problem}", file=sys.stderr)


def _score_scans(saved: Predictor, paths: list[Path], site: str, folder: Path) -> pd.DataFrame:
    cohort = saved.read_scans(paths, site)
    table = beside(pd.DataFrame({"input": list(map(str, paths))}), saved.predict(cohort))
    if "details" in table:
        _write_outputs(saved, table, folder)
    if (scans := saved.model["inputs"]["scans"]) and "set" in table and not scans.get("optional"):
        names, scored = output_names(paths), np.flatnonzero(_scored(table))
        for place in scored[:MOST_SHEETS]:
            row = cohort.take(np.arange(len(cohort)) == place)
            write_sheet(saved, row, table.iloc[place], folder / names[paths[place]])
        print(f"Sheets for {min(len(scored), MOST_SHEETS)} of {len(paths)} scans are in {folder}/")
    return table


def _write_outputs(saved: Predictor, table: pd.DataFrame, folder: Path) -> None:
    table = table[table["details"].notna()]
    names = output_names(list(dict.fromkeys(map(Path, table["input"]))))
    pictures = saved.task.write_outputs(table, names, folder)
    write_page(folder / "detections.html", "Detections", pictures)
    print(f"Label maps and boxes for {len(table)} scans are in {folder}/")


def _forecast(
    saved: Predictor, cohort: Cohort, horizon: float | None, folder: Path
) -> pd.DataFrame:
    cohort = with_codes(saved.model["encoder"], saved.ready(prepared(cohort, saved.task)))
    _say_left_out(cohort)
    table = saved.forecast(cohort, horizon)
    charts = saved.task.deliver(saved.answer, cohort, table, folder)
    write_page(folder / "forecasts.html", "Forecasts", charts)
    return table
