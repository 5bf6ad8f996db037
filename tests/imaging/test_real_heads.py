"""The pipeline on real heads. benchmarks/preprocess_*.py measure the same things on many more."""

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neurojax.imaging import align, warp
from neurojax.imaging.native import Native
from neurojax.imaging.pipeline import process_pet, process_t1
from neurojax.io.scans import Scan, read_scan, to_ras

HIPPOCAMPUS, VENTRICLES = (47, 48), (51, 52)


def dice(found, true, numbers=range(1, 256)):
    found, true = np.isin(found, numbers), np.isin(true, numbers)
    return 2 * np.sum(found & true) / (found.sum() + true.sum())


def labelled(scan):
    outcome = process_t1(scan)
    assert outcome.qc == "ok"
    return Native(scan, outcome.transforms).labels()


@pytest.fixture(scope="module")
def head(real_data):
    return to_ras(read_scan(real_data / "ixi_heads/scans/IXI216-HH-1635_T1.nii.gz"))


@pytest.fixture(scope="module")
def truth(real_data):
    file = real_data / "ixi_heads/labels/IXI216-HH-1635_T1_DLMUSE.nii.gz"
    return to_ras(read_scan(file, labels=True)).data


@pytest.fixture(scope="module")
def outcome(head):
    return process_t1(head)


@pytest.fixture(scope="module")
def labels(head, outcome):
    return Native(head, outcome.transforms).labels()


def test_an_old_head_is_labelled_on_the_right_sides_with_no_fold(outcome, labels, truth):
    assert outcome.qc == "ok"
    assert dice(labels, truth) > 0.96
    assert min(dice(labels, truth, [side]) for side in HIPPOCAMPUS) > 0.83
    assert min(dice(labels, truth, [side]) for side in VENTRICLES) > 0.9
    assert warp.jacobian(outcome.transforms.forward, 2.0).min() > 0.05
    assert outcome.scores["brain_ml"] == pytest.approx(np.sum(labels > 0) / 125, rel=0.02)


def test_another_orientation_shape_and_gain_change_nothing_and_compile_nothing(head, labels):
    compiled = [function._cache_size() for function in (align._fit_affine, warp._deform)]
    turn = np.array([[2, -1], [0, -1], [1, 1]])
    affine = head.affine @ nib.orientations.inv_ornt_aff(turn, head.data.shape)
    data = np.pad(nib.apply_orientation(head.data, turn), [(0, 5), (0, 0), (0, 0)]) / 1e4
    found = to_ras(Scan(labelled(Scan(data, affine))[:-5], affine)).data
    assert np.mean((found == labels)[labels > 0]) > 0.98
    assert compiled == [function._cache_size() for function in (align._fit_affine, warp._deform)]


def test_a_tilted_shifted_biased_head_on_a_long_neck(head, truth):
    widths = [(20, 20), (20, 20), (70, 30)]
    data, truth = np.pad(head.data, widths), np.pad(truth, widths)
    data[:, :, :70] = data[:, :, 76:77]
    data, truth = (
        ndimage.rotate(volume, -25, (1, 2), reshape=False, order=order)
        for volume, order in ((data, 1), (truth, 0))
    )
    data *= np.exp(np.linspace(-1.2, 1.2, data.shape[1]))[:, None]
    found = labelled(Scan(data, from_matvec(np.eye(3), [40, 40, 40]) @ head.affine))
    assert dice(found, truth) > 0.95 and dice(found, truth, VENTRICLES) > 0.88


def test_huge_ventricles_in_a_stripped_brain(head, truth):
    ventricles = ndimage.distance_transform_edt(~np.isin(truth, VENTRICLES)) <= 3
    fluid = np.median(head.data[np.isin(truth, VENTRICLES)])
    found = labelled(Scan(np.where(ventricles, fluid, head.data) * (truth > 0), head.affine))
    assert ventricles.sum() / 125 > 100  # ml
    assert dice(found, truth) > 0.98 and dice(found, 51 * ventricles, VENTRICLES) > 0.85


def test_modulated_grey_matter_keeps_native_volume(head, outcome):
    larger = process_t1(Scan(head.data, head.affine @ np.diag([1.04, 1.04, 1.04, 1])))
    ratio = larger.volumes["grey"].sum() / outcome.volumes["grey"].sum()
    assert ratio == pytest.approx(1.04**3, rel=0.015)


def test_a_1_mm_head_from_another_scanner(real_data):
    scan = read_scan(real_data / "single_scans/IXI533-Guys-1066-T1.nii.gz")
    labels = labelled(scan)
    left, right = (apply_affine(scan.affine, np.argwhere(labels == n)) for n in (48, 47))
    assert 45 < right[:, 0].mean() - left[:, 0].mean() < 65
    assert 2500 < len(left) < 4500 and 2500 < len(right) < 4500


@pytest.mark.parametrize("file", ["FDOPA_fluorodopa_hc12_gomez.nii", "sag_int_36sl_21.nii"])
def test_pet_and_fmri_do_not_pass_for_t1(real_data, file):
    assert "T1" in process_t1(read_scan(real_data / "single_scans" / file)).qc


def test_a_wrong_header_or_a_missing_part_is_flagged(head):
    assert "affine_fit" in process_t1(Scan(head.data[:, :, ::-1], head.affine)).qc
    assert "field of view" in process_t1(Scan(head.data[:, :, :84], head.affine)).qc


def test_fdg_is_placed_within_2_mm_and_keeps_its_values(head, truth, outcome):
    grey = (truth >= 100) | np.isin(truth, (36, 37, 38, 39, 57, 58, 59, 60))
    uptake = np.select([grey, np.isin(truth, (46, *VENTRICLES)), truth > 0], [1, 0.05, 0.3], 0)
    uptake = 5e3 * ndimage.gaussian_filter(uptake + 0.1 * head.data / head.data.max(), 1.7)
    turn = Rotation.from_euler("xyz", [14, -8, 10], degrees=True).as_matrix()
    rigid = from_matvec(turn, [60, -90, 30])
    pet = process_pet(Scan(np.float32(uptake), rigid @ head.affine), (head, outcome.transforms))
    found = pet.transforms.to_scan @ np.linalg.inv(outcome.transforms.to_scan)
    brain = apply_affine(head.affine, np.argwhere(truth > 0))
    assert pet.qc == "ok"
    assert np.linalg.norm(apply_affine(found - rigid, brain), axis=1).mean() < 2
    np.testing.assert_allclose(found[:3, :3] @ found[:3, :3].T, np.eye(3), atol=1e-4)
    assert pet.volumes["pet"].max() == pytest.approx(uptake.max(), rel=0.03)


def test_a_real_pet_alone_is_found_in_the_space_that_it_came_in(real_data):
    pet = process_pet(read_scan(real_data / "single_scans/FDOPA_fluorodopa_hc12_gomez.nii"))
    putamina = np.array([[-25, 2, 0], [25, 2, 0]])
    assert pet.qc == "ok"
    assert np.abs(apply_affine(pet.transforms.to_scan, putamina) - putamina).max() < 4
    box = Scan(np.pad(np.ones((30, 36, 30), np.float32), 10), np.diag([4.0, 4, 4, 1]))
    assert "pet_fit" in process_pet(box).qc
