"""What goes wrong with a user's input, in a form that names the place and the remedy."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


class InputError(Exception):
    """A user's mistake. The command line prints it, without a traceback, and exits with 2."""


class Diverged(InputError):
    """Training met a non-finite number, as it will again with the same settings."""


@dataclass(frozen=True)
class Problem:
    """A fault in the input. An `error` stops a study, `excluded` drops a row, a `note` informs."""

    severity: Literal["error", "excluded", "note"]
    message: str
    remedy: str = ""
    file: str = ""
    row: int | None = None  # as a spreadsheet numbers it
    column: str = ""
    in_verdict: bool = False  # it bears on every result, so the report opens with it

    def __str__(self) -> str:
        row = "" if self.row is None else f"row {self.row}"
        column = self.column and f"column {self.column!r}"
        place = ", ".join(filter(None, [self.file, row, column]))
        return f"{place and place + ': '}{self.message} {self.remedy}".strip()


def raise_errors(problems: Iterable[Problem], shown: int = 20) -> None:
    """Raise one InputError that lists the problems which stop a study, if there are any."""
    lines = [str(problem) for problem in problems if problem.severity == "error"]
    if len(lines) > shown:
        lines[shown:] = [f"... and {len(lines) - shown} more; the `check` command lists them all."]
    if lines:
        raise InputError("\n".join(lines))
