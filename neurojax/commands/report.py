"""Draw reports again from saved results."""

from collections.abc import Sequence
from pathlib import Path

from neurojax.errors import InputError
from neurojax.report import write_report


def report(workdirs: Sequence[Path]) -> int:
    for workdir in workdirs:
        if not (workdir / "sections").is_dir():
            raise InputError(f"{workdir}: No finished study is here. Run its command again.")
        print(f"Report: {write_report(workdir)}")
    return 0
