import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.splits import assign_folds, inner_parts
from neurojax.errors import InputError
from neurojax.report import write_page
from neurojax.tasks import classify
from neurojax.tasks.task import Targets

TARGETS = Targets(resamples=200)
TWO, THREE = ("CN", "AD"), ("CN", "MCI", "AD")


def cohort_of(people=150, classes=TWO, visits=1, seed=0):
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(people), visits)
    label = rng.choice([*classes, ""], people)
    traits = {
        "subject": [f"s{i}" for i in range(people)],
        "label": label,
        "sex": rng.choice(["F", "M", ""], people),
        "site": rng.choice(["<b>x</b>", "y"], people),
        "age": rng.uniform(55, 90, people),
        "stage": np.where(label == "CN", "0", rng.choice(["2", "10"], people)),
    }
    rows = pd.DataFrame(traits).iloc[person].reset_index(drop=True)
    rows = rows.assign(visit=(rows.index % visits).astype(str), time=1.0, file="t.csv", row=2)
    return Cohort(rows, pd.DataFrame({"x": rng.normal(size=len(rows))}), classes)


def guess(cohort, skill=1.0, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(cohort), len(cohort.classes)))
    chances = softmax(noise + skill * np.eye(len(cohort.classes))[cohort.labels], axis=1)
    columns = {f"p_{name}": p for name, p in zip(cohort.classes, chances.T, strict=True)}
    return classify.answers(cohort).assign(**columns)


def decided(cohort, skill=1.0, seed=0):
    rule = classify.calibrate(guess(cohort, skill, seed + 100), cohort.classes, TARGETS)
    return classify.decide(rule, guess(cohort, skill, seed))


def evaluate(cohort, **predictions):
    evidence = classify.evaluate(predictions, cohort, TARGETS, 0)
    json.dumps(evidence.metrics, allow_nan=False)
    assert "nan" not in evidence.verdict and "None" not in evidence.verdict
    return evidence


def values(evidence, method="net"):
    return {key: summary["value"] for key, summary in evidence.metrics[method].items()}


def test_questions_show_only_inputs_and_what_the_method_reads():
    cohort = cohort_of()
    cohort.rows[["segmentation", "bmi", "unforeseen", "image"]] = "secret", 25.0, 1, "a.nii"
    asked = classify.questions(replace(cohort, truth={"planted": np.ones(3)}))
    assert not {"segmentation", "bmi", "unforeseen", "stage"} & set(asked.rows)
    assert (asked.labels == -1).all() and asked.rows[["age", "time"]].isna().all(axis=None)
    assert asked.truth is None and asked.measures.equals(cohort.measures)
    reading = classify.questions(cohort, ("age", "bmi", "label"))
    assert reading.rows[["age", "bmi", "image"]].equals(cohort.rows[["age", "bmi", "image"]])
    assert (reading.labels == -1).all()


def test_answers_have_only_the_columns_that_apply():
    cohort = cohort_of()
    assert list(classify.answers(cohort)) == ["subject", "visit", "label", "age"]
    cohort.rows[["age", "image", "slice"]] = np.nan, "a.png", 3
    assert list(classify.answers(cohort)) == ["subject", "visit", "label", "input", "slice"]


@pytest.mark.parametrize("classes", [TWO, THREE])
def test_the_rule_is_json_and_decides_each_row_alone(classes):
    table = guess(cohort_of(classes=classes))
    rule = classify.calibrate(table, classes, TARGETS)
    batch = classify.decide(rule, table)
    for rows in ([0], [7, 3], []):
        alone = classify.decide(json.loads(json.dumps(rule)), table.iloc[rows])
        pd.testing.assert_frame_equal(alone, batch.iloc[rows])
    likeliest = np.array(classes)[batch.filter(like="p_").to_numpy().argmax(axis=1)]
    assert all(name in kept.split("|") for name, kept in zip(likeliest, batch["set"], strict=True))


def test_copies_of_a_persons_rows_change_neither_rule_nor_evidence():
    cohort = cohort_of()
    table = decided(cohort)
    copied = pd.concat([table, *[table[:30]] * 7]).sample(frac=1, random_state=0)
    once, again = (classify.calibrate(each, TWO, TARGETS) for each in (table, copied))
    assert once["threshold"] == pytest.approx(again["threshold"], abs=1e-6)
    assert once["set_floor"] == pytest.approx(again["set_floor"], abs=1e-6)
    expected, found = (evaluate(cohort, net=each).metrics["net"] for each in (table, copied))
    for key in ("auc", "coverage", "threshold_sensitivity"):
        assert found[key] == pytest.approx(expected[key])


