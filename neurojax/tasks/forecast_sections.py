"""The verdict, tables and figures of a forecasting study."""

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.evaluation import summaries, survival
from neurojax.evaluation.summaries import cell, listed, number
from neurojax.records import Section
from neurojax.tasks.forecast_outputs import fan_chart
from neurojax.tasks.forecast_rule import RISKS
from neurojax.tasks.forecast_scores import (
    COURSES,
    FEWEST_CASES,
    STRATA,
    Results,
    at_risk,
    classes_of,
)
from neurojax.tasks.task import Targets

STRATUM_TITLES = {"horizon": "Years since the last visit", "history": "Earlier visits"}
RISK_GROUPS = {"lowest half": 0.5, "next 30%": 0.8, "highest 20%": 1.0}


def verdict(results: Results, targets: Targets) -> str:
    (method, own), final = next(iter(results.metrics.items())), results.classes[-1]
    table = results.tables[method]
    exposed, area = at_risk(table, results.classes), own["auc_at_risk"]
    reached = (table["label"][exposed] == final).sum()
    said = [
        f"{method} forecast {len(table):,} visits of {table['subject'].nunique():,} people whom it "
        f"never trained on. Before {exposed.sum():,} of those visits the person was free of "
        f"{final}, and {reached:,} of them brought that diagnosis."
    ]
    if area["value"] is None:
        said.append(f"So no AUC can show how well it foresees {final}.")
    else:
        said += [
            f"It picks those out with an AUC of {cell(area)}; brackets hold 95% intervals, and "
            "0.5 is chance.",
            _against(results, "auc_at_risk", "AUC", higher_wins=True),
        ]
    for name in results.scores[:1]:
        if (covered := own[f"coverage_{name}"]["value"]) is not None:
            said += [
                f"Its forecast of {name} is off by {_error(results, name)} on average, and its "
                f"{100 * targets.coverage:g}% intervals hold {covered:.0%} of the values.",
                _against(results, f"mae_{name}", "error", higher_wins=False),
            ]
    return " ".join(filter(None, said))


def sections(results: Results, cohort: Cohort, targets: Targets) -> list[Section]:
    drawn = [_classes(results, targets), _scores(results), _comparisons(results), _courses(results)]
    drawn += [*_curves(results), *_risks(results), _coverage(results, targets)]
    drawn += [_by_stratum(results, column) for column in STRATA]
    drawn += _examples(results, cohort, targets)
    return [section for section in drawn if section.table is not None and len(section.table)]


def _against(results: Results, key: str, title: str, higher_wins: bool) -> str:
    compared = results.comparisons[key]
    return summaries.comparison_sentences(results.metrics, key, title, compared, higher_wins)


def _digits(results: Results, name: str) -> int:
    """Enough to show three figures of a score's error, be it a ratio or a volume in mm³."""
    error = next(iter(results.metrics.values()))[f"mae_{name}"]["value"] or 1
    return int(np.clip(2 - np.floor(np.log10(error)), 0, 8))


def _error(results: Results, name: str) -> str:
    return cell(next(iter(results.metrics.values()))[f"mae_{name}"], _digits(results, name))


def _by_method(results: Results, columns: dict[str, tuple[str, int]]) -> pd.DataFrame:
    """A row a method, which fits the page however many there are. A column is a key and digits."""
    cells = {
        title: [cell(own.get(key), digits) for own in results.metrics.values()]
        for title, (key, digits) in columns.items()
    }
    table = pd.DataFrame(cells, pd.Index(list(results.metrics), name="Model"))
    known = table != "n/a"
    return table.loc[known.any(axis=1), known.any(axis=0)].reset_index()


def _classes(results: Results, targets: Targets) -> Section:
    final = results.classes[-1]
    columns = {f"AUC for {final}, at risk": "auc_at_risk", "Brier, at risk": "brier_at_risk"}
    columns |= {f"AUC, leaving {k}": f"auc_conversion[from={k}]" for k in results.classes}
    columns |= {"mAUC, all visits": "mauc", "BCA, all visits": "bca"}
    text = (
        f"Each visit after a person's first is forecast from their earlier ones. 'At risk' keeps "
        f"the visits of people last seen free of {final}. TADPOLE's mAUC and BCA take every visit, "
        "so carrying the last diagnosis forward already scores well on them. Brackets hold 95% "
        f"intervals from {targets.resamples} resamples of people."
    )
    table = _by_method(results, {title: (key, 3) for title, key in columns.items()})
    return Section("metrics", "The next diagnosis", text, "table", table)


