import os
import sys
from hashlib import sha256
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from tensorflow_datasets.core import shuffle
from tensorflow_datasets.core.utils import gcs_utils

from neurojax.cohort import shards, views
from neurojax.cohort.cohort import Images
from neurojax.cohort.images import with_scans, with_shards
from neurojax.cohort.read import read_cohort
from neurojax.errors import InputError
from neurojax.io import digests, scratch
from neurojax.io.parallel import on_all_cores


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


@pytest.mark.parametrize(
    "memory, free, computed", [(2**20, 0, 4), (0, 2**30, 4), (700, 1300, 6), (0, 0, 8)]
)
def test_a_view_is_computed_once_if_memory_or_disk_has_room(monkeypatch, memory, free, computed):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", memory)
    monkeypatch.setattr(scratch.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    scans, seen = np.float16([scan(seed).get_fdata()[..., None] for seed in range(4)]), []
    images = Images(scans.shape[1:], np.eye(4), ("image",), lambda rows: scans[rows["record"]])
    doubled = views.view(
        images, views.grid_of(images), ("image",), lambda x: seen.append(1) or 2 * x
    )
    for records in ([2, 0, 2], [3, 1], [1, 0, 3, 2, 1]):
        read = doubled.read(pd.DataFrame({"record": records}))
        np.testing.assert_array_equal(read, 2 * scans[records])
    assert len(seen) == computed


def test_many_shards_keep_their_order_though_some_are_short_or_empty(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "FEWEST_ROWS", 2)
    monkeypatch.setattr(shuffle, "MAX_MEM_BUFFER_SIZE", 0)  # as if past 1 GB, for TFDS's writer
    good = [row for row in range(31) if row not in (0, 1, 5, 22)]
    source = shards.Source(
        (1,), range(31), lambda row: (np.float16([row]) if row in good else None, row)
    )
    read, outcomes = shards.built_shards(tmp_path / "shards", source, on_all_cores)
    assert outcomes == [[row in good, row] for row in range(31)]
    assert read(np.arange(len(good))[::-1]).ravel().tolist() == good[::-1]


def test_a_stopped_build_goes_on_from_its_finished_shards(tmp_path):
    loaded = []

    def load(row):
        loaded.append(row)
        if row == 20 and loaded.count(20) == 1:
            raise KeyboardInterrupt
        return np.float16([row]), None

    source = shards.Source((1,), range(24), load)
    with pytest.raises(KeyboardInterrupt):
        shards.built_shards(tmp_path / "shards", source, on_all_cores)
    read, _ = shards.built_shards(tmp_path / "shards", source, on_all_cores)
    assert read(np.arange(24)).ravel().tolist() == list(range(24))
    assert (loaded.count(0), loaded.count(16)) == (1, 2)


def test_damaged_shards_are_named_and_never_read_as_scans(tmp_path):
    read = saved(tmp_path, [scan(seed) for seed in range(4)])
    with_shards(read, ["image"])
    [shard] = tmp_path.glob("cache/scans/**/*.array_record-*")
    content = bytearray(shard.read_bytes())
    content[1000] ^= 1
    shard.write_bytes(content)
    sharded = with_shards(read, ["image"])
    with pytest.raises(InputError, match="Delete that folder"):
        sharded.images.read(sharded.rows)


def test_a_scan_that_is_out_of_reach_for_a_moment_is_not_left_out_for_good(tmp_path):
    read = saved(tmp_path, [scan(seed) for seed in range(3)])

    def hiding(work, items, title):
        if title == "Reading scans":
            (tmp_path / "1.nii").rename(tmp_path / "away")
        return on_all_cores(work, items, title)

    with pytest.raises(InputError, match="1.nii: It changed or went out of reach"):
        with_shards(read, ["image"], spread=hiding)
    (tmp_path / "away").rename(tmp_path / "1.nii")
    assert len(with_shards(read, ["image"])) == 3


def test_a_remembered_hash_notices_a_change_that_keeps_size_and_time(tmp_path, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_SECONDS", 0)
    (file := tmp_path / "scan.nii").write_bytes(content := b"a" * 2**18)
    before = file.stat()
    assert digests.remembered_digest(file) == sha256(content).hexdigest()
    with monkeypatch.context() as patch:
        patch.delattr(digests, "file_digest")
        assert digests.remembered_digest(file) == sha256(content).hexdigest()
    while file.stat().st_ctime_ns == before.st_ctime_ns:  # until the file system's clock ticks
        file.write_bytes(content := b"b" * 2**18)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digests.remembered_digest(file) == sha256(content).hexdigest()


def test_scans_are_stored_as_finely_as_is_asked(tmp_path):
    read = saved(tmp_path, [scan(0, (8, 8, 8))])
    assert with_shards(read, ["image"], max_voxels=512).images.shape == (8, 8, 8, 1)
    assert with_shards(read, ["image"], max_voxels=64).images.shape == (4, 4, 4, 1)


def test_tfds_never_asks_its_bucket(tmp_path, monkeypatch):
    """We turn that off by a private name, which a release of TFDS could change."""
    asked = []
    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", False)
    monkeypatch.setattr(gcs_utils, "exists", asked.append)
    assert not gcs_utils.is_dataset_on_gcs("scans/1.0.0") and asked.pop()
    with_shards(saved(tmp_path, [scan(0)]), ["image"])
    assert not asked and "tensorflow" not in sys.modules
