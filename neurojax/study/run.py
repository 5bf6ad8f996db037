"""A study from end to end: read, check, split, fit, predict, evaluate, save."""

import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.labels import label_problems
from neurojax.cohort.modalities import scan_grids
from neurojax.cohort.splits import assign_folds
from neurojax.errors import InputError, raise_errors
from neurojax.evaluation.duplicates import link_duplicates, without_shared_people
from neurojax.evaluation.leaks import shuffle_labels
from neurojax.io.sections import save_sections
from neurojax.io.tables import write_table
from neurojax.records import Model
from neurojax.study import narrative, team
from neurojax.study.checks import check_config, check_inputs
from neurojax.study.codes import checked_for_codes, encoders_fingerprint, shared_folds
from neurojax.study.conclusion import conclude
from neurojax.study.folds import SCRATCH, fit_folds
from neurojax.study.following import follow
from neurojax.study.headlines import HEADLINES
from neurojax.study.inputs import (
    fingerprint,
    read_cohorts,
    scan_recipe,
    with_images,
)
from neurojax.study.options import reading_options
from neurojax.study.plugins import listed, load_method
from neurojax.study.workdir import claimed, default_workdir, describe_study
from neurojax.training.hosts import sharing_failure
from neurojax.training.process import tune_process


@sharing_failure()
def run_study(
    config: ConfigDict, workdir: str | Path | None = None, *, scores_only: bool = False
) -> Path:
    """Run or resume the study that a config describes, and return its workdir.

    With `scores_only` it stops at the predictions and metrics, and a later run adds the rest.
    After `training.hosts.join`, every process calls this.
    """
    tune_process(large_steps=config.data.channels != "none")
    task = check_config(config)
    cohort, external = read_cohorts(config, task)
    read = {"cohort": cohort} | ({} if external is None else {"external cohort": external})
    prints = {name: fingerprint(each) for name, each in read.items()}
    study = describe_study(config, prints | encoders_fingerprint(config))
    workdir = Path(workdir or default_workdir(study))
    team.require_one_study(study)
    if jax.process_index():
        follow(config, lambda: _ready(cohort, external, config, None)[0])
        return workdir
    print(f"Workdir: {workdir}", flush=True)
    if not config.data.table:
        print("No data.table was given, so the cohort is simulated.", flush=True)
    if getattr(task, "NEEDS_LABELS", True):
        raise_errors(label_problems(cohort))
    check_inputs(cohort, config)
    _splits(cohort, config)  # a split that cannot work fails before any scan is read
    with claimed(workdir, study):
        if (workdir / (HEADLINES if scores_only else "report.html")).exists():
            print("This study has finished already.")
        else:
            print(_conduct(cohort, external, config, study, workdir, scores_only))
        shutil.rmtree(workdir / SCRATCH, ignore_errors=True)
    team.dismiss()
    if not scores_only:
        print(f"Report: {workdir / 'report.html'}")
    return workdir


def _splits(cohort: Cohort, config: ConfigDict) -> list[np.ndarray]:
    if config.get("codes"):
        return [shared_folds(cohort, config)]
    split = config.split
    seeds = [config.seed + 1_000_003 * repeat for repeat in range(split.repeats)]
    return [
        assign_folds(cohort, folds=split.folds, by=split.by, file=split.file, seed=seed)
        for seed in seeds
    ]


def _conduct(
    cohort: Cohort,
    external: Cohort | None,
    config: ConfigDict,
    study: dict[str, Any],
    workdir: Path,
    scores_only: bool,
) -> str:
    """Everything after the workdir is claimed. The report comes last; returns its verdict."""
    cohort, external, recipe = _ready(cohort, external, config, workdir)
    config = _with_each_baseline(config, cohort)
    splits = _splits(cohort, config)
    _write_splits(workdir, cohort, splits)

    inputs = _inputs(cohort, recipe, config)
    held_out, outside = fit_folds(cohort, external, splits, config, inputs, workdir, scores_only)
    sections = conclude(cohort, held_out, external, outside, config, workdir, scores_only)
    if scores_only:
        return sections[0].text
    from neurojax.report import write_report

    sections += [
        narrative.methods_section(config, cohort, recipe, splits[0].max() + 1),
        narrative.provenance_section(study),
    ]
    sections.sort(key=lambda section: section.name.endswith("problems"))  # long lists go last
    shown = [each for each in sections if config.report.ids or not each.options.get("private")]
    save_sections(workdir / "sections", shown)
    write_report(workdir)
    return sections[0].text


def _ready(
    cohort: Cohort, external: Cohort | None, config: ConfigDict, workdir: Path | None
) -> tuple[Cohort, Cohort | None, Model | None]:
    """The cohorts as the folds take them, and how their scans were read."""
    recipe = scan_recipe(cohort, config)
    cohort = with_images(cohort, recipe, qc=workdir and workdir / "qc.html")
    cohort = link_duplicates(_method_prepared(cohort, config))
    cohort, external = checked_for_codes(cohort, external, config)
    if external is not None:
        external = with_images(
            external, recipe, like=cohort, qc=workdir and workdir / "external_qc.html"
        )
        external = _method_prepared(external, config)
        external = without_shared_people(cohort, external)
        if not len(external):
            raise InputError(
                f"{config.data.external}: Nobody is left once people who are also in the training "
                "cohort are taken out. If ids are equal by coincidence, prefix those of one cohort."
            )
    if config.evidence.shuffle_labels:
        cohort = shuffle_labels(cohort, config.seed)
    return cohort, external, recipe


def _method_prepared(cohort: Cohort, config: ConfigDict) -> Cohort:
    method = load_method(config.method)
    return method.prepare(cohort, config) if hasattr(method, "prepare") else cohort


def _with_each_baseline(config: ConfigDict, cohort: Cohort) -> ConfigDict:
    """A baseline that has `arguments` stands for one baseline for each of them."""
    names = []
    for name in listed(config.baselines):
        arguments = getattr(load_method(name), "arguments", None)
        names += [f"{name}:{each}" for each in arguments(cohort)] if arguments else [name]
    return ConfigDict(config.to_dict() | {"baselines": ",".join(dict.fromkeys(names))}).lock()


def _inputs(cohort: Cohort, recipe: Model | None, config: ConfigDict) -> Model:
    """What `predict` must know to read new people as the study read these."""
    options = reading_options(config)
    images = cohort.images
    grid = {"shape": images.shape[:3], "affine": images.affine} if images else {}
    grid |= {"grids": scan_grids(cohort)} if cohort.blocks else {}
    kept = {"preset", "columns", "merge", "modalities"}
    aligned = config.data.aligned or not config.data.table
    settings = {key: value for key, value in config.to_dict().items() if key != "data"}
    return {
        "table": {name: value for name, value in options.items() if name in kept},
        "features": list(cohort.measures),
        "scans": recipe and recipe | grid,
        "sites": sorted(set(cohort.rows["site"]) - {""}),
        "simulated": not config.data.table,
        "config": settings | {"aligned": aligned},
    }


def _write_splits(workdir: Path, cohort: Cohort, splits: list[np.ndarray]) -> None:
    tables = [
        cohort.rows[["subject"]].assign(fold=split, repeat=repeat).drop_duplicates()
        for repeat, split in enumerate(splits)
    ]
    table = pd.concat(tables, ignore_index=True)
    write_table(workdir / "splits.csv", table if len(splits) > 1 else table.drop(columns="repeat"))
