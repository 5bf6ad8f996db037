import numpy as np
import pandas as pd
import pytest

from neurojax.cohort.cohort import Cohort, Images


def cohort_of(subject, measures=None, scans=None, classes=("CN", "AD"), **columns):
    blank = {"visit": "", "label": "", "sex": "", "site": "", "time": np.nan, "age": np.nan}
    rows = pd.DataFrame({"subject": [str(name) for name in subject]})
    rows = rows.assign(**{**blank, "file": "/home/me/ours.csv", "row": rows.index + 2, **columns})
    images = None
    if scans is not None:
        rows["record"] = rows.index

        def read(chosen):
            return np.stack([scans[n] for n in chosen["record"]])[..., None]

        images = Images((*scans[0].shape, 1), np.eye(4), ("T1",), read)
    return Cohort(rows, pd.DataFrame(measures, index=rows.index), classes, images)


@pytest.fixture(scope="session")
def make_cohort():
    return cohort_of
