"""Seeds × variants of one config. Each cell is an ordinary study, in a workdir of its own."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from neurojax.errors import InputError
from neurojax.io.files import digest, write_json
from neurojax.io.memo import share_within
from neurojax.io.parallel import core_count
from neurojax.io.processes import in_processes
from neurojax.study.checks import check_config
from neurojax.study.compare import SWEEP
from neurojax.study.configs import changed, flattened, grid, load_config, recipe_module
from neurojax.study.headlines import HEADLINES
from neurojax.study.plugins import short_name
from neurojax.study.run import run_study

FORMAT_VERSION = 1
STUDY_BYTES = 4 * 2**30
MOST_JOBS = 8
DEFAULT = "default"
DESIGN = ("seed", "split.folds", "split.by", "split.repeats", "split.file", "evidence.resamples")
Changes = Mapping[str, Any]


def sweep_rows(
    recipe: str, config: ConfigDict, variants: Sequence[str], vary: str
) -> dict[str, ConfigDict]:
    """Each distinct config by its name. Only the first keeps the baselines, which all share."""
    chosen: dict[str, Changes] = {"": {}, **dict(_variants(recipe, variants))}
    rows: dict[str, ConfigDict] = {}
    seen = set()
    for variant, own in chosen.items():
        for point, more in grid(vary).items():
            name = f"{variant} {point}".strip() or DEFAULT
            if fixed := [key for key in DESIGN if key in {**own, **more}]:
                raise InputError(
                    f"{name} changes {fixed[0]}, which the studies of a sweep must share to be "
                    "paired. Set it once with --config.KEY, and give seeds with --seeds."
                )
            row = changed(config, {**own, **more})
            if (key := digest(row.to_dict())) not in seen:
                rows[name] = changed(row, {"baselines": ""}) if rows else row
                check_config(rows[name])
                seen.add(key)
    return rows


def run_sweep(
    rows: Mapping[str, ConfigDict],
    seeds: Sequence[int],
    workdir: Path | None = None,
    part: tuple[int, int] = (1, 1),
    reports: bool = False,
    jobs: int = 0,
) -> tuple[Path, int]:
    """Run or resume one part of the grid. Returns its folder, and how many studies are left."""
    first = next(iter(rows.values()))
    name = f"{short_name(first.method)}-sweep-{digest(first.to_dict() | {'seed': 0})[:8]}"
    workdir = workdir or Path("runs") / name
    if any(workdir.glob("[!.]*")) and not (workdir / SWEEP).is_file():
        raise InputError(
            f"{workdir}: The folder holds other files. Name an empty or new --workdir."
        )
    cells = [
        (name, changed(config, {"seed": seed}), f"{_folder(name)}/seed-{seed}")
        for seed in dict.fromkeys(seeds)  # outermost, since variants share work on the same folds
        for name, config in rows.items()
    ]
    studies = {name: [folder for own, _, folder in cells if own == name] for name in rows}
    write_json(workdir / SWEEP, {"format_version": FORMAT_VERSION, "studies": studies})
    number, parts = part
    own = cells[len(cells) * (number - 1) // parts : len(cells) * number // parts]
    work = [(config.to_dict(), workdir / folder, reports) for _, config, folder in own]
    print(f"Workdir: {workdir}\nRunning {len(own)} of its {len(cells)} studies.", flush=True)
    try:
        for done, place in enumerate(in_processes(_run_cell, work, jobs or _jobs()), 1):
            print(f"{done} of {len(own)}: {own[place][0]}, seed {own[place][1].seed}", flush=True)
    finally:
        share_within(None)
    return workdir, sum(not (workdir / folder / HEADLINES).exists() for *_, folder in cells)


def _run_cell(settings: dict[str, Any], workdir: Path, reports: bool) -> None:
    share_within(settings["seed"])
    with redirect_stdout(None):
        run_study(ConfigDict(settings).lock(), workdir, scores_only=not reports)


def _jobs() -> int:
    """A small model's step gains little from a second core, so each core takes a study."""
    if jax.default_backend() != "cpu" or jax.device_count() > 1:
        return 1
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(core_count(), memory // STUDY_BYTES, MOST_JOBS))


def _variants(recipe: str, names: Sequence[str]) -> Iterator[tuple[str, Changes]]:
    """A name is one of the recipe's `SWEEPS`, a variant, or variants joined by +."""
    path, _, given = recipe.partition(":")
    sweeps = getattr(recipe_module(path), "SWEEPS", {})
    base = dict(flattened(load_config(recipe).to_dict()))
    for name in [row for asked in names for row in sweeps.get(asked, [asked])]:
        if "=" in name:
            yield from grid(name).items()
            continue
        try:
            variant = load_config(f"{path}:{given},{name.replace('+', ',')}")
        except InputError as error:
            raise InputError(f"{error} Its sweeps are {', '.join(sweeps) or 'none'}.") from None
        yield name, {key: v for key, v in flattened(variant.to_dict()) if base.get(key) != v}


def _folder(name: str) -> str:
    plain = re.sub(r"[^\w.=+-]", "_", name.replace(" ", "+"))[:100]
    return plain if plain == name.replace(" ", "+") else f"{plain}-{digest(name)[:8]}"
