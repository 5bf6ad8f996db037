"""CDAA's training objective: every term, wired to NeuroFact-Net."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from neurojax.imaging.augment import Augmentation, change, draw_changes
from neurojax.models.barrier import unfused
from neurojax.models.neurofact import NeuroFactNet, Patches, Posterior, patch_shape, to_patches
from neurojax.objectives import contrastive, disentangle, elbo, invariance, mmd, trajectory
from neurojax.objectives.counterfactual import counterfactual_match, counterfactual_shift
from neurojax.objectives.rows import Codes, Ids, Scalar, row_mean, voxel_mean
from neurojax.training.batches import Batch
from neurojax.training.frugal import row_by_row

Terms = dict[str, Scalar]
Targets = tuple[Patches, Float[Array, " n"]]
BANK_ROWS = 128
PERTURBATION = 0.1  # of the disease code, for the stability term
TRAJECTORIES: dict[str, Callable[..., Scalar]] = {
    "smooth": trajectory.trajectory_smoothness,
    "prior": trajectory.trajectory_prior,
}


class Running(NamedTuple):
    bank: mmd.Bank
    moments: invariance.Moments
    centres: contrastive.Centres


def centred_patches(volumes: Float[Array, "n x y z channels"], constants: PyTree) -> Patches:
    """Deviations from the training mean, which is D(0, 0), in the network's layout."""
    deviations = (jnp.float32(volumes) - constants["mean"]) / constants["scale"]
    patches = to_patches(deviations, patch_shape(volumes.shape[1:]))
    return unfused(patches)  # else sums run over the short axes, slowly


@dataclass(frozen=True)
class Cdaa:
    """The training loop's Learner.

    A batch has `x`, `scores`, `label`, `age`, `stratum`, `person`, `years` and `weight`.
    The constants are the inputs' `mean` and `scale`, `trust`, and the terms' `weights`.
    """

    net: NeuroFactNet
    augmentation: Augmentation | None = None
    conditional: bool = True
    trajectory: str = "smooth"
    rematerialise: bool = False

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, Running]:
        net = self.net
        params = net.init(key, centred_patches(batch["x"], constants), batch["scores"])["params"]
        return params, Running(
            mmd.init_bank(BANK_ROWS, net.disease_width),
            invariance.init_moments(net.classes, net.strata, net.disease_width),
            contrastive.init_centres(net.classes, net.disease_width),
        )

    def loss(
        self, params: PyTree, state: Running, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Scalar, tuple[Running, Terms]]:
        net = self.net.bind({"params": params})
        augment_key, age_key, disease_key, nudge_key = jax.random.split(key, 4)
        look = partial(self._look, params, constants)
        rows = batch["x"], batch["scores"], draw_changes(augment_key, len(batch["x"]))
        (age, disease), targets = row_by_row(look, *rows) if self.rematerialise else look(*rows)
        a, d = sample(age_key, age), sample(disease_key, disease)
        logits, predicted_age = net.heads(a, d, constants["trust"])
        labels, weights, means = batch["label"], batch["weight"], (age.mean, disease.mean)
        aligning, bank, moments = self._alignment(net, disease.mean, batch, state)
        gathering, centres = contrast(net, disease.mean, batch, state.centres, nudge_key)
        terms = {
            **_decoding(net, a, d, targets, batch, centres),
            "kl_age": elbo.gaussian_kl(*age),
            "kl_disease": elbo.gaussian_kl(*disease),
            "classification": elbo.cross_entropy(logits, labels, weights=weights),
            "age": elbo.age_error(predicted_age, batch["age"]),
            "independence": independence(*means, labels),
            "trajectory": TRAJECTORIES[self.trajectory](
                jnp.concatenate(means, -1), batch["person"], batch["years"]
            ),
            **aligning,
            **gathering,
        }
        total = jnp.stack([constants["weights"][name] * term for name, term in terms.items()]).sum()
        return total, (Running(bank, moments, centres), terms)

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Float[Array, " batch"]:
        """The weighted errors of class, age and reconstruction, from the codes' means."""
        net, weights = self.net.bind({"params": params}), constants["weights"]
        patches = centred_patches(batch["x"], constants)
        a, d = (q.mean for q in net.encode(patches, batch["scores"], constants["trust"]))
        logits, age = net.heads(a, d, constants["trust"])
        nats = -jnp.sum(
            jax.nn.one_hot(batch["label"], net.classes) * jax.nn.log_softmax(logits), -1
        )
        (target, rest), share = projected(net, patches), net.share
        missed = jnp.float32(net.effect(a, d)) - target
        return (
            weights["classification"] * batch["weight"] * nats
            + weights["age"] * jnp.nan_to_num(age - batch["age"]) ** 2
            + weights["reconstruction"] * (share * voxel_mean(missed**2) + rest)
        )

    def _look(
        self, params: PyTree, constants: PyTree, volumes: Array, scores: Array, draws: Array
    ) -> tuple[tuple[Posterior, Posterior], Targets]:
        """All that touches voxels. Rows do not meet here."""
        net = self.net.bind({"params": params})
        seen = change(draws, volumes, self.augmentation) if self.augmentation else volumes
        posteriors = net.encode(centred_patches(seen, constants), scores, constants["trust"])
        return posteriors, projected(net, centred_patches(volumes, constants))

    def _alignment(
        self, net: Any, d: Codes, batch: Batch, state: Running
    ) -> tuple[Terms, mmd.Bank, invariance.Moments]:
        """Terms that take the stratum out of d: within each class, or over everyone."""
        labels = batch["label"] if self.conditional else jnp.zeros_like(batch["label"])
        strata, weights = batch["stratum"], batch["weight"]
        discrepancy, bank = mmd.stratum_mmd(d, labels, strata, batch["person"], state.bank)
        divergence, moments = invariance.gaussian_invariance(
            d, labels, strata, state.moments, weights=weights
        )
        guesses = net.adversary(invariance.reverse_gradient(d))
        adversary = invariance.adversary_loss(guesses, labels, strata, weights=weights)
        return {"mmd": discrepancy, "adversary": adversary, "invariance": divergence}, bank, moments


