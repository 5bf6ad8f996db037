"""Orbax checkpoints of a training state. Orbax is imported only when one is read or written.

They hold plain arrays and one process reads or writes them, so they suit any number of devices.
"""

import errno
import shutil
import sys
import uuid
from pathlib import Path
from typing import Any

import jax
import numpy as np


def save(folder: Path, step: int, state: Any) -> None:
    leaves = _leaves(state)
    with _manager(folder) as manager:
        # Orbax meets a full disk with a traceback for each array.
        if shutil.disk_usage(folder).free < sum(leaf.nbytes + 4096 for leaf in leaves.values()):
            raise OSError(errno.ENOSPC, "No space left for a checkpoint", str(folder))
        try:
            manager.save(step, args=_orbax().args.StandardSave(leaves))
        except ValueError as error:  # how TensorStore reports a write that failed
            raise OSError(f"{folder}: {str(error).partition(' [')[0]}") from error


def restore[State](folder: Path | None, like: State) -> State:
    """The newest whole checkpoint, as NumPy arrays, or `like` if there is none."""
    if folder is None or not folder.is_dir():
        return like
    target = _leaves(like)
    with _manager(folder) as manager:
        for step in sorted(manager.all_steps(), reverse=True):
            try:
                saved = manager.restore(step, args=_orbax().args.StandardRestore(target))
            except MemoryError, PermissionError:
                raise
            except Exception:  # a damaged checkpoint fails in many ways, and an older one will do
                aside = (folder / str(step)).replace(folder / f"unreadable-{uuid.uuid4().hex}")
                print(f"A checkpoint cannot be read, and is now {aside}", file=sys.stderr)
                continue
            leaves = [saved.get(str(at), leaf) for at, leaf in enumerate(jax.tree.leaves(like))]
            return jax.tree.unflatten(jax.tree.structure(like), leaves)
    return like


def _leaves(state: Any) -> dict[str, np.ndarray]:
    """Without empty arrays, which Orbax refuses."""
    leaves = map(np.asarray, jax.tree.leaves(state))
    return {str(place): leaf for place, leaf in enumerate(leaves) if leaf.size}


def _orbax() -> Any:
    import orbax.checkpoint

    return orbax.checkpoint


def _manager(folder: Path) -> Any:
    folder.mkdir(parents=True, exist_ok=True)
    alone = _orbax().options.MultiprocessingOptions(primary_host=0, active_processes={0})
    options = _orbax().CheckpointManagerOptions(
        max_to_keep=2,
        create=False,
        enable_async_checkpointing=False,
        cleanup_tmp_directories=True,
        multiprocessing_options=alone,
    )
    return _orbax().CheckpointManager(folder.resolve(), options=options)
