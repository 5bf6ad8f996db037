"""From a config to cohorts that a method can read."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

import pandas as pd
from ml_collections import ConfigDict

from neurojax import __version__
from neurojax.cohort.class_folders import with_known_ids
from neurojax.cohort.cohort import Cohort
from neurojax.cohort.columns import FILES, FILES_OR_TEXT
from neurojax.cohort.images import MAX_VOXELS, scan_digest, with_shards
from neurojax.cohort.joins import known
from neurojax.cohort.modalities import naming, scan_grids, with_scan_block
from neurojax.cohort.read import read_cohort
from neurojax.cohort.views import grid_of
from neurojax.errors import InputError, Problem, raise_errors
from neurojax.imaging import PIPELINE_VERSION
from neurojax.imaging.grid import Grid
from neurojax.io.files import cache_folder, digest
from neurojax.io.parallel import Spread, on_all_cores
from neurojax.io.scans import probe_scan
from neurojax.records import Model
from neurojax.study.options import external_options, reading_options
from neurojax.study.plugins import listed


def read_cohorts(config: ConfigDict, task: ModuleType) -> tuple[Cohort, Cohort | None]:
    """The study's cohort, simulated if no table is named, and the external one."""
    options = reading_options(config)
    table, truth = (
        (config.data.table, None) if config.data.table else _simulate(config, task, options)
    )
    cohort = prepared(replace(read_cohort(str(table), **options), truth=truth), task)
    cohort = with_pet_note(cohort, config)
    if not config.data.external:
        return cohort, None
    options |= external_options(config, cohort)
    external = prepared(read_cohort(config.data.external, **options), task)
    return cohort, with_known_ids(cohort, external)


def prepared(cohort: Cohort, task: ModuleType) -> Cohort:
    raise_errors(cohort.problems)
    cohort = task.prepare(cohort) if hasattr(task, "prepare") else cohort
    raise_errors(cohort.problems)
    return cohort


def _simulate(config: ConfigDict, task: ModuleType, options: dict) -> tuple[Path, dict]:
    """The table and what was planted. Its modalities' columns fill in any blanks in `options`."""
    settings = config.simulate.to_dict()
    folder = cache_folder() / "simulated" / digest(__version__, task.__name__, settings)[:20]
    if "modalities" in settings:
        from neurojax.cohort.simulate_multimodal import COLUMNS, simulate_multimodal

        for name in set(COLUMNS) & set(listed(settings["modalities"])) & set(options["modalities"]):
            options["modalities"][name] = options["modalities"][name] or COLUMNS[name]
        return simulate_multimodal(folder, **settings), {}
    if hasattr(task, "simulate"):
        return task.simulate(folder, settings), {}
    from neurojax.cohort.simulate import load_truth, simulate_cohort

    return simulate_cohort(folder, **settings), load_truth(folder)


def fingerprint(cohort: Cohort) -> str:
    """A hash of all that was read, wherever the files lie."""
    rows = cohort.rows.drop(columns=["file", "row"])
    for column in {*FILES, *FILES_OR_TEXT} & set(rows):
        cells, suffix = rows[column].unique(), FILES_OR_TEXT.get(column)
        digests = {cell: scan_digest(cell) for cell in cells if not suffix or suffix.search(cell)}
        rows[column] = [digests.get(cell, cell) for cell in rows[column]]
    tables = [table for table in (rows, cohort.measures) if table.size]
    hashes = [pd.util.hash_pandas_object(table, index=False).tolist() for table in tables]
    return digest(hashes, list(rows), list(cohort.measures), cohort.classes)


