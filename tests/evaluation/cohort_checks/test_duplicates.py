import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from neurojax.cohort.images import with_scans
from neurojax.evaluation.duplicates import link_duplicates, shared_people, without_shared_people
from neurojax.evaluation.fingerprints import LEAF, matching_pairs
from neurojax.imaging.grid import Grid


def lookalikes(count, shape=(20, 24, 18), seed=0):
    """One ball, with a faint texture of each person's own: any two correlate above 0.99."""
    axes = np.meshgrid(*(np.linspace(-1, 1, n) * (n > 1) for n in shape), indexing="ij")
    noise = np.random.default_rng(seed).normal(size=(count, *shape))
    texture = ndimage.gaussian_filter(noise, (0, 1, 1, 1))
    return list((np.linalg.norm(axes, axis=0) < 0.9) * (1 + 0.04 * texture / texture.std()))


def linked(cohort):
    members = cohort.rows.groupby("group")["subject"].agg(frozenset)
    return {ids for ids in members if len(ids) > 1}


COPIES = {
    "saved again": lambda v: v.astype(np.float16),
    "rounded to bytes": lambda v: np.round(v / v.max() * 255),
    "gain and offset": lambda v: 300 * v - 1000,
    "flipped": lambda v: v[::-1, :, ::-1],
    "axes swapped": lambda v: v.transpose(1, 0, 2)[::-1],
    "moved a voxel": lambda v: np.roll(v, 1, axis=0),
    "blank background": lambda v: np.where(v == 0, np.nan, v),
}


@pytest.mark.parametrize("shape", [(22, 22, 18), (48, 48, 1)], ids=["volume", "slice"])
@pytest.mark.parametrize("change", COPIES)
def test_a_copy_is_linked_to_its_original_and_to_nobody_else(make_cohort, change, shape):
    scans = lookalikes(30, shape)
    assert np.corrcoef(scans[0].ravel(), scans[1].ravel())[0, 1] > 0.99
    scans.append(COPIES[change](scans[3]))
    found = link_duplicates(make_cohort(range(31), scans=scans, label=["CN"] * 30 + ["AD"]))
    assert linked(found) == {frozenset({"3", "30"})}
    (note,) = found.problems
    assert (note.severity, note.row) == ("note", 32)
    assert note.message == "30 has the same scan as 3, yet is labelled AD, not CN."


def test_many_copies_form_one_group_and_blank_scans_none(make_cohort):
    scans = lookalikes(5)
    scans += [scans[0]] * 15 + [np.zeros_like(scans[0])] * 2
    found = link_duplicates(make_cohort(range(22), scans=scans))
    assert linked(found) == {frozenset(map(str, [0, *range(5, 20)]))}


def test_links_join_existing_groups_other_visits_and_other_spellings(make_cohort):
    a, b, c, d, e = lookalikes(5)
    ids, groups = ["A", "A", "B", "C", "S1", "s1 "], ["x", "x", "y", "y", "z", "w"]
    found = link_duplicates(make_cohort(ids, scans=[a, b, b, c, d, e], group=groups))
    assert list(found.groups) == ["x", "x", "x", "x", "z", "z"]


def test_the_partitioned_search_finds_every_copy_in_a_large_cohort():
    rng = np.random.default_rng(0)
    prints = rng.normal(size=(4 * LEAF, 64)).astype(np.float32)
    prints[-100:] = prints[:100] + 0.03 * rng.normal(size=(100, 64))
    prints /= np.linalg.norm(prints, axis=1, keepdims=True)
    pairs = matching_pairs(prints, np.arange(len(prints)))
    assert pairs.tolist() == [[n, len(prints) - 100 + n] for n in range(100)]


@pytest.mark.parametrize(("name", "rescans"), [("oasis1_slab", 20), ("ixi_heads", 0)])
def test_real_rescans_are_linked_and_real_strangers_are_not(make_cohort, real_data, name, rescans):
    table = pd.read_csv(real_data / name / "cohort.csv")
    scans = [np.asarray(nib.load(real_data / name / path).dataobj) for path in table["image"]]
    found = link_duplicates(make_cohort(table["image"], scans=scans))
    truth = {ids for ids in table.groupby("subject")["image"].agg(frozenset) if len(ids) > 1}
    assert len(truth) == rescans and linked(found) == truth


