"""From a study's predictions to its saved tables, its metrics and the sections of its report."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.evaluation.describe import cohort_flow, describe_cohort
from neurojax.evaluation.leaks import find_leaks
from neurojax.evaluation.probes import latent_sections
from neurojax.io.files import write_json
from neurojax.io.tables import write_table
from neurojax.records import Evidence, Section
from neurojax.study import narrative
from neurojax.study.fitting import targets_of
from neurojax.study.folds import Results
from neurojax.study.headlines import save_headlines
from neurojax.study.plugins import load_method, short_name, task_of
from neurojax.study.search import search_sections

RESAMPLING_SEED = 0  # the same in every study, so that two on the same people can be paired


def conclude(
    cohort: Cohort,
    held_out: Results,
    external: Cohort | None,
    outside: Results,
    config: ConfigDict,
    workdir: Path,
    scores_only: bool = False,
) -> list[Section]:
    """Save and score the predictions. The sections begin with the verdict."""
    method = load_method(config.method)
    evidence, beyond, latent = _score(cohort, held_out, external, outside, config, workdir)
    leaks, leak_sections = find_leaks(cohort, forecast=hasattr(task_of(method), "ask"))
    caveats = [*_caveats(cohort), *leaks]
    notices = [
        narrative.SIMULATED * (not config.data.table),
        narrative.SHUFFLED * config.evidence.shuffle_labels,
    ]
    save_headlines(workdir, evidence, beyond, latent, [*filter(None, notices), *caveats])
    verdict = [" ".join(filter(None, [*notices, evidence.verdict])), " ".join(caveats)]
    sections = [*describe_cohort(cohort), *leak_sections, *evidence.sections]
    if external is not None and beyond is not None:
        verdict.append(" ".join(["External cohort.", beyond.verdict, *_caveats(external)]))
        sections += [*describe_cohort(external, external=True), *map(_external, beyond.sections)]
    sections += [*latent, *search_sections(held_out.searches + outside.searches)]
    if hasattr(method, "conclude") and not scores_only:
        details = [pd.concat(held_out.details, ignore_index=True)] if held_out.details else []
        sentences, more = method.conclude(held_out.tables(), cohort, config, workdir, *details)
        verdict.append(" ".join(sentences))
        sections += more
    title = {"page_title": f"Study report: {short_name(config.method)}"}
    text = "\n\n".join(filter(None, verdict))
    return [Section("verdict", "Verdict", text, options=title), *sections, *held_out.sections]


def _score(
    cohort: Cohort,
    held_out: Results,
    external: Cohort | None,
    outside: Results,
    config: ConfigDict,
    workdir: Path,
) -> tuple[Evidence, Evidence | None, list[Section]]:
    """The evidence within the cohort and beyond it, and sections on the codes. All is saved."""
    evidence = _evaluate(held_out, cohort, config, workdir, "")
    beyond = external and _evaluate(outside, external, config, workdir, "external_")
    latent = []
    if held_out.embeddings:
        embeddings = pd.concat(held_out.embeddings, ignore_index=True)
        write_table(workdir / "embeddings.csv", embeddings)
        once = embeddings.query("repeat == 0") if "repeat" in embeddings else embeddings
        latent = latent_sections(once, cohort)
    if held_out.searches:
        write_table(workdir / "search.csv", pd.concat(held_out.searches + outside.searches))
    return evidence, beyond or None, latent


def _caveats(cohort: Cohort) -> list[str]:
    """Who was left out, and the problems that bear on every result."""
    said = [f"{p.message} {p.remedy}".strip() for p in cohort.problems if p.in_verdict]
    flow = cohort_flow(cohort).table
    assert flow is not None
    lost = flow.assign(lost=-flow["rows"].diff()).query("lost > 0")
    if len(lost):
        reasons = "; ".join(f"{row.step}: {row.lost:,.0f}" for row in lost.itertuples())
        total = f"{lost['lost'].sum():,.0f} of {flow['rows'].iloc[0]:,}"
        said.append(f"{total} rows were left out ({reasons}).")
    return said


def _evaluate(
    results: Results, cohort: Cohort, config: ConfigDict, workdir: Path, prefix: str
) -> Evidence:
    tables = results.tables()
    for place, (name, table) in enumerate(tables.items()):
        file = f"baselines/{prefix}{name}.csv" if place else f"{prefix}predictions.csv"
        write_table(workdir / file, table.drop(columns="details", errors="ignore"))
    task = task_of(load_method(config.method))
    evidence = task.evaluate(tables, cohort, targets_of(config), RESAMPLING_SEED)
    write_json(workdir / f"{prefix}metrics.json", evidence.metrics)
    return evidence


def _external(section: Section) -> Section:
    title = f"{section.title}: external cohort"
    return replace(section, name=f"external_{section.name}", title=title)
