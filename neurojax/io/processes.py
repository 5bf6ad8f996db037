"""Long, independent jobs in processes of their own, each pinned to its share of the cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from neurojax.errors import InputError
from neurojax.io.preemption import deferred_signals, stop

SAVING_SECONDS = 30


def in_processes(work: Callable[..., None], calls: Sequence[tuple], jobs: int) -> Iterator[int]:
    """Make each call, and yield its place as it ends. One job runs in this process."""
    jobs = min(jobs, len(calls))
    if jobs <= 1:
        for place, arguments in enumerate(calls):
            work(*arguments)
            yield place
        return
    context = multiprocessing.get_context("spawn")
    numbers, before = context.SimpleQueue(), set(multiprocessing.active_children())
    for number in range(jobs):
        numbers.put(number)
    pool = ProcessPoolExecutor(jobs, context, _start, (numbers, jobs))
    with deferred_signals() as signals, pool:
        try:
            places = {pool.submit(_call, work, own): place for place, own in enumerate(calls)}
            while places:
                done = wait(places, 0.2, FIRST_COMPLETED).done
                if signals:
                    _let_save(set(multiprocessing.active_children()) - before)
                    stop(signals[0])
                for future in done:
                    future.result()
                    yield places.pop(future)
        except BaseException as error:
            for worker in set(multiprocessing.active_children()) - before:
                worker.kill()
            if isinstance(error, BrokenProcessPool):
                raise InputError(
                    "A worker was killed, perhaps for want of memory. Run the same command with "
                    "--jobs=1 to resume."
                ) from None
            raise


def _let_save(workers: set[BaseProcess]) -> None:
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join(SAVING_SECONDS)


def _call(work: Callable[..., None], arguments: tuple) -> None:
    try:
        work(*arguments)
    except SystemExit:  # it was asked to stop, and the pool would hand it the next call
        os._exit(1)


def _start(numbers: Any, jobs: int) -> None:
    """Runs before the worker imports anything that counts the cores."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[numbers.get() % len(cores) :: jobs])
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115  progress bars would overwrite each other
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """An orphan would keep its workdir locked against the run that resumes it."""
    multiprocessing.parent_process().join()  # type: ignore[union-attr]
    os._exit(1)
