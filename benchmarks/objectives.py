"""What the terms on codes add to a step: 32 rows, 16 wide, 100 strata and a bank of 256.

python benchmarks/objectives.py
"""

import time
import timeit

import jax
import numpy as np

from neurojax.objectives import contrastive, disentangle, invariance, mmd, trajectory

TERMS = {
    "hsic": lambda z, b: (disentangle.conditional_hsic(z[:, :8], z[:, 8:], b["y"]), None),
    "trajectory": lambda z, b: (trajectory.trajectory_prior(z, b["people"], b["years"]), None),
    "mmd": lambda z, b: mmd.stratum_mmd(z, b["y"], b["strata"], b["people"], b["bank"]),
    "gaussian": lambda z, b: invariance.gaussian_invariance(z, b["y"], b["strata"], b["moments"]),
    "supcon": lambda z, b: (contrastive.supcon(z, b["y"], b["people"]), None),
    "hard negatives": lambda z, b: (contrastive.hard_negatives(z, b["y"], b["people"]), None),
    "centre": lambda z, b: contrastive.centre_loss(z, b["y"], b["centres"]),
}


def together(z, batch):
    values, states = zip(*(term(z, batch) for term in TERMS.values()), strict=True)
    return sum(values), states


def draw_rows(rng, n):
    return rng.normal(size=(n, 16)), *(rng.integers(high, size=n) for high in (2, 100, 200))


def measure(term, *args):
    start = time.perf_counter()
    step = jax.jit(jax.value_and_grad(term, has_aux=True)).lower(*args).compile()
    seconds = time.perf_counter() - start
    runs = timeit.repeat(lambda: jax.block_until_ready(step(*args)), number=1, repeat=300)
    return f"compiles in {seconds:.2f} s, runs in {1e3 * np.median(runs):.2f} ms"


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    z, y, strata, people = draw_rows(rng, 32)
    batch = {"y": y, "strata": strata, "people": people, "years": rng.random(32)}
    batch["bank"] = mmd.Bank(*draw_rows(rng, 256))
    batch["moments"] = invariance.init_moments(2, 100, 16)
    batch["centres"] = contrastive.init_centres(2, 16)
    for name, term in {"together": together, **TERMS}.items():
        print(f"{name:15}", measure(term, *jax.device_put((z, batch))))
