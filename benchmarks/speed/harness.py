"""Timing one case: each run is a new process in a scratch folder that links to the inputs.

This process stays small, because Linux counts its peak memory towards each child's.
"""

import hashlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from peers import interpreter

from speed.worker import forget

HERE = Path(__file__).parent.parent
MOST_CALLS = 50
# PyRadiomics triangulates a surface in another way, so these are not expected to agree.
MESHED = ("MeshVolume", "SurfaceArea", "SurfaceVolumeRatio", "Sphericity")
Job = tuple[str, dict]


def job(name, **arguments):
    """`module:function`, with arguments that JSON can hold."""
    return name, arguments


@dataclass(frozen=True)
class Peer:
    """Of several with one name, the fastest counts."""

    name: str
    environment: str
    job: Job
    variables: Mapping[str, str] = field(default_factory=dict)
    calls: int = MOST_CALLS  # 1 suits a slow tool that has nothing to warm up


@dataclass(frozen=True)
class Case:
    size: str
    inputs: Job | None  # writes files in the current folder
    call: Job | None = None
    command: str = ""  # launch.py's arguments
    peers: tuple[Peer, ...] = ()
    tolerance: float | None = None  # of each peer's values from ours
    slow: tuple[str, ...] = ()  # runs that wait for --all: command cold, python cold, python warm


def run(arguments, folder, variables=()):
    """Seconds and peak megabytes. The caller's own caches and thread limits are left behind."""
    own = ("JAX_", "XLA_", "OMP_", "OPENBLAS_", "MALLOC_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    environment |= {"NEUROJAX_CACHE": f"{folder}/cache", "NUMBA_CACHE_DIR": f"{folder}/cache/numba"}
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    environment |= {"PYTHONPATH": path, **dict(variables)}
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        if child.returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(map(str, arguments))} failed:\n{log.read()[-3000:]}")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def work(job, folder, calls=MOST_CALLS, environment="", variables=()):
    """Cold is from the first import to the end of the first call; warm is a later call's median."""
    (folder / "values.npz").unlink(missing_ok=True)
    command = [interpreter(environment), "-m", "speed.worker", json.dumps(job), str(calls)]
    _, megabytes = run(command, folder, variables)
    ready, seconds = json.loads((folder / "seconds.json").read_text())
    warm = statistics.median(seconds[1:] or seconds or [0])
    return {"cold": ready + sum(seconds[:1]), "warm": warm, "megabytes": megabytes}


def fresh(job, environment="", variables=()):
    """What one call returns in a new process with empty caches, and that process's peak memory."""
    with scratch() as folder:
        megabytes = work(job, folder, 1, environment, variables)["megabytes"]
        return {name: value[()] for name, value in values(folder).items()} | {"host_mb": megabytes}


def written(inputs, store):
    """The folder of these inputs, which are kept between runs."""
    folder = store / hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:12]
    if not (folder / "seconds.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if inputs:
            work(inputs, folder, calls=0)
        shutil.rmtree(folder / "cache", ignore_errors=True)
    return folder


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def link(folder, inputs):
    (folder / "inputs").unlink(missing_ok=True)
    (folder / "inputs").symlink_to(inputs.resolve())


def values(folder):
    with np.load(folder / "values.npz") as arrays:
        return dict(arrays)


def differences(ours, theirs):
    """For each name, the largest difference, relative to the largest value."""
    assert ours.keys() == theirs.keys(), ours.keys() ^ theirs.keys()
    return {
        name: float(np.abs(ours[name] - own).max() / (np.abs(own).max() + 1e-9))
        for name, own in theirs.items()
        if not name.endswith(MESHED)
    }


def measure(case, inputs, folder, everything=False):
    """`folder` keeps the compilations of the feature's earlier cases, for those never run cold."""
    skipped, result, peaks = () if everything else case.slow, {}, []
    link(folder, inputs)
    for state in ("command cold", "command warm") if case.command else ():
        if state not in skipped:
            _clear(folder, cold=state == "command cold")
            launch = [sys.executable, HERE.parent / "launch.py", *case.command.split()]
            result[state], peak = run(launch, folder)
            peaks.append(peak)
    if states := {"python cold", "python warm"} - set(skipped) if case.call else ():
        _clear(folder, cold="python cold" in states)
        ours = work(case.call, folder, MOST_CALLS if "python warm" in states else 1)
        result |= {state: ours[state.split()[1]] for state in states}
        peaks.append(ours["megabytes"])
    expected = values(folder) if case.tolerance else None
    return result | {"size": case.size, "megabytes": max(peaks)} | _peers(case, inputs, expected)


def _clear(folder, cold):
    forget(folder)
    if cold:
        shutil.rmtree(folder / "cache", ignore_errors=True)


def _peers(case, inputs, expected):
    found, gaps = {}, []
    for peer in case.peers:
        with scratch() as folder:
            link(folder, inputs)
            own = work(peer.job, folder, peer.calls, peer.environment, peer.variables)
            gaps += differences(expected, values(folder)).values() if expected else []
        found[peer.name] = {key: min(own[key], found.get(peer.name, own)[key]) for key in own}
    if gaps and not max(gaps) <= case.tolerance:
        raise RuntimeError(f"A peer's values differ from ours by {max(gaps):.1e}.")
    return {"peers": found, "difference": max(gaps, default=None)}
