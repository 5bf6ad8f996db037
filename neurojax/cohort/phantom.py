"""One invented person's scans, made by deforming the ICBM152 template. Lengths are in mm."""

from functools import lru_cache
from importlib.metadata import distribution
from typing import NamedTuple

import nibabel as nib
import numpy as np
from jaxtyping import Float
from scipy import ndimage

Volume = Float[np.ndarray, "x y z"]
Points = Float[np.ndarray, "3 n"]  # in MNI space
Blobs = tuple[tuple[tuple[float, float, float], tuple[float, float, float]], ...]

# Gaussians as (centre, deviations), each mirrored into the left hemisphere.
MEDIAL_TEMPORAL: Blobs = (
    ((24, -8, -22), (7, 8, 7)),  # amygdala, hippocampal head and entorhinal cortex
    ((28, -22, -15), (6, 8, 6)),
    ((27, -34, -6), (5, 6, 5)),
)
POSTERIOR_PUTAMEN: Blobs = (((28, -8, 3), (6, 9, 8)),)
STRIATUM: Blobs = (
    ((13, 13, 9), (4, 7, 6)),  # caudate
    ((23, 8, 0), (4, 6, 6)),
    ((28, -7, 3), (4, 7, 6)),
)
VENTRICLES: Blobs = (((12, 5, 17), (8, 20, 9)), ((22, -38, 16), (9, 14, 10)))

BOX_CENTRE, BOX_SIZE = np.array([0, -17, 6]), np.array([160, 192, 160])
TEMPLATE_ORIGIN, TEMPLATE_MM = np.array([-98, -134, -72], np.float32), 2
CSF, GREY = 0.3, 0.74  # the template's intensities, with white matter at 1
REFERENCE_AGE = 70.0
VENTRICLE_MM_A_YEAR, CORTEX_LOSS_A_YEAR = 0.1, 0.012
ATROPHY_LOSS = 0.2  # the share of grey matter lost at severity 1, where the weight is 1
SHAPE_MM, DENSITY_SPREAD = 1.2, 0.09  # how much people differ


class Grid(NamedTuple):
    """Where a scan's voxels lie. The affine leads to MNI space, so a tilted one tilts the head."""

    shape: tuple[int, ...]
    affine: Float[np.ndarray, "4 4"]

    def points(self) -> Points:
        voxels = np.indices(self.shape, np.float32).reshape(3, -1)
        return np.einsum("ij,jn->in", self.affine[:3, :3].astype("f4"), voxels) + self.origin

    @property
    def origin(self) -> Float[np.ndarray, "3 1"]:
        return self.affine[:3, 3:].astype("f4")

    @property
    def voxel_mm(self) -> Float[np.ndarray, " 3"]:
        return np.linalg.norm(self.affine[:3, :3], axis=0)


class Brain(NamedTuple):
    """A person at one visit. The same `anatomy` seed gives the same person on any grid."""

    anatomy: int
    brain_age: float = REFERENCE_AGE
    atrophy: float = 0.0  # medial temporal; 1 is a typical patient
    denervation: float = 0.0  # of the posterior putamen; 1 is a typical patient
    asymmetry: float = 0.0  # of either loss, from -1 (left only) to 1 (right only)


class Scanner(NamedTuple):
    """A site's signature. `noise` and `bias` are shares of white matter's intensity."""

    seed: int = 0  # of the bias field
    gain: float = 1000.0
    gamma: float = 1.0
    bias: float = 0.04
    blur_mm: float = 1.0
    noise: float = 0.03


class Template(NamedTuple):
    t1: Volume
    grey: Volume  # the intensity lost if all grey matter became fluid
    near_brain: Volume
    ventricle_pull: Float[np.ndarray, "3 x y z"]  # towards the lateral ventricles, at most 1 mm


