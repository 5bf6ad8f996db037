import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from neurojax.cli import main
from neurojax.cohort.simulate import simulate_cohort

ROOT = Path(__file__).parents[2]
QUICK = [
    "--config=cdaa:smoke",
    "--config.method=linear",
    "--config.baselines=demographics",
    "--config.split.inner=2",
]


def measures_table(path, people=80, seed=0, prefix="s", **columns):
    rng = np.random.default_rng(seed)
    ill, site = np.arange(people) % 2, np.arange(people) // 2 % 2
    table = pd.DataFrame(
        {
            "subject": [f"{prefix}{i:03}" for i in range(people)],
            "label": np.where(ill, "AD", "CN"),
            "age": rng.uniform(60, 85, people).round(1),
            "site": np.where(site, "north", "south"),
            **{f"m_{i}": rng.normal(size=people) + (i < 2) * 1.5 * ill + site for i in range(6)},
        }
    )
    table.assign(**columns).to_csv(path, index=False)
    return [f"--config.data.table={path}", "--config.data.features=m_*"]


@pytest.fixture
def study(tmp_path, capsys):
    """Runs a quick study on a table of measures, and gives its status and all that it printed."""
    flags = measures_table(tmp_path / "cohort.csv")

    def run(*more):
        status = main([*QUICK, *flags, f"--workdir={tmp_path / 'run'}", *more])
        return status, "".join(capsys.readouterr())

    return run


def auc(path, method="linear"):
    return json.loads(path.read_text())[method]["auc"]["value"]


def test_a_finished_study_is_left_alone_and_another_is_refused(study, tmp_path):
    assert study()[0] == 0
    assert auc(tmp_path / "run/metrics.json") > 0.8
    files = {file: file.stat().st_mtime_ns for file in tmp_path.glob("run/[!.]*")}
    assert "finished already" in study()[1]
    status, message = study("--config.seed=1")
    assert status == 2 and "differs in seed" in message
    measures_table(tmp_path / "cohort.csv", seed=1)
    status, message = study()
    assert status == 2 and "the content of the cohort" in message
    assert files == {file: file.stat().st_mtime_ns for file in tmp_path.glob("run/[!.]*")}


def test_a_folder_in_use_or_holding_other_files_is_refused(study, tmp_path):
    (tmp_path / "run").mkdir()
    with FileLock(tmp_path / "run/.lock"):
        assert "Another run" in study()[1]
    (tmp_path / "run/thesis.txt").write_text("mine")
    assert "other files" in study()[1]


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--config.split.fold=3", "Did you mean split.folds"),
        ("--config.split.folds=many", "a whole number"),
        ("--config.seed=-1", "0 or more"),
        ("--config.train.steps=0", "train.steps"),
        ("--config.method=nothing", "cannot be imported"),
        ("--config.baselines=lstm", "own task"),
        ("--config.data.table=absent.csv", "absent.csv"),
        ("--config.harmonise.combat=yes", "parametric"),
        ("--config=cdaa:smok", "no variant"),
        ("--config=cdab", "no config"),
    ],
)
def test_a_mistake_gives_status_2_and_a_remedy(study, flag, words):
    status, message = study(flag)
    assert status == 2 and words in message


def test_external_people_are_scored_unless_they_also_trained(study, tmp_path):
    measures_table(tmp_path / "other.csv", 40, seed=2, prefix="x")
    both = [pd.read_csv(tmp_path / name) for name in ("other.csv", "cohort.csv")]
    pd.concat([both[0], both[1].head(3)]).to_csv(tmp_path / "other.csv", index=False)
    assert study(f"--config.data.external={tmp_path / 'other.csv'}")[0] == 0
    scored = pd.read_csv(tmp_path / "run/external_predictions.csv")
    assert list(scored["subject"]) == list(both[0]["subject"])
    assert auc(tmp_path / "run/external_metrics.json") > 0.8


def test_shuffled_labels_score_at_chance_and_say_so(study, tmp_path):
    assert "shuffled" in study("--config.evidence.shuffle_labels")[1]
    assert 0.3 < auc(tmp_path / "run/metrics.json") < 0.7


@pytest.mark.parametrize(
    ("flag", "rows", "folds"),
    [("split.by=site", 80, 2), ("split.folds=1", 12, 1), ("split.repeats=2", 160, 2)],
)
def test_other_ways_to_split(study, tmp_path, flag, rows, folds):
    assert study(f"--config.{flag}")[0] == 0
    predictions = pd.read_csv(tmp_path / "run/predictions.csv")
    assert (len(predictions), predictions["fold"].nunique()) == (rows, folds)


