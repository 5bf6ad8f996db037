"""What the vote rests on, by group, classifier and sex; and how its measures go with obesity."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from ml_collections import ConfigDict
from scipy.special import softmax, stdtr, stdtrit

from neurojax.cohort.cohort import Cohort
from neurojax.evaluation.attributions import permutation_importance
from neurojax.evaluation.bootstrap import Bootstrap
from neurojax.evaluation.metrics import mauc
from neurojax.evaluation.paired import holm
from neurojax.evaluation.summaries import cell, p_value
from neurojax.features.regions_norms import LEAST_PEOPLE, OBESE, regress
from neurojax.methods.parts import regional, regional_explain
from neurojax.methods.parts.region_fusion import fused
from neurojax.records import Model, Section

Block = tuple[str, str]  # a group and a kind
LOST = "AUC lost"
MOST_RESAMPLES = 500
WHOLE = "all"


class Row(NamedTuple):
    """One held-out row as its fold's members see it."""

    terms: dict[Block, Float[np.ndarray, "members classifiers classes"]]  # parts of the logits
    logits: Float[np.ndarray, "members classifiers classes"]
    votes: Float[np.ndarray, "members classifiers"]
    summaries: pd.Series  # each block's mean measure, in training deviations
    weights: pd.DataFrame  # the fold's shares of summed |weights|: blocks by classifiers


def examine(model: Model, held_out: Cohort) -> pd.DataFrame:
    members = model["members"]
    shape = (len(held_out), len(members), len(members[0]["votes"]), len(held_out.classes))
    terms: dict[Block, np.ndarray] = {}
    for place, member in enumerate(members):
        table = regional.measures(member["inputs"], held_out)
        inputs = fused(member, table)
        for number, block in enumerate(map(tuple, member["blocks"])):
            own = np.flatnonzero(member["block"] == number)
            part = inputs[:, own] @ member["linear"][:, own]
            terms.setdefault(block, np.zeros(shape))[:, place] = part.swapaxes(0, 1)
    logits = sum(terms.values()) + np.stack([member["linear"][:, -1] for member in members])
    votes, summaries = np.stack([one["votes"] for one in members]), _summaries(members[-1], table)
    weights = pd.concat(map(_weight_shares, members)).groupby(level=[0, 1]).sum() / len(members)
    rows = [
        Row({k: v[row] for k, v in terms.items()}, logits[row], votes, summaries.iloc[row], weights)
        for row in range(len(held_out))
    ]
    people = held_out.rows.reindex(columns=["subject", "visit", "label", "sex", "age", "bmi"])
    return people.assign(seen=pd.Series(rows, dtype=object))


def _weight_shares(member: Model) -> pd.DataFrame:
    slopes = member["linear"][:, :-1]
    sizes = np.abs(slopes - slopes.mean(axis=-1, keepdims=True)).sum(axis=-1)
    blocks = pd.MultiIndex.from_tuples([tuple(member["blocks"][at]) for at in member["block"]])
    return pd.DataFrame(sizes.T / (sizes.sum(axis=1) + 1e-30), blocks, member["names"])


def _summaries(member: Model, table: pd.DataFrame) -> pd.DataFrame:
    """Means over a group's regions, with each of texture's five properties on its own."""
    inputs = regional.standardised(member["inputs"], table)
    names = inputs.columns.to_frame(index=False)
    group = np.array([member["blocks"][at][0] for at in member["block"]])
    measure = names["feature"].where(
        names["kind"].eq("texture") & names["feature"].ne(""), names["kind"]
    )
    kept = ~names["feature"].str.contains("_bin|_asymmetry") & ~names["kind"].isin(
        ["BMI", "measure"]
    )
    known = inputs.where(table[inputs.columns].notna().to_numpy()).T[kept.to_numpy()]
    return known.groupby([group[kept], measure[kept].to_numpy()]).mean().T


