"""NeuroFact-Net trained with CDAA: a VAE that separates age from disease and aligns sites."""

from collections.abc import Iterator
from dataclasses import asdict

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float, PyTree
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort, Images
from neurojax.cohort.splits import hold_out
from neurojax.errors import InputError
from neurojax.imaging.augment import Augmentation
from neurojax.imaging.grid import resized
from neurojax.methods import cdaa_inputs as inputs
from neurojax.methods.cdaa_loss import TRAJECTORIES, Cdaa, centred_patches
from neurojax.models.neurofact import NeuroFactNet
from neurojax.objectives.invariance import cell_weights
from neurojax.records import Model, Predictions, Run, Section
from neurojax.training import loop
from neurojax.training.batches import Rows, scoring_order
from neurojax.training.ridge import FOCUSED, PLAIN
from neurojax.training.wide import Target, fit_wide, one_hot, wide_scores

TASK = "classify"
SCORING_BATCH = 16
DESIGN = ("width", "age_size", "disease_size", "additive", "one_code")


def check(config: ConfigDict) -> None:
    if config.align.trajectory not in TRAJECTORIES:
        raise InputError(f"align.trajectory must be one of {', '.join(TRAJECTORIES)}.")
    least = {"model.width": 16, "model.age_size": 1, "model.disease_size": 2, "align.age_bands": 1}
    for key, value in (least | {"model.max_voxels": 512}).items():
        if config[key] < value:
            raise InputError(f"{key} is {config[key]}. Give {value} or more.")


def describe(config: ConfigDict) -> str:
    active = [name.replace("_", " ") for name, weight in config.loss.items() if weight]
    if config.model.additive and "additivity" in active:
        active.remove("additivity")
    age, disease = config.model.age_size, config.model.disease_size
    codes = f"{age} numbers for age and {disease} for disease"
    codes = f"one code of {age + disease} numbers" if config.model.one_code else codes
    return (
        f"Its encoder, a patch network with a wide linear path, gives {codes}. It trained for "
        f"up to {config.train.steps} steps of {config.train.batch} rows with these terms: "
        f"{', '.join(active)}."
    )


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    settings, seed = loop.Settings(**config.train), loop.seed_of(run.key)
    learner, model, columns = set_up(train, config, seed)
    read = inputs.volume_reader(model, train)

    def rows(chosen: np.ndarray) -> Rows:
        own = np.flatnonzero(chosen)
        return Rows(
            len(own),
            lambda i: {"x": read(own[i])} | {name: v[own[i]] for name, v in columns.items()},
            columns["person"][own],
        )

    validating = hold_out(train, settings.validation, seed)
    constants = model["constants"] | {"weights": jax.tree.map(np.float32, config.loss.to_dict())}
    trained = loop.train(learner, rows(~validating), rows(validating), constants, settings, run)
    model |= {"params": trained.params, "step": trained.step, "curves": trained.curves}
    return model | {"centres": trained.state.centres.means}


def set_up(
    train: Cohort, config: ConfigDict, seed: int
) -> tuple[Cdaa, Model, dict[str, np.ndarray]]:
    """The learner, all of the model that needs no gradient, and each row's targets."""
    labels, classes, ages = train.labels, len(train.classes), train.rows["age"]
    if classes > config.model.disease_size:
        raise InputError(f"{classes} classes need --config.model.disease_size={classes} or more.")
    stratum, strata = inputs.strata(train, config.align.age_bands)
    weights = row_weights(labels, stratum, classes, strata, config.align.cap)
    weights **= config.loss.reweighting
    site, sites = inputs.ids(train.rows["site"])
    age = [float(ages.mean()), float(ages.std(ddof=0)) or 1.0] if ages.notna().any() else None
    standard_age = (ages.to_numpy(float) - age[0]) / age[1] if age else ages.to_numpy(float)
    targets = {
        "class": Target(one_hot(labels, classes), FOCUSED, weights),
        "age": Target(standard_age[:, None], FOCUSED, bends=True),
    } | ({"site": Target(one_hot(site, sites), PLAIN)} if sites > 1 else {})
    wide, held_out = fit_wide(train, targets, seed, nudge=True)
    scores = inputs.score_matrix(held_out)
    spread = scores.std(0) + 1e-9
    spread[classes] = 1  # age is standardised already
    model: Model = {"wide": wide, "age": age, "scores": [scores.mean(0), spread]}
    model["shape"] = train.images and inputs.working_shape(train.images, config.model.max_voxels)
    mean, scale = inputs.mean_and_scale(inputs.volume_reader(model, train), len(train))
    people = train.rows.loc[labels >= 0, "subject"].nunique()
    trust = np.float32(people / (people + config.model.trust_people))
    model["constants"] = {"mean": mean, "scale": scale, "trust": trust}
    net = NeuroFactNet(
        mean.shape,
        classes,
        strata,
        **{name: config.model[name] for name in DESIGN},
        dtype=loop.Settings(**config.train).dtype,
    )
    model["net"] = {k: v for k, v in asdict(net).items() if k not in ("parent", "name", "dtype")}
    augmentation = Augmentation(**config.augment) if train.images else None
    columns = {
        "scores": _scaled(model, held_out),
        "label": np.asarray(labels, np.int32),
        "age": np.asarray(standard_age, np.float32),
        "stratum": np.asarray(stratum, np.int32),
        "person": np.asarray(pd.factorize(train.groups)[0], np.int32),
        "years": np.asarray(train.rows["time"] - train.rows["time"].min(), np.float32),
        "weight": np.asarray(weights, np.float32),
    }
    learner = Cdaa(net, augmentation, config.align.conditional, config.align.trajectory)
    return learner, model, columns


