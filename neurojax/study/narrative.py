"""The parts of a report that are written from the config: its methods and its provenance."""

from types import ModuleType
from typing import Any

import jax
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.records import Model, Section
from neurojax.study.plugins import listed, load_method, short_name

PARAGRAPH = "\n\n"
SIMULATED = (
    "These results are simulated: no table was given, and they say nothing about real people."
)
SHUFFLED = (
    "This is a control: labels were shuffled between people, so a result above chance would show "
    "a leak."
)


def methods_section(
    config: ConfigDict, cohort: Cohort, recipe: Model | None, folds: int
) -> Section:
    people = cohort.rows["subject"].nunique()
    labelled = cohort.rows.loc[cohort.labels >= 0, "subject"].nunique()
    labels = ""
    if cohort.classes:
        labels = f", of whom {labelled:,} had a label ({', '.join(cohort.classes)}; "
        labels += f"{cohort.classes[0]} was taken as the control)"
    baselines = [_summary(load_method(name), name) for name in listed(config.baselines)]
    method = load_method(config.method)
    sentences: list[Any] = [
        f"We analysed {len(cohort):,} rows from {people:,} {'simulated ' * (not config.data.table)}"
        f"people{labels}.",
        config.data.where and f"Rows were kept where {config.data.where}.",
        _inputs(cohort, recipe),
        PARAGRAPH,
        f"The method was {_summary(method, config.method)}.",
        hasattr(method, "describe") and method.describe(config),
        PARAGRAPH,
        _splits(config, folds, "label and site" if cohort.classes else "site"),
        "Everything that is estimated, from scaling to thresholds, was fitted to training people.",
        config.harmonise.histogram and "Intensities were matched to their median histogram.",
        config.harmonise.combat
        and f"Sites were harmonised by ComBat ({config.harmonise.combat.replace('_', ' ')}), "
        "estimated with age and sex as covariates; new and tiny sites were left unchanged.",
        _calibration(config),
        baselines
        and f"The baselines took the same path on the same folds: {'; '.join(baselines)}.",
        f"Intervals are 95%, from {config.evidence.resamples:,} bootstrap resamples of people.",
    ]
    text = " ".join(filter(None, sentences)).replace(f" {PARAGRAPH} ", PARAGRAPH)
    return Section("methods", "Methods", text)


def _summary(method: ModuleType, name: str) -> str:
    """A method's name, with the first sentence of its docstring."""
    first = (method.__doc__ or "").split(".")[0].replace("\n", " ").removeprefix("Baseline: ")
    return f"{short_name(name)} ({first})" if first else short_name(name)


def _inputs(cohort: Cohort, recipe: Model | None) -> str:
    parts = [f"{cohort.measures.shape[1]:,} measures"] if cohort.measures.size else []
    if recipe and cohort.images:
        space = "registered to ICBM152" if recipe["register"] else "taken as already aligned"
        shape = " × ".join(map(str, cohort.images.shape[:3]))
        parts.append(f"scans ({', '.join(recipe['channels'])}; {shape} voxels), {space}")
    return f"The inputs were {' and '.join(parts)}." if parts else ""


def _splits(config: ConfigDict, folds: int, strata: str) -> str:
    if config.split.file:
        design = f"into the user's own {folds} folds"
    elif config.split.by:
        design = f"by site into {folds} folds, each of whole sites"
    elif folds == 1:
        design = "once, 70/15/15, into training, calibration and test sets"
    else:
        design = f"into {folds} folds, stratified by {strata}"
    repeats = f", {config.split.repeats} times over" * (config.split.repeats > 1)
    return f"People, never scans, were split {design}{repeats} (seed {config.seed})."


def _calibration(config: ConfigDict) -> str:
    if config.split.inner == 1 or (config.split.folds == 1 and not config.split.file):
        return "Calibration and decision rules came from training people whom the model never saw."
    return (
        f"Each fold's model is the mean of up to {config.split.inner} members, each without "
        "one part of the training people; predictions for those parts fitted the calibration and "
        "the decision rules."
    )


def provenance_section(study: dict[str, Any]) -> Section:
    devices = jax.devices()
    facts = study["versions"] | {"devices": f"{len(devices)} × {devices[0].device_kind}"}
    facts |= {f"fingerprint of the {name}": value[:16] for name, value in study["inputs"].items()}
    table = pd.DataFrame(facts.items(), columns=["Item", "Value"])
    text = "The workdir's config.json holds every setting."
    return Section("provenance", "Provenance", text, "table", table)
