import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neurojax.cohort.labels import label_problems
from neurojax.cohort.read import read_cohort
from neurojax.errors import InputError

CLEAN = (Path(__file__).parents[2] / "data/examples/cohort.csv").read_text()


@pytest.fixture
def read(tmp_path):
    def read(text, other="", **options):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        (tmp_path / "u.csv").write_text(other)
        if other:
            options["join"] = str(tmp_path / "u.csv")
        return read_cohort(str(tmp_path / "t.csv"), **options)

    return read


def said(cohort, severity="error"):
    return "\n".join(str(problem) for problem in cohort.problems if problem.severity == severity)


def shuffled(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *random.Random(0).sample(rows, len(rows))])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        shuffled(CLEAN),
        CLEAN.replace("subject,visit,time,label,age", "Subject, VISIT ,Time,LABEL,Age"),
        re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", CLEAN),
        re.sub(r"\d\d(\d\d)-(\d\d)-(\d\d)", r"\2/\3/\1", CLEAN),
        re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\1\2\3", CLEAN),
        re.sub(r",(\d)(\d{3}[.\d]*)\n", r',"\1,\2"\n', CLEAN),
        CLEAN.replace(",,", ",N/A,").replace(",F,", ",female,"),
        CLEAN.replace("CN,64", "cn,64"),
        CLEAN + "Total,,,,656.2,,,211,60844\n\nSource: a made-up clinic\n",
        CLEAN + CLEAN.splitlines()[3],
        CLEAN.replace("hippocampus\n", "hippocampus\n-,-,-,-,years,-,-,points,mm3\n"),
        CLEAN.replace("North", "north.", 1).replace("baseline", "ＢＡＳＥＬＩＮＥ", 1),
    ],
    ids=range(13),
)
def test_a_table_as_people_save_it_gives_the_clean_result(read, text):
    clean, cohort = (read(t, features="MMSE,hippocampus") for t in (CLEAN, text))
    assert not said(cohort) and cohort.classes == ("CN", "MCI", "AD")
    pd.testing.assert_frame_equal(cohort.rows.drop(columns="row"), clean.rows.drop(columns="row"))
    pd.testing.assert_frame_equal(cohort.measures, clean.measures)


def test_ids_stay_text_and_near_twins_share_a_group(read):
    cohort = read("subject,label\n007,a\n7,b\n1e3,a\nNA,b\nS1,a\ns1 ,b\nS 1,a\n=1+1,<b>x</b>\n")
    groups = dict(zip(cohort.rows["subject"], cohort.groups, strict=True))
    assert set(groups) == {"007", "7", "1e3", "NA", "S1", "s1", "S 1", "=1+1"}
    assert groups["S1"] == groups["s1"] == groups["S 1"] and len(set(groups.values())) == 6
    assert len(set(read("subject\nJos\u00e9\nJose\u0301\nJOSÉ\n").groups)) == 1
    assert "only by case or spaces" in said(cohort, "note") and "<b>x</b>" in cohort.classes


def test_visits_are_ordered_by_date_or_else_by_code(read):
    dated = (
        "A,m102,2019-01-15\nA,uns1,2010-09-15\nA,bl,2010-07-15\nA,m06,2011-01-15\nA,sc,2010-06-15"
    )
    rows = read(f"subject,visit,time\n{dated}\nB,m102,\nB,m12,\nB,bl,\nB,sc,").rows
    assert list(rows["visit"]) == "sc bl uns1 m06 m102 sc bl m12 m102".split()  # noqa: SIM905
    np.testing.assert_array_equal(rows["time"][5:], [np.nan, 0, 1, 8.5])


def test_every_fault_is_named_at_once_with_its_row(read):
    text = CLEAN.replace("71.2", "0.98").replace(",26,", ",300,").replace("8033", "big")
    text = (
        text.replace("2019-10-30", "2019-13-45") + "P02,year1,2020-06-18,MCI,70,M,North,22,6204.75"
    )
    errors = said(read(text, features="MMSE,hippocampus,hipocampus"))
    for expected in [
        "t.csv, row 2, column 'age': '0.98' is outside the range 2 to 120",
        "row 4, column 'MMSE': '300' is outside the range 0 to 30",
        "row 7, column 'hippocampus': 'big' is not a number",
        "row 8, column 'time': '2019-13-45' is not a date",
        "row 11: This row and row 5 are for one visit of 'P02', but differ in 'label'",
        "'hipocampus'; the nearest is 'hippocampus'",
    ]:
        assert expected in errors
    assert len(errors.splitlines()) == 6


