"""CDAA's own learner on one device, four simulated devices and two processes on loopback.

`pytest -s` prints the differences that docs/scaling.md gives.
"""

import os
import pickle
import signal
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

from neurojax.imaging.augment import Augmentation
from neurojax.methods.cdaa_loss import Cdaa
from neurojax.models.neurofact import NeuroFactNet
from neurojax.records import Run
from neurojax.study.configs import load_config
from neurojax.training import hosts, loop
from neurojax.training.batches import Rows, training_order

SHAPE, COUNT = (16, 16, 8, 1), 48
CONFIG = load_config("cdaa")
SETTINGS = loop.Settings(steps=20, batch=16, evaluate_every=1, clip=1e9, precision="float32")
RNG, PLACE = np.random.default_rng(0), np.arange(COUNT, dtype=np.int32)
ARRAYS = {
    "x": RNG.random((COUNT, *SHAPE)).astype(np.float16),
    "scores": RNG.standard_normal((COUNT, 3), np.float32),
    "label": PLACE // 2 % 2,
    "stratum": PLACE // 4 % 2,
    "person": PLACE // 2,
    "age": RNG.standard_normal(COUNT, np.float32),
    "years": np.float32(PLACE % 2),
    "weight": RNG.uniform(0.5, 2, COUNT).astype(np.float32),
}
ROWS = Rows.of(ARRAYS, ARRAYS["person"])
CONSTANTS = {
    "mean": np.full(SHAPE, 0.5, np.float32),
    "scale": np.float32([0.3]),
    "trust": np.float32(0.5),
    "weights": jax.tree.map(np.float32, CONFIG.loss.to_dict()),
}
LEARNER = Cdaa(NeuroFactNet(SHAPE, 2, 2, width=16), Augmentation(**CONFIG.augment))


def trained(mesh, folder=None, then=lambda step: None, **changes):
    """What a run logs, reads and ends with, and the gradient of its first step."""
    result = {"logged": [], "read": []}
    advance = loop._advance

    def watched(*arguments):
        fit, scalars = advance(*arguments)
        if fit.step == 1:  # Adam's first moment is then a tenth of the gradient
            moment = jax.device_get(optax.tree.get(fit.optimiser, "mu"))
            result["gradient"] = 10 * np.concatenate(jax.tree.leaves(moment), axis=None)
        return fit, scalars

    def read(index):
        result["read"].append(index)
        return ROWS.read(index)

    def log(scalars):
        result["logged"].append(scalars["step"])
        then(scalars["step"])

    run = Run(jax.random.key(0), mesh, None if jax.process_index() else folder, log)
    settings = replace(SETTINGS, **changes)
    with mock.patch.object(loop, "_advance", watched):
        end = loop.train(LEARNER, replace(ROWS, read=read), None, CONSTANTS, settings, run)
    return result | {"curves": end.curves, "state": end.state}


def as_one_of_two(folder, coordinator, process):
    """A whole run, one that is pre-empted, and one in which process 1 is killed."""

    def signalled(number, at):
        return lambda step: process == 1 and step == at and os.kill(os.getpid(), number)

    hosts.PATIENCE_SECONDS = 10
    hosts.join(coordinator, 2, process := int(process))
    mesh = hosts.whole_mesh()
    result = trained(mesh)
    with pytest.raises(SystemExit) as stopped:
        trained(mesh, folder / "stopped", signalled(signal.SIGTERM, 6))
    result["status"] = stopped.value.code
    (folder / f"process {process}").write_bytes(pickle.dumps(result))
    trained(mesh, folder / "killed", signalled(signal.SIGKILL, 10), **EVERY_FIFTH)


def with_four_devices(folder):
    one, four = Mesh(np.array(jax.devices()[:1]), ("data",)), hosts.local_mesh()
    assert four.size == 4
    results = {
        "one device": trained(one),
        "four devices": trained(four),
        "rematerialised on four": trained(four, rematerialise=True),
        "stopped": trained(one, folder / "stopped"),
        "killed": trained(four, folder / "killed"),
    }
    (folder / "four").write_bytes(pickle.dumps(results))


EVERY_FIFTH = {"evaluate_every": 5, "checkpoint_seconds": 0.0}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, in_processes):
    folder = tmp_path_factory.mktemp("hosts")
    two = in_processes([__file__, "as_one_of_two", folder, "{coordinator}", "{process}"], count=2)
    assert two[1].returncode == -signal.SIGKILL, two[1].stdout
    [four] = in_processes([__file__, "with_four_devices", folder], devices=4)
    assert four.returncode == 0, four.stdout
    saved = {file.name: pickle.loads(file.read_bytes()) for file in folder.glob("[pf]*")}
    return saved.pop("four") | saved | {"survivor": two[0]}


@pytest.mark.parametrize(
    "name", ["four devices", "process 0", "process 1", "rematerialised on four"]
)
def test_gradients_losses_and_running_statistics_are_those_of_one_device(runs, name):
    one, other = runs["one device"], runs[name]
    gradient = np.abs(other["gradient"] - one["gradient"]).max()
    loss = abs(other["curves"]["loss"][19] - one["curves"]["loss"][19])
    print(
        f"{name}: gradient {gradient:.1e} of {np.abs(one['gradient']).max():.2g}, "
        f"loss {loss:.1e} of {one['curves']['loss'][19]:.3g}"
    )
    assert gradient < 1e-5
    assert np.abs(one["gradient"]).max() > 0.1
    assert loss < 1e-3
    for term in ("mmd", "supcon", "invariance", "independence", "centre", "trajectory"):
        assert one["curves"][term][0] != 0
        assert other["curves"][term][0] == pytest.approx(one["curves"][term][0], abs=1e-5)
    states = (ravel_pytree(each["state"])[0] for each in (other, one))
    np.testing.assert_allclose(*states, rtol=1e-3, atol=1e-3)


def test_each_process_reads_only_its_half_of_each_batch(runs):
    seed = loop.seed_of(jax.random.split(jax.random.key(0), 3)[1])
    halves = np.hsplit(training_order(ROWS, 20, 16, seed), 2)
    for process, half in enumerate(halves):
        np.testing.assert_array_equal(runs[f"process {process}"]["read"], [half[0], *half])


def test_sigterm_to_one_process_stops_both_and_one_resumes_from_that_step(runs):
    assert runs["process 0"]["status"] == runs["process 1"]["status"] == 143
    assert runs["stopped"]["logged"] == list(range(8, 21))  # the signal came during step 7
    losses = (runs[name]["curves"]["loss"] for name in ("stopped", "one device"))
    np.testing.assert_allclose(*losses, atol=1e-3)


def test_killing_one_process_ends_the_other_and_keeps_the_last_checkpoint(runs):
    assert runs["survivor"].returncode != 0
    assert runs["killed"]["logged"] == list(range(11, 21))
    losses = (runs[name]["curves"]["loss"] for name in ("killed", "one device"))
    np.testing.assert_allclose(*losses, atol=1e-3)


def test_bfloat16_leaves_losses_statistics_and_gradients_in_float32():
    learner = replace(LEARNER, net=LEARNER.net.clone(dtype="bfloat16"))
    key, batch = jax.random.key(0), ROWS.read(PLACE[:8])
    params, state = jax.eval_shape(learner.init, key, batch, CONSTANTS)
    gradient = jax.jit(jax.value_and_grad(learner.loss, has_aux=True))
    traced = gradient.trace(params, state, batch, CONSTANTS, key)
    assert "bf16[" in str(traced.jaxpr)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(traced.out_info)} == {"float32", "int32"}


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
