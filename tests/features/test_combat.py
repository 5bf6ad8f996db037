import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from neurojax.errors import InputError
from neurojax.features import combat
from neurojax.features.combat import apply_combat, fit_combat

PRIORS = ["parametric", "nonparametric", "none"]


def simulate(sizes=(40, 30, 50), features=30, seed=0, slope=0.1):
    """Sites that differ in age as well as in shift and spread; `clean` has no site effect."""
    rng = np.random.default_rng(seed)
    index = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    covariates = np.column_stack([rng.normal(60 + 8 * index, 8), rng.integers(2, size=len(index))])
    biology = 100 + covariates @ rng.normal(slope, slope / 3, (2, features))
    noise = rng.normal(size=biology.shape)
    shift = rng.normal(size=(len(sizes), features))
    spread = rng.lognormal(0, 0.4, (len(sizes), features))
    values = biology + shift[index] + spread[index] * noise
    return values, np.array(list("abcdefgh"))[index], covariates


def harmonise(values, site, covariates=None, **options):
    return apply_combat(fit_combat(values, site, covariates, **options), values, site, covariates)


def test_every_output_of_the_authors_r_code_is_matched(real_data):
    folder = real_data / "combat_reference"
    values = pd.read_csv(folder / "testdata.csv").to_numpy().T
    site, covariate = ["1"] * 5 + ["2"] * 5, np.array([[1.0], [0.0]] * 5)
    files = sorted(folder.glob("expected/*_r.csv"))
    assert len(files) == 32
    for file in files:
        words = file.stem.split("_")
        result = harmonise(
            values,
            site,
            covariate if "adjusted" in words else None,
            prior="none" if "noeb" in words else words[2],
            mean_only="meanonly" in words,
            reference="1" if "batchref" in words else "",
        )
        np.testing.assert_allclose(result.T, pd.read_csv(file), 0, 1e-4, err_msg=file.name)


def test_without_shrinkage_it_is_least_squares_on_each_features_own_rows():
    values, site, covariates = simulate()
    values[np.random.default_rng(0).random(values.shape) < 0.2] = np.nan
    model = fit_combat(values, site, covariates, prior="none")
    design = np.column_stack([site[:, None] == np.unique(site), covariates])
    for feature, column in enumerate(values.T):
        seen = ~np.isnan(column)
        expected = np.linalg.lstsq(design[seen], column[seen])[0]
        levels = model["mean"][feature] + model["offset"][:, feature]
        np.testing.assert_allclose([*levels, *model["slopes"][:, feature]], expected, atol=1e-6)


def test_without_covariates_each_site_gets_the_full_transforms_mean_and_variance():
    values, site, covariates = simulate((3000, 3000, 3000), features=20, slope=0.2)
    model = fit_combat(values, site, covariates)
    full, blind = (apply_combat(model, values, site, given) for given in (covariates, None))
    ignorant = harmonise(values, site)
    for rows in (site == name for name in "abc"):
        np.testing.assert_allclose(blind[rows].mean(0), full[rows].mean(0), atol=0.005)
        np.testing.assert_allclose(blind[rows].std(0), full[rows].std(0), rtol=0.02)
    # The older site stays older, which a fit that ignores age cannot manage.
    gap, lost = (x[site == "c"].mean() - x[site == "a"].mean() for x in (blind, ignorant))
    assert gap == pytest.approx(16 * model["slopes"][0].mean(), rel=0.05)
    assert abs(lost) < 0.05 * gap


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("given", [False, True])
def test_a_row_alone_gives_what_it_gives_in_a_batch(prior, given):
    values, site, covariates = simulate()
    model = fit_combat(values, site, covariates, prior=prior)
    site[0], covariates[1, 0] = "z", np.nan
    batch = apply_combat(model, values, site, covariates if given else None)
    for row in ([0], [1], [2], np.flatnonzero(site == "b")):
        alone = apply_combat(model, values[row], site[row], covariates[row] if given else None)
        np.testing.assert_allclose(alone, batch[row], rtol=1e-12)
    np.testing.assert_array_equal(batch[0], values[0])
    np.testing.assert_array_equal(batch[[1]], apply_combat(model, values[[1]], site[[1]]))


