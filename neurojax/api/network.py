"""Someone's own Flax classifier as a method, trained by the shared loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict
from scipy.special import softmax

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.splits import hold_out
from neurojax.cohort.views import resized_view
from neurojax.errors import InputError
from neurojax.methods.cdaa_inputs import mean_and_scale, working_shape
from neurojax.objectives.elbo import cross_entropy
from neurojax.records import Model, Predictions, Run
from neurojax.training import loop
from neurojax.training.batches import Batch, Rows, scoring_order
from neurojax.training.wide import fit_scaler, standardised

Network = Callable[..., nn.Module]
SCORING_BATCH = 16


def flax_method(
    network: Network, max_voxels: int = 40_000
) -> tuple[Callable[[Cohort, ConfigDict, Run], Model], Callable[[Model, Cohort], Predictions]]:
    """A method's `fit` and `predict`, for a network that gives a logit a class.

    It is called as `network(classes=k)(inputs, training)`. `inputs` holds whichever the study has
    of `scans` [batch, x, y, z, channels], resized to about `max_voxels`, and `measures`
    [batch, count]. Both are standardised by the training people.
    """
    return partial(_fit, network, max_voxels), partial(_predict, network)


@dataclass(frozen=True)
class Classifier:
    network: Network
    classes: int

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, PyTree]:
        net = self.network(classes=self.classes)
        logits, variables = net.init_with_output(key, _inputs(batch, constants), False)
        if (shape := getattr(logits, "shape", None)) != (len(batch["label"]), self.classes):
            raise InputError(
                f"The network must return logits of shape (batch, {self.classes}), and for a batch "
                f"of {len(batch['label'])} it returned {shape or type(logits).__name__}."
            )
        state = dict(variables)
        return state.pop("params"), state

    def loss(
        self, params: PyTree, state: PyTree, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], tuple[PyTree, loop.Scalars]]:
        logits, state = self.network(classes=self.classes).apply(
            {"params": params, **state},
            _inputs(batch, constants),
            True,
            rngs=key,  # Flax falls back on it for dropout and any other stream
            mutable=list(state),
        )
        return cross_entropy(logits, batch["label"]), (state, {})

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Float[Array, " batch"]:
        logits = _logits(self, {"params": params}, batch, constants)
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch["label"])


@jax.jit(static_argnames="learner")
def _logits(learner: Classifier, variables: PyTree, batch: Batch, constants: PyTree) -> Array:
    net = learner.network(classes=learner.classes)
    return jnp.float32(net.apply(variables, _inputs(batch, constants), False))


def _inputs(batch: Batch, constants: PyTree) -> Batch:
    inputs = {name: jnp.float32(array) for name, array in batch.items() if name != "label"}
    if "scans" in inputs:
        inputs["scans"] = (inputs["scans"] - constants["mean"]) / constants["scale"]
    return inputs


def _reader(model: Model, cohort: Cohort) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
    readers: dict[str, Callable] = {}
    if cohort.images is not None:
        images = resized_view(cohort.images, tuple(model["shape"]))
        readers["scans"] = lambda index: images.read(cohort.rows.iloc[index])
    if model["scaler"]:
        chunks = standardised(model["scaler"], replace(cohort, images=None))
        readers["measures"] = np.concatenate(list(chunks)).__getitem__
    return lambda index: {name: read(index) for name, read in readers.items()}


def _fit(network: Network, max_voxels: int, train: Cohort, config: ConfigDict, run: Run) -> Model:
    settings, train = loop.Settings(**config.train), train.take(train.labels >= 0)
    model: Model = {
        "shape": train.images and working_shape(train.images, max_voxels),
        "scaler": fit_scaler(replace(train, images=None)) if train.measures.size else None,
        "constants": {},
    }
    read, labels = _reader(model, train), train.labels.astype(np.int32)
    if train.images:
        mean, scale = mean_and_scale(lambda index: read(index)["scans"], len(train))
        model["constants"] = {"mean": mean, "scale": scale}

    def rows(chosen: np.ndarray) -> Rows:
        own = np.flatnonzero(chosen)
        return Rows(len(own), lambda index: read(own[index]) | {"label": labels[own[index]]})

    learner, example = Classifier(network, len(train.classes)), rows(labels >= 0).read(np.arange(2))
    # Running statistics, such as BatchNorm's, belong to the last step, so no other can be chosen.
    has_state = jax.eval_shape(learner.init, run.key, example, model["constants"])[1]
    validating = hold_out(train, 0.0 if has_state else settings.validation, loop.seed_of(run.key))
    trained = loop.train(
        learner, rows(~validating), rows(validating), model["constants"], settings, run
    )
    return model | {"variables": {"params": trained.params, **trained.state}}


def _predict(network: Network, model: Model, rows: Cohort) -> Predictions:
    learner, read = Classifier(network, len(rows.classes)), _reader(model, rows)
    variables, constants = jax.device_put((model["variables"], model["constants"]))
    with jax.default_matmul_precision("highest"):
        logits = [
            np.asarray(_logits(learner, variables, read(index), constants))
            for index in scoring_order(len(rows), SCORING_BATCH)
        ]
    return Predictions(softmax(np.concatenate(logits)[: len(rows)], axis=1))
