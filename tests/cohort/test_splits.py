from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.splits import NEVER, assign_folds, hold_out, inner_parts
from neurojax.errors import InputError


def cohort_of(labels, sites="a", subjects=None, **columns):
    subjects = subjects or [f"s{i:03}" for i in range(len(labels))]
    rows = pd.DataFrame({"subject": subjects, "label": list(labels), "site": sites, **columns})
    return Cohort(rows, pd.DataFrame(index=rows.index), tuple(sorted(set(labels) - {""})))


def random_cohort(seed, people=120):
    """Several visits each, with people whose label changes, is missing, or who share a scan."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), rng.integers(1, 4, people))
    labels = rng.choice(["A", "B", "C", ""], people, p=[0.5, 0.2, 0.1, 0.2])[person]
    labels = np.where(rng.random(len(person)) < 0.05, "B", labels).tolist()
    sites = rng.choice(list("uvwxyz"), people)[person]
    return cohort_of(labels, sites, [f"s{i}" for i in person], group=np.maximum(person, 1))


SPLITS = {
    "folds": lambda cohort, seed: assign_folds(cohort, seed=seed),
    "once": lambda cohort, seed: assign_folds(cohort, folds=1, seed=seed),
    "sites": lambda cohort, seed: assign_folds(cohort, by="site", seed=seed),
    "inner": lambda cohort, seed: inner_parts(cohort, 4, seed),
    "validation": lambda cohort, seed: hold_out(cohort, 0.2, seed),
}


@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
@pytest.mark.parametrize("seed", range(3))
def test_groups_stay_whole_and_row_order_changes_nothing(split, seed):
    cohort = random_cohort(seed)
    fold = split(cohort, seed)
    assert len(set(fold)) > 1
    assert (pd.Series(fold).groupby(cohort.groups).nunique() == 1).all()
    order = np.random.default_rng(seed).permutation(len(cohort))
    rows = cohort.rows.iloc[order].reset_index(drop=True)
    rows["group"] = pd.factorize(rows["group"])[0]
    np.testing.assert_array_equal(split(replace(cohort, rows=rows), seed), fold[order])


def test_labels_sites_and_the_unlabelled_are_spread_evenly():
    rng = np.random.default_rng(0)
    cohort = cohort_of(rng.choice(["A", "B", ""], 203).tolist(), rng.choice(list("xyz"), 203))
    fold, rows = assign_folds(cohort), cohort.rows
    for strata in (np.zeros(203), rows["label"], [rows["label"], rows["site"]]):
        assert np.ptp(pd.crosstab(strata, fold).to_numpy(), axis=1).max() <= 1
    assert (fold != assign_folds(cohort, seed=1)).mean() > 0.5


def test_people_whose_label_changes_are_spread_evenly():
    labels = ["A", "A"] * 40 + ["A", "B"] * 5 + ["B", "B"] * 10
    fold = assign_folds(cohort_of(labels, subjects=[f"s{i // 2}" for i in range(110)]))
    assert sorted(fold[80:90:2]) == [0, 1, 2, 3, 4]


def test_one_split_tests_fifteen_in_a_hundred_of_each_label():
    cohort = cohort_of(["A"] * 100 + ["B"] * 40 + [""] * 20)
    fold = assign_folds(cohort, folds=1)
    assert set(fold) == {0, NEVER}
    assert cohort.rows["label"][fold == 0].value_counts().to_dict() == {"A": 15, "B": 6, "": 3}
    assert not hold_out(cohort, 0, seed=0).any()


@pytest.mark.parametrize(("folds", "expected"), [(1, {NEVER, 0}), (2, {0, 1}), (9, {0, 1, 2, 3})])
def test_sites_are_left_out_whole(folds, expected):
    sites = list("w" * 20 + "x" * 10 + "y" * 6 + "z" * 4)
    fold = assign_folds(cohort_of("AB" * 20, sites), folds=folds, by="site")
    assert set(fold) == expected
    assert (pd.Series(fold).groupby(sites).nunique() == 1).all()


@pytest.mark.parametrize("folds", [1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_a_class_of_two_is_learnt_by_every_member_of_every_fold(folds, seed):
    cohort = cohort_of("A" * 21 + "B" * 12 + "CC")
    fold = assign_folds(cohort, folds=folds, seed=seed)
    for k in range(fold.max() + 1):
        train = cohort.take(fold != k)
        parts = inner_parts(train, 4, seed)
        for part in range(4):
            member = train.take(parts != part)
            assert set(member.rows["label"][~hold_out(member, 0.15, seed)]) == set("ABC")


def test_a_cohort_without_labels_can_be_split():
    assert np.bincount(assign_folds(cohort_of([""] * 10))).tolist() == [2] * 5


@pytest.mark.parametrize(
    ("cohort", "options", "message"),
    [
        (cohort_of("AABB"), {}, "at least 5 labelled people"),
        (cohort_of(["A"] * 9 + [""]), {}, "two classes"),
        (cohort_of("AAAABBBBC"), {}, "Only one person, 's008'"),
        (cohort_of("AB" * 5), {"by": "site"}, "two or more sites"),
        (cohort_of("AAAABB", list("xxyyzz")), {"by": "site"}, "'B' is in fold . \\(site 'z'"),
        (cohort_of("AB" * 5), {"by": "scanner"}, "split.by"),
        (cohort_of("AB" * 5), {"folds": 0}, "split.folds"),
    ],
)
def test_impossible_splits_are_explained(cohort, options, message):
    with pytest.raises(InputError, match=message):
        assign_folds(cohort, **options)


def from_file(tmp_path, text, **columns):
    (tmp_path / "splits.csv").write_text(text.replace(" ", "\n"))
    cohort = cohort_of("ABAB", subjects=["007", "7", "NA", "1e3"], **columns)
    return assign_folds(cohort, file=tmp_path / "splits.csv").tolist()


def test_the_users_folds_are_kept_and_counted_from_zero(tmp_path):
    assert from_file(tmp_path, "Subject;Fold NA;2 1e3;2.0 7;1 007;1 other;9") == [0, 0, 1, 1]
    assert from_file(tmp_path, "subject,fold 007,train 7,-1 NA,Test 1e3,0") == [-1, -1, 0, 0]
    assert from_file(tmp_path, "subject,fold 007,0 7.0,0 na,1 1e3,1") == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("text", "group", "message"),
    [
        ("id,fold 007,0", "abcd", "needs the columns"),
        ("subject,fold,repeat 007,0,0 007,1,1", "abcd", "2 repeats of a split"),
        ("subject,fold 007,0 7,0 NA,1", "abcd", "no fold for '1e3'"),
        ("subject,fold 007,0 7,0.5 NA,1 1e3,1", "abcd", "row 3, column 'fold': '0.5'"),
        ("subject,fold 007,0 7,0 NA,1 1e3,1 7,1", "abcd", "rows 3 and 6"),
        ("subject,fold 007,0 7,0 NA,1 1e3,1", "abca", "'007', '1e3'. is in two folds"),
        ("subject,fold 007,0 7,0 NA,0 1e3,0", "abcd", "Everyone is in one fold"),
        ("subject,fold 007,0 7,1 NA,0 1e3,1", "abcd", "none of them to train on"),
    ],
)
def test_a_faulty_splits_file_is_refused(tmp_path, text, group, message):
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, text, group=list(group))
