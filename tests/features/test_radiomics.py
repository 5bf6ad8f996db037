"""Against closed forms, independent libraries and plain restatements of the definitions."""

import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
import pywt
from scipy import ndimage, stats
from scipy.spatial.distance import pdist
from skimage import feature, measure

from neurojax.errors import InputError
from neurojax.features.radiomics import Settings, extract

SPACING = (0.8, 1.0, 2.5)
DIRECTIONS = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]


def scene(seed=0, shape=(18, 20, 14), smoothing=1.0):
    """A smooth image, and three ragged regions that touch each other and the image's edge."""
    rng = np.random.default_rng(seed)
    image = 300 + 400 * ndimage.gaussian_filter(rng.normal(size=shape), smoothing)
    fields = [ndimage.gaussian_filter(rng.normal(size=shape), 1.5) for _ in range(4)]
    return image, np.array([0, 3, 47, 70_000])[np.argmax(fields, axis=0)]


def row(image, mask, spacing=SPACING, **options):
    return extract(image, mask, spacing, Settings(**options)).table.iloc[0]


def levels_of(image, mask, bins):
    """IBSI's fixed bin number, from 1, and 0 outside."""
    low, high = image[mask].min(), image[mask].max()
    return np.minimum(np.floor(bins * (image - low) / (high - low)) + 1, bins).astype(int) * mask


@pytest.mark.parametrize(
    "options",
    [
        {"wavelet": "coif1", "log_sigmas_mm": [1.5], "distances": [1, 3]},
        {"dimensions": "2D", "axis": 1, "bin_width": 20, "outlier_sigmas": 2},
        {"resample_mm": 1.3},
    ],
)
def test_a_region_gives_the_same_row_alone_as_among_others(options):
    image, labels = scene()
    labels[:, :11] = np.where(labels[:, :11] == 47, 3, labels[:, :11])
    together = extract(image, labels, SPACING, Settings(**options)).table
    assert together.index.tolist() == [3, 47, 70_000]
    assert np.isfinite(together.to_numpy()).all()
    for number in together.index:
        alone = extract(image, labels, SPACING, Settings(**options), [number]).table
        pd.testing.assert_frame_equal(alone, together.loc[[number]], rtol=1e-6)


def test_first_order_matches_scipy():
    image, labels = scene()
    ours, x = row(image, labels == 3), image[labels == 3]
    low, high = np.percentile(x, [10, 90])
    core = x[(low <= x) & (x <= high)]
    expected = {
        "Skewness": stats.skew(x),
        "Kurtosis": stats.kurtosis(x),
        "InterquartileRange": stats.iqr(x),
        "RobustMeanAbsoluteDeviation": np.abs(core - core.mean()).mean(),
        "TotalEnergy": x @ x * np.prod(SPACING),
        "Entropy": stats.entropy(np.histogram(x, 32)[0], base=2),
    }
    for name, value in expected.items():
        assert ours[f"original_firstorder_{name}"] == pytest.approx(value), name


@pytest.mark.parametrize("seed", range(4))
def test_shape_matches_a_whole_mesh_and_all_pairs_of_its_vertices(seed):
    mask = np.random.default_rng(seed).random((9, 8, 7)) < 0.2 * (seed + 1)
    mask &= np.indices(mask.shape).sum(axis=0) < 14
    ours = row(np.ones(mask.shape), mask).rename(lambda name: name.removeprefix("original_shape_"))
    points, faces, *_ = measure.marching_cubes(np.pad(mask, 1), 0.5, method="lorensen")
    points = points * SPACING
    assert ours.SurfaceArea == pytest.approx(measure.mesh_surface_area(points, faces))
    assert ours.MeshVolume == pytest.approx(abs(np.linalg.det(points[faces]).sum()) / 6)
    assert ours.Maximum3DDiameter == pytest.approx(pdist(points).max())
    for along, name in zip(points.T, ["Row", "Column", "Slice"], strict=True):
        longest = max(pdist(points[along == at]).max(initial=0) for at in np.unique(along))
        assert ours[f"Maximum2DDiameter{name}"] == pytest.approx(longest)
    variances = np.linalg.eigvalsh(np.cov((np.argwhere(mask) * SPACING).T))
    lengths = ours[["LeastAxisLength", "MinorAxisLength", "MajorAxisLength"]]
    np.testing.assert_allclose(lengths, 4 * np.sqrt(variances))


