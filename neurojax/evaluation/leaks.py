"""Inputs that give the label away, confounders that predict it, and the shuffled-label control.

Each check takes one row a person and sets each class against the control class. A finding must be
both large and beyond chance, given how many checks were made.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.special import bdtrc, ndtr

from neurojax.cohort.cohort import Cohort
from neurojax.records import Section

Values = Float[np.ndarray, " people"]
Cases = Bool[np.ndarray, " people"]

DEFINES, FORETELLS, CONFOUNDS = 0.95, 0.90, 0.65  # the AUC from which each is reported
BLANK_ODDS = 10
FALSE_ALARMS = 0.01  # for each of the two families: inputs, and confounders
MOST_PEOPLE = 4000  # of a class; the AUC is then known to 0.01
FEWEST_PEOPLE = 3
MOST_CODES = 12
NAME, VALUE, BLANK = "Its name", "Its value", "Whether blank"
FUTURE, CONFOUNDER = "Tells the future", "Confounder"

_DIAGNOSTIC = re.compile(
    r"^dem(?:ented|entia)?$|^dx(?:$|[^a-z]|change|curren|conv)|diagnos|hoehn|updrs|ldeltotal"
    r"|(?<![a-z])(?:cdr(?:sb|sob|sum|tot|glob|global)?|mmse|mmscore|moca|mcatot|faq|faqtotal"
    r"|nhy|np3tot|cogstate|naccudsd)(?![a-z])",
    re.IGNORECASE,
)


class Finding(NamedTuple):
    column: str
    check: str
    contrast: str
    auc: float
    p: float
    people: float
    large: bool


def find_leaks(cohort: Cohort, forecast: bool = False) -> tuple[list[str], list[Section]]:
    """Sentences for the verdict, none if all is well, and a table of the checks. No id is named.

    In a `forecast` a visit's own measures are hidden, so they cannot give its label away.
    """
    labelled = np.flatnonzero(cohort.labels >= 0)
    visits = pd.Series(labelled).groupby(cohort.rows["subject"].array[labelled], sort=False)
    first, last = visits.first().to_numpy(int), visits.last().to_numpy(int)
    inputs = [*([] if forecast else _same_visit(cohort, last)), *_future(cohort, first, last)]
    confounders = list(_confounders(cohort, last))
    flagged = [*_flagged(inputs), *_flagged(confounders)]
    named = [] if forecast else [c for c in map(str, cohort.measures) if _DIAGNOSTIC.search(c)]
    sentences = _sentences(cohort, named, flagged)
    strongest = sorted((f for f in inputs if f.check == VALUE), key=lambda f: -f.auc)[:3]
    flagged += [Finding(column, NAME, "", np.nan, np.nan, np.nan, True) for column in named]
    return sentences, [_section(sentences, flagged, [*confounders, *strongest])]


def shuffle_labels(cohort: Cohort, seed: int) -> Cohort:
    """Give each labelled person another's labels and stages, stretched over their own visits."""
    labelled = np.flatnonzero(cohort.labels >= 0)
    people = pd.factorize(cohort.rows["subject"].to_numpy()[labelled])[0]
    order = np.argsort(people, kind="stable")
    labelled, people, visits = labelled[order], people[order], np.bincount(people)
    start = np.cumsum(visits) - visits
    donors = np.random.default_rng(seed).permutation(len(visits))[people]
    visit = np.arange(len(people)) - start[people] + 1
    source = np.arange(len(cohort))
    source[labelled] = labelled[start[donors] + (visit * visits[donors] - 1) // visits[people]]
    moved = {c: cohort.rows[c].array[source] for c in ("label", "stage") if c in cohort.rows}
    return replace(cohort, rows=cohort.rows.assign(**moved))


def _contrasts(
    labels: np.ndarray, classes: tuple[str, ...], control: int | None = None
) -> Iterator[tuple[str, np.ndarray, Cases]]:
    """For each class against the control: a name, whom to take, and which of them are cases."""
    rng = np.random.default_rng(0)
    members = {k: np.flatnonzero(labels == k) for k in range(len(classes))}
    members = {
        k: rng.permutation(m)[:MOST_PEOPLE] for k, m in members.items() if len(m) >= FEWEST_PEOPLE
    }
    control = min(members, default=0) if control is None else control
    for k in members if control in members else ():
        if k != control:
            taken = np.concatenate([members[control], members[k]])
            yield f"{classes[k]} against {classes[control]}", taken, labels[taken] == k


def _columns(cohort: Cohort, rows: np.ndarray) -> Iterator[tuple[str, Values]]:
    values = cohort.measures.iloc[rows].to_numpy(float, na_value=np.nan)
    return zip(map(str, cohort.measures), values.T, strict=True)


def _same_visit(cohort: Cohort, rows: np.ndarray) -> Iterator[Finding]:
    for contrast, taken, cases in _contrasts(cohort.labels[rows], cohort.classes):
        for column, values in _columns(cohort, rows[taken]):
            found = _separation(values, cases)
            if 2 < len(pd.unique(values)) <= MOST_CODES:  # codes need not be in order
                found = max(found, _separation_by_level(values, cases))
            yield Finding(column, VALUE, contrast, *found, found[0] >= DEFINES)
            if np.isnan(values).any():
                yield Finding(column, BLANK, contrast, *_blanks(np.isnan(values), cases))


def _future(cohort: Cohort, first: np.ndarray, last: np.ndarray) -> Iterator[Finding]:
    """Among people who start alike: does a column that never changes tell who will change?"""
    first, last, labels = first[first != last], last[first != last], cohort.labels
    for start, name in enumerate(cohort.classes):
        ends = np.where(labels[first] == start, labels[last], -1)
        for contrast, taken, cases in _contrasts(ends, cohort.classes, control=start):
            contrast = f"{name} to {contrast.removesuffix(name)}staying {name}"
            clocks = cohort.rows[["age", "time"]].iloc[last[taken]].to_numpy(float).T
            clocks = [clock for clock in clocks if _separation(clock, cases)[0] < FORETELLS]
            pairs = zip(_columns(cohort, first[taken]), _columns(cohort, last[taken]), strict=True)
            for (column, early), (_, late) in pairs:
                if not np.isclose(early, late, equal_nan=True).mean() >= 0.98:
                    continue
                # An age or date of onset tells nothing until it is set beside the visit's own.
                forms = [early, np.isnan(early) * 1.0, *(clock - early for clock in clocks)]
                tried = [_separation(values, cases) for values in forms]
                auc, p, people = min(tried, key=lambda found: (found[0] < FORETELLS, found[1]))
                yield Finding(
                    column, FUTURE, contrast, auc, p * len(forms), people, auc >= FORETELLS
                )


def _confounders(cohort: Cohort, rows: np.ndarray) -> Iterator[Finding]:
    for contrast, taken, cases in _contrasts(cohort.labels[rows], cohort.classes):
        people = cohort.rows.iloc[rows[taken]]
        sex = people["sex"].map({"F": 0.0, "M": 1.0}).to_numpy(float)
        for column, found in (
            ("age", _separation(people["age"].to_numpy(float), cases)),
            ("sex", _separation(sex, cases)),
            ("site", _separation_by_level(people["site"].to_numpy(), cases)),
        ):
            if people[column].nunique() > 1:
                yield Finding(column, CONFOUNDER, contrast, *found, found[0] >= CONFOUNDS)


def _auc(values: Values, cases: Cases) -> float:
    controls, others = np.sort(values[~cases]), np.sort(values[cases])
    below = sum(np.searchsorted(controls, others, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(controls) * len(others)))


def _null_spread(values: Values, cases: Cases) -> float:
    """The standard deviation of the AUC when labels are shuffled, allowing for ties."""
    n, ties = len(values), np.unique(values, return_counts=True)[1].astype(float)
    untied = n + 1 - (ties**3 - ties).sum() / (n * (n - 1))
    return float(np.sqrt(max(untied, 1e-9) / (12 * cases.sum() * (~cases).sum())))


def _separation(values: Values, cases: Cases) -> tuple[float, float, int]:
    """The AUC in the better direction, Mann and Whitney's p, and how many people have a value."""
    values, cases = values[np.isfinite(values)], cases[np.isfinite(values)]
    if min(cases.sum(), (~cases).sum()) < FEWEST_PEOPLE:
        return 0.5, 1.0, len(values)
    excess = abs(_auc(values, cases) - 0.5)
    return 0.5 + excess, float(2 * ndtr(-excess / _null_spread(values, cases))), len(values)


def _separation_by_level(levels: np.ndarray, cases: Cases) -> tuple[float, float, int]:
    """As `_separation`, scoring each half of the people by their level's rate in the other half."""
    codes = pd.factorize(levels, use_na_sentinel=False)[0]
    odd, aucs, spreads = np.arange(len(cases)) % 2 == 1, [], []
    for half in (odd, ~odd):
        ill, total = (
            np.bincount(codes[who], minlength=codes.max() + 1) for who in (~half & cases, ~half)
        )
        rates = ((ill + cases[~half].mean()) / (total + 1))[codes[half]]
        aucs.append(_auc(rates, cases[half]))
        spreads.append(_null_spread(rates, cases[half]))
    # The halves are not independent, so their mean is taken to be as noisy as one of them.
    return float(np.mean(aucs)), float(ndtr((0.5 - np.mean(aucs)) / np.mean(spreads))), len(cases)


def _blanks(blank: Cases, cases: Cases) -> tuple[float, float, int, bool]:
    """Even a few blanks matter if nearly all fall in one class, so this goes by the odds ratio."""
    if blank[cases].mean() < blank[~cases].mean():
        cases = ~cases
    (a, b), (c, d) = (((blank & who).sum(), (~blank & who).sum()) for who in (cases, ~cases))
    gap = a / (a + b) - c / (c + d)
    tails = bdtrc(a - 1, a + c, cases.mean()), bdtrc(d - 1, b + d, 1 - cases.mean())
    large = (gap >= 0.1 and a * d >= BLANK_ODDS * b * c) or gap >= 0.4
    return 0.5 + gap / 2, float(4 * min(tails)), len(cases), bool(large)


def _flagged(findings: list[Finding]) -> list[Finding]:
    """The strongest finding for each column and check, strongest first."""
    found = [f for f in findings if f.large and f.p * len(findings) < FALSE_ALARMS]
    best = {(f.column, f.check): f for f in sorted(found, key=lambda f: f.auc)}
    return sorted(best.values(), key=lambda f: -f.auc)


def _listed(items: list[str], most: int = 4) -> str:
    items = [*items[:most], f"{len(items) - most} more"] if len(items) > most else items
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _sentences(cohort: Cohort, named: list[str], flagged: list[Finding]) -> list[str]:
    sentences = []
    if named:
        sentences.append(
            f"Possible leak: diagnoses are made from {_listed(named)}, so predicting the same "
            "visit's diagnosis from such an input is circular."
        )
    for check, sentence in {
        VALUE: "Possible leak: one input alone all but defines the label: {}.",
        BLANK: "Possible leak: whether an input is blank tells the label: {}.",
        FUTURE: "Possible leak: an input that is the same at every visit tells a later label: {}.",
        CONFOUNDER: "Confounding: the label can be predicted from {} alone, and a model may learn "
        "that in place of the disease.",
    }.items():
        if found := [f"{f.column} (AUC {f.auc:.2f})" for f in flagged if f.check == check]:
            sentences.append(sentence.format(_listed(found)))
    ids = cohort.rows["subject"].groupby(cohort.groups).nunique()
    if linked := ids[ids > 1].sum():
        sentences.append(
            f"{linked} ids share a scan, a row of measures or a group with another id; "
            "linked ids are kept in one fold."
        )
    return sentences


def _section(sentences: list[str], flagged: list[Finding], others: list[Finding]) -> Section:
    text = (
        "Each input, and whether it is blank, was tried alone as a predictor of the label, as were "
        "age, sex and site, on each person's last labelled row. The table has whatever was "
        "flagged, the confounders and the strongest single inputs. The AUC of site is "
        "cross-validated, so chance can take it below 0.5. "
        + ("The verdict names the findings." if sentences else "Nothing was flagged.")
    )
    table = pd.DataFrame(
        [
            (f.column, f.check, f.contrast, f.people, f.auc, "flagged" if flag else "not flagged")
            for flag, findings in (
                (True, flagged),
                (False, [f for f in others if f not in flagged]),
            )
            for f in findings
        ],
        columns=["Column", "Check", "Classes", "People", "AUC", "Result"],
    )
    return Section("leak_checks", "Leak checks", text, "table", table)
