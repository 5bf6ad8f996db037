"""Terms that keep the age code `a` and the disease code `d` apart, under a decoder D(a, d)."""

import jax
import jax.numpy as jnp

from neurojax.objectives.rows import (
    difference,
    float32,
    gathered,
    matmul,
    rbf_kernel,
    row_mean,
    same,
    voxel_mean,
)
from neurojax.objectives.shapes import Axis, Codes, Ids, Images, Mask, Scalar, Weights


def conditional_hsic(
    age_codes: Codes, disease_codes: Codes, labels: Ids, *, axis_name: Axis = None
) -> Scalar:
    """Unbiased HSIC within each class of four rows or more, weighted by the class's size."""
    age_codes, disease_codes, labels = gathered((age_codes, disease_codes, labels), axis_name)
    classmates = same(labels, labels)
    pairs = classmates & ~jnp.eye(len(labels), dtype=bool)
    a, d = (rbf_kernel(codes, codes, pairs) for codes in (age_codes, disease_codes))
    size = classmates.sum(1)
    n = jnp.maximum(float32(size), 4.0)
    a_row, d_row = a.sum(1), d.sum(1)
    marginals = matmul(classmates, a_row) * d_row / (n - 1) - 2 * a_row * d_row
    return row_mean((jnp.sum(a * d, 1) + marginals / (n - 2)) / (n - 3), size >= 4)


def additivity(
    both: Images,
    age_only: Images,
    disease_only: Images,
    neither: Images,
    *,
    mask: Mask = None,
    axis_name: Axis = None,
) -> Scalar:
    """(D(a,d) - D(a,0) - D(0,d) + D(0,0))² a voxel. `neither` may be a single image."""
    interaction = difference(both, age_only) - (float32(disease_only) - float32(neither))
    return gathered(voxel_mean(interaction**2, mask), axis_name).mean()


def age_pathway(
    age_only: Images,
    images: Images,
    labels: Ids,
    *,
    mask: Mask = None,
    weights: Weights = None,
    axis_name: Axis = None,
) -> Scalar:
    """Squared error a voxel of D(a,0) against the controls, who are class 0."""
    errors = voxel_mean(difference(age_only, images) ** 2, mask)
    return row_mean(errors, labels == 0, weights, axis_name)


def disease_pathway(
    disease_effect: Images,
    age_only: Images,
    images: Images,
    labels: Ids,
    *,
    mask: Mask = None,
    weights: Weights = None,
    axis_name: Axis = None,
) -> Scalar:
    """Squared error a voxel of D(0,d) - D(0,0) against what D(a,0) leaves of the patients."""
    unexplained = difference(images, jax.lax.stop_gradient(age_only))
    errors = voxel_mean(difference(disease_effect, unexplained) ** 2, mask)
    return row_mean(errors, labels > 0, weights, axis_name)


def decorrelation(
    age_effect: Images, disease_effect: Images, *, mask: Mask = None, axis_name: Axis = None
) -> Scalar:
    """cos² between each row's D(a,0) - D(0,0) and D(0,d) - D(0,0); 0 where either vanishes."""
    a, d = float32(age_effect), float32(disease_effect)
    a_power, d_power = (voxel_mean(effect**2, mask) + 1e-8 for effect in (a, d))
    return gathered(voxel_mean(a * d, mask) ** 2 / a_power / d_power, axis_name).mean()
