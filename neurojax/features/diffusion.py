"""Fractional anisotropy and mean diffusivity by region, from motion-corrected diffusion images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from neurojax.errors import InputError
from neurojax.features.connectivity import region_means, usable
from neurojax.io.extras import require
from neurojax.io.scans import gradient_files

UNWEIGHTED = 50  # s/mm², at most
HIGHEST_B = 1500  # above it the decay is no longer a tensor's


def read_gradients(path: str | Path, volumes: int) -> tuple[np.ndarray, Any]:
    """Which volumes a tensor is fitted to, and their gradient table, from NAME.bval and .bvec."""
    io, core = (require(f"dipy.{name}.gradients", "diffusion") for name in ("io", "core"))
    files = gradient_files(path)
    if absent := [file.name for file in files if not file.is_file()]:
        raise InputError(f"It needs {' and '.join(absent)} beside it.")
    try:
        values, vectors = io.read_bvals_bvecs(*map(str, files))
        if len(values) != volumes:
            raise ValueError(f"{len(values)} b-values for {volumes} volumes")
        weighted = values > UNWEIGHTED
        lowest = values[weighted].min(initial=np.inf)
        kept = values <= max(HIGHEST_B, 1.1 * lowest)
        table = core.gradient_table(values[kept], bvecs=np.nan_to_num(vectors[kept]))
    except (OSError, ValueError) as error:
        raise InputError(f"Its gradients do not fit it ({error}). Convert it again.") from error
    outer = np.einsum("vi,vj->vij", table.bvecs, table.bvecs)[weighted[kept]].reshape(-1, 9)
    if weighted.all() or len(outer) < 6 or np.linalg.matrix_rank(outer, 1e-3) < 6:
        raise InputError("A tensor needs a volume at b = 0 and six different directions.")
    return kept, table


def regional_diffusion(
    series: Float[np.ndarray, "x y z volumes"],
    gradients: Any,
    labels: Int[np.ndarray, "x y z"],
    regions: Sequence[int],
) -> Float[np.ndarray, "regions 2"]:
    """Mean FA, and mean MD in µm²/ms, of tensors fitted by weighted least squares."""
    inside = np.isin(labels, regions) & usable(series)
    if not inside.any():
        raise InputError("It covers none of the atlas's regions. Check its space.")
    tensors = require("dipy.reconst.dti", "diffusion").TensorModel(gradients).fit(series[inside])
    return region_means(np.stack([tensors.fa, 1e3 * tensors.md], axis=1), labels[inside], regions)
