import json
import logging

import jax
import numpy as np
import pandas as pd
import pytest

import neurojax
from neurojax.cli import main
from neurojax.evaluation.paired import resampled_difference
from neurojax.io import memo

TINY = ["--config.split.folds=2", "--config.split.inner=1", "--config.evidence.resamples=200"]
# A method with one setting, `train.clip`: the weight that it gives its first measure.
METHOD = """
import numpy as np
from scipy.special import expit

from neurojax import Predictions
from neurojax.errors import Diverged

TASK = "classify"


def fit(train, config, run):
    if config.train.clip > 100:
        raise Diverged("It blew up.")
    return {"weight": config.train.clip}


def predict(model, rows):
    values = rows.measures.to_numpy()
    chance = expit(model["weight"] * values[:, 0] + values[:, 1])
    return Predictions(np.stack([1 - chance, chance], 1))
"""


def cohort(people=120, seed=0):
    rng, ill = np.random.default_rng(seed), np.arange(people) % 2
    return pd.DataFrame(
        {
            "subject": [f"s{i:03}" for i in range(people)],
            "label": np.where(ill, "AD", "CN"),
            "age": rng.uniform(60, 85, people).round(1),
            "m_0": rng.normal(size=people) + 2 * ill - 1,
            "m_1": rng.normal(size=people),
        }
    )


@pytest.fixture
def flags(tmp_path):
    cohort().to_csv(tmp_path / "cohort.csv", index=False)
    table = [f"--config.data.table={tmp_path / 'cohort.csv'}", "--config.data.features=m_*"]
    return ["--config=cdaa:smoke", "--config.baselines=demographics", *table, *TINY]


@pytest.fixture
def simple(tmp_path, flags):
    (tmp_path / "weighted.py").write_text(METHOD)
    return [*flags, f"--config.method={tmp_path / 'weighted.py'}"]


def sweep(flags, workdir, *more):
    return main(["sweep", *flags, f"--workdir={workdir}", "--jobs=1", *more])


def auc(workdir):
    return json.loads((workdir / "metrics.json").read_text())["weighted"]["auc"]["value"]


def test_a_sweep_gives_the_means_of_its_studies_and_paired_tests(simple, tmp_path):
    folder = tmp_path / "grid"
    assert sweep(simple, folder, "--vary=train.clip=2,0,2.001", "--seeds=1,2,3") == 0
    table = pd.read_csv(folder / "comparison.csv").query("metric == 'auc'").set_index("study")
    names = ["train.clip=2", "train.clip=0", "train.clip=2.001"]
    assert list(table.index) == [*names, "baseline demographics"]
    for name in names:
        each = [auc(folder / name / f"seed-{seed}") for seed in (1, 2, 3)]
        assert table.loc[name, "mean"] == pytest.approx(np.mean(each), abs=1e-5)
        assert table.loc[name, "sd"] == pytest.approx(np.std(each, ddof=1), abs=1e-5)
    worse, same = table.loc[names[1]], table.loc[names[2]]
    assert worse["low"] < worse["difference"] < worse["high"] < 0 and worse["p_holm"] < 0.001
    assert same["p"] > 0.05
    assert "AUC is worse with train.clip=0" in (folder / "comparison.html").read_text()
    assert r"train.clip=0 & 0." in (folder / "comparison.tex").read_text()
    assert len(neurojax.compare(folder).query("metric == 'auc'")) == 4


def test_parts_and_processes_give_the_whole_sweep_and_finished_cells_stay(simple, tmp_path, capsys):
    grid = [*simple, "--vary=train.clip=2,0", "--seeds=1,2"]
    whole, parted = tmp_path / "whole", tmp_path / "parted"
    assert sweep(grid, whole, "--jobs=2") == 0
    assert sweep(grid, parted, "--part=2/2") == 0
    assert "Other parts have 2 more" in capsys.readouterr().out
    assert not (parted / "comparison.csv").exists()
    written = {file: file.stat().st_mtime_ns for file in parted.glob("*/*/predictions.csv")}
    assert sweep(grid, parted, "--part=1/2") == sweep(grid, parted) == 0
    assert len(written) == 2 and all(f.stat().st_mtime_ns == at for f, at in written.items())
    assert (parted / "comparison.csv").read_text() == (whole / "comparison.csv").read_text()


def test_seeds_and_rows_add_up_and_one_that_diverges_stops_no_other(simple, tmp_path, capsys):
    folder = tmp_path / "grid"
    assert sweep(simple, folder, "--vary=train.clip=2,0", "--seeds=1") == 0
    assert "With one seed" in capsys.readouterr().out
    assert sweep(simple, folder, "--vary=train.clip=999,0,2", "--seeds=2") == 2
    said = capsys.readouterr().out
    assert "seed 2. It blew up." in said and "train.clip=999 diverged in seed-2" in said
    listed = (folder / "sweep.json").read_text()
    assert sweep(simple, folder, "--vary=train.clip=2", "--seeds=3", "--config.train.steps=3") == 2
    assert (folder / "sweep.json").read_text() == listed
    table = neurojax.compare(folder).query("metric == 'auc'")
    assert list(table["study"]) == ["train.clip=2", "train.clip=0", "baseline demographics"]
    assert set(table["seeds"]) == {2}


