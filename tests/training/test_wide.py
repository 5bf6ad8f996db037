import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from neurojax.cohort.cohort import Cohort
from neurojax.training import wide
from neurojax.training.ridge import PLAIN


@pytest.mark.parametrize("side", [1024, 120])
def test_training_scores_never_recognise_the_person_even_when_rows_are_sampled(monkeypatch, side):
    monkeypatch.setattr(wide, "MAX_SIDE", side)
    person = np.repeat(np.arange(100), 3)
    measures = np.random.default_rng(0).normal(size=(100, 400))[person]
    rows = pd.DataFrame({"subject": person.astype(str), "label": np.array(["a", "b"])[person % 2]})
    cohort = Cohort(rows.assign(site=""), pd.DataFrame(measures), ("a", "b"))
    model, scores = wide.fit_wide(cohort, {"y": wide.Target(wide.one_hot(person % 2, 2), PLAIN)}, 0)
    assert roc_auc_score(person % 2, wide.wide_scores(model, cohort)["y"][:, 1]) > 0.99
    assert roc_auc_score(person % 2, scores["y"][:, 1]) < 0.68
