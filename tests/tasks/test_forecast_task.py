from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.tasks import forecast
from neurojax.tasks.forecast_rule import ENDINGS, RISKS, UNSUPPORTED
from neurojax.tasks.forecast_visits import LONGEST_HISTORY, unpack, varying
from neurojax.tasks.task import Targets

CLASSES = ("CN", "MCI", "AD")
nan = np.nan


def cohort(visits, **measures):
    rows = pd.DataFrame(visits, columns=["subject", "time", "label"]).astype({"time": float})
    rows = rows.assign(visit=rows.index.astype(str), age=70 + rows["time"], sex="F", site="")
    rows = rows.assign(file="visits.csv", row=rows.index + 2)
    return Cohort(rows, pd.DataFrame(measures, rows.index, dtype=float), CLASSES)


def random_cohort(rng, people=12):
    subjects = np.repeat([f"s{n}" for n in range(people)], rng.integers(1, 7, people))
    times, labels = rng.integers(0, 9, len(subjects)), rng.choice(["", *CLASSES], len(subjects))
    scores = np.where(rng.random(len(subjects)) < 0.3, nan, rng.normal(size=len(subjects)))
    return cohort(list(zip(subjects, times, labels, strict=True)), score=scores)


@pytest.mark.parametrize("seed", range(5))
def test_a_question_holds_nothing_of_its_visit_or_later_ones_but_the_time(seed):
    rng = np.random.default_rng(seed)
    clean = random_cohort(rng)  # unsorted, with visits that share a time
    asked, truth = forecast.questions(clean), forecast.answers(clean)
    for question in rng.choice(len(truth), 4, replace=False):
        subject, time = truth.loc[question, ["subject", "time"]]
        rows, measures = clean.rows.copy(), clean.measures.copy()
        hidden = (rows["subject"] != subject) | (rows["time"] >= time)
        rows.loc[hidden, ["label", "age", "sex", "site", "visit"]] = ["AD", 99.0, "M", "x", "y"]
        measures[hidden] = 1e6
        altered = forecast.questions(replace(clean, rows=rows, measures=measures))
        block = asked.rows["question"] == question
        assert block.any()
        pd.testing.assert_frame_equal(altered.rows[block], asked.rows[block])
        pd.testing.assert_frame_equal(altered.measures[block], asked.measures[block])


def test_a_long_history_keeps_its_first_visit_and_its_latest():
    long = cohort([("a", t / 100, "CN") for t in range(1000)], score=range(1000))
    asked = forecast.questions(long)
    assert len(asked) <= 999 * LONGEST_HISTORY
    np.testing.assert_array_equal(unpack(asked).measures[-1, :, 0], [0, *range(984, 999)])
    assert forecast.answers(long)["history"].iloc[-1] == 999


def test_conversion_lies_between_two_diagnoses_and_drop_out_is_censoring():
    visits = [("a", 0, "CN"), ("a", 1, "CN"), ("a", 2, ""), ("a", 4, "MCI"), ("a", 6, "CN")]
    visits += [("b", 0, "MCI"), ("b", 3, "MCI"), ("b", 5, ""), ("c", 0, "AD"), ("c", 1, "AD")]
    visits += [("d", 0, ""), ("d", 1, "AD"), ("e", 0, "CN")]
    table = forecast.answers(cohort(visits))
    assert "".join(table["subject"]) == "aaaabbcd"
    assert table["last_label"].tolist() == ["CN", "CN", "CN", "MCI", "MCI", "MCI", "AD", ""]
    np.testing.assert_array_equal(table["free_until"], [1, 0, 0, 2, 3, 0, nan, nan])
    np.testing.assert_array_equal(table["converted_by"], [4, 3, 2, nan, nan, nan, nan, nan])


def test_only_measures_that_change_are_scores_and_codes_never_are():
    visits = [("a", 0, ""), ("a", 1, "")]
    assert varying(cohort(visits, score=[1, 2], school=[9, 9], **{"code:x": [1, 2]})) == ["score"]


def test_prepare_names_visits_without_a_time_and_refuses_days():
    kept = forecast.prepare(cohort([("a", 0, "CN"), ("a", nan, "CN"), ("a", 2, "AD")], age=1))
    assert len(kept) == 2 and kept.problems[0].row == 3 and kept.measures.empty
    with pytest.raises(InputError, match="not in years"):
        forecast.prepare(cohort([("a", 0, "CN"), ("a", 730, "CN")]))
    with pytest.raises(InputError, match="columns.time"):
        forecast.prepare(cohort([("a", nan, "CN"), ("a", nan, "CN")]))


@pytest.mark.parametrize("horizon", [None, 0, -1, 31, nan])
def test_an_impossible_horizon_is_refused(horizon):
    with pytest.raises(InputError, match="--horizon"):
        forecast.ask(cohort([("a", 0, "CN")]), horizon)


def overconfident(seed, people=600):
    """Visits 3 years apart, and forecasts of a whole-number score with far too narrow intervals."""
    rng = np.random.default_rng(seed)
    visits = [(f"s{n}", 3 * t, rng.choice(CLASSES)) for n in range(people) for t in range(3)]
    centre = rng.uniform(10, 31, len(visits))
    made = cohort(visits, score=rng.normal(centre, 3).round().clip(0, 30))
    table = forecast.answers(made)
    centre = centre[table["visit"].astype(int)]
    table[[f"score_{ending}" for ending in ENDINGS]] = centre[:, None] + [0, -1, 1, -0.1, 0.1]
    table[[f"p_{name}" for name in CLASSES]] = rng.dirichlet([2, 2, 2], len(table))
    table[list(RISKS.values())] = np.sort(rng.random((len(table), len(RISKS))))
    return made, table


def test_the_rule_restores_coverage_keeps_to_possible_scores_and_flags_horizons():
    rule = forecast.calibrate(overconfident(0)[1], CLASSES, Targets(coverage=0.8))
    table = overconfident(1)[1]
    table.loc[0, "horizon"] = 12
    table = forecast.decide(rule, table)
    assert table["score"].between(
        table["score_lower"], table["score_upper"]
    ).mean() == pytest.approx(0.8, abs=0.035)
    nested = table[[f"score_{e}" for e in ("lower", "lower50", "predicted", "upper50", "upper")]]
    assert (np.diff(nested) >= 0).all() and nested.max(axis=None) == 30
    assert (table["score_predicted"] % 1 == 0).all()
    assert table["qc"][:2].tolist() == [UNSUPPORTED, "ok"]
    assert (table["unsupported"] == "risk_1y risk_2y").all()


def test_the_headline_scores_only_people_at_risk_and_the_verdict_admits_a_loss():
    made, table = overconfident(0, people=80)
    oracle = table.assign(**{f"p_{name}": 0.1 + 0.7 * (table["label"] == name) for name in CLASSES})
    evidence = forecast.evaluate({"ours": table, "oracle": oracle}, made, Targets(resamples=50), 0)
    ours, free = evidence.metrics["ours"], table[table["last_label"] != "AD"]
    assert ours["auc_at_risk"]["value"] == pytest.approx(
        roc_auc_score(free["label"] == "AD", free["p_AD"])
    )
    assert ours["mae_score"]["value"] == pytest.approx(
        (table["score"] - table["score_predicted"]).abs().mean()
    )
    assert "is worse than the baseline oracle" in evidence.verdict
