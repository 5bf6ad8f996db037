"""Settings of the whole process, made when a command or a study starts and never on import."""

import ctypes
import os
import platform
import sys

from neurojax.io.files import cache_folder

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8  # from malloc.h


def tune_process(large_steps: bool = True) -> None:
    """Tiny steps, such as a forecaster's, are slowed by threads sharing one memory arena."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")  # idle threads spin on XLA's cores
    _keep_compilations()
    if large_steps:
        _reuse_freed_memory()


def _keep_compilations() -> None:
    """Turn on JAX's cache on disk, unless the user has. This does not import JAX."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    settings = {
        "jax_compilation_cache_dir": str(cache_folder() / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    jax = sys.modules.get("jax")
    if jax is None:
        os.environ.update({name.upper(): str(value) for name, value in settings.items()})
    elif jax.config.jax_compilation_cache_dir is None:
        for name, value in settings.items():
            jax.config.update(name, value)


def _reuse_freed_memory() -> None:
    """XLA frees a step's scratch memory after every step, and glibc hands large blocks back to
    the kernel. Faulting them in again doubles a step's time on a CPU."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_ARENA_MAX, 1)  # other arenas cannot keep blocks over 64 MiB
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**30)