def scan_recipe(cohort: Cohort, config: ConfigDict) -> Model | None:
    """Which scans are inputs, and whether they must be registered first."""
    rows = cohort.rows
    if config.data.channels == "none":
        return None
    have = [name for name in ("image", "pet") if name in rows and (rows[name] != "").any()]
    if not have:
        if config.data.channels:
            raise InputError("data.channels is set, but the table has no `image` or `pet` column.")
        return None
    aligned = config.data.aligned or not config.data.table or _are_slices(rows[have[0]])
    optional = "modalities" in config.data
    channels = [name for name in have if optional or name == have[0] or (rows[name] != "").all()]
    if not aligned and "image" in have:
        channels.insert(1, "grey")
    recipe = {"channels": listed(config.data.channels) or channels, "register": not aligned}
    recipe["max_voxels"] = max(MAX_VOXELS, config.get("model", {}).get("max_voxels", 0))
    recipe |= {"optional": True} if optional else {}
    return recipe if aligned else recipe | {"pipeline": PIPELINE_VERSION, "t1": "image" in have}


def with_pet_note(cohort: Cohort, config: ConfigDict) -> Cohort:
    """PET is a default input only if every row has one, and the verdict says when it is not."""
    recipe, has = scan_recipe(cohort, config), known(cohort.rows, "pet")
    if config.data.channels or not recipe or "pet" in recipe["channels"] or not has.any():
        return cohort
    message = f"PET is not used, since {(~has).sum():,} of {len(has):,} rows have none."
    channels = ",".join([*recipe["channels"], "pet"])
    remedy = f"To use it and leave those rows out, pass --config.data.channels={channels}."
    return cohort.noting([Problem("note", message, remedy, in_verdict=True)])


def _are_slices(files: pd.Series) -> bool:
    for file in filter(None, files):
        with suppress(InputError):
            return 1 in probe_scan(file).shape[:3]
    return False


def registered(
    cohort: Cohort, recipe: Model, qc: Path | None = None, spread: Spread = on_all_cores
) -> Cohort:
    """A study names `qc`, the path of its QC page, and is refused if no scan passes."""
    if not recipe["register"]:
        return cohort
    from neurojax.cohort.registered import register_cohort, scan_results
    from neurojax.report.qc import write_qc

    if recipe["pipeline"] != PIPELINE_VERSION:
        raise InputError(
            f"The model was trained on version {recipe['pipeline']} of the preprocessing, and this "
            f"is version {PIPELINE_VERSION}. Train it again, or install the neurojax that made it."
        )
    unused = ["pet"] if "pet" in cohort.rows and "pet" not in recipe["channels"] else []
    raw = replace(cohort, rows=cohort.rows.drop(columns=unused))
    cohort = register_cohort(raw, spread)
    if qc is not None:
        write_qc(qc, results := scan_results(raw))
        print(f"Quality control: {qc}", flush=True)
        if not len(cohort):
            first = next(one for one in results if not one.ok)
            raise InputError(f"No row passed quality control. {first.scan}: {first.qc}")
    return cohort


def with_images(
    cohort: Cohort,
    recipe: Model | None,
    like: Cohort | None = None,
    qc: Path | None = None,
    spread: Spread = on_all_cores,
) -> Cohort:
    """The cohort with its scans in shards, on the grid of `like` if that is given."""
    if recipe is None:
        return cohort
    store = partial(with_shards, max_voxels=recipe["max_voxels"], spread=spread)
    if recipe.get("optional"):
        grids = {} if like is None else scan_grids(like)
        return with_optional_scans(cohort, recipe, grids, store, qc, spread)
    grid = grid_of(like.images) if like is not None and like.images else None
    return store(registered(cohort, recipe, qc, spread), recipe["channels"], grid)


def with_optional_scans(
    cohort: Cohort,
    recipe: Model,
    grids: Mapping,
    store: Callable,
    qc: Path | None = None,
    spread: Spread = on_all_cores,
) -> Cohort:
    """T1 and PET as two blocks, each held by `store`. A row without a good scan stays."""
    for kind in ("image", "pet"):
        channels = [name for name in recipe["channels"] if (name == "pet") == (kind == "pet")]
        grid = Grid(tuple(grids[kind][0]), grids[kind][1]) if kind in grids else None
        page = qc.with_stem(f"{qc.stem}_pet") if qc and kind == "pet" else qc
        if channels and len(own := naming(cohort, kind)):
            own = registered(own, recipe | {"channels": channels}, page, spread)
            cohort = with_scan_block(cohort, kind, store(own, channels, grid))
    return cohort