def test_a_fault_in_a_row_that_is_filtered_out_stops_nothing(read):
    assert not said(read(CLEAN.replace(",26,", ",300,"), features="MMSE", where="subject!=P02"))


def test_a_renamed_column_is_named_with_the_nearest_and_the_flag(read):
    with pytest.raises(InputError, match="nearest is 'Patient ID'.*columns.subject='Patient ID'"):
        read(CLEAN.replace("subject", "Patient ID"))
    renamed = CLEAN.replace("label", "Diagnosis")
    assert "--config.data.columns.label=Diagnosis" in str(label_problems(read(renamed))[0])
    assert not label_problems(read(renamed, columns={"label": "Diagnosis"}))
    assert "nearest is 'Diagnosis'" in said(read(renamed, columns={"label": "Diagnoses"}))


def test_ambiguous_dates_and_units_are_refused_until_settled(read):
    dates = "subject,time\nA,01/02/2020\nA,01/03/2020\n"
    assert "columns.time='time:dmy'" in said(read(dates))
    for order, days in (("dmy", 29), ("mdy", 1)):
        assert read(dates, columns={"time": f"time:{order}"}).rows["time"][1] == days / 365.25
    months = "subject,time,age\nA,0,70\nA,24,72\n"
    assert "12 times as fast as age" in said(read(months))
    assert list(read(months, columns={"time": "time:months"}).rows["time"]) == [0, 2]
    assert "not a time in years" in said(read("subject,time\nA,0\nA,730\n"))


def test_numeric_sex_is_never_guessed(read):
    text = "subject,sex\nA,0\nB,1\n"
    assert list(read(text).rows["sex"]) == ["", ""] and "sex:0=F,1=M" in said(read(text), "note")
    assert list(read(text, columns={"sex": "sex:1=F,0=M"}).rows["sex"]) == ["M", "F"]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("age>=75.1", [6, 8, 9, 10]),
        ("age ≥ 70 and MMSE < 26", [5, 6, 10]),
        ("site=south, label!=AD|CN", [8, 9]),
        ("MMSE=27.0", [8, 9]),
        ("label=", [10]),
        ("date>=2020-06-18", [5, 9]),
    ],
)
def test_filters_choose_rows_and_are_recorded(read, where, rows):
    cohort = read(CLEAN, where=where)
    assert list(cohort.rows["row"]) == rows
    assert cohort.flow[0] == ("Rows read", 9, 6) and cohort.flow[-1].rows == len(rows)


def test_a_filter_is_not_code_and_its_step_names_nobody(read):
    with pytest.raises(InputError, match="cannot use"):
        read(CLEAN, where="print('hello')")
    assert "nearest is 'MMSE'" in said(read(CLEAN, where="MMS>3"))
    assert "No row is left" in said(read(CLEAN, where="age>100", features="MMSE"))
    assert read(CLEAN, where="subject != P03").flow[-1] == ("Left out by id", 8, 5)


def test_classes_are_merged_chosen_and_ordered(read):
    merged = read(CLEAN, merge="MCI=Impaired,AD=Impaired")
    assert merged.classes == ("CN", "Impaired") and list(np.bincount(merged.labels + 1)) == [
        1,
        3,
        5,
    ]
    chosen = read(CLEAN, classes="AD,HC")
    assert list(chosen.labels) == [1, 1, 0, 0, 1, -1] and chosen.flow[-1].step == "Labelled 'MCI'"
    assert "'PD'" in label_problems(read(CLEAN, classes="CN,PD"))[0].message
    assert "Every label is 'AD'" in label_problems(read(CLEAN, where="label=AD"))[0].message
    unfamiliar = read("subject,label\nA,AD\nB,other\n")
    assert unfamiliar.classes == ("other", "AD") and "control class" in said(unfamiliar, "note")


def test_a_table_to_score_needs_no_label_and_gives_exact_names_in_order(read):
    names = ["b,c", "G&S[1]*", "a"]
    cohort = read(
        'subject,a,G&S[1]*,"b,c"\nA,1,2,3\n',
        features=names, classes=("CN", "AD"), columns={"label": "DX"}, strict=False,
    )  # fmt: skip
    assert not said(cohort) and list(cohort.labels) == [-1]
    assert list(cohort.measures) == names and list(cohort.measures.iloc[0]) == [3, 2, 1]


