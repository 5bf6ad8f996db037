"""The verdict, tables and figures of a classification study."""

import math

import numpy as np
import pandas as pd

from neurojax.evaluation import summaries
from neurojax.evaluation.metrics import auc
from neurojax.evaluation.summaries import cell, listed, number
from neurojax.records import Section
from neurojax.tasks.classify_scores import LARGEST_SUBGROUPS, Results, probabilities, risk
from neurojax.tasks.task import Targets

PATIENTS_FOR_95 = 59  # the least n for which 0.95 ** n < 0.05
SCATTER_POINTS = 2000


def verdict(results: Results, targets: Targets) -> str:
    (method, own), (control, *patients) = next(iter(results.metrics.items())), results.classes
    cases, area = results.cases[method], own["auc"]
    task = f"{listed(patients)} from {control} (the control class)"
    if len(patients) > 1:
        task = f"{listed([f'{control} (the control class)', *patients])} apart"
    people = f"{cases['person'].nunique()} people whom it never trained on"
    if cases.empty:
        said = [f"Nobody here has a label, so how well {method} tells {task} cannot be scored."]
    elif area["value"] is None:
        said = [
            f"The {people} are all {cases['label'].iloc[0]}, so no AUC can show how well {method} "
            f"tells {task}. Its accuracy, with a 95% interval, is {cell(own['accuracy'])}."
        ]
    else:
        title = _auc_title(results)
        said = [
            f"In {people}, {method} tells {task} with an {title} of {number(area['value'])} "
            f"(95% interval {number(area['low'])} to {number(area['high'])}; 0.5 is chance) and a "
            f"balanced accuracy of {cell(own['balanced_accuracy'])}.",
            "That is not shown to be better than chance." * ((area["low"] or 0) <= 0.5),
            summaries.comparison_sentences(
                results.metrics, "auc", title, results.comparisons["auc"]
            ),
        ]
        if own.get("patient_auc", {}).get("value") is not None:
            said.append(
                f"For all patients against {control}, the AUC is {cell(own['patient_auc'])}."
            )
        absent = [name for name in results.classes if not (cases["label"] == name).any()]
        said += [f"Nobody scored is {listed(absent)}." * bool(absent), _earliest(results)]
    found, cleared = (
        own.get(f"threshold_{key}", {}).get("value") for key in ("sensitivity", "specificity")
    )
    if found is not None and cleared is not None:
        said.append(
            f"At a threshold set to find {_percent(targets.sensitivity)} of patients, it finds "
            f"{found:.0%} and clears {cleared:.0%} of controls."
        )
    if found == 1 and cleared == 0:
        needed = math.ceil(targets.sensitivity / (1 - targets.sensitivity) - 1e-9)
        said.append(f"With fewer than {needed} patients to calibrate on, everyone is positive.")
    if "age_mae" in own:
        said.append(f"Its estimate of age is off by {cell(own['age_mae'], 1)} years on average.")
    return " ".join(filter(None, said))


def sections(results: Results, targets: Targets) -> list[Section]:
    drawn = [_metrics(results, targets), _comparisons(results)]
    if len(next(iter(results.cases.values()))):
        drawn += [_roc(results), _confusion(results), _calibration(results)]
        drawn += [_threshold(results, targets), _sets(results, targets), _subgroups(results)]
    drawn += [_brain_age(results)] if len(results.visits) else []
    return [section for section in drawn if section.table is not None and len(section.table)]


def _earliest(results: Results) -> str:
    """Stages that are numbers, such as CDR or Hoehn and Yahr, have an order. Words do not."""
    stages = [name.removeprefix("stage=") for name in results.subgroups if name[:6] == "stage="]
    numbers = pd.to_numeric(pd.Series(stages, dtype=object), errors="coerce")
    if not stages or numbers.isna().any():
        return ""
    stage, own = stages[numbers.argmin()], next(iter(results.metrics.values()))
    return (
        f"For the {own[f'sensitivity[stage={stage}]']['n']} patients at the lowest stage, {stage}, "
        f"the AUC against controls is {cell(own[f'auc[stage={stage}]'])}."
    )


