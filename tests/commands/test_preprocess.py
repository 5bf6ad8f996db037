"""Raw files to outputs, on one simulated person whose anatomy is known."""

import html
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neurojax.cohort import phantom
from neurojax.cohort.cohort import Cohort
from neurojax.cohort.registered import register_cohort, scan_results
from neurojax.commands.inputs import output_names
from neurojax.commands.preprocess import preprocess
from neurojax.errors import InputError
from neurojax.imaging import pipeline, store
from neurojax.imaging.native import to_native
from neurojax.io.beam import on_beam
from neurojax.io.scans import read_scan, write_scan
from neurojax.report.qc import qc_section, worst_first
from neurojax.study.configs import load_config
from neurojax.study.inputs import registered as study_registered
from neurojax.study.inputs import scan_recipe, with_images

VOXELS = np.array([[0, 0, -3, 100], [-3, 0, 0, 80], [0, 3, 0, -110], [0, 0, 0, 1.0]])  # PSL
MARKUP = "<b>x&y.nii.gz"


def pose(degrees):
    turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return from_matvec(1.1 * turn, [0, 0, 10])


T1_POSE, PET_POSE = pose([20, 0, -8]), pose([-5, 6, 4])  # from a scanner's space to the template's


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("raw"), np.random.default_rng(0)
    brain = phantom.Brain(1, denervation=2.0, asymmetry=-1.0)  # the left putamen is dark
    for name, render, place in (
        ("good", phantom.render_t1, T1_POSE),
        ("good_dat", phantom.render_dat, PET_POSE),
    ):
        data = render(brain, phantom.Scanner(), phantom.Grid((68, 68, 68), place @ VOXELS), rng)
        data[0, 0, 0] = np.nan
        write_scan(folder / f"{name}.nii.gz", data, VOXELS)
    write_scan(folder / MARKUP, rng.random((50, 50, 50)), 4 * np.diag([1, 1, 1, 0.25]))
    write_scan(folder / "blank.nii.gz", np.zeros((9, 9, 9)), VOXELS)
    write_scan(folder / "slab.nii.gz", rng.random((60, 4, 60)), VOXELS)
    (folder / "cut.nii.gz").write_bytes((folder / "good.nii.gz").read_bytes()[:9000])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEUROJAX_CACHE", str(folder / "cache"))
        yield folder


@pytest.fixture(scope="module")
def out(raw):
    names = ["good.nii.gz", MARKUP, "blank.nii.gz", "slab.nii.gz", "cut.nii.gz", "gone.nii.gz"]
    scans = [str(raw / name) for name in names]
    assert preprocess(scans, raw / "out", pet="{folder}/{name}_dat.nii.gz") == 0
    return raw / "out"


def cohort_of(raw, **columns):
    paths = {kind: [name and str(raw / name) for name in names] for kind, names in columns.items()}
    rows = pd.DataFrame(paths).assign(subject=lambda rows: rows.index.astype(str))
    return Cohort(rows, pd.DataFrame(index=rows.index), ("HC", "PD"))


def in_template(file, label):
    scan = read_scan(file, labels=True)
    return apply_affine(T1_POSE @ scan.affine, np.argwhere(scan.data == label).mean(0))


def test_outputs_lie_on_the_scan_and_left_stays_left(raw, out):
    for name in ("mask", "labels", "brain"):
        image = nib.load(out / f"good_{name}.nii.gz")
        assert image.shape == (68, 68, 68)
        np.testing.assert_allclose(image.affine, VOXELS)
    names = pd.read_csv(out / "labels.csv").set_index("name").label
    centre = in_template(out / "good_labels.nii.gz", names["Left_Hippocampus"])
    np.testing.assert_allclose(centre, [-26, -22, -13], atol=3.5)
    assert np.percentile(read_scan(out / "good_brain.nii.gz").data, 98) == pytest.approx(
        1, abs=0.06
    )


