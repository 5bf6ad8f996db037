"""NeuroFact codes for each modality, joined by low-rank fusion and trained with CDAA."""

from functools import partial

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, PyTree
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import RECORDS
from neurojax.errors import InputError
from neurojax.methods import cdaa, cdaa_inputs
from neurojax.methods.cdaa_loss import TRAJECTORIES
from neurojax.methods.parts import modality_report, multimodal
from neurojax.methods.parts.encoders import COMPONENTS, Encoded, encode, fit_encoders, log_prior
from neurojax.methods.parts.fusion_loss import FusedCdaa
from neurojax.models.fusion import FusionNet
from neurojax.records import Model, Predictions, Run
from neurojax.training.loop import seed_of

TASK = "classify"
READS = RECORDS
prepare, warnings = multimodal.prepare, multimodal.warnings
explain, conclude = modality_report.explain, modality_report.conclude


def check(config: ConfigDict) -> None:
    least = {"model.width": 1, "model.age_size": 1, "model.disease_size": 2, "model.rank": 1}
    multimodal.check_settings(config, least | {"align.age_bands": 1})
    if config.align.trajectory not in TRAJECTORIES:
        raise InputError(f"align.trajectory must be one of {', '.join(TRAJECTORIES)}.")


def describe(config: ConfigDict) -> str:
    return (
        f"Each modality gave cross-validated linear scores and {COMPONENTS} principal components, "
        f"which were encoded and fused at rank {config.model.rank} or more. It trained for "
        f"{config.train.steps} steps with a modality dropout of {config.augment.modality_dropout}. "
        "Nobody was left out for lacking a modality."
    )


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    labels, classes, ages = train.labels, len(train.classes), train.rows["age"]
    if classes > config.model.disease_size:
        raise InputError(f"{classes} classes need --config.model.disease_size={classes} or more.")
    wide, encoded = fit_encoders(train, seed_of(run.key))
    stratum, strata = cdaa_inputs.strata(train, config.align.age_bands)
    weights = cdaa.row_weights(labels, stratum, classes, strata, config.align.cap)
    weights **= config.loss.reweighting
    columns = encoded._asdict() | {
        "label": np.int32(labels),
        "weight": np.float32(weights),
        "stratum": np.int32(stratum),
        "age": np.float32((ages - ages.mean()) / ages.std()),
        "person": np.int32(pd.factorize(train.groups)[0]),
        "years": np.float32(train.rows["time"] - train.rows["time"].min()),
    }
    sizes = (config.model[name] for name in ("width", "age_size", "disease_size", "rank"))
    net = FusionNet(len(wide["names"]), COMPONENTS, classes, strata, *sizes)
    learner = FusedCdaa(net, None, config.align.conditional, config.align.trajectory)
    constants = multimodal.trust_and_people(train, config)
    constants["log_prior"] = np.float32(log_prior(train, weights))
    used = encoded.present.sum(axis=1) > 0
    model = multimodal.train_network(learner, train, columns, constants, config, run, used)
    return model | {"wide": wide, "trust": constants["trust"]}


def predict(model: Model, rows: Cohort) -> Predictions:
    return answer(model, encode(model["wide"], rows))


def answer(model: Model, encoded: Encoded) -> Predictions:
    net, params = FusionNet(**model["net"]), jax.device_put(model["params"])
    evidence, a, d = multimodal.in_batches(
        lambda i: _fuse(net, params, encoded.inputs[i], encoded.present[i], float(model["trust"])),
        len(encoded.inputs),
    )
    probabilities = multimodal.with_prior(model, evidence, encoded.present)
    return Predictions(probabilities, codes={"age": a, "disease": d})


@jax.jit(static_argnames="net")
def _fuse(net: FusionNet, params: PyTree, inputs: Array, present: Array, trust: float) -> tuple:
    bound = net.bind({"params": params})
    a, d = (posterior.mean for posterior in bound.encode(inputs, present, trust))
    return bound.heads(a, d)[0], a, d


examine = partial(modality_report.examine, answer)
