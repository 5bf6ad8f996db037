import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from neurojax.commands.features import features
from neurojax.errors import InputError
from neurojax.features.radiomics import Settings, extract
from neurojax.io.scans import Scan, write_scan

AFFINE = nib.affines.from_matvec(np.diag([1.0, 1.5, 2.0]), [-10, -12, -14])
NOISE = np.random.default_rng(0).normal(size=(20, 16, 14))
IMAGE = (300 + 400 * ndimage.gaussian_filter(NOISE, 1)).astype(np.float32)
LABELS = np.zeros(IMAGE.shape, np.int16)
LABELS[2:8, 3:12, 2:9], LABELS[11:18, 2:9, 4:12] = 48, 47
RAGGED = LABELS * (NOISE > -1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scan("scan.nii", IMAGE, AFFINE)
    write_scan("mask.nii", LABELS, AFFINE)
    return tmp_path


def run(*scans, mask="mask.nii", **options):
    assert features(scans or ["scan.nii"], "out.csv", mask=mask, **options) == 0
    return pd.read_csv("out.csv")


def values(table):
    return table.iloc[:, 2:-1].to_numpy()


def save_as(codes, path, data):
    turn = nib.orientations.axcodes2ornt("RAS"), nib.orientations.axcodes2ornt(codes)
    image = nib.Nifti1Image(data, AFFINE)
    image.as_reoriented(nib.orientations.ornt_transform(*turn)).to_filename(path)


def test_the_table_is_the_librarys_with_input_and_region_in_front():
    table = run(bins=16, wavelet="coif1")
    expected = extract(IMAGE, LABELS, (1, 1.5, 2), Settings(bins=16, wavelet="coif1")).table
    assert table.columns.tolist() == ["input", "region", *expected.columns, "qc"]
    assert {"original_glcm_JointEntropy", "wavelet-LLH_firstorder_Energy"} < set(table.columns)
    assert table[["input", "region", "qc"]].to_numpy().tolist() == [
        ["scan.nii", 47, "ok"],
        ["scan.nii", 48, "ok"],
    ]
    assert expected.shape == (2, 851)
    np.testing.assert_allclose(values(table), expected)


@pytest.mark.parametrize("scan, mask", [("LAS", "LAS"), ("LPS", "RAS"), ("PSR", "ILA")])
def test_the_stored_orientation_changes_nothing(scan, mask):
    options = {"wavelet": "coif1", "dimensions": "2D", "resample_mm": 1.2}
    write_scan("mask.nii", RAGGED, AFFINE)
    expected = run(**options)
    save_as(scan, "scan.nii", IMAGE)
    save_as(mask, "mask.nii", RAGGED)
    pd.testing.assert_frame_equal(run(**options), expected, rtol=1e-9)


def test_a_mask_whose_spacing_is_off_by_rounding_is_taken_as_it_is():
    expected = run()
    write_scan("mask.nii", LABELS, AFFINE + np.diag([1e-5, 1e-5, -1e-5, 0]))
    pd.testing.assert_frame_equal(run(), expected)


def test_a_mask_on_another_grid_is_resampled_in_world_space():
    expected = run()
    finer = nib.affines.from_matvec(np.diag([1, 0.5, 1]), [1, -0.25, 0])
    write_scan("mask.nii", LABELS[1:].repeat(2, axis=1), AFFINE @ finer)
    table = run()
    np.testing.assert_array_equal(values(table), values(expected))
    assert table.qc.str.contains("resampled").all()


@pytest.mark.parametrize(
    "labels, shift, reason",
    [
        (0 * LABELS, 0, "is empty"),
        (LABELS == 47, 500, "The region lies outside the scan"),
        (IMAGE.max() == IMAGE, 0, "single voxel"),
    ],
)
def test_an_unmeasurable_mask_gives_empty_cells_and_a_reason(labels, shift, reason):
    write_scan("mask.nii", labels, AFFINE + shift * np.eye(4, k=3))
    table = run()
    assert values(table).shape == (1, 107)
    assert np.isnan(values(table)).all()
    assert reason in table.qc.item()


def test_a_region_that_the_scan_cuts_is_flagged():
    write_scan("scan.nii", IMAGE[:14], AFFINE)
    table = run(regions=[48, 47, 5])
    assert table.region.tolist() == [48, 47, 5]
    assert table.qc.str.contains("Part of the region").tolist() == [False, True, False]
    assert table.original_shape_VoxelVolume[1] == 3 * 7 * 8 * 3


def test_nan_voxels_are_counted_and_left_out():
    image = IMAGE.copy()
    image[12, 4, 5:8] = np.nan
    write_scan("scan.nii", image, AFFINE)
    table = run(wavelet="haar")
    assert np.isfinite(values(table)).all()
    assert table.original_firstorder_Minimum[0] == pytest.approx(np.nanmin(image[LABELS == 47]))
    assert table.qc[0].startswith("3 of its")


@pytest.mark.parametrize("fault", ["blank", "truncated", "missing", "mask"])
def test_one_bad_scan_among_ten_stops_nothing(folder, fault, capsys):
    scans = [f"s{number}.nii" for number in range(10)]
    for number, scan in enumerate(scans):
        write_scan(scan, IMAGE + number, AFFINE)
        shutil.copy("mask.nii", f"s{number}_mask.nii")
    bad = folder / "s0.nii"
    {
        "blank": lambda: write_scan(bad, 0 * IMAGE, AFFINE),
        "truncated": lambda: bad.write_bytes(bad.read_bytes()[:999]),
        "missing": bad.unlink,
        "mask": (folder / "s0_mask.nii").unlink,
    }[fault]()
    table = run(*scans, mask="{name}_mask.nii", regions=[47])
    assert table.input.tolist() == scans
    assert (table.qc == "ok").tolist() == [False] + [True] * 9
    assert np.isnan(values(table)[0]).all()
    np.testing.assert_allclose(np.diff(table.original_firstorder_Mean[1:]), 1, atol=1e-4)
    printed = capsys.readouterr()
    assert "9 of 10 scans" in printed.out
    assert table.qc[0] in printed.err


def test_folders_and_bids_roots_are_opened(folder):
    scans = ["bids/sub-1/anat/sub-1_T1w.nii.gz", "flat/a.nii", "flat/b.nii.gz"]
    for scan in scans:
        write_scan(scan, IMAGE, AFFINE)
    inputs = run("bids", "flat", "flat/a.nii", regions=[47]).input
    assert inputs.str.removeprefix(f"{folder}/").tolist() == scans


def test_scans_of_one_name_never_share_a_mask_by_accident():
    for person, number in [("a", 47), ("b", 48)]:
        write_scan(f"{person}/T1.nii", IMAGE, AFFINE)
        write_scan(f"{person}/T1_mask.nii", LABELS * (number == LABELS), AFFINE)
    with pytest.raises(InputError, match="have one name"):
        run("a/T1.nii", "b/T1.nii", mask="a/{name}_mask.nii")
    assert run("a/T1.nii", "b/T1.nii", mask="{folder}/{name}_mask.nii").region.tolist() == [47, 48]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"scans": ["none.nii"]}, "none.nii: There is no such file"),
        ({"mask": "none.nii"}, "none.nii: There is no such file"),
        ({"mask": "scan.nii"}, "whole numbers"),
        ({"atlas": "neuromorphometrics"}, "not both"),
        ({"out": "scan.nii"}, "must name a .csv file"),
        ({"bin_width": 1e-3}, "scan.nii: A bin width"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(folder, arguments, message):
    with pytest.raises(InputError, match=message):
        features(**{"scans": ["scan.nii"], "out": "out.csv", "mask": "mask.nii"} | arguments)
    assert not (folder / "out.csv").exists()


def test_an_atlas_names_its_regions(monkeypatch):
    expected = run()
    monkeypatch.setattr("neurojax.imaging.store.registered", lambda path: path)
    monkeypatch.setattr("neurojax.imaging.native.native_labels", lambda *_: Scan(LABELS, AFFINE))
    table = run(mask="", regions=[47, 48])
    assert table.region.tolist() == ["Right_Hippocampus", "Left_Hippocampus"]
    np.testing.assert_array_equal(values(table), values(expected))
    with pytest.raises(InputError, match="has no region 3000"):
        run(mask="", regions=[3000])


def test_a_scan_that_cannot_be_registered_is_not_measured():
    with pytest.raises(InputError, match="^scan.nii: "):
        run(mask="", atlas="neuromorphometrics")
