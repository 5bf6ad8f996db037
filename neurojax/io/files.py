"""Atomic writes, content hashes and the cache folder."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neurojax.errors import InputError


class DamagedFileError(InputError, ValueError):
    """A file that neurojax wrote, and that has since been cut short or edited."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch name, with the same suffix, for a file or folder that becomes `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.errno and str(error.filename or scratch).startswith(str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        scratch.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", "utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text("utf-8"))
    except ValueError as error:
        raise DamagedFileError(f"{path}: It is not whole JSON ({error}). Copy it again.") from error


def digest(*values: Any) -> str:
    """A hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    """Where shards, preprocessed scans and compilations are kept. All of it can be rebuilt."""
    in_clone = Path.cwd() == Path(__file__).resolve().parents[2]  # elsewhere, data/ is the user's
    usual = "data/shards" if in_clone else "runs/.cache"
    return Path(os.environ.get("NEUROJAX_CACHE") or usual).resolve()


def walk(root: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `os.walk`, sorted and without hidden names. Links are followed, but never in a circle."""
    visited = set()
    for parent, folders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield parent, folders, sorted(name for name in files if not name.startswith("."))
