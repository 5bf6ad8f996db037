"""Fitted models on disk: JSON for the structure and npz for the arrays. Nothing in them runs."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from neurojax.errors import InputError
from neurojax.io.files import atomic, read_json, write_json
from neurojax.records import Model

FORMAT_VERSION = 1
ARRAY = "__array__"


def save_model(folder: Path, model: Model) -> None:
    """Write a new folder, whole or not at all."""
    arrays: dict[str, Any] = {}

    def without_arrays(node: Any) -> Any:
        if isinstance(node, dict):
            return {name: without_arrays(child) for name, child in node.items()}
        if isinstance(node, list | tuple):
            return [without_arrays(child) for child in node]
        if isinstance(node, np.generic):
            return node.item()
        if hasattr(node, "__array__"):
            arrays[name := str(len(arrays))] = np.asarray(node)
            return {ARRAY: name}
        return node

    structure = {"format_version": FORMAT_VERSION, "model": without_arrays(model)}
    with atomic(folder) as scratch:
        write_json(scratch / "model.json", structure)
        np.savez(scratch / "arrays.npz", allow_pickle=False, **arrays)


def load_model(folder: Path) -> Model:
    try:
        structure = read_json(folder / "model.json")
        if structure["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder}: The model has format {structure['format_version']}, and this neurojax "
                f"reads up to {FORMAT_VERSION}. Upgrade neurojax."
            )
        with np.load(folder / "arrays.npz") as arrays:
            return _with_arrays(structure["model"], arrays)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{folder}: This is not a whole saved model ({error}). Give a finished study's "
            "workdir, or copy its model/ folder again."
        ) from error


def _with_arrays(node: Any, arrays: Any) -> Any:
    if isinstance(node, list):
        return [_with_arrays(child, arrays) for child in node]
    if not isinstance(node, dict):
        return node
    if ARRAY in node:
        return arrays[node[ARRAY]]
    return {name: _with_arrays(child, arrays) for name, child in node.items()}