def _auc_title(results: Results) -> str:
    return "AUC" if len(results.classes) == 2 else "mAUC"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _titles(results: Results) -> dict[str, str]:
    return {
        "auc": _auc_title(results),
        "patient_auc": "AUC, patients against controls",
        "balanced_accuracy": "Balanced accuracy",
        "accuracy": "Accuracy",
        "f1": "F1",
        "brier": "Brier score (lower is better)",
        "age_mae": "Age error in years (lower is better)",
    }


def _operating_titles(prefix: str, targets: Targets) -> dict[str, str]:
    return {
        f"{prefix}sensitivity": "Sensitivity",
        f"{prefix}specificity": "Specificity",
        f"{prefix}ppv": f"PPV at {_percent(targets.prevalence)} prevalence",
        f"{prefix}npv": f"NPV at {_percent(targets.prevalence)} prevalence",
    }


def _metrics(results: Results, targets: Targets) -> Section:
    text = (
        f"Brackets hold 95% intervals from {targets.resamples} resamples of people. A person's "
        "probability is the mean over their rows, and the class called is the likeliest. A "
        f"patient is anyone who is not {results.classes[0]}."
    )
    cases = next(iter(results.cases.values()))
    changed = cases.loc[cases["subject"].duplicated(), "subject"].nunique()
    if changed:
        text += (
            f" The label changed for {changed} of the people. They count once under each label, "
            "and are resampled whole."
        )
    if len(results.repeats) > 1 and np.isfinite(results.repeats).all():
        text += (
            f"\n\nEach value is the mean over {len(results.repeats)} repeats of the folds, in "
            f"which the {_auc_title(results)} ran from {min(results.repeats):.3f} to "
            f"{max(results.repeats):.3f}. The figures show the first repeat."
        )
    table = summaries.metrics_table(
        results.metrics, _titles(results) | _operating_titles("", targets)
    )
    return Section("metrics", "Results", text, "table", table)


def _comparisons(results: Results) -> Section:
    text = (
        "Each difference is the method's value less the baseline's, on the same people and folds. "
        f"AUCs are compared by {results.test}, and the other metrics by a paired bootstrap. "
        "Holm's p allows for the number of baselines; the verdict uses it, on the first metric."
    )
    titled = {_titles(results)[key]: each for key, each in results.comparisons.items()}
    table = summaries.comparison_table(titled)
    return Section("comparisons", "Against the baselines", text, "table", table)


def _roc(results: Results) -> Section:
    curves = []
    for name, cases in results.cases.items():
        patient, risks = cases["truth"].to_numpy() > 0, risk(probabilities(cases, results.classes))
        if 0 < patient.mean() < 1:
            legend = f"{name} (AUC {auc(patient, risks).value:.2f})"
            curve = summaries.roc_table(patient, risks).assign(model=legend)
            curves.append(curve.rename(columns=str.capitalize))
    text = f"{listed(results.classes[1:])} against {results.classes[0]}. The diagonal is chance."
    table = pd.concat(curves, ignore_index=True) if curves else None
    options = {"x": "1 - specificity", "y": "Sensitivity", "colour": "Model", "diagonal": True}
    return Section("roc", "ROC curve", text, "lines", table, options=options)


def _confusion(results: Results) -> Section:
    cases, count = next(iter(results.cases.values())), len(results.classes)
    called = probabilities(cases, results.classes).argmax(axis=1)
    cells = pd.MultiIndex.from_product([results.classes] * 2, names=["Label", "Called"])
    people = np.bincount(cases["truth"] * count + called, minlength=count**2)
    table = pd.DataFrame({"People": people}, cells).reset_index()
    table = table.astype(dict.fromkeys(cells.names, pd.CategoricalDtype(results.classes)))
    text = "People by their label and by the class that the method finds likeliest."
    options = {"x": "Called", "y": "Label", "value": "People"}
    return Section("confusion", "Confusion matrix", text, "heatmap", table, options=options)


