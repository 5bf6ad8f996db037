import gzip
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh

from neurojax.errors import InputError
from neurojax.records import Run
from neurojax.training.batches import Rows, training_order
from neurojax.training.loop import Settings, learning_rate, train

SLOPE = np.array([1.0, -2.0, 0.5], np.float32)
SETTINGS = Settings(steps=200, batch=16, learning_rate=0.2, warmup=5, evaluate_every=20)
TRACES = []


@dataclass(frozen=True)
class Line:
    def init(self, key, batch, constants):
        return {"slope": 0.01 * jax.random.normal(key, (3,))}, {
            "seen": jnp.zeros(()),
            "none": jnp.zeros(0),
        }

    def loss(self, params, state, batch, constants, key):
        TRACES.append(1)
        noise = 0.01 * jax.random.normal(key, batch["y"].shape)
        error = jnp.mean((batch["x"] @ params["slope"] - batch["y"] + noise) ** 2)
        return constants * error, (state | {"seen": state["seen"] + len(noise)}, {"error": error})

    def validate(self, params, batch, constants):
        return (batch["x"] @ params["slope"] - batch["y"]) ** 2


def line(count=100, slope=SLOPE):
    x = np.random.default_rng(count).normal(size=(count, 3)).astype(np.float32)
    return Rows.of({"x": x, "y": x @ slope})


def fit(rows=None, validation=None, settings=SETTINGS, weight=1.0, seed=0, **run):
    run = Run(jax.random.key(seed), Mesh(np.array(jax.devices()), ("data",)), **run)
    return train(Line(), rows or line(), validation, np.float32(weight), settings, run)


def test_recovers_least_squares_and_carries_state():
    trained = fit()
    np.testing.assert_allclose(trained.params["slope"], SLOPE, atol=0.02)
    assert trained.state["seen"] == 200 * 16
    assert trained.step == 200


def test_keeps_the_step_that_validates_best():
    slow = replace(SETTINGS, learning_rate=0.04)
    trained = fit(validation=line(21, SLOPE / 3), settings=slow)
    assert trained.step == trained.curves["step"][trained.curves["validation"].argmin()] < 200
    rows = line(21, SLOPE / 3).read(np.arange(21))
    error = np.mean((rows["x"] @ trained.params["slope"] - rows["y"]) ** 2)
    assert error == pytest.approx(trained.curves["validation"].min(), rel=1e-4)


def test_streaming_gives_what_resident_rows_give():
    streamed = fit(settings=replace(SETTINGS, memory_mb=0))
    np.testing.assert_array_equal(streamed.params["slope"], fit().params["slope"])


def test_accumulated_pieces_give_the_whole_batchs_steps_and_count_every_row():
    whole, pieces = (fit(settings=replace(SETTINGS, steps=40, accumulate=n)) for n in (1, 4))
    np.testing.assert_allclose(pieces.params["slope"], whole.params["slope"], atol=5e-3)
    norms = (each.curves["gradient_norm"][0] for each in (pieces, whole))
    assert next(norms) == pytest.approx(next(norms), rel=5e-3)  # they draw other noise
    assert pieces.state["seen"] == 40 * 16


def test_one_flag_leaves_a_trace_of_the_step(tmp_path):
    fit(settings=replace(SETTINGS, steps=6, profile=str(tmp_path)))
    [trace] = tmp_path.rglob("perfetto_trace.json.gz")
    assert b"jit_step" in gzip.decompress(trace.read_bytes())


def test_other_seeds_rows_and_weights_share_one_compilation():
    fit()
    TRACES.clear()
    fit(line(333), weight=2.0, seed=5, settings=replace(SETTINGS, learning_rate=0.1))
    assert not TRACES


@pytest.mark.parametrize("damage", [False, True])
def test_resumes_exactly_even_if_the_newest_checkpoint_is_half_written(tmp_path, damage):
    settings = replace(SETTINGS, checkpoint_seconds=0.0, steps=80)

    def kill(scalars):
        if scalars["step"] == 60:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(validation=line(21), settings=settings, checkpoints=tmp_path, log=kill)
    if damage:
        [newest] = tmp_path.glob("*/60/default")
        shutil.rmtree(newest / "d")
        shutil.rmtree(newest / "ocdbt.process_0")
    logged = []
    resumed = fit(validation=line(21), settings=settings, checkpoints=tmp_path, log=logged.append)
    assert [scalars["step"] for scalars in logged] == ([60, 80] if damage else [80])
    assert len(list(tmp_path.glob("*/unreadable-*"))) == damage
    jax.tree.map(
        np.testing.assert_array_equal, resumed, fit(validation=line(21), settings=settings)
    )


def test_two_networks_of_one_run_keep_their_checkpoints_apart(tmp_path):
    run = Run(jax.random.key(0), Mesh(np.array(jax.devices()), ("data",)), tmp_path)
    settings = replace(SETTINGS, checkpoint_seconds=0.0, evaluate_every=200)
    for slope in (SLOPE, -SLOPE):
        trained = train(Line(), line(slope=slope), None, np.float32(1), settings, run)
        np.testing.assert_allclose(trained.params["slope"], slope, atol=0.02)


def test_a_checkpoint_from_four_devices_resumes_on_one(tmp_path):
    script = (
        "import runpy, pathlib, sys, jax; assert jax.device_count() == 4;"
        f"t = runpy.run_path({__file__!r});"
        "s = t['replace'](t['SETTINGS'], steps=20, checkpoint_seconds=0.0);"
        "t['fit'](settings=s, checkpoints=pathlib.Path(sys.argv[1]))"
    )
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script, tmp_path], env=environment, check=True)
    logged, settings = [], replace(SETTINGS, steps=20)
    restored = fit(settings=settings, checkpoints=tmp_path, log=logged.append)
    assert not logged
    expected = fit(settings=settings).params["slope"]
    np.testing.assert_allclose(restored.params["slope"], expected, atol=1e-5)


def test_a_non_finite_loss_stops_with_its_step_and_term():
    with pytest.raises(InputError, match="error.*non-finite at step 1"):
        fit(line(slope=SLOPE * np.nan))


def test_schedule_rises_linearly_then_falls_as_the_inverse_square_root():
    rates = learning_rate(np.array([4, 9, 39]), 2.0, 10)
    np.testing.assert_allclose(rates, [1.0, 2.0, 1.0], rtol=1e-6)


def test_batches_mix_a_sorted_table_and_keep_visits_together():
    people = np.repeat(np.arange(60), np.tile([1, 2, 3], 20))
    rows = Rows.of({"people": people}, people)
    order = training_order(rows, 40, 16, seed=0)
    np.testing.assert_array_equal(order, training_order(rows, 40, 16, seed=0))
    assert len({tuple(batch) for batch in order}) == 40
    assert 0.3 < np.mean(people[order[:4]] < 30) < 0.7
    for person in range(60):
        own = set(np.flatnonzero(people == person))
        assert any(own <= set(batch) for batch in order[:10])
