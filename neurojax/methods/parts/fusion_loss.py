"""The training objectives of the two fusions, with modality dropout."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from neurojax.methods import cdaa_loss
from neurojax.methods.cdaa_loss import Cdaa, Running, Terms
from neurojax.models.fusion import Present, drop_modalities
from neurojax.models.graph import GRAPHS, Answer, GraphNet, Nodes
from neurojax.objectives import contrastive, disentangle, elbo, invariance, mmd
from neurojax.objectives.counterfactual import counterfactual_match, counterfactual_shift
from neurojax.objectives.shapes import Codes, Scalar
from neurojax.training.batches import Batch

CLASS_PATH = ("encoders_1", "fusions_1", "classify")


def anchor(params: PyTree, start: PyTree, people: Scalar) -> Scalar:
    """-log of a unit Gaussian prior about the first parameters, for each person.

    A network starts as the sum of its modalities' evidence, and a small cohort keeps it near that.
    """
    pairs = zip(jax.tree.leaves(params), jax.tree.leaves(start), strict=True)
    return jnp.stack([jnp.sum((now - then) ** 2) for now, then in pairs]).sum() / (2 * people)


def weighted(terms: Terms, constants: PyTree) -> Scalar:
    return jnp.stack([constants["weights"][name] * term for name, term in terms.items()]).sum()


def surprise(logits: Float[Array, "n classes"], batch: Batch) -> Float[Array, " n"]:
    """Each row's weighted cross-entropy, or 0 without a label."""
    truth = jax.nn.one_hot(batch["label"], logits.shape[-1])
    return -batch["weight"] * jnp.sum(truth * jax.nn.log_softmax(logits), -1)


@dataclass(frozen=True)
class FusedCdaa(Cdaa):
    """CDAA's terms on the fused codes. A batch has `inputs` and `present` in place of scans.

    The decoder rebuilds the components of every modality that a row has, hidden ones included.
    """

    net: Any

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, Any]:
        net, size = self.net, self.net.disease_size
        params = net.init(key, batch["inputs"], batch["present"])["params"]
        bank = mmd.init_bank(cdaa_loss.BANK_ROWS, size)
        moments = invariance.init_moments(net.classes, net.strata, size)
        running = Running(bank, moments, contrastive.init_centres(net.classes, size))
        return params, (running, {name: params[name] for name in CLASS_PATH})

    def loss(
        self, params: PyTree, state: Any, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Scalar, tuple[Any, Terms]]:
        net, (running, start) = self.net.bind({"params": params}), state
        drop_key, nudge_key, *noise_keys = jax.random.split(key, 4)
        seen = drop_modalities(drop_key, batch["present"], constants["dropout"])
        posteriors = net.encode(batch["inputs"], seen, constants["trust"])
        a, d = map(cdaa_loss.sample, noise_keys, posteriors, strict=True)
        evidence, age = net.heads(a, d)
        means, labels = [posterior.mean for posterior in posteriors], batch["label"]
        aligning, bank, moments = self._alignment(net, means[1], batch, running)
        gathering, centres = cdaa_loss.contrast(net, means[1], batch, running.centres, nudge_key)
        logits = constants["log_prior"] + evidence
        smoothness: Any = cdaa_loss.TRAJECTORIES[self.trajectory]
        terms = (
            aligning
            | gathering
            | _decoding(net, a, d, batch, centres)
            | {
                "classification": elbo.cross_entropy(logits, labels, weights=batch["weight"]),
                "anchor": anchor(
                    {name: params[name] for name in start}, start, constants["people"]
                ),
                "age": elbo.age_error(age, batch["age"]),
                "kl_age": elbo.gaussian_kl(*posteriors[0]),
                "kl_disease": elbo.gaussian_kl(*posteriors[1]),
                "independence": disentangle.conditional_hsic(means[0], means[1], labels + 1),
                "trajectory": smoothness(jnp.hstack(means), batch["person"], batch["years"]),
            }
        )
        return weighted(terms, constants), ((Running(bank, moments, centres), start), terms)

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Float[Array, " batch"]:
        net = self.net.bind({"params": params})
        a, d = (q.mean for q in net.encode(batch["inputs"], batch["present"], constants["trust"]))
        return surprise(constants["log_prior"] + net.heads(a, d)[0], batch)


def _decoding(net: Any, a: Codes, d: Codes, batch: Batch, centres: contrastive.Centres) -> Terms:
    target = batch["inputs"][..., -net.components :].reshape(len(a), -1)
    mask, labels = jnp.repeat(batch["present"], net.components, axis=1), batch["label"]
    aged, diseased = net.effect(a, None), net.effect(None, d)
    edited = target + mask * (net.effect(None, counterfactual_shift(d, centres.means)) - diseased)
    last = net.classes - 1
    return {
        "reconstruction": elbo.reconstruction_error(aged + diseased, target, mask=mask),
        "age_pathway": disentangle.age_pathway(aged, target, labels, mask=mask),
        "disease_pathway": disentangle.disease_pathway(diseased, aged, target, labels, mask=mask),
        "decorrelation": disentangle.decorrelation(aged, diseased, mask=mask),
        "counterfactual": counterfactual_match(
            edited, target, labels, batch["person"], target=last
        ),
    }


@dataclass(frozen=True)
class GraphLearner:
    """A batch has a row's own inputs, and its `neighbours` in the constant `nodes` with `edges`."""

    net: GraphNet

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, PyTree]:
        params = self.net.init(key, *self._arguments(batch, batch["present"], constants))["params"]
        return params, params

    def loss(
        self, params: PyTree, start: PyTree, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Scalar, tuple[PyTree, Terms]]:
        seen = drop_modalities(key, batch["present"], constants["dropout"])
        logits = constants["log_prior"] + self.answer(params, batch, seen, constants).evidence
        terms = {
            "classification": elbo.cross_entropy(logits, batch["label"], weights=batch["weight"]),
            "anchor": anchor(params, start, constants["people"]),
        }
        return weighted(terms, constants), (start, terms)

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Float[Array, " batch"]:
        evidence = self.answer(params, batch, batch["present"], constants).evidence
        return surprise(constants["log_prior"] + evidence, batch)

    def answer(self, params: PyTree, batch: Batch, seen: Present, constants: PyTree) -> Answer:
        return self.net.bind({"params": params})(*self._arguments(batch, seen, constants))

    def _arguments(self, batch: Batch, seen: Present, constants: PyTree) -> tuple:
        nodes = Nodes(**{k: v[batch["neighbours"]] for k, v in constants["nodes"].items()})
        joined = seen @ jnp.eye(len(GRAPHS))[jnp.array(self.net.graph_of)] > 0
        edges = batch["edges"] * joined[..., None]
        return Nodes(batch["inputs"], seen, 1 + edges.sum(-1)), nodes, edges, constants["trust"]
