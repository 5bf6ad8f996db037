"""The training loop that every neural method uses."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from threadpoolctl import ThreadpoolController

from neurojax.errors import Diverged, InputError
from neurojax.io import preemption
from neurojax.records import Run
from neurojax.training import checkpoints, frugal, hosts
from neurojax.training.batches import Batch, Rows, feeder, replicated, scoring_order, training_order

Scalars = dict[str, Float[Array, ""]]
STRIDE_SECONDS = 1.0  # of steps, between looks at the signals, the clock and the other processes


class Learner(Protocol):
    """Pure functions on a hashable object, such as a frozen dataclass: equal ones compile once.

    `state` holds running statistics. `constants` holds whatever differs between folds or runs
    without changing a shape, such as loss weights. A learner whose state is a count of steps sets
    `STATE_COUNTS_STEPS`, and one that can recompute its activations has a `rematerialise` field.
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
    accumulate: int = 1
    rematerialise: bool = False
    profile: str = ""

    def __post_init__(self) -> None:
        for name, least in {"steps": 1, "batch": 2, "evaluate_every": 1, "accumulate": 1}.items():
            if getattr(self, name) < least:
                raise InputError(f"train.{name} is {getattr(self, name)}. Give {least} or more.")
        for name in ("average", "validation"):
            if not 0 <= getattr(self, name) < 1:
                raise InputError(f"train.{name} is {getattr(self, name)}. Give 0 to below 1.")
        if self.precision not in ("auto", "float32", "bfloat16"):
            raise InputError("train.precision must be auto, float32 or bfloat16.")
        if self.batch % self.accumulate or self.piece < 2:
            raise InputError(
                f"train.accumulate={self.accumulate} must cut train.batch={self.batch} into equal "
                "pieces of two rows or more. Change one of them."
            )

    @property
    def piece(self) -> int:
        """The rows that the network sees at once."""
        return self.batch // self.accumulate

    def require_shareable(self, devices: int) -> None:
        if self.piece % devices:
            raise InputError(
                f"train.batch={self.batch} cannot be shared by {devices} devices. "
                f"Set --config.train.batch to a multiple of {devices * self.accumulate}."
            )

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
    history: dict[str, Float[np.ndarray, " steps"]]  # `validation` is NaN between evaluations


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
    """Train, or resume from `run.checkpoints`. Without validation rows the last step is kept.

    Every process of the mesh must call this. Only the first needs `run.checkpoints`.
    """
    settings.require_shareable(run.mesh.size)
    if len(set(counts := hosts.exchange(rows.count, run.mesh))) > 1:
        raise InputError(f"The processes have {counts} training rows. Give each the same files.")
    if run.checkpoints:  # a method may train several networks, with one key or several
        run = replace(run, checkpoints=run.checkpoints / f"{seed_of(run.key)}-{next(run.stages)}")
    learner = frugal.frugal(learner, settings.accumulate, settings.rematerialise)
    init_key, order_key, noise_key = jax.random.split(run.key, 3)
    constants, rates, noise = hosts.from_first(
        (constants, settings.rates, jax.random.key_data(noise_key)), run.mesh
    )
    given = constants, rates, jax.random.wrap_key_data(noise, impl=jax.random.key_impl(run.key))
    order = training_order(rows, settings.steps, settings.batch, seed_of(order_key))
    order = frugal.interleaved(order, settings.accumulate)
    feed = feeder(rows, run.mesh, settings.memory_mb * 2**20)
    score = _scorer(learner, validation, constants, settings, run.mesh)

    [example] = feed(order[:1])
    fit = start(learner, init_key, example, constants, rates, run.mesh)
    names = [*step.eval_shape(learner, fit, example, *given)[1], "validation"]
    history = {name: np.full(settings.steps, np.nan, np.float32) for name in names}
    progress = _resumed(Progress(fit, _copy(fit.averaged), np.int32(0), history), run)
    del fit, example
    with closing(feed(order[int(progress.fit.step) :])) as batches:
        progress = _finish(
            progress,
            lambda fit, count: _advance(learner, fit, islice(batches, count), *given),
            score,
            settings,
            run,
        )
    ends = _evaluations(settings)
    each = [_means(progress.history, end, settings) for end in ends]
    curves = {name: np.array([means[name] for means in each], np.float32) for name in names}
    params, state = jax.device_get((progress.best, progress.fit.state))
    return Trained(params, state, int(progress.best_step), {"step": np.array(ends), **curves})


def _resumed(fresh: Progress, run: Run) -> Progress:
    """The first process's checkpoint on every device, if it has one."""
    saved = checkpoints.restore(run.checkpoints, fresh)
    if not hosts.exchange(saved is not fresh, run.mesh)[0]:
        return fresh
    placed = hosts.from_first(saved, run.mesh)
    return placed._replace(history=jax.tree.map(np.array, placed.history))


