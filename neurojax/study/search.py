"""Choosing hyper-parameters inside each fold, from its training people alone."""

from dataclasses import replace
from types import ModuleType

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.records import Model, Run, Section
from neurojax.study.configs import changed, grid
from neurojax.study.fitting import cross_fit
from neurojax.study.plugins import task_of

# These are read before a fold is fitted, so one fold cannot choose them.
SETTLED = (
    "seed", "method", "baselines", "search", "codes", "data", "simulate", "split", "harmonise",
    "evidence", "report", "slices", "regional", "regions", "model.frames", "model.wide",
    "model.max_voxels",
)  # fmt: skip


def candidates(config: ConfigDict) -> dict[str, ConfigDict]:
    """The config with each combination that `search` lists, or just itself."""
    return {name: changed(config, changes) for name, changes in grid(config.search).items()}


def check_search(config: ConfigDict, method: ModuleType) -> None:
    for key in next(iter(grid(config.search).values())):
        if key in SETTLED or key.partition(".")[0] in SETTLED:
            raise InputError(
                f"search names {key}, which is settled before the folds are fitted. "
                "Compare its values with `sweep --vary`."
            )
        if not getattr(task_of(method), "NEEDS_LABELS", True):
            raise InputError("search chooses by the log loss of labels, and this task has none.")


def searched_fit(
    name: str, train: Cohort, inner: list[np.ndarray], config: ConfigDict, run: Run
) -> Model:
    """The candidate whose members best predict the training people that they left out."""
    if not config.search:
        return cross_fit(name, train, inner, config, run)
    best: Model = {}
    losses = {}
    for place, (title, candidate) in enumerate(candidates(config).items()):
        own = replace(run, checkpoints=run.checkpoints and run.checkpoints / f"candidate_{place}")
        model = cross_fit(name, train, inner, candidate, own)
        losses[title] = model["inner_loss"]
        best = model if not best or model["inner_loss"] < best["inner_loss"] else best
    chosen = min(losses, key=losses.__getitem__)
    table = {"settings": list(losses), "inner_log_loss": list(losses.values())}
    return best | {"search": table | {"chosen": [title == chosen for title in losses]}}


def search_sections(searches: list[pd.DataFrame]) -> list[Section]:
    if not searches:
        return []
    table = pd.concat(searches, ignore_index=True).query("chosen").drop(columns="chosen")
    text = (
        f"Each model chose among {len(searches[0])} settings, by the log loss on its own training "
        "people, each predicted by a member that left them out. No held-out person had a say. "
        "These choices replace the config's values, and search.csv has every candidate's loss."
    )
    table.columns = ["Model", "Chosen settings", "Inner log loss"]
    return [Section("search", "Hyper-parameter search", text, "table", table)]
