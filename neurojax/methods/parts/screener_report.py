"""The screener's operating points, occlusion and LDA view."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.slices import Cutting, as_slices, read_slices
from neurojax.evaluation import metrics as m
from neurojax.evaluation.calibration import conformal_floor
from neurojax.evaluation.paired import compare, paired_bootstrap
from neurojax.evaluation.summaries import cell, p_value
from neurojax.features.slices import REGIONS
from neurojax.methods.parts.slice_results import Scored, as_picture, person_means
from neurojax.records import Model, Section
from neurojax.tasks.classify_scores import probabilities, risk

POINTS = {"sensitive": "Target sensitivity", "balanced": "Balanced", "zero_miss": "Zero miss"}
MOST_DOTS = 1500


def operating_points(
    validation: pd.DataFrame, classes: Sequence[str], config: ConfigDict
) -> dict[str, float]:
    """Thresholds on a person's mean risk, from people whom the model never trained on."""
    people = person_means(validation[validation["label"].isin(classes)])
    risks, patient = (
        risk(probabilities(people, classes)),
        (people["label"] != classes[0]).to_numpy(),
    )
    if patient.all() or not patient.any():
        return dict.fromkeys(POINTS, 0.0)
    cuts = np.append(1.0, np.unique(risks)[::-1])
    false_alarms, found = m.roc_curve(patient, risks)
    best = int(np.argmax(found - false_alarms))
    return {
        "sensitive": conformal_floor(
            risks[patient], np.ones(patient.sum()), config.evidence.sensitivity
        ),
        "balanced": float(cuts[best : best + 2].mean()),
        "zero_miss": float(risks[patient].min()),
    }


def sections(scored: Scored, cohort: Cohort, config: ConfigDict) -> list[Section]:
    return [_points(scored, config), _slider(scored, config), _occlusion(scored, cohort, config)]


def sheet(model: Model, row: Cohort, prediction: pd.Series) -> list[Section]:
    own = 1 - prediction[f"p_{model['classes'][0]}"]
    table = pd.DataFrame(
        [
            [POINTS[name], cut, "yes" if own >= cut else "no"]
            for name, cut in model["points"].items()
        ],
        columns=["Point", "Threshold", "Reached"],
    )
    text = (
        f"The risk here is {own:.3f}. The thresholds were set for the mean over a person's slices, "
        "so average the risks if you have several."
    )
    return [Section("operating_points", "Operating points", text, "table", table)]


def lda_view(train: Cohort, test: Cohort, known: np.ndarray, new: np.ndarray) -> Section:
    """Held-out slices on the discriminants of the training slices' components."""
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    classes = len(np.unique(train.labels))
    lda = LinearDiscriminantAnalysis("eigen", 0.1, np.full(classes, 1 / classes))
    places = lda.fit(known, train.labels).transform(new)
    second = "Second discriminant" if classes > 2 else "First principal component"
    table = pd.DataFrame(
        {
            "First discriminant": places[:, 0],
            second: places[:, 1] if classes > 2 else new[:, 0],
            "Class": pd.Categorical(test.rows["label"], test.classes),
        }
    )
    accuracy = m.balanced_accuracy(test.labels, lda.predict(new)).value
    text = (
        "The first fold's held-out slices, on directions fitted to its training slices. One "
        "person's slices lie together, so a cluster may be one person."
    )
    text += f" Straight boundaries give a balanced accuracy of {accuracy:.2f}." * (accuracy >= 0)
    options = {"x": "First discriminant", "y": second, "colour": "Class"}
    shown = table.iloc[:: -(-len(table) // MOST_DOTS)]
    return Section("lda", "LDA view", text, "scatter", shown, options=options)


def _points(scored: Scored, config: ConfigDict) -> Section:
    people, rows = scored.people, []
    patient = scored.labels(people) > 0
    for point, title in POINTS.items():
        positive = scored.risk(people) >= people[point].to_numpy()
        low, high = people[point].agg(["min", "max"]).map("{:.2f}".format)
        row = {"Point": title, "Threshold": low if low == high else f"{low} to {high}"}
        for name, wrong, among in (
            ("Missed", ~positive, patient),
            ("False alarms", positive, ~patient),
        ):
            row[name] = f"{np.sum(wrong & among):,} of {among.sum():,}"
            row[f"{name}, rate"] = cell(scored.summary(m.share(wrong, among), people))
        rows.append(row)
    text = (
        "Each fold chose three thresholds on its validation people: one to find "
        f"{config.evidence.sensitivity:.0%} of new patients, one with the greatest sum of "
        "sensitivity and specificity, and the highest that missed none of them. The errors are of "
        "held-out people, each judged by the mean over their slices; a threshold that missed no "
        "validation patient can miss a new one."
    )
    return Section("operating_points", "Operating points", text, "table", pd.DataFrame(rows))


def _slider(scored: Scored, config: ConfigDict) -> Section:
    patient, thresholds = scored.labels(scored.people) > 0, np.arange(101) / 100
    positive = scored.risk(scored.people) >= thresholds[:, None]
    counts = {"found": positive[:, patient].sum(1), "false_alarms": positive[:, ~patient].sum(1)}
    text = (
        "Held-out people, with one threshold for all folds. The buttons go to the folds' mean "
        "thresholds. A threshold that is picked here has seen the test set, so its errors are "
        "optimistic."
    )
    marks = {title: float(scored.people[point].mean()) for point, title in POINTS.items()}
    options = {"marks": marks, "prevalence": config.evidence.prevalence}
    table = pd.DataFrame({"threshold": thresholds, **counts})
    return Section("slider", "Try a threshold", text, "threshold", table, options=options)


def _occlusion(scored: Scored, cohort: Cohort, config: ConfigDict) -> Section:
    people, bootstrap = scored.people, scored.bootstrap
    patient, index = scored.labels(people) > 0, bootstrap.index(people["group"])
    whole, *hidden = (
        bootstrap.estimate(m.auc(patient, np.asarray(risks)), index)
        for risks in (scored.risk(people), *(people[region] for region in REGIONS))
    )
    drops = compare({r: paired_bootstrap(whole, h) for r, h in zip(REGIONS, hidden, strict=True)})
    table = pd.DataFrame(
        [[region, cell(drop, 3), p_value(drop["p_holm"])] for region, drop in drops.items()],
        columns=["Region", "AUC lost", "Holm's p"],
    )
    slices = as_slices(cohort, Cutting(**config.slices))
    shown = read_slices(slices, np.arange(0, len(slices), -(-len(slices) // 200))).astype(float)
    mean = shown.mean(0)
    typical = shown[np.square(shown - mean).sum((1, 2)).argmin()] if config.report.ids else mean
    text = (
        "Each region in turn was replaced by the training slices' mean, and held-out people were "
        "scored again. The 95% intervals are paired, over people. A loss shows what this model "
        "relies on, and no loss may only mean that other regions say the same. The regions are "
        "fixed parts of the picture, not anatomy. Point at one, or reach it with the Tab key."
    )
    boxes = [[a / 16, 1 - d / 16, c / 16, 1 - b / 16] for a, b, c, d in REGIONS.values()]
    options = {"boxes": boxes, "private": config.report.ids}
    arrays = {"A typical slice" if config.report.ids else "The mean slice": as_picture(typical)}
    return Section("occlusion", "Hiding each region", text, "regions", table, arrays, options)
