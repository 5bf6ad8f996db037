"""Whether several small models train faster under `vmap` than one after another.

python benchmarks/stacking.py
"""

import timeit
from functools import partial
from pathlib import Path

import jax
from speed import cases, harness, steps

from neurojax.training import loop
from neurojax.training.hosts import local_mesh

COUNTS = (1, 4, 16)


def milliseconds(learner, batch, constants, count):
    """For each model's step. The models differ in their first weights and their noise."""
    rates, keys = loop.Settings().rates, jax.random.split(jax.random.key(0), count)
    batch, constants = jax.device_put((batch, constants))
    fits = [loop.start(learner, key, batch, constants, rates, local_mesh()) for key in keys]
    one = partial(loop.step, learner)
    if count == 1:
        step, fit, keys = jax.jit(one), fits[0], keys[0]
    else:
        step = jax.jit(jax.vmap(one, (0, None, None, None, 0)))
        fit = jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *fits)
    run = lambda: jax.block_until_ready(step(fit, batch, constants, rates, keys))  # noqa: E731
    return 1e3 * min(timeit.repeat(run, number=5, repeat=6)) / 5 / count


if __name__ == "__main__":
    folder = harness.written(
        cases.written("forecaster", recipe="snp"), Path("runs/benchmarks/inputs").resolve()
    )
    learner, rows, constants = steps.forecaster_problem("snp", folder)
    batch = {name: values[:64] for name, values in rows.items()}
    found = {count: round(milliseconds(learner, batch, constants, count), 2) for count in COUNTS}
    print(f"Milliseconds a step for each neural process, by how many are stacked: {found}")
