"""Finding every region's voxels in one pass, and deciding which of them are measured."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int, Int32, Int64

from neurojax.errors import InputError
from neurojax.features.radiomics.settings import Settings

MAX_REGIONS = 4096
MAX_SLICES = 2**20  # each takes MAX_LEVELS of the 32-bit keys


@dataclass(frozen=True)
class Regions:
    """Voxels as flat positions in one volume, region by region."""

    numbers: Int64[np.ndarray, " regions"]
    sizes: Int64[np.ndarray, " regions"]
    positions: Int64[np.ndarray, " voxels"]

    @property
    def starts(self) -> Int64[np.ndarray, " regions+1"]:
        return np.concatenate([[0], self.sizes.cumsum()])

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts[:-1])

    def keep(self, voxels: Bool[np.ndarray, " voxels"]) -> "Regions":
        """These voxels alone, without the regions that are left with fewer than two."""
        if voxels.all() and (self.sizes > 1).all():
            return self
        sizes = self.sum(voxels)
        enough = sizes > 1
        positions = self.positions[voxels & enough.repeat(self.sizes)]
        return Regions(self.numbers[enough], sizes[enough], positions)


def find_regions(labels: Int32[np.ndarray, "x y z"]) -> Regions:
    positions = np.flatnonzero(labels != 0)
    owners = labels.take(positions)
    if len(owners) and (low := int(owners.min())) < (high := int(owners.max())):
        narrow = (owners - np.int64(low)).astype(np.min_scalar_type(high - low))
        order = np.argsort(narrow, kind="stable")  # a radix sort, up to 16 bits
        positions, owners = positions[order], owners[order]
    starts = run_starts(owners)
    if len(starts) - 1 > MAX_REGIONS:
        raise InputError(
            f"The label map has {len(starts) - 1:,} different values, and the limit is "
            f"{MAX_REGIONS:,}. Check that it is a label map and not a scan."
        )
    return Regions(owners[starts[:-1]].astype(np.int64), np.diff(starts), positions)


def run_starts(values: Int[np.ndarray, " n"]) -> Int64[np.ndarray, " runs+1"]:
    """Where each run of equal values starts, and where the last one ends."""
    changes = np.ones(len(values) + 1, bool)
    changes[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(changes)


def resegment(regions: Regions, volume: Float[np.ndarray, "x y z"], settings: Settings) -> Regions:
    """IBSI's intensity mask: the voxels that have a value, in range and not an outlier."""
    values, (low, high) = volume.take(regions.positions), settings.intensity_range
    regions = regions.keep(np.isfinite(values) & (low <= values) & (values <= high))
    if settings.outlier_sigmas is None:
        return regions
    values = volume.take(regions.positions)
    gaps = values - (regions.sum(values) / regions.sizes).repeat(regions.sizes)
    limits = settings.outlier_sigmas * np.sqrt(regions.sum(gaps**2) / regions.sizes)
    return regions.keep(np.abs(gaps) <= limits.repeat(regions.sizes))


def by_slice(
    regions: Regions, shape: tuple[int, ...], axis: int
) -> tuple[Regions, Int64[np.ndarray, " groups+1"], Int64[np.ndarray, "2 groups"]]:
    """The voxels in slice order, each slice's start, and its region's row and its own index."""
    rows = np.arange(len(regions.numbers)).repeat(regions.sizes)
    groups = rows * shape[axis] + np.unravel_index(regions.positions, shape)[axis]
    order = np.argsort(groups, kind="stable")
    starts = run_starts(groups[order])
    if len(starts) > MAX_SLICES:
        raise InputError(f"The regions have over {MAX_SLICES:,} slices in all. Measure fewer.")
    places = np.array(np.divmod(groups[order[starts[:-1]]], shape[axis]))
    return replace(regions, positions=regions.positions[order]), starts, places
