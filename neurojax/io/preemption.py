"""A scheduler's request to stop, held back until the work has saved its place."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

SIGNALS = (signal.SIGTERM, signal.SIGUSR1)


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the signals received so far. If the block ends without acting on one, this stops."""
    received: list[int] = []
    may_handle = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (SIGNALS if may_handle else ())
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        stop(received[0])


def stop(number: int) -> NoReturn:
    """Exit with the status that a shell gives to a process ended by this signal."""
    print(f"Stopped by {signal.Signals(number).name}. The same command resumes.", file=sys.stderr)
    raise SystemExit(128 + number)
