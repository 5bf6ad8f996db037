import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
os.environ.setdefault("NEUROJAX_CACHE", str(Path(tempfile.gettempdir()) / "neurojax-test-cache"))
# Compilations are shared even by tests that give themselves an empty cache of scans.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{os.environ['NEUROJAX_CACHE']}/compiled")
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")  # most time is compiling


@pytest.fixture(scope="session")
def in_processes():
    """Runs Python in processes that may meet on loopback. One that hangs fails the test."""

    def run(arguments, count=1, devices=1):
        with socket.create_server(("127.0.0.1", 0)) as server:
            coordinator = f"127.0.0.1:{server.getsockname()[1]}"
        environment = os.environ | {
            "JAX_PLATFORMS": "cpu",
            "JAX_NUM_CPU_DEVICES": str(devices),
            "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",  # compiling is nearly all of the cost
        }
        with ExitStack() as stack:
            started = []
            for process in range(count):
                words = [str(a).format(coordinator=coordinator, process=process) for a in arguments]
                output = stack.enter_context(tempfile.TemporaryFile("w+"))
                child = subprocess.Popen(
                    [sys.executable, *words], env=environment, stdout=output, stderr=output
                )
                stack.callback(child.kill)
                started.append((child, output))
            results = []
            for child, output in started:
                status = child.wait(timeout=600)
                output.seek(0)
                results.append(subprocess.CompletedProcess(child.args, status, output.read()))
            return results

    return run


@pytest.fixture(scope="session")
def real_data():
    """The folder of real cohorts. Without it a test skips, or fails under NEUROJAX_NO_SKIPS."""
    folder = Path(os.environ.get("NEUROJAX_TEST_DATA", ROOT / "../shared/data")).resolve()
    if not folder.is_dir():
        pytest.skip(f"no real cohorts in {folder}; set NEUROJAX_TEST_DATA")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NEUROJAX_NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share fixtures and compilations run in one worker: a file, or one config's."""
    for item in items:
        every_method = item.path.name == "test_every_method.py"
        group = item.callspec.params["study"] if every_method else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))
