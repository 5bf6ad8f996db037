"""Linear registration: a search over every position and many tilts, then gradient ascent."""

import itertools
from collections.abc import Callable
from functools import cache, partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from neurojax.imaging import template as icbm
from neurojax.imaging.sampling import Matrix, indices, regrid, sample, scaling, transform
from neurojax.imaging.similarity import local_correlation
from neurojax.io.scans import Scan

SEARCH_MM, SEARCH_SHAPE, PATTERN_SIDE = 8.0, (40, 48, 48), 28
PITCHES, ROLLS = (-45, -30, -15, 0, 15, 30, 45), (-20, 0, 20)  # degrees; yaws are as rolls
TYPICAL_SIZE = np.diag([0.93, 0.9, 0.84])  # ICBM152 is larger than most brains
STARTS = 3
RADIUS_MM = 60.0  # turns angles and strains into millimetres, so that one step size suits all


def about_centre(linear: np.ndarray, to: np.ndarray) -> Matrix:
    """The map that turns the template by `linear` and puts its centre at `to`."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, to - linear @ icbm.CENTRE
    return matrix


def centre_of(matrix: Matrix) -> np.ndarray:
    return (matrix @ [*icbm.CENTRE, 1])[:3]


def bright_level(data: np.ndarray) -> float:
    """The intensity of bright tissue, whatever the share of air and the few hottest voxels."""
    few = np.maximum(data[::2, ::2, ::2], 0)
    return float(np.percentile(few[few >= few.mean()], 75)) or 1.0


def near_brain(scan: Scan, to_scan: Matrix, mm: float) -> Scan:
    """A cube of one shape around the brain, with bright tissue at 1."""
    side = round(240 / mm)
    cube = regrid(scan, mm, (side, side, side), centre_of(to_scan))
    return Scan(cube.data / np.float32(bright_level(cube.data)), cube.affine)


def search_volume(scan: Scan) -> Scan:
    """The scan in coarse voxels along the world's axes, with bright tissue at 1."""
    weight = np.maximum(scan.data[::2, ::2, ::2], 0)
    centre = (scan.affine @ [*2 * np.array(ndimage.center_of_mass(weight)), 1])[:3]
    coarse = regrid(scan, SEARCH_MM, (56, 56, 56), centre)
    affine = scaling(SEARCH_MM, centre - SEARCH_MM * np.array(SEARCH_SHAPE) / 2)
    voxels = np.linalg.inv(coarse.affine) @ affine
    data = ndimage.affine_transform(coarse.data, voxels, output_shape=SEARCH_SHAPE, order=1)
    return Scan(np.maximum(data, 0) / np.float32(bright_level(data)), affine)


