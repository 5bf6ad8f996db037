"""A study from end to end: read, check, split, fit, predict, evaluate, save."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.labels import label_problems
from neurojax.cohort.splits import assign_folds
from neurojax.errors import InputError, raise_errors
from neurojax.evaluation.describe import describe_cohort
from neurojax.evaluation.duplicates import link_duplicates, without_shared_people
from neurojax.evaluation.leaks import find_leaks, shuffle_labels
from neurojax.evaluation.probes import latent_sections
from neurojax.io.files import write_json
from neurojax.io.sections import save_sections
from neurojax.io.tables import write_table
from neurojax.records import Evidence, Model, Section
from neurojax.study import narrative
from neurojax.study.fitting import targets_of
from neurojax.study.folds import SCRATCH, Results, fit_folds
from neurojax.study.harmonise import check_harmonise
from neurojax.study.inputs import (
    fingerprint,
    read_cohorts,
    reading_options,
    scan_recipe,
    with_images,
)
from neurojax.study.plugins import listed, load_method, short_name, task_of
from neurojax.study.workdir import claimed, default_workdir, describe_study
from neurojax.tasks.classify import check_targets
from neurojax.training.loop import Settings
from neurojax.training.process import tune_process


def run_study(config: ConfigDict, workdir: str | Path | None = None) -> Path:
    """Run or resume the study that a config describes, and return its workdir."""
    tune_process()
    task = _check_config(config)
    cohort, external = read_cohorts(config, task)
    read = {"cohort": cohort} | ({} if external is None else {"external cohort": external})
    study = describe_study(config, {name: fingerprint(each) for name, each in read.items()})
    workdir = Path(workdir or default_workdir(study))
    print(f"Workdir: {workdir}", flush=True)
    if not config.data.table:
        print("No data.table was given, so the cohort is simulated.", flush=True)
    if getattr(task, "NEEDS_LABELS", True):
        raise_errors(label_problems(cohort))
    _splits(cohort, config)  # a split that cannot work fails before any scan is read
    with claimed(workdir, study):
        if (workdir / "report.html").exists():
            print("This study has finished already.")
        else:
            print(_conduct(cohort, external, config, task, study, workdir))
        shutil.rmtree(workdir / SCRATCH, ignore_errors=True)
    print(f"Report: {workdir / 'report.html'}")
    return workdir


def _check_config(config: ConfigDict) -> ModuleType:
    """Refuse bad settings before any work, and return the task."""
    names = [config.method, *listed(config.baselines)]
    methods = [load_method(name) for name in names]
    if len({method.TASK for method in methods}) > 1 or len(set(map(short_name, names))) < len(
        names
    ):
        raise InputError("baselines must name other methods, each once, for the method's own task.")
    for key in ("split.inner", "split.repeats"):
        if config[key] < 1:
            raise InputError(f"{key} is {config[key]}. Give 1 or more.")
    if config.split.repeats > 1 and (config.split.file or config.split.by):
        raise InputError("split.repeats would repeat the same folds. Use it with random folds.")
    check_targets(targets_of(config))
    Settings(**config.train)
    if hasattr(methods[0], "check"):
        methods[0].check(config)
    return task_of(methods[0])


def _splits(cohort: Cohort, config: ConfigDict) -> list[np.ndarray]:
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
    task: ModuleType,
    study: dict[str, Any],
    workdir: Path,
) -> str:
    """Everything after the workdir is claimed. The report comes last; returns its verdict."""
    from neurojax.report import write_report

    recipe = scan_recipe(cohort, config)
    cohort = with_images(cohort, recipe, qc=workdir / "qc.html")
    cohort = link_duplicates(_method_prepared(cohort, config))
    if external is not None:
        external = with_images(external, recipe, like=cohort, qc=workdir / "external_qc.html")
        external = _method_prepared(external, config)
        external = without_shared_people(cohort, external)
        if not len(external):
            raise InputError(
                f"{config.data.external}: Nobody is left once people who are also in the training "
                "cohort are taken out. If ids are equal by coincidence, prefix those of one cohort."
            )
    if config.evidence.shuffle_labels:
        cohort = shuffle_labels(cohort, config.seed)
    check_harmonise(cohort, config.harmonise)
    leaks, leak_sections = find_leaks(cohort, forecast=hasattr(task, "ask"))
    splits = _splits(cohort, config)
    _write_splits(workdir, cohort, splits)

    inputs = _inputs(cohort, recipe, config)
    held_out, outside = fit_folds(cohort, external, splits, config, inputs, workdir)
    evidence = _evaluate(held_out, cohort, config, task, workdir, "")
    verdict = [
        narrative.SIMULATED * (not config.data.table),
        narrative.SHUFFLED * config.evidence.shuffle_labels,
        evidence.verdict,
    ]
    caveats = [f"{p.message} {p.remedy}".strip() for p in cohort.problems if p.in_verdict]
    verdict = [" ".join(filter(None, verdict)), " ".join([*caveats, *leaks])]
    sections = [*describe_cohort(cohort), *evidence.sections]
    if external is not None:
        beyond = _evaluate(outside, external, config, task, workdir, "external_")
        verdict.append(f"External cohort. {beyond.verdict}")
        sections += [*describe_cohort(external, external=True), *map(_external, beyond.sections)]
    if held_out.embeddings:
        embeddings = pd.concat(held_out.embeddings, ignore_index=True)
        write_table(workdir / "embeddings.csv", embeddings)
        once = embeddings.query("repeat == 0") if "repeat" in embeddings else embeddings
        sections += latent_sections(once, cohort)
    if hasattr(method := load_method(config.method), "conclude"):
        details = [pd.concat(held_out.details, ignore_index=True)] if held_out.details else []
        sentences, more = method.conclude(held_out.tables(), cohort, config, workdir, *details)
        verdict.append(" ".join(sentences))
        sections += more
    sections = [
        Section("verdict", "Verdict", "\n\n".join(filter(None, verdict))),
        *sections,
        *held_out.sections,
        *leak_sections,
        narrative.methods_section(config, cohort, recipe, splits[0].max() + 1),
        narrative.provenance_section(study),
    ]
    shown = [each for each in sections if config.report.ids or not each.options.get("private")]
    save_sections(workdir / "sections", shown)
    write_report(workdir)
    return sections[0].text


def _method_prepared(cohort: Cohort, config: ConfigDict) -> Cohort:
    method = load_method(config.method)
    return method.prepare(cohort, config) if hasattr(method, "prepare") else cohort


def _inputs(cohort: Cohort, recipe: Model | None, config: ConfigDict) -> Model:
    """What `predict` must know to read new people as the study read these."""
    options = reading_options(config)
    images = cohort.images
    grid = {"shape": images.shape[:3], "affine": images.affine} if images else {}
    return {
        "table": {name: options[name] for name in ("preset", "columns", "merge")},
        "features": list(cohort.measures),
        "scans": recipe and recipe | grid,
        "sites": sorted(set(cohort.rows["site"]) - {""}),
        "simulated": not config.data.table,
        "config": {key: value for key, value in config.to_dict().items() if key != "data"},
    }


def _write_splits(workdir: Path, cohort: Cohort, splits: list[np.ndarray]) -> None:
    tables = [
        cohort.rows[["subject"]].assign(fold=split, repeat=repeat).drop_duplicates()
        for repeat, split in enumerate(splits)
    ]
    table = pd.concat(tables, ignore_index=True)
    write_table(workdir / "splits.csv", table if len(splits) > 1 else table.drop(columns="repeat"))


def _evaluate(
    results: Results,
    cohort: Cohort,
    config: ConfigDict,
    task: ModuleType,
    workdir: Path,
    prefix: str,
) -> Evidence:
    """Save the predictions, and then score them."""
    tables = results.tables()
    for place, (name, table) in enumerate(tables.items()):
        file = f"baselines/{prefix}{name}.csv" if place else f"{prefix}predictions.csv"
        write_table(workdir / file, table.drop(columns="details", errors="ignore"))
    evidence = task.evaluate(tables, cohort, targets_of(config), config.seed)
    write_json(workdir / f"{prefix}metrics.json", evidence.metrics)
    return evidence


def _external(section: Section) -> Section:
    return replace(
        section, name=f"external_{section.name}", title=f"{section.title}: external cohort"
    )