def test_a_rectangle_in_a_picture_has_its_corners_cut():
    mask = np.pad(np.ones((6, 4), bool), 2)
    ours = row(np.ones(mask.shape), mask, (2, 3), families=["shape2D"])
    assert ours.original_shape2D_PixelSurface == 24 * 6
    assert ours.original_shape2D_MeshSurface == pytest.approx((24 - 0.5) * 6)
    perimeter = 2 * (5 * 2 + 3 * 3 + np.hypot(2, 3))
    assert ours.original_shape2D_Perimeter == pytest.approx(perimeter)


def test_glcm_of_each_slice_at_several_distances_matches_scikit_image():
    image, labels = scene(shape=(24, 24, 3))
    mask = labels != 0
    settings = Settings(families=["glcm"], bins=8, dimensions="2D", distances=(1, 3, 5))
    result, levels = extract(image, mask, SPACING, settings), levels_of(image, mask, 8)
    names = {"Contrast": "contrast", "Idm": "homogeneity", "Correlation": "correlation"}
    for (suffix, distance), index in product({"": 1, "-d3": 3, "-d5": 5}.items(), range(3)):
        pairs = np.concatenate(
            [
                feature.graycomatrix(levels[..., index], [length], angles, 9, symmetric=True)
                for length, angles in [
                    (distance, [0, np.pi / 2]),
                    (distance * 2**0.5, [np.pi / 4, 3 * np.pi / 4]),
                ]
            ],
            axis=3,
        )[1:, 1:]
        for ours, theirs in names.items():
            value = result.slices.loc[(1, index), f"original_glcm{suffix}_{ours}"]
            assert value == pytest.approx(feature.graycoprops(pairs, theirs).mean())
    pd.testing.assert_frame_equal(result.table, result.slices.groupby("region").mean())


@pytest.mark.parametrize("bins, smoothing", [(2, 1), (5, 0), (32, 0), (32, 2), (200, 1)])
def test_the_maximal_correlation_matches_lapack(bins, smoothing):
    image, labels = scene(1, smoothing=smoothing)
    levels, expected = np.pad(levels_of(image, labels == 3, bins), 1), []
    for step in DIRECTIONS:
        pairs = np.zeros((bins + 1, bins + 1))
        np.add.at(pairs, (levels, np.roll(levels, step, (0, 1, 2))), 1)
        pairs = (pairs + pairs.T)[1:, 1:]
        pairs = pairs[pairs.any(axis=0)][:, pairs.any(axis=0)]
        transitions = pairs / pairs.sum(axis=1, keepdims=True)
        expected.append(np.sort(np.linalg.eigvals(transitions @ transitions).real)[-2] ** 0.5)
    ours = row(image, labels == 3, bins=bins).original_glcm_MCC
    assert ours == pytest.approx(np.mean(expected), abs=1e-7)


@pytest.mark.parametrize("smoothing", [0, 3])
def test_runs_and_zones_match_connected_components(smoothing):
    image, labels = scene(2, smoothing=smoothing)
    mask = labels != 0
    ours, levels = row(image, mask, bins=4), levels_of(image, mask, 4)

    def large_and_high(structure):
        components = [ndimage.label(levels == level, structure)[0] for level in range(1, 5)]
        sizes = [np.bincount(one.ravel())[1:] for one in components]
        return np.mean(np.concatenate([size * (k + 1) for k, size in enumerate(sizes)]) ** 2)

    lines = np.zeros((13, 3, 3, 3), bool)
    for line, step in zip(lines, np.array(DIRECTIONS), strict=True):
        line[*(1 + step)] = line[*(1 - step)] = True
    runs = np.mean([large_and_high(line) for line in lines])
    assert ours.original_glrlm_LongRunHighGrayLevelEmphasis == pytest.approx(runs)
    zones = large_and_high(np.ones((3, 3, 3)))
    assert ours.original_glszm_LargeAreaHighGrayLevelEmphasis == pytest.approx(zones)