@pytest.mark.parametrize("classes", [TWO, THREE])
def test_threshold_and_sets_keep_their_promise_on_new_people(classes):
    cohort = cohort_of(4000, classes, visits=2)
    found = values(evaluate(cohort, net=decided(cohort)))
    assert found["threshold_sensitivity"] == pytest.approx(0.9, abs=0.02)
    assert found["coverage"] == pytest.approx(0.9, abs=0.02)
    assert found["threshold_specificity"] > 0.2 and found["set_size"] < 0.8 * len(classes)


def test_a_person_is_scored_by_their_mean_under_each_label_they_had():
    cohort = cohort_of(visits=3)
    cohort.rows.loc[2:90:3, "label"] = "AD"
    table = decided(cohort)
    evidence = evaluate(cohort, net=table, linear=decided(cohort, seed=1))
    labelled = table[table["label"] != ""].assign(sex=cohort.rows["sex"])
    cases = labelled.groupby(["subject", "label", "sex"], as_index=False)["p_AD"].mean()
    ill, called, women = cases["label"] == "AD", cases["p_AD"] > 0.5, cases["sex"] == "F"
    expected = {
        "auc": sk.roc_auc_score(ill, cases["p_AD"]),
        "accuracy": sk.accuracy_score(ill, called),
        "balanced_accuracy": sk.balanced_accuracy_score(ill, called),
        "f1": sk.f1_score(ill, called),
        "brier": sk.brier_score_loss(ill, cases["p_AD"]),
        "sensitivity": sk.recall_score(ill, called),
        "specificity": sk.recall_score(~ill, ~called),
        "auc[sex=F]": sk.roc_auc_score(ill[women], cases["p_AD"][women]),
    }
    assert {key: values(evidence)[key] for key in expected} == pytest.approx(expected)
    assert evidence.metrics["net"]["auc"]["n"] == cases["subject"].nunique() < len(cases)
    assert "AUCs are compared by a paired bootstrap" in evidence.sections[1].text


def test_the_verdict_says_where_the_method_loses_and_names_the_control():
    cohort = cohort_of(300)
    net = decided(cohort)
    rivals = {"age": decided(cohort, 0, 1), "linear": net, "trees": decided(cohort, 3, 2)}
    evidence = evaluate(cohort, net=net, **rivals)
    for words in (
        "AD from CN (the control class)",
        "is worse than the baseline trees",
        "does not beat the baseline linear",
        "beats the baseline age",
        "at the lowest stage, 2,",
    ):
        assert words in evidence.verdict
    assert "better than chance" in evaluate(cohort, net=rivals["age"]).verdict
    gain = evidence.metrics["net"]["auc_minus_trees"]
    assert gain["value"] == pytest.approx(
        values(evidence)["auc"] - values(evidence, "trees")["auc"]
    )
    assert gain["high"] < 0 and gain["p"] < gain["p_holm"] < 0.001


def test_a_stage_is_scored_against_all_controls():
    cohort = cohort_of()
    table = decided(cohort)
    early = table[(table["label"] != "") & (cohort.rows["stage"] != "10")]
    expected = sk.roc_auc_score(early["label"] == "AD", early["p_AD"])
    assert values(evaluate(cohort, net=table))["auc[stage=2]"] == pytest.approx(expected)


def test_age_is_scored_for_everyone_whose_age_is_known():
    cohort = cohort_of()
    cohort.rows.loc[0, "age"] = np.nan
    table = decided(cohort)
    table["age_predicted"] = 35 + table["age"] / 2 + 4 * (table["label"] == "AD")
    evidence = evaluate(cohort, net=table, linear=decided(cohort))
    error = (table["age_predicted"] - table["age"]).abs().mean()
    assert values(evidence)["age_mae"] == pytest.approx(error)
    assert values(evidence)["age_gap[label=AD]"] == pytest.approx(4)
    assert evidence.metrics["net"]["age_mae"]["n"] == 149
    assert "age_mae" not in evidence.metrics["linear"]


