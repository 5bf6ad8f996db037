"""Time the neural process: training beside PyTorch, and one warm forecast.

    python benchmarks/forecast.py [--torch=benchmarks/.peers/torch/bin/python]

PyTorch starts from the same weights and examples, and must give the same loss.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict
from jax.sharding import Mesh

from neurojax.cohort.read import read_cohort
from neurojax.methods import forecaster, histories, snp
from neurojax.records import Run
from neurojax.study.configs import load_config
from neurojax.tasks import forecast

HERE = Path(__file__).parent


def seconds(action, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return times


def measure(recipe, cohort, folder, options):
    config = load_config(recipe)
    run = Run(jax.random.key(0), Mesh(np.array(jax.devices()), ("data",)))
    models = []
    cold, *warm = seconds(lambda: models.append(snp.fit(cohort, config, run)), 4)
    model, steps = models[-1], config.train.steps

    person = cohort.rows["subject"].value_counts().index[0]
    question, _ = forecast.ask(cohort.take((cohort.rows["subject"] == person).to_numpy()), 2.0)
    latency = np.median(seconds(lambda: snp.predict(model, question), 201)[1:])

    examples = histories.examples(
        model["scales"], cohort, model["window"], config.loss.visits_ahead
    )
    count, key, size = len(examples["state"]), jax.random.key(1), config.train.batch
    decays = {name: config.loss[name] / count for name in ("encoder_decay", "head_decay")}
    loss, _ = jax.jit(forecaster.Learner(snp.network(model["design"])).loss)(
        model["params"],
        np.float32(config.loss.kl_warmup),
        {name: array[:size] for name, array in examples.items()},
        decays | {"kl_warmup": config.loss.kl_warmup},
        key,
    )
    noise = jax.random.normal(key, (1, size, config.model.latent))
    np.savez(folder / "examples.npz", **examples, noise=noise[0])
    np.savez(folder / "weights.npz", **flatten_dict(model["params"], sep="/"))
    settings = json.dumps(model["design"] | config.train.to_dict() | decays)
    command = [options.torch, HERE / "forecast_torch.py", folder, settings]
    peer = json.loads(subprocess.check_output(command))
    np.testing.assert_allclose(peer["loss"], loss, rtol=1e-3)

    weights = sum(leaf.size for leaf in jax.tree.leaves(model["params"]))
    print(f"{recipe}: {weights:,} weights, {count:,} histories, {steps} steps of {size}")
    print(f"  neurojax, whole fit  cold {cold:5.1f} s, warm {min(warm):5.2f} s")
    print(f"  PyTorch, steps only  cold {peer['cold']:5.1f} s, warm {peer['warm']:5.2f} s")
    print(f"  one warm forecast    {1000 * latency:.2f} ms", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default=HERE / ".peers/torch/bin/python")
    parser.add_argument("--configs", default="snp,snp:paper")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        cohort = read_cohort(str(forecast.simulate(Path(name), {"people": 400})))
        for recipe in options.configs.split(","):
            measure(recipe, cohort, Path(name), options)


if __name__ == "__main__":
    main()
