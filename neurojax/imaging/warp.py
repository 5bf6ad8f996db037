"""Deformable registration: many small smooth steps, composed, up the local correlation.

A field holds displacements in the template's millimetres, on the grid `FIELD_MM`.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from neurojax.imaging import template as icbm
from neurojax.imaging.align import near_brain
from neurojax.imaging.sampling import Matrix, indices, sample, separable, transform
from neurojax.imaging.similarity import local_correlation
from neurojax.io.scans import Scan

FIELD_MM = 4.0
SMALLEST_JACOBIAN = 0.15
Field = Float[Array | np.ndarray, "3 x y z"]


class Level(NamedTuple):
    """One stage of the fit. All but `steps` are lengths in millimetres."""

    voxel: float
    steps: int
    stride: float  # a typical step
    window: float  # the correlation's Gaussian window
    fluid: float  # smooths each step
    elastic: float  # smooths the whole field after each step


COARSE = Level(voxel=4.0, steps=12, stride=3.0, window=10.0, fluid=10.0, elastic=1.5)
MEDIUM = Level(voxel=4.0, steps=20, stride=1.5, window=6.0, fluid=5.0, elastic=1.8)
FINE = Level(voxel=2.0, steps=14, stride=0.8, window=4.0, fluid=3.5, elastic=1.6)


def identity() -> Field:
    return np.zeros((3, *icbm.grid_shape(FIELD_MM)), np.float32)


def displaced(field: Field | list, mm: float) -> list:
    """Where each voxel of a template grid goes, in the template's millimetres."""
    points = transform(icbm.grid_affine(mm), indices(icbm.grid_shape(mm)))
    if mm != FIELD_MM:
        field = [separable(part, icbm.between(FIELD_MM, mm)) for part in field]
    return [point + part for point, part in zip(points, field, strict=True)]


def _after(field: Field | list, step: Field | list) -> list[Array]:
    """The field, read where `step` leads."""
    grid = indices(step[0].shape)
    voxels = [index + part / FIELD_MM for index, part in zip(grid, step, strict=True)]
    return [sample(part, voxels) for part in field]


@jax.jit
def compose(first: Field, second: Field) -> Field:
    return first + jnp.stack(_after(second, first))


@partial(jax.jit, static_argnames="mm")
def _deform(
    field: Field, moving: Array, to_voxels: Array, fixed: Array, weight: Array, steps: int,
    stride: float, filters: dict[str, list[Array]], mm: float,
) -> tuple[Field, Array]:  # fmt: skip
    score = local_correlation(fixed, weight, filters["window"])

    def seen_through(field: list[Array]) -> Array:
        return sample(moving, transform(to_voxels, displaced(field, mm)))

    # The warped scan is loop state, or XLA would interpolate it again for each of its six uses.
    def step(_: Array, state: tuple) -> tuple:
        field, velocity, warped, _ = state
        value, pull = jax.value_and_grad(score)(warped)
        force = [separable(pull * slope, filters["fluid"]) for slope in jnp.gradient(warped)]
        # Steps of even length: faint edges move as far as strong ones, and none far enough to fold.
        power = force[0] ** 2 + force[1] ** 2 + force[2] ** 2
        size = jnp.sqrt(separable(power, filters["spread"]) + 2 * jnp.mean(power) + 1e-30)
        velocity = [0.5 * (v + stride * f / size) for v, f in zip(velocity, force, strict=True)]
        composed = zip(velocity, _after(field, velocity), strict=True)
        field = [separable(v + d, filters["elastic"]) for v, d in composed]
        return field, velocity, seen_through(field), value

    start = (list(field), list(jnp.zeros_like(field)), seen_through(list(field)), jnp.zeros(()))
    parts, _, _, value = jax.lax.fori_loop(0, steps, step, start)
    return jnp.stack(parts), value


def deform(field: Field, head: Scan, to_scan: Matrix, level: Level) -> tuple[Field, float]:
    """Improve the field that, followed by `to_scan`, lays the template on a head; and its score."""
    mm = level.voxel
    side = (level.elastic / FIELD_MM) ** 2 / 2  # three taps: a narrow Gaussian cannot be sampled
    filters = {
        "window": icbm.between(mm, FIELD_MM, level.window),
        "fluid": icbm.between(mm, FIELD_MM, level.fluid),
        "spread": icbm.between(FIELD_MM, FIELD_MM, 2 * level.fluid),
        "elastic": [_diffusion(size, side) for size in icbm.grid_shape(FIELD_MM)],
    }
    fixed, weight = icbm.template("t1", mm), icbm.brain_and_rim(mm)
    head = near_brain(head, to_scan, mm)
    to_voxels = np.linalg.inv(head.affine) @ to_scan
    field, score = _deform(
        field, head.data, to_voxels, fixed, weight, level.steps, level.stride, filters, mm
    )
    return unfold(np.asarray(field)), float(score)


def _diffusion(size: int, side: float) -> np.ndarray:
    neighbours = side * (np.eye(size, k=1) + np.eye(size, k=-1))
    return (neighbours + np.diag(1 - neighbours.sum(1))).astype(np.float32)


def jacobian(field: Field | list, mm: float = FIELD_MM) -> Float[np.ndarray, "x y z"]:
    """How much each voxel of a template grid swells. At or below zero, the field has folded."""
    (a, b, c), (d, e, f), (g, h, i) = (np.gradient(part, mm) for part in displaced(field, mm))
    return a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)


def unfold(field: Field) -> Field:
    """Smooth the field just where it comes close to folding, until it no longer does."""
    blur = icbm.between(FIELD_MM, FIELD_MM, FIELD_MM)
    for _ in range(50):
        tight = jacobian(field) < SMALLEST_JACOBIAN
        if not tight.any():
            break
        share = np.minimum(1, 10 * separable(tight.astype(np.float32), blur))
        field = np.stack([part + share * (separable(part, blur) - part) for part in field])
    return field


@jax.jit
def invert(field: Field) -> Field:
    """The inverse field, by fixed-point iteration, damped to converge in swollen ventricles."""

    def step(_: Array, inverse: list[Array]) -> list[Array]:
        return [0.7 * v - 0.3 * d for v, d in zip(inverse, _after(field, inverse), strict=True)]

    return jnp.stack(jax.lax.fori_loop(0, 25, step, list(jnp.zeros_like(field))))
