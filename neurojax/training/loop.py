"""The training loop that every neural method uses."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from threadpoolctl import ThreadpoolController

from neurojax.errors import InputError
from neurojax.records import Run
from neurojax.training import checkpoints
from neurojax.training.batches import Batch, Rows, feeder, replicated, scoring_order, training_order

Scalars = dict[str, Float[Array, ""]]


class Learner(Protocol):
    """Pure functions on a hashable object, such as a frozen dataclass: equal ones compile once.

    `state` holds running statistics. `constants` holds whatever differs between folds or runs
    without changing a shape, such as loss weights.
    """

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, PyTree]:
        """The first parameters and state."""

    def loss(
        self, params: PyTree, state: PyTree, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Float[Array, ""], tuple[PyTree, Scalars]]:
        """The loss, with the next state and the terms to log."""

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Float[Array, " batch"]:
        """Each row's error, by which parameters are selected."""


@dataclass(frozen=True)
class Settings:
    """The config's `train` block."""

    steps: int = 300
    batch: int = 32
    learning_rate: float = 3e-3
    warmup: int = 30
    clip: float = 5.0
    weight_decay: float = 0.0
    average: float = 0.98
    validation: float = 0.15
    evaluate_every: int = 50
    checkpoint_seconds: float = 60.0
    precision: str = "auto"
    memory_mb: int = 512

    def __post_init__(self) -> None:
        for name, least in {"steps": 1, "batch": 2, "evaluate_every": 1}.items():
            if getattr(self, name) < least:
                raise InputError(f"train.{name} is {getattr(self, name)}. Give {least} or more.")
        for name in ("average", "validation"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"train.{name} is {getattr(self, name)}. Give 0 to below 1.")
        if self.precision not in ("auto", "float32", "bfloat16"):
            raise InputError("train.precision must be auto, float32 or bfloat16.")

    @property
    def dtype(self) -> str:
        """The type of a network's activations. Parameters, losses and statistics are float32."""
        automatic = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        return automatic if self.precision == "auto" else self.precision

    @property
    def rates(self) -> dict[str, np.float32]:
        """The optimiser's numbers, which are traced so that a sweep compiles once."""
        names = ("learning_rate", "warmup", "clip", "weight_decay", "average")
        return {name: np.float32(getattr(self, name)) for name in names}


class Fit(NamedTuple):
    """What one step changes."""

    step: Array
    params: PyTree
    state: PyTree
    optimiser: PyTree
    averaged: PyTree


class Progress(NamedTuple):
    """All that a checkpoint holds. Batches and noise follow from the step and the run's key."""

    fit: Fit
    best: PyTree
    best_step: Array | np.int32
    curves: dict[str, Float[np.ndarray, " evaluations"]]


class Trained(NamedTuple):
    params: PyTree  # averaged, at the step that validated best
    state: PyTree
    step: int
    curves: dict[str, np.ndarray]  # `step`, `loss`, `validation`, and each of the learner's terms


def train(
    learner: Learner,
    rows: Rows,
    validation: Rows | None,
    constants: PyTree,
    settings: Settings,
    run: Run,
) -> Trained:
    """Train, or resume from `run.checkpoints`. Without validation rows the last step is kept."""
    if settings.batch % run.mesh.size:
        raise InputError(
            f"train.batch={settings.batch} cannot be shared by {run.mesh.size} devices. "
            f"Set --config.train.batch to a multiple of {run.mesh.size}."
        )
    init_key, order_key, noise_key = jax.random.split(run.key, 3)
    constants, rates, noise_key = jax.device_put(
        (constants, settings.rates, noise_key), replicated(run.mesh)
    )
    order = training_order(rows, settings.steps, settings.batch, seed_of(order_key))
    feed = feeder(rows, run.mesh, settings.memory_mb * 2**20)
    score = _scorer(learner, validation, constants, settings, run.mesh)
    ends = [
        *range(settings.evaluate_every, settings.steps, settings.evaluate_every),
        settings.steps,
    ]

    [example] = feed(order[:1])
    fit = start(learner, init_key, example, constants, rates, run.mesh)
    terms = step.eval_shape(learner, fit, example, constants, rates, noise_key)[1]
    curves = {name: np.full(len(ends), np.nan, np.float32) for name in [*terms, "validation"]}
    progress = Progress(fit, _copy(fit.averaged), np.int32(0), curves)
    progress = checkpoints.restore(run.checkpoints, jax.device_put(progress, replicated(run.mesh)))

    fit, best, best_step = progress.fit, progress.best, int(progress.best_step)
    curves = {name: np.array(curve) for name, curve in progress.curves.items()}
    done, saved_at = int(fit.step), time.monotonic()
    for place, end in enumerate(ends):
        if end <= done:
            continue
        fit, scalars = _advance(learner, fit, feed(order[done:end]), constants, rates, noise_key)
        _require_finite(scalars, done)
        done = end
        means = {name: float(values.mean()) for name, values in scalars.items()}
        means["validation"] = score(fit.averaged)
        for name, mean in means.items():
            curves[name][place] = mean
        if not np.any(curves["validation"][:place] <= curves["validation"][place]):
            best, best_step = _copy(fit.averaged), end
        if run.checkpoints and time.monotonic() - saved_at >= settings.checkpoint_seconds:
            progress = Progress(fit, best, np.int32(best_step), curves)
            checkpoints.save(run.checkpoints, end, jax.device_put(progress, replicated(run.mesh)))
            saved_at = time.monotonic()
        run.log({"step": end, "steps": settings.steps, **means})
    params, state = jax.device_get((best, fit.state))
    return Trained(params, state, best_step, {"step": np.array(ends), **curves})