def brain_grid(voxel_mm: float) -> Grid:
    """The RAS grid that just holds the brain: 40 × 48 × 40 at 4 mm."""
    shape = np.ceil(BOX_SIZE / voxel_mm).astype(int)
    affine = np.diag([voxel_mm, voxel_mm, voxel_mm, 1.0])
    affine[:3, 3] = BOX_CENTRE - voxel_mm * (shape - 1) / 2
    return Grid(tuple(shape.tolist()), affine)


def render_t1(brain: Brain, scanner: Scanner, grid: Grid, rng: np.random.Generator) -> Volume:
    """A T1-weighted scan, zero outside the brain. `rng` draws what differs between rescans."""
    template = _template(grid)
    inside, points = warp(brain, grid, rng)
    density = _random_field(np.random.default_rng([brain.anatomy, 1]), grid, 14.0)[inside]
    cortex = np.clip((points[2] + 10) / 30, 0, 1)  # ageing spares the medial temporal lobes
    loss = DENSITY_SPREAD * density
    loss += CORTEX_LOSS_A_YEAR * (brain.brain_age - REFERENCE_AGE) * cortex
    loss += ATROPHY_LOSS * brain.atrophy * _side(brain, points) * _blobs(points, MEDIAL_TEMPORAL)
    image = np.zeros(grid.shape, np.float32)
    image[inside] = _at(template.t1, points) - np.minimum(loss, 1) * _at(template.grey, points)
    return _acquire(image, image > CSF / 2, scanner, grid, rng)


def render_dat(brain: Brain, scanner: Scanner, grid: Grid, rng: np.random.Generator) -> Volume:
    """A dopamine-transporter scan as SPECT sees it: a bright striatum, blurred and noisy."""
    inside, points = warp(brain, grid, rng)
    binding = 4.0 * np.random.default_rng([brain.anatomy, 2]).lognormal(sigma=0.2)
    binding *= np.exp(-0.006 * (brain.brain_age - REFERENCE_AGE))
    loss = brain.denervation * _side(brain, points) * _blobs(points, POSTERIOR_PUTAMEN)
    tissue, uptake = np.zeros((2, *grid.shape), np.float32)
    tissue[inside] = np.minimum(_at(_template(grid).t1, points) / GREY, 1)
    uptake[inside] = binding * _blobs(points, STRIATUM) * np.exp(-0.5 * loss)
    camera = scanner._replace(blur_mm=3 + scanner.blur_mm, noise=4 * scanner.noise)
    return _acquire(tissue + uptake, tissue > CSF / 2 / GREY, camera, grid, rng)


def loss_map(grid: Grid, region: Blobs) -> Volume:
    """How strongly disease in a region changes each voxel of the average brain, at most 1."""
    points = grid.points()
    signal = _at(_template(grid).grey, points)
    if region == POSTERIOR_PUTAMEN:
        signal = _blobs(points, STRIATUM)
    weights = (signal * _blobs(points, region)).reshape(grid.shape)
    return weights / weights.max()


def warp(brain: Brain, grid: Grid, rng: np.random.Generator) -> tuple[np.ndarray, Points]:
    """The voxels in or near the brain, and the point of the template that each one shows."""
    template, points = _template(grid), grid.points()
    inside = _at(template.near_brain, points, order=0).reshape(grid.shape)
    points = points[:, inside.ravel()]
    person = np.random.default_rng([brain.anatomy, 0])
    points += SHAPE_MM * np.stack([_random_field(person, grid, 16.0)[inside] for _ in range(3)])
    points += rng.normal(0, 0.3, (3, 1))  # no registration is exact
    growth = VENTRICLE_MM_A_YEAR * (brain.brain_age - REFERENCE_AGE) + person.normal(0, 0.25)
    points += growth * np.stack([_at(pull, points, order=0) for pull in template.ventricle_pull])
    return inside, points