@pytest.mark.parametrize(
    ("prior", "mean_only", "reference"), list(itertools.product(PRIORS, [False, True], ["", "a"]))
)
def test_awkward_columns_and_sites_change_nothing_else(prior, mean_only, reference):
    values, site, covariates = simulate((40, 30, 50, 1, 4))
    options = {"prior": prior, "mean_only": mean_only, "reference": reference}
    only_at_b = np.where(site == "b", values[:, 0], 0.1)
    awkward = np.column_stack([np.full(len(site), 0.1), only_at_b * np.nan, only_at_b, covariates])
    result = harmonise(np.hstack([values, awkward]), site, covariates, **options)
    large = site < "d"
    expected = harmonise(values[large], site[large], covariates[large], **options)
    np.testing.assert_allclose(result[large, :30], expected, atol=1e-8)
    np.testing.assert_array_equal(result[~large, :30], values[~large])
    np.testing.assert_array_equal(result[:, 30:], awkward)


@pytest.mark.parametrize("prior", PRIORS)
def test_blank_cells_and_covariates_do_not_spread(prior):
    values, site, covariates = simulate()
    clean = harmonise(values, site, covariates, prior=prior)
    values[0, 0], values[1, 1], covariates[2, 0] = np.nan, np.inf, np.nan
    result = harmonise(values, site, covariates, prior=prior)
    np.testing.assert_array_equal(np.isfinite(result), np.isfinite(values))
    assert np.nanmedian(np.abs(result - clean)) < 0.02
    values[site == "a", 2] = np.nan
    result = harmonise(values, site, covariates, prior=prior)
    np.testing.assert_array_equal(np.isfinite(result), np.isfinite(values))


def test_useless_covariates_are_ignored():
    values, site, covariates = simulate()
    blank, of_site = np.full(len(site), np.nan), 70.1 * (site == "a")
    padded = np.column_stack([covariates, covariates[:, 0] * 365, blank, of_site])
    expected = harmonise(values, site, covariates)
    result = apply_combat(fit_combat(values, site, padded), values, site, np.nan_to_num(padded))
    np.testing.assert_allclose(result, expected, atol=1e-2)


def test_a_sites_size_is_counted_in_people():
    values, site, _ = simulate()
    people = np.where(site == "c", 0, np.arange(len(site)))
    assert fit_combat(values, site, people=people)["sites"] == ["a", "b"]
    np.testing.assert_array_equal(harmonise(values, np.where(site == "a", "a", "")), values)
    with pytest.raises(InputError, match="'c' has 1 training people"):
        fit_combat(values, site, people=people, reference="c")


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("copies", [1, 3])
def test_one_feature_has_no_others_to_borrow_from(prior, copies):
    values, site, _ = simulate(features=1)
    result = harmonise(np.tile(values, copies), site, prior=prior)
    assert np.ptp(pd.Series(result[:, 0]).groupby(site).mean()) < 1e-9


def test_units_and_a_large_mean_change_nothing():
    values, site, covariates = simulate()
    moved = harmonise(values * 1e-3 + 1e5, site, covariates * [365, 1e-3])
    np.testing.assert_allclose((moved - 1e5) * 1e3, harmonise(values, site, covariates), atol=1e-5)


def test_chunks_of_volumes_give_the_same_fit():
    values, site, covariates = simulate(features=24)
    volumes = values.astype(np.float32).reshape(-1, 2, 3, 4, 1)
    model = fit_combat(iter(np.array_split(volumes, 7)), site, covariates)
    result = apply_combat(model, volumes, site, covariates)
    assert (result.shape, result.dtype) == (volumes.shape, np.float32)
    expected = harmonise(values, site, covariates)
    np.testing.assert_allclose(result.reshape(-1, 24), expected, atol=1e-4)
    with pytest.raises(ValueError, match="values has 100 rows"):
        fit_combat([volumes[:100]], site)


def test_memory_does_not_grow_with_the_rows():
    chunk = np.random.default_rng(0).normal(size=(20, 5000))
    tracemalloc.start()
    fit_combat(itertools.repeat(chunk, 100), ["a", "b"] * 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * chunk.nbytes


def test_a_sample_of_donors_is_close_to_them_all(monkeypatch):
    values, site, covariates = simulate((20, 20), features=3000)
    sampled = harmonise(values, site, covariates, prior="nonparametric")
    monkeypatch.setattr(combat, "DONORS", 3000)
    exact = harmonise(values, site, covariates, prior="nonparametric")
    assert 0 < np.abs(sampled - exact).mean() < 0.03 * np.abs(values - exact).mean()
