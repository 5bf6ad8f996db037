"""The Python interface, used as docs/python.md describes it."""

import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurojax
from neurojax import InputError, SavedModel, Study, load_config, run_study
from neurojax.cli import main

DOCS = Path(__file__).parents[2] / "docs"
SMALL = {"data.features": "x*", "baselines": "demographics", "train.steps": 150}
NETWORK = """
import flax.linen as nn
import neurojax

class Net(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, inputs, training):
        x = nn.Dense(16)(inputs["measures"])
        x = nn.relu(nn.BatchNorm(not training, momentum=0.9)(x))
        return nn.Dense(self.classes)(nn.Dropout(0.1, deterministic=not training)(x))

TASK = "classify"
fit, predict = neurojax.flax_method(Net)
"""


@pytest.fixture(autouse=True)
def no_pages(monkeypatch):
    """Drawing takes longer than these studies do. The notebooks draw theirs."""
    monkeypatch.setattr("neurojax.report.write_report", lambda _: None)


def people(count=120, seed=0):
    """Patients' x0 is 30 higher. Ids look like numbers, and they and the index are shuffled."""
    rng = np.random.default_rng(seed)
    patient, order = np.arange(count) % 2, rng.permutation(count)
    columns = {
        "subject": [f"{seed}{place:03}" for place in order],
        "label": np.where(patient, "AD", "CN"),
        "age": rng.uniform(60, 80, count),
        "x0": 100 + 30 * patient + 10 * rng.normal(size=count),
        "x1": rng.normal(size=count),
        "x2": 5.0,
    }
    return pd.DataFrame(columns, index=1000 + 3 * rng.permutation(count))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("neurojax.report.write_report", lambda _: None)
        config, workdir = load_config("cdaa:smoke", SMALL), tmp_path_factory.mktemp("study")
        return run_study(config, workdir, table=people(), external=people(40, seed=1))