def _scores(results: Results) -> Section:
    text = "The mean absolute error (MAE) of each score's forecast, in its own units."
    method, rows = next(iter(results.metrics)), []
    for name in results.scores:
        digits, row = _digits(results, name), {"Score": name, method: _error(results, name)}
        for rival, its in list(results.metrics.items())[1:]:
            if f"mae_{name}" in its:
                row[rival] = number(its[f"mae_{name}"]["value"], digits)
        rows.append(row)
    return Section("scores", "The next scores", text, "table", pd.DataFrame(rows))


def _comparisons(results: Results) -> Section:
    titled = {"AUC, at risk": results.comparisons["auc_at_risk"]}
    titled |= {f"MAE of {name}": results.comparisons[f"mae_{name}"] for name in results.scores[:1]}
    text = (
        "Each difference is the method's value less the baseline's, on the same visits and folds, "
        "by a paired bootstrap over people. Holm's p allows for the number of baselines."
    )
    table = summaries.comparison_table(titled)
    return Section("comparisons", "Against the baselines", text, "table", table)


def _courses(results: Results) -> Section:
    before, now = classes_of(next(iter(results.tables.values())), results.classes)
    change = np.sign(now - before)[(before >= 0) & (now >= 0)]
    columns = {}
    for course in COURSES[:2]:
        columns[f"Called right, {course}"] = (f"accuracy[{course}]", 2)
        columns[f"Probability given, {course}"] = (f"probability[{course}]", 2)
        for name in results.scores[:1]:
            columns[f"{name} error, {course}"] = (f"mae_{name}[{course}]", _digits(results, name))
    text = (
        f"The diagnosis stayed the same at {(change == 0).sum():,} visits, moved to a later class "
        f"at {(change > 0).sum():,} and to an earlier one at {(change < 0).sum():,}. The table has "
        "how often the likeliest class was the right one, and the mean probability given to the "
        "right one. A conversion is rarely the likeliest outcome, so read the risks instead."
    )
    table = _by_method(results, columns)
    return Section("converters", "Converters and stable people", text, "table", table)


def _curves(results: Results) -> list[Section]:
    final = results.classes[-1]
    exposed = {name: own[at_risk(own, results.classes)] for name, own in results.tables.items()}
    pairs = {
        name: ((own["label"] == final).to_numpy(bool), own[f"p_{final}"].to_numpy())
        for name, own in exposed.items()
    }
    happened, risk = next(iter(pairs.values()))
    if not 0 < happened.sum() < len(happened):
        return []
    roc = pd.concat(summaries.roc_table(*pair).assign(model=name) for name, pair in pairs.items())
    axes = {"x": "1 - specificity", "y": "sensitivity", "colour": "model", "diagonal": True}
    bins = {"x": "predicted", "y": "observed", "points": True, "diagonal": True}
    subject = f"For {final} at the next visit, among people last seen free of it."
    text = f"{subject} Visits are grouped by the probability given. The diagonal is ideal."
    reliability = summaries.reliability_table(happened, risk)[["predicted", "observed"]]
    return [
        Section("roc", "ROC curve", subject, "lines", roc, options=axes),
        Section("calibration", "Calibration", text, "lines", reliability, options=bins),
    ]


def _risks(results: Results) -> list[Section]:
    table = next(iter(results.tables.values()))
    table = table.reindex(columns=[*RISKS.values(), "free_until", "converted_by", "unsupported"])
    table = table.dropna(subset=[*RISKS.values(), "free_until"])
    if table.empty:
        return []
    flagged = [c for c in RISKS.values() if table["unsupported"].astype(str).str.contains(c).any()]
    text = (
        "Conversion is a first diagnosis of any later class. Each AUC sets those certain to have "
        "converted by then against those certain not to; anyone who dropped out earlier, or whose "
        "visits straddle that time, is in neither group."
    )
    if flagged:
        text += (
            f"\n\nToo few training people had visits that far apart to support {listed(flagged)}. "
            "There the risk rests on the model's assumption of a steady rate between visits."
        )
    areas = _by_method(results, {f"AUC by year {y}": (f"auc_{c}", 3) for y, c in RISKS.items()})
    rank = table[RISKS[3]].rank(method="first", pct=True)
    groups = pd.cut(rank, [0, *RISK_GROUPS.values()], labels=list(RISK_GROUPS))
    curves = [
        pd.DataFrame(
            {
                "Years": list(RISKS),
                "Share converted": own[list(RISKS.values())].mean().to_numpy(),
                "observed": survival.turnbull_risk(
                    own["free_until"].to_numpy(),
                    own["converted_by"].fillna(np.inf).to_numpy(),
                    np.array(list(RISKS)),
                ),
                "Forecast risk": group,
            }
        )
        for group, own in table.groupby(groups, observed=True)
    ]
    caption = (
        "Lines are the mean forecast risk in three groups of histories. Dots are what happened, by "
        "Turnbull's estimator, which counts drop-out as censoring and not as stability."
    )
    options = {
        "x": "Years",
        "y": "Share converted",
        "points": "observed",
        "colour": "Forecast risk",
    }
    title = "Forecast and observed conversion"
    return [
        Section("risk", "Risk of conversion", text, "table", areas),
        Section("risk_curves", title, caption, "lines", pd.concat(curves), options=options),
    ]


