"""Imaging-genetic attention fusion, then fusion over imaging, genetic and clinical graphs."""

from functools import partial

import jax
import numpy as np
import pandas as pd
from jaxtyping import PyTree
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import RECORDS
from neurojax.errors import InputError
from neurojax.evaluation.calibration import person_weights
from neurojax.methods.parts import modality_report, multimodal
from neurojax.methods.parts.encoders import Encoded, encode, fit_encoders
from neurojax.methods.parts.fusion_loss import GraphLearner
from neurojax.methods.parts.neighbours import edge_weights, nearest, typical_distances
from neurojax.models.graph import GRAPHS, SOURCES, Answer, GraphNet
from neurojax.records import Model, Predictions, Run
from neurojax.training.batches import Batch
from neurojax.training.loop import seed_of

TASK = "classify"
READS = RECORDS
GRAPH_OF = {"image": 0, "pet": 0, "fmri": 0, "dwi": 0, "genetic": 1}  # any other is clinical
MOST_NEIGHBOURS = 100
prepare, warnings = multimodal.prepare, multimodal.warnings
explain, conclude = modality_report.explain, modality_report.conclude


def check(config: ConfigDict) -> None:
    multimodal.check_settings(config, {"model.width": 1, "model.neighbours": 1})
    if config.model.neighbours > MOST_NEIGHBOURS:
        raise InputError(f"model.neighbours may be {MOST_NEIGHBOURS} at most.")


def describe(config: ConfigDict) -> str:
    return (
        f"Each graph joined a row to its {config.model.neighbours} nearest training rows of other "
        "people, by principal components alone; held-out people were never joined to one another. "
        f"It trained for {config.train.steps} steps. Nobody was left out for lacking a modality."
    )


def fit(train: Cohort, config: ConfigDict, run: Run) -> Model:
    wide, encoded = fit_encoders(train, seed_of(run.key))
    # In the table's order, splits.csv would tell whose each saved node is.
    contents = pd.DataFrame(encoded.inputs.reshape(len(train), -1))
    order = np.argsort(pd.util.hash_pandas_object(contents, index=False).to_numpy(), stable=True)
    nodes = Encoded(encoded.inputs[order], encoded.present[order])
    graph_of, k = tuple(GRAPH_OF.get(name, 2) for name in wide["names"]), config.model.neighbours
    neighbours, distances = nearest(nodes, nodes, graph_of, k, pd.factorize(train.groups)[0][order])
    typical = typical_distances(distances)
    edges, place = edge_weights(distances, typical), np.argsort(order)
    columns = encoded._asdict() | {
        "neighbours": neighbours[place],
        "edges": edges[place],
        "label": np.int32(train.labels),
        "weight": np.float32(person_weights(train.rows["subject"])),
    }
    table = nodes._asdict() | {"degrees": 1 + edges.sum(axis=-1)}
    constants = multimodal.trust_and_people(train, config)
    constants |= {"log_prior": np.float32(wide["log_prior"]), "nodes": _padded(table)}
    classes = len(train.classes)
    learner = GraphLearner(GraphNet(graph_of, classes, config.model.width, classes + 2))
    used = (train.labels >= 0) & encoded.present.any(axis=1)
    model = multimodal.train_network(learner, train, columns, constants, config, run, used)
    graphs = {"nodes": table, "typical": typical, "k": k}
    return model | graphs | {"wide": wide, "trust": constants["trust"]}


def predict(model: Model, rows: Cohort) -> Predictions:
    return answer(model, encode(model["wide"], rows))


def answer(model: Model, encoded: Encoded) -> Predictions:
    net = GraphNet(**model["net"] | {"graph_of": tuple(model["net"]["graph_of"])})
    nodes = Encoded(model["nodes"]["inputs"], model["nodes"]["present"])
    neighbours, distances = nearest(nodes, encoded, net.graph_of, model["k"])
    edges = edge_weights(distances, model["typical"])
    columns = encoded._asdict() | {"neighbours": neighbours, "edges": edges}
    constants = {"nodes": _padded(model["nodes"]), "trust": np.float32(model["trust"])}
    params, constants = jax.device_put((model["params"], constants))
    found = multimodal.in_batches(
        lambda i: _answer(net, params, {k: v[i] for k, v in columns.items()}, constants), len(edges)
    )
    names = [f"attention_{s}" for s in SOURCES] + [f"attention_{g}_graph" for g in GRAPHS]
    attention = np.hstack([found.source_attention, found.graph_attention])
    probabilities = multimodal.with_prior(model, found.evidence, encoded.present)
    return Predictions(probabilities, dict(zip(names, attention.T, strict=True)))


@jax.jit(static_argnames="net")
def _answer(net: GraphNet, params: PyTree, batch: Batch, constants: PyTree) -> Answer:
    return GraphLearner(net).answer(params, batch, batch["present"], constants)


def _padded(table: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Repeated to a power of two rows, so that folds share one compilation."""
    rows = max(1024, 1 << (len(table["inputs"]) - 1).bit_length())
    return {name: np.resize(values, (rows, *values.shape[1:])) for name, values in table.items()}


examine = partial(modality_report.examine, answer)
