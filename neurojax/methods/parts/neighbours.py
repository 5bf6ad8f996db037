"""Population graphs: each row's nearest training nodes, by principal components and no label."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial import KDTree

from neurojax.methods.parts.encoders import COMPONENTS, Encoded
from neurojax.models.graph import GRAPHS

MOST_OWN_ROWS = 64  # how far past k the search for other people goes
ROWS_AT_ONCE = 4096


def nearest(
    nodes: Encoded,
    rows: Encoded,
    graph_of: Sequence[int],
    k: int,
    people: Int[np.ndarray, " nodes"] | None = None,
) -> tuple[Int[np.ndarray, "rows graphs k"], Float[np.ndarray, "rows graphs k"]]:
    """Each row's neighbours in each graph, and their distances: infinite where there are too few.

    When the rows are the nodes themselves, `people` keeps a person's own rows apart.
    """
    shape = (len(rows.inputs), len(GRAPHS), k)
    neighbours, distances = np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32)
    spare = 0 if people is None else min(int(np.bincount(people).max()), MOST_OWN_ROWS)
    for graph in set(graph_of):
        own = np.equal(graph_of, graph)
        members, asking = (np.flatnonzero(e.present[:, own].any(axis=1)) for e in (nodes, rows))
        if not len(members):
            continue
        tree, places = KDTree(_places(nodes, own)[members]), _places(rows, own)
        for chunk in np.array_split(asking, 1 + len(asking) // ROWS_AT_ONCE):
            far, found = tree.query(places[chunk], range(1, k + spare + 1))
            found = members[np.minimum(found, len(members) - 1)]
            if people is not None:
                far[people[found] == people[chunk, None]] = np.inf
            kept = np.arange(len(chunk))[:, None], np.argsort(far, axis=1, stable=True)[:, :k]
            neighbours[chunk, graph], distances[chunk, graph] = found[kept], far[kept]
    return neighbours, distances


def typical_distances(
    distances: Float[np.ndarray, "rows graphs k"],
) -> Float[np.ndarray, " graphs"]:
    found = np.isfinite(distances)
    return np.where(found, distances, 0).sum((0, 2)) / np.maximum(found.sum((0, 2)), 1) + 1e-3


def edge_weights(distances: np.ndarray, typical: np.ndarray) -> Float[np.ndarray, "rows graphs k"]:
    return np.exp(-0.5 * (distances / typical[:, None]) ** 2).astype(np.float32)


def _places(encoded: Encoded, own: np.ndarray) -> Float[np.ndarray, "rows axes"]:
    """The first components of a graph's modalities: few enough for a tree to search quickly."""
    components = encoded.inputs[:, own, -COMPONENTS:][..., : COMPONENTS // own.sum()]
    return components.reshape(len(components), -1)