def test_the_error_of_a_difference_adds_the_seeds_spread_to_the_peoples():
    people = np.array([0.0, -0.3, 0.3, 0.0])  # the resamples' variance is 0.09
    seeds = np.array([[0.6], [1.4]])  # that of their mean is 0.16
    found = resampled_difference(people + seeds + [[5], [7]], np.zeros((2, 4)) + [[5], [7]])
    assert (found.value, found.error) == pytest.approx((1.0, 0.5))


def test_seeds_and_loss_weights_compile_once_and_a_cell_is_a_lone_study(flags, tmp_path, caplog):
    flags = [*flags, "--config.baselines=", "--config.model.width=20"]  # no other test's step
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        assert sweep(flags, tmp_path / "grid", "--variants=no_mmd") == 0
        assert caplog.text.count("Compiling jit(step)") == 1
        caplog.clear()
        assert sweep(flags, tmp_path / "grid", "--variants=no_mmd", "--seeds=0,1,2,3,4") == 0
    assert "Compiling" not in caplog.text
    lone = tmp_path / "lone"
    assert main([*flags, "--config.seed=4", "--config.loss.mmd=0", f"--workdir={lone}"]) == 0
    cells = [tmp_path / f"grid/{name}/seed-4/predictions.csv" for name in ("no_mmd", "default")]
    assert cells[0].read_text() == (lone / "predictions.csv").read_text() != cells[1].read_text()


def test_report_pairs_studies_on_the_same_folds_and_refuses_others(simple, tmp_path, capsys):
    for name, change in {"a": "train.clip=2", "b": "train.clip=0", "other": "seed=5"}.items():
        assert main([*simple, f"--config.{change}", f"--workdir={tmp_path / name}"]) == 0
    assert main(["report", str(tmp_path / "a"), str(tmp_path / "b"), f"--out={tmp_path}"]) == 0
    table = pd.read_csv(tmp_path / "comparison.csv").set_index(["study", "metric"])
    expected = auc(tmp_path / "b") - auc(tmp_path / "a")
    assert table.loc[("b", "auc"), "difference"] == pytest.approx(expected, abs=1e-5)
    assert main(["report", str(tmp_path / "a"), str(tmp_path / "other")]) == 2
    assert "do not all share one set of folds" in capsys.readouterr().err


def test_a_search_chooses_without_the_held_out_people(simple, tmp_path):
    table = cohort().assign(fold=np.arange(120) // 2 % 2)
    table[["subject", "fold"]].to_csv(tmp_path / "splits.csv", index=False)
    search = ["--config.search=train.clip=0,2", f"--config.split.file={tmp_path / 'splits.csv'}"]
    losses = []
    for name, m_0 in {"plain": table["m_0"], "spoilt": table["m_0"] * table["fold"]}.items():
        table.assign(m_0=m_0).drop(columns="fold").to_csv(tmp_path / "cohort.csv", index=False)
        assert main([*simple, *search, f"--workdir={tmp_path / name}"]) == 0
        losses.append(pd.read_csv(tmp_path / name / "search.csv"))
    plain, spoilt = losses
    assert set(plain.query("chosen")["settings"]) == {"train.clip=2"}
    pd.testing.assert_frame_equal(plain[:2], spoilt[:2])  # the fold that holds the spoilt ones out
    assert plain["inner_log_loss"][3] < spoilt["inner_log_loss"][3]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--vary=split.folds=2,3"], "must share to be paired"),
        (["--vary=train.clip"], "Write KEY=A,B"),
        (["--vary=train.clipp=1,2"], "Did you mean train.clip?"),
        (["--variants=ablation"], "Its sweeps are ablations, terms"),
        (["--vary=evidence.shuffle_labels=0,1"], "must share to be paired"),
        (["--variants=no_mmd", "--config.search=loss.mmd=0,1"], "search would undo"),
        (["--part=3/2"], "Give I/N"),
        (["--config.search=data.where=a,b"], "settled before the folds"),
    ],
)
def test_a_mistaken_grid_is_refused_before_any_work(flags, tmp_path, capsys, words, message):
    assert sweep(flags, tmp_path / "grid", *words) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "grid").exists()


def test_work_is_shared_only_within_one_scope():
    made = []
    for scope in (None, None, 1, 1, 2, 1, None):
        memo.share_within(scope)
        memo.shared(lambda: "key", lambda own=scope: made.append(own))
    assert made == [None, None, 1, 2, 1, None]
