"""Recordings, transcripts, fMRI and diffusion images as blocks of numbers.

Each is a function of one row's files, so folds share it. A faulty file costs its row only that
modality.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.joins import known
from neurojax.cohort.modalities import KEPT_WITHOUT, with_block
from neurojax.errors import InputError, Problem
from neurojax.features.connectivity import check_volumes, connectivity
from neurojax.features.diffusion import read_gradients, regional_diffusion
from neurojax.features.logmel import Spectrogram, log_mel
from neurojax.features.text import text_measures
from neurojax.features.voice import band_measures, levelled, voice_measures
from neurojax.imaging import PIPELINE_VERSION
from neurojax.io.audio import RATE, read_audio
from neurojax.io.extras import MissingExtra
from neurojax.io.files import atomic, cache_folder, digest, file_digest
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import Scan, probe_scan, read_series, scan_files
from neurojax.io.transcripts import read_transcript

FEATURES_VERSION = 1  # raise it when a cached block's content changes
SERIES = ("fmri", "dwi")


class Heard(NamedTuple):
    measures: dict[str, float]
    spectrogram: Spectrogram | None
    source_rate: int


def with_speech(cohort: Cohort, spectrograms: bool = False) -> Cohort:
    """The block `speech`, and if asked `log_mel`, which has the same records."""

    def hear(path: str) -> Heard:
        samples, rate = read_audio(path)
        spectrogram = log_mel(samples := levelled(samples))
        measures = voice_measures(samples, spectrogram) | band_measures(spectrogram)
        return Heard(measures, spectrogram.astype(np.float16) if spectrograms else None, rate)

    cohort, heard, records = each_file(cohort, "audio", hear)
    if not heard:
        return cohort
    if len(rates := {min(one.source_rate, RATE) for one in heard}) > 1:
        message = (
            f"The recordings have different bandwidths (rates from {min(rates):,} to "
            f"{max(rates):,} Hz or more). If these follow the label, a model can hear it."
        )
        remedy = f"Resample them all to {min(rates):,} Hz."
        note = Problem("note", message, remedy, column="audio", in_verdict=True)
        cohort = cohort.noting([note])
    measures = pd.DataFrame([one.measures for one in heard], dtype=np.float32)
    if spectrograms:
        cohort = replace(
            cohort, blocks={**cohort.blocks, "log_mel": [h.spectrogram for h in heard]}
        )
    return with_block(cohort, "speech", measures, records)


def with_transcripts(cohort: Cohort) -> Cohort:
    cohort, found, records = each_file(
        cohort, "transcript", lambda cell: text_measures(read_transcript(cell))
    )
    block = pd.DataFrame(found, dtype=np.float32)
    return with_block(cohort, "transcript", block, records) if found else cohort


def with_series(cohort: Cohort, name: str, atlas: str, aligned: bool) -> Cohort:
    """The block `fmri` or `dwi`. Images that are not `aligned` to MNI space are registered."""
    rows = cohort.rows.reindex(columns=[name, "image"], fill_value="")
    t1s = {path: t1 for path, t1 in rows.itertuples(index=False) if t1 and not aligned}
    cohort, found, records = each_file(
        cohort, name, lambda path: _cached_series(name, path, t1s.get(path, ""), atlas, aligned)
    )
    return (
        with_block(cohort, name, pd.DataFrame(np.stack(found)).add_prefix(f"{name}_"), records)
        if found
        else cohort
    )


def check_files(cohort: Cohort) -> Cohort:
    """The cohort with the problems that can be found without registering or fitting anything."""
    cohort = with_transcripts(with_speech(cohort))
    for name in SERIES:
        cohort = each_file(cohort, name, lambda path, name=name: _check_series(name, path))[0]  # type: ignore[misc]
    return cohort


def each_file(
    cohort: Cohort, column: str, work: Callable[[str], Any]
) -> tuple[Cohort, list[Any], np.ndarray]:
    """The cohort with any problems, what `work` made of each good file, and each row's record."""
    rows = cohort.rows
    cells = rows.loc[known(rows, column), column].unique().tolist() if column in rows else []

    def attempt(cell: str) -> Any:
        try:
            return work(cell)
        except MissingExtra:
            raise
        except InputError as error:
            return error

    found = dict(zip(cells, on_all_cores(attempt, cells, f"Reading {column}"), strict=True))
    good = [cell for cell in cells if not isinstance(found[cell], InputError)]
    records = pd.Index(good, dtype=str).get_indexer(rows.get(column, [""] * len(rows)))
    problems = [
        Problem("note", str(found[row[column]]), KEPT_WITHOUT, row["file"], int(row["row"]), column)
        for row in rows[known(rows, column) & (records < 0)].to_dict("records")
    ]
    return cohort.noting(problems), [found[c] for c in good], records


def _check_series(name: str, path: str) -> Any:
    volumes = math.prod(probe_scan(path).shape[3:])
    return (
        _naming(path, check_volumes, volumes)
        if name == "fmri"
        else _naming(path, read_gradients, path, volumes)
    )


def _naming(path: str, work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return work(*arguments)
    except InputError as error:
        raise type(error)(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error


def _cached_series(name: str, path: str, t1: str, atlas: str, aligned: bool) -> np.ndarray:
    gradients = _check_series(name, path)
    sources = [file for each in (path, t1, atlas) if each for file in scan_files(each)]
    contents = [file_digest(file) for file in sources if file.is_file()]
    key = digest(FEATURES_VERSION, PIPELINE_VERSION, name, contents, atlas, aligned)
    file = cache_folder() / "regional" / f"{key[:32]}.npy"
    if not file.exists():
        values = _naming(path, _regional, path, t1, atlas, aligned, gradients)
        with atomic(file) as scratch:
            np.save(scratch, values.astype(np.float32).ravel())
    return np.load(file)


def _regional(
    path: str, t1: str, atlas: str, aligned: bool, gradients: Sequence | None
) -> np.ndarray:
    series = read_series(path)
    labels, regions = _labels(series, path, t1, atlas, aligned)
    if gradients is None:
        return connectivity(series.data, labels, regions)
    return regional_diffusion(series.data[..., gradients[0]], gradients[1], labels, regions)


def _labels(
    series: Scan, path: str, t1: str, name: str, aligned: bool
) -> tuple[np.ndarray, list[int]]:
    """The atlas on the series' grid, and its regions."""
    from neurojax.imaging.atlas import load_atlas

    atlas = load_atlas(name)
    if aligned:
        return atlas_on_grid(atlas.labels, series.data.shape[:3], series.affine), sorted(
            atlas.names
        )
    from neurojax.imaging.native import native_labels
    from neurojax.imaging.store import registered, registered_pet

    anatomy = registered(t1) if t1 and Path(t1).exists() else None
    fitted = registered_pet(path, anatomy if anatomy and anatomy.ok else None)
    return native_labels(fitted, name).data, sorted(atlas.names)


def atlas_on_grid(labels: Scan, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """The label at each voxel's centre, through world space."""
    from scipy import ndimage

    to_atlas = np.linalg.solve(labels.affine, affine)
    return ndimage.affine_transform(labels.data, to_atlas, output_shape=shape, order=0)
