"""What every study of slices reports: scores by slice and by person, and the cost of a leak."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.slices import SIDE, Cutting, as_slices, read_slices
from neurojax.cohort.views import as_float32
from neurojax.evaluation import metrics as m
from neurojax.evaluation.bootstrap import Bootstrap, Summary
from neurojax.evaluation.calibration import apply_calibration
from neurojax.evaluation.summaries import cell, first_repeat, listed, number
from neurojax.records import Model, Predictions, Run, Section
from neurojax.tasks.classify_scores import probabilities, risk
from neurojax.training.hosts import local_mesh

FEW_PEOPLE = 10
MOST_NEIGHBOURS = 8000
TEST_SHARE = 0.2

Refit = tuple[Callable[..., Model], Callable[..., Predictions]]


def sliced(model: Model, cohort: Cohort) -> Cohort:
    return as_slices(cohort, Cutting(**model["cutting"]))


def by_scan(of_slices: m.Probabilities, scans: Cohort) -> Predictions:
    return Predictions(np.float64(of_slices).reshape(len(scans), -1, of_slices.shape[1]).mean(1))


def class_weights(labels: m.Labels, subjects: pd.Series, cap: float) -> m.Values:
    """Each person counts once and each class alike, but nobody more than `cap` times another."""
    known = labels >= 0
    rows = pd.DataFrame({"label": labels, "subject": subjects})[known]
    people = rows.groupby("label")["subject"].transform("nunique")
    own = rows.groupby(["label", "subject"])["label"].transform("size")
    weights = np.zeros(len(labels), np.float32)
    weights[known] = np.minimum(people.max() / people, cap) / own
    return weights / weights[known].mean()


def slice_table(model: Model, slices: Cohort, members: Sequence[m.Probabilities]) -> pd.DataFrame:
    """A fold's calibrated probabilities for each held-out slice."""
    names = slices.rows[["subject", "visit", "label"]].assign(group=slices.groups)
    return names.assign(
        **{f"p_{c}": p for c, p in zip(slices.classes, calibrated(model, members).T, strict=True)}
    )


def calibrated(model: Model, members: Sequence[m.Probabilities]) -> m.Probabilities:
    return apply_calibration(model["rule"]["calibration"], np.mean(members, axis=0, dtype=float))


def person_means(table: pd.DataFrame) -> pd.DataFrame:
    """One row for each person and label, as the study's own scores have."""
    keys = [name for name in ("group", "subject", "label") if name in table]
    return table.groupby(keys, as_index=False).mean(numeric_only=True)


def report_curves(model: Model) -> Section:
    curves = pd.DataFrame(model["curves"]).rename(columns={"loss": "training"})
    table = curves.melt("step", ["training", "validation"], "Slices", "Loss").dropna()
    text = "The class-weighted loss of the first fold's first model."
    options = {"x": "step", "y": "Loss", "colour": "Slices"}
    return Section("training", "Training", text, "lines", table, options=options)


class Scored:
    """The labelled held-out slices of the first repeat, their people, and intervals for both."""

    def __init__(self, details: pd.DataFrame, cohort: Cohort, config: ConfigDict):
        details = first_repeat(details)
        self.classes = cohort.classes
        self.slices = details[details["label"].isin(self.classes)]
        self.people = person_means(self.slices)
        self.bootstrap = Bootstrap(details["group"], config.evidence.resamples, config.seed)

    def labels(self, table: pd.DataFrame) -> m.Labels:
        return pd.Index(self.classes).get_indexer(table["label"])

    def risk(self, table: pd.DataFrame) -> m.Values:
        return risk(probabilities(table, self.classes))

    def summary(self, score: m.Score, table: pd.DataFrame) -> Summary:
        return self.bootstrap.estimate(score, self.bootstrap.index(table["group"])).summary()


def shared_findings(
    scored: Scored, cohort: Cohort, config: ConfigDict, refit: Refit | None
) -> tuple[list[str], list[Section]]:
    """`refit` is the method's `fit` and `predict`, if it can learn from slices taken one by one."""
    honest = {
        unit: {
            name: scored.summary(score, table)
            for name, score in _scores(scored.labels(table), probabilities(table, cohort.classes))
        }
        for unit, table in (("Person", scored.people), ("Slice", scored.slices))
    }
    slices = as_slices(cohort.take(cohort.labels >= 0), Cutting(**config.slices))
    sentences = [
        f"Patients against controls, the AUC is {cell(honest['Person']['AUC'])} per person and "
        f"{cell(honest['Slice']['AUC'])} per slice."
    ]
    rows = [
        {"Split by": "Person", "Model": config.method, "Scored by": unit}
        | {name: cell(each) for name, each in own.items()}
        for unit, own in honest.items()
    ]
    if slices.rows["subject"].duplicated().any():
        said, more = _leaks(slices, config, refit)
        sentences, rows = [*sentences, said], [*rows, *more]
    text = (
        "The AUC is of patients against controls, and the accuracy is over all classes. Intervals "
        "resample people.\n\nRows marked LEAKAGE put a random fifth of the slices in the test set, "
        "so that each person is on both sides. They show how well people are recognised, not how "
        "well disease is: never report them as results. The nearest neighbour copies the label "
        "of the most similar training slice."
    )
    title = "By person, by slice, and what a leak would claim"
    leak = Section("slice_scores", title, text, "table", pd.DataFrame(rows))
    said, classes = _by_class(scored, cohort)
    return [*sentences, said], [leak, classes]


