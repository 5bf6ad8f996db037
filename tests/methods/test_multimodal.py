from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from jax.sharding import Mesh

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import modality
from neurojax.cohort.simulate_multimodal import draw_people
from neurojax.evaluation.metrics import auc
from neurojax.io.models import load_model, save_model
from neurojax.methods import fusion, graph, speech
from neurojax.methods.baselines import late_average
from neurojax.methods.parts import multimodal
from neurojax.methods.parts.age_matching import matched
from neurojax.methods.parts.encoders import Encoded, encode, fit_encoders
from neurojax.methods.parts.neighbours import nearest
from neurojax.records import Run
from neurojax.study.configs import load_config
from neurojax.study.inputs import read_cohorts
from neurojax.study.plugins import load_method
from neurojax.tasks import classify


@pytest.fixture(scope="module")
def run():
    return Run(jax.random.key(0), Mesh(np.array(jax.devices()), ("data",)))


@pytest.fixture(scope="module")
def halves():
    """Regional connectivity stands for imaging, so that no scan need be drawn."""
    rng, names = np.random.default_rng(0), ["image", "genetic", "fluid"]
    rows, causes = draw_people(1600, "alzheimer", names, 3.0, rng)
    causes = causes[names].mask(rng.random((1600, 3)) < 0.3)
    rows = rows[["subject", "visit", "label", "age", "sex", "site", "time"]]
    rows = rows.assign(record_fmri=np.where(causes["image"].isna(), -1, rows.index))
    measures = causes[names[1:]].rename(columns=lambda name: f"x [{name}]")
    cohort = Cohort(rows, measures, ("CN", "AD"), blocks={"fmri": causes[["image"]]})
    return cohort.take(rows.index < 600), cohort.take(rows.index >= 600)


@pytest.fixture(scope="module", params=[fusion, graph], ids=["fusion", "graph"])
def fitted(request, halves, run, tmp_path_factory):
    method, folder = request.param, tmp_path_factory.mktemp("saved") / "model"
    save_model(folder, method.fit(halves[0], load_config(method.__name__.split(".")[-1]), run))
    return method, load_model(folder), folder


def risks(method, model, cohort):
    return method.predict(model, classify.questions(cohort, method.READS)).probabilities[:, 1]


def score(risk, cohort):
    return auc(cohort.labels == 1, risk, cohort.labels == 0).value


def test_fusion_finds_the_interaction_that_no_sum_can(fitted, halves, run):
    (method, model, _), (train, test) = fitted, halves
    evidence = encode(model["wide"], test).inputs[..., 1]
    rivals = [*evidence.T, evidence.sum(axis=1)]
    rivals += [
        risks(m, m.fit(train, None, run), test)
        for m in (late_average, load_method("concatenation"))
    ]
    assert score(risks(method, model, test), test) > max(score(r, test) for r in rivals) + 0.01


def test_a_prediction_does_not_depend_on_the_batch(fitted, halves):
    (method, model, _), test = fitted, halves[1]
    together = risks(method, model, test)
    for place in range(0, 1000, 167):
        alone = risks(method, model, test.take(np.arange(1000) == place))
        assert alone == pytest.approx(together[place], abs=1e-6)


def test_someone_with_nothing_gets_the_base_rate_and_a_warning(fitted, halves):
    (method, model, _), (train, test) = fitted, halves
    warned = method.warnings(model, test)
    nothing = warned[multimodal.NOTHING]
    assert nothing.any() and not modality(test.take(nothing), "fluid")[0].any()
    rate = np.mean(train.labels[train.labels >= 0])
    np.testing.assert_allclose(risks(method, model, test)[nothing], rate, atol=1e-4)
    assert warned["Scored without fmri and fluid."].any()


def test_a_saved_model_holds_no_id(fitted):
    assert "sim0" not in (fitted[2] / "model.json").read_text()
    with np.load(fitted[2] / "arrays.npz") as arrays:
        assert all(array.dtype.kind in "fib" for array in arrays.values())


def test_one_modality_alone_ignores_the_others(halves, run):
    method, (train, test) = load_method("alone:fluid"), halves
    model = method.fit(train, None, run)
    changed = replace(test, blocks={}, measures=test.measures.assign(**{"x [genetic]": 0.0}))
    np.testing.assert_array_equal(risks(method, model, test), risks(method, model, changed))
    assert score(risks(method, model, test), test) > 0.55


def test_no_edge_comes_from_a_label(halves):
    train = halves[0]
    relabelled = replace(train, rows=train.rows.assign(label=train.rows["label"].array[::-1]))
    one, other = (fit_encoders(cohort, 0)[1] for cohort in (train, relabelled))
    assert not np.allclose(one.inputs, other.inputs)
    np.testing.assert_array_equal(*(nearest(e, e, (0, 1, 2), 5)[0] for e in (one, other)))


def test_neighbours_are_the_nearest_rows_of_other_people():
    inputs = np.random.default_rng(0).normal(size=(40, 1, 8))
    people, nodes = np.arange(40) // 4, Encoded(inputs, np.arange(40)[:, None] < 36)
    neighbours, distances = nearest(nodes, nodes, (1,), 3, people)
    gaps = np.linalg.norm(inputs[:36] - inputs[:36, 0], axis=-1)
    gaps[people[:36, None] == people[:36]] = np.inf
    np.testing.assert_array_equal(neighbours[:36, 1], np.argsort(gaps)[:, :3])
    assert np.isinf(distances[36:]).all() and np.isinf(distances[:, [0, 2]]).all()


def test_the_transformer_alone_learns_and_takes_any_length(run):
    changes = {"model.wide": False, "model.layers": 1, "train.steps": 60, "train.validation": 0}
    config = load_config("speech:smoke", changes)
    cohort = speech.prepare(read_cohorts(config, classify)[0], config)
    heard, rng = cohort.blocks["log_mel"], np.random.default_rng(0)
    for record, label in zip(cohort.rows["record_speech"], cohort.labels, strict=True):
        heard[record] = rng.normal(-4, 2, (rng.integers(20, 300), 80))
        heard[record][:, 20:50] += 3 * (label == 1)
    first = pd.RangeIndex(len(cohort)) < 26
    model, test = speech.fit(cohort.take(first), config, run), cohort.take(~first)
    together = risks(speech, model, test)
    assert score(together, test) > 0.95
    alone = risks(speech, model, test.take(np.arange(len(test)) == 5))
    assert alone == pytest.approx(together[5], abs=1e-6)


def test_matching_takes_age_out():
    patient = np.arange(400) < 200
    ages = np.random.default_rng(0).normal(55 + 14 * patient, 9)
    paired = matched(ages, patient, seed=0)
    assert patient[paired].mean() == 0.5 and paired.sum() > 120
    assert auc(patient, ages).value > 0.8
    assert auc(patient[paired], ages[paired]).value == pytest.approx(0.5, abs=0.03)