def turned_spectra(pattern: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each tilt, the spectrum of a pattern on the coarse template grid."""
    shape = (PATTERN_SIDE,) * 3
    affine = scaling(SEARCH_MM, -SEARCH_MM * (PATTERN_SIDE // 2))
    spectra = []
    for angles in itertools.product(PITCHES, ROLLS, ROLLS):
        turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ TYPICAL_SIZE
        voxels = np.linalg.inv(about_centre(turn, np.zeros(3)) @ icbm.grid_affine(SEARCH_MM))
        turned = ndimage.affine_transform(pattern, voxels @ affine, output_shape=shape, order=1)
        spectra.append((turn, fft.rfftn(turned, SEARCH_SHAPE).conj()))
    return spectra


def search(features: Scan, spectra: list[tuple[np.ndarray, np.ndarray]]) -> list[Matrix]:
    """A pattern's best pose at each pitch, best first. An FFT tries every shift at once."""
    spectrum, found = fft.rfftn(features.data), []
    for turn, pattern in spectra:
        match = fft.irfftn(spectrum * pattern, SEARCH_SHAPE)
        peak = np.add(np.unravel_index(match.argmax(), SEARCH_SHAPE), PATTERN_SIDE // 2)
        centre = features.affine @ [*peak % SEARCH_SHAPE, 1]
        found.append((match.max(), about_centre(turn, centre[:3])))
    tilts, value = len(ROLLS) ** 2, itemgetter(0)
    best = [max(found[at : at + tilts], key=value) for at in range(0, len(found), tilts)]
    return [pose for _, pose in sorted(best, key=value, reverse=True)]


def _local_contrast(data: np.ndarray, weight: np.ndarray) -> np.ndarray:
    def mean(volume: np.ndarray) -> np.ndarray:
        blur = partial(ndimage.gaussian_filter, sigma=1.5, truncate=2.5)
        return blur(volume * weight) / (blur(weight) + 1e-3)

    centred = data - mean(data)
    return weight * centred / np.sqrt(mean(centred**2) + 0.01)


@cache
def _template_spectra() -> list[tuple[np.ndarray, np.ndarray]]:
    pattern = _local_contrast(icbm.template("t1", SEARCH_MM), icbm.brain_and_rim(SEARCH_MM))
    return turned_spectra(pattern)


def ascend(
    score: Callable[[Array], Array],
    moving: Float[Array, "x y z"],
    to_voxels: Float[Array, "4 4"],
    pose: Callable[[Array], Float[Array, "4 4"]],
    mm: float,
    steps: int,
) -> tuple[Float[Array, "4 4"], Float[Array, ""]]:
    """The `pose` of the template's grid in which `moving` scores best, by Adam, and its score."""
    points = transform(icbm.grid_affine(mm), indices(icbm.grid_shape(mm)))

    def objective(parameters: Array) -> Array:
        return score(sample(moving, transform(to_voxels @ pose(parameters), points)))

    def step(index: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        parameters, first, second, _ = state
        value, gradient = jax.value_and_grad(objective)(parameters)
        first, second = 0.6 * first + 0.4 * gradient, 0.9 * second + 0.1 * gradient**2
        size = jnp.sqrt(second / (1 - 0.9 ** (index + 1))) + 1e-12
        rate = 0.25 * mm * (1 - index / steps)
        return parameters + rate * first / size, first, second, value

    zeros = jnp.zeros((3, 4))
    parameters, _, _, value = jax.lax.fori_loop(0, steps, step, (zeros, zeros, zeros, zeros[0, 0]))
    return pose(parameters), value


def moved(linear: Float[Array, "3 3"], shift: Float[Array, " 3"]) -> Float[Array, "4 4"]:
    return (
        jnp.eye(4).at[:3, :3].set(linear).at[:3, 3].set(shift + icbm.CENTRE - linear @ icbm.CENTRE)
    )


def affine_pose(parameters: Float[Array, "3 4"]) -> Float[Array, "4 4"]:
    return moved(jnp.eye(3) + parameters[:, :3] / RADIUS_MM, parameters[:, 3])


@partial(jax.jit, static_argnames="mm")
def _fit_affine(
    moving: Array, to_voxels: Array, fixed: Array, weight: Array, steps: int, mm: float
) -> tuple[Array, Array]:
    score = local_correlation(fixed, weight, icbm.between(mm, 8.0, 1.5 * mm))
    return ascend(score, moving, to_voxels, affine_pose, mm, steps)


def _refine(head: Scan, start: Matrix, mm: float, steps: int) -> tuple[Matrix, float]:
    fixed, weight = icbm.template("t1", mm), icbm.brain_and_rim(mm)
    to_voxels = np.linalg.inv(head.affine) @ start
    pose, score = _fit_affine(head.data, to_voxels, fixed, weight, steps, mm)
    return start @ np.asarray(pose), float(score)


def align_head(scan: Scan) -> tuple[Matrix, float]:
    """The affine map from the template's millimetres to a T1 scan's, and how well they match."""
    coarse = search_volume(scan)
    features = Scan(_local_contrast(coarse.data, np.ones_like(coarse.data)), coarse.affine)
    starts = search(features, _template_spectra())[:STARTS]
    best, _ = max((_refine(coarse, start, SEARCH_MM, 30) for start in starts), key=itemgetter(1))
    return _refine(near_brain(scan, best, 4.0), best, 4.0, 30)
