"""Run seeds and variants of one config, and compare them."""

import re
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from neurojax.commands.report import report
from neurojax.errors import InputError
from neurojax.study.sweep import run_sweep, sweep_rows


def sweep(
    recipe: str,
    config: ConfigDict,
    variants: Sequence[str] = (),
    vary: Sequence[str] = (),
    seeds: Sequence[int] = (),
    workdir: Path | None = None,
    part: str = "1/1",
    reports: bool = False,
    jobs: int = 0,
) -> int:
    share = re.fullmatch(r"(\d+)/(\d+)", part)
    if not share or not 1 <= int(share[1]) <= int(share[2]):
        raise InputError(f"--part is {part}. Give I/N with I from 1 to N, such as 3/10.")
    if jobs < 0:
        raise InputError(f"--jobs is {jobs}. Give 1 or more.")
    rows = sweep_rows(recipe, config, variants, " ".join(vary))
    own = int(share[1]), int(share[2])
    workdir, left, diverged = run_sweep(rows, seeds or [config.seed], workdir, own, reports, jobs)
    if left:
        print(f"This part has finished. Other parts have {left} more, and the last compares all.")
    else:
        report([workdir])
    return 2 if diverged else 0
