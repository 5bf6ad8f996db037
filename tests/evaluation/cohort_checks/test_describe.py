from dataclasses import replace

import numpy as np

from neurojax.cohort.cohort import FlowStep
from neurojax.errors import Problem
from neurojax.evaluation.describe import describe_cohort, table_one


def test_table_one_counts_each_person_at_their_first_labelled_visit(make_cohort):
    cohort = make_cohort(
        [*"aaabcd"],
        {"volume": [9.0, 2.0, 9.0, 4.0, np.nan, 6.0]},
        label=["", "CN", "AD", "CN", "AD", ""],
        age=[59.0, 60, 62, 70, 80, np.nan],
        time=[0.0, 1, 3, 0, 0, 0],
        sex=[*"FFFMF", ""],
    )
    table = table_one(cohort).table
    assert list(table.columns) == ["", "CN", "AD", "No label", "All"]
    lines = {name.strip(): cells for name, *cells in table.to_numpy().tolist()}
    assert lines["People"] == ["2", "1", "1", "4"]
    assert lines["Rows"] == ["4", "1", "1", "6"]
    assert lines["Age in years, mean (SD)"] == ["65.0 (7.1)", "80.0", "", "70.0 (10.0)"]
    assert lines["female"] == ["1 (50)", "1 (100)", "0 (0)", "2 (50)"]
    assert lines["Label changes later, n (%)"][0] == "1 (50)"
    assert lines["volume, mean (SD)"] == ["3.0 (1.4)", "", "6.0", "4.0 (2.0)"]


def test_every_exclusion_is_shown_and_only_private_sections_name_ids_or_files(make_cohort):
    cohort = make_cohort(["secret1", "secret2", "secret3"], label=["CN", "AD", "AD"])
    problem = Problem("excluded", "secret3 has no scan.", file="/home/me/ours.csv", row=4)
    cohort = replace(cohort, flow=(FlowStep("Rows read", 3, 3),), problems=(problem,))
    flow, table, problems = describe_cohort(cohort.exclude(np.arange(3) == 2, "No scan"))
    assert flow.table.to_numpy().tolist() == [["Rows read", 3, 3], ["No scan", 2, 2]]
    assert problems.options["private"]
    assert problems.table.to_numpy().tolist() == [["Left out", "ours.csv", 4, problem.message]]
    public = "".join(section.text + section.table.to_csv() for section in (flow, table))
    assert "secret" not in public and "ours" not in public


def test_a_cohort_of_bare_ids_is_described_under_its_own_names_when_external(make_cohort):
    flow, table = describe_cohort(make_cohort(range(3)), external=True)
    assert (flow.name, table.name) == ("external_cohort_flow", "external_table_one")
    assert table.table.to_numpy().tolist() == [["People", "3"]]
