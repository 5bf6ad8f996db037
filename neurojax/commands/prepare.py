"""`prepare`: register a study's scans and build its shards ahead of it, here or on Beam."""

import sys

from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.io.beam import on_beam
from neurojax.io.files import cache_folder, digest
from neurojax.io.parallel import on_all_cores
from neurojax.study.checks import check_config
from neurojax.study.inputs import read_cohorts, scan_recipe, with_images


def prepare(config: ConfigDict, beam: str | None = None) -> int:
    """`beam` holds Beam's options, and may be empty. Without it the work is done on threads."""
    spread = on_all_cores if beam is None else on_beam(beam)
    cohort, external = read_cohorts(config, check_config(config))
    if (recipe := scan_recipe(cohort, config)) is None:
        raise InputError(
            "This study reads no scans, so there is nothing to prepare. If it should, name their "
            "column with --config.data.columns.image, or their folder with --config.data.images."
        )
    if not config.data.table:
        print("No data.table was given, so the cohort is simulated.", flush=True)
    pages = cache_folder() / "qc" / digest(config.data.to_dict())[:12]
    ready = with_images(cohort, recipe, qc=pages / "qc.html", spread=spread)
    _tell("Cohort", cohort, ready)
    if external is not None:
        qc = pages / "external_qc.html"
        _tell("External cohort", external, with_images(external, recipe, ready, qc, spread))
    print(f"A study of these scans will find them in {cache_folder()}")
    return 0


def _tell(name: str, before: Cohort, after: Cohort) -> None:
    """Every row that is lost, on reading the table or its scan, and the scans' advice."""
    for place, problem in enumerate(after.problems):
        if problem.severity == "excluded" or (problem.remedy and place >= len(before.problems)):
            print(problem, file=sys.stderr)
    print(f"{name}: {len(after):,} of {before.flow[0].rows:,} rows are ready.", flush=True)
