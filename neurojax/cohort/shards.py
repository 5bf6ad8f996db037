"""Volumes as TFDS ArrayRecord shards. TFDS is slow to import, so import this only to use it.

The builder writes its shards side by side, on threads or on Beam, and not with TFDS's writers:
those hold the records in memory to sort them, and past 1 GB the local one needs TensorFlow.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter
from filelock import FileLock
from jaxtyping import Float, Int
from tensorflow_datasets.core.dataset_builder import FileReaderBuilder

from neurojax.errors import InputError
from neurojax.io.files import atomic, read_json, write_json
from neurojax.io.parallel import Spread

Volume = Float[np.ndarray, "x y z channels"]
Reader = Callable[[Int[np.ndarray, " n"]], Float[np.ndarray, "n x y z channels"]]
Outcomes = list[tuple[bool, Any]]  # whether each row gave a volume, and its notes

MOST_SHARDS = 128  # a reader keeps them all open
FEWEST_ROWS = 16  # for a shard
SPLIT = "scans"


class Source(NamedTuple):
    """`load` gives a row's float16 volume, or None, and notes that JSON can hold."""

    shape: tuple[int, ...]
    rows: Sequence
    load: Callable[[Any], tuple[Volume | None, Any]]


class Scans(FileReaderBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")
    name = "scans"

    def __init__(self, folder: Path, source: Source, spread: Spread):
        # Left alone, TFDS may ask the network about community data sets and its own bucket.
        tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
        tfds.core.utils.gcs_utils._is_gcs_disabled = True
        self._parts, self._source, self._spread = folder / "parts", source, spread
        super().__init__(data_dir=folder, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = _features(self._source.shape)
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        """Finished shards wait in `parts`, so that a build which was stopped goes on from them."""
        rows = self._source.rows
        size = max(FEWEST_ROWS, -(-len(rows) // MOST_SHARDS))
        parts = [
            (self._parts / f"{at}+{size}", self._source._replace(rows=rows[at : at + size]))
            for at in range(0, len(rows), size)
        ]
        outcomes = self._spread(_write_part, parts, "Reading scans")
        write_json(Path(self.data_path, "outcomes.json"), [one for own in outcomes for one in own])
        counts = [sum(fine for fine, _ in own) for own in outcomes]
        filled = {path: count for (path, _), count in zip(parts, counts, strict=True) if count}
        template = tfds.core.ShardedFileTemplate(
            self.data_path, dataset_name=self.name, split=SPLIT, filetype_suffix="array_record"
        )
        split = tfds.core.SplitInfo(
            name=SPLIT,
            shard_lengths=list(filled.values()),
            num_bytes=sum(path.stat().st_size for path in filled),
            filename_template=template,
        )
        self.info.set_splits(tfds.core.SplitDict([split]))
        for path, name in zip(filled, template.sharded_filepaths(len(filled)), strict=True):
            path.replace(name)
        shutil.rmtree(self._parts)


def built_shards(folder: Path, source: Source, spread: Spread) -> tuple[Reader, Outcomes]:
    """Build the shards unless they are there. The reader counts only the rows that loaded."""
    if not Scans(folder, source, spread).data_path.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        offline = tfds.download.DownloadConfig(try_download_gcs=False)
        # TFDS announces a download, though there is none.
        with FileLock(folder.with_suffix(".lock")), redirect_stdout(None):
            Scans(folder, source, spread).download_and_prepare(download_config=offline)
    builder = Scans(folder, source, spread)  # anew, since another process may have built them
    outcomes = read_json(Path(builder.data_path, "outcomes.json"))
    records = builder.as_data_source(split=SPLIT) if any(fine for fine, _ in outcomes) else []
    return partial(_read, folder, records), outcomes


def _features(shape: tuple[int, ...]) -> tfds.features.FeaturesDict:
    scan = tfds.features.Tensor(shape=shape, dtype=np.float16, encoding="bytes")
    return tfds.features.FeaturesDict({"scan": scan})


def _write_part(part: tuple[Path, Source]) -> Outcomes:
    """One shard, with one volume in memory at a time."""
    path, source = part
    if not (path.exists() and path.with_suffix(".json").exists()):
        features, outcomes = _features(source.shape), []
        with atomic(path) as scratch, _writer(scratch) as write:
            for volume, notes in map(source.load, source.rows):
                outcomes.append((volume is not None, notes))
                if volume is not None:
                    write(features.serialize_example({"scan": volume}))
        write_json(path.with_suffix(".json"), outcomes)
    return read_json(path.with_suffix(".json"))


@contextmanager
def _writer(path: Path) -> Iterator[Callable[[bytes], None]]:
    try:
        writer = ArrayRecordWriter(str(path), "group_size:1,zstd:1,max_parallelism:1")
        try:
            yield writer.write
        finally:
            writer.close()
    except RuntimeError as error:  # how ArrayRecord reports a full disk
        raise OSError(str(error)) from error


def _read(folder: Path, records: Sequence, places: Int[np.ndarray, " n"]) -> np.ndarray:
    try:
        # One by one: the batched call starts a thread for each shard.
        return np.stack([records[place]["scan"] for place in places])
    except RuntimeError as error:
        raise InputError(
            f"{folder}: The shards are damaged ({error}). Delete that folder and run again."
        ) from error
