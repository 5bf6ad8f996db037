"""The numbers behind a classification study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.evaluation import metrics as m
from neurojax.evaluation import paired
from neurojax.evaluation.bootstrap import Bootstrap, Estimate, Summary, average, resampled
from neurojax.records import Metrics
from neurojax.tasks.task import Targets

OR = "|"  # between the classes of a conformal set
COMPARED = ("auc", "balanced_accuracy", "age_mae")
HEADLINES = ("auc", "patient_auc", "balanced_accuracy", "brier", "age_mae")
AGE_BANDS = {"under 60": 60, "60-69": 70, "70-79": 80, "80 and over": np.inf}
LARGEST_SUBGROUPS = 30


@dataclass(frozen=True)
class Results:
    """`cases` and `visits` are of the first repeat; `cases` is by method, the study's first."""

    classes: tuple[str, ...]
    metrics: Metrics
    comparisons: dict[str, dict[str, Summary]]  # by metric, then baseline
    test: str  # of AUCs
    repeats: list[float]  # the method's AUC in each
    subgroups: list[str]
    cases: dict[str, pd.DataFrame]
    visits: pd.DataFrame  # ages, as the method predicts them
    headlines: dict[str, dict[str, np.ndarray]]


def probabilities(table: pd.DataFrame, classes: Sequence[str]) -> m.Probabilities:
    values = table[[f"p_{name}" for name in classes]].to_numpy(float)
    faulty = ~(np.isfinite(values) & (values >= 0)).all(axis=1)
    if faulty.any():
        raise InputError(
            f"The method gave a missing or negative probability for {faulty.sum()} of "
            f"{len(values)} rows. If its training diverged, lower train.learning_rate."
        )
    return values


def risk(probabilities: m.Probabilities) -> m.Values:
    """The probability of being a patient: of any class but the control."""
    return probabilities[:, 1:].sum(axis=1)


def score(
    predictions: Mapping[str, pd.DataFrame], cohort: Cohort, targets: Targets, seed: int
) -> Results:
    classes, method = cohort.classes, next(iter(predictions))
    units = _units(cohort, predictions[method]["subject"])
    bootstrap = Bootstrap(units, targets.resamples, seed)
    person = pd.Series(bootstrap.index(units), units.index)
    traits = _traits(cohort)
    cases, visits, repeats = {}, {}, {}
    for name, table in predictions.items():
        parts = [part for _, part in table.groupby("repeat")] if "repeat" in table else [table]
        cases[name] = [_cases(part, classes, person, traits) for part in parts]
        visits[name] = [_visits(part, person) for part in parts]
    subgroups = [dict(_subgroups(each, classes)) for each in cases[method]]
    for name in predictions:
        repeats[name] = [
            _estimate(bootstrap, *repeat, classes, targets)
            for repeat in zip(cases[name], visits[name], subgroups, strict=True)
        ]
    estimates = {
        name: {key: average([each[key] for each in runs if key in each]) for key in runs[0]}
        for name, runs in repeats.items()
    }
    first = {name: tables[0] for name, tables in cases.items()}
    independent = len(repeats[method]) == 1 and first[method]["person"].is_unique
    by_delong = independent and len(classes) == 2
    metrics = {
        name: {key: estimate.summary() for key, estimate in own.items()}
        for name, own in estimates.items()
    }
    comparisons = _compare(estimates, first if by_delong else None, classes)
    for key, results in comparisons.items():
        metrics[method] |= {f"{key}_minus_{name}": result for name, result in results.items()}
    test = "DeLong's test" if by_delong else "a paired bootstrap over people"
    aucs = [run["auc"].value for run in repeats[method]]
    groups, ages = list(subgroups[0]), visits[method][0]
    headlines = resampled(estimates, HEADLINES)
    return Results(classes, metrics, comparisons, test, aucs, groups, first, ages, headlines)


