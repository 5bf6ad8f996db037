"""A study's progress: a bar with the time left, and a log of scalars."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TaskID

BASELINE_COST = 0.1  # beside the method's 1, for the estimate of the time left


@dataclass
class Tracker:
    bar: Progress
    task: TaskID
    log_file: Path
    done: float = 0.0

    @contextmanager
    def fitting(
        self, fold: str, method: str, cost: float, members: int
    ) -> Iterator[Callable[[Mapping[str, float]], None]]:
        """Yields the `log` of one ensemble's Run."""
        finished = 0
        self.bar.update(self.task, description=f"{fold}: {method}")
        if not self.bar.console.is_terminal and cost == 1:
            self.bar.console.print(f"{fold}: {method}{self._time_left()}", markup=False)

        def log(scalars: Mapping[str, float]) -> None:
            nonlocal finished
            numbers = {name: value for name, value in scalars.items() if math.isfinite(value)}
            with self.log_file.open("a", encoding="utf-8") as file:
                file.write(json.dumps({"fold": fold, "method": method, **numbers}) + "\n")
            share = scalars["step"] / scalars["steps"]
            completed = self.done + cost * min((finished + share) / members, 1)
            self.bar.update(self.task, completed=completed)
            finished += share == 1

        yield log
        self.done += cost
        self.bar.update(self.task, completed=self.done)

    def _time_left(self) -> str:
        seconds = self.bar.tasks[0].time_remaining
        return f" (about {seconds:.0f} s left)" if seconds else ""


@contextmanager
def tracking(workdir: Path, total_cost: float) -> Iterator[Tracker]:
    with Progress(console=Console(stderr=True), transient=True, speed_estimate_period=600) as bar:
        yield Tracker(bar, bar.add_task("Starting", total=total_cost), workdir / "log.jsonl")