def test_neighbourhoods_at_distance_two_match_box_sums():
    image, labels = scene(3)
    mask = labels == 47
    ours, levels = row(image, mask, bins=6, distances=[2]), levels_of(image, mask, 6)

    def around(volume):
        return ndimage.convolve(volume.astype(int), np.ones((5, 5, 5)), mode="constant")

    dependence = np.concatenate([around(levels == k)[levels == k] for k in range(1, 7)])
    assert ours["original_gldm-d2_DependenceVariance"] == pytest.approx(dependence.var())
    own, others = levels[mask], around(mask)[mask] - 1
    gaps = np.abs(own - (around(levels)[mask] - own) / others)
    coarseness = len(own) / (np.bincount(own) @ np.bincount(own, gaps))
    assert ours["original_ngtdm-d2_Coarseness"] == pytest.approx(coarseness)


@pytest.mark.parametrize("wavelet", ["coif1", "haar", "db4"])
@pytest.mark.parametrize("dimensions, axes", [("3D", (0, 1, 2)), ("2.5D", (0, 1))])
def test_wavelet_bands_match_pywavelets_on_the_mirrored_image(wavelet, dimensions, axes):
    image, labels = scene()
    ours = row(image, labels == 3, families=["firstorder"], wavelet=wavelet, dimensions=dimensions)
    (bands,) = pywt.swtn(np.pad(image, 4, "symmetric"), wavelet, 1, axes=axes)
    assert len(ours) == 18 * (1 + len(bands))
    for key, band in bands.items():
        name = key.replace("a", "L").replace("d", "H")
        x = band[4:-4, 4:-4, 4:-4][labels == 3]
        assert ours[f"wavelet-{name}_firstorder_Energy"] == pytest.approx(x @ x)


def test_log_matches_scipy():
    image, labels = scene()
    ours = row(image, labels == 3, (2, 2, 2), log_sigmas_mm=[3])
    x = 1.5**2 * ndimage.gaussian_laplace(image, 1.5, truncate=8)[labels == 3]
    assert ours["log-sigma-3-0-mm-3D_firstorder_Energy"] == pytest.approx(x @ x, rel=1e-4)


def test_log_of_a_parabola_is_exact_across_thick_slices():
    spacing = np.array([0.8, 1, 40])
    image = 1e3 + ((np.indices((24, 24, 5)).T * spacing) ** 2).sum(axis=-1).T
    mask = np.pad(np.ones((2, 2, 3), bool), [(11, 11), (11, 11), (1, 1)])
    ours = row(image, mask, spacing, log_sigmas_mm=[1.5])
    extremes = ours.filter(regex="log.*firstorder_(Min|Max)imum")
    np.testing.assert_allclose(extremes, [6 * 1.5**2] * 2)


def test_resampling_matches_scipy_on_a_centred_grid():
    image, labels = scene(shape=(60, 9, 10))
    mask = (labels == 3) & (np.abs(np.arange(60) - 30) < 6)[:, None, None]
    steps = 1.1 / np.array(SPACING)
    shape = np.ceil(image.shape / steps).astype(int)
    origin = (np.array(image.shape) - 1 - (shape - 1) * steps) / 2
    moved = [
        ndimage.affine_transform(volume, steps, origin + nudge, shape, order=order, mode=mode)
        for volume, nudge, order, mode in [(image, 0, 3, "mirror"), (mask, 1e-6, 0, "nearest")]
    ]
    expected = row(*moved, (1.1, 1.1, 1.1))
    pd.testing.assert_series_equal(row(image, mask, resample_mm=1.1), expected, rtol=1e-5)


def test_bins_of_fixed_width_start_at_the_minimum_or_the_range():
    image, mask = np.array([[4.0, 6, 13, 90]]), np.ones((1, 4), bool)

    def mean_square_level(**options):
        ours = row(image, mask, (1, 1), bin_width=5, **options)
        return ours.original_gldm_HighGrayLevelEmphasis

    assert mean_square_level() == np.mean(np.square([1, 1, 2, 18]))
    assert mean_square_level(like_pyradiomics=True) == np.mean(np.square([1, 2, 3, 19]))
    assert mean_square_level(intensity_range=(-5, 20)) == pytest.approx((4 + 9 + 16) / 3)