class Judged:
    """One held-out row a labelled person, so that people swap inputs and count once each."""

    def __init__(self, people: pd.DataFrame, classes: tuple[str, ...], config: ConfigDict) -> None:
        self.rows: list[Row] = people["seen"].tolist()
        self.labels = pd.Index(classes).get_indexer(people["label"])
        self.folds, self.seed = people["fold"].to_numpy(), config.seed
        self.logits = self._stacked([row.logits for row in self.rows])
        self.votes = self._stacked([row.votes / len(row.votes) for row in self.rows])
        resamples = min(config.evidence.resamples, MOST_RESAMPLES)
        self.bootstrap = Bootstrap(np.arange(len(people)), resamples, config.seed)

    @staticmethod
    def _stacked(arrays: list[np.ndarray]) -> np.ndarray:
        """A small fold may have fewer members; those that it lacks get no vote."""
        result = np.zeros((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]))
        for row, array in zip(result, arrays, strict=True):
            row[: len(array)] = array
        return result

    def probabilities(self, logits: np.ndarray, classifier: int | None = None) -> np.ndarray:
        if classifier is None:
            return np.einsum("nmc,nmck->nk", self.votes, softmax(logits, axis=-1))
        own = softmax(logits[:, :, classifier], axis=-1)
        return np.einsum("nm,nmk->nk", self.votes.sum(axis=-1), own)

    def importance(self, blocks: list[Block], classifier: int | None = None) -> dict:
        part = np.zeros_like(self.logits)
        for block in blocks:
            part += self._stacked([row.terms.get(block, 0 * row.logits) for row in self.rows])

        def predict(order: np.ndarray) -> np.ndarray:
            return self.probabilities(self.logits - part + part[order], classifier)

        return permutation_importance(predict, self.labels, self.folds, self.bootstrap, self.seed)


def conclude(
    tables: dict[str, pd.DataFrame],
    cohort: Cohort,
    config: ConfigDict,
    workdir: Path,
    examined: pd.DataFrame,
) -> tuple[list[str], list[Section]]:
    people = examined[examined["label"] != ""].drop_duplicates("subject")
    judged = Judged(people, cohort.classes, config)
    shares = pd.concat([rows.iloc[0].weights for _, rows in people.groupby("fold")["seen"]])
    shares = shares.groupby(level=[0, 1]).sum() / people["fold"].nunique()
    groups = {name: list(own.index) for name, own in shares.groupby(level=0)}
    overall = _importances(judged, groups, shares.mean(axis=1))
    leading = overall[overall["Measures"] == WHOLE].iloc[0]
    sentences = [
        f"When held-out people swap a group of measures, the vote loses most from "
        f"{leading['Group']}: {leading[LOST]} of AUC."
    ]
    sections = [
        Section(
            "importance",
            "Which groups and measures matter",
            "The AUC lost when held-out people swap a block of inputs, with 95% intervals, from "
            "each person's first labelled visit. A block that another repeats loses little. The "
            "share of summed |weights| is the paper's measure; it favours blocks with many inputs.",
            "table",
            overall.drop(columns="value"),
        ),
        _by_classifier(judged, groups, shares),
        *_by_sex(people, groups, cohort.classes, config),
        *obesity_sections(people),
    ]
    predictions = next(iter(tables.values()))
    return sentences, [*sections, *regional_explain.norm_sections(predictions, cohort.classes)]


def _importances(judged: Judged, groups: dict[str, list[Block]], shares: pd.Series) -> pd.DataFrame:
    parts = []
    for group, blocks in groups.items():
        sets = {WHOLE: blocks} | {block[1]: [block] for block in blocks if len(blocks) > 1}
        lost = {kind: judged.importance(own) for kind, own in sets.items()}
        lines = [
            [group, kind, cell(lost[kind], 3), f"{shares[own].sum():.0%}", lost[WHOLE]["value"]]
            for kind, own in sets.items()
        ]
        parts += lines
    table = pd.DataFrame(parts, columns=["Group", "Measures", LOST, "Share of |weights|", "value"])
    return table.sort_values("value", ascending=False, kind="stable")


