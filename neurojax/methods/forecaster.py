"""Training and prediction for any network that ends in the forecasting `Head`."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.splits import hold_out
from neurojax.errors import InputError
from neurojax.methods.parts import histories
from neurojax.methods.parts.histories import Arrays
from neurojax.models.forecast_head import Batch, Forecast, Forecaster, squared_weights
from neurojax.models.recurrent import Recurrent
from neurojax.objectives import forecast as likelihood
from neurojax.records import Model, Predictions, Run
from neurojax.tasks.forecast_rule import RISKS, quantile_levels
from neurojax.tasks.forecast_visits import LONGEST_HISTORY
from neurojax.training import loop
from neurojax.training.batches import Rows

CHUNK = 16  # one shape for every call: it compiles once, and a forecast is the same in any batch
DRAWS = 32


@dataclass(frozen=True)
class Learner:
    """The negative evidence lower bound of later visits, and the likelihood of conversion."""

    network: Forecaster
    STATE_COUNTS_STEPS = True  # so gradient accumulation does not hurry the schedule

    def init(self, key: PRNGKeyArray, batch: Batch, constants: PyTree) -> tuple[PyTree, Array]:
        noise = constants["noise"][:1]
        return self.network.init(key, batch, noise, _outcomes(batch))["params"], jnp.float32(0)

    def loss(
        self, params: PyTree, step: Array, batch: Batch, constants: PyTree, key: PRNGKeyArray
    ) -> tuple[Array, tuple[Array, loop.Scalars]]:
        noise = jax.random.normal(key, (1, len(batch["state"]), self.network.latent))
        forecast = _apply(self.network, params, batch, noise, _outcomes(batch))
        encoder, head = squared_weights(params)
        terms = {
            "visits": -jnp.mean(jnp.sum(_visits(forecast, batch)[0] * batch["weight"], axis=1)),
            "conversion": -jnp.mean(_conversion(forecast, batch)),
            "kl": jnp.mean(forecast.kl),
            "penalty": constants["encoder_decay"] * encoder + constants["head_decay"] * head,
        }
        relief = jnp.maximum(0, 1 - (step + 1) / jnp.maximum(constants["kl_warmup"], 1))
        return sum(terms.values()) - relief * terms["kl"], (step + 1, terms)

    def validate(self, params: PyTree, batch: Batch, constants: PyTree) -> Float[Array, " rows"]:
        """How unlikely the next visit is under draws from q(z|C), which cannot see it."""
        forecast = _apply(self.network, params, batch, constants["noise"])
        draws = _visits(forecast, batch)[..., 0]
        return jnp.log(len(draws)) - jax.nn.logsumexp(draws, 0) - _conversion(forecast, batch)


def check(config: ConfigDict) -> None:
    for key in ("model.window", "loss.visits_ahead"):
        if not 1 <= config[key] <= LONGEST_HISTORY:
            raise InputError(f"{key} is {config[key]}. Give 1 to {LONGEST_HISTORY} visits.")


def fit(network: Forecaster, train: Cohort, config: ConfigDict, run: Run) -> Model:
    window, ahead = config.model.window, config.loss.visits_ahead
    settings, seed = loop.Settings(**config.train), loop.seed_of(run.key)
    validation = None
    if settings.validation:
        checking = hold_out(train, settings.validation, seed)
        train, validation = train.take(~checking), train.take(checking)
    scales = histories.fit_scales(train)
    rows = Rows.of(histories.examples(scales, train, window, ahead))
    checks = Rows.of(histories.examples(scales, validation, window, 1)) if validation else None
    constants = {
        "noise": fixed_noise(network.latent, seed),
        "kl_warmup": np.float32(config.loss.kl_warmup),
        # Gaussian priors on the weights, which count for less the more histories there are.
        "encoder_decay": np.float32(config.loss.encoder_decay / rows.count),
        "head_decay": np.float32(config.loss.head_decay / rows.count),
    }
    trained = loop.train(Learner(network), rows, checks, constants, settings, run)
    return {
        "scales": scales,
        "window": window,
        "levels": quantile_levels(config.evidence.coverage),
        "noise": constants["noise"],
        "params": trained.params,
        "curves": trained.curves,
    }


def predict(network: Forecaster, model: Model, questions: Cohort) -> Predictions:
    batch, out = run_network(network, model, questions)
    values = histories.score_values(model["scales"], out["quantiles"])
    risks = histories.risk_values(out["risks"], batch["state"])
    return Predictions(out["probabilities"].astype(float), values | risks)


def fit_recurrent(cell: str, train: Cohort, config: ConfigDict, run: Run) -> Model:
    design = {"cell": cell, "width": config.model.width, "shortcut": config.model.shortcut}
    return fit(Recurrent(**design), train, config, run) | {"design": design}


def predict_recurrent(model: Model, rows: Cohort) -> Predictions:
    return predict(Recurrent(**model["design"]), model, rows)


def run_network(network: Forecaster, model: Model, questions: Cohort) -> tuple[Arrays, Arrays]:
    """The network's inputs and outputs for each question."""
    past = histories.read(model["scales"], questions)
    batch, count = histories.inputs(model["scales"], past, model["window"]), len(past.horizon)
    fixed = model["params"], model["noise"], model["levels"].astype(np.float32)
    fixed = jax.device_put(fixed) if count > CHUNK else fixed
    chunks = [
        _forecast(network, *fixed, {name: _chunk(array, start) for name, array in batch.items()})
        for start in range(0, max(count, 1), CHUNK)
    ]
    return batch, {name: np.concatenate([c[name] for c in chunks])[:count] for name in chunks[0]}