def test_repeats_are_averaged_even_when_they_test_different_people():
    cohort = cohort_of()
    parts = [decided(cohort)[:40].assign(repeat=0), decided(cohort, seed=1)[30:].assign(repeat=1)]
    each = [values(evaluate(cohort, net=part)) for part in parts]
    both = evaluate(cohort, net=pd.concat(parts), linear=pd.concat(parts))
    for key in ("auc", "auc[sex=F]"):
        assert values(both)[key] == pytest.approx(np.mean([one[key] for one in each]))
    assert "2 repeats" in both.sections[0].text


@pytest.mark.parametrize("classes", [TWO, THREE])
@pytest.mark.parametrize(("label", "words"), [("AD", "all AD"), ("CN", "all CN"), ("", "Nobody")])
def test_an_external_cohort_may_have_one_class_or_none(classes, label, words):
    cohort = cohort_of(classes=classes)
    keep = (cohort.rows["label"] == label).to_numpy()
    table = decided(cohort)[keep]
    evidence = evaluate(cohort.take(keep), net=table, linear=table)
    assert words in evidence.verdict and values(evidence)["auc"] is None
    assert (values(evidence)["sensitivity"] is None) == (label != "AD")
    assert "roc" not in [section.name for section in evidence.sections]


@pytest.mark.parametrize("people", [3, 4, 6, 9])
def test_a_handful_of_people_is_scored_with_the_caveat(people):
    cohort = cohort_of(people, THREE, seed=people)
    cohort.rows.loc[:1, "label"] = ["CN", "AD"]
    evidence = evaluate(cohort, net=decided(cohort, 5), linear=decided(cohort, 0, 1))
    assert "It beats" not in evidence.verdict
    assert any("at least 59 patients" in section.text for section in evidence.sections)


def test_every_section_can_be_drawn(tmp_path):
    cohort = cohort_of(classes=THREE)
    table = decided(cohort).assign(age_predicted=70.0)
    sections = evaluate(cohort, net=table, linear=table).sections
    assert [section.name for section in sections] == [
        "metrics", "comparisons", "roc", "confusion", "calibration", "threshold", "conformal",
        "subgroups", "brain_age",
    ]  # fmt: skip
    write_page(tmp_path / "page.html", "Study", sections)
    assert "<b>x</b>" not in (tmp_path / "page.html").read_text()


def test_bad_targets_and_probabilities_are_refused():
    table = guess(cohort_of())
    with pytest.raises(InputError, match="evidence.sensitivity is 90"):
        classify.calibrate(table, TWO, Targets(sensitivity=90))
    with pytest.raises(InputError, match="evidence.resamples"):
        classify.check_targets(Targets(resamples=10**9))
    with pytest.raises(InputError, match="missing or negative probability"):
        classify.calibrate(table.assign(p_AD=np.nan), TWO, TARGETS)


def test_conformal_sets_cover_on_oasis(real_data):
    """Cross-fitted as a study is, with kernel ridge on the voxels as the method."""
    folder = real_data / "oasis1_slab"
    rows = pd.read_csv(folder / "cohort.csv").dropna(subset="label").reset_index().assign(site="")
    cohort = Cohort(rows, pd.DataFrame(index=rows.index), TWO)
    scans = [np.asarray(nib.load(folder / name).dataobj)[::2, ::2, ::2] for name in rows["image"]]
    voxels = np.reshape(scans, (len(rows), -1)).astype(float)
    voxels /= np.linalg.norm(voxels, axis=1, keepdims=True)
    kernel = 30 * voxels @ voxels.T

    def predict(train):
        gram = kernel[np.ix_(train, train)] + np.eye(len(train))
        return 2 * kernel[:, train] @ np.linalg.solve(gram, 2.0 * cohort.labels[train] - 1)

    def table(logits):
        chance = 1 / (1 + np.exp(-logits))
        return classify.answers(cohort).assign(p_CN=1 - chance, p_AD=chance)

    for seed in (10, 20, 30):
        fold, held_out = assign_folds(cohort, seed=seed), []
        for k in range(5):
            train = np.flatnonzero(fold != k)
            part = inner_parts(cohort.take(fold != k), 4, seed)
            members = [predict(train[part != j]) for j in range(4)]
            inner = pd.concat([table(members[j]).iloc[train[part == j]] for j in range(4)])
            rule = classify.calibrate(inner, TWO, TARGETS)
            held_out.append(classify.decide(rule, table(np.mean(members, axis=0))[fold == k]))
        found = values(evaluate(cohort, net=pd.concat(held_out)))
        print(seed, {key: found[key] for key in ("auc", "coverage", "threshold_sensitivity")})
        assert 0.87 <= found["coverage"] <= 0.95
