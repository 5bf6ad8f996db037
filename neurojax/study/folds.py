"""Every method on every fold, and then on everyone."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.evaluation.novelty import fit_novelty
from neurojax.io.models import load_model, save_model
from neurojax.records import Model, Run, Section
from neurojax.study import team
from neurojax.study.codes import encoder_for, with_codes
from neurojax.study.fitting import cross_fit, held_out_predictions, inner_held_out
from neurojax.study.harmonise import fit_harmonise, harmonised
from neurojax.study.plugins import listed, load_method, short_name
from neurojax.study.progress import BASELINE_COST, Tracker, tracking
from neurojax.study.search import candidates, searched_fit
from neurojax.training.hosts import local_mesh, whole_mesh

SCRATCH = "unfinished"  # members, baselines and checkpoints, kept until the study ends


@dataclass(frozen=True)
class Fold:
    title: str
    folder: Path  # within the workdir
    number: int  # with the seed, it gives the fold's key
    train: Cohort
    held_out: Cohort | None
    columns: dict[str, int]  # that mark its predictions
    explained: bool = False


@dataclass
class Results:
    predictions: dict[str, list[pd.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    embeddings: list[pd.DataFrame] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    details: list[pd.DataFrame] = field(default_factory=list)  # from the method's `examine`
    searches: list[pd.DataFrame] = field(default_factory=list)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {name: pd.concat(each, ignore_index=True) for name, each in self.predictions.items()}


def fit_folds(
    cohort: Cohort,
    external: Cohort | None,
    splits: list[np.ndarray],
    config: ConfigDict,
    inputs: Model,
    workdir: Path,
    scores_only: bool = False,
) -> tuple[Results, Results]:
    """Held-out results, and those for the external cohort. `inputs` is saved in each model."""
    needs_final = external is not None or not scores_only
    names = [config.method, *listed(config.baselines)]
    count = sum(split.max() + 1 for split in splits)
    baselines = BASELINE_COST * (len(names) - 1) * (count + (external is not None))
    held_out, outside = Results(), Results()
    with tracking(workdir, count + needs_final + baselines) as tracker:
        for repeat, split in enumerate(splits):
            for k in range(split.max() + 1):
                fold = _fold(cohort, split, k, repeat, len(splits))
                fold = replace(fold, explained=fold.number == 1 and not scores_only)
                team.announce_fold(fold.folder, split != k)
                _fit_fold(fold, names, config, inputs, workdir, tracker, held_out)
        final = Fold("Final model", Path(), 0, cohort, external, {})
        names = names if external is not None else names[:1]
        if needs_final:
            team.announce_fold(final.folder, np.ones(len(cohort), bool))
            _fit_fold(final, names, config, inputs, workdir, tracker, outside)
    return held_out, outside


def _fold(cohort: Cohort, split: np.ndarray, k: int, repeat: int, repeats: int) -> Fold:
    folder = Path(f"repeats/{repeat}" if repeat else "") / f"folds/{k}"
    title = f"Repeat {repeat + 1}, fold" if repeats > 1 else "Fold"
    return Fold(
        f"{title} {k + 1} of {split.max() + 1}",
        folder,
        1 + k + repeat * (split.max() + 1),
        cohort.take(split != k),
        cohort.take(split == k),
        {"fold": k} | ({"repeat": repeat} if repeats > 1 else {}),
    )


def _fit_fold(
    fold: Fold,
    names: list[str],
    config: ConfigDict,
    inputs: Model,
    workdir: Path,
    tracker: Tracker,
    results: Results,
) -> None:
    steps = fit_harmonise(fold.train, config.harmonise)
    train = harmonised(steps, fold.train)
    held_out = None if fold.held_out is None else harmonised(steps, fold.held_out)
    encoder = encoder_for(config, fold.folder)
    train = with_codes(encoder, train)
    held_out = None if held_out is None else with_codes(encoder, held_out)
    key = jax.random.fold_in(jax.random.key(config.seed), fold.number)
    run = Run(key, local_mesh())
    inner = inner_held_out(train, config, run)
    for place, name in enumerate(names):
        scratch = workdir / SCRATCH / fold.folder / short_name(name)
        folder = scratch / "model" if place else workdir / fold.folder / "model"
        cost = BASELINE_COST if place else 1
        fit = cross_fit if place else searched_fit
        members = len(inner) * (1 if place else len(candidates(config)))
        with tracker.fitting(fold.title, short_name(name), cost, members) as log:
            if not folder.exists():
                mesh = run.mesh if place else whole_mesh()  # baselines are too small to share
                model = fit(name, train, inner, config, Run(key, mesh, scratch, log))
                if not place:
                    model |= {"inputs": inputs, "harmonise": steps, "novelty": _novelty(train)}
                    model["encoder"] = encoder
                save_model(folder, model)
        model = load_model(folder)  # as `predict` will, and as a resumed study would
        if "search" in model:
            results.searches.append(pd.DataFrame({"model": fold.title, **model["search"]}))
        if held_out is None:
            continue
        table, codes = held_out_predictions(model, held_out)
        results.predictions[short_name(name)].append(_marked(table, fold))
        if codes.size and not place:
            results.embeddings.append(_marked(codes, fold))
        if fold.number and not place and hasattr(method := load_method(name), "examine"):
            results.details.append(_marked(method.examine(model, held_out), fold))
        if fold.explained and not place and hasattr(method := load_method(name), "explain"):
            own = train.take(~inner[0])
            results.sections += method.explain(model["members"][0], own, held_out, run)


def _novelty(train: Cohort) -> Model | None:
    return fit_novelty(train) if train.images or train.measures.nunique().max() > 1 else None


def _marked(table: pd.DataFrame, fold: Fold) -> pd.DataFrame:
    for place, (name, value) in enumerate(fold.columns.items()):
        table.insert(2 + place, name, value)
    return table
