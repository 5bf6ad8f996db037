"""A study's folder: its name, its owner, and the refusal to mix two studies in one."""

import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from ml_collections import ConfigDict

import neurojax
from neurojax.errors import InputError
from neurojax.io.files import digest, file_digest, read_json, write_json
from neurojax.study.configs import flattened
from neurojax.study.plugins import listed, short_name

FORMAT_VERSION = 1
PACKAGES = ("jax", "flax", "optax", "numpy", "pandas", "scikit-learn", "nibabel")
# Paths count by what they hold, and the `train` keys change no result beyond rounding.
UNCOUNTED = (
    "data.table", "data.external", "data.join", "data.images", "split.file",
    "train.checkpoint_seconds", "train.memory_mb", "train.rematerialise", "train.profile",
)  # fmt: skip


def describe_study(config: ConfigDict, fingerprints: dict[str, str]) -> dict[str, Any]:
    """The content of config.json."""
    code = [name for name in (config.method, *listed(config.baselines)) if name.endswith(".py")]
    files = [Path(name) for name in (config.split.file, *code) if Path(name).is_file()]
    if detector := config.get("regions", {}).get("detector"):
        files += sorted(Path(detector).glob("**/arrays.npz"))
    versions = {name: metadata.version(name) for name in PACKAGES}
    return {
        "format_version": FORMAT_VERSION,
        "config": config.to_dict(),
        "inputs": fingerprints | {"files": digest([file_digest(file) for file in files])},
        "versions": {"neurojax": neurojax.__version__, "python": platform.python_version()}
        | versions,
    }


def default_workdir(study: dict[str, Any]) -> Path:
    return Path("runs") / f"{short_name(study['config']['method'])}-{digest(identity(study))[:8]}"


@contextmanager
def claimed(workdir: Path, study: dict[str, Any]) -> Iterator[None]:
    """Hold the folder for this study alone, or refuse it and change nothing."""
    if any(workdir.glob("[!.]*")) and not _is_workdir(workdir):
        raise InputError(
            f"{workdir}: The folder holds other files. Name an empty or new --workdir."
        )
    workdir.mkdir(parents=True, exist_ok=True)
    lock = FileLock(workdir / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"{workdir}: Another run is using this folder. Wait for it, or name another --workdir."
        ) from None
    try:
        if any((workdir / name).exists() for name in ("splits.csv", "report.html")):
            _require_same(workdir, read_json(workdir / "config.json"), study)
        else:  # new, or a study that failed before it had any result
            write_json(workdir / "config.json", study)
        for leftover in list(workdir.rglob(".partial-*")):  # from a run that was killed
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def _is_workdir(folder: Path) -> bool:
    try:
        return {"format_version", "config", "inputs"} <= set(read_json(folder / "config.json"))
    except FileNotFoundError, ValueError, TypeError:
        return False


def identity(study: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in flattened(study["config"]) if key not in UNCOUNTED}
    return settings | {f"the content of the {name}": h for name, h in study["inputs"].items()}


def _require_same(workdir: Path, saved: Any, study: dict[str, Any]) -> None:
    old, new = identity(saved), identity(study)
    if changed := [key for key in old | new if digest(old.get(key)) != digest(new.get(key))]:
        raise InputError(
            f"{workdir}: The folder holds a study that differs in {', '.join(changed[:8])}. "
            "Nothing was changed. Name another --workdir, or leave the flag out."
        )
