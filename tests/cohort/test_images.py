import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from neurojax.cohort import views
from neurojax.cohort.images import with_scans, with_shards
from neurojax.cohort.read import read_cohort


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROJAX_CACHE", str(tmp_path / "cache"))


def scan(seed, shape=(9, 7, 5)):
    data = 1 + np.random.default_rng(seed).random(shape, dtype=np.float32)
    return nib.Nifti1Image(data, np.diag([4.0, 4, 4, 1]))


def cohort(folder, names):
    rows = [f"s{place},{name}" for place, name in enumerate(names)]
    (folder / "cohort.csv").write_text("\n".join(["subject,image", *rows]))
    return read_cohort(str(folder / "cohort.csv"))


def saved(folder, images):
    for place, image in enumerate(images):
        image.to_filename(folder / f"{place}.nii")
    return cohort(folder, [f"{place}.nii" for place in range(len(images))])


def test_shards_keep_order_skip_a_blank_scan_and_equal_a_direct_read(tmp_path):
    images = [scan(seed) for seed in range(10)]
    images[3] = nib.Nifti1Image(np.zeros((9, 7, 5), np.float32), images[0].affine)
    read = saved(tmp_path, images)
    sharded = with_shards(read, ["image"])
    assert sharded.flow[-1].rows == 9
    [problem] = [each for each in sharded.problems if each.severity == "excluded"]
    assert problem.file.endswith("3.nii") and "blank" in problem.message
    volumes = sharded.images.read(sharded.rows)
    for volume, image in zip(volumes, images[:3] + images[4:], strict=True):
        data = image.get_fdata()
        np.testing.assert_allclose(volume[..., 0], data / np.percentile(data, 95), rtol=1e-3)
    direct = with_scans(read, ["image"], views.grid_of(sharded.images))
    np.testing.assert_array_equal(direct.images.read(direct.rows), volumes)


def test_shards_are_reused_for_the_same_content_and_never_for_other(tmp_path):
    def built(folder, seeds):
        folder.mkdir(exist_ok=True)
        with_shards(saved(folder, [scan(seed) for seed in seeds]), ["image"])
        return len(list(tmp_path.glob("cache/scans/*/")))

    assert built(tmp_path / "a", [0, 1]) == built(tmp_path / "b", [0, 1]) == 1
    assert built(tmp_path / "a", [0, 2]) == 2


def test_slices_of_any_size_share_a_grid_and_a_volume_among_them_is_named(tmp_path):
    for name, size in {"a.png": (12, 16), "b.png": (12, 16), "c.png": (24, 32)}.items():
        Image.linear_gradient("L").resize(size).save(tmp_path / name)
    scan(0).to_filename(tmp_path / "d.nii")
    slices = with_shards(cohort(tmp_path, ["a.png", "b.png", "c.png", "d.nii"]), ["image"])
    first, _, larger = slices.images.read(slices.rows)
    assert first.shape == (12, 16, 1, 1)
    np.testing.assert_allclose(larger, first, atol=0.03)
    assert "another kind" in slices.problems[-1].message


def test_a_view_with_no_room_to_remember_gives_the_same_maps(tmp_path, monkeypatch):
    read = saved(tmp_path, [scan(seed) for seed in range(4)])
    kept = next(views.flat_inputs(with_shards(read, ["image"])))
    monkeypatch.setattr(views, "REMEMBERED_BYTES", 0)
    np.testing.assert_array_equal(next(views.flat_inputs(with_shards(read, ["image"]))), kept)