def row_weights(
    labels: np.ndarray, stratum: np.ndarray, classes: int, strata: int, cap: float
) -> np.ndarray:
    """Padded with unlabelled rows to a round length, so that folds share one compilation."""
    padded = [np.pad(ids, (0, -len(ids) % 1024), constant_values=-1) for ids in (labels, stratum)]
    weigh = jax.jit(cell_weights, static_argnames=("n_classes", "n_strata"))
    return np.asarray(weigh(*padded, n_classes=classes, n_strata=strata, cap=cap), np.float64)[
        : len(labels)
    ]


def _scaled(model: Model, scores: dict[str, np.ndarray]) -> Float[np.ndarray, "rows scores"]:
    centre, spread = model["scores"]
    return np.asarray((inputs.score_matrix(scores) - centre) / spread, np.float32)


def predict(model: Model, rows: Cohort) -> Predictions:
    parts = zip(*_encoded(model, rows), strict=True)
    probabilities, age, a, d = (np.concatenate(part)[: len(rows)] for part in parts)
    values = (
        {"age_predicted": model["age"][0] + model["age"][1] * np.asarray(age, np.float64)}
        if model["age"]
        else {}
    )
    return Predictions(probabilities, values, {"age": a, "disease": d})


def _encoded(model: Model, rows: Cohort) -> Iterator[tuple[np.ndarray, ...]]:
    scores = _scaled(model, wide_scores(model["wide"], rows))
    read = inputs.volume_reader(model, rows)
    params, constants = jax.device_put((model["params"], model["constants"]))
    for index in scoring_order(len(rows), SCORING_BATCH):
        yield jax.device_get(_encode(network(model), params, constants, read(index), scores[index]))


def network(model: Model) -> NeuroFactNet:
    """The saved network, in float32 whatever it was trained in."""
    return NeuroFactNet(**model["net"] | {"shape": tuple(model["net"]["shape"])})


@jax.jit(static_argnames="net")
def _encode(
    net: NeuroFactNet, params: PyTree, constants: PyTree, volumes: Array, scores: Array
) -> tuple[Array, ...]:
    bound = net.bind({"params": params})
    with jax.default_matmul_precision("highest"):
        posteriors = bound.encode(centred_patches(volumes, constants), scores, constants["trust"])
        a, d = (posterior.mean for posterior in posteriors)
        logits, age = bound.heads(a, d, constants["trust"])
    return jax.nn.softmax(logits), age, a, d


def effect(
    model: Model, a: np.ndarray | None, d: np.ndarray | None
) -> Float[np.ndarray, "n x y z channels"]:
    """D(a, d) - D(0, 0), in the units of the normalised scans. None stands for a zero code."""
    return np.asarray(_effect(network(model), model["params"], a, d)) * model["constants"]["scale"]


@jax.jit(static_argnames="net")
def _effect(net: NeuroFactNet, params: PyTree, a: Array | None, d: Array | None) -> Array:
    return net.bind({"params": params}).decode(a, d)


def explain(model: Model, train: Cohort, held_out: Cohort, run: Run) -> list[Section]:
    from neurojax.methods.cdaa_explain import sections

    return sections(model, train, held_out)


def shown_channel(images: Images) -> int:
    """The channel that pictures show: PET if there is one, and otherwise the first."""
    return images.channels.index("pet") if "pet" in images.channels else 0


def disease_maps(model: Model, rows: Cohort) -> Float[np.ndarray, "rows x y z"]:
    """What each row's disease code adds to a control's scan, over the scans' field of view."""
    assert rows.images is not None
    d = predict(model, rows).codes["disease"]
    change = effect(model, None, d) - effect(model, None, model["centres"][:1])
    return change[..., shown_channel(rows.images)]


def counterfactual(model: Model, rows: Cohort, target: int) -> Float[np.ndarray, "rows ..."]:
    """How each row's scan, or else its measures, would change with a class's mean disease code."""
    codes = predict(model, rows).codes
    a, d = codes["age"], codes["disease"]
    change = effect(model, a, np.broadcast_to(model["centres"][target], d.shape))
    change = change - effect(model, a, d)
    if rows.images is not None:
        return np.stack([resized(one, rows.images.shape[:3]) for one in change])
    scaler, measures = model["wide"]["scaler"], np.zeros(rows.measures.shape)
    measures[:, scaler["kept"]] = change.reshape(len(rows), -1) * scaler["scale"]
    return measures
