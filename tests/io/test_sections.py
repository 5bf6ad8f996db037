import json

import numpy as np
import pandas as pd
import pytest

from neurojax.errors import InputError
from neurojax.io.sections import load_sections, save_sections
from neurojax.records import Section


def test_sections_come_back_in_order_with_their_types(tmp_path):
    table = pd.DataFrame(
        {
            "id": ["007", "1e3", "NA"],
            "score": np.float32([0.1, np.nan, np.inf]),
            "count": [1, 2, 3],
            "label": pd.Categorical(["AD", "CN", "AD"], ["CN", "AD"]),
            "mixed": pd.Series(["007", 7, None], dtype=object),
        }
    )
    arrays = {"CN → AD / 2": np.arange(8, dtype=np.int16).reshape(2, 2, 2), "file": np.ones(1)}
    options = {"affine": np.eye(4), "reference": np.float32(0.5), "colour": ("a", "b")}
    saved = [
        Section("z", "Z", "é", "table", table),
        Section("a", "A", "", "volumes", None, arrays, options),
    ]
    save_sections(tmp_path / "sections", saved)
    first, second = load_sections(tmp_path / "sections")
    assert (first.name, first.title, first.text, first.kind) == ("z", "Z", "é", "table")
    pd.testing.assert_frame_equal(first.table, table)
    assert second.table is None and list(second.arrays) == list(arrays)
    np.testing.assert_array_equal(second.arrays["CN → AD / 2"], arrays["CN → AD / 2"], strict=True)
    assert second.options == {"affine": np.eye(4).tolist(), "reference": 0.5, "colour": ["a", "b"]}


def test_repeated_column_names_and_empty_tables_survive(tmp_path):
    tables = [pd.DataFrame([["a", 1]], columns=["All", "All"]), pd.DataFrame(columns=["x"])]
    save_sections(tmp_path / "s", [Section("t", "T", table=table) for table in tables])
    for section, table in zip(load_sections(tmp_path / "s"), tables, strict=True):
        pd.testing.assert_frame_equal(section.table, table)


def test_saving_replaces_the_folder_and_a_failed_save_leaves_it_whole(tmp_path):
    folder = tmp_path / "sections"
    save_sections(folder, [Section("old", "Old", table=pd.DataFrame({"id": ["secret"]}))])
    save_sections(folder, [Section("new", "New")])
    with pytest.raises(ValueError, match="allow_pickle"):
        save_sections(folder, [Section("bad", "Bad", arrays={"x": np.array([object()])})])
    assert [section.name for section in load_sections(folder)] == ["new"]
    assert {path.name for path in tmp_path.rglob("*")} == {"sections", "sections.json"}


def test_a_missing_folder_and_another_format_are_named(tmp_path):
    with pytest.raises(InputError, match="no saved results"):
        load_sections(tmp_path)
    (tmp_path / "sections.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="format 99"):
        load_sections(tmp_path)
