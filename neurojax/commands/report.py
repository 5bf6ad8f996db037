"""Draw a study's report again, or compare several studies."""

import os
from collections.abc import Sequence
from pathlib import Path

from neurojax.errors import InputError
from neurojax.report import write_report


def report(workdirs: Sequence[Path], out: Path | None = None) -> int:
    first, *others = workdirs
    if others or out or (first / "sweep.json").is_file():
        print(f"Comparison: {_compared(workdirs, out)}")
    elif (first / "sections").is_dir():
        print(f"Report: {write_report(first)}")
    else:
        raise InputError(f"{first}: No finished study is here. Run its command again.")
    return 0


def _compared(workdirs: Sequence[Path], out: Path | None) -> Path:
    from neurojax.report.comparison import verdict, write_comparison
    from neurojax.study.compare import changes, comparison, find_rows, on_shared_folds, unfinished

    found = find_rows(workdirs)
    rows = on_shared_folds(found)
    kept = [study for own in rows.values() for study in own]
    caveats = [text for study in kept for text in study.headlines.caveats] + unfinished(workdirs)
    if min(map(len, rows.values())) == 1:
        caveats.append("With one seed, a difference may be the luck of training. Run several.")
    caveats += [
        f"{study.workdir} was left out, since not every study has its folds."
        for own in found.values()
        for study in own
        if not any(study is other for other in kept)
    ]
    table = comparison(rows)
    folder = out or Path(os.path.commonpath([workdir.resolve() for workdir in workdirs]))
    print(verdict(table), *dict.fromkeys(caveats))
    return write_comparison(folder / "comparison", table, changes(rows), [*dict.fromkeys(caveats)])