def test_the_public_names_are_these_and_each_is_documented():
    def members(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    assert set(neurojax.__all__) == {
        "InputError", "Predictions", "SavedModel", "Study", "compare", "flat_inputs",
        "flax_method", "load_config", "run_study", "simulate_cohort", "tune_process",
    }  # fmt: skip
    assert members(SavedModel) == {"classes", "codes", "counterfactual", "load", "predict"}
    assert members(Study) == {
        "baselines", "embeddings", "external_metrics", "external_predictions", "metrics", "model",
        "predictions", "splits",
    }  # fmt: skip
    page = (DOCS / "python.md").read_text()
    for name in {*neurojax.__all__, *members(SavedModel), *members(Study)}:
        assert re.search(rf"`[\w.]*\b{name}\b", page), name
    assert all(getattr(neurojax, name).__doc__ for name in neurojax.__all__)


def test_each_documented_objective_is_where_the_page_says():
    rows = re.findall(r"^\| (?:`(\w+)` )?\| (`.+?`) \|", (DOCS / "objectives.md").read_text(), re.M)
    assert len(rows) > 15
    module = None
    for home, names in rows:
        module = import_module(f"neurojax.objectives.{home}") if home else module
        assert all(callable(getattr(module, name)) for name in re.findall(r"\w+", names))


def test_objectives_and_flows_import_nothing_of_the_harness():
    script = """
import importlib, pkgutil, sys, neurojax.objectives
for module in pkgutil.iter_modules(neurojax.objectives.__path__):
    importlib.import_module(f"neurojax.objectives.{module.name}")
from neurojax.models.flows import Householder, Latent, sample_and_kl, spline_coupling
print(*sys.modules)"""
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    heavy = {"matplotlib", "ml_collections", "nibabel", "orbax", "pandas", "tensorflow_datasets"}
    assert "distrax" in loaded and not loaded & heavy


def test_results_are_frames_whose_metrics_an_independent_library_repeats(study):
    from sklearn.metrics import roc_auc_score

    cohort = people()
    for table in (study.predictions, study.splits, study.embeddings):
        assert len(cohort.merge(table, on="subject", validate="one_to_one")) == len(cohort)
    assert study.splits["fold"].dtype == int and study.predictions["positive"].dtype == "boolean"
    scored = [
        (study.predictions, study.metrics.loc["cdaa"]),
        (study.baselines["demographics"], study.metrics.loc["demographics"]),
        (study.external_predictions, study.external_metrics.loc["cdaa"]),
    ]
    for table, metrics in scored:
        expected = roc_auc_score(table["label"] == "AD", table["p_AD"])
        assert metrics.loc["auc", "value"] == pytest.approx(expected)


def test_a_frame_and_its_file_are_one_study_and_given_splits_are_kept(tmp_path):
    config = load_config("cdaa:smoke", SMALL | {"method": "linear"})
    cohort = people()
    splits = cohort[["subject"]].assign(fold=np.arange(len(cohort)) // 60)
    first = run_study(config, tmp_path / "a", table=cohort.set_index("subject"), splits=splits)
    assert config.data.table == ""
    assert len(first.splits.merge(splits)) == len(cohort)
    cohort.to_csv(tmp_path / "cohort.csv", index=False)
    second = run_study(config, tmp_path / "b", table=tmp_path / "cohort.csv", splits=splits)
    pd.testing.assert_frame_equal(first.predictions, second.predictions)
    with pytest.raises(InputError, match="linear gives no codes"):
        first.model.codes(cohort)
    with pytest.raises(InputError, match="linear gives no counterfactuals"):
        first.model.counterfactual(cohort, "AD")


def test_a_fault_in_a_frame_is_named_by_its_index():
    cohort = people()
    cohort.loc[cohort.index[7], "age"] = 740
    with pytest.raises(InputError, match=rf"DataFrame for data.table, index {cohort.index[7]}, "):
        run_study(load_config("cdaa:smoke", SMALL), table=cohort)


def test_a_folds_model_repeats_its_rows_and_codes_in_the_frames_own_order(study):
    model = SavedModel.load(study.workdir / "folds/0/model")
    held_out = study.splits.query("fold == 0")["subject"]
    new = people().loc[lambda table: table["subject"].isin(held_out)].drop(columns="label")
    for actual, saved in [
        (model.predict(new), study.predictions),
        (model.codes(new), study.embeddings),
    ]:
        assert actual["subject"].equals(new["subject"])
        expected = saved.set_index("subject").loc[new["subject"]].filter(regex="^[pz]_")
        np.testing.assert_allclose(actual[list(expected)], expected, atol=1e-5)


def test_rows_that_cannot_be_scored_keep_their_places(study):
    new = people(4, seed=2).astype({"x0": object})
    sound = study.model.predict(new)["p_AD"]
    new.iloc[0, 0], new.iloc[2, 3] = None, "high"
    table = study.model.predict(new)
    np.testing.assert_allclose(table["p_AD"], sound.mask([True, False, True, False]), atol=1e-6)
    assert "No id" in table["qc"].iloc[0] and "not a number" in table["qc"].iloc[2]
    assert study.model.codes(new)["z_age_0"].isna().tolist() == [True, False, True, False]
    after = study.model.counterfactual(new, "AD").after
    assert np.isnan(after).all(axis=1).tolist() == [True, False, True, False]
    with pytest.raises(InputError, match="No row can be scored. 'high' is not a number"):
        study.model.codes(new.iloc[[2]])


def test_a_stray_return_an_empty_row_or_a_huge_value_touches_no_other_row(study):
    new = people(4, seed=2)
    sound = study.model.predict(new)["p_AD"]
    new.insert(0, "note", "seen\ragain")
    new.iloc[1], new.loc[new.index[2], "x0"] = None, 1e300
    table = study.model.predict(new)
    np.testing.assert_allclose(table["p_AD"], sound.mask([False, True, True, False]), atol=1e-6)
    assert "An empty row" in table["qc"].iloc[1] and "too large" in table["qc"].iloc[2]


def test_arguments_that_would_be_misread_or_ignored_are_refused(study, tmp_path, capsys):
    new, predict, config = people(), study.model.predict, load_config("cdaa:smoke", SMALL)
    parted = pd.concat([study.splits, study.splits.head(1).assign(fold=9)], ignore_index=True)
    visits = pd.concat([new, new.head(1).assign(x0=0)], ignore_index=True).assign(visit="bl")
    for message, call in {
        "several levels": lambda: predict(new.groupby("subject").agg({"x0": ["mean"]})),
        "`people` takes a DataFrame": lambda: predict(new.to_dict("list")),
        "`join` takes a path": lambda: predict(new, join=new),
        "--columns takes": lambda: predict(new, columns={"subjct": "id"}),
        "--site is for scans": lambda: predict(new, site="A"),
        "`config` takes": lambda: run_study({"seed": 1}),
        "`workdir` takes": lambda: run_study(config, new),
        "`split.file` takes": lambda: run_study(config, splits=parted["fold"]),
        "index 0 and index 120": lambda: run_study(config, tmp_path, table=new, splits=parted),
        "index 120.*index 0": lambda: run_study(config, tmp_path, table=visits),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    assert main(["predict", os.fspath(study), "t.csv", "--site=A", f"--out={tmp_path}/o.csv"]) == 2
    assert "--site is for scans" in capsys.readouterr().err


def test_a_counterfactual_moves_only_the_planted_measure_and_in_its_own_units(study):
    controls = people(80, seed=3).query("label == 'CN'")
    result = study.model.counterfactual(controls, to="AD")
    assert result.names == ("x0", "x1", "x2") and result.rows.index.equals(controls.index)
    np.testing.assert_allclose(result.before, controls[list(result.names)])
    change = (result.after - result.before).mean(axis=0)
    # Short of the planted 30, since the age code keeps a part; in deviations it would be below 2.
    assert 6 < change[0] < 40 and abs(change[1]) < 0.5 and change[2] == 0
    with pytest.raises(InputError, match="no class 'MCI'. Give one of CN, AD"):
        study.model.counterfactual(controls, to="MCI")


def test_a_flax_model_learns_what_no_line_can_and_is_tied_to_its_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(NETWORK)
    cohort = people(300).assign(x0=np.random.default_rng(1).normal(size=300))
    cohort["label"] = np.where(cohort["x0"] * cohort["x1"] > 0, "AD", "CN")
    changes = {"method": "mine.py", "baselines": "linear", "train.learning_rate": 0.05}
    config = load_config("cdaa:smoke", SMALL | changes | {"train.batch": 32})
    first = run_study(config, table=cohort)
    auc = first.metrics.xs("auc", level="metric")["value"]
    assert auc["mine"] > 0.9 and auc["linear"] < 0.7
    cohort.sort_values("subject").to_csv("new.csv", index=False)
    assert main(["predict", str(first.workdir), "new.csv", "--out=out.csv"]) == 0
    model = first.model
    np.testing.assert_allclose(pd.read_csv("out.csv")["p_AD"], model.predict("new.csv")["p_AD"])

    Path("mine.py").write_text(NETWORK.replace("(self.classes)", "(7)"))
    with pytest.raises(InputError, match=r"logits of shape \(batch, 2\)"):
        run_study(config, table=cohort)
    for use in (lambda: model.predict(cohort), lambda: SavedModel.load(first)):
        with pytest.raises(InputError, match="mine.py: The file has changed"):
            use()


def test_a_forecast_from_a_frame_is_the_commands(tmp_path):
    config = load_config("snp:smoke", {"method": "history_linear", "baselines": ""})
    file = neurojax.simulate_cohort(tmp_path / "simulated", people=40, voxel_mm=16.0)
    visits = pd.read_csv(file).drop(columns=["image", "pet"], errors="ignore")
    visits["score"] = visits["age"] / 10 + visits["stage"].fillna(0)
    config.data.features = "score"
    study = run_study(config, tmp_path / "study", table=visits)
    visits.to_csv(tmp_path / "visits.csv", index=False)
    words = [study, tmp_path / "visits.csv", f"--out={tmp_path}/out.csv", "--horizon=2"]
    assert main(["predict", *map(os.fspath, words)]) == 0
    actual, expected = study.model.predict(visits, horizon=2), pd.read_csv(tmp_path / "out.csv")
    columns = ["subject", "p_AD", "score_predicted"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns], check_dtype=False)
    with pytest.warns(UserWarning, match="Left out: The DataFrame: .* labelled 'Other'"):
        labels = visits["label"].copy()
        labels[row := visits["subject"].duplicated().idxmax()] = "Other"
        lost = study.model.predict(visits.assign(label=labels), horizon=2)
    assert list(lost["subject"][lost["qc"].str.contains("left out")]) == [visits["subject"][row]]
    unlabelled = study.model.predict(visits.drop(columns="label"), horizon=2)
    assert unlabelled["qc"].str.contains("has a diagnosis").all()
    with pytest.raises(InputError, match="The DataFrame: a forecast needs the time"):
        study.model.predict(visits[["subject", "label", "score"]], horizon=2)