@pytest.mark.parametrize(
    "options", [{}, {"dimensions": "2D"}, {"wavelet": "haar", "resample_mm": 0.9, "bin_width": 9}]
)
@pytest.mark.parametrize("others", [0, 1])
def test_unmeasurable_regions_have_empty_cells_and_a_reason(options, others):
    image, labels = scene()
    labels = (labels == 3) * others
    labels[5, 5, 5], labels[8:10, 8:10, 8:10], image[7:11, 7:11, 7:11] = 2, 4, np.nan
    result = extract(image, labels, (0.9, 0.9, 0.9), Settings(**options), [4, 3, 2, 1])
    assert result.table.index.tolist() == [4, 3, 2, 1]
    assert result.table.loc[[4, 3, 2]].isna().all(axis=None)
    assert result.table.loc[1].notna().tolist() == [bool(others)] * result.table.shape[1]
    for number, reason in {4: "usable intensity", 3: "empty", 2: "single voxel"}.items():
        assert reason in result.notes[number]


@pytest.mark.parametrize("seed", range(40))
def test_in_tiny_images_every_empty_cell_has_a_reason(seed):
    rng = np.random.default_rng(seed)
    shape = rng.permutation([rng.integers(2, 7), *rng.integers(1, 6, size=2)])
    image, labels = rng.integers(9, size=shape), rng.integers(-1, 4, size=shape)
    settings = Settings(
        dimensions=("3D", "2.5D", "2D")[seed % 3],
        axis=rng.integers(3),
        merge_directions=rng.random() < 0.5,
        distances=[1, rng.integers(1, 11)],
        wavelet=rng.choice(["", "haar", "db6"]),
        log_sigmas_mm=[0.1, 2][: rng.integers(3)],
        resample_mm=rng.choice([None, 0.7, 300]),
        like_pyradiomics=rng.random() < 0.5,
    )
    result = extract(image, labels, SPACING, settings)
    assert not np.isinf(result.table.to_numpy()).any()
    assert result.table.index[result.table.isna().any(axis=1)].tolist() == list(result.notes)


def test_an_empty_label_map_gives_the_columns_and_no_rows():
    image, labels = scene()
    assert extract(image, 0 * labels, SPACING).table.shape == (0, 107)


def test_voxels_that_do_not_touch_have_no_pairs():
    image, labels = scene()
    labels[:] = 0
    labels[::4, ::4, ::4] = 1
    result = extract(image, labels, SPACING)
    assert result.table.filter(regex="glcm|glrlm|ngtdm").isna().all(axis=None)
    assert result.table.original_glszm_ZonePercentage.item() == 1
    assert "45 features are undefined" in result.notes[1]


def test_missing_voxels_leave_the_intensities_but_not_the_shape():
    image, labels = scene()
    mask, holed = labels == 3, image.copy()
    holed[*np.argwhere(mask)[[5, 50]].T] = np.nan, np.inf
    result = extract(holed, mask, SPACING, Settings(wavelet="coif1"))
    ours, rest = result.table.iloc[0], row(image, mask & np.isfinite(holed))
    expected = rest.where(~rest.index.str.contains("shape"), row(image, mask))
    pd.testing.assert_series_equal(ours[expected.index], expected)
    assert np.isfinite(ours).all()
    assert result.notes[1].startswith("2 of its")


def test_a_flat_region_stays_flat_under_resampling_and_filters():
    mask = scene()[1] == 3
    ours = row(np.full(mask.shape, 0.1), mask, resample_mm=0.7, wavelet="db2", log_sigmas_mm=[1])
    assert ours.filter(regex="firstorder_(Entropy|Variance)").tolist() == [0] * 20
    assert np.isfinite(ours).all()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"bins": 1}, "bins must be from 2"),
        ({"families": ["glcm", "gclm"]}, "families must be some of shape"),
        ({"wavelet": "coif"}, "such as coif1"),
        ({"distances": [0]}, "distances"),
        ({"bin_width": float("nan")}, "bin_width must be positive"),
        ({"intensity_range": (5, 1)}, "low, then high"),
        ({"bin_width": 1e-9}, "limit is 1024"),
        ({"resample_mm": 1e-3}, "Choose larger voxels"),
        ({"log_sigmas_mm": [1e6]}, "Use a smaller one"),
    ],
)
def test_bad_settings_are_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        row(*scene(), **options)


def test_a_scan_given_as_the_label_map_is_refused():
    image, _ = scene()
    with pytest.raises(InputError, match="not a scan"):
        extract(image, np.arange(image.size).reshape(image.shape), SPACING)


def test_without_the_extra_the_message_gives_the_install_command():
    script = "import sys; sys.modules['numba'] = None; import neurojax.features.radiomics"
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "MissingExtra" in finished.stderr
    assert "pip install 'neurojax-dx[radiomics]'" in finished.stderr
