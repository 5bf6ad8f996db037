import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest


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
