"""A study with a tiny network, through the command line: on two processes, stopped, or starved."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neurojax.cli import main

LAUNCH = Path(__file__).parents[2] / "launch.py"
NETWORK = """
import flax.linen as nn

import neurojax


class Net(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, inputs, training):
        return nn.Dense(self.classes)(inputs["measures"])


TASK = "classify"
fit, predict = neurojax.flax_method(Net)
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Its flags, and the predictions of an undisturbed run."""
    folder, ill = tmp_path_factory.mktemp("study"), np.arange(80) % 2
    measures = np.random.default_rng(0).normal(size=(80, 3)) + ill[:, None]
    table = pd.DataFrame(measures).add_prefix("m_").assign(label=np.where(ill, "AD", "CN"))
    table.to_csv(folder / "cohort.csv", index_label="subject")
    (folder / "tiny.py").write_text(NETWORK)
    flags = [
        "--config=cdaa:smoke",
        f"--config.method={folder / 'tiny.py'}",
        f"--config.data.table={folder / 'cohort.csv'}",
        "--config.data.features=m_*",
        "--config.baselines=demographics",
        "--config.train.learning_rate=0.1",
    ]
    assert main([*flags, f"--workdir={folder / 'whole'}"]) == 0
    return flags, pd.read_csv(folder / "whole/predictions.csv")


def test_two_processes_write_the_study_that_one_does(study, tmp_path, in_processes):
    flags, whole = study
    hosts = ["--coordinator={coordinator}", "--processes=2", "--process={process}"]
    for each in in_processes([LAUNCH, *flags, f"--workdir={tmp_path}", *hosts], count=2):
        assert each.returncode == 0, each.stdout
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "predictions.csv"), whole, atol=1e-4)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_training_loses_nothing(study, tmp_path, monkeypatch, capsys, number):
    (flags, whole), dumps = study, json.dumps
    flags = [*flags, f"--workdir={tmp_path}"]

    def on_logging(value, **options):
        if isinstance(value, dict) and value.get("fold") == "Fold 2 of 2" and value["step"] == 10:
            os.kill(os.getpid(), number)
        return dumps(value, **options)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
        patch.setattr("json.dumps", on_logging)
        sys.exit(main(flags))
    assert stopped.value.code == 128 + number
    assert "The same command resumes" in capsys.readouterr().err
    assert main(flags) == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "predictions.csv"), whole, atol=0)


@pytest.mark.parametrize("most_kb", [3, 20])
def test_a_write_that_fails_gives_a_message_and_the_study_resumes(study, tmp_path, most_kb):
    flags, whole = study
    flags = [*flags, f"--workdir={tmp_path}", "--config.train.checkpoint_seconds=0"]
    limited = ["bash", "-c", f'ulimit -f {most_kb}; exec "$@"', "-", sys.executable]
    child = subprocess.run([*limited, LAUNCH, *flags], capture_output=True, text=True)
    assert child.returncode == 2 and "Traceback" not in child.stderr, child.stderr
    assert "free space" in child.stderr
    assert main(flags) == 0
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "predictions.csv"), whole, atol=0)
