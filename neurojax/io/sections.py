"""A report's Sections on disk: JSON, Parquet and npz, none of which can hold code."""

import json
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurojax.errors import InputError
from neurojax.io.files import atomic, read_json, write_json
from neurojax.records import Section

FORMAT_VERSION = 1
INDEX = "sections.json"


def save_sections(folder: Path, sections: Iterable[Section]) -> None:
    """Replace `folder`. If this is interrupted, no reader sees a mix of old and new."""
    earlier = folder.with_name(f".earlier-{folder.name}")
    with atomic(folder) as scratch:
        scratch.mkdir()
        entries = [_save(scratch / f"{n:03}", section) for n, section in enumerate(sections)]
        write_json(scratch / INDEX, {"format_version": FORMAT_VERSION, "sections": entries})
        if folder.exists():
            shutil.rmtree(earlier, ignore_errors=True)
            folder.rename(earlier)
    shutil.rmtree(earlier, ignore_errors=True)


def load_sections(folder: Path) -> list[Section]:
    """The Sections in the order saved. A table's index is not kept."""
    if not (folder / INDEX).is_file():
        raise InputError(f"{folder} holds no saved results. Run the study to its end first.")
    try:
        return _load_all(folder)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{folder}: The saved results are damaged ({error}). Copy the folder again, or delete "
            "report.html and run the study's command, which keeps its fitted models."
        ) from error


def _load_all(folder: Path) -> list[Section]:
    index = read_json(folder / INDEX)
    if index.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder / INDEX} has format {index.get('format_version')}, and this version reads "
            f"format {FORMAT_VERSION}. Use the version of neurojax that ran the study."
        )
    return [_load(folder / f"{n:03}", entry) for n, entry in enumerate(index["sections"])]


def _save(stem: Path, section: Section) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "fields": {key: getattr(section, key) for key in ("name", "title", "text", "kind")},
        "options": json.loads(_to_json(dict(section.options))),
        "arrays": list(section.arrays),
    }
    if section.arrays:
        arrays = map(np.asarray, section.arrays.values())
        np.savez_compressed(stem.with_suffix(".npz"), *arrays, allow_pickle=False)
    if section.table is not None:
        # Parquet wants one type a column and distinct names; a table for reading may have neither.
        table = section.table.reset_index(drop=True)
        entry["columns"] = [str(name) for name in table.columns]
        table.columns = [str(n) for n in range(table.shape[1])]
        entry["mixed"] = [name for name in table if table[name].dtype == object]
        encoded = {name: [_to_json(cell) for cell in table[name]] for name in entry["mixed"]}
        table.assign(**encoded).to_parquet(stem.with_suffix(".parquet"))
    return entry


def _load(stem: Path, entry: dict[str, Any]) -> Section:
    arrays, table = {}, None
    if entry["arrays"]:
        with np.load(stem.with_suffix(".npz")) as stored:
            arrays = {title: stored[f"arr_{n}"] for n, title in enumerate(entry["arrays"])}
    if "columns" in entry:
        table = pd.read_parquet(stem.with_suffix(".parquet"))
        for name in entry["mixed"]:
            table[name] = pd.Series(json.loads(f"[{','.join(table[name])}]"), dtype=object)
        table.columns = entry["columns"]
    return Section(**entry["fields"], table=table, arrays=arrays, options=entry["options"])


def _to_json(value: Any) -> str:
    def plain(item: Any) -> Any:
        if hasattr(item, "tolist"):
            return item.tolist()
        return None if item is pd.NA else str(item)

    return json.dumps(value, default=plain)
