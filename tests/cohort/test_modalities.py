import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from neurojax.cohort.modalities import modalities, modality
from neurojax.cohort.modality_files import with_series, with_speech
from neurojax.cohort.read import read_cohort
from neurojax.cohort.simulate_multimodal import draw_people, vowel
from neurojax.evaluation.duplicates import link_duplicates
from neurojax.features.diffusion import read_gradients, regional_diffusion
from neurojax.io.scans import read_series, write_scan

ROLES = dict.fromkeys(["fmri", "dwi", "audio", "transcript", "genotype"], "")
TABLE = """subject,label,sex,tau,smokes,APOE,code
a,CN,F,1.5,Never,E3E4,1
b,AD,M,,never ,2/4,2
c,AD,,3,Daily,ε4/ε4,
d,CN,,,,,
"""
NAMED = {"clinical": "sex,smo*,code:category", "fluid": "tau", "genetic": "APOE"}


def read(folder, text, modalities=None, **options):
    (folder / "t.csv").write_text(text, "utf-8")
    return read_cohort(str(folder / "t.csv"), columns=ROLES, modalities=modalities or {}, **options)


def errors(cohort):
    return " ".join(str(problem) for problem in cohort.problems if problem.severity == "error")


def test_numbers_categories_and_apoe_become_tagged_measures(tmp_path):
    cohort, nan = read(tmp_path, TABLE, NAMED), np.nan
    expected = {
        "sex [clinical]": [0, 1, nan, nan],
        "smokes = daily [clinical]": [0, 0, 1, nan],
        "smokes = never [clinical]": [1, 1, 0, nan],
        "code = 1 [clinical]": [1, 0, nan, nan],
        "code = 2 [clinical]": [0, 1, nan, nan],
        "tau [fluid]": [1.5, nan, 3, nan],
        "APOE = e2 alleles [genetic]": [0, 1, 0, nan],
        "APOE = e4 alleles [genetic]": [1, 1, 2, nan],
    }
    assert not errors(cohort)
    pd.testing.assert_frame_equal(cohort.measures, pd.DataFrame(expected))
    assert modalities(cohort) == ["genetic", "fluid", "clinical"]
    assert modality(cohort, "fluid")[0].tolist() == [True, False, True, False]


def test_a_new_table_is_coded_as_the_studys_was_and_may_lack_a_modality(tmp_path):
    study = read(tmp_path, TABLE, NAMED)
    again = {"features": list(study.measures), "strict": False}
    new = read(tmp_path, "subject,Sex,smokes,code,apoe\nz,female,NEVER,1.0,43\n", NAMED, **again)
    assert not errors(new)
    expected = study.measures[:1].assign(**{"tau [fluid]": np.nan})
    pd.testing.assert_frame_equal(new.measures, expected)
    assert not errors(read(tmp_path, "subject,sex,tau\nz,F,2\n", NAMED, **again))
    assert "'code'" in errors(read(tmp_path, "subject,smokes\nz,never\n", NAMED, **again))
    unseen = read(tmp_path, "subject,sex,smokes,code\nz,F,pipe,1\n", NAMED, **again)
    assert "row 2, column 'smokes': The study never saw 'pipe'" in errors(unseen)


@pytest.mark.parametrize(
    ("named", "text", "message"),
    [
        ({"clinical": "label"}, TABLE, "cannot be an input"),
        ({"fluid": "tua"}, TABLE, "data.modalities.fluid"),
        ({"fluid": "tau", "clinical": "tau"}, TABLE, "both fluid and clinical"),
        (NAMED, TABLE.replace("2/4", "04-Feb"), "row 3, column 'APOE'"),
        (NAMED, TABLE.replace("1.5", "1.5x"), "row 2, column 'tau'"),
    ],
)
def test_a_mistake_is_named(tmp_path, named, text, message):
    assert message in errors(read(tmp_path, text, named))


def test_a_glob_never_takes_the_label(tmp_path):
    assert not read(tmp_path, TABLE, {"clinical": "*"}).measures.filter(regex="label|subject").size


def test_genotypes_are_matched_by_id_and_aligned_to_the_studys_alleles(real_data, tmp_path):
    toy = real_data / "plink_toy"
    study = read(
        tmp_path, f"subject,genotype\nS3,{toy}/toy.vcf\nS2,{toy}/toy.bed\nS9,{toy}/toy.bed\n"
    )
    np.testing.assert_array_equal(study.measures, [[1, 0], [2, 2], [np.nan] * 2])
    assert any("'S9'" in problem.message for problem in study.problems)
    (tmp_path / "new.raw").write_text("FID IID rs7412_T rs429358_T\n0 x 2 1\n")
    new = read(tmp_path, "subject,genotype\nz,new.raw\n", features=list(study.measures))
    pd.testing.assert_frame_equal(new.measures, study.measures[:1])