def _calibration(results: Results) -> Section:
    cases = next(iter(results.cases.values()))
    curves = [
        summaries.reliability_table(
            (cases["label"] == name).to_numpy(bool), cases[f"p_{name}"].to_numpy()
        )
        .assign(label=name)
        .rename(columns=str.capitalize)
        for name in (results.classes if len(results.classes) > 2 else results.classes[1:])
    ]
    text = (
        "People are grouped by their predicted probability of a class, and set against the share "
        "who have it, with 95% intervals. On the diagonal, probabilities mean what they say. They "
        "reflect the training cohort's mix of classes, which is rarely a clinic's."
    )
    table = pd.concat(curves, ignore_index=True) if cases["label"].nunique() > 1 else None
    columns = {"x": "Predicted", "y": "Observed", "low": "Low", "high": "High", "panel": "Label"}
    options = {**columns, "points": True, "diagonal": True}
    return Section("calibration", "Calibration", text, "lines", table, options=options)


def _threshold(results: Results, targets: Targets) -> Section:
    patients = next(iter(results.metrics.values()))["sensitivity"]["n"] or 0
    text = (
        f"The threshold was set to find {_percent(targets.sensitivity)} of patients, using "
        "training people alone. It gives the column 'positive', and is scored here one row at a "
        "time, as it is used. With too few training patients to promise that share, every row is "
        "positive."
    )
    if patients < PATIENTS_FOR_95:
        text += (
            f"\n\nShowing 95% sensitivity with 95% confidence takes at least {PATIENTS_FOR_95} "
            f"patients, with none missed. Only {patients} were scored here."
        )
    table = summaries.metrics_table(results.metrics, _operating_titles("threshold_", targets))
    return Section("threshold", "Screening threshold", text, "table", table)


def _sets(results: Results, targets: Targets) -> Section:
    text = (
        "The column 'set' lists the classes that cannot be ruled out for a row. It is built to "
        f"hold the true class for at least {_percent(targets.coverage)} of people like those "
        "trained on. That is an average: it is no promise for each class, or at a new site."
    )
    titles = {
        "coverage": "Coverage",
        "set_size": "Classes in a set",
        "single_class_sets": "Share of sets with one class",
    }
    table = summaries.metrics_table(results.metrics, titles)
    return Section("conformal", "Conformal sets", text, "table", table)


def _subgroups(results: Results) -> Section:
    (method, own), rows = next(iter(results.metrics.items())), []
    for name in results.subgroups:
        found, cleared = own[f"sensitivity[{name}]"], own[f"specificity[{name}]"]
        rows.append(
            {
                "Subgroup": name.replace("=", ": ", 1),
                "Patients": found["n"],
                "Controls": cleared["n"],
                "Sensitivity": cell(found),
                "Specificity": cell(cleared),
                **{
                    f"AUC, {key}": cell(its[f"auc[{name}]"]) for key, its in results.metrics.items()
                },
            }
        )
    text = (
        f"Patients against controls within each subgroup; sensitivity and specificity are those of "
        f"{method}. Patients of one stage or label stand against all the controls, so the mildest "
        "shows how well early disease is found. The intervals do not allow for the number of "
        f"subgroups: expect one in twenty to mislead. At most the {LARGEST_SUBGROUPS} largest "
        "sites are shown."
    )
    return Section("subgroups", "Subgroups", text, "table", pd.DataFrame(rows))


def _brain_age(results: Results) -> Section:
    own, visits = next(iter(results.metrics.values())), results.visits
    guess = (visits["age"] - visits["age"].median()).abs().groupby(visits["person"]).mean().mean()
    text = (
        f"Over {own['age_mae']['n']} people, labelled or not, the mean absolute error is "
        f"{cell(own['age_mae'], 1)} years. Guessing their median age would give {guess:.1f}."
    )
    for name in results.classes[1:]:
        gap = own[f"age_gap[label={name}]"]
        if gap["value"] is not None:
            text += (
                f" Against controls of the same age, the predicted age of people with {name} "
                f"differs by {cell(gap, 1)} years."
            )
    shown = visits.sample(min(len(visits), SCATTER_POINTS), random_state=0)
    table = pd.DataFrame(
        {
            "Age (years)": shown["age"],
            "Predicted age (years)": shown["age_predicted"],
            "Label": pd.Categorical(shown["label"].replace("", None), results.classes),
        }
    ).sort_values("Age (years)", ignore_index=True)
    options = {
        "x": "Age (years)",
        "y": "Predicted age (years)",
        "colour": "Label",
        "diagonal": True,
    }
    return Section("brain_age", "Brain age", text, "scatter", table, options=options)
