import jax
import numpy as np
import pytest
from scipy import ndimage

from neurojax.imaging.augment import Augmentation, augment, transform
from neurojax.imaging.channels import mirrored, normalised, tissue_maps, unmirrored
from neurojax.imaging.grid import Grid, coarsened, onto
from neurojax.imaging.nudge import nudged
from neurojax.io.scans import Scan

VOLUMES = np.random.default_rng(0).random((6, 10, 12, 9, 2), dtype=np.float32)
AFFINE = np.array([[2, 0, 0, -30], [0, 2, 0, -40], [0, 0, 3, -20], [0, 0, 0, 1.0]])


def test_the_gather_equals_scipys_affine_transform():
    rng = np.random.default_rng(1)
    matrices, offsets = np.eye(3) + rng.normal(0, 0.1, (6, 3, 3)), rng.normal(size=(6, 3))
    actual, centre = transform(VOLUMES, matrices, offsets), (np.array([10, 12, 9]) - 1) / 2
    for volume, matrix, offset, moved in zip(VOLUMES, matrices, offsets, actual, strict=True):
        offset = centre + offset - matrix @ centre
        expected = ndimage.affine_transform(volume[..., 1], matrix, offset, order=0, mode="nearest")
        assert np.mean(moved[..., 1] == expected) > 0.999


def test_with_only_flips_each_row_is_itself_or_its_mirror():
    seen = augment(jax.random.key(0), VOLUMES, Augmentation(True, 0, 0, 0, 0, 0))
    same, mirrored = ((seen == v).all((1, 2, 3, 4)) for v in (VOLUMES, VOLUMES[:, ::-1]))
    assert (same ^ mirrored).all() and same.any() and mirrored.any()


@pytest.mark.parametrize(
    "grid",
    [
        coarsened(Grid((30, 40, 20), AFFINE), 4000),
        Grid((20, 20, 20), np.diag([2.5, 2.5, 2.5, 1]) + np.outer([-20, -22, -9, 0], [0, 0, 0, 1])),
    ],
)
def test_a_blob_keeps_its_place_in_the_world_on_another_grid(grid):
    blob = np.zeros((30, 40, 20), np.float32)
    blob[12, 22, 9] = 1
    moved = onto(Scan(ndimage.gaussian_filter(blob, 1.5), AFFINE), grid)
    centre = grid.affine @ [*ndimage.center_of_mass(moved), 1]
    np.testing.assert_allclose(centre, AFFINE @ [12, 22, 9, 1], atol=0.15)


def test_normalising_undoes_gain_and_keeps_the_tissue_of_a_z_scored_scan():
    scan = VOLUMES[0, ..., 0] * (VOLUMES[1, ..., 0] > 0.5)
    np.testing.assert_allclose(
        normalised(700 * scan, "image"), normalised(scan, "image"), rtol=1e-5
    )
    z_scored = normalised(np.where(scan > 0, (scan - 0.5) / 0.3, 0), "image")
    np.testing.assert_allclose(z_scored, normalised(scan, "image"), atol=0.05)


def test_tissue_shares_sum_to_one_and_a_symmetric_head_has_no_difference():
    head = 0.1 + (VOLUMES[0] + VOLUMES[0, ::-1])[..., :1] / 2
    maps = np.asarray(tissue_maps(head, ("image",), (4, 4, 3)))
    np.testing.assert_allclose(maps[:2].sum(-1), 1, atol=1e-5)
    np.testing.assert_allclose(maps[2:], 0, atol=1e-6)


def test_a_nudge_undoes_a_small_shift_and_leaves_a_matching_scan_alone():
    x, _, z = np.indices((21, 2, 20))

    def blob(centre):
        return np.exp(-((x - centre) ** 2 + (z - 10) ** 2) / 18).astype(np.float32)

    template, levels = blob(8), np.ones(1, np.float32)
    for centre in (8, 9.5):
        moved = unmirrored(nudged(mirrored(blob(centre)[..., None]), levels, template))[..., 0]
        np.testing.assert_allclose(moved, template, atol=0.06)
    assert np.abs(blob(9.5) - template).max() > 0.25
