"""Seeds × variants of one config. Each cell is an ordinary study, in a workdir of its own."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock
from ml_collections import ConfigDict

from neurojax.errors import Diverged, InputError
from neurojax.io.files import digest, read_json, write_json
from neurojax.io.memo import share_within
from neurojax.io.parallel import core_count
from neurojax.io.processes import in_processes
from neurojax.study.checks import check_config
from neurojax.study.compare import DIVERGED, SWEEP
from neurojax.study.configs import changed, flattened, grid, load_config, recipe_module
from neurojax.study.headlines import HEADLINES
from neurojax.study.plugins import short_name
from neurojax.study.run import run_study
from neurojax.study.workdir import identity

FORMAT_VERSION = 1
STUDY_BYTES = 4 * 2**30
MOST_JOBS = 8
DEFAULT = "default"
DESIGN = (
    "seed", "split.folds", "split.by", "split.repeats", "split.file", "evidence.resamples",
    "evidence.shuffle_labels", "data.where", "data.classes", "data.merge", "data.conversion_years",
    "simulate.people", "simulate.disease", "simulate.seed",
)  # fmt: skip
Changes = Mapping[str, Any]


def sweep_rows(
    recipe: str, config: ConfigDict, variants: Sequence[str], vary: str
) -> dict[str, ConfigDict]:
    """Each distinct config by its name."""
    chosen: dict[str, Changes] = {"": {}, **dict(_variants(recipe, variants))}
    rows: dict[str, ConfigDict] = {}
    names: dict[str, str] = {}  # by content
    for variant, own in chosen.items():
        for point, more in grid(vary).items():
            name = f"{variant} {point}".strip() or DEFAULT
            row = changed(config, {**own, **more})
            _require_paired(name, [*own, *more], row.search)
            if (same := names.setdefault(digest(row.to_dict()), name)) != name:
                print(f"{name} is the same as {same}, so it has no row of its own.")
                continue
            check_config(rows.setdefault(name, row))
    return rows


def _require_paired(name: str, keys: Sequence[str], search: str) -> None:
    for key in keys:
        if key in DESIGN:
            raise InputError(
                f"{name} changes {key}, which the studies of a sweep must share to be paired. "
                "Set it once with --config.KEY, and give seeds with --seeds."
            )
        if key in next(iter(grid(search).values())):
            raise InputError(f"{name} sets {key}, which search would undo. Take it out of one.")


def run_sweep(
    rows: Mapping[str, ConfigDict],
    seeds: Sequence[int],
    workdir: Path | None = None,
    part: tuple[int, int] = (1, 1),
    reports: bool = False,
    jobs: int = 0,
) -> tuple[Path, int, int]:
    """Run or resume one part of the grid. Returns its folder, and the studies left and diverged."""
    first = next(iter(rows.values()))
    name = f"{short_name(first.method)}-sweep-{digest(first.to_dict() | {'seed': 0})[:8]}"
    workdir = workdir or Path("runs") / name
    reference = _enlist(workdir, rows, seeds)
    cells = [
        (changed(config, {"seed": seed} | ({} if name == reference else {"baselines": ""})), name)
        for seed in dict.fromkeys(seeds)  # outermost, since variants share work on the same folds
        for name, config in rows.items()
    ]
    folders = [workdir / _folder(name, config.seed) for config, name in cells]
    number, parts = part
    own = range(len(cells) * (number - 1) // parts, len(cells) * number // parts)
    work = [(cells[place][0].to_dict(), folders[place], reports) for place in own]
    print(f"Workdir: {workdir}\nRunning {len(own)} of its {len(cells)} studies.", flush=True)
    try:
        for done, place in enumerate(in_processes(_run_cell, work, jobs or _jobs()), 1):
            (config, name), marker = cells[own[place]], folders[own[place]] / DIVERGED
            fault = f". {marker.read_text()}" if marker.exists() else ""
            print(f"{done} of {len(own)}: {name}, seed {config.seed}{fault}", flush=True)
    finally:
        share_within(None)
    diverged = [(each / DIVERGED).exists() for each in folders if not (each / HEADLINES).exists()]
    return workdir, diverged.count(False), diverged.count(True)


def _enlist(workdir: Path, rows: Mapping[str, ConfigDict], seeds: Sequence[int]) -> str:
    """Add the studies to the folder's list. Its first row, returned, alone runs the baselines."""
    file = workdir / SWEEP
    if any(workdir.glob("[!.]*")) and not file.is_file():
        raise InputError(
            f"{workdir}: The folder holds other files. Name an empty or new --workdir."
        )
    workdir.mkdir(parents=True, exist_ok=True)
    with FileLock(workdir / ".lock"):
        saved = read_json(file) if file.is_file() else {}
        # A list whose studies never began, after a mistake in the input, binds nobody.
        saved = saved if any(workdir.glob("*/*/config.json")) else {}
        studies, settings = saved.get("studies", {}), saved.get("settings", {})
        for name, config in rows.items():
            if settings.setdefault(name, _settings(config)) != _settings(config):
                raise InputError(
                    f"{workdir}: Its row {name} has other settings. Nothing was changed. "
                    "Name another --workdir, or leave the flag out."
                )
            folders = [*studies.get(name, []), *(_folder(name, seed) for seed in seeds)]
            studies[name] = list(dict.fromkeys(folders))
        write_json(
            file, {"format_version": FORMAT_VERSION, "studies": studies, "settings": settings}
        )
    return next(iter(studies))


def _settings(config: ConfigDict) -> str:
    return digest(identity({"config": config.to_dict() | {"seed": 0}, "inputs": {}}))


def _run_cell(settings: dict[str, Any], workdir: Path, reports: bool) -> None:
    # Harmonised scans are new in each study, so keeping them would only fill the memory.
    share_within(None if any(settings["harmonise"].values()) else settings["seed"])
    try:
        with redirect_stdout(None):
            run_study(ConfigDict(settings).lock(), workdir, scores_only=not reports)
    except Diverged as error:
        (workdir / DIVERGED).write_text(str(error))


def _jobs() -> int:
    """A small model's step gains little from a second core, so each core takes a study."""
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        return 1
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(core_count(), memory // STUDY_BYTES, MOST_JOBS))


def _variants(recipe: str, names: Sequence[str]) -> Iterator[tuple[str, Changes]]:
    """A name is one of the recipe's `SWEEPS`, a variant, or variants joined by +."""
    path, _, given = recipe.partition(":")
    sweeps, tables = (getattr(recipe_module(path), each, {}) for each in ("SWEEPS", "VARIANTS"))
    base = dict(flattened(load_config(recipe).to_dict()))
    for name in [row for asked in names for row in sweeps.get(asked, [asked])]:
        if "=" in name:
            yield from grid(name).items()
            continue
        try:
            variant = load_config(f"{path}:{given},{name.replace('+', ',')}")
        except InputError as error:
            raise InputError(f"{error} Its sweeps are {', '.join(sweeps) or 'none'}.") from None
        named = {key for each in name.split("+") for key in tables.get(each, {})}
        values = flattened(variant.to_dict())
        yield name, {key: v for key, v in values if key in named or base.get(key) != v}


def _folder(name: str, seed: int) -> str:
    plain = re.sub(r"[^\w.=+-]", "_", name.replace(" ", "+"))[:100]
    row = plain if plain == name.replace(" ", "+") else f"{plain}-{digest(name)[:8]}"
    return f"{row}/seed-{seed}"
