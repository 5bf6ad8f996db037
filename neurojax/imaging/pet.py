"""Linear registration of a PET or SPECT scan, by mutual information, so the tracer is no matter."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import linalg

from neurojax.imaging import align, warp
from neurojax.imaging import template as icbm
from neurojax.imaging.carry import pull, push_volume, seen
from neurojax.imaging.sampling import Matrix
from neurojax.imaging.similarity import mutual_information
from neurojax.io.scans import Scan

SATURATION = 1.6  # times bright tissue: a hot striatum, or its loss, does not move the fit


def _pose(stretch: Array, parameters: Float[Array, "3 4"]) -> Float[Array, "4 4"]:
    half = parameters[:, 0] / (2 * align.RADIUS_MM)
    skew = jnp.cross(jnp.eye(3), half)
    turn = jnp.eye(3) + 2 * (skew + skew @ skew) / (1 + half @ half)  # Cayley's formula
    return align.moved(turn * (1 + stretch * parameters[:, 1] / align.RADIUS_MM), parameters[:, 3])


@partial(jax.jit, static_argnames="mm")
def _fit(
    moving: Array, to_voxels: Array, fixed: Array, weight: Array, stretch: Array, mm: float
) -> tuple[Array, Array]:
    score = mutual_information(fixed / SATURATION, weight)
    return align.ascend(score, moving / SATURATION, to_voxels, partial(_pose, stretch), mm, 40)


@cache
def _brain_spectra() -> list[tuple[np.ndarray, np.ndarray]]:
    brain, weight = (
        icbm.template("brain", align.SEARCH_MM),
        icbm.brain_and_rim(align.SEARCH_MM, 12.0),
    )
    return align.turned_spectra(weight * (brain - np.average(brain, weights=weight)))


def _rigid_part(matrix: Matrix) -> Matrix:
    return align.about_centre(linalg.polar(matrix[:3, :3])[0], align.centre_of(matrix))


def _align(
    pet: Scan, fixed: dict[float, np.ndarray], starts: list[Matrix], stretch: bool
) -> tuple[Matrix, float]:
    for mm, volume in fixed.items():
        fits = []
        for start in starts:
            cube = align.near_brain(pet, start, mm)
            # The edge of a short field of view is no anatomy.
            weight = icbm.brain_and_rim(mm, 8.0) * (seen(pet, start, mm) + np.float32(1e-3))
            to_voxels = np.linalg.inv(cube.affine) @ start
            pose, score = _fit(cube.data, to_voxels, volume, weight, float(stretch), mm)
            fits.append((start @ np.asarray(pose), float(score)))
        best, information = max(fits, key=lambda fit: fit[1])
        starts = [best]
    return best, float(np.sqrt(1 - np.exp(-2 * max(information, 0))))  # as a correlation (Linfoot)


def _starts(pet: Scan) -> list[Matrix]:
    coarse = align.search_volume(pet)
    return align.search(Scan(np.minimum(coarse.data, 1), coarse.affine), _brain_spectra())


def pet_to_t1(pet: Scan, t1: Scan, to_t1: Matrix, outline: warp.Field) -> tuple[Matrix, float]:
    """The rigid map from a T1 scan's millimetres to a PET's, and a score from 0 to 1."""
    frame = _rigid_part(to_t1)
    head = align.near_brain(t1, frame, 2.0)
    # A dimmed scalp shares no intensity with the brain, which most tracers tell apart far better.
    cavity = push_volume(Scan(icbm.cavity(), icbm.grid_affine(2.0)), outline, to_t1, head)
    head = Scan(head.data * (0.25 + 0.75 * cavity), head.affine)
    fixed = {mm: pull(head, frame, warp.identity(), mm) for mm in (8.0, 4.0)}
    best, score = _align(pet, fixed, list(map(_rigid_part, _starts(pet))), stretch=False)
    return best @ np.linalg.inv(frame), score


def pet_to_template(pet: Scan) -> tuple[Matrix, float]:
    """With no T1: the map from the template to a PET, rigid with three scales, and its score."""
    fixed = {mm: icbm.template("t1", mm) for mm in (8.0, 4.0)}
    return _align(pet, fixed, _starts(pet), stretch=True)
