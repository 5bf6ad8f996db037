import json

import numpy as np
import pandas as pd
import pytest

from neurojax.cli import main
from neurojax.cohort.simulate_visits import simulate_visits
from neurojax.commands.tadpole import tadpole_metrics
from neurojax.evaluation import tadpole


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A smoke study of the simulated cohort, rewritten as TADPOLE has it."""
    folder, visits = tmp_path_factory.mktemp("forecast"), simulate_visits(60)
    visits = visits.assign(D1=1, D2=0, DX=visits["DX"].replace("CN", "NL"))
    visits.to_csv(folder / "TADPOLE_D1_D2.csv", index=False, na_rep=" ")
    flags = [f"--workdir={folder / 'run'}", f"--config.data.table={folder / 'TADPOLE_D1_D2.csv'}"]
    assert main(["--config=snp:smoke", *flags]) == 0
    return folder, visits


def test_a_tadpole_file_needs_no_flags(study):
    folder, visits = study
    rows = pd.read_csv(folder / "run/predictions.csv")
    assert len(rows) == len(visits) - visits["RID"].nunique()
    np.testing.assert_allclose(rows[["p_CN", "p_MCI", "p_AD"]].sum(axis=1), 1)
    assert rows["MMSE_upper"].max() == 30 and rows["CDRSB_lower"].min() == 0
    metrics = json.loads((folder / "run/metrics.json").read_text())["snp"]
    assert metrics["mauc"]["value"] > 0.9 and metrics["bca"]["value"] > 0.8
    assert 0.85 < metrics["coverage_Ventricles_ICV"]["value"] < 0.99
    assert "Attention over past visits" in (folder / "run/report.html").read_text()


def test_predict_reproduces_a_fold_and_writes_a_submission_that_can_be_scored(study):
    folder, visits = study
    rows = pd.read_csv(folder / "run/predictions.csv").query("fold == 0 and history == 3")
    row = rows.dropna(subset=["label", "ADAS13"]).iloc[0]
    own = visits[visits["RID"] == row["subject"]].sort_values("EXAMDATE")
    own.iloc[:3].to_csv(folder / "past.csv", index=False)
    files = [str(folder / "run/folds/0/model"), str(folder / "past.csv")]
    assert (
        main(["predict", *files, f"--horizon={row['horizon']}", f"--out={folder / 'f.csv'}"]) == 0
    )

    columns = ["p_MCI", "p_AD", "MMSE_lower", "ADAS13_predicted", "Hippocampus_upper", "risk_3y"]
    [forecast] = pd.read_csv(folder / "f.csv")[columns].to_numpy()
    np.testing.assert_allclose(forecast, row[columns].astype(float), rtol=1e-5)
    assert f"Person {row['subject']}" in (folder / "f/forecasts.html").read_text()

    entry = folder / "f/TADPOLE_Submission_neurojax.csv"
    months = pd.read_csv(entry)
    assert list(months) == tadpole.SUBMISSION and len(months) == 60
    assert months["Forecast Date"][0] == f"{own['EXAMDATE'].iloc[2].year + 1}-01"
    (folder / "truth.csv").write_text(
        "RID,CognitiveAssessmentDate,Diagnosis,ADAS13,ScanDate,Ventricles\n"
        f"{row['subject']},{months['Forecast Date'][7]}-03,AD,0,,\n"
    )
    assert tadpole_metrics(entry, folder / "truth.csv")["ADAS13 MAE"] == pytest.approx(
        months["ADAS13"][7]
    )


def test_a_horizon_beyond_the_training_visits_is_flagged(study):
    folder, visits = study
    visits[visits["RID"] == 1].to_csv(folder / "one.csv", index=False)
    files = [str(folder / "run"), str(folder / "one.csv")]
    assert main(["predict", *files, "--horizon=25", f"--out={folder / 'far.csv'}"]) == 0
    assert "this far apart" in pd.read_csv(folder / "far.csv")["qc"][0]
