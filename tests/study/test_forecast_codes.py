import numpy as np
import pandas as pd
import pytest

from neurojax.cli import main
from neurojax.cohort.simulate import simulate_cohort
from neurojax.io.models import load_model

# An imaging method whose code says whether it trained on the person, and how bright the scan is.
SPY = """
import numpy as np
from neurojax.records import Predictions
TASK = "classify"
def fit(train, config, run):
    return {"people": sorted(set(train.rows["subject"]))}
def predict(model, rows):
    seen = rows.rows["subject"].isin(model["people"]).to_numpy(float)
    bright = rows.images.read(rows.rows).reshape(len(rows), -1).astype(float).std(axis=1)
    return Predictions(np.full((len(rows), 2), 0.5), codes={"disease": np.c_[seen, bright]})
"""
# A forecaster that gives back the last codes that it was shown.
ECHO = """
import numpy as np
from neurojax.records import Predictions
TASK = "forecast"
def fit(train, config, run):
    return {}
def predict(model, rows):
    last = rows.measures.groupby(rows.rows["question"]).last().filter(like="code:")
    values = dict(zip(["seen", "bright"], last.to_numpy().T))
    return Predictions(np.full((len(last), 2), 0.5), values)
"""


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("codes")
    table = simulate_cohort(folder / "scans", people=24, voxel_mm=10.0)
    (folder / "spy.py").write_text(SPY)
    (folder / "echo.py").write_text(ECHO)
    common = ["--config.baselines=", "--config.split.inner=1"]
    flags = [f"--config.method={folder / 'spy.py'}", f"--config.data.table={table}"]
    flags += ["--config.data.aligned", f"--workdir={folder / 'imaging'}"]
    assert main(["--config=cdaa:smoke", *common, *flags]) == 0

    first = pd.read_csv(table, dtype=str).drop_duplicates("subject").assign(time=0, visit="a")
    unscanned = first.head(6).assign(subject=list("uvwxyz"), image="")
    first = pd.concat([first, unscanned])[["subject", "visit", "time", "label", "image"]]
    visits = table.with_name("visits.csv")
    pd.concat([first, first.assign(time=2, visit="b", image="")]).to_csv(visits, index=False)
    flags = [f"--config.method={folder / 'echo.py'}", f"--config.data.table={visits}"]
    flags += [f"--config.codes={folder / 'imaging'}", f"--workdir={folder / 'forecast'}"]
    assert main(["--config=snp:smoke", *common, *flags, "--config.seed=5"]) == 0
    return folder, visits


def test_each_person_is_scored_with_codes_from_an_encoder_that_never_saw_them(studies):
    folder, _ = studies
    rows = pd.read_csv(folder / "forecast/predictions.csv", index_col="subject")
    theirs = pd.read_csv(folder / "imaging/embeddings.csv").groupby("subject").first()
    assert len(rows) == 30 and rows.loc[list("uvwxyz"), "bright"].isna().all()
    scanned = rows.loc[theirs.index]
    assert (scanned["fold"] == theirs["fold"]).all() and (scanned["seen"] == 0).all()
    np.testing.assert_allclose(scanned["bright"], theirs["z_disease_1"], rtol=1e-5)


def test_the_saved_model_carries_its_encoder(studies):
    folder, visits = studies
    trained_on = load_model(folder / "imaging/model")["members"][0]["people"]
    (folder / "imaging/model").rename(folder / "gone")
    out = folder / "ahead.csv"
    assert (
        main(["predict", str(folder / "forecast"), str(visits), "--horizon=2", f"--out={out}"]) == 0
    )
    assert sorted(pd.read_csv(out).query("seen == 1")["subject"]) == trained_on
