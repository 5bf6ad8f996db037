"""Every provider's layout, on the invented tables in data/examples."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from neurojax.cohort.folders import bids_scans
from neurojax.cohort.read import read_cohort
from neurojax.errors import InputError, raise_errors

EXAMPLES = Path(__file__).parents[2] / "data/examples"
NAN = np.nan


def read(table, join="", **options):
    table, join = (",".join(str(EXAMPLES / n) for n in s.split()) for s in (str(table), join))
    cohort = read_cohort(table, join=join, **options)
    raise_errors(cohort.problems)
    return cohort


def assert_columns(frame, **expected):
    for name, values in expected.items():
        if frame[name].dtype.kind == "f":
            np.testing.assert_allclose(frame[name], values, atol=0.01, err_msg=name)
        else:
            assert list(frame[name]) == values, name


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return str(root)


def names(cohort, kind="image"):
    return [Path(path).name for path in cohort.rows[kind]]


def said(cohort):
    return "\n".join(map(str, cohort.problems))


def test_adnimerge_needs_no_flags():
    cohort = read("adni/ADNIMERGE.csv")
    assert cohort.classes == ("CN", "MCI", "AD")
    assert_columns(
        cohort.rows[:3], subject=["9001"] * 3, visit=["bl", "m06", "m102"], time=[0, 0.5, 8.5],
        age=[70.5, 71, 79], label=["CN", "", "MCI"], sex=["F"] * 3, site=["901"] * 3, row=[3, 4, 2],
    )  # fmt: skip
    assert {"ADAS13", "MMSE", "Hippocampus"} < set(cohort.measures)
    assert not {"RID", "EXAMDATE", "DX"} & set(cohort.measures)
    np.testing.assert_allclose(cohort.measures["Ventricles_ICV"][:3], [0.016, 0.0164, 0.022])


def test_an_adni_age_that_already_advances_is_left_alone(tmp_path):
    (tmp_path / "t.csv").write_text("RID,VISCODE,AGE\n1.0,bl,70\n1,m24,72\n")
    assert_columns(read(tmp_path / "t.csv").rows, age=[70, 72], subject=["1", "1"])


def test_adni_keeps_censored_values_and_true_negatives():
    cohort = read("adni/ADNIMERGE.csv", features="ABETA,RAVLT_forgetting")
    assert_columns(cohort.measures[:4], ABETA=[1700, NAN, NAN, 200], RAVLT_forgetting=[2, 3, -4, 6])
    assert "taken at their limit, in 'ABETA'" in said(cohort)


def test_tadpole_reads_transitions_change_codes_and_missing_codes():
    cohort = read("adni/TADPOLE_D1_D2.csv", features="ADAS13,ST*")
    assert list(cohort.rows["label"]) == ["CN", "MCI", "MCI", "MCI", "AD", "MCI", "", "CN"]
    assert list(np.flatnonzero(cohort.measures["ADAS13"].isna())) == [3, 6]
    assert list(np.flatnonzero(cohort.measures.iloc[:, 1].isna())) == [1, 3, 6]
    chosen = read("adni/TADPOLE_D1_D2.csv", where="D2=1")
    assert set(chosen.rows["subject"]) == {"9001", "9003"}


@pytest.mark.parametrize(
    ("table", "column"),
    [
        ("adni/TADPOLE_D1_D2.csv", "DXCHANGE"),
        ("adni/TADPOLE_D1_D2.csv", "RID"),
        ("oasis/oasis_cross-sectional.csv", "CDR"),
        ("ppmi/Participant_Status.csv", "COHORT"),
    ],
)
def test_what_restates_the_label_is_never_an_input(table, column):
    assert column not in read(table, features="*").measures
    with pytest.raises(InputError, match="cannot be an input"):
        read(table, features=column)


@pytest.mark.parametrize(
    ("years", "expected"),
    [
        (3, {"9002": "pMCI", "9003": "sMCI"}),
        (1, {"9002": "sMCI", "9003": "sMCI"}),
        (5, {"9002": "pMCI"}),
    ],
)
def test_conversion_is_judged_at_the_horizon_from_the_first_visit_with_mci(years, expected):
    cohort = read("adni/ADNIMERGE.csv", conversion_years=years - 0.01)
    assert dict(cohort.rows[["subject", "label"]].to_numpy()) == expected
    assert set(cohort.rows["visit"]) == {"bl"}
    assert [step.people for step in cohort.flow] == [6, 4, len(expected)]


def test_conversion_sees_the_visits_that_a_filter_removes():
    cohort = read("adni/ADNIMERGE.csv", conversion_years=3, where="visit=bl")
    assert cohort.classes == ("sMCI", "pMCI") and len(cohort) == 2
    nobody_converts = read("adni/ADNIMERGE.csv", conversion_years=3, merge="AD=")
    assert list(nobody_converts.rows["subject"]) == ["9003"]


def adni_download(root):
    scaled, plain = "MPR__GradWarp__B1_Correction__N3__Scaled", "MPR__GradWarp"
    return touch(
        root,
        *(
            f"ADNI/{who}/{series}/{day}_09_30_00.0/S77/ADNI_{who}_MR_{series}_Br_1_S77_I{image}.nii"
            for who, series, day, image in [
                ("901_S_9001", scaled, "2010-02-22", 800001),
                ("901_S_9001", plain, "2010-02-22", 800005),
                (
                    "901_S_9001",
                    "Axial_T2-FLAIR_with_a_very_long_description_indeed",
                    "2010-02-22",
                    6,
                ),
                ("901_S_9001", scaled, "2014-06-01", 800007),
                ("901_S_9002", scaled, "2011-01-04", 800002),
                ("901_S_9002", scaled, "2013-02-01", 800003),
                ("901_S_9002", plain, "2013-02-01", 800004),
            ]
        ),
    )


def image_ids(cohort):
    return [int(re.search(r"I80000(\d)", name)[1]) for name in names(cohort)]


def test_each_adni_scan_goes_to_its_nearest_visit(tmp_path):
    cohort = read("adni/ADNIMERGE.csv", images=adni_download(tmp_path))
    assert_columns(cohort.rows, visit=["bl", "bl", "m24"], label=["CN", "MCI", "AD"])
    assert image_ids(cohort) == [1, 2, 3]
    assert cohort.flow[-1] == ("No scan", 3, 2) and cohort.measures.shape == (3, 0)
    assert "I800007.nii: Not used" in said(cohort)


def test_a_collection_takes_the_diagnosis_at_the_visit_from_adnimerge(tmp_path):
    alone = read("adni/collection.csv", images=adni_download(tmp_path))
    assert list(alone.rows["label"]) == ["CN", "MCI", "MCI", "MCI"]
    assert "group at enrolment" in said(alone)
    joined = read("adni/collection.csv", "adni/ADNIMERGE.csv", images=str(tmp_path))
    assert_columns(joined.rows, label=["CN", "MCI", "AD", "AD"], visit=["sc", "sc", "m24", "m24#2"])
    assert sorted(image_ids(joined)) == [1, 2, 3, 4] and joined.rows["date"][1] == "2011-01-04"


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_ppmi_tables_join_in_any_order(order):
    tables = ["Participant_Status", "Demographics", "MDS_UPDRS_Part_III"]
    first, *others = (f"ppmi/{tables[at]}.csv" for at in order)
    cohort = read(first, " ".join(others), features="NP3*")
    assert cohort.classes == ("HC", "Prodromal", "PD")
    assert_columns(
        cohort.rows, subject=["9001", "9001", "9002", "9003"], time=[0, 2, 0, 0],
        age=[61.5, 63.5, 58, 67.3], sex=["M", "M", "F", "M"], stage=["1", "2", "0", ""],
    )  # fmt: skip
    assert_columns(cohort.measures, NP3TOT=[19, 27, 1, 4], NP3GAIT=[1, NAN, 0, 0])
    assert "Never enrolled in PPMI" in [step.step for step in cohort.flow]


def test_ppmi_assays_become_columns():
    assays = "ppmi/Current_Biospecimen_Analysis_Results.csv"
    cohort = read("ppmi/MDS_UPDRS_Part_III.csv", assays, features="pTau,ABeta*")
    assert_columns(cohort.measures[:3], **{"pTau": [8, NAN, 16.4], "ABeta 1-42": [810, NAN, NAN]})


def test_ppmi_dat_scans_go_to_the_pet_column(tmp_path):
    images = touch(
        tmp_path,
        "PPMI/9001/MPRAGE/2011-03-10_10_00_00.0/I11/PPMI_9001_MR_MPRAGE_S1_I11.nii",
        "PPMI/9001/Reconstructed_DaTSCAN/2011-02-20_12_00_00.0/I12/PPMI_9001_NM_S2_I12.dcm",
        "PPMI/9002/SAG_T1/2011-06-15_10_00_00.0/I13/1.dcm",
        "PPMI/9002/SAG_T1/2011-06-15_10_00_00.0/I13/2.dcm",
    )
    (tmp_path / "ida.csv").write_text(
        "Image Data ID,Subject,Group,Visit,Acq Date\n"
        "I11,9001,PD,BL,3/10/2011\nI12,9001,PD,SC,2/20/2011\nI13,9002,Control,BL,6/15/2011\n"
    )
    for table in (
        tmp_path / "ida.csv",
        "ppmi/Participant_Status.csv",
        "ppmi/MDS_UPDRS_Part_III.csv",
    ):
        cohort = read(table, images=images)
        assert names(cohort) == ["PPMI_9001_MR_MPRAGE_S1_I11.nii", "I13"]
        assert names(cohort, "pet") == ["I12", ""]


def test_oasis1_joins_freesurfer_tables_by_session():
    cohort = read(
        "oasis/oasis_cross-sectional.csv",
        "freesurfer/aseg.tsv freesurfer/lh.aparc.tsv",
        features="Left-Thalamus,lh_ent*",
    )
    assert_columns(cohort.rows, label=["CN", "AD", "AD", "", ""], visit=["MR1"] * 4 + ["MR2"])
    assert cohort.rows["subject"].nunique() == 4
    expected = [[6810.4, 3.412], [6420.9, 2.874], [NAN, NAN], [NAN, NAN], [8390.1, NAN]]
    np.testing.assert_array_equal(cohort.measures, expected)


def test_oasis1_prefers_the_masked_atlas_image(tmp_path):
    stem = "disc1/OAS1_9001_MR1/PROCESSED/MPRAGE/T88_111/OAS1_9001_MR1_mpr_n3_anon_111_t88"
    ends = ["_gfc.hdr", "_masked_gfc.hdr", "_masked_gfc.img", "_masked_gfc_fseg.hdr"]
    touch(
        tmp_path, "disc1/OAS1_9001_MR1/RAW/OAS1_9001_MR1_mpr-1_anon.hdr", *(stem + e for e in ends)
    )
    cohort = read("oasis/oasis_cross-sectional.csv", images=str(tmp_path))
    assert list(cohort.rows["image"]) == [f"{tmp_path}/{stem}_masked_gfc.hdr"]


def test_oasis2_labels_each_visit_by_its_own_rating(tmp_path):
    cohort = read("oasis/oasis_longitudinal.csv")
    assert_columns(cohort.rows, label=["CN", "CN", "CN", "AD"], time=[0, 1.48, 0, 4])
    images = touch(tmp_path, *(f"OAS2_9002_MR3/RAW/mpr-{n}.nifti.hdr" for n in (2, 1)))
    cohort = read("oasis/oasis_longitudinal.csv", images=images)
    assert names(cohort) == ["mpr-1.nifti.hdr"] and list(cohort.rows["visit"]) == ["MR3"]


def test_oasis3_matches_scan_days_to_visit_days(tmp_path):
    images = touch(
        tmp_path,
        "OAS39001_MR_d0129/anat2/sub-OAS39001_ses-d0129_run-01_T1w.nii.gz",
        "OAS39001_MR_d1000/anat2/sub-OAS39001_sess-d1000_T1w.nii.gz",
        "OAS39002_MR_d0900/anat2/sub-OAS39002_ses-d0900_T1w.nii.gz",
    )
    cohort = read("oasis/OASIS3_UDSb4_cdr.csv", "oasis/OASIS3_demographics.csv", images=images)
    assert_columns(
        cohort.rows,
        visit=["d0000", "d1100"],
        label=["CN", "Impaired"],
        age=[66.1, 69.11],
        sex=["F", "F"],
    )


@pytest.mark.parametrize("spelling", [r"\1-\2.\3", r"f.\1.\2.\3", r"p\1_i\2_a\3"])
def test_uk_biobank_gives_one_row_an_imaging_visit(tmp_path, spelling):
    header, rows = (EXAMPLES / "ukbiobank/ukb.csv").read_text().split("\n", 1)
    (tmp_path / "t.csv").write_text(re.sub(r"(\d+)-(\d)\.(\d)", spelling, header) + "\n" + rows)
    cohort = read(tmp_path / "t.csv", features="25019,22009.*,1160")
    assert_columns(
        cohort.rows, visit=["2", "3", "2", "2"], time=[0, 3, 0, 0], age=[64, 67, 74, 77],
        label=["CN", "CN", "Future dementia", "Dementia"], sex=["F", "F", "M", "F"],
    )  # fmt: skip
    expected = [[3810, -12.4, 7], [3760, -12.4, NAN], [3320, -11.9, NAN], [2950, -12.2, 9]]
    np.testing.assert_array_equal(cohort.measures, expected)
    images = touch(
        tmp_path, "9000001_20252_3_0/T1/T1.nii.gz", "9000001_20252_3_0/T1/T1_brain.nii.gz"
    )
    assert_columns(read(tmp_path / "t.csv", images=images).rows, visit=["3"], age=[67])


def test_a_bids_root_and_clinicas_outputs(tmp_path):
    root = shutil.copytree(EXAMPLES / "bids", tmp_path / "bids")
    sessions = [("sub-01", "ses-M000"), ("sub-01", "ses-M024"), ("sub-02", "ses-M000")]
    raw = [f"{who}/{when}/anat/{who}_{when}_run-1_T1w.nii.gz" for who, when in sessions]
    again, other = raw[0].replace("run-1", "run-2"), raw[0].replace("T1w", "T2w")
    touch(root, *raw, again, other, f"derivatives/x/{raw[0]}")
    assert bids_scans(root) == sorted(root / name for name in [*raw, again])
    cohort = read(root)
    assert names(cohort) == [Path(name).name for name in raw]
    assert_columns(cohort.rows, label=["MCI", "AD", "AD"], age=[70, 72, 89], sex=["F", "F", "M"])

    caps = [
        f"subjects/{who}/{when}/t1_linear/{who}_{when}_T1w_space-MNI152NLin2009cSym{crop}"
        "_res-1x1x1_T1w.nii.gz"
        for who, when in [*sessions, ("sub-ADNI901S9002", "ses-M24")]
        for crop in ("", "_desc-Crop")
    ]
    images = touch(tmp_path / "caps", *caps)
    assert names(read(root, images=images)) == [Path(name).name for name in caps[1:6:2]]
    assert_columns(read("adni/ADNIMERGE.csv", images=images).rows, subject=["9002"], visit=["m24"])
    assert len(read(images)) == 4


def test_pooled_providers_keep_their_people_apart():
    cohort = read("adni/ADNIMERGE.csv ppmi/Participant_Status.csv", features="MMSE")
    labels = cohort.rows.groupby("subject")["label"].first()
    assert (labels["ADNI:9002"], labels["PPMI:9002"], labels["PPMI:9001"]) == ("MCI", "CN", "PD")
    assert {"ADNI:901", "Participant_Status"} < set(cohort.rows["site"])


def test_the_real_oasis1_table_gives_the_curated_cohort(real_data):
    folder = real_data / "oasis1_slab"
    table, images = folder / "oasis_cross-sectional.csv", str(folder / "scans")
    ours = read(table, images=images, where="age>=60").rows
    curated = read(folder / "cohort.csv", where="label!=").rows
    columns = ["subject", "visit", "label", "stage", "age", "sex", "image"]
    assert len(ours) == 198 and ours[columns].equals(curated[columns])
