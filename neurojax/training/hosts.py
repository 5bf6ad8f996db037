"""Several processes that train one network: how they meet, agree and part.

Messages pass through the coordinator's store and not the devices, since one process may wait
hours for another and a collective times out. JAX has no public name for that store.
"""

import itertools
import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from jax._src import distributed, xla_bridge
from jax.experimental import multihost_utils
from jax.sharding import Mesh
from jaxlib import _jax
from jaxtyping import PyTree

from neurojax.errors import InputError
from neurojax.training.batches import by_row, replicated

PATIENCE_SECONDS = 30  # with a process that has died, or that does not leave with the others
FOREVER_MS = 2**31 - 1
LOOPBACK = ("localhost", "127.0.0.1")
_rounds = itertools.count()


def local_mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), ("data",))


def whole_mesh() -> Mesh:
    """Every process's devices. All of them must take part in whatever runs on it."""
    return Mesh(np.array(jax.devices()), ("data",))


def join(coordinator: str, processes: int, process: int) -> None:
    """Meet the other processes. Process 0 listens at the coordinator's address, and no other."""
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--coordinator is {coordinator!r}. Give process 0's HOST:PORT.")
    if not 0 <= process < processes:
        raise InputError(
            "--coordinator needs --processes=N, and --process from 0 to N - 1. Under Slurm's "
            "srun both may be left out."
        )
    if not process:
        _require_free(host, int(port))
    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM from us
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        cluster_detection_method="deactivate",
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=PATIENCE_SECONDS,
        shutdown_timeout_seconds=PATIENCE_SECONDS,
    )
    if host in LOOPBACK:
        _keep_collectives_on_loopback()
    # Devices connect at their first collective, which times out if one is still compiling.
    mesh = whole_mesh()
    jax.device_put(np.zeros(mesh.size, np.float32), by_row(mesh)).sum().block_until_ready()


def _require_free(host: str, port: int) -> None:
    """JAX crashes on an address that it cannot have, or shares it with another job."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port)[0]
        socket.create_server(address, family=family).close()
    except OSError as error:
        raise InputError(
            f"Process 0 cannot listen at {host}:{port} ({error.strerror}). "
            "Give --coordinator its own host's address and a free port."
        ) from None


def _keep_collectives_on_loopback() -> None:
    """Left alone, they listen at whatever address the host's name has."""
    gloo = _jax.make_gloo_tcp_collectives(_store(), hostname="127.0.0.1")
    xla_bridge.register_backend_factory(
        "cpu", lambda: xla_bridge.make_cpu_client(gloo), fail_quietly=False
    )


def exchange(value: Any, mesh: Mesh) -> list[Any]:
    """Each process's JSON value, in their order, once all that share the mesh have given one."""
    if not mesh.is_multi_process:
        return [value]
    turn = _post({"value": value})
    values = []
    for process in range(jax.process_count()):
        said = json.loads(_store().blocking_key_value_get(f"neurojax/{turn}/{process}", FOREVER_MS))
        if "failure" in said:
            raise InputError(f"Process {process} stopped. {said['failure']}")
        values.append(said["value"])
    _store().key_value_delete(f"neurojax/{turn - 1}/{jax.process_index()}")  # all have read it
    return values


@contextmanager
def sharing_failure() -> Iterator[None]:
    """Tell the other processes of an error here, so that they stop and do not wait."""
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        if jax.distributed.is_initialized():
            _post({"failure": str(error) or type(error).__name__})
        raise


def from_first(tree: PyTree, mesh: Mesh) -> PyTree:
    """Process 0's arrays on every device, so that unlike hosts cannot differ by their rounding."""
    if not mesh.is_multi_process:
        return jax.device_put(tree, replicated(mesh))
    return jax.tree.map(
        lambda array: jax.make_array_from_process_local_data(replicated(mesh), array),
        multihost_utils.broadcast_one_to_all(jax.device_get(tree)),
    )


def _post(message: dict[str, Any]) -> int:
    turn = next(_rounds)
    _store().key_value_set(f"neurojax/{turn}/{jax.process_index()}", json.dumps(message))
    return turn


def _store() -> Any:
    return distributed.global_state.client
