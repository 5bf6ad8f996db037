"""Volumes as TFDS ArrayRecord shards. TFDS is slow to import, so import this only to use it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from jaxtyping import Float, Int

Volume = Float[np.ndarray, "x y z channels"]


class Scans(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    VERSION = tfds.core.Version("1.0.0")
    name = "scans"

    def __init__(self, folder: Path, shape: tuple[int, ...], volumes: Iterable[Volume] = ()):
        self._shape, self._volumes = shape, volumes
        super().__init__(data_dir=folder, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        scan = tfds.features.Tensor(shape=self._shape, dtype=np.float16, encoding="bytes")
        features = tfds.features.FeaturesDict({"scan": scan})
        return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {"scans": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Volume]]]:
        return enumerate({"scan": volume} for volume in self._volumes)


def write_shards(folder: Path, shape: tuple[int, ...], volumes: Iterable[Volume]) -> None:
    """Write float16 volumes, which keep their order."""
    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    with redirect_stdout(None):  # TFDS announces a download, though there is none
        _builder(folder, shape, volumes).download_and_prepare(download_config=offline)


def open_shards(
    folder: Path, shape: tuple[int, ...]
) -> Callable[[Int[np.ndarray, " n"]], Float[np.ndarray, "n x y z channels"]]:
    """A function that reads volumes by their place."""
    source = _builder(folder, shape).as_data_source(split="scans")
    return lambda records: np.stack([one["scan"] for one in source.__getitems__(records.tolist())])


def _builder(folder: Path, shape: tuple[int, ...], volumes: Iterable[Volume] = ()) -> Scans:
    # Left alone, TFDS asks the network about community data sets and its own bucket.
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    tfds.disable_progress_bar()
    return Scans(folder, shape, volumes)