def test_a_report_without_ids_names_nobody(study, tmp_path):
    table = pd.read_csv(tmp_path / "cohort.csv")
    table.loc[1, "subject"] = "S000"  # a note that names people
    table.to_csv(tmp_path / "cohort.csv", index=False)
    assert (
        study()[0] == study("--config.report.ids=False", f"--workdir={tmp_path / 'bare'}")[0] == 0
    )
    assert "S000" in (tmp_path / "run/report.html").read_text()
    assert "S000" not in (tmp_path / "bare/report.html").read_text()


def test_combat_travels_with_the_model_and_flags_a_new_site(study, tmp_path):
    assert study("--config.harmonise.combat=parametric")[0] == 0
    new = pd.read_csv(tmp_path / "cohort.csv").iloc[[0, 0, 0]].drop(columns=["label", "age"])
    new = new.assign(subject=list("abc"), site=["north", "south", "east"])
    command = ["predict", f"{tmp_path}/run", f"{tmp_path}/new.csv", f"--out={tmp_path}/out.csv"]
    scored = []
    for rows in (new, new.head(1)):
        rows.to_csv(tmp_path / "new.csv", index=False)
        assert main(command) == 0
        scored.append(pd.read_csv(tmp_path / "out.csv"))
    assert scored[0]["p_AD"][0] < scored[0]["p_AD"][2] < scored[0]["p_AD"][1]
    assert list(scored[0]["qc"].str.contains("not harmonised")) == [False, False, True]
    assert scored[1]["p_AD"][0] == pytest.approx(scored[0]["p_AD"][0], abs=1e-9)


def test_a_users_own_method_is_one_file(study, tmp_path):
    (tmp_path / "first_measure.py").write_text(
        "import numpy as np\nfrom neurojax.records import Predictions\nTASK = 'classify'\n"
        "def fit(train, config, run):\n    return {'middle': train.measures['m_0'].mean()}\n"
        "def predict(model, rows):\n"
        "    assert (rows.rows['label'] == '').all() and rows.rows['age'].isna().all()\n"
        "    p = 1 / (1 + np.exp(model['middle'] - rows.measures['m_0']))\n"
        "    return Predictions(np.column_stack([1 - p, p]))\n"
    )
    assert study(f"--config.method={tmp_path / 'first_measure.py'}")[0] == 0
    assert auc(tmp_path / "run/metrics.json", "first_measure") > 0.7