def _by_classifier(judged: Judged, groups: dict[str, list[Block]], shares: pd.DataFrame) -> Section:
    lines = []
    for place, name in enumerate(shares):
        area = mauc(judged.labels, judged.probabilities(judged.logits, place)).value
        line = {
            "Classifier": name,
            "AUC": area,
            "Vote": f"{judged.votes[..., place].sum(1).mean():.0%}",
        }
        for group, blocks in groups.items():
            lost = judged.importance(blocks, place)["value"]
            line[group] = (
                f"{np.nan if lost is None else lost:z.3f} ({shares[name][blocks].sum():.0%})"
            )
        lines.append(line)
    text = "Under each group: the AUC that the classifier loses, and its share of summed |weights|."
    return Section("classifiers", "By classifier", text, "table", pd.DataFrame(lines))


def _by_sex(
    people: pd.DataFrame,
    groups: dict[str, list[Block]],
    classes: tuple[str, ...],
    config: ConfigDict,
) -> list[Section]:
    lines = []
    for sex, own in people[people["sex"] != ""].groupby("sex"):
        if len(own) >= LEAST_PEOPLE and own["label"].nunique() > 1:
            judged = Judged(own, classes, config)
            lines += [
                {"Measures": ": ".join(block), "Sex": sex, **judged.importance([block])}
                for blocks in groups.values()
                for block in blocks
            ]
    if not lines:
        return []
    table = (
        pd.DataFrame(lines).astype({"low": float, "high": float}).rename(columns={"value": LOST})
    )
    text = (
        "One model for both sexes, with inputs swapped within each. Where the intervals overlap "
        "much, this study does not show a difference between the sexes."
    )
    options = {"x": "Measures", "y": LOST, "colour": "Sex", "low": "low", "high": "high"}
    return [Section("importance_by_sex", "By sex", text, "bars", table, {}, options)]


def obesity_effects(outcomes: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    """Each outcome's difference with obesity, at the same age, sex and class."""
    others = pd.get_dummies(people[["label", "sex"]], drop_first=True).assign(age=people["age"])
    others = others.astype(float).dropna(axis=1, how="all")
    design = np.column_stack([people["bmi"] >= OBESE, others.fillna(others.mean())])
    fitted = regress(outcomes.to_numpy(float), design, np.ones(len(people)))
    effect, error = fitted.coefficients[:, 1], np.sqrt(fitted.covariance[:, 1, 1])
    margin = stdtrit(fitted.freedom, 0.975) * error
    p = 2 * stdtr(fitted.freedom, -np.abs(effect) / error)
    table = {"value": effect, "low": effect - margin, "high": effect + margin, "p": p}
    return pd.DataFrame(table | {"holm": holm(p)}, outcomes.columns).dropna()


def obesity_sections(people: pd.DataFrame) -> list[Section]:
    people = people[people["bmi"].notna()]
    obese = int((people["bmi"] >= OBESE).sum())
    if not len(people):
        return []
    text = f"{obese} of the {len(people)} people with a BMI are obese ({OBESE} or more)."
    outcomes = pd.DataFrame([row.summaries for row in people["seen"]])
    if min(obese, len(people) - obese) < LEAST_PEOPLE / 2 or outcomes.empty:
        return [Section("obesity", "Obesity", f"{text} That is too little for a regression.")]
    lines = [
        [*key, cell(own.to_dict()), p_value(own["p"]), p_value(own["holm"])]
        for key, own in obesity_effects(outcomes, people).iterrows()
    ]
    text += (
        " Each line is a linear regression on obesity, age, sex and class. Its outcome is the mean "
        "over a group's regions, each in standard deviations. These are associations, not effects."
    )
    columns = ["Group", "Measure", "Difference with obesity", "p", "Holm's p"]
    return [Section("obesity", "Obesity", text, "table", pd.DataFrame(lines, columns=columns))]
