"""What a study leaves for comparisons: a few metrics, each with its bootstrap resamples."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from zipfile import is_zipfile

import numpy as np

from neurojax.errors import InputError
from neurojax.io.files import atomic
from neurojax.records import Evidence, Section

HEADLINES = "headlines.npz"
EXTERNAL = "external_"
PROBED = {"Age, within class": "age", "Site, within class": "site"}
CAVEATS = "caveats"


class Headlines(NamedTuple):
    scores: dict[str, dict[str, np.ndarray]]  # by method, the study's first, and then by metric
    caveats: list[str]


def save_headlines(
    workdir: Path,
    evidence: Evidence,
    external: Evidence | None,
    latent: Sequence[Section],
    caveats: Sequence[str],
) -> None:
    """Each array is a metric's value and then its resamples. A probe has a value alone."""
    arrays = {
        f"{method}/{prefix}{metric}": values
        for prefix, each in {"": evidence, EXTERNAL: external}.items()
        for method, own in (each.headlines if each else {}).items()
        for metric, values in own.items()
    }
    method = next(iter(evidence.metrics))
    arrays |= {f"{method}/{key}": np.array([value]) for key, value in _leaks(latent).items()}
    with atomic(workdir / HEADLINES) as scratch:
        np.savez(scratch, allow_pickle=False, **arrays, **{CAVEATS: np.array(caveats, str)})


def load_headlines(workdir: Path) -> Headlines:
    if not (workdir / HEADLINES).is_file():
        raise InputError(f"{workdir}: No finished study is here. Run its command again.")
    scores: dict[str, dict[str, np.ndarray]] = {}
    if not is_zipfile(workdir / HEADLINES):
        raise InputError(f"{workdir / HEADLINES}: The file is damaged. Copy it again.")
    with np.load(workdir / HEADLINES) as arrays:
        for name in (name for name in arrays.files if name != CAVEATS):
            method, _, metric = name.partition("/")
            scores.setdefault(method, {})[metric] = arrays[name]
        return Headlines(scores, arrays[CAVEATS].tolist())


def _leaks(latent: Sequence[Section]) -> dict[str, float]:
    """What the disease code knows that it should not."""
    tables = [each.table for each in latent if each.name == "probes" and each.table is not None]
    known = tables[0].set_index("Factor").get("R² from the disease code", {}) if tables else {}
    return {f"{name}_in_disease_code": known[row] for row, name in PROBED.items() if row in known}
