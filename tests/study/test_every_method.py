"""The promises that hold for every shipped config, checked on its `:smoke` variant."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from neurojax.cli import main
from neurojax.io.models import load_model
from neurojax.study import run
from neurojax.study.configs import load_config
from neurojax.study.inputs import read_cohorts
from neurojax.study.plugins import load_method, shipped, task_of

TRUTHS = ("label", "stage", "segmentation")


def table(path):
    return pd.read_csv(path, dtype={"subject": str, "visit": str})


def answers(rows):
    """The columns that a model gives, as against those that it is scored on."""
    return rows.filter(regex=r"^(p_|risk)|_(predicted|lower|upper|score)$")


@pytest.fixture(scope="module", params=shipped("configs"))
def study(request, tmp_path_factory):
    workdir = tmp_path_factory.mktemp(request.param)
    assert main([f"--config={request.param}:smoke", f"--workdir={workdir}"]) == 0
    config = load_config(f"{request.param}:smoke")
    task = task_of(load_method(config.method))
    return request.param, workdir, task, read_cohorts(config, task)[0]


def test_it_writes_results_beside_baselines_on_folds_of_people(study):
    name, workdir, _, _ = study
    splits, predictions = table(workdir / "splits.csv"), table(workdir / "predictions.csv")
    assert splits["subject"].is_unique
    folds = predictions["subject"].map(splits.set_index("subject")["fold"])
    assert (predictions["fold"] == folds).all()
    assert np.isfinite(answers(predictions).to_numpy(float)).any(axis=1).all()
    baselines = sorted(workdir.glob("baselines/*.csv"))
    assert baselines
    for file in baselines:
        assert table(file)[["subject", "fold"]].equals(predictions[["subject", "fold"]])
    scored = set(json.loads((workdir / "metrics.json").read_text()))
    assert scored >= {load_model(workdir / "model")["method"], *(file.stem for file in baselines)}
    assert "simulated" in (workdir / "report.html").read_text()


def test_what_the_task_hides_changes_no_held_out_prediction(study, tmp_path, monkeypatch):
    name, workdir, task, cohort = study
    splits = table(workdir / "splits.csv")
    rows, measures = cohort.rows.copy(), cohort.measures.copy()
    hidden = rows["subject"].isin(splits.loc[splits["fold"] == 0, "subject"])
    if hasattr(task, "ask"):  # a last visit is forecast, and informs no forecast
        hidden &= ~rows["subject"].duplicated(keep="last")
        measures.loc[hidden] = measures.loc[hidden].to_numpy()[::-1]
    for column in set(TRUTHS) & set(rows):
        rows.loc[hidden, column] = np.roll(rows.loc[hidden, column].to_numpy(), 3)
    assert not rows.equals(cohort.rows)
    changed = replace(cohort, rows=rows, measures=measures)
    monkeypatch.setattr(run, "read_cohorts", lambda *_: (changed, None))
    monkeypatch.setattr("neurojax.report.write_report", lambda _: None)
    run.run_study(load_config(f"{name}:smoke", {"split.file": workdir / "splits.csv"}), tmp_path)

    for file in ["predictions.csv", *(f"baselines/{f.name}" for f in workdir.glob("baselines/*"))]:
        before, after = (table(each / file).query("fold == 0") for each in (workdir, tmp_path))
        assert answers(before).size
        pd.testing.assert_frame_equal(answers(before), answers(after), check_exact=True, obj=file)
    # The other folds trained on what was changed, so the change did reach the study.
    before, after = (answers(table(each / "predictions.csv")) for each in (workdir, tmp_path))
    assert not before.equals(after)


def test_a_folds_model_copied_alone_repeats_its_rows_whoever_is_beside_them(study, tmp_path):
    _, workdir, task, cohort = study
    shutil.copytree(workdir / "folds/0/model", tmp_path / "model")
    expected = table(workdir / "predictions.csv").query("fold == 0")
    source, out = cohort.rows["file"].iloc[0], tmp_path / "out.csv"
    command = ["predict", str(tmp_path / "model"), source, f"--out={out}"]
    if hasattr(task, "ask"):
        assert main([*command, "--horizon=2"]) == 0
        assert set(table(out)["subject"]) == set(cohort.rows["subject"])
        np.testing.assert_allclose(table(out).filter(regex="^p_").sum(axis=1), 1, atol=1e-5)
        return
    assert main(command) == 0
    keys = [name for name in ("subject", "visit", "slice") if name in table(out)]
    actual = expected[keys].merge(table(out), on=keys, validate="one_to_one")
    columns = list(answers(actual))
    np.testing.assert_allclose(actual[columns], expected[columns], atol=1e-5, rtol=1e-5)