def test_scans_are_harmonised_scored_offline_and_a_bad_one_stops_nothing(tmp_path, monkeypatch):
    def refuse(*arguments):
        pytest.fail(f"The network was used: {arguments}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setenv("NEUROJAX_CACHE", str(tmp_path / "cache"))
    table = simulate_cohort(tmp_path / "cohort", people=48, voxel_mm=10.0)
    rows = pd.read_csv(table)
    scans = [table.parent / name for name in rows["image"]]
    scans[1].write_bytes(scans[1].read_bytes()[:600])
    flags = ["data.aligned", "harmonise.histogram", "harmonise.combat=parametric"]
    flags = [f"--config.{flag}" for flag in (*flags, f"data.table={table}")]
    assert main([*QUICK, *flags, f"--workdir={tmp_path / 'run'}"]) == 0
    predictions = pd.read_csv(tmp_path / "run/predictions.csv")
    assert len(predictions) == len(rows) - 1
    assert scans[1].name in (tmp_path / "run/report.html").read_text()

    image = nib.load(scans[0])
    turned, noise = tmp_path / "turned.nii", tmp_path / "noise.nii"
    image.as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(turned)
    nib.Nifti1Image(np.random.default_rng(0).random(image.shape), image.affine).to_filename(noise)
    row = predictions[predictions["input"] == str(scans[0])].iloc[0]
    model, given = tmp_path / f"run/folds/{row['fold']}/model", [*scans[:2], turned, noise]
    out, site = f"--out={tmp_path / 'new.csv'}", f"--site={rows['site'][0]}"
    assert main(["predict", str(model), *map(str, given), out, site]) == 0
    new = pd.read_csv(tmp_path / "new.csv")
    np.testing.assert_allclose(new["p_AD"][[0, 2]], row["p_AD"], atol=1e-5)
    assert np.isnan(new["p_AD"][1]) and "truncated" in new["qc"][1]
    assert "unlike the training data" in new["qc"][3] and "unlike" not in new["qc"][0]
    assert "unlike the training data" in (tmp_path / "new/noise.html").read_text()


def test_a_study_killed_in_its_second_fold_ends_as_an_unbroken_one(tmp_path):
    flags = ["--config=cdaa:smoke", "--config.train.checkpoint_seconds=0", "--config.baselines="]
    broken, whole = tmp_path / "broken", tmp_path / "whole"
    assert main([*flags, f"--workdir={whole}"]) == 0
    process = subprocess.Popen([sys.executable, ROOT / "launch.py", *flags, f"--workdir={broken}"])
    while process.poll() is None and not list(broken.glob("unfinished/folds/1/cdaa/steps_0/*/10")):
        time.sleep(0.002)
    os.kill(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL and not (broken / "predictions.csv").exists()
    assert main([*flags, f"--workdir={broken}"]) == 0
    for name in ("predictions.csv", "embeddings.csv", "metrics.json"):
        assert (broken / name).read_bytes() == (whole / name).read_bytes()
    assert not list(broken.rglob(".partial*")) and not (broken / "unfinished").exists()


def test_help_lists_commands_and_configs_without_importing_jax():
    command = [sys.executable, "-X", "importtime", ROOT / "launch.py", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout and "cdaa" in result.stdout
    assert " jax" not in result.stderr and "numpy" not in result.stderr


def test_predict_replaces_only_its_own_output_and_scores_around_a_bad_cell(study, tmp_path):
    assert study()[0] == 0
    new = pd.read_csv(tmp_path / "cohort.csv", dtype=str).head(4).rename(columns={"subject": "Who"})
    new.loc[1, "m_0"], new.loc[2, "m_1":] = "failed", None
    new.assign(image="absent.nii").to_csv(tmp_path / "new.csv", index=False)
    command = ["predict", f"{tmp_path}/run", f"{tmp_path}/new.csv", "--columns=subject=Who"]
    for precious in (tmp_path / "run/predictions.csv", tmp_path / "cohort.csv"):
        before = precious.read_bytes()
        assert main([*command, f"--out={precious}"]) == 2
        assert precious.read_bytes() == before
    assert [main([*command, f"--out={tmp_path}/out.csv"]) for _ in range(2)] == [0, 0]
    out = pd.read_csv(tmp_path / "out.csv")
    assert list(out["p_AD"].isna()) == [False, True, False, False]
    assert out["qc"][0] == "ok" and "failed" in out["qc"][1] and "blank" in out["qc"][2]


def test_predict_joins_tables_as_the_study_did(study, tmp_path):
    whole = pd.read_csv(tmp_path / "cohort.csv")
    whole.filter(regex="subject|m_").to_csv(tmp_path / "labs.csv", index=False)
    whole.filter(regex="^(?!m_)").to_csv(tmp_path / "cohort.csv", index=False)
    assert study(f"--config.data.join={tmp_path}/labs.csv")[0] == 0
    command = ["predict", f"{tmp_path}/run", f"{tmp_path}/cohort.csv", f"--out={tmp_path}/out.csv"]
    assert main(command) == 2
    assert main([*command, f"--join={tmp_path}/labs.csv"]) == 0
    assert pd.read_csv(tmp_path / "out.csv")["p_AD"].notna().sum() == 80


def test_nobody_is_lost_for_a_scan_that_is_not_read_and_age_as_an_input_is_not_scored(
    study, tmp_path
):
    measures_table(tmp_path / "cohort.csv", image=["", "absent.nii"] * 40)
    assert study("--config.data.channels=none", "--config.data.features=age,m_*")[0] == 0
    predictions = pd.read_csv(tmp_path / "run/predictions.csv")
    assert len(predictions) == 80 and "age_predicted" not in predictions


def test_external_patients_under_another_name_are_counted_in_the_verdict(study, tmp_path):
    measures_table(tmp_path / "other.csv", 20, seed=2, prefix="x", label=["CN", "Dementia"] * 10)
    status, message = study(f"--config.data.external={tmp_path / 'other.csv'}")
    assert status == 0 and "10 of 20 rows were left out (Labelled 'Dementia'" in message


def test_a_cohort_that_cannot_be_studied_is_refused_with_the_cause(study, tmp_path, capsys):
    assert main(["check", *QUICK, f"--config.data.table={tmp_path}/cohort.csv"]) == 2
    assert "no inputs" in capsys.readouterr().out
    measures_table(tmp_path / "cohort.csv", m_0=[1e30] + [1.0] * 79)
    assert "too large" in study()[1]
    measures_table(tmp_path / "cohort.csv", 4)
    assert "too few training people" in study()[1]
