"""Held-out SHAP values of the radiomics classifier: by feature, by structure and by fold."""

from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.evaluation.attributions import linear_shap, rank_agreement, stability
from neurojax.evaluation.summaries import listed
from neurojax.features.regions import region_name
from neurojax.io.tables import write_table
from neurojax.methods.parts import regional, regional_explain
from neurojax.records import Model, Section

INPUT = ["structure", "side", "feature"]
SHAP = "Mean |SHAP| (log-odds)"
SHOWN, TOP = 30, 10


def examine(model: Model, held_out: Cohort) -> pd.DataFrame:
    """A line for each row, class and input that some member uses.

    A row's values add up to the members' mean log-odds of that class against the control class,
    less their mean over the training people.
    """
    members, lines = model["members"], []
    for member in members:
        inputs = regional.standardised(
            member["inputs"], regional.measures(member["inputs"], held_out)
        )
        inputs = inputs.iloc[:, member["chosen"]]
        values = linear_shap(member["linear"][:-1], inputs.to_numpy(), member["background"])
        row, column, target = np.indices(values.shape).reshape(3, -1)
        names = inputs.columns.to_frame(index=False)[INPUT].iloc[column]
        own = {"place": row, "class": np.array(held_out.classes)[target + 1]}
        lines.append(
            names.assign(**own, shap=values.ravel() / len(members), z=inputs.values[row, column])
        )
    groups = pd.concat(lines).groupby(["place", "class", *INPUT], as_index=False)
    table = groups.agg({"shap": "sum", "z": "mean"})
    people = held_out.rows[["subject", "visit", "label"]].iloc[table["place"]]
    return pd.concat([people.reset_index(drop=True), table], axis=1)


def importance_by_fold(values: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Mean absolute SHAP value over people, for each group of inputs (rows) in each fold."""
    sums = values.groupby([*by, "fold", "subject", "place", "class"])["shap"].sum().abs()
    people = sums.groupby([*by, "fold", "subject"]).mean()
    table = people.groupby([*by, "fold"]).mean().unstack("fold", fill_value=0.0)
    return table.loc[table.mean(axis=1).sort_values(ascending=False).index]


def conclude(
    tables: dict[str, pd.DataFrame],
    cohort: Cohort,
    config: ConfigDict,
    workdir: Path,
    values: pd.DataFrame,
) -> tuple[list[str], list[Section]]:
    write_table(workdir / "shap.csv", values.drop(columns="place"))
    if "repeat" in values:
        values = values.assign(fold=values.groupby(["repeat", "fold"]).ngroup())
    features, structures = (importance_by_fold(values, by) for by in (INPUT, ["structure"]))
    ranked = _ranked(features, values, cohort.classes)
    write_table(workdir / "importance.csv", ranked)
    means, folds = structures.mean(axis=1), features.shape[1]
    agreement = rank_agreement(features)
    sentences = [f"By held-out SHAP values it relies most on {listed(list(means.index[:3]))}."]
    if np.isfinite(agreement):
        steady = int((ranked.head(TOP)[f"Folds in top {TOP}"] > folds / 2).sum())
        sentences.append(
            f"Of its {len(ranked.head(TOP))} leading features, {steady} are in the top {TOP} of "
            f"most folds (two folds' ranks correlate at {agreement:.2f})."
        )
    bars = pd.DataFrame(
        {SHAP: means, "low": structures.min(axis=1), "high": structures.max(axis=1)}
    )
    sections = [
        Section(
            "shap_structures",
            "Which structures matter",
            "The size of each structure's summed SHAP values in held-out people, with its range "
            "over the folds. It shows what the model uses, which need not be what causes disease.",
            "bars",
            bars.rename_axis("Structure").reset_index(),
            options={"x": "Structure", "y": SHAP, "low": "low", "high": "high"},
        ),
        Section(
            "shap_features",
            "Which features matter",
            f"The first of importance.csv, over {folds} folds; shap.csv has every person's values. "
            "Features that correlate stand in for one another, so trust a structure's rank more "
            "than a feature's. Folds share most training people, so a new cohort would agree less.",
            "table",
            ranked.head(SHOWN).replace({"Feature": "_"}, " ", regex=True),
        ),
        _heatmap(values),
    ]
    if cohort.images:
        where = (config.regions.names, config.regions.source)
        sections += regional_explain.map_sections(SHAP, means.to_dict(), *where)
    predictions = next(iter(tables.values()))
    return sentences, [*sections, *regional_explain.norm_sections(predictions, cohort.classes)]


def _ranked(features: pd.DataFrame, values: pd.DataFrame, classes: tuple[str, ...]) -> pd.DataFrame:
    last = values[values["class"] == classes[-1]]
    slope = (last["shap"] * last["z"]).groupby([last[name] for name in INPUT]).sum()
    counts = stability(features, TOP)
    table = {
        "Rank": np.arange(len(features)) + 1,
        "Region": [region_name(structure, side) for structure, side, _ in features.index],
        "Feature": features.index.get_level_values("feature").str.removeprefix("original_"),
        SHAP: features.mean(axis=1),
        f"Towards {classes[-1]}": np.where(slope[features.index] > 0, "higher", "lower"),
        "Folds used": counts["used"],
        f"Folds in top {TOP}": counts["top"],
    }
    return pd.DataFrame(table).reset_index(drop=True)


def _heatmap(values: pd.DataFrame) -> Section:
    family = values["feature"].str.extract(r"^[^_]+_([a-z]+)(?:2D|-d\d+)?_[A-Z\d]")[0]
    others = values["feature"].replace({"": "table"}).str.replace("ml", "volume")
    table = importance_by_fold(values.assign(family=family.fillna(others)), ["structure", "family"])
    table = (
        table.mean(axis=1).round(3).rename(SHAP).rename_axis(["Structure", "Family"]).reset_index()
    )
    options = {"x": "Family", "y": "Structure", "value": SHAP}
    text = "An empty cell was never selected."
    return Section("shap_families", "Features by structure", text, "heatmap", table, {}, options)


def sheet(model: Model, row: Cohort, prediction: pd.Series) -> list[Section]:
    values = examine(model, row).groupby(["structure", "class"], as_index=False)["shap"].sum()
    names = {"structure": "Structure", "class": "Class", "shap": "SHAP value (log-odds)"}
    table = values.sort_values("shap", key=np.abs, ascending=False).rename(columns=names)
    text = f"A positive value speaks for the class, and a negative one for {row.classes[0]}."
    options = {"x": "Structure", "y": names["shap"], "colour": "Class"}
    return [
        Section("shap", "What this prediction rests on", text, "bars", table, {}, options),
        *regional_explain.measure_sections(model["members"][0]["inputs"], row, prediction),
    ]
