"""The plain way, with libraries that neurojax itself depends on. The readers check nothing."""

from pathlib import Path

import numpy as np


def read_table():
    import pandas as pd

    return lambda: pd.read_csv("inputs/cohort.csv", engine="pyarrow")


def read_scans():
    import nibabel as nib

    files = sorted(Path("inputs").glob("*.nii.gz"))
    return lambda: {"last": [nib.load(file).get_fdata(dtype="f4")[9, 9] for file in files]}


def interval():
    """SciPy's bootstrap of an AUC, vectorised over the resamples."""
    from scipy.stats import bootstrap, rankdata

    def auc(ill, scores, axis):
        count = ill.sum(axis)
        ranks = (rankdata(scores, axis=axis) * ill).sum(axis)
        return (ranks - count * (count + 1) / 2) / (count * (ill.shape[axis] - count))

    with np.load("inputs/scores.npz") as arrays:
        pair = arrays["ill"], arrays["scores"]
    options = {"n_resamples": 2000, "paired": True, "method": "percentile", "batch": 100}
    return lambda: {"ends": bootstrap(pair, auc, **options).confidence_interval}