def test_equal_rows_count_only_when_chance_cannot_explain_them(make_cohort):
    rng = np.random.default_rng(0)
    varied = rng.normal(size=(300, 6)).round(3)
    varied[200] = varied[7] + 1e-12
    varied[10:12] = np.nan
    varied[20:22] = [1.5, 2.5, *[np.nan] * 4]
    varied[30:40] = 0.123  # filled in
    assert linked(link_duplicates(make_cohort(range(300), varied))) == {frozenset({"7", "200"})}
    answers = (rng.normal(size=(300, 1)) * 3 + rng.normal(size=(300, 30))).round().clip(-4, 4)
    assert pd.DataFrame(answers).duplicated().any()
    assert not linked(link_duplicates(make_cohort(range(300), answers)))


def test_external_people_are_known_by_id_or_by_a_scan_on_another_grid(make_cohort):
    ours = lookalikes(12)
    theirs = [np.pad(scan, 3) for scan in [*lookalikes(3, seed=1), 5 * ours[4][::-1]]]
    cohort = make_cohort([f"S{n}" for n in range(12)], scans=ours)
    external = make_cohort([" s 1", "new", "alias", "alias"], scans=theirs)
    assert shared_people(cohort, external).tolist() == [True, False, True, True]
    kept = without_shared_people(cohort, external)
    assert list(kept.rows["subject"]) == ["new"] and kept.flow[-1][1:] == (1, 1)
    assert ["same id" in problem.message for problem in kept.problems] == [True, False]


def test_two_cohorts_that_both_count_from_one_share_nobody(make_cohort):
    sexes = np.random.default_rng(0).choice(["F", "M"], (2, 41))
    sexes[:, -1] = "F"
    cohort, other = (make_cohort([*range(40), "OAS_7"], sex=sex) for sex in sexes)
    assert np.flatnonzero(shared_people(cohort, other)).tolist() == [40]
    assert "40 external ids" in without_shared_people(cohort, other).problems[-1].message


def test_equal_numbers_are_one_person_unless_the_table_says_otherwise(make_cohort):
    sex = np.array(["F", "M"] * 10)
    cohort = make_cohort(range(20), sex=sex, age=70.0)
    mistyped = make_cohort(range(20), sex=["M", *sex[1:]], age=76.0)
    assert shared_people(cohort, mistyped).all()
    assert shared_people(cohort, make_cohort(range(20))).all()
    assert not shared_people(cohort, make_cohort(range(20), age=25.0)).any()
    assert not shared_people(cohort, make_cohort(range(20, 30))).any()


def test_copies_are_found_after_the_files_are_read_onto_one_grid(make_cohort, real_data, tmp_path):
    files = sorted((real_data / "oasis1_slab/scans").glob("*MR1*"))[:24]
    scans = [nib.load(file) for file in files[:5]]
    data, affine = [scan.get_fdata(dtype=np.float32) for scan in scans], scans[0].affine
    copies = [
        scans[0].as_reoriented(np.array([[2, -1], [0, 1], [1, -1]])),
        nib.Nifti1Image(data[1][::-1], affine),
        nib.Nifti1Image(data[2].transpose(2, 1, 0), affine),
        nib.Nifti1Image((7.3 * data[3]).astype(np.int16), affine),
        nib.Nifti1Image((data[4] - data[4].mean()) / data[4].std(), affine),
    ]
    for n, copy in enumerate(copies):
        files.append(tmp_path / f"{n}.nii")
        copy.to_filename(files[-1])
    ras = nib.as_closest_canonical(scans[0])
    cohort = make_cohort(range(29), image=list(map(str, files)))
    found = link_duplicates(with_scans(cohort, ["image"], Grid(ras.shape, ras.affine)))
    assert linked(found) == {frozenset({str(n), str(24 + n)}) for n in range(5)}
