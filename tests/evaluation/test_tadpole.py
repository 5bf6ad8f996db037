import numpy as np
import pandas as pd
import pytest
from scipy import stats

from neurojax.commands.tadpole import tadpole_metrics
from neurojax.errors import InputError
from neurojax.evaluation import survival, tadpole


def test_bca_is_not_mean_recall_and_counts_an_undefined_term_as_half():
    labels, called = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 0, 1, 0, 0, 0])
    assert tadpole.bca(labels, called, 3).value == pytest.approx((1 + 0.25 + 0.5 + 1 + 0 + 1) / 6)
    assert tadpole.bca(labels[:4], labels[:4], 3).value == pytest.approx(5.5 / 6)


def test_wes_and_cpa_by_hand():
    truth, predicted = np.array([10, 20, 30, np.nan]), np.array([11.0, 24, 31, 5])
    lower, upper = np.array([9.0, 22, 30, 4]), np.array([11.0, 26, 32, 6])
    assert tadpole.wes(truth, predicted, lower, upper).value == pytest.approx(2 / 1.25)
    assert tadpole.cpa(truth, lower, upper).value == pytest.approx(0.5 - 1 / 3)


def test_turnbull_is_kaplan_meier_when_conversions_are_dated():
    rng = np.random.default_rng(0)
    onset, left = np.ceil(rng.exponential(5, 400) * 4) / 4, rng.integers(1, 9, 400).astype(float)
    seen, years = onset <= left, np.array([1.0, 2, 3, 5])
    observed = stats.CensoredData(onset[seen], right=left[~seen])
    risk = survival.turnbull_risk(
        np.where(seen, onset - 0.25, left), np.where(seen, onset, np.inf), years
    )
    np.testing.assert_allclose(risk, stats.ecdf(observed).cdf.evaluate(years), atol=2e-3)


@pytest.fixture
def files(tmp_path):
    months = pd.date_range("2018-01", periods=60, freq="MS").strftime("%Y-%m")
    rows = [
        [rid, m + 1, month, *(1 + 8 * np.eye(3)[rid]), m, m - 1, m + 1, m / 1000, 0, 1]
        for rid in range(3)
        for m, month in enumerate(months)
    ]
    pd.DataFrame(rows, columns=tadpole.SUBMISSION).to_csv(tmp_path / "entry.csv", index=False)
    (tmp_path / "truth.csv").write_text(
        "RID,CognitiveAssessmentDate,Diagnosis,ADAS13,ScanDate,Ventricles\n"
        "0,2018-01-10,CN,0.5,2018-05-02,0.005\n"
        "1,2018-02-25,MCI,5,,\n"
        "2,2019-01-01,AD,,2019-01-01,0.015\n"
    )
    return tmp_path / "entry.csv", tmp_path / "truth.csv"


def test_a_submission_is_scored_at_the_nearest_month_of_each_date(files):
    scores = tadpole_metrics(*files)
    assert scores["mAUC"] == scores["BCA"] == 1
    assert scores["ADAS13 MAE"] == pytest.approx((0.5 + 3) / 2)
    assert scores["ADAS13 CPA"] == 0
    assert scores["Ventricles_ICV MAE"] == pytest.approx((0.001 + 0.003) / 2)
    text = files[1].read_text().lower().replace(",", ";").replace(".", ",")
    files[1].write_text(text.replace("\n1;", "\n1.0;").replace("scandate", "Scan Date"))
    assert tadpole_metrics(*files) == scores


@pytest.mark.parametrize(
    ("which", "old", "new", "message"),
    [
        (0, "\n2,60,", "\n1,60,", "fewer than 60 months"),
        (0, "Forecast Date", "Date", "no column 'Forecast Date'"),
        (1, "MCI", "EMCI", "row 3: the diagnosis"),
        (1, "\n2,", "\n7,", "row 4: the submission has no forecast"),
        (1, "2018-05-02", "soon", "row 2.*ScanDate"),
        (1, "0.015", "22000", "row 4: Ventricles is over 1"),
        (0, ",0,-1,1,", ",0,1,-1,", "row 2: 'ADAS13 50% CI upper' must be above"),
        (0, "0,2,2018-02", "0,2,2018-01", "row 3: an earlier row has this RID"),
        (0, "2018-01,9.0,1.0,1.0", "2018-01,0,0,0", "row 2: no class has a probability"),
        (0, "2018-01,9.0,", "2018-01,,", "row 2: 'CN relative probability' is empty"),
        (0, ",0.001,", ",22000,", "row 3: Ventricles_ICV is over 1"),
        (1, "2018-02-25", "", "row 3: Diagnosis has no CognitiveAssessmentDate"),
        (1, "2018-02-25", "2008-02-25", "row 3: no forecast is within a year"),
        (1, "MCI,5", "MCI,-4", "row 3, column 'ADAS13'.*outside the range"),
        (1, "0.015", "-4", "row 4: Ventricles is not above 0"),
        (1, "1,2018-02-25", "0,2018-01-10", "row 3: an earlier row has another Diagnosis"),
    ],
)
def test_a_faulty_file_is_refused_by_row(files, which, old, new, message):
    files[which].write_text(files[which].read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        tadpole_metrics(*files)
