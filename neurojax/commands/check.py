"""The `check` command: read a cohort, list every problem, and train nothing."""

import math
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.columns import SCANS
from neurojax.cohort.labels import label_problems
from neurojax.cohort.modalities import with_rows_kept
from neurojax.cohort.read import read_cohort
from neurojax.cohort.sheet import some
from neurojax.cohort.splits import assign_folds
from neurojax.errors import InputError, Problem
from neurojax.evaluation.describe import table_one
from neurojax.evaluation.duplicates import link_duplicates, without_shared_people
from neurojax.evaluation.leaks import find_leaks
from neurojax.io.scans import Header, probe_scan, read_scan, scan_files
from neurojax.study.checks import check_config, check_inputs
from neurojax.study.inputs import read_cohorts, with_pet_note
from neurojax.study.options import external_options, reading_options

VOXELS_READ = 2**29  # a few seconds' worth; of any further scans only the header is read
HEADINGS = {"error": "Errors", "excluded": "Left out", "note": "Notes"}


def check(config: ConfigDict) -> int:
    """Print the cohort's summary and problems. The exit status is 2 if any would stop a study."""
    task = check_config(config)
    cohort = _read(config, task)
    cohort, errors = _examine(cohort, task, config)
    if config.data.external:
        external = _read_table(config.data.external, external_options(config, cohort))
        errors += _examine(external, task, config, training=cohort)[1]
    print(f"{errors:,} {'errors' if errors > 1 else 'error'}." if errors else "No errors.")
    return 2 if errors else 0


def _read(config: ConfigDict, task: ModuleType) -> Cohort:
    if config.data.table:
        return _read_table(config.data.table, reading_options(config))
    print("No data.table was given, so the cohort is simulated.")
    return read_cohorts(config, task)[0]


def _read_table(table: str, options: dict) -> Cohort:
    try:
        return read_cohort(table, **options)
    except InputError as error:
        nobody = pd.DataFrame()
        return Cohort(nobody, nobody, (), problems=(Problem("error", str(error)),))


def _examine(
    cohort: Cohort, task: ModuleType, config: ConfigDict, training: Cohort | None = None
) -> tuple[Cohort, int]:
    """Make a study's checks, print the result, and count the errors."""
    print("COHORT" if training is None else "EXTERNAL COHORT", end="\n\n")
    scans: list[str] = []
    leaks: list[str] = []
    try:
        optional = "modalities" in config.data
        if len(cohort) and config.data.channels != "none":
            kept, scans = _without_bad_scans(cohort)
            cohort = (
                with_rows_kept(cohort, kept.problems[len(cohort.problems) :]) if optional else kept
            )
        if len(cohort) and optional:
            from neurojax.cohort.modality_files import check_files

            cohort = check_files(cohort)
        if len(cohort) and hasattr(task, "prepare"):
            cohort = task.prepare(cohort)
        if len(cohort) and training is None:
            faults = label_problems(cohort) if getattr(task, "NEEDS_LABELS", True) else []
            cohort = link_duplicates(cohort.noting(faults))
            if not faults:
                leaks = find_leaks(cohort, forecast=hasattr(task, "ask"))[0]
                split = config.split
                assign_folds(cohort, folds=split.folds, by=split.by, file=split.file)
                check_inputs(cohort, config)
                cohort = with_pet_note(cohort, config)
        elif len(cohort) and training:
            cohort = without_shared_people(training, cohort)
    except InputError as error:
        cohort = cohort.noting([Problem("error", str(error))])
    if len(cohort):
        print(*_summary(cohort, scans), sep="\n\n", end="\n\n")
    _print_list("Leaks and confounders", leaks)
    for severity, heading in reversed(HEADINGS.items()):  # errors last, where the eye lands
        chosen = [problem for problem in cohort.problems if problem.severity == severity]
        chosen.sort(key=lambda problem: (problem.file, problem.row or 0))
        _print_list(f"{heading} ({len(chosen):,})", list(map(str, chosen)))
    return cohort, sum(problem.severity == "error" for problem in cohort.problems)


def _print_list(heading: str, lines: list[str]) -> None:
    if lines:
        print(heading, *lines, sep="\n  ", end="\n\n")


def _summary(cohort: Cohort, scans: list[str]) -> Iterator[str]:
    flow = pd.DataFrame(cohort.flow).set_index("step").rename_axis(None)
    yield flow.add_suffix(" left").to_string()
    if (table := table_one(cohort).table) is not None:
        yield table.set_index("").rename_axis(None).to_string()
    names, blank = list(cohort.measures), np.isnan(cohort.measures.to_numpy())
    inputs = f"{len(names):,}, {blank.mean():.1%} blank: {some(names)}" if names else "none"
    classes = f"Classes, control first: {some(list(cohort.classes), 10) or 'none'}"
    yield "\n".join([classes, f"Numeric inputs: {inputs}", *scans])


def _without_bad_scans(cohort: Cohort) -> tuple[Cohort, list[str]]:
    """Exclude the rows whose scans cannot be read, and describe each kind of scan in a line."""
    bad, lines, rows = np.zeros(len(cohort), bool), [], cohort.rows
    for kind in filter(rows.__contains__, SCANS):
        paths = [path for path in rows[kind].unique() if path]
        found = {path: _probe(path) for path in paths}
        headers = {path: one for path, one in found.items() if isinstance(one, Header)}
        suspects = _most_suspect(headers)
        with ThreadPoolExecutor(4) as pool:
            labels = [kind == "segmentation"] * len(suspects)
            read = dict(zip(suspects, pool.map(_read_voxels, suspects, labels), strict=True))
        problems = []
        for path in paths:
            one = read.get(path, headers[path].notes if path in headers else found[path])
            if isinstance(one, InputError):
                problems.append(Problem("excluded", str(one).removeprefix(f"{path}: "), file=path))
            elif isinstance(one, tuple):
                problems += [Problem("note", note, file=path) for note in one]
        bad |= rows[kind].isin([p.file for p in problems if p.severity == "excluded"]).to_numpy()
        cohort = cohort.noting(problems)
        grids = Counter(map(_grid, headers.values())).most_common()
        shown = "; ".join(f"{count:,} of {grid}" for grid, count in grids[:3])
        lines.append(
            f"Scans in {kind!r}: {len(paths):,}, of which {len(suspects):,} were read past the "
            f"header. {shown}{f'; {len(grids) - 3:,} other grids' * (len(grids) > 3)}"
        )
    if bad.all():
        cohort = cohort.noting([Problem("error", "No row has scans that can be read.")])
    return cohort.exclude(bad, "Scan unreadable or blank"), lines


def _probe(path: str) -> Header | InputError:
    try:
        return probe_scan(path)
    except InputError as error:
        return error


def _read_voxels(path: str, labels: bool) -> tuple[str, ...] | InputError:
    try:
        return read_scan(path, labels=labels).notes
    except InputError as error:
        return error


def _most_suspect(headers: dict[str, Header]) -> list[str]:
    """The scans worth reading whole: blank and truncated files have the fewest bytes a voxel."""
    voxels = {path: math.prod(header.shape) for path, header in headers.items()}
    paths = sorted(voxels, key=lambda p: sum(f.stat().st_size for f in scan_files(p)) / voxels[p])
    return paths[: np.searchsorted(np.cumsum([voxels[p] for p in paths]), VOXELS_READ, "right")]


def _grid(header: Header) -> str:
    spacing = " x ".join(f"{mm:.2g}" for mm in np.linalg.norm(header.affine[:3, :3], axis=0))
    return f"{' x '.join(map(str, header.shape))} at {spacing} mm"