def independence(a: Codes, d: Codes, labels: Ids) -> Scalar:
    """HSIC of d with a, and again with brain age, which the rest of a would drown.

    Each number of d is scaled first: a probe reads a faint one as easily as a strong one.
    """
    d = d / jnp.sqrt(d.var(axis=0) + 1e-4)
    whole, age = (disentangle.conditional_hsic(part, d, labels + 1) for part in (a, a[:, :1]))
    return whole + age


def sample(key: PRNGKeyArray, posterior: Posterior) -> Codes:
    noise = jax.random.normal(key, posterior.mean.shape)
    return posterior.mean + jnp.exp(posterior.log_variance / 2) * noise


def contrast(
    net: Any, d: Codes, batch: Batch, centres: contrastive.Centres, key: PRNGKeyArray
) -> tuple[Terms, contrastive.Centres]:
    labels, people, weights = batch["label"], batch["person"], batch["weight"]
    projected = net.projection(d)
    nudged = net.projection(d + PERTURBATION * jax.random.normal(key, d.shape))
    centre, centres = contrastive.centre_loss(d, labels, centres, weights=weights)
    return {
        "supcon": contrastive.supcon(projected, labels, people, weights=weights),
        "hard_negatives": contrastive.hard_negatives(projected, labels, people, weights=weights),
        "stability": contrastive.stability(projected, nudged),
        "centre": centre,
    }, centres


def _decoding(
    net: Any, a: Codes, d: Codes, targets: Targets, batch: Batch, centres: contrastive.Centres
) -> Terms:
    """The terms on images: three decoder passes, or four if the decoder is not additive."""
    labels = batch["label"]
    (target, rest), share = targets, net.share
    age_effect, disease_effect = net.effect(a, None), net.effect(None, d)
    both = age_effect + disease_effect if net.additive else net.effect(a, d)
    # The scan keeps what the codes do not hold, or MMD would only see that it had been blurred.
    converted = net.effect(None, counterfactual_shift(d, centres.means))
    real = _pooled(target)
    edited = real + _pooled(converted) - _pooled(disease_effect)
    patients = disentangle.disease_pathway(disease_effect, age_effect, target, labels)
    controls = disentangle.age_pathway(age_effect, target, labels)
    terms = {
        "reconstruction": share * elbo.reconstruction_error(both, target) + rest.mean(),
        "age_pathway": share * controls + row_mean(rest, labels == 0),
        "disease_pathway": share * patients + row_mean(rest, labels > 0),
        "decorrelation": disentangle.decorrelation(age_effect, disease_effect),
        "counterfactual": counterfactual_match(
            edited, real, labels, batch["person"], target=net.classes - 1
        ),
    }
    if not net.additive:
        interaction = disentangle.additivity(both, age_effect, disease_effect, jnp.zeros(()))
        terms["additivity"] = share * interaction
    return terms


def projected(net: Any, patches: Patches) -> Targets:
    """Coefficients, and the error a voxel that the basis leaves."""
    target = jnp.float32(net.coefficients(patches))
    return target, voxel_mean(patches**2) - net.share * voxel_mean(target**2)


def _pooled(coefficients: Patches) -> Float[Array, "n features"]:
    """The first few of each patch, which are its smoothest, unless there is only one patch."""
    flat = jnp.float32(coefficients).reshape(len(coefficients), -1, coefficients.shape[-1])
    return flat[:, 0] if flat.shape[1] == 1 else flat[..., :2].reshape(len(flat), -1)
