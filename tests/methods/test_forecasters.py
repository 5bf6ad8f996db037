from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from jax.sharding import Mesh
from scipy.linalg import expm
from sklearn.metrics import roc_auc_score

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.read import read_cohort
from neurojax.cohort.splits import assign_folds
from neurojax.errors import InputError
from neurojax.methods import forecaster, snp
from neurojax.methods.baselines import transitions
from neurojax.methods.parts import histories
from neurojax.models.recurrent import Recurrent
from neurojax.records import Run
from neurojax.study.configs import load_config
from neurojax.study.plugins import load_method
from neurojax.tasks import forecast
from neurojax.tasks.forecast_rule import RISKS

RUN = Run(jax.random.key(0), Mesh(np.array(jax.devices()), ("data",)))
VARIANTS = (
    "paper np latent_only deterministic_only no_flow flow_only np_flow householder no_shortcut"
)


def table(method, model, questions):
    predictions = method.predict(model, questions)
    return pd.DataFrame(predictions.probabilities).assign(**predictions.values)


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return read_cohort(str(forecast.simulate(tmp_path_factory.mktemp("visits"), {"people": 80})))


@pytest.fixture(scope="module")
def paquid(real_data):
    """Each fold's held-out people, and one default network that never saw them."""
    cohort = read_cohort(
        str(real_data / "paquid/cohort.csv"), features="MMSE,BVRT,IST,HIER,CESD,CEP"
    )
    fold, config = assign_folds(cohort, folds=5, by="", file="", seed=0), load_config("snp")
    return [
        (cohort.take(fold == k), snp.fit(cohort.take(fold != k), config, RUN)) for k in range(5)
    ]


def test_it_foresees_dementia_and_mmse_in_paquid_with_the_latent_path_in_use(paquid):
    parts = [
        forecast.answers(held_out).join(table(snp, model, forecast.questions(held_out)))
        for held_out, model in paquid
    ]
    rows = pd.concat(parts)
    free, tested = rows[rows["last_label"] == "CN"], rows.dropna(subset="MMSE")
    assert len(free) == 1647
    assert roc_auc_score(free["label"] == "dementia", free[1]) > 0.845
    assert (tested["MMSE"] - tested["MMSE_predicted"].clip(0, 30)).abs().mean() < 1.8
    assert 0.86 < tested["MMSE"].between(tested["MMSE_lower"], tested["MMSE_upper"]).mean() < 0.94
    assert (np.diff(free[list(RISKS.values())]) > 0).all()
    assert rows.loc[rows["last_label"] == "dementia", "risk_5y"].isna().all()
    assert all(model["curves"]["kl"][-1] > 0.1 for _, model in paquid)


def test_a_forecast_is_identical_alone_and_whatever_happens_at_or_after_its_visit(paquid):
    held_out, model = paquid[0]
    together, truth = table(snp, model, forecast.questions(held_out)), forecast.answers(held_out)
    for question in np.random.default_rng(0).choice(len(truth), 10):
        subject, time = truth.loc[question, ["subject", "time"]]
        own = held_out.take((held_out.rows["subject"] == subject).to_numpy())
        rows, measures, later = own.rows.copy(), own.measures.copy(), own.rows["time"] >= time
        rows.loc[later, ["label", "age", "sex"]], measures[later] = ["dementia", 50.0, ""], 0.0
        alone = table(snp, model, forecast.questions(replace(own, rows=rows, measures=measures)))
        np.testing.assert_array_equal(alone.iloc[(~later).sum() - 1], together.iloc[question])


def test_validation_cannot_see_the_outcomes_that_the_posterior_does(simulated):
    config = load_config("snp:smoke", {"train.validation": 0.2, "train.evaluate_every": 10})
    model = snp.fit(simulated, config, RUN)
    assert model["curves"]["validation"][-1] < model["curves"]["validation"][0]
    batch = histories.examples(model["scales"], simulated, model["window"], 1)
    validate = jax.jit(forecaster.Learner(snp.network(model["design"])).validate)
    errors = [
        validate(model["params"], batch | {"change": change}, {"noise": model["noise"]})
        for change in (batch["change"], -batch["change"])
    ]
    np.testing.assert_array_equal(*errors)


