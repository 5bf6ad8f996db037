import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from neurojax.errors import InputError
from neurojax.io import tables
from neurojax.io.tables import read_table, write_table

CLEAN = "subject,age,note\n007,61,a b\n7,62,\n1e3,63,c\nNA,64,d\n"
CELLS = [["007", "61", "a b"], ["7", "62", ""], ["1e3", "63", "c"], ["NA", "64", "d"]]


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Cohort, as exported\n\n" + CLEAN,
        "Cohort,,\n,,\n" + CLEAN + ",,\n\n",
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("62,", "62"),
        CLEAN.replace("1e3", "subject,age,note\n1e3"),
        CLEAN.rstrip(),
    ],
)
def test_every_way_of_saving_gives_the_same_text(tmp_path, text):
    table = read(tmp_path, text)
    assert list(table) == ["subject", "age", "note"]
    assert table.to_numpy().tolist() == CELLS


def test_rows_are_numbered_as_a_spreadsheet_does(tmp_path):
    table = read(tmp_path, 'Title\n\na,b,c\n1,"two\nlines",3\n\n4,5\n6,7,8\n')
    assert table["a"].to_dict() == {4: "1", 6: "4", 7: "6"}
    assert "from row 6" in table.attrs["notes"][0]


def test_a_workbook_gives_text_and_its_own_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    rows = [[], ["Title"], ["subject", "age", "seen"], ["007", 61.5, datetime.date(2020, 2, 1)]]
    for row in [*rows, [], [7, 62, None]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table.T.to_dict("list") == {4: ["007", "61.5", "2020-02-01"], 6: ["7", "62", ""]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        ("a,b\né,1\n".encode("latin-1"), "CSV UTF-8"),
        ("a,b\nx,1\n".encode("utf-16"), "CSV UTF-8"),
        ("a,b,a\n1,2,3\n", "named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3: The row has 3 cells"),
        ('a,b\n1,2\n"3,4\n6,7\n', "row 3: .* stray quote"),
        ('a,b\n1,2\n3,"4\n6,7\n', "row 3: .* stray quote"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_table_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read(tmp_path, CLEAN)


def test_written_text_is_inert_and_everything_round_trips(tmp_path):
    ids = ["=1+1", "+a", "-b", "@c", "'=d", "'e", "<b>x</b>", 'f,"g"', "007", "NA"]
    values = np.random.default_rng(0).normal(size=len(ids))
    write_table(tmp_path / "t.csv", pd.DataFrame({"subject": ids, "=x": values}))
    raw = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False, header=None)
    assert not any(cell[0] in "=+-@" for cell in [*raw[0], raw[1][0]])
    table = read_table(tmp_path / "t.csv")
    assert list(table["subject"]) == ids
    assert [float(cell) for cell in table["=x"]] == list(values)


def test_a_carriage_return_in_a_written_cell_starts_no_row(tmp_path):
    write_table(tmp_path / "t.csv", pd.DataFrame({"note": ["a\rb", "c\r=1"], "x": [1, 2]}))
    assert read_table(tmp_path / "t.csv").to_numpy().tolist() == [["a\nb", "1"], ["c\n=1", "2"]]
