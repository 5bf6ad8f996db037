import jax
import jax.numpy as jnp
import numpy as np
import pytest

from neurojax.models.flows import Householder, Latent, sample_and_kl

ENCODINGS = np.random.default_rng(0).normal(size=(2, 3)).astype(np.float32)


def bent(latent, spread=0.3):
    """Random parameters: the initial ones make every spline the identity."""
    shapes = jax.eval_shape(lambda: latent.init(jax.random.key(0), ENCODINGS))
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: rng.normal(0, spread, x.shape).astype(np.float32), shapes)


def test_householder_is_the_reflection_matrix():
    v, z = np.array([1.0, -2.0, 0.5]), np.array([0.3, 0.1, -4.0])
    mirror = np.eye(3) - 2 * np.outer(v, v) / (v @ v)
    y, log_det = Householder(v).forward_and_log_det(z)
    np.testing.assert_allclose(y, mirror @ z, atol=1e-6)
    np.testing.assert_allclose(Householder(v).inverse(y), z, atol=1e-6)
    assert log_det == 0


@pytest.mark.parametrize("flows", [("householder",), ("householder", "spline")])
def test_density_integrates_to_one_and_only_a_spline_is_not_gaussian(flows):
    latent, axis = Latent(2, flows, steps=2), np.linspace(-12, 12, 500, dtype=np.float32)
    points = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 1, 2).repeat(2, axis=1)
    params = bent(latent)
    log_density = jax.jit(lambda p: latent.apply(p, ENCODINGS).log_prob(points))(params)
    mass = np.exp(log_density) * (axis[1] - axis[0]) ** 2
    np.testing.assert_allclose(mass.sum(0), 1, atol=3e-3)

    z = points[:, 0].astype(float)
    covariance = np.cov(z.T, aweights=mass[:, 0], ddof=0)
    entropy = -np.sum(mass[:, 0] * np.asarray(log_density[:, 0])) / mass[:, 0].sum()
    from_gaussian = np.linalg.slogdet(2 * np.pi * np.e * covariance)[1] / 2 - entropy
    assert from_gaussian > 0.02 if "spline" in flows else abs(from_gaussian) < 2e-3


def test_log_determinant_matches_autodiff_and_the_inverse_undoes_the_flow():
    latent = Latent(4, steps=2)
    noise = np.random.default_rng(2).normal(0, 2, (20, 1, 4)).astype(np.float32)

    @jax.jit
    def check(params):
        flow = latent.apply(params, ENCODINGS[:1]).bijector
        z, log_det = flow.forward_and_log_det(noise)
        return log_det[:, 0], jax.vmap(jax.jacfwd(flow.forward))(noise), flow.inverse(z)

    log_det, jacobian, back = check(bent(latent, 0.2))
    assert np.ptp(log_det) > 0.5
    np.testing.assert_allclose(log_det, np.linalg.slogdet(jacobian[:, 0, :, 0])[1], atol=1e-4)
    np.testing.assert_allclose(back, noise, atol=1e-3)


def test_monte_carlo_kl_matches_the_closed_form_for_rotated_gaussians():
    latent = Latent(2, ("householder",), steps=1)
    noise = np.random.default_rng(3).normal(size=(200_000, 1, 2)).astype(np.float32)

    @jax.jit
    def estimate(params):
        pair = [latent.apply(params, ENCODINGS[row : row + 1]) for row in (0, 1)]
        corners = jnp.eye(3, 2, -1)[:, None]
        return sample_and_kl(*pair, noise)[1][0], [q.bijector.forward(corners)[:, 0] for q in pair]

    kl, images = jax.device_get(estimate(bent(latent, 0.6)))
    (m0, s0), (m1, s1) = [(z[0], (z[1:] - z[0]).T @ (z[1:] - z[0])) for z in images]
    ratio, gap = np.linalg.solve(s1, s0), m1 - m0
    expected = (
        np.trace(ratio) + gap @ np.linalg.solve(s1, gap) - 2 - np.log(np.linalg.det(ratio))
    ) / 2
    assert expected > 0.05
    np.testing.assert_allclose(kl, expected, rtol=0.03)
