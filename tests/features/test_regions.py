import nibabel as nib
import numpy as np
import pytest
from scipy import stats

from neurojax.cohort import phantom
from neurojax.errors import InputError
from neurojax.features import regions_norms as norms
from neurojax.features.regions import CATALOGUE, parse_regions, renumbered
from neurojax.features.regions_measures import (
    Files,
    Recipe,
    measure,
    slice_settings,
    uptake_ratios,
)
from neurojax.imaging.atlas import load_atlas
from neurojax.io.scans import write_scan

GRID = phantom.brain_grid(4.0)


def saved(path, data, affine=GRID.affine):
    write_scan(path, data, affine)
    return str(path)


def t1(**brain):
    person = phantom.Brain(7, **brain)
    return phantom.render_t1(person, phantom.Scanner(), GRID, np.random.default_rng(0))


def test_regions_are_named_or_numbered():
    regions = parse_regions("Hippocampus, insula=103+173/102+172,stem=35,v1")
    assert [one.name for one in regions] == [
        "left_hippocampus", "right_hippocampus", "left_insula", "right_insula", "stem",
        "left_v1", "right_v1",
    ]  # fmt: skip
    assert renumbered(np.array([0, 47, 173, 103, 81, 35]), regions).tolist() == [0, 2, 3, 3, 0, 5]
    assert [one.standard for one in regions[::2]] == [True, False, False, True]


@pytest.mark.parametrize("text", ["", "hipocampus", "a=1/2/3", "a=0", "a=1,b=1", "a=1,a=2/3"])
def test_a_bad_list_of_regions_is_refused(text):
    with pytest.raises(InputError):
        parse_regions(text)


def test_the_catalogue_has_each_side_where_its_atlas_names_it():
    names = load_atlas().names
    for region in parse_regions(",".join(CATALOGUE)):
        if region.side and not region.atlas:
            assert names[region.numbers[0]].lower().startswith(region.side)


def test_hippocampal_volume_falls_with_planted_atrophy_at_a_fixed_head_size(tmp_path):
    recipe = Recipe("hippocampus,precuneus", register=False)
    files = [Files(saved(tmp_path / f"{a}.nii", t1(atrophy=a))) for a in (0, 0.5, 1, 2)]
    volumes = np.array([measure(one, recipe).volume_ml for one in files])
    assert (np.diff(volumes[:, :2], axis=0) < 0).all()
    assert (volumes[-1, :2] < 0.8 * volumes[0, :2]).all()
    np.testing.assert_allclose(volumes[-1, 2:], volumes[0, 2:], rtol=0.01)


def test_ventricles_grow_with_age_and_one_sided_loss_is_on_its_side(tmp_path):
    recipe = Recipe("ventricle,hippocampus", register=False)
    young, old = (
        measure(Files(saved(tmp_path / f"{age}.nii", t1(brain_age=age, **loss))), recipe).volume_ml
        for age, loss in ((55, {}), (90, {"atrophy": 1.0, "asymmetry": -1.0}))
    )
    assert (old[:2] > 1.3 * young[:2]).all()
    assert old[2] / young[2] < 0.85 < old[3] / young[3]


def test_measures_do_not_depend_on_gain_or_the_order_of_stored_axes(tmp_path):
    recipe = Recipe("hippocampus,ventricle", False, slice_settings(4.0, 16), by_slice=True)
    plain = measure(Files(saved(tmp_path / "a.nii", t1())), recipe)
    turned = nib.Nifti1Image(4 * t1(), GRID.affine).as_reoriented([[2, -1], [0, -1], [1, 1]])
    other = measure(Files(saved(tmp_path / "b.nii", turned.get_fdata(), turned.affine)), recipe)
    np.testing.assert_allclose(other.volume_ml, plain.volume_ml, rtol=1e-4)
    np.testing.assert_allclose(other.radiomics, plain.radiomics, rtol=1e-3)


def test_a_label_map_gives_whole_voxels_suvr_and_blanks_for_what_it_lacks(tmp_path):
    labels, pet = np.zeros(GRID.shape, np.int16), np.full(GRID.shape, 50.0)
    labels[12:15, 22:26, 22:24] = 17
    pet[labels > 0] = 80
    files = Files(*(saved(tmp_path / f"{n}.nii", v) for n, v in enumerate((t1(), pet, labels))))
    measured = measure(files, Recipe("hippocampus=17/53", register=False))
    np.testing.assert_allclose(measured.volume_ml, [24 * 0.064, np.nan])
    np.testing.assert_allclose(measured.suvr, [1.6, np.nan], rtol=1e-5)


