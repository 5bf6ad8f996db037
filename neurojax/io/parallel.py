"""One job for many files, on every core."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

MOST_WORKERS = 16  # each may hold a few copies of a scan
Spread = Callable[[Callable, Sequence, str], list]  # `on_all_cores`, or `beam.on_beam(...)`


def core_count() -> int:
    return os.process_cpu_count() or 1


def on_all_cores[Item, Answer](
    work: Callable[[Item], Answer], items: Sequence[Item], title: str
) -> list[Answer]:
    """`work` for each item, in order, under a progress bar. Threads share one compilation."""
    console = Console(stderr=True)
    quiet = not console.is_terminal
    with threadpool_limits(1), ThreadPoolExecutor(min(core_count(), MOST_WORKERS)) as pool:
        try:
            answers = pool.map(work, items)
            return list(
                track(answers, title, len(items), console=console, transient=True, disable=quiet)
            )
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C waits only for the items under way
