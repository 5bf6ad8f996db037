import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neurojax.cohort import phantom, simulate
from neurojax.cohort.phantom import Brain, Grid, Scanner, render_dat, render_t1
from neurojax.cohort.simulate import DISEASES, draw_visits, load_truth, simulate_cohort
from neurojax.errors import InputError

SMALL = {"people": 24, "voxel_mm": 10.0}
TINY = {"people": 4, "voxel_mm": 10.0}
GRID = phantom.brain_grid(4.0)
IDEAL = Scanner(gain=1.0, bias=0.0, blur_mm=0.0, noise=0.0)


def render(brain, scanner=IDEAL, grid=GRID, kind=render_t1):
    return kind(brain, scanner, grid, np.random.default_rng(0))


def position(volume):
    """The MNI coordinates of the largest voxel."""
    return GRID.points()[:, volume.argmax()]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_table_scans_and_truth_agree(tmp_path):
    rows = pd.read_csv(simulate_cohort(tmp_path, **SMALL), dtype={"stage": str})
    truth = load_truth(tmp_path)
    assert ",".join(rows) == "subject,visit,time,image,label,age,sex,site,stage"
    assert rows["subject"].nunique() == 24 < len(rows)
    assert rows[["subject", "visit"]].to_numpy().T.tolist() == [
        truth["subject"].tolist(),
        truth["visit"].tolist(),
    ]
    known = rows["label"].notna()
    assert 0 < known.sum() < len(rows)
    assert known.equals(rows["stage"].notna())
    assert list(rows["label"][known] == "AD") == list(truth["severity"][known] > 0)
    assert list(rows["label"][known] == "CN") == list(rows["stage"][known] == "0")
    for name in rows["image"]:
        image = nib.load(tmp_path / name)
        scan = image.get_fdata()
        assert scan.shape == truth["atrophy_map"].shape
        np.testing.assert_allclose(image.affine, truth["affine"])
        assert nib.aff2axcodes(image.affine) == ("R", "A", "S")
        assert scan.min() == scan[0, 0, 0] == 0
        assert 1.7 < np.count_nonzero(scan) / 1000 < 2.4  # litres


def test_a_seed_fixes_every_byte(tmp_path):
    for name, seed in {"a": 0, "b": 0, "c": 1}.items():
        simulate_cohort(tmp_path / name, **TINY, seed=seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


def test_a_folder_is_reused_for_its_own_cohort_and_never_overwritten(tmp_path):
    table = simulate_cohort(tmp_path, **TINY)
    written = table.stat().st_mtime_ns
    assert simulate_cohort(tmp_path, **TINY) == table
    with pytest.raises(InputError, match="holds something else"):
        simulate_cohort(tmp_path, **TINY, seed=1)
    assert table.stat().st_mtime_ns == written


def test_a_failure_leaves_nothing_behind(tmp_path, monkeypatch):
    def disk_full(*args):
        raise OSError("disk full")

    monkeypatch.setattr(simulate, "write_json", disk_full)
    with pytest.raises(OSError, match="disk full"):
        simulate_cohort(tmp_path / "cohort", **TINY)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("key", "value"),
    [("people", 0), ("people", 10**9), ("voxel_mm", 0.01), ("disease", "flu"), ("seed", -1)],
)
def test_an_impossible_recipe_is_refused_by_name(tmp_path, key, value):
    with pytest.raises(InputError, match=key):
        simulate_cohort(tmp_path, **{key: value})


def test_site_and_age_are_confounded_with_disease_but_brain_age_is_not():
    rows = draw_visits(4000, DISEASES["alzheimer"], np.random.default_rng(0))
    people = rows.groupby("subject").first()
    shares = people.groupby("site")["patient"].mean()
    np.testing.assert_allclose(shares, simulate.PATIENT_SHARES, atol=0.02)
    assert people["age"].corr(people["patient"]) > 0.1
    assert abs((people["brain_age"] - people["age"]).corr(people["patient"])) < 0.05
    steps = rows.groupby("subject")[["time", "age", "severity"]].diff().dropna()
    assert steps["time"].min() > 0
    np.testing.assert_allclose(steps["age"], steps["time"], atol=0.011)
    assert list(steps["severity"] > 0) == list(rows["patient"][steps.index])


@pytest.mark.parametrize("seed", range(10))
def test_a_smoke_sized_cohort_has_enough_of_each_class(seed):
    people = draw_visits(24, DISEASES["alzheimer"], np.random.default_rng(seed)).groupby("subject")
    assert people["label"].first().value_counts()[["CN", "AD"]].min() >= 7


def test_atrophy_falls_where_the_truth_says():
    loss = render(Brain(0)) - render(Brain(0, atrophy=1.0))
    planted = phantom.loss_map(GRID, phantom.MEDIAL_TEMPORAL)
    assert np.corrcoef(loss.ravel(), planted.ravel())[0, 1] > 0.9
    x, y, z = position(planted)
    assert np.linalg.norm([abs(x) - 26, y + 16, z + 19]) < 12  # the hippocampal head


def test_ageing_widens_the_ventricles_and_darkens_the_cortex():
    young, old = render(Brain(0, 55.0)), render(Brain(0, 85.0))
    x, y, z = GRID.points().reshape(3, *GRID.shape)
    central = (abs(x) < 30) & (abs(y + 15) < 45) & (abs(z - 20) < 12)
    assert np.sum(old[central] < 0.45) > 1.5 * np.sum(young[central] < 0.45)
    assert old[z > 50].sum() < 0.95 * young[z > 50].sum()


def test_a_person_is_the_same_on_a_flipped_and_permuted_grid():
    nx, ny, nz = GRID.shape
    reindex = np.array([[0, -1, 0, nx - 1], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    brain = Brain(3, atrophy=1.0, asymmetry=-0.5)
    turned = render(brain, grid=Grid((ny, nx, nz), GRID.affine @ reindex))
    assert np.abs(turned.transpose(1, 0, 2)[::-1] - render(brain)).mean() < 1e-4
    assert np.abs(render(brain._replace(anatomy=4)) - render(brain)).mean() > 5e-3


@pytest.mark.parametrize(
    "change", [{"gamma": 1.15}, {"bias": 0.05}, {"blur_mm": 2}, {"noise": 0.03}]
)
def test_each_site_effect_changes_the_brain_and_not_the_background(change):
    plain, changed = render(Brain(0)), render(Brain(0), IDEAL._replace(**change))
    np.testing.assert_array_equal(plain > 0, changed > 0)
    assert 0.003 < np.abs(plain - changed)[plain > 0].mean() < 0.1


def test_denervation_dims_the_posterior_putamen_on_the_worse_side():
    healthy = render(Brain(0), kind=render_dat)
    loss = healthy - render(Brain(0, denervation=1.0, asymmetry=-0.5), kind=render_dat)
    assert np.linalg.norm(position(loss) - [-28, -7, 3]) < 8
    planted = phantom.loss_map(GRID, phantom.POSTERIOR_PUTAMEN)
    assert np.corrcoef(loss.ravel(), planted.ravel())[0, 1] > 0.7


def test_a_parkinson_cohort_has_dat_scans(tmp_path):
    rows = pd.read_csv(simulate_cohort(tmp_path, people=8, voxel_mm=10.0, disease="parkinson"))
    assert set(rows["label"].dropna()) == {"HC", "PD"}
    scan = nib.load(tmp_path / rows["pet"][0]).get_fdata()
    assert scan.max() > 1.8 * np.median(scan[scan > 0])