def test_nobody_is_dropped_and_copies_of_a_recording_share_a_fold(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(8):
        soundfile.write(tmp_path / f"{n}.wav", vowel(100 + 9 * n, 0.01, 0.05, 0.3, 8000, rng), 8000)
    shutil.copyfile(tmp_path / "0.wav", tmp_path / "copy.wav")
    (tmp_path / "bad.wav").write_text("no sound")
    rows = [f"s{min(n, 6)},{n}.wav," for n in range(8)] + [
        "t,copy.wav,",
        "u,bad.wav,",
        "v,,gone.nii",
    ]
    cohort = link_duplicates(with_speech(read(tmp_path, "\n".join(["subject,audio,image", *rows]))))
    assert modality(cohort, "speech")[0].tolist() == [True] * 9 + [False] * 2
    assert list(cohort.groups[-5:]) == ["s6", "s6", "s0", "u", "v"]
    assert any(p.row == 11 and "bad.wav" in p.message for p in cohort.problems)


def test_connectivity_finds_the_planted_pair_in_any_orientation(tmp_path):
    rng, labels = np.random.default_rng(0), np.repeat([1, 2, 3], 2)[:, None, None] * np.ones((2, 2))
    shared, own = rng.normal(size=400), rng.normal(size=(3, 400))
    courses = own + np.outer([1, 1, 0], shared) + np.linspace(0, 50, 400)
    series, flip = courses[labels.astype(int) - 1], np.diag([-1.0, 1, 1, 1])
    flip[0, 3] = 5
    write_scan(tmp_path / "atlas.nii", labels, np.eye(4))
    write_scan(tmp_path / "a.nii", series, np.eye(4))
    write_scan(tmp_path / "b.nii", series[::-1], flip)
    cohort = read(tmp_path, "subject,fmri\na,a.nii\nb,b.nii\n")
    block = with_series(cohort, "fmri", str(tmp_path / "atlas.nii"), aligned=True).blocks["fmri"]
    np.testing.assert_allclose(np.tanh(block.iloc[0]), [0.5, 0, 0], atol=0.1)
    np.testing.assert_allclose(block.iloc[0], block.iloc[1], atol=1e-5)


def test_diffusion_recovers_a_known_tensor(real_data):
    kept, table = read_gradients(real_data / "single_scans/small_64D.nii", 65)
    values = np.array([1.7, 0.3, 0.3])
    series = np.exp(-table.bvals * (table.bvecs**2 @ values) / 1000) * np.full((1, 1, 2, 1), 900)
    fa = np.sqrt(1.5 * np.sum((values - values.mean()) ** 2) / np.sum(values**2))
    found = regional_diffusion(series, table, np.ones((1, 1, 2), int), [1, 2])
    np.testing.assert_allclose(found, [[fa, values.mean()], [np.nan] * 2], atol=1e-4)


def test_the_real_series_are_read_or_refused_with_the_reason(real_data, tmp_path):
    fmri, dwi = (
        real_data / "single_scans" / f"{name}.nii" for name in ("sag_int_36sl_21", "small_64D")
    )
    write_scan(atlas := tmp_path / "atlas.nii", np.ones((10, 10, 10), int), read_series(dwi).affine)
    shutil.copyfile(dwi, tmp_path / "bare.nii")
    cohort = read(tmp_path, f"subject,fmri,dwi\na,{fmri},{dwi}\nb,,bare.nii\n")
    for name in ("fmri", "dwi"):
        cohort = with_series(cohort, name, str(atlas), aligned=True)
    said = " ".join(map(str, cohort.problems))
    assert "2 volumes" in said and "bare.bval" in said
    assert (len(cohort), modalities(cohort)) == (2, ["dwi"])
    fa, md = cohort.blocks["dwi"].iloc[0]
    assert 0.2 < fa < 0.6 and 0.7 < md < 1.6  # brain with some fluid, in µm²/ms


def test_atrophy_matters_more_with_each_e4_allele():
    rows, causes = draw_people(
        4000, "alzheimer", ["genetic", "image"], 1.5, np.random.default_rng(0)
    )
    labelled = causes.assign(patient=rows["label"] == "AD")[rows["label"] != ""]
    slopes = [own["image"].corr(own["patient"]) for _, own in labelled.groupby("e4")]
    assert slopes[0] < 0.3 and min(slopes[1:]) > 0.5