def _finish(
    progress: Progress,
    advance: Callable[[Fit, int], tuple[Fit, dict[str, np.ndarray]]],
    score: Callable[[PyTree], float],
    settings: Settings,
    run: Run,
) -> Progress:
    """Take the remaining steps in short strides, after any of which training can stop."""
    fit, best, best_step, history = progress
    done = first = int(fit.step)
    stride, saved_at, paces = 1, time.monotonic(), []
    with preemption.deferred_signals() as signals:
        while done < settings.steps:
            end = min(
                done - done % settings.evaluate_every + settings.evaluate_every, settings.steps
            )
            count, began = min(stride, end - done), time.monotonic()
            warm = done > first or done == settings.steps - 1
            with _tracing(settings.profile) if warm else nullcontext():
                fit, scalars = advance(fit, count)
            pace = (time.monotonic() - began) / count
            paces += [pace] * count * (done > first)  # the first step may have compiled
            _require_finite(scalars, done)
            for name, values in scalars.items():
                history[name][done : done + count] = values
            done += count
            if done == end:
                errors = history["validation"]
                errors[end - 1] = score(fit.averaged)
                if not np.any(errors[: end - 1] <= np.nan_to_num(errors[end - 1], nan=np.inf)):
                    best, best_step = _copy(fit.averaged), np.int32(end)

            votes = hosts.exchange([max(signals, default=0), pace], run.mesh)
            signal, slowest = map(max, zip(*votes, strict=True))
            stride = max(1, int(STRIDE_SECONDS / slowest))
            due = time.monotonic() - saved_at >= settings.checkpoint_seconds
            if run.checkpoints and (due or signal):
                checkpoints.save(run.checkpoints, done, Progress(fit, best, best_step, history))
                saved_at = time.monotonic()
            if done == end:
                speed = {"samples_per_second": settings.batch / float(np.mean(paces or np.nan))}
                means, paces = _means(history, end, settings), []
                run.log({"step": end, "steps": settings.steps, **means, **speed})
            if signal:
                hosts.exchange(None, run.mesh)  # nobody leaves until the checkpoint is whole
                preemption.stop(signal)
    return Progress(fit, best, best_step, history)


def _evaluations(settings: Settings) -> list[int]:
    every = settings.evaluate_every
    return [*range(every, settings.steps, every), settings.steps]


def _means(history: Mapping[str, np.ndarray], end: int, settings: Settings) -> dict[str, float]:
    """Each scalar's mean since the evaluation before this one."""
    since = slice((end - 1) - (end - 1) % settings.evaluate_every, end)
    means = {name: float(values[since].mean()) for name, values in history.items()}
    return means | {"validation": float(history["validation"][end - 1])}


_traced: set[str] = set()


def _tracing(folder: str) -> AbstractContextManager:
    """Profile one stride for each folder, since a whole study's trace is too large to open."""
    if not folder or folder in _traced:
        return nullcontext()
    _traced.add(folder)
    own = Path(folder) / f"process_{jax.process_index()}"
    own.mkdir(parents=True, exist_ok=True)
    return jax.profiler.trace(own, create_perfetto_trace=True)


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
    (loss, (state, scalars)), gradients = frugal.value_and_grad(learner)(
        fit.params, fit.state, batch, constants, jax.random.fold_in(key, fit.step)
    )
    updates, optimiser = _optimiser(rates).update(gradients, fit.optimiser, fit.params)
    params = optax.apply_updates(fit.params, updates)
    # The average starts short, so that it soon forgets the first parameters.
    memory = jnp.minimum(rates["average"], fit.step / (fit.step + 10))
    averaged = optax.incremental_update(params, fit.averaged, 1 - memory)
    scalars = {"loss": loss, "gradient_norm": optax.tree.norm(gradients), **scalars}
    return _on_every_device((Fit(fit.step + 1, params, state, optimiser, averaged), scalars))


def _on_every_device(tree: PyTree) -> PyTree:
    """Left to itself, the compiler may shard a result, which one process then cannot read."""
    mesh = jax.typeof(jax.tree.leaves(tree)[0]).sharding.mesh
    if mesh.size <= 1:
        return tree
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec()))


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
        raise Diverged(
            f"Training stopped: {', '.join(names)} became non-finite at step {done + first + 1}. "
            "Lower --config.train.learning_rate, or the weight of a term named here."
        )


@jax.jit(static_argnames="learner")
def _validate(learner: Learner, params: PyTree, batch: Batch, constants: PyTree) -> Array:
    return _on_every_device(learner.validate(params, batch, constants))


def _scorer(
    learner: Learner, rows: Rows | None, constants: PyTree, settings: Settings, mesh: Mesh
) -> Callable[[PyTree], float]:
    """A function from parameters to their mean error on the rows, or NaN if there are none."""
    if rows is None or not rows.count:
        return lambda params: np.nan
    feed = feeder(rows, mesh, settings.memory_mb * 2**20)
    order = scoring_order(rows.count, mesh.size if settings.rematerialise else settings.piece)

    def score(params: PyTree) -> float:
        errors = [np.asarray(_validate(learner, params, batch, constants)) for batch in feed(order)]
        return float(np.concatenate(errors)[: rows.count].mean())

    return score


@jax.jit
def _copy(tree: PyTree) -> PyTree:
    """A step consumes its inputs' memory, so what is kept must be copied."""
    return jax.tree.map(jnp.copy, tree)
