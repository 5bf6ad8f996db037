"""Simulated scans with the label maps that a detector learns from."""

from pathlib import Path

import numpy as np
from filelock import FileLock
from nibabel.affines import apply_affine
from scipy import ndimage

from neurojax.cohort import phantom, simulate
from neurojax.imaging.atlas import load_atlas
from neurojax.io.files import atomic
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import Scan, write_scan
from neurojax.io.tables import write_table


def render_labels(
    brain: phantom.Brain, atlas: Scan, grid: phantom.Grid, rng: np.random.Generator
) -> np.ndarray:
    """The atlas, deformed as `render_t1` deforms the template when given an equal `rng`."""
    inside, points = phantom.warp(brain, grid, rng)
    labels = np.zeros(grid.shape, np.int16)
    voxels = apply_affine(np.linalg.inv(atlas.affine), points.T).T
    labels[inside] = ndimage.map_coordinates(atlas.data, voxels, order=0)
    return labels


def simulate_labelled(folder: Path, people: int, voxel_mm: float) -> Path:
    """The table of one scan and label map a person. An existing folder is reused."""
    simulate.check_recipe(people, voxel_mm, "alzheimer", 0)
    rows = simulate.draw_visits(people, simulate.DISEASES["alzheimer"], np.random.default_rng(0))
    rows = rows.drop_duplicates("subject")
    rows["image"] = rows["subject"] + "_T1w.nii.gz"
    rows["segmentation"] = rows["subject"] + "_labels.nii.gz"
    grid, atlas = phantom.brain_grid(voxel_mm), load_atlas().labels

    def write(row: dict) -> None:
        brain = phantom.Brain(row["anatomy"], row["brain_age"], row["severity"])
        same_noise = [np.random.default_rng(row["session"]) for _ in range(2)]
        scan = phantom.render_t1(brain, simulate.SCANNERS[row["site"]], grid, same_noise[0])
        labels = render_labels(brain, atlas, grid, same_noise[1])
        write_scan(scratch / row["image"], np.ceil(scan).astype(np.int16), grid.affine)
        write_scan(scratch / row["segmentation"], labels, grid.affine)

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with atomic(folder) as scratch:
                on_all_cores(write, rows.to_dict("records"), "Simulating")
                columns = ["subject", "image", "segmentation", "age", "sex", "site"]
                write_table(scratch / "cohort.csv", rows[columns])
    return folder / "cohort.csv"
