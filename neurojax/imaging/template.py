"""The ICBM152 2009a template that nilearn ships, on grids that all fill one box."""

import importlib.util
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from jaxtyping import Float

from neurojax.imaging.sampling import Matrix, antialias, axis_weights, scaling, separable

BOX_MM = np.array([160, 192, 176])
CENTRE = np.array([0.0, -17.0, 5.0])


def grid_shape(mm: float) -> tuple[int, ...]:
    return tuple(round(side / mm) for side in BOX_MM.tolist())


def grid_affine(mm: float) -> Matrix:
    return scaling(mm, CENTRE - mm * (np.array(grid_shape(mm)) - 1) / 2)


def between(source_mm: float, target_mm: float, blur_mm: float = 0.0) -> list[np.ndarray]:
    """The matrices that blur a volume on one template grid and carry it to another."""
    return _weights(grid_affine(source_mm), grid_shape(source_mm), target_mm, blur_mm / source_mm)


def _weights(affine: Matrix, shape: tuple[int, ...], mm: float, sigma: float) -> list[np.ndarray]:
    voxels = np.linalg.inv(affine) @ grid_affine(mm)
    return [
        axis_weights(size, voxels[axis, 3] + voxels[axis, axis] * np.arange(count), sigma)
        for axis, (size, count) in enumerate(zip(shape, grid_shape(mm), strict=True))
    ]


def package_folder(name: str) -> Path | None:
    """Where a package is installed, found without the seconds that importing it takes."""
    spec = importlib.util.find_spec(name)
    return Path(spec.origin).parent if spec and spec.origin else None


@cache
def _read(name: str) -> tuple[np.ndarray, Matrix]:
    file = f"datasets/data/mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz"
    image = nib.Nifti1Image.from_filename(f"{package_folder('nilearn')}/{file}")
    return np.ascontiguousarray(image.dataobj), image.affine


@cache
def template(name: str, mm: float) -> Float[np.ndarray, "x y z"]:
    """`t1` (brain only, white matter at 1), or the fraction of `brain`, `gm` or `wm`."""
    data, affine = _read("t1" if name == "brain" else name)
    data = data > 0 if name == "brain" else data / np.float32(222 if name == "t1" else 255)
    return separable(data.astype(np.float32), _weights(affine, data.shape, mm, antialias(mm)))


@cache
def brain_and_rim(mm: float, rim_mm: float = 4.0) -> Float[np.ndarray, "x y z"]:
    """Where a head can be compared with the template: its brain, and the dark skull around it."""
    blurred = separable(template("brain", 2.0), between(2.0, mm, rim_mm))
    return np.clip((blurred - 0.06) / 0.2, 0, 1)


@cache
def cavity() -> Float[np.ndarray, "x y z"]:
    """On the 2 mm grid, above 0.5 inside the skull: the template's brain and 2 mm of fluid."""
    return np.minimum(1, separable(template("brain", 2.0), between(2.0, 2.0, 3.0)) / 0.56)
