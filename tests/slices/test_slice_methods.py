import runpy
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from jax.sharding import Mesh
from scipy import ndimage

from neurojax.cohort.cohort import Cohort, Images
from neurojax.cohort.slices import Cutting, as_slices, read_slices
from neurojax.errors import InputError
from neurojax.features.slices import FAMILIES, REGIONS, region_masks, slice_features
from neurojax.methods import screener, slice_cnn
from neurojax.methods.parts import slice_maps, slice_quality
from neurojax.methods.parts.slice_results import class_weights
from neurojax.models.slice_nets import SliceNet, grad_cam
from neurojax.records import Run
from neurojax.study.configs import load_config
from neurojax.study.fitting import cross_fit

PEER = Path(__file__).parents[2] / "benchmarks/peers/skimage_slices.py"
LESION = np.s_[56:72, 56:72]


def cohort_of(scans, subjects=None, labels="", classes=("CN", "AD")):
    subjects = np.arange(len(scans)) if subjects is None else subjects
    rows = pd.DataFrame({"subject": subjects.astype(str), "record": range(len(scans))})
    rows = rows.assign(label=labels, visit="", site="", sex="", age=np.nan)
    scans = np.float16(scans).reshape(*(*scans.shape, 1)[:4], 1)
    images = Images(scans.shape[1:], np.eye(4), ("image",), lambda rows: scans[rows["record"]])
    return Cohort(rows, pd.DataFrame(index=rows.index), classes, images)


def run():
    return Run(jax.random.key(0), Mesh(np.array(jax.devices()), ("data",)))


@pytest.fixture(scope="module")
def planted(stack):
    """Training and test people, half with a dark centre."""
    scans = np.concatenate([stack(person, 4, 128) for person in range(40)]) / 230
    person = np.arange(160) // 4
    scans[(person % 2 == 1, *LESION)] *= 0.2
    cohort = cohort_of(scans, person, np.where(person % 2, "AD", "CN"))
    return cohort.take(person < 28), cohort.take(person >= 28)


def test_features_equal_scikit_images_and_only_regions_tell_the_sides(stack):
    slices = np.float16(stack(0, 2, 128) / 170)
    ours, plain = np.asarray(slice_features(slices)), runpy.run_path(str(PEER))["features"]
    assert ours.shape == (2, sum(FAMILIES.values())) and (region_masks(128).sum(0) == 1).all()
    np.testing.assert_allclose(ours, [plain(one) for one in slices], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(slice_features(slices[:, ::-1])[:, :896], ours[:, :896])


@pytest.mark.parametrize(
    ("shape", "plane", "axis", "places"),
    [
        ((20, 30, 20), "", 2, [7, 11]),
        ((20, 30, 20), "coronal", 1, [10, 16]),
        ((20, 4, 20), "", 1, [1, 3]),
        ((20, 1, 30), "axial", 1, [0]),
    ],
)
def test_slices_are_cut_in_order_from_the_right_places(shape, plane, axis, places):
    height = np.indices(shape)[axis]
    slices = as_slices(cohort_of(np.stack([height, height + 100])), Cutting(plane, 2))
    levels = read_slices(slices, np.arange(len(slices))[::-1])[::-1, 64, 64]
    np.testing.assert_allclose(levels, [*places, *np.add(places, 100)], atol=0.1)


def test_people_weigh_alike_and_a_class_of_one_is_capped():
    labels, people = np.array([0] * 9 + [1, 1, 1, 1, 2, -1]), [*"aabcdefghiijklm"]
    totals = pd.Series(class_weights(labels, pd.Series(people), 4.0)).groupby(people).sum()
    np.testing.assert_allclose(totals / totals["a"], [1] * 8 + [8 / 3] * 3 + [4, 0], rtol=1e-6)


def test_operating_points_come_from_peoples_means():
    risks = np.array([0.1, 0.2, 0.4, 0.45, 0.3, 0.6, 0.7, 0.9])
    table = pd.DataFrame({"subject": [*"abcdefgh"] * 2, "label": (["CN"] * 4 + ["AD"] * 4) * 2})
    table["p_AD"] = np.append(risks - 0.05, risks + 0.05)
    config = load_config("screener", {"evidence.sensitivity": 0.6})
    points = screener.operating_points(table.assign(p_CN=1 - table["p_AD"]), ("CN", "AD"), config)
    assert points == pytest.approx({"sensitive": 0.6, "balanced": 0.525, "zero_miss": 0.3})


def test_the_screener_finds_a_planted_lesion_and_occlusion_says_where(planted, tmp_path):
    train, test = planted
    config = load_config("screener:smoke", {"train.steps": 80, "model.components": 16})
    model = cross_fit("screener", train, [np.arange(len(train)) < 24], config, run())
    details = screener.examine(model, test)
    sentences, sections = screener.conclude({}, test, config, tmp_path, details)
    tables = {section.name: section.table for section in sections}
    assert tables["slice_scores"]["AUC"][0].startswith("1.00")
    assert "LEAKAGE" in tables["slice_scores"]["Split by"].iloc[-1]
    assert "Too few people to learn or to score are in CN (6 people" in " ".join(sentences)
    assert tables["slider"].iloc[0].tolist() == [0, 6, 6]
    shifts = details.query("label == 'AD'").pipe(lambda d: d[[*REGIONS]].rsub(d["p_AD"], axis=0))
    assert shifts.mean().idxmax() == "Centre and ventricles"


def test_grad_cam_finds_the_lesion_until_the_weights_are_shuffled(planted):
    train, test = planted
    model = slice_cnn.fit(train, load_config("slice_cnn:smoke", {"train.steps": 120}), run())
    chances = slice_cnn.predict(model, test).probabilities
    assert (chances.argmax(1) == test.labels).mean() > 0.9
    alone = slice_cnn.predict(model, test.take(np.arange(len(test)) == 5)).probabilities
    np.testing.assert_allclose(alone[0], chances[5], atol=1e-6)

    net, slices = SliceNet(*model["net"]), as_slices(test, Cutting())
    pixels = np.float32(read_slices(slices, np.flatnonzero(test.labels)))
    cam, rng = jax.jit(grad_cam, static_argnums=0), np.random.default_rng(0)
    shuffled = slice_maps.randomised(net, model["variables"]["params"], pixels, rng)
    maps, random = (np.asarray(cam(net, each, pixels)) for each in (model["variables"], shuffled))
    peak = np.unravel_index(maps.mean(0).argmax(), (128, 128))
    assert np.abs(np.subtract(peak, 64)).max() <= 16
    assert slice_maps.correlation(maps, random) < 0.5


def test_quality_control_names_each_fault_and_passes_clean_slices(planted, stack):
    train, test = (as_slices(side, Cutting()) for side in planted)
    limits, one = slice_quality.limits(train), stack(0, 1, 128)[0] / 230
    spoilt = {
        "blurred": ndimage.gaussian_filter(one, 3) * 1.0,
        "noisy": one + (one > 0) * np.random.default_rng(0).normal(0, 0.3, one.shape),
        "without a dark background": 1 - one,
        "mostly empty": one * (np.arange(128) < 40),
        "dim": one / 3,
    }
    slices = as_slices(cohort_of(np.stack([*spoilt.values()])), Cutting())
    assert slice_quality.faults(limits, slices).tolist() == [*spoilt]
    assert (slice_quality.faults(limits, test) == "").all()


def test_the_lstm_refuses_single_pictures(planted):
    with pytest.raises(InputError, match="each row here is one slice"):
        slice_cnn.fit(planted[0], load_config("slice_cnn:cnn_lstm"), run())
