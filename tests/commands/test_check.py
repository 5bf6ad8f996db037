import numpy as np
import pandas as pd
import pytest

from neurojax.commands import check as command
from neurojax.io.scans import write_scan
from neurojax.study.configs import load_config


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    people = {"subject": [f"S{n:02}" for n in range(60)], "label": ["CN", "AD"] * 30}
    return pd.DataFrame(people | {"age": rng.uniform(60, 90, 60), "x": rng.normal(size=60)})


@pytest.fixture
def check(tmp_path, capsys):
    def check(table, **data):
        table.to_csv(tmp_path / "t.csv", index=False)
        config = load_config("cdaa")
        config.data.update(table=str(tmp_path / "t.csv"), **data)
        return command.check(config), capsys.readouterr().out

    return check


def test_a_clean_cohort_is_summarised(check, table):
    status, out = check(table, features="x")
    assert status == 0 and out.endswith("No errors.\n")
    assert "Classes, control first: 'CN', 'AD'" in out and "Leaks" not in out


def test_all_errors_and_leaks_are_listed_together(check, table):
    table.loc[3, "age"] = 0.98
    table["MMSE"] = np.where(table["label"] == "CN", 29, 20)
    table.loc[7, "MMSE"] = 300
    status, out = check(table, features="x,MMSE,y")
    assert status == 2 and out.endswith("3 errors.\n")
    assert "row 5, column 'age'" in out and "row 9, column 'MMSE'" in out
    assert "defines the label: MMSE" in out


@pytest.mark.parametrize("voxels_read", [2**29, 2 * 12**3])
def test_bad_scans_are_found_even_if_few_are_read(check, table, tmp_path, monkeypatch, voxels_read):
    monkeypatch.setattr(command, "VOXELS_READ", voxels_read)
    table = table[:20].assign(image=[f"{n}.nii.gz" for n in range(20)])
    for n in range(19):
        data = np.random.default_rng(n).random((12, 12, 12)) * (n != 4)
        write_scan(tmp_path / f"{n}.nii.gz", data, np.eye(4))
    (tmp_path / "9.nii.gz").write_bytes((tmp_path / "9.nii.gz").read_bytes()[:3000])
    status, out = check(table)
    assert status == 0 and "Left out (3)" in out and "19.nii.gz is missing" in out
    assert "4.nii.gz: The scan is blank" in out and "9.nii.gz: The scan is truncated" in out


def test_the_external_cohort_is_checked_too(check, table, tmp_path):
    external = table[:3].assign(subject=["S00", "T1", "T2"], x=[1, 2, "high"]).drop(columns="label")
    external.to_csv(tmp_path / "e.csv", index=False)
    status, out = check(table, features="x", external=str(tmp_path / "e.csv"))
    assert status == 2 and "e.csv, row 4, column 'x'" in out
    assert "S00 is also in the training cohort" in out


@pytest.mark.parametrize(
    ("old", "flag"), [("subject", "columns.subject=subjects"), ("label", "columns.label=labels")]
)
def test_a_table_that_cannot_be_studied_exits_with_2(check, table, old, flag):
    status, out = check(table.rename(columns={old: f"{old}s"}))
    assert status == 2 and flag in out