def test_the_written_transforms_give_the_written_image(out):
    field, mni = nib.load(out / "good_warp.nii.gz"), read_scan(out / "good_mni.nii.gz")
    voxels = np.argwhere(mni.data > 0.8)[::50]
    points = apply_affine(mni.affine, voxels)
    at = apply_affine(np.linalg.inv(field.affine), points).T
    points += np.transpose([ndimage.map_coordinates(p.T, at, order=1) for p in field.get_fdata().T])
    to_voxels = np.linalg.inv(VOXELS) @ np.loadtxt(out / "good_affine.txt")
    brain = read_scan(out / "good_brain.nii.gz").data
    values = ndimage.map_coordinates(brain, apply_affine(to_voxels, points).T, order=1)
    np.testing.assert_allclose(values, mni.data[*voxels.T], atol=0.01)


def test_pet_keeps_its_values_and_its_dark_side(raw, out):
    pet = read_scan(out / "good_pet.nii.gz")
    np.testing.assert_array_equal(pet.data, read_scan(raw / "good_dat.nii.gz").data)
    corners = 34 + 15 * np.vstack([np.eye(3), -np.eye(3)])
    error = apply_affine(T1_POSE @ pet.affine - PET_POSE @ VOXELS, corners)
    assert np.abs(error).max() < 2
    mni = read_scan(out / "good_pet_mni.nii.gz")
    at = apply_affine(np.linalg.inv(mni.affine), [[-28, -7, 3], [28, -7, 3]]).round().astype(int)
    left, right = ndimage.uniform_filter(mni.data, 3)[*at.T]
    assert 1.4 * left < right < pet.data.max()


def test_each_bad_scan_has_its_reason_and_no_files(out):
    table = pd.read_csv(out / "qc.csv")
    reasons = ["ok", "does not match a T1", "blank", "data.aligned", "truncated", "cannot be read"]
    assert all(reason in qc for reason, qc in zip(reasons, table.qc[::2], strict=True))
    assert table.qc[1] == "ok" and table.qc[3::2].str.contains("T1 scan.*is flagged").all()
    assert "1 NaN" in table.notes[0]
    assert {file.name.split("_")[0] for file in out.glob("*.nii.gz")} == {"good"}


def test_the_page_has_the_worst_first_and_names_as_text(out):
    page = (out / "qc.html").read_text()
    assert "2 of 12 scans passed" in page and "<b>x" not in page
    assert page.index(html.escape(MARKUP)) < page.index("Passed")
    assert page.count("data:image/jpeg") == 3
    fits = [store.Registered(Path(str(fit)), "ok", scores={"fit": fit}) for fit in (0.8, 0.7, 0.9)]
    assert [one.scores["fit"] for one in worst_first(fits)] == [0.7, 0.8, 0.9]


def test_the_cache_goes_by_content_and_version(raw, out, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "process_t1", lambda scan: pipeline.Outcome("Run again."))
    copy = shutil.copy(raw / "good.nii.gz", tmp_path)
    assert store.registered(copy).ok
    with monkeypatch.context() as patch:
        patch.setattr(store, "PIPELINE_VERSION", -1)
        assert store.registered(copy).qc == "Run again."
    write_scan(copy, read_scan(copy).data[1:], VOXELS)
    assert store.registered(copy).qc == "Run again."