def _scores(labels: m.Labels, chances: m.Probabilities) -> list[tuple[str, m.Score]]:
    right = chances.argmax(1) == labels
    return [("AUC", m.auc(labels > 0, risk(chances))), ("Accuracy", m.share(right))]


def _leaks(slices: Cohort, config: ConfigDict, refit: Refit | None) -> tuple[str, list[dict]]:
    rng = np.random.default_rng(config.seed)
    by_slice = rng.permutation(len(slices)) < TEST_SHARE * len(slices)
    person, people = pd.factorize(slices.groups)
    by_person = (rng.permutation(len(people)) < TEST_SHARE * len(people))[person]
    nearest, leaky = _nearest_neighbour(slices, rng), "Slice: LEAKAGE"
    trials = {
        ("Person", "nearest neighbour"): nearest(by_person),
        (leaky, "nearest neighbour"): nearest(by_slice),
    }
    if refit:
        # As in a study that knows no people, even its validation slices are chosen one by one.
        ids = slices.rows.index.astype(str)
        train = replace(slices, rows=slices.rows.assign(subject=ids, group=ids)).take(~by_slice)
        run = Run(jax.random.key(config.seed), local_mesh())
        fit, predict = refit
        chances = predict(fit(train, config, run), slices.take(by_slice)).probabilities
        trials[leaky, config.method] = slices.labels[by_slice], chances
    values = {key: {n: s.value for n, s in _scores(*trial)} for key, trial in trials.items()}
    rows = [
        {"Split by": split, "Model": model, "Scored by": "Slice"}
        | {name: number(value if np.isfinite(value) else None) for name, value in own.items()}
        for (split, model), own in values.items()
    ]
    fair, unfair, *own = values.values()
    claims = [f"an AUC of {number(each['AUC'])} per slice" for each in own] + [
        f"{unfair['Accuracy']:.1%} accuracy for a nearest neighbour that scores "
        f"{fair['Accuracy']:.1%} on new people"
    ]
    return f"A split by slice, which is leakage, would have claimed {', and '.join(claims)}.", rows


def _nearest_neighbour(
    slices: Cohort, rng: np.random.Generator
) -> Callable[[m.Flags], tuple[m.Labels, m.Probabilities]]:
    """From a test set to its labels and the guesses. A large cohort gives only some people."""
    person, people = pd.factorize(slices.groups)
    kept = np.sort(np.argsort(rng.permutation(len(people))[person])[:MOST_NEIGHBOURS])
    chunks = (read_slices(slices, i) for i in np.array_split(kept, -(-len(kept) // 256)))
    small = np.vstack([as_float32(c[:, 2 :: SIDE // 32, 2 :: SIDE // 32]) for c in chunks])
    small, labels = small.reshape(len(kept), -1), slices.labels[kept]

    def guess(test: m.Flags) -> tuple[m.Labels, m.Probabilities]:
        test, train = test[kept], small[~test[kept]]
        closest = (small[test] @ train.T - np.square(train).sum(1) / 2).argmax(1)
        return labels[test], np.eye(len(slices.classes))[labels[~test][closest]]

    return guess


def _by_class(scored: Scored, cohort: Cohort) -> tuple[str, Section]:
    rows, few = [], {}
    for place, name in enumerate(scored.classes):
        people = cohort.rows.loc[cohort.labels == place, "subject"].nunique()
        row = {"Class": name, "People": people}
        for unit, table in (("People", scored.people), ("Slices", scored.slices)):
            own = scored.labels(table) == place
            found = own & (probabilities(table, scored.classes).argmax(1) == place)
            row[f"{unit} tested and recognised"] = f"{found.sum():,} of {own.sum():,}"
        own = scored.labels(scored.people) == place
        area = m.auc(own, scored.people[f"p_{name}"].to_numpy())
        rows.append(row | {"AUC against the rest": cell(scored.summary(area, scored.people))})
        if people < FEW_PEOPLE:
            few[name] = (
                f"{name} ({people} people; {row['People tested and recognised']} recognised)"
            )
    said = _too_few(scored, few) if few else ""
    text = f"A class is recognised when it is the likeliest. {said}"
    return said, Section("classes", "Each class", text, "table", pd.DataFrame(rows))


def _too_few(scored: Scored, few: dict[str, str]) -> str:
    said = (
        f"Too few people to learn or to score are in {listed([*few.values()])}. However many "
        "slices they have, the mAUC and the balanced accuracy weigh every class alike, and so turn "
        "on those few; data.merge joins a class to another."
    )
    rest = scored.people[~scored.people["label"].isin(few)]
    if rest["label"].nunique() < 2:
        return said
    area = m.mauc(scored.labels(rest), probabilities(rest, scored.classes))
    return f"{said} Among the other classes the mAUC is {cell(scored.summary(area, rest))}."


def as_picture(one: np.ndarray) -> np.ndarray:
    """A slice in bytes, as a screen shows it."""
    return np.clip(220 * np.asarray(one, np.float32).T[::-1], 0, 255).astype(np.uint8)
