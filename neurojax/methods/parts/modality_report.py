"""A fusion's part of the report: each modality's gain, patterns of missingness, and attention."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import modality
from neurojax.evaluation.bootstrap import Bootstrap, Estimate
from neurojax.evaluation.metrics import mauc
from neurojax.evaluation.paired import LEVEL, compare, paired_bootstrap
from neurojax.evaluation.summaries import cell, first_repeat, listed, p_value
from neurojax.methods.cdaa_explain import loss_curves
from neurojax.methods.parts.encoders import Encoded, encode
from neurojax.records import Model, Predictions, Run, Section
from neurojax.tasks.classify import decide

MOST_PATTERNS = 16
FEWEST_OF_A_CLASS = 5
Tables = Mapping[str, pd.DataFrame]


def explain(model: Model, train: Cohort, held_out: Cohort, run: Run) -> list[Section]:
    return [loss_curves(model)]


def examine(
    answer: Callable[[Model, Encoded], Predictions], model: Model, held_out: Cohort
) -> pd.DataFrame:
    """Whether each row has each modality, and the fold's probabilities with that one hidden."""
    table, members = held_out.rows[["subject", "visit"]].copy(), model["members"]
    names = np.array(members[0]["wide"]["names"])
    encoded = [encode(member["wide"], held_out) for member in members]
    columns = [f"p_{name}" for name in held_out.classes]
    for name in names:
        each = map(answer, members, (own.keeping(names != name) for own in encoded), strict=True)
        raw = pd.DataFrame(np.mean([one.probabilities for one in each], axis=0), columns=columns)
        table[f"has {name}"] = modality(held_out, name)[0]
        table = table.join(decide(model["rule"], raw)[columns].add_prefix(f"no {name} "))
    return table


def conclude(
    tables: Tables, cohort: Cohort, config: ConfigDict, workdir: Path, examined: pd.DataFrame
) -> tuple[list[str], list[Section]]:
    """The tables and `examined` list the same rows in the same order."""
    tables = {name: first_repeat(table) for name, table in tables.items()}
    examined, own = first_repeat(examined), next(iter(tables.values()))
    has = examined.filter(regex="^has ").rename(columns=lambda name: name.removeprefix("has "))
    bootstrap = Bootstrap(own["subject"], config.evidence.resamples, config.seed)
    labels = pd.Index(cohort.classes).get_indexer(own["label"])

    def auc(table: pd.DataFrame, among: pd.Series, prefix: str = "") -> Estimate | None:
        """Over people, or None if two classes do not have enough of them."""
        chances = table[[f"{prefix}p_{name}" for name in cohort.classes]]
        keys = pd.MultiIndex.from_arrays([own["subject"], labels])
        cases = (
            chances.set_axis(keys)[among.to_numpy() & (labels >= 0)].groupby(level=[0, 1]).mean()
        )
        people, truth = (cases.index.get_level_values(level).to_numpy() for level in (0, 1))
        if np.sum(np.bincount(truth.astype(int)) >= FEWEST_OF_A_CLASS) < 2:
            return None
        return bootstrap.estimate(mauc(truth, cases.to_numpy()), bootstrap.index(people))

    sentences, gains = _gains(tables, examined, has, auc)
    pattern = _patterns(has)
    rates = _pattern_rates(own, pattern, cohort.classes)
    telling = auc(rates, pattern.notna()) if pattern.nunique() > 1 else None
    if telling and telling.interval()[0] > 0.55:
        sentences.append(
            f"Which modalities a person has predicts the label by itself (AUC "
            f"{cell(telling.summary())}), so rely on the results within each pattern."
        )
    return sentences, [*gains, _by_pattern(tables, pattern, cohort, auc), *_attention(own, cohort)]


def _shown(estimate: Estimate | None) -> str:
    return cell(estimate.summary()) if estimate else "too few"