def test_a_crash_is_flagged_and_an_interruption_leaves_nothing(raw, tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROJAX_CACHE", str(tmp_path))
    monkeypatch.setattr(pipeline, "process_t1", lambda scan: 1 / 0)
    assert "division by zero" in store.registered(raw / "good.nii.gz").qc
    monkeypatch.setattr(pipeline, "process_t1", lambda scan: pipeline.Outcome("Bad.", picture=1))
    monkeypatch.setattr(store.Image, "fromarray", sys.exit)  # half way through saving
    with pytest.raises(SystemExit):
        store.registered(raw / "good.nii.gz")
    assert not list(tmp_path.glob("registered/*/"))


def test_a_map_on_any_grid_reaches_the_scan(raw, out):
    grid, result = phantom.brain_grid(5.0), store.registered(raw / "good.nii.gz")
    spot = np.exp(-((grid.points().T - [-30, 10, 20]) ** 2).sum(1) / 100).reshape(grid.shape)
    native = to_native(result, spot, grid.affine)
    centre = apply_affine(T1_POSE @ native.affine, ndimage.center_of_mass(native.data))
    np.testing.assert_allclose(centre, [-30, 10, 20], atol=3.5)
    assert next(iter(qc_section(result).arrays.values())).shape[2] == 3
    with pytest.raises(InputError, match="blank"):
        to_native(store.registered(raw / "blank.nii.gz"), spot, grid.affine)


def test_a_cohort_loses_only_its_flagged_rows(raw, out):
    given = cohort_of(
        raw,
        image=["good.nii.gz", "blank.nii.gz", "good.nii.gz", "good.nii.gz"],
        pet=["good_dat.nii.gz", "", "", "cut.nii.gz"],
    )
    cohort = register_cohort(given)
    assert cohort.rows.subject.tolist() == ["0", "2"] and cohort.flow[-1].rows == 2
    assert cohort.rows.aligned_pet[1] == ""
    for file in cohort.rows.filter(like="aligned_").iloc[0]:
        np.testing.assert_allclose(read_scan(file).affine, pipeline.GRID_AFFINE)
    left_out = [Path(each.file).name for each in cohort.problems if each.severity == "excluded"]
    assert left_out == ["blank.nii.gz", "cut.nii.gz"]
    assert len(scan_results(given)) == 4


def test_a_study_is_refused_with_no_good_scan_and_a_model_of_another_pipeline(raw, tmp_path):
    recipe = {"register": True, "channels": ["image"], "pipeline": store.PIPELINE_VERSION}
    cohort = cohort_of(raw, image=["slab.nii.gz"])
    with pytest.raises(InputError, match="No row passed.*data.aligned"):
        study_registered(cohort, recipe, tmp_path / "qc.html")
    assert (tmp_path / "qc.html").exists()
    with pytest.raises(InputError, match="version 0 of the preprocessing"):
        study_registered(cohort, recipe | {"pipeline": 0})


def test_mistakes_are_refused(raw, tmp_path):
    scans = [str(raw / "blank.nii.gz"), str(raw / "cut.nii.gz")]
    with pytest.raises(InputError, match="blank"):
        preprocess(scans, tmp_path, atlas="none")
    with pytest.raises(InputError, match="one PET scan"):
        preprocess(scans, tmp_path, pet="pet.nii")
    with pytest.raises(InputError, match="must name a folder"):
        preprocess(scans, raw / "good.nii.gz")


def test_an_input_is_never_overwritten(raw, tmp_path):
    with pytest.raises(InputError, match="good_pet.nii.gz: A result would overwrite"):
        preprocess([str(raw / "good.nii.gz")], tmp_path, pet=f"{tmp_path}/good_pet.nii.gz")


def test_scans_of_one_name_get_their_folders():
    names = output_names([Path("/a/x/T1.nii"), Path("/a/y/T1.nii.gz"), Path("/a/y/other.nii")])
    assert list(names.values()) == ["x_T1", "y_T1", "other"]
    with pytest.raises(InputError, match="Rename"):
        output_names([Path("/a/T1.nii"), Path("/a/t1.mgz")])


def test_beam_registers_raw_scans_to_the_same_records(raw, out, tmp_path, monkeypatch):
    names = ["blank.nii.gz", "good.nii.gz", "cut.nii.gz", "slab.nii.gz"]
    cohort = cohort_of(raw, image=names, pet=["good_dat.nii.gz"] * 4)
    cohort = replace(cohort, rows=cohort.rows.assign(file="cohort.csv", row=range(4)))
    recipe = scan_recipe(cohort, load_config("cdaa", {"data.table": "cohort.csv"}))
    local = with_images(cohort, recipe)
    monkeypatch.setenv("NEUROJAX_CACHE", str(tmp_path))
    beamed = with_images(cohort, recipe, spread=on_beam())
    assert len(beamed) == 1 and beamed.problems == local.problems
    assert beamed.images.channels == ("image", "grey", "pet")
    np.testing.assert_array_equal(beamed.images.read(beamed.rows), local.images.read(local.rows))
