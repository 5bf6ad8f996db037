"""What every process but the first does in a study. See `team.py`."""

import json
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.records import Run
from neurojax.study.codes import encoder_for, with_codes
from neurojax.study.configs import changed, flattened
from neurojax.study.harmonise import fit_harmonise, harmonised
from neurojax.study.plugins import load_method
from neurojax.training import hosts


def follow(config: ConfigDict, prepare: Callable[[], Cohort]) -> None:
    """Fit what the first process fits. It prepares the scans first, so a shared cache has them."""
    mesh, cohort = hosts.whole_mesh(), cache(prepare)
    fold: dict[str, Any] = {}
    train = None
    for message in _messages(mesh):
        if "folder" in message:
            fold, train = message, None
            continue
        if train is None:
            train = cohort().take(np.array(fold["taught"]))
            train = harmonised(fit_harmonise(train, config.harmonise), train)
            train = with_codes(encoder_for(config, Path(fold["folder"])), train)
        run = Run(jax.random.wrap_key_data(jax.numpy.uint32(np.array(message["key"]))), mesh)
        own = _as_told(config, message["config"])
        load_method(config.method).fit(train.take(np.array(message["taught"])), own, run)


def _messages(mesh: Mesh) -> Iterator[dict[str, Any]]:
    return iter(lambda: hosts.exchange(None, mesh)[0], None)


def _as_told(config: ConfigDict, told: dict[str, Any]) -> ConfigDict:
    own = dict(flattened(json.loads(json.dumps(config.to_dict()))))
    return changed(config, {key: value for key, value in flattened(told) if value != own[key]})