def test_the_labels_source_is_never_an_input(read):
    text, columns = "subject,CDR,x\n1,0,5\n2,1,6\n", {"label": "CDR"}
    assert list(read(text, columns=columns, features="*").measures) == ["x"]
    assert "cannot be an input" in said(read(text, columns=columns, features="cdr"))
    for role in ("sex", "site"):
        rows = read(CLEAN, columns={"label": role}).rows
        assert all(rows["label"]) and not any(rows[role])


def test_subject_visit_and_slice_identify_a_row(read):
    cohort = read("subject,time,x\nA,1.5,1\nA,0,2\nB,,3\nB,,4\nC,,5\n", features="x")
    assert list(cohort.rows["visit"]) == ["0", "1.5", "1", "2", ""]
    assert list(cohort.measures["x"]) == [2, 1, 3, 4, 5]
    assert list(read("subject,slice\nA,10\nA,9\n").rows["slice"]) == [9, 10]


def test_a_missing_scan_is_excluded_and_counted(read, tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/a.nii").touch()
    cohort = read("subject,image\nA,scans\\a.nii\nB,scans/b.nii\nC,\n")
    assert list(cohort.rows["image"]) == [str(tmp_path / "scans/a.nii")]
    assert cohort.flow[1:] == (("No scan", 2, 2), ("Scan file missing", 1, 1))
    assert re.search("row 3.*b.nii is missing", said(cohort, "excluded")) and not said(cohort)
    assert "No scan is found" in said(read("subject,image\nA,a.nii\n"))
    assert len(read("subject,image\nA,a.nii\n", images=str(tmp_path / "scans"))) == 1


def test_scans_named_after_people_are_found(read, tmp_path):
    files = ["7_bl_T1.nii", "7_m06_T1.nii", "7_m06_mask.nii", "70/m06/t1.nii.gz", "007_bl.nii"]
    for name in files:
        (tmp_path / "s" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "s" / name).touch()
    text = "subject,visit\n7,bl\n7,m06\n70,bl\n70,m06\n007,bl\n"
    found = read(text, images=str(tmp_path / "s")).rows["image"]
    assert list(found) == [str(tmp_path / "s" / files[at]) for at in (4, 0, 1, 3)]
    with pytest.raises(InputError, match="None of the 1 scans"):
        read("subject,visit\n70,bl\n70,m12\n", images=str(tmp_path / "s"))
    (tmp_path / "s/7_bl_again.nii").touch()
    with pytest.raises(InputError, match="Several scans could be for one row"):
        read(text, images=str(tmp_path / "s"))


def test_a_joined_row_serves_only_the_visit_nearest_to_it(read):
    visits = "subject,time\nA,2020-01-01\nA,2020-05-01\nA,2022-01-01\nB,2020-04-20\n"
    cohort = read(visits, "subject,time,tau\nA,2020-04-20,5\nA,2021-01-01,6\n", features="tau")
    np.testing.assert_array_equal(cohort.measures["tau"], [np.nan, 5, np.nan, np.nan])


def test_faults_of_a_joined_table_are_placed_in_it(read):
    other = "subject,tau\nP01,5\nP02,high\nP03,1\nP03,2\n"
    errors = said(read(CLEAN, other, features="tau"))
    assert "u.csv, row 3, column 'tau'" in errors and "u.csv, row 5: This row and row 4" in errors
    assert "No row matches" in said(read(CLEAN, "subject,tau\nX,1\n"))
    assert "one scan to several visits" in said(read(CLEAN, "subject,image\nP01,t.csv\n"))


def test_joins_by_date_agree_with_a_search_of_all_pairs(read):
    rng = np.random.default_rng(0)
    left, right = (
        sorted({(f"p{rng.integers(12)}", 4 * int(rng.integers(400)) + odd) for _ in range(60)})
        for odd in (0, 1)
    )
    start = np.datetime64("2010-01-01")
    texts = [
        f"subject,time,{name}\n"
        + "".join(f"{who},{start + np.timedelta64(day, 'D')},{day}\n" for who, day in side)
        for name, side in (("ours", left), ("theirs", right))
    ]
    cohort = read(*texts, features="ours,theirs")

    def nearest(who, day, side):
        days = [other for person, other in side if person == who and abs(other - day) <= 183]
        return min(days, key=lambda other: abs(other - day), default=None)

    chosen = {(who, day): nearest(who, day, right) for who, day in left}
    expected = [
        partner
        if partner and nearest(who, partner, [k for k in left if chosen[k] == partner]) == day
        else np.nan
        for (who, day), partner in chosen.items()
    ]
    assert 10 < np.isfinite(expected).sum() < 55
    np.testing.assert_array_equal(cohort.measures["theirs"], expected)
