"""What the compiled loops share.

They are plain loops over flat arrays, because numba is slow to compile array expressions.
Its cache watches only a kernel's own file: after editing this one, delete `__pycache__`.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from jaxtyping import Int32, Int64

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_NOT_FROM_PYTHON: dict[str, Any] = {"no_cpython_wrapper": True}
kernel = numba.njit(cache=True, nogil=True, **_OPTIONS)
helper = numba.njit(**_OPTIONS, **_NOT_FROM_PYTHON)

unsigned = np.uint64  # an unsigned index is not tested for counting from the end

_COUNT_LOG_COUNT = np.arange(1024) * np.log2(np.maximum(np.arange(1024), 1))


class Grey(NamedTuple):
    """Discretised voxels in groups: regions, or the slices of regions.

    A voxel's key is (group + 1) × MAX_LEVELS + level, both counted from 0, and 0 outside every
    group. So one volume serves all groups, and one comparison tells whether a neighbour belongs.
    The volume has a margin, so that no neighbour falls off it.
    """

    keys: Int32[np.ndarray, " volume"]
    positions: Int64[np.ndarray, " voxels"]  # in `keys`, group by group
    starts: Int64[np.ndarray, " groups+1"]  # in `positions`
    level_counts: Int64[np.ndarray, " groups"]


@helper
def count_log_count(count: int) -> float:
    """n log₂ n. The entropy of counts that sum to N is (N log₂ N − Σ n log₂ n) / N."""
    if count < len(_COUNT_LOG_COUNT):
        return _COUNT_LOG_COUNT[unsigned(count)]
    return count * np.log2(count)


@helper
def entropy(counts: Int64[np.ndarray, " bins"]) -> float:
    total, parts = 0, 0.0
    for count in counts:
        total += count
        parts += count_log_count(count)
    return (count_log_count(total) - parts) / total
