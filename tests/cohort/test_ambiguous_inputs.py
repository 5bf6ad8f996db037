import numpy as np
import pytest

from neurojax.cohort.class_folders import _listing
from neurojax.cohort.read import read_cohort
from neurojax.commands.inputs import expand_scans
from neurojax.errors import InputError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_a_join_never_moves_a_value_from_after_the_next_visit(tmp_path):
    (tmp_path / "a.csv").write_text("subject,visit,time\ns,v1,0\ns,v2,0.25\n")
    (tmp_path / "b.csv").write_text("subject,visit,time,MMSE\ns,v2,0.25,16\ns,u1,0.4,11\n")
    cohort = read_cohort(str(tmp_path / "a.csv"), join=str(tmp_path / "b.csv"), features="MMSE")
    np.testing.assert_array_equal(cohort.measures["MMSE"], [np.nan, 16])


@pytest.mark.parametrize(
    ("tops", "classes"),
    [
        (["No Impairment", "Mild Impairment"], {"No Impairment", "Mild Impairment"}),
        (["AD", "MCI"], {"AD", "MCI"}),
        (["Data/AD", "Data/CN"], {"AD", "CN"}),
    ],
)
def test_class_folders_are_told_from_the_folders_around_them(tmp_path, tops, classes):
    touch(tmp_path, *(f"{top}/{end}/1.png" for top in tops for end in ("axial", "coronal")))
    assert set(_listing(tmp_path)["label"]) == classes


def test_two_levels_that_could_each_be_the_classes_are_refused(tmp_path):
    touch(tmp_path, *(f"{top}/{end}/1.png" for top in "ab" for end in "xy"))
    with pytest.raises(InputError, match="could be"):
        _listing(tmp_path)


def test_a_thumbnail_does_not_hide_a_dicom_series(tmp_path):
    touch(tmp_path, "1.dcm", "2.dcm", "preview.jpg")
    assert expand_scans([str(tmp_path)]) == [tmp_path]