def seed_of(key: PRNGKeyArray) -> int:
    """A seed for NumPy that follows from a key."""
    return int(np.asarray(jax.random.key_data(key))[-1] >> 1)


def learning_rate(count: Array, peak: Array, warmup: Array) -> Array:
    """A linear rise to the peak, then the inverse square root of the step."""
    progress = (count + 1) / jnp.maximum(warmup, 1)
    return peak * jnp.minimum(progress, progress**-0.5)


def _optimiser(rates: Mapping[str, Array]) -> optax.GradientTransformation:
    return optax.chain(
        optax.clip_by_global_norm(rates["clip"]),
        optax.adamw(
            lambda count: learning_rate(count, rates["learning_rate"], rates["warmup"]),
            b1=0.9,
            b2=0.98,
            eps=1e-9,
            weight_decay=rates["weight_decay"],
        ),
    )


@jax.jit(static_argnames=("learner", "mesh"))
def start(
    learner: Learner, key: PRNGKeyArray, batch: Batch, constants: PyTree, rates: PyTree, mesh: Mesh
) -> Fit:
    params, state = learner.init(key, batch, constants)
    fit = Fit(jnp.int32(0), params, state, _optimiser(rates).init(params), params)
    return jax.lax.with_sharding_constraint(fit, replicated(mesh))


@jax.jit(static_argnames="learner", donate_argnames="fit")
def step(
    learner: Learner, fit: Fit, batch: Batch, constants: PyTree, rates: PyTree, key: PRNGKeyArray
) -> tuple[Fit, Scalars]:
    """One update. Noise is drawn for the whole batch, so the device count does not change it."""
    (loss, (state, scalars)), gradients = jax.value_and_grad(learner.loss, has_aux=True)(
        fit.params, fit.state, batch, constants, jax.random.fold_in(key, fit.step)
    )
    updates, optimiser = _optimiser(rates).update(gradients, fit.optimiser, fit.params)
    params = optax.apply_updates(fit.params, updates)
    # The average starts short, so that it soon forgets the first parameters.
    memory = jnp.minimum(rates["average"], fit.step / (fit.step + 10))
    averaged = optax.incremental_update(params, fit.averaged, 1 - memory)
    scalars = {"loss": loss, "gradient_norm": optax.tree.norm(gradients), **scalars}
    return Fit(fit.step + 1, params, state, optimiser, averaged), scalars


def _advance(
    learner: Learner, fit: Fit, batches: Iterable[Batch], *arguments: Any
) -> tuple[Fit, dict[str, np.ndarray]]:
    """Take a step on each batch, and return every step's scalars."""
    logged: list[Scalars] = []
    with _libraries().limit(limits=1, user_api="blas"):  # its idle threads spin on XLA's cores
        for batch in batches:
            fit, scalars = step(learner, fit, batch, *arguments)
            if logged:  # stay one step ahead of the devices, so that batches do not pile up
                logged[-1]["loss"].block_until_ready()
            logged.append(scalars)
        fetched = jax.device_get(logged)
    return fit, {name: np.array([one[name] for one in fetched]) for name in fetched[0]}


@cache
def _libraries() -> ThreadpoolController:
    import_module("scipy.linalg")  # XLA factorises with its BLAS, which is seen only once loaded
    return ThreadpoolController()


def _require_finite(scalars: Mapping[str, np.ndarray], done: int) -> None:
    broken = ~np.isfinite(scalars["loss"] + scalars["gradient_norm"])
    if broken.any():
        first = int(broken.argmax())
        names = [name for name, values in scalars.items() if not np.isfinite(values[first])]
        raise InputError(
            f"Training stopped: {', '.join(names)} became non-finite at step {done + first + 1}. "
            "Lower --config.train.learning_rate, or the weight of a term named here."
        )


@jax.jit(static_argnames="learner")
def _validate(learner: Learner, params: PyTree, batch: Batch, constants: PyTree) -> Array:
    return learner.validate(params, batch, constants)


def _scorer(
    learner: Learner, rows: Rows | None, constants: PyTree, settings: Settings, mesh: Mesh
) -> Callable[[PyTree], float]:
    """A function from parameters to their mean error on the rows, or NaN if there are none."""
    if rows is None or not rows.count:
        return lambda params: np.nan
    feed = feeder(rows, mesh, settings.memory_mb * 2**20)
    order = scoring_order(rows.count, settings.batch)

    def score(params: PyTree) -> float:
        errors = [np.asarray(_validate(learner, params, batch, constants)) for batch in feed(order)]
        return float(np.concatenate(errors)[: rows.count].mean())

    return score


@jax.jit
def _copy(tree: PyTree) -> PyTree:
    """A step consumes its inputs' memory, so what is kept must be copied."""
    return jax.tree.map(jnp.copy, tree)