def _acquire(
    image: Volume, mask: np.ndarray, scanner: Scanner, grid: Grid, rng: np.random.Generator
) -> Volume:
    """The image through a scanner's contrast, blur, bias field and Rician noise."""
    bias = _random_field(np.random.default_rng(scanner.seed), grid, 60.0)
    bias += 0.5 * _random_field(rng, grid, 60.0)
    image = np.maximum(image, 0) ** scanner.gamma
    image = ndimage.gaussian_filter(image, scanner.blur_mm / grid.voxel_mm, truncate=3.0)
    signal = (image * np.exp(scanner.bias * bias))[mask]
    real, imaginary = scanner.noise * rng.standard_normal((2, len(signal)), np.float32)
    scan = np.zeros(grid.shape, np.float32)
    scan[mask] = scanner.gain * np.hypot(signal + real, imaginary)
    return scan


def _random_field(rng: np.random.Generator, grid: Grid, length_mm: float) -> Volume:
    """Smooth noise of variance 1 and the given correlation length, fixed in MNI space.

    It is a sum of plane waves. Each factorises over the axes of any grid, so this is one product.
    """
    waves = 48
    frequencies = rng.normal(0, 1 / length_mm, (waves, 3))
    phases = rng.uniform(0, 2 * np.pi, waves) + frequencies @ grid.affine[:3, 3]
    steps = (frequencies @ grid.affine[:3, :3]).T
    x, y, z = (
        np.exp(1j * np.outer(np.arange(size), step)).astype(np.complex64)
        for size, step in zip(grid.shape, steps, strict=True)
    )
    z *= np.sqrt(2 / waves) * np.exp(1j * phases)
    return ((x[:, None] * y) @ z.T).real


def _blobs(points: Points, blobs: Blobs) -> Float[np.ndarray, " n"]:
    mirrored = np.stack([np.abs(points[0]), points[1], points[2]])
    centres, deviations = np.array(blobs, np.float32).transpose(1, 0, 2)[..., None]
    return np.minimum(np.exp(-0.5 * (((mirrored - centres) / deviations) ** 2).sum(1)).sum(0), 1)


def _side(brain: Brain, points: Points) -> Float[np.ndarray, " n"]:
    return 1 + brain.asymmetry * np.sign(points[0])


def _at(volume: np.ndarray, points: Points, order: int = 1) -> np.ndarray:
    """A template volume's values at points of MNI space."""
    voxels = (points - TEMPLATE_ORIGIN[:, None]) / TEMPLATE_MM
    return ndimage.map_coordinates(volume, voxels, order=order)


def _template(grid: Grid) -> Template:
    """The template, blurred as a voxel of this grid would average it."""
    return _blurred_template(round(float(grid.voxel_mm.mean()) / 12**0.5 / TEMPLATE_MM, 2))


@lru_cache(maxsize=4)
def _blurred_template(sigma_voxels: float) -> Template:
    t1, grey, white = (_read_icbm152(name) for name in ("t1", "gm", "wm"))
    t1, grey, white = t1 / 223, grey / 255, white / 255
    affine = nib.affines.from_matvec(TEMPLATE_MM * np.eye(3), TEMPLATE_ORIGIN)
    central = _blobs(Grid(t1.shape, affine).points(), VENTRICLES).reshape(t1.shape) > 0.2
    ventricles = np.clip(1 - grey - white, 0, 1) * central
    pull = np.stack(np.gradient(ndimage.gaussian_filter(ventricles, 5 / TEMPLATE_MM)))
    return Template(
        ndimage.gaussian_filter(t1, sigma_voxels),
        ndimage.gaussian_filter(grey * np.maximum(t1 - CSF, 0), sigma_voxels),
        ndimage.maximum_filter(t1 > CSF / 2, 5),
        pull / np.linalg.norm(pull, axis=0).max(),
    )


def _read_icbm152(name: str) -> Volume:
    """One of nilearn's bundled maps at 2 mm, found by path since nilearn is slow to import."""
    file = f"nilearn/datasets/data/mni_icbm152_{name}_tal_nlin_sym_09a_converted.nii.gz"
    image = nib.Nifti1Image.from_filename(str(distribution("nilearn").locate_file(file)))
    return np.asarray(image.dataobj)[::TEMPLATE_MM, ::TEMPLATE_MM, ::TEMPLATE_MM].astype("f4")
