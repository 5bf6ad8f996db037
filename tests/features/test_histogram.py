import numpy as np
import pytest
from skimage.exposure import match_histograms

from neurojax.errors import InputError
from neurojax.features.histogram import fit_histogram, match_histogram


def scan(seed):
    rng = np.random.default_rng(seed)
    volume = rng.normal(rng.choice([30, 60, 90], (24, 24, 24, 1)), 7)
    return np.pad(volume, [(2, 2)] * 3 + [(0, 0)]).astype(np.float32)


def test_the_foreground_agrees_with_scikit_image():
    source, target = scan(0) ** 2, scan(1)
    matched = match_histogram(fit_histogram([target[None]]), source)
    expected = match_histograms(source[source != 0], target[target != 0])
    assert np.abs(matched[source != 0] - expected).mean() < 0.1
    np.testing.assert_array_equal(matched == 0, source == 0)


def test_a_scanners_gain_and_gamma_are_undone_channel_by_channel():
    both = np.concatenate([scan(0), 10 * scan(1)], axis=-1)
    reference = fit_histogram([both[None]])
    matched = match_histogram(reference, np.float32([40, 0.01]) * both ** np.float32([1.5, 0.7]))
    assert (np.abs(matched - both).mean(axis=(0, 1, 2)) < [0.02, 0.2]).all()


def test_one_wild_or_blank_training_scan_hardly_moves_the_reference():
    scans = np.stack([scan(seed) for seed in range(5)])
    spoiled = fit_histogram([scans, 1e6 * scans[:1], 0 * scans[:1]])
    np.testing.assert_allclose(spoiled, fit_histogram([scans]), atol=1)
    with pytest.raises(InputError, match="blank"):
        fit_histogram([0 * scans])


def test_order_is_kept_with_ties_and_nothing_is_made_from_nothing():
    reference, coarse = fit_histogram([scan(0)[None]]), np.rint(scan(1) / 10).astype(np.uint8)
    matched = match_histogram(reference, coarse)
    assert (np.diff(matched.ravel()[np.argsort(coarse.ravel())]) >= 0).all()
    assert not match_histogram(reference, 0 * coarse).any()
    holed = scan(1)
    holed[9, 9, 9] = np.nan
    assert np.isnan(match_histogram(reference, holed)).sum() == 1
