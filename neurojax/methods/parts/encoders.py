"""One encoder for every modality: wide linear scores for class and age, and principal components.

A modality is a plain cohort of the rows that have it (`cohort.modalities.modality`), so scans,
columns and measured files all take this path. A training row's scores come from a fit that never
saw its label, so whatever joins them learns how far each can be trusted in someone new.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import eigh
from scipy.special import log_softmax, softmax

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import modalities, modality
from neurojax.errors import InputError
from neurojax.evaluation.calibration import person_weights
from neurojax.records import Model
from neurojax.training.ridge import FOCUSED, PLAIN, SPARSE
from neurojax.training.wide import Target, fit_wide, one_hot, standardised, wide_scores

COMPONENTS = 8
COMPONENT_ROWS = 256  # a sample; the first few components need no more
FEWEST_PEOPLE = 6  # labelled, for a modality to be used
GAINS = np.geomspace(0.25, 4, 41)
RAREST = 0.1  # a rarer class's scores are not amplified further


class Encoded(NamedTuple):
    inputs: Float[np.ndarray, "rows modalities inputs"]  # evidence a class, age, then components
    present: Bool[np.ndarray, "rows modalities"]

    def keeping(self, kept: Bool[np.ndarray, " modalities"]) -> "Encoded":
        return Encoded(self.inputs * kept[:, None], self.present & kept)


# A member and its baselines fit the same encoders to the same rows.
_recent: deque[tuple[Cohort, int, tuple[Model, Encoded]]] = deque(maxlen=8)


def fit_encoders(train: Cohort, seed: int) -> tuple[Model, Encoded]:
    """The encoders, with None for a modality that too few have, and the training rows' inputs."""
    for earlier, earlier_seed, result in _recent:
        same = earlier_seed == seed and earlier.blocks is train.blocks
        if same and earlier.rows.equals(train.rows) and earlier.measures.equals(train.measures):
            return result
    names = modalities(train)
    model: Model = {"names": names, "encoders": [], "log_prior": log_prior(train)}
    encoded = _blank(len(train), model)
    for place, name in enumerate(names):
        has, own = modality(train, name)
        encoder, inputs = fit_encoder(own, seed)
        model["encoders"].append(encoder)
        if encoder:
            encoded.inputs[has, place], encoded.present[has, place] = inputs, True
    if not encoded.present.any():
        raise InputError(
            f"No modality varies among {FEWEST_PEOPLE} or more labelled training people of two "
            "classes. The `check` command lists the files that cannot be used."
        )
    _recent.append((train, seed, (model, encoded)))
    return model, encoded


def encode(model: Model, cohort: Cohort) -> Encoded:
    """New rows' inputs. Those of a missing modality are zero, which is the average."""
    encoded = _blank(len(cohort), model)
    for place, (name, encoder) in enumerate(zip(model["names"], model["encoders"], strict=True)):
        has, own = modality(cohort, name)
        if encoder and has.any():
            encoded.inputs[has, place] = _inputs(encoder, wide_scores(encoder["wide"], own))
            encoded.present[has, place] = True
    return encoded


def fit_encoder(own: Cohort, seed: int) -> tuple[Model | None, np.ndarray | None]:
    labels = own.labels
    people = own.rows.loc[labels >= 0, "subject"].nunique()
    varies = own.images is not None or (own.measures.max() > own.measures.min()).any()
    if people < FEWEST_PEOPLE or len(set(labels) - {-1}) < 2 or not varies:
        return None, None
    ages = own.rows[["age"]].astype(float)
    targets = {
        "class": Target(one_hot(labels, len(own.classes)), FOCUSED if own.images else SPARSE),
        "age": Target(((ages - ages.mean()) / ages.std()).to_numpy(), PLAIN),
    }
    wide, scores = fit_wide(own, targets, seed)
    components = {"slopes": _loadings(wide["scaler"], own, seed), "at_0": np.zeros(COMPONENTS)}
    scores = scores | wide_scores(wide | {"targets": {"components": components}}, own)
    wide = wide | {"targets": wide["targets"] | {"components": components}}
    encoder = {"wide": wide, "shares": np.exp(log_prior(own)), "gain": 1.0}
    evidence = _inputs(encoder, scores)[:, : len(own.classes)]
    encoder["gain"] = best_gain(evidence, own)
    return encoder, _inputs(encoder, scores)


def best_gain(evidence: Float[np.ndarray, "rows classes"], cohort: Cohort) -> float:
    """What held-out evidence must be multiplied by to be log-odds, under a prior centred on 1."""
    logits = log_prior(cohort) + GAINS[:, None, None] * evidence
    truth = np.nan_to_num(one_hot(cohort.labels, len(cohort.classes)))
    weights = person_weights(cohort.rows["subject"])
    fit = np.einsum("gnc,nc,n->g", log_softmax(logits, axis=-1), truth, weights)
    return float(GAINS[np.argmax(fit - 2 * np.log(GAINS) ** 2)])


def log_prior(cohort: Cohort, weights: np.ndarray | None = None) -> Float[np.ndarray, " classes"]:
    weights = person_weights(cohort.rows["subject"]) if weights is None else weights
    counts = np.bincount(cohort.labels + 1, weights, len(cohort.classes) + 1)[1:] + 1e-3
    return np.log(counts / counts.sum())


def each_probability(
    model: Model, encoded: Encoded
) -> Float[np.ndarray, "rows modalities classes"]:
    """What each modality says alone. A missing one gives the training people's base rate."""
    return softmax(model["log_prior"] + encoded.inputs[..., : len(model["log_prior"])], axis=-1)


def only(model: Model, names: Sequence[str]) -> Model:
    """The model without the other modalities' encoders."""
    pairs = zip(model["names"], model["encoders"], strict=True)
    return model | {"encoders": [encoder if name in names else None for name, encoder in pairs]}


def _blank(rows: int, model: Model) -> Encoded:
    shape, width = (rows, len(model["names"])), len(model["log_prior"]) + 1 + COMPONENTS
    return Encoded(np.zeros((*shape, width), np.float32), np.zeros(shape, bool))


def _inputs(encoder: Model, scores: dict[str, np.ndarray]) -> Float[np.ndarray, "rows inputs"]:
    """A least-squares score is a probability, and this is its logarithm to first order."""
    shares = encoder["shares"]
    evidence = encoder["gain"] * (scores["class"] - shares) / np.maximum(shares, RAREST)
    evidence -= evidence.mean(axis=1, keepdims=True)
    age = scores.get("age", np.zeros((len(evidence), 1)))
    return np.hstack([evidence, age, scores["components"]])


def _loadings(scaler: Model, own: Cohort, seed: int) -> Float[np.ndarray, "inputs components"]:
    """The first principal axes, scaled so that the first component has a deviation of 1."""
    sample = own.take(np.random.default_rng(seed).permutation(len(own)) < COMPONENT_ROWS)
    x = np.concatenate(list(standardised(scaler, sample)))
    top = [max(len(x) - COMPONENTS, 0), len(x) - 1]
    values, vectors = (part[..., ::-1] for part in eigh(np.float64(x @ x.T), subset_by_index=top))
    real = values > 1e-5 * values[0]
    scale = real * np.sqrt(len(x) / np.maximum(values * values[0], 1e-12))
    return np.pad(x.T @ np.float32(vectors * scale), ((0, 0), (0, COMPONENTS - len(values))))
