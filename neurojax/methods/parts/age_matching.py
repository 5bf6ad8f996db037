"""Whether a result survives when patients and controls are of one age."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.evaluation.bootstrap import Bootstrap
from neurojax.evaluation.metrics import auc
from neurojax.evaluation.summaries import cell, first_repeat
from neurojax.records import Section

CALIPER_YEARS = 3.0
MOST_PEOPLE = 2000  # of each side; a larger cohort is sampled
FEWEST_PAIRS = 5


def matched(
    ages: Float[np.ndarray, " people"], patient: Bool[np.ndarray, " people"], seed: int
) -> Bool[np.ndarray, " people"]:
    """Who is in a pair of a patient and a control. The closest pairs are made first."""
    rng = np.random.default_rng(seed)
    ones, others = (rng.permutation(np.flatnonzero(s))[:MOST_PEOPLE] for s in (patient, ~patient))
    gaps = np.abs(ages[ones, None] - ages[others])
    near = np.argwhere(gaps <= CALIPER_YEARS)
    taken = np.zeros(len(ages), bool)
    for one, other in near[np.argsort(gaps[*near.T], stable=True)].tolist():
        if not taken[ones[one]] and not taken[others[other]]:
            taken[[ones[one], others[other]]] = True
    return taken


def conclude(
    tables: dict[str, pd.DataFrame], cohort: Cohort, config: ConfigDict
) -> tuple[list[str], list[Section]]:
    """Each method's AUC for patients against controls beside age alone, in all and in pairs."""
    method, tables = next(iter(tables)), {k: first_repeat(table) for k, table in tables.items()}
    rows = tables[method].reindex(columns=["subject", "label", "age"]).rename(columns=str.title)
    rows = rows.assign(**{k: 1 - t[f"p_{cohort.classes[0]}"] for k, t in tables.items()})
    rows = rows[rows["Label"].isin(cohort.classes)].dropna(subset="Age")
    cases = rows.groupby(["Subject", "Label"], as_index=False).mean().drop_duplicates("Subject")
    patient = (cases["Label"] != cohort.classes[0]).to_numpy()
    paired = matched(cases["Age"].to_numpy(), patient, config.seed)
    pairs = paired.sum() // 2
    if pairs < FEWEST_PAIRS:
        return [f"Only {pairs} patients have a control of their age, so age may explain this."], []
    table = pd.DataFrame({"Score": [*tables, "age alone"]})
    groups = {
        f"All {len(cases):,} people": np.ones_like(paired),
        f"{pairs:,} matched pairs": paired,
    }
    for title, chosen in groups.items():
        own = cases[chosen]
        bootstrap = Bootstrap(own["Subject"], config.evidence.resamples, config.seed)
        scores = [auc(patient[chosen], own[name].to_numpy()) for name in [*tables, "Age"]]
        people = bootstrap.index(own["Subject"])
        table[title] = [cell(bootstrap.estimate(score, people).summary()) for score in scores]
    sentence = (
        f"Age alone gives an AUC of {table.iloc[-1, 1]}. Within {pairs:,} age-matched pairs, "
        f"{method} gives {table.iloc[0, 2]} and age {table.iloc[-1, 2]}."
    )
    text = (
        "AUCs of held-out predictions. Each patient is paired with the nearest free control within "
        f"{CALIPER_YEARS:g} years. What is lost between the columns may have been age."
    )
    return [sentence], [Section("age_matched", "Beside age alone", text, "table", table)]
