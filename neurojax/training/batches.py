"""Which rows each step sees, and how they reach the devices."""

from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np
import pandas as pd
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Int

Batch = dict[str, Array]
Arrays = Mapping[str, np.ndarray]
Batches = Generator[Batch]


@dataclass(frozen=True)
class Rows:
    """Arrays with one leading row axis, read on demand. `people` keeps rows in one batch."""

    count: int
    read: Callable[[Int[np.ndarray, " n"]], Arrays]
    people: np.ndarray | None = None

    @classmethod
    def of(cls, arrays: Arrays, people: np.ndarray | None = None) -> "Rows":
        count = len(next(iter(arrays.values())))
        return cls(count, lambda index: {k: v[index] for k, v in arrays.items()}, people)


def training_order(rows: Rows, steps: int, batch: int, seed: int) -> Int[np.ndarray, "steps batch"]:
    """Shuffle people anew each epoch, with each person's rows side by side.

    A person with more rows than a quarter of a batch is cut into runs of that length. A run
    that overflows a batch is repeated whole in the next.
    """
    rng = np.random.default_rng(seed)
    if rows.people is None:
        epochs = [rng.permutation(rows.count) for _ in range(-(-steps * batch // rows.count))]
        return np.concatenate(epochs)[: steps * batch].reshape(steps, batch)
    longest = max(1, batch // 4)
    by_person = pd.Series(rows.people).groupby(rows.people).indices.values()
    runs = [own[i : i + longest].tolist() for own in by_person for i in range(0, len(own), longest)]
    batches: list[list[int]] = [[]]
    while len(batches) <= steps:
        for run in (runs[i] for i in rng.permutation(len(runs))):
            room = batch - len(batches[-1])
            batches[-1] += run[:room]
            if len(run) >= room:
                batches.append(list(run) if len(run) > room else [])
    return np.array(batches[:steps])


def scoring_order(count: int, batch: int) -> Int[np.ndarray, "batches batch"]:
    """Every row once, in order, with the last repeated so that one compilation serves all."""
    return np.minimum(np.arange(-(-count // batch) * batch), count - 1).reshape(-1, batch)


def feeder(
    rows: Rows, mesh: Mesh, memory_bytes: int
) -> Callable[[Int[np.ndarray, "steps batch"]], Batches]:
    """A function from row numbers to batches. One host's rows stay on its devices if they fit."""
    if mesh.is_multi_process:
        return lambda order: _stream(rows, order, mesh)
    row_bytes = sum(array.nbytes for array in rows.read(np.zeros(1, int)).values())
    if row_bytes * rows.count > memory_bytes:
        return lambda order: _stream(rows, order, mesh)
    # A round size lets folds share the gather's compilation.
    padded = scoring_order(rows.count, 64).ravel()
    resident = jax.device_put(dict(rows.read(padded)), replicated(mesh))
    return lambda order: (_gather(resident, index, mesh) for index in order)


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_row(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec("data"))


@jax.jit(static_argnames="mesh")
def _gather(resident: Batch, index: Int[Array, " batch"], mesh: Mesh) -> Batch:
    batch = jax.tree.map(lambda array: array[index], resident)
    return jax.lax.with_sharding_constraint(batch, by_row(mesh))


def _stream(rows: Rows, order: Int[np.ndarray, "steps batch"], mesh: Mesh) -> Batches:
    """Read this process's share of each batch, one batch ahead, on another thread."""
    sharding, size = by_row(mesh), order.shape[1]
    shares = sharding.addressable_devices_indices_map((size,)).values()
    own = np.sort(np.concatenate([np.arange(size)[share] for share in shares]))

    def load(index: np.ndarray) -> Batch:
        return jax.make_array_from_process_local_data(sharding, dict(rows.read(index[own])))

    with ThreadPoolExecutor(1) as pool:
        ahead = [pool.submit(load, index) for index in order[:1]]
        for step in range(len(order)):
            ahead += [pool.submit(load, index) for index in order[step + 1 : step + 2]]
            yield ahead.pop(0).result()