def _gains(
    tables: Tables, examined: pd.DataFrame, has: pd.DataFrame, auc: Callable
) -> tuple[list[str], list[Section]]:
    own, rows, differences = next(iter(tables.values())), [], {}
    for name, among in has.items():
        whole, hidden = auc(own, among), auc(examined, among, f"no {name} ")
        alone = tables.get(f"{name}_alone")
        people = own.loc[among & (own["label"] != ""), "subject"].nunique()
        single = "not run" if alone is None else _shown(auc(alone, among))
        rows.append([name, people, single, _shown(whole), _shown(hidden)])
        if whole and hidden:
            differences[str(name)] = paired_bootstrap(whole, hidden)
    gains = compare(differences)
    table = pd.DataFrame(rows, columns=["Modality", "People", "Alone", "Fused", "With it hidden"])
    table["Gain"] = [cell(gains.get(name), 3) for name in has]
    table["Holm's p"] = [p_value(gains.get(name, {}).get("p_holm")) for name in has]
    text = (
        "AUCs among the held-out people who have each modality. The gain is what the same fused "
        "model loses when that modality is hidden from it, so two modalities that say the same "
        "thing can both show none."
    )
    sections = [Section("modalities", "What each modality adds", text, "table", table)]
    if not gains:
        return [], sections
    bars = pd.DataFrame(gains).T.rename(columns={"value": "Gain in AUC"}).astype(float)
    options = {"x": "Modality", "y": "Gain in AUC", "low": "low", "high": "high", "reference": 0}
    text = "With 95% intervals, from a paired bootstrap over people."
    bars = bars.rename_axis("Modality").reset_index()
    sections.append(
        Section("gains", "Gain from each modality", text, "bars", bars, options=options)
    )
    shown = bars.loc[(bars["p_holm"] < LEVEL) & (bars["Gain in AUC"] > 0), "Modality"].tolist()
    return [f"A gain beyond chance is shown for {listed(shown) or 'no single modality'}."], sections


def _patterns(has: pd.DataFrame) -> pd.Series:
    kinds, kind = np.unique(has.to_numpy(), axis=0, return_inverse=True)
    return pd.Series(np.array([", ".join(has.columns[each]) or "none" for each in kinds])[kind])


def _pattern_rates(own: pd.DataFrame, pattern: pd.Series, classes: tuple[str, ...]) -> pd.DataFrame:
    """Each class's share among the other folds' rows of the same pattern."""
    counts = pd.DataFrame({f"p_{name}": own["label"] == name for name in classes}, dtype=float)
    everywhere = counts.groupby(pattern).transform("sum")
    others = everywhere - counts.groupby([pattern, own["fold"]]).transform("sum") + counts.mean()
    return others.div(others.sum(axis=1), axis=0)


def _by_pattern(tables: Tables, pattern: pd.Series, cohort: Cohort, auc: Callable) -> Section:
    own = next(iter(tables.values()))
    labelled = own["label"].isin(cohort.classes)
    common = pattern[labelled].value_counts().index[:MOST_PATTERNS]
    pattern = pattern.where(pattern.isin(common), "any other")
    joined = {name: table for name, table in tables.items() if not name.endswith("_alone")}
    rows = [
        {
            "Modalities": name,
            "People": own.loc[among, "subject"].nunique(),
            "Patients": f"{np.mean(own.loc[among, 'label'] != cohort.classes[0]):.0%}",
            **{method: _shown(auc(table, among)) for method, table in joined.items()},
        }
        for name in [*common, "any other"]
        if (among := labelled & (pattern == name)).any()
    ]
    text = (
        "AUCs among the labelled people who have exactly these modalities. Nobody was left out: "
        "those with none got the base rate."
    )
    return Section("patterns", "By pattern of missingness", text, "table", pd.DataFrame(rows))


def _attention(own: pd.DataFrame, cohort: Cohort) -> list[Section]:
    weights = own.filter(regex="^attention_")
    weights = weights.where(weights > 0).dropna(axis=1, how="all")
    stages = {
        "Imaging-genetic fusion": weights.filter(regex="(?<!_graph)$"),
        "Population graphs": weights.filter(regex="_graph$"),
    }
    label = pd.Categorical(own["label"].where(own["label"].isin(cohort.classes)), cohort.classes)
    tables = [
        stage.rename(columns=lambda name: name.split("_")[1])
        .assign(Label=label)[stage.notna().all(axis=1)]
        .melt("Label", var_name="Source", value_name="Attention")
        .groupby(["Source", "Label"], sort=False)["Attention"]
        .agg(Attention="mean", low=lambda w: w.quantile(0.1), high=lambda w: w.quantile(0.9))
        .reset_index()
        .assign(Stage=title)
        for title, stage in stages.items()
        if stage.size
    ]
    if not any(map(len, tables)):
        return []
    text = (
        "Mean weights, and their 10th to 90th centiles, among held-out people who have every "
        "source. They start even and show where the network looks, not what it gains: for that, "
        "see the gain from each modality. predictions.csv has each person's."
    )
    options = {"x": "Source", "y": "Attention", "colour": "Label", "panel": "Stage"}
    options |= {"low": "low", "high": "high"}
    table = pd.concat(tables, ignore_index=True)
    return [Section("attention", "Attention", text, "bars", table, options=options)]
