"""A comparison of studies as HTML, CSV and LaTeX."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.io.files import atomic
from neurojax.io.tables import write_table
from neurojax.records import Section
from neurojax.report.page import write_page

LEVEL = 0.05
UNBROKEN = "\N{NO-BREAK SPACE}"
TITLES = {
    "auc": "AUC",
    "patient_auc": "AUC of any disease",
    "balanced_accuracy": "Balanced accuracy",
    "brier": "Brier score",
    "age_mae": "Age error",
    "auc_at_risk": "AUC of conversion",
    "brier_at_risk": "Brier score",
    "mauc": "mAUC",
    "map": "mAP",
    "f1": "F1",
    "dice": "Dice",
    "age_in_disease_code": "Age R² in the disease code",
    "site_in_disease_code": "Site R² in the disease code",
}
OF_A_SCORE = {"mae": "{} error", "external": "{}, external"}
LOWER_WINS = re.compile(r"(external_)?(brier|age_mae|mae_)")
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "²": "$^2$", "[": "{[}", "*": "{*}"}
LATEX[UNBROKEN] = "~"
METHOD = (
    "Cells are the mean ± SD over seeds. Each p is from a paired bootstrap over people, against "
    "the first row and on the same folds, with Holm's adjustment over the rows. It allows for "
    "the spread between seeds. Seeds reuse the same people, so the SD is not an interval."
)


def write_comparison(
    stem: Path, table: pd.DataFrame, changes: Mapping[str, str], caveats: Sequence[str]
) -> Path:
    """Write `stem` with .csv, .tex and .html, from the table that `compare` gives."""
    write_table(stem.with_name(f"{stem.name}.csv"), table)
    with atomic(stem.with_name(f"{stem.name}.tex")) as scratch:
        scratch.write_text(latex(summary(table), caveats), "utf-8")
    page = stem.with_name(f"{stem.name}.html")
    write_page(page, "Comparison of studies", _sections(table, changes, caveats))
    return page


def title(metric: str) -> str:
    kind, _, rest = metric.partition("_")
    if metric in TITLES or kind not in OF_A_SCORE:
        return TITLES.get(metric, metric)
    return OF_A_SCORE[kind].format(title(rest) if kind == "external" else rest)


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """A row a study, and for each metric `mean ± SD (p)`."""

    def cell(row: pd.Series) -> str:
        spread = "" if np.isnan(row["sd"]) else f" ± {row['sd']:.3f}"
        p = row["p_holm"]
        test = "" if np.isnan(p) else "(p < 0.001)" if p < 0.001 else f"(p = {p:.3f})"
        return f"{row['mean']:z.3f}{spread} {test.replace(' ', UNBROKEN)}".strip()

    cells = table.assign(cell=table.apply(cell, axis=1))
    wide = cells.pivot(index="study", columns="metric", values="cell")
    wide = wide.loc[table["study"].unique(), table["metric"].unique()].fillna("")
    return wide.rename(columns=title).rename_axis(index="Study", columns=None).reset_index()


def verdict(table: pd.DataFrame) -> str:
    """Which studies differ from the first by more than chance could explain."""
    first, seeds = table["study"].iloc[0], table["seeds"].iloc[0]
    said = [f"The reference is {first}, with {seeds} seed{'s' * int(seeds > 1)}."]
    for metric, rows in table[table["p_holm"] < LEVEL].groupby("metric", sort=False):
        wins = (rows["difference"] < 0) == bool(LOWER_WINS.match(str(metric)))
        for word, names in {"better": rows["study"][wins], "worse": rows["study"][~wins]}.items():
            if len(names):
                said.append(f"{title(str(metric))} is {word} with {', '.join(names)}.")
    if table["p_holm"].notna().any():
        said.append(f"No {'other ' * (len(said) > 1)}tested difference is beyond chance.")
    return " ".join(said)


def latex(cells: pd.DataFrame, caveats: Sequence[str]) -> str:
    """A table for the packages booktabs and graphicx."""

    def line(row: Sequence[str]) -> str:
        return " & ".join(map(_escaped, row)) + r" \\"

    return "\n".join(
        [
            r"\begin{table}",
            rf"\caption{{{_escaped(' '.join([METHOD, *caveats]))}}}",
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{{'l' * cells.shape[1]}}}",
            r"\toprule",
            line(list(cells)),
            r"\midrule",
            *map(line, cells.to_numpy()),
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table}\n",
        ]
    )


def _escaped(text: str) -> str:
    return "".join(f"\\{each}" if each in "&%$#_{}" else LATEX.get(each, each) for each in text)


def _sections(
    table: pd.DataFrame, changes: Mapping[str, str], caveats: Sequence[str]
) -> list[Section]:
    tested = table.dropna(subset="low").assign(metric=lambda rows: rows["metric"].map(title))
    tested = tested.rename(columns={"study": "Study", "difference": "Difference"})
    options = {"x": "Study", "y": "Difference", "low": "low", "high": "high", "panel": "metric"}
    settings = pd.DataFrame(changes.items(), columns=["Study", "Differs from the first in"])
    return [
        Section("verdict", "Verdict", f"{verdict(table)}\n\n{' '.join(caveats)}"),
        Section("summary", "Results", METHOD, "table", summary(table)),
        Section(
            "differences",
            "Differences from the first study",
            "With 95% intervals over people, which are not adjusted for the number of rows.",
            "bars",
            tested,
            options=options | {"reference": 0},
        ),
        Section("settings", "Settings", kind="table", table=settings),
    ]