@pytest.mark.parametrize("variant", VARIANTS.split())
def test_each_variant_has_the_parts_that_its_name_says(variant, simulated):
    config = load_config(f"snp:{variant}")
    batch = histories.examples(histories.fit_scales(simulated), simulated, config.model.window, 2)
    learner = forecaster.Learner(
        snp.network({k: v for k, v in config.model.items() if k != "window"})
    )
    noise = {"noise": forecaster.fixed_noise(config.model.latent, 0)}
    params, _ = jax.eval_shape(learner.init, RUN.key, batch, noise)
    assert ("query" in params["block0"]) == (variant not in ("np", "np_flow", "flow_only"))
    assert ("attended" in params["head"]) == (variant not in ("latent_only", "flow_only"))
    assert ("latent" in params) == (variant != "deterministic_only")
    has_spline = variant in ("paper", "flow_only", "np_flow", "no_shortcut")
    assert ("outer0" in params.get("latent", {})) == has_spline


@pytest.mark.parametrize("cell", ["lstm", "minimal"])
def test_a_recurrent_baseline_reads_the_visits_present_and_no_others(cell, simulated):
    batch = histories.examples(histories.fit_scales(simulated), simulated, 2, 1)
    network, rng = Recurrent(width=4, cell=cell), np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, RUN.key, batch, None)
    params = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape).astype(np.float32), shapes)
    logits = jax.jit(lambda visits: network.apply(params, batch | {"visits": visits}, None).logits)
    shifted = batch["visits"] + np.float32([[1], [0]])
    moved = (logits(shifted) != logits(batch["visits"])).any(axis=(0, 2, 3))
    np.testing.assert_array_equal(moved, batch["present"][:, 0] > 0)


@pytest.mark.parametrize(
    "name", ["carry_forward", "transitions", "history_linear", "history_trees"]
)
def test_a_baseline_copes_with_an_absent_class_a_blank_score_and_nobody_to_forecast(
    name, simulated
):
    method, train = load_method(name), simulated.take(simulated.labels < 2)
    train = replace(train, measures=train.measures[["MMSE", "FAQ"]].assign(FAQ=np.nan))
    model = method.fit(train, load_config("snp"), RUN)
    predictions = method.predict(model, forecast.questions(simulated))
    np.testing.assert_allclose(predictions.probabilities.sum(axis=1), 1, atol=1e-6)
    assert np.isfinite(predictions.values.get("MMSE_predicted", 0)).all()
    assert table(
        method, model, forecast.questions(simulated.take(simulated.rows["time"] == 0))
    ).empty


def test_training_targets_are_the_next_visit_and_others_from_the_whole_record(simulated):
    batch = histories.examples(histories.fit_scales(simulated), simulated, 4, 3)
    years = np.where(batch["weight"] > 0, batch["horizon"], np.nan)
    np.testing.assert_allclose(years[:, 0], forecast.answers(simulated)["horizon"], rtol=1e-6)
    assert not (np.diff(years) <= 0).any() and np.sum(years > 7) > 10


def test_transitions_recover_a_markov_chain():
    rng, rates = np.random.default_rng(0), np.array([[-0.1, 0.1, 0], [0.05, -0.25, 0.2], [0, 0, 0]])
    step, states = expm(rates / 2).cumsum(axis=1), [rng.integers(0, 2, 3000)]
    for _ in range(8):
        states.append((rng.random((3000, 1)) > step[states[-1]]).sum(axis=1))
    rows = pd.DataFrame(
        {"subject": np.tile(np.arange(3000), 9), "time": np.arange(9).repeat(3000) / 2}
    ).assign(label=np.array(list("abc"))[np.ravel(states)], visit="", age=70.0, sex="")
    cohort = Cohort(rows, rows[[]], tuple("abc"))
    questions, people = forecast.ask(cohort.take(rows["time"] == 0), 3.0)
    result = table(transitions, transitions.fit(cohort, None, RUN), questions)
    np.testing.assert_allclose(result[[0, 1, 2]], expm(3 * rates)[states[0]], atol=0.03)
    np.testing.assert_allclose(
        result["risk_5y"][people["last_label"] == "a"], 1 - np.exp(-0.5), atol=0.03
    )


@pytest.mark.parametrize(
    "change",
    [{"model.flows": "planar"}, {"model.latent": 3}, {"model.window": 0}, {"model.width": 33}],
)
def test_an_impossible_design_is_refused_by_key(change):
    with pytest.raises(InputError, match=next(iter(change))):
        snp.check(load_config("snp", change))