def test_a_changed_file_is_measured_again(tmp_path):
    recipe, path = Recipe("hippocampus", register=False), tmp_path / "scan.nii.gz"
    before = measure(Files(saved(path, t1())), recipe).volume_ml
    assert (measure(Files(saved(path, t1(atrophy=2.0))), recipe).volume_ml < before).all()


@pytest.mark.parametrize("fault", ["origin", "contrast"])
def test_an_aligned_scan_must_be_a_t1_in_mni_space(tmp_path, fault):
    scan, affine = t1(), np.diag([4.0, 4, 4, 1]) if fault == "origin" else GRID.affine
    scan = np.where(scan > 0, 1500 - scan, 0) if fault == "contrast" else scan
    with pytest.raises(InputError, match="MNI space"):
        measure(Files(saved(tmp_path / "a.nii", scan, affine)), Recipe("hippocampus", False))


def test_a_standardised_pet_has_no_suvr():
    pet, places = np.random.default_rng(0).normal(0.3, 1, 500), np.arange(500) % 2
    assert np.isnan(uptake_ratios(pet, places, places == 0, 1)).all()
    assert np.isfinite(uptake_ratios(pet + 5, places, places == 0, 1)).all()


def test_regression_matches_scipy_and_repeated_visits_add_nothing():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 30))
    y[:3] = np.nan
    expected = stats.linregress(x[3:], y[3:])
    fitted = norms.regress(np.tile(y, 2)[:, None], np.tile(x, 2)[:, None], np.full(60, 0.5))
    np.testing.assert_allclose(fitted.coefficients[0], [expected.intercept, expected.slope])
    np.testing.assert_allclose(np.sqrt(fitted.covariance[0, 1, 1]), expected.stderr)


def test_head_size_is_taken_out_by_the_controls_slope_and_atrophy_stays():
    rng = np.random.default_rng(0)
    head, patient = rng.normal(1500, 150, 400), np.arange(400) < 200
    head[patient] += 100
    volumes = (0.002 * head - 0.5 * patient)[:, None]
    adjusted = norms.adjust_for_head(
        norms.fit_head_size(volumes, head, 1.0 - patient), volumes, head
    )
    np.testing.assert_allclose(adjusted[:, 0], 0.002 * head[~patient].mean() - 0.5 * patient)
    assert norms.fit_head_size(volumes, np.full(400, np.nan), np.ones(400)) is None


def test_z_scores_of_new_controls_are_standard_and_need_the_covariates():
    rng = np.random.default_rng(0)
    covariates = np.column_stack([rng.uniform(50, 90, 4000), rng.integers(2, size=4000)])
    values = (5 + covariates @ [-0.02, 0.3] + rng.normal(0, 0.2, 4000))[:, None]
    fitted = norms.fit_norms(values[:2000], covariates[:2000], np.ones(2000))
    z = norms.z_scores(fitted, values[2000:], covariates[2000:])[:, 0]
    assert abs(z.mean()) < 0.1 and abs(z.std() - 1) < 0.06
    assert abs(np.corrcoef(z, covariates[2000:, 0])[0, 1]) < 0.1
    assert np.isnan(norms.z_scores(fitted, values[:1], np.array([[np.nan, 1]]))).all()
    few = norms.fit_norms(values[:9], covariates[:9], np.ones(9))
    assert np.isnan(norms.z_scores(few, values[:1], covariates[:1])).all()


def test_bmi_classes_have_the_who_edges():
    classes = norms.bmi_classes(np.array([18.4, 18.5, 24.9, 25, 30, 35, 40, np.nan]))
    assert classes[:-1].argmax(axis=1).tolist() == [0, 1, 1, 2, 3, 4, 5]
    assert np.isnan(classes[-1]).all()


def test_histograms_match_numpy_and_keep_values_beyond_the_training_range():
    rng = np.random.default_rng(0)
    owner, train, new = np.arange(200) % 2, rng.normal(size=(200, 2)), rng.normal(0, 2, (200, 2))
    ranges = norms.histogram_ranges(owner, train, 3)
    shares, limits = norms.histograms(owner, new, ranges, 4), ranges[:, 1, 0]
    expected = np.histogram(new[owner == 1, 0].clip(*limits), 4, tuple(limits))[0] / 100
    np.testing.assert_allclose(shares[1, 0], expected)
    assert np.isnan(shares[2]).all()