def _units(cohort: Cohort, subjects: pd.Series) -> pd.Series:
    """By subject, who is resampled: ids that share a scan are one person, named by the first."""
    names = cohort.rows["subject"]
    group, groups = pd.factorize(cohort.groups)
    rank, ordered = pd.factorize(names, sort=True)
    first = np.full(len(groups), len(ordered))
    np.minimum.at(first, group, rank)
    units = pd.Series(ordered[first[group]], pd.Index(names))
    return units[~units.index.duplicated()].loc[subjects.unique()]


def _traits(cohort: Cohort) -> pd.DataFrame:
    """Each person's sex, age band, site and stage when they were first seen with each label."""
    rows = cohort.rows.drop_duplicates(["subject", "label"])
    bands = pd.cut(rows["age"], [0, *AGE_BANDS.values()], labels=list(AGE_BANDS), right=False)
    traits = rows[["subject", "label", "sex", "site"]]
    return traits.assign(age=bands, stage=rows.get("stage", ""))


def _cases(
    table: pd.DataFrame, classes: Sequence[str], person: pd.Series, traits: pd.DataFrame
) -> pd.DataFrame:
    """One row for each person and label that they had, with the mean over those rows."""
    table = table[table["label"].isin(classes)]
    rows = table[["subject", "label"]].copy()
    rows[[f"p_{name}" for name in classes]] = probabilities(table, classes)
    if "positive" in table:
        kind, kinds = pd.factorize(table["set"])
        listed = [[f"{OR}{name}{OR}" in f"{OR}{each}{OR}" for name in classes] for each in kinds]
        members = np.array(listed, bool).reshape(-1, len(classes))[kind]
        rows["positive"] = table["positive"].astype(float)
        rows["covered"] = members[np.arange(len(kind)), pd.Index(classes).get_indexer(rows.label)]
        rows["size"] = members.sum(axis=1)
        rows["single"] = rows["size"] == 1
    cases = rows.groupby(["subject", "label"], as_index=False).mean()
    return cases.merge(traits, how="left", on=["subject", "label"]).assign(
        truth=pd.Index(classes).get_indexer(cases["label"]),
        person=person.reindex(cases["subject"]).to_numpy(),
    )


def _visits(table: pd.DataFrame, person: pd.Series) -> pd.DataFrame:
    """One predicted age for each visit whose age is known, labelled or not."""
    keys = ["subject", "visit", "label", "age"]
    known = table.reindex(columns=[*keys, "age_predicted"]).dropna(subset=["age", "age_predicted"])
    visits = known.groupby(keys, as_index=False, dropna=False).mean()
    return visits.assign(person=person.reindex(visits["subject"]).to_numpy())


