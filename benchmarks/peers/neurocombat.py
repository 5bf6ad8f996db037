"""ComBat in its authors' neuroCombat, given the layout that it asks for."""

import numpy as np
import pandas as pd
from neuroCombat import neuroCombat


def combat(prior):
    values, people = np.load("inputs/by_feature.npy"), pd.read_csv("inputs/people.csv")

    def work():
        result = neuroCombat(values, people, "site", "sex", "age", True, prior == "parametric")
        return {"first": result["data"][:, :50].T}

    return work
