import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from neurojax.evaluation.leaks import find_leaks, shuffle_labels

ILL = np.arange(200) % 2 == 1
LABELS = np.where(ILL, "AD", "CN")


def flagged(cohort, **options):
    table = find_leaks(cohort, **options)[1][0].table
    table = table[table["Result"] == "flagged"]
    return set(zip(table["Column"], table["Check"], strict=True))


def test_an_input_that_defines_the_label_is_named_and_a_good_marker_is_not(make_cohort):
    rng = np.random.default_rng(0)
    measures = {
        "giveaway": (rng.normal(size=200) - 3 * ILL).round(),
        "marker": rng.normal(size=200) + 1.5 * ILL,
        "code": np.where(ILL, 5, rng.choice([1, 9], 200)),
        "ses": np.where(ILL & (rng.random(200) < 0.3), np.nan, 1),
        "patchy": np.where(rng.random(200) < 0.3, np.nan, 1),
    }
    cohort = make_cohort(range(200), measures, label=LABELS)
    expected = {("giveaway", "Its value"), ("code", "Its value"), ("ses", "Whether blank")}
    assert flagged(cohort) == expected
    sentences, (section,) = find_leaks(cohort)
    assert "giveaway" in sentences[0] and "ses" in sentences[1]
    aucs = section.table.set_index("Column")["AUC"]
    assert aucs["marker"] == pytest.approx(roc_auc_score(ILL, measures["marker"]))
    assert not flagged(cohort, forecast=True)


def test_the_instruments_of_diagnosis_are_known_by_name(make_cohort):
    def named(column):
        return bool(find_leaks(make_cohort(range(4), {column: 1.0}, label=LABELS[:4]))[0])

    assert all(map(named, ["CDR", "CDRSB_bl", "global cdr", "DXCHANGE", "MMSE", "NP3TOT", "dem"]))
    assert not any(map(named, ["hippocampus_dx", "dem_education", "Cdrom", "dxa_fat", "APOE4"]))


@pytest.mark.parametrize("column", ["age", "sex", "site"])
def test_a_confounder_is_named(make_cohort, column):
    rng = np.random.default_rng(0)

    def columns(hint):
        return {
            "age": 70 + 8 * hint + 5 * rng.normal(size=200),
            "sex": np.where(hint, "M", "F"),
            "site": (3 * hint + rng.integers(3, size=200)).astype(str),
        }

    chosen = columns(rng.random(200) < 0.5) | {
        column: columns(ILL ^ (rng.random(200) < 0.15))[column]
    }
    cohort = make_cohort(range(200), label=LABELS, **chosen)
    assert flagged(cohort) == {(column, "Confounder")}
    assert f"from {column} (AUC" in find_leaks(cohort)[0][0]


@pytest.mark.parametrize("people", [8, 20, 60])
def test_noise_rarely_raises_an_alarm_however_many_visits_or_sites(make_cohort, people):
    alarms = 0
    for seed in range(50):
        rng, person = np.random.default_rng(seed), np.repeat(np.arange(people), 5)
        noise = np.where(rng.random((people, 20)) < 0.2, np.nan, rng.normal(size=(people, 20)))
        drawn = {
            "age": rng.normal(70, 5, people),
            "sex": rng.choice(["F", "M"], people),
            "site": rng.integers(people // 2, size=people).astype(str),
            "label": LABELS[:people],
        }
        cohort = make_cohort(person, noise[person], **{k: v[person] for k, v in drawn.items()})
        alarms += bool(find_leaks(cohort)[0])
    assert alarms <= 2


def test_paquid_columns_that_tell_the_future_are_found(make_cohort, real_data):
    table = pd.read_csv(real_data / "paquid/paquid.csv")
    label = np.where((table["dem"] == 1) & (table["age"] >= table["agedem"]), "AD", "CN")
    measures = table.drop(columns=["ID", "age"])
    cohort = make_cohort(table["ID"], measures, label=label, age=table["age"])
    inputs = {found for found in flagged(cohort, forecast=True) if found[1] != "Confounder"}
    assert inputs == {("dem", "Tells the future"), ("agedem", "Tells the future")}


def test_oasis_leaks_through_cdr_and_a_blank_ses(make_cohort, real_data):
    table = pd.read_csv(real_data / "oasis1_slab/oasis_cross-sectional.csv").dropna(subset="CDR")
    table = table[table["Age"] >= 60].reset_index()
    measures = table[["Educ", "SES", "CDR", "eTIV", "nWBV", "ASF"]]
    label = np.where(table["CDR"] > 0, "AD", "CN")
    cohort = make_cohort(table["ID"], measures, label=label, age=table["Age"], sex=table["M/F"])
    assert flagged(cohort) == {("CDR", "Its name"), ("CDR", "Its value"), ("SES", "Whether blank")}


def test_linked_ids_are_counted_but_not_named(make_cohort):
    sentences, (section,) = find_leaks(
        make_cohort(["Ann", "Bob", "Cy"], group=["Ann", "Ann", "Cy"])
    )
    assert len(sentences) == 1 and sentences[0].startswith("2 ids")
    assert "Ann" not in sentences[0] + section.text and section.table.empty


def test_shuffling_moves_whole_people_and_leaves_the_unlabelled(make_cohort):
    visits = np.random.default_rng(0).integers(1, 4, 200)
    label = np.repeat(np.where(np.arange(200) < 20, "", LABELS), visits)
    cohort = make_cohort(np.repeat(np.arange(200), visits), label=label, stage=label)
    rows = shuffle_labels(cohort, 1).rows
    before, after = (
        r.groupby("subject")["label"].agg("".join).str[:2] for r in (cohort.rows, rows)
    )
    assert rows.groupby("subject")["label"].nunique().max() == 1
    assert sorted(before) == sorted(after) and ((before == "") == (after == "")).all()
    assert 0.4 < (before == after).mean() < 0.7
    assert rows["stage"].tolist() == rows["label"].tolist()
    assert rows.equals(shuffle_labels(cohort, 1).rows)
    assert not rows.equals(shuffle_labels(cohort, 2).rows)


def test_shuffling_keeps_the_order_of_a_conversion(make_cohort):
    cohort = make_cohort([*"aaaabb"], label=["CN", "CN", "CN", "CN", "CN", "AD"])
    seen = {" ".join(shuffle_labels(cohort, seed).rows["label"]) for seed in range(10)}
    assert seen == {"CN CN CN CN CN AD", "CN CN AD AD CN CN"}