def _subgroups(cases: pd.DataFrame, classes: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each subgroup's cases. Patients of one stage or class stand against all the controls."""
    control = cases["truth"].to_numpy() == 0
    for trait in ("sex", "age", "site", "stage", "label"):
        of_patients = trait in ("stage", "label")
        values = cases[trait].mask(control & of_patients)
        sizes = values[values != ""].value_counts()
        sizes = sizes[sizes > 0]
        if len(sizes) < 2:
            continue
        kept = sizes.iloc[:LARGEST_SUBGROUPS].sort_index().index
        for value in [name for name in classes if name in kept] if trait == "label" else kept:
            chosen = (values == value).to_numpy(bool) | (control & of_patients)
            yield f"{trait}={value}", np.flatnonzero(chosen)


def _estimate(
    bootstrap: Bootstrap,
    cases: pd.DataFrame,
    visits: pd.DataFrame,
    subgroups: Mapping[str, np.ndarray],
    classes: Sequence[str],
    targets: Targets,
) -> dict[str, Estimate]:
    labels, people = cases["truth"].to_numpy(), cases["person"].to_numpy()
    chances = probabilities(cases, classes)
    scores = _class_scores(labels, chances, targets) | _decision_scores(cases, targets)
    estimates = {key: bootstrap.estimate(each, people) for key, each in scores.items()}
    for key, each in _age_scores(visits, classes).items():
        estimates[key] = bootstrap.estimate(each, visits["person"].to_numpy())
    for name, chosen in subgroups.items():
        for key, each in _patient_scores(labels[chosen], chances[chosen]).items():
            estimates[f"{key}[{name}]"] = bootstrap.estimate(each, people[chosen])
    return estimates


def _patient_scores(labels: m.Labels, chances: m.Probabilities) -> dict[str, m.Score]:
    """Patients of any class against controls, calling the likeliest class."""
    patient, called = labels > 0, chances.argmax(axis=1) > 0
    return {
        "auc": m.auc(patient, risk(chances)),
        "sensitivity": m.share(called, patient),
        "specificity": m.share(~called, ~patient),
    }


def _class_scores(
    labels: m.Labels, chances: m.Probabilities, targets: Targets
) -> dict[str, m.Score]:
    called, patients = chances.argmax(axis=1), _patient_scores(labels, chances)
    return {
        "auc": m.mauc(labels, chances),
        **({"patient_auc": patients["auc"]} if chances.shape[1] > 2 else {}),
        "accuracy": m.share(called == labels),
        "balanced_accuracy": m.balanced_accuracy(labels, called),
        "f1": m.f1(labels, called, chances.shape[1]),
        "brier": m.brier(labels, chances),
        **_operating_point("", patients["sensitivity"], patients["specificity"], targets),
    }


def _decision_scores(cases: pd.DataFrame, targets: Targets) -> dict[str, m.Score]:
    if "positive" not in cases:
        return {}
    patient, positive = cases["truth"].to_numpy() > 0, cases["positive"].to_numpy()
    found, cleared = m.share(positive, patient), m.share(1 - positive, ~patient)
    return {
        **_operating_point("threshold_", found, cleared, targets),
        "coverage": m.share(cases["covered"].to_numpy(float)),
        "set_size": m.mean(cases["size"].to_numpy(float)),
        "single_class_sets": m.share(cases["single"].to_numpy(float)),
    }


def _operating_point(
    prefix: str, sensitivity: m.Score, specificity: m.Score, targets: Targets
) -> dict[str, m.Score]:
    return {
        f"{prefix}sensitivity": sensitivity,
        f"{prefix}specificity": specificity,
        f"{prefix}ppv": m.predictive_value(sensitivity, specificity, targets.prevalence),
        f"{prefix}npv": m.predictive_value(specificity, sensitivity, 1 - targets.prevalence),
    }


def _age_scores(visits: pd.DataFrame, classes: Sequence[str]) -> dict[str, m.Score]:
    if visits.empty:
        return {}
    age, people = visits["age"].to_numpy(float), visits["person"].to_numpy()
    gap, weights = visits["age_predicted"].to_numpy(float) - age, 1 / np.bincount(people)[people]
    control, *others = (weights * (visits["label"] == name).to_numpy(bool) for name in classes)
    scores = {"age_mae": m.mean(np.abs(gap), weights)}
    for name, patient in zip(classes[1:], others, strict=True):
        scores[f"age_gap[label={name}]"] = m.adjusted_difference(gap, age, patient, control)
    return scores


def _compare(
    estimates: Mapping[str, Mapping[str, Estimate]],
    independent_cases: Mapping[str, pd.DataFrame] | None,
    classes: Sequence[str],
) -> dict[str, dict[str, Summary]]:
    method, *baselines = estimates

    def difference(key: str, baseline: str) -> paired.Difference:
        if key != "auc" or independent_cases is None:
            return paired.paired_bootstrap(estimates[method][key], estimates[baseline][key])
        ours, theirs = independent_cases[method], independent_cases[baseline]
        risks = (risk(probabilities(each, classes)) for each in (ours, theirs))
        return paired.delong(ours["truth"].to_numpy() > 0, *risks)

    return {
        key: paired.compare(
            {name: difference(key, name) for name in baselines if key in estimates[name]}
        )
        for key in COMPARED
        if key in estimates[method] and np.isfinite(estimates[method][key].value)
    }