def _coverage(results: Results, targets: Targets) -> Section:
    own = next(iter(results.metrics.values()))
    rows = [
        {
            "Score": name,
            "Coverage": cell(own[f"coverage_{name}"], 3),
            "At conversions": cell(own[f"coverage_{name}[converted]"]),
            "Mean width": number(own[f"width_{name}"]["value"], _digits(results, name)),
            "WES": number(own[f"wes_{name}"]["value"], _digits(results, name)),
            "CPA": number(own[f"cpa_{name}"]["value"]),
        }
        for name in results.scores
    ]
    text = (
        f"The share of values inside the {100 * targets.coverage:g}% intervals, whose margins were "
        "set on training people alone. It is an average over visits, and no promise for a group of "
        "them. TADPOLE's WES is the error weighted by confidence, and its CPA is how far the 50% "
        "interval's coverage lies from a half. Lower is better for both."
    )
    return Section("coverage", "Interval coverage", text, "table", pd.DataFrame(rows))


def _by_stratum(results: Results, column: str) -> Section:
    titles = {"auc_at_risk": "AUC, at risk"} | {
        f"mae_{n}": f"MAE of {n}" for n in results.scores[:1]
    }
    x = STRATUM_TITLES[column]
    rows = [
        {x: group, "metric": title, "model": method, **own[f"{key}[{column}={group}]"]}
        for key, title in titles.items()
        for group in STRATA[column]
        for method, own in results.metrics.items()
        if own.get(f"{key}[{column}={group}]", {}).get("value") is not None
    ]
    options = {"x": x, "y": "value", "low": "low", "high": "high"}
    options |= {"colour": "model", "panel": "metric"}
    text = (
        f"{x}, with 95% intervals. The groups hold different people, so they differ in more than "
        f"that. An AUC is left out where either outcome has fewer than {FEWEST_CASES} visits."
    )
    title = "By horizon" if column == "horizon" else "By length of history"
    return Section(f"by_{column}", title, text, "bars", pd.DataFrame(rows), options=options)


def _examples(results: Results, cohort: Cohort, targets: Targets) -> list[Section]:
    """Chosen by length of record and by course, never by how good the forecast was."""
    table = next(iter(results.tables.values()))
    before, now = classes_of(table, results.classes)
    people = table.assign(converts=(now > before) & (before >= 0)).groupby("subject", sort=False)
    longest = people.agg(visits=("time", "size"), converts=("converts", "any"))
    longest = longest.sort_values("visits", ascending=False, kind="stable")
    chosen = longest.groupby("converts").head(3).sort_values("converts", kind="stable")
    text = (
        "The longest records of people who stayed stable, and of people who converted. Dots were "
        f"observed. The line and its {100 * targets.coverage:g}% band forecast each visit from the "
        "ones before it."
    )
    sections = []
    for name in results.scores[:1]:
        if f"{name}_lower" not in table:
            continue
        panels = []
        for subject, converts in chosen["converts"].items():
            own = cohort.take((cohort.rows["subject"] == subject).to_numpy())
            panel = f"{subject} ({'converted' if converts else 'stable'})"
            ahead = table[table["subject"] == subject]
            panels.append(fan_chart(own, ahead, name, own.rows["time"].min()).assign(person=panel))
        x = "Years since the first visit"
        chart = pd.concat(panels).rename(columns={"years": x, "forecast": name})
        options = {"x": x, "y": name, "low": "low", "high": "high", "points": "observed"}
        options |= {"panel": "person", "private": True}  # type: ignore[dict-item]
        sections.append(Section("fan_charts", "Fan charts", text, "lines", chart, options=options))
    return sections
