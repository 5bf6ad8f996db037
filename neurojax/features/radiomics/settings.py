"""What to measure, and how."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal

from neurojax.errors import InputError

FAMILIES = ("shape", "firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm")
MAX_LEVELS = 1024  # a power of two; a co-occurrence matrix has its square of cells
MAX_DISTANCE = 10


@dataclass(frozen=True)
class Settings:
    """The defaults give PyRadiomics' 107 features, in 3D, with 32 grey levels in each region."""

    families: Sequence[str] = FAMILIES  # also "shape2D"
    bins: int = 32
    bin_width: float | None = None  # replaces `bins`
    dimensions: Literal["3D", "2.5D", "2D"] = "3D"
    axis: int = 2  # the axis across the slices, for 2.5D, 2D and shape2D
    merge_directions: bool = False
    distances: Sequence[int] = (1,)  # in voxels, for glcm, gldm and ngtdm
    wavelet: str = ""  # a PyWavelets name, such as "coif1"
    log_sigmas_mm: Sequence[float] = ()
    resample_mm: float | None = None
    intensity_range: Sequence[float] = (-inf, inf)
    outlier_sigmas: float | None = None
    like_pyradiomics: bool = False  # its conventions where they depart from IBSI's

    def __post_init__(self) -> None:
        known = (*FAMILIES, "shape2D")
        limits, distances = self.intensity_range, range(1, MAX_DISTANCE + 1)
        self._need("families", _among(self.families, known), f"some of {', '.join(known)}")
        self._need("bins", self.bins in range(2, MAX_LEVELS + 1), f"from 2 to {MAX_LEVELS}")
        self._need("dimensions", self.dimensions in ("3D", "2.5D", "2D"), "3D, 2.5D or 2D")
        self._need("axis", self.axis in range(3), "0, 1 or 2")
        self._need("distances", _among(self.distances, distances), f"from 1 to {MAX_DISTANCE}")
        self._need("log_sigmas_mm", all(0 < s < inf for s in self.log_sigmas_mm), "positive")
        self._need("intensity_range", len(limits) == 2 and limits[0] < limits[1], "low, then high")
        for name in ("bin_width", "resample_mm", "outlier_sigmas"):
            value = getattr(self, name)
            self._need(name, value is None or 0 < value < inf, "positive")
        if self.wavelet:
            import pywt

            found = self.wavelet in pywt.wavelist(kind="discrete")
            self._need("wavelet", found, "a discrete wavelet such as coif1, haar or db2")

    def _need(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise InputError(f"Radiomics: {name} must be {wanted}, not {getattr(self, name)!r}.")

    @property
    def texture_axes(self) -> tuple[int, ...]:
        """The axes along which voxels are neighbours."""
        return tuple(a for a in range(3) if self.dimensions == "3D" or a != self.axis)


def _among(chosen: Sequence, known: Sequence) -> bool:
    return len(chosen) > 0 and all(one in known for one in chosen)