def fixed_noise(size: int, seed: int) -> Float[np.ndarray, "draws 1 latent"]:
    """The draws behind every forecast: mirrored pairs, with exactly unit spread in each axis."""
    half = np.random.default_rng(seed).standard_normal((DRAWS // 2, 1, size), np.float32)
    return np.concatenate([half, -half]) / np.sqrt(np.mean(half**2, axis=0))


def _chunk(array: np.ndarray, start: int) -> np.ndarray:
    rows = array[start : start + CHUNK]
    return np.concatenate([rows, np.zeros((CHUNK - len(rows), *rows.shape[1:]), rows.dtype)])


@jax.jit(static_argnames="network")
def _forecast(
    network: Forecaster, params: PyTree, noise: Array, levels: Array, batch: Batch
) -> dict[str, Array]:
    forecast = _apply(network, params, batch, noise)
    location, scale = forecast.location[:, :, 0], forecast.scale[:, :, 0]
    years = jnp.array([list(RISKS)], float)
    outputs = {
        "probabilities": jax.nn.softmax(forecast.logits[:, :, 0]).mean(0),
        "quantiles": likelihood.mixture_quantiles(levels, location, scale).swapaxes(0, 1),
        "risks": -jnp.expm1(-likelihood.cumulative_hazard(forecast.log_rates[:, None], years)),
    }
    return outputs | ({} if forecast.attention is None else {"attention": forecast.attention[:, 0]})


def _apply(network: Forecaster, params: PyTree, *inputs: PyTree) -> Forecast:
    return network.apply({"params": params}, *inputs)  # type: ignore[return-value]


def _outcomes(batch: Batch) -> Float[Array, "rows targets features"]:
    """What the posterior is told about each target visit."""
    change = batch["change"]
    return jnp.concatenate(
        [batch["label"], jnp.nan_to_num(change).clip(-4, 4), jnp.isnan(change)], -1
    )


def _visits(forecast: Forecast, batch: Batch) -> Float[Array, "samples rows targets"]:
    seen = batch["label"], batch["lower"], batch["upper"]
    return likelihood.visit_log_likelihood(
        forecast.logits, forecast.location, forecast.scale, *seen
    )


def _conversion(forecast: Forecast, batch: Batch) -> Float[Array, " rows"]:
    interval = batch["free_until"], batch["converted_by"]
    return likelihood.conversion_log_likelihood(forecast.log_rates, *interval)
