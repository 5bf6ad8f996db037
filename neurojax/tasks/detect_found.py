"""What a detector found in one scan: a mask and a score for each region, and so a box."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from nibabel.affines import apply_affine

from neurojax.cohort.cohort import Cohort
from neurojax.features.regions import Region
from neurojax.records import Predictions

Boxes = Float[np.ndarray, "regions 2 3"]  # lowest and highest corner in RAS mm; NaN for no box
CORNERS = [f"{axis}_{end}" for end in ("min", "max") for axis in "xyz"]


@dataclass(frozen=True)
class Found:
    """Only the labelled voxels are kept, so that a whole cohort's results fit in memory."""

    shape: tuple[int, ...]
    affine: Float[np.ndarray, "4 4"]
    regions: tuple[Region, ...]
    voxels: list[Int[np.ndarray, " size"]]  # flat, and sorted
    scores: Float[np.ndarray, " regions"]

    @classmethod
    def of(
        cls, places: np.ndarray, affine: np.ndarray, regions: tuple[Region, ...], scores: np.ndarray
    ) -> Self:
        """From a map of each voxel's place in `regions`, counted from 1."""
        labelled = np.flatnonzero(places).astype(np.int32)
        owner = places.take(labelled)
        voxels = [labelled[owner == place] for place in range(1, len(regions) + 1)]
        return cls(places.shape, affine, regions, voxels, scores * [len(v) > 0 for v in voxels])

    @property
    def volumes_ml(self) -> Float[np.ndarray, " regions"]:
        return (
            np.array(list(map(len, self.voxels))) * abs(np.linalg.det(self.affine[:3, :3])) / 1000
        )

    @property
    def boxes(self) -> Boxes:
        """Along the world's axes, around whole voxels."""
        boxes = np.full((len(self.regions), 2, 3), np.nan)
        half = np.abs(self.affine[:3, :3]).sum(axis=1) / 2
        for box, voxels in zip(boxes, self.voxels, strict=True):
            if len(voxels):
                points = apply_affine(
                    self.affine, np.transpose(np.unravel_index(voxels, self.shape))
                )
                box[:] = points.min(axis=0) - half, points.max(axis=0) + half
        return boxes

    def labels(self) -> Int[np.ndarray, "x y z"]:
        """The label map. A region that merges several numbers takes its first."""
        numbers = [region.numbers[0] for region in self.regions]
        labels = np.zeros(self.shape, np.int16 if max(numbers) < 2**15 else np.int32)
        for number, voxels in zip(numbers, self.voxels, strict=True):
            labels.flat[voxels] = number
        return labels


def as_predictions(found: Sequence[Found], rows: Cohort) -> Predictions:
    numbers = np.array([(one.scores, one.volumes_ml) for one in found])
    values = {
        f"{region.name}_{measure}": numbers[:, kind, place]
        for kind, measure in enumerate(("score", "ml"))
        for place, region in enumerate(found[0].regions if found else ())
    }
    return Predictions(np.zeros((len(found), len(rows.classes))), values, details=found)


def detections(predictions: pd.DataFrame) -> pd.DataFrame:
    """A row for each box: `input, region, score`, and its corners in world millimetres."""
    rows = [
        [name, region.name, score, *box.ravel()]
        for name, found in zip(predictions["input"], predictions["details"], strict=True)
        for region, score, box in zip(found.regions, found.scores, found.boxes, strict=True)
        if np.isfinite(box).all()
    ]
    return pd.DataFrame(rows, columns=["input", "region", "score", *CORNERS]).round(4)
