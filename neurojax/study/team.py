"""One study on several processes.

The first process runs the study as it would alone, and only it opens the workdir. Before it fits a
member it says which, and the others fit it too. So they never judge what is finished.
"""

from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool
from ml_collections import ConfigDict

from neurojax.errors import InputError
from neurojax.io.files import digest
from neurojax.records import Run
from neurojax.study.workdir import identity
from neurojax.training import hosts

Chosen = Bool[np.ndarray, " rows"]


def require_one_study(study: dict[str, Any]) -> None:
    mine = identity(study) | {f"the version of {n}": v for n, v in study["versions"].items()}
    first, *others = hosts.exchange({k: digest(v) for k, v in mine.items()}, hosts.whole_mesh())
    for place, other in enumerate(others, 1):
        if differing := [key for key in first | other if first.get(key) != other.get(key)]:
            raise InputError(
                f"Process {place} differs from process 0 in {', '.join(differing[:8])}. "
                "Give every process the same flags, files and packages."
            )


def announce_fold(folder: Path, taught: Chosen) -> None:
    hosts.exchange({"folder": str(folder), "taught": taught.tolist()}, hosts.whole_mesh())


def announce_member(taught: Chosen, config: ConfigDict, run: Run) -> None:
    """`taught` picks from the fold's training rows. A search may have changed the config."""
    key = np.asarray(jax.random.key_data(run.key)).tolist()
    hosts.exchange({"key": key, "taught": taught.tolist(), "config": config.to_dict()}, run.mesh)


def dismiss() -> None:
    hosts.exchange(None, hosts.whole_mesh())
