"""The inputs that the vote and its check share, in blocks by group of regions and by kind."""

import fnmatch

import numpy as np
import pandas as pd
from jaxtyping import Float
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.defaults import listed
from neurojax.features.regions import parse_regions, structures_of
from neurojax.methods.parts import regional
from neurojax.methods.parts.tuning import Examples
from neurojax.records import Model, Run
from neurojax.training.loop import seed_of


def fit_fusion(train: Cohort, config: ConfigDict, run: Run) -> tuple[Model, Examples]:
    """The fused inputs. Each block, one group's measures of one kind, has a total variance of 1,
    so that hundreds of texture bins do not drown a few volumes."""
    inputs = regional.fit_inputs(train, config, run, bmi=True)
    table = regional.standardised(inputs, regional.measures(inputs, train))
    groups = {name: _group_of(name, config) for name in table.columns.unique("structure")}
    keys = [(groups[structure], kind) for structure, _, kind, _ in table.columns]
    block, blocks = pd.factorize(pd.MultiIndex.from_tuples(keys))
    model = {"inputs": inputs, "block": block, "blocks": blocks.tolist()}
    values = table.to_numpy() / np.sqrt(np.bincount(block)[block])
    return model, Examples.of(values, train, config.regions.parts, seed_of(run.key))


def _group_of(name: str, config: ConfigDict) -> str:
    for group, regions in config.groups.items():
        if regions and name in structures_of(parse_regions(regions)):
            return group
    for group, globs in config.group_columns.items():
        if any(fnmatch.fnmatchcase(name.lower(), glob.lower()) for glob in listed(globs)):
            return group
    return "obesity" if name == "BMI" else "other"


def fused(model: Model, table: pd.DataFrame) -> Float[np.ndarray, "rows inputs"]:
    sizes = np.bincount(model["block"])[model["block"]]
    return regional.standardised(model["inputs"], table).to_numpy() / np.sqrt(sizes)
