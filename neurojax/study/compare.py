"""Finished studies side by side: means over seeds, and paired tests over people."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurojax.errors import InputError
from neurojax.evaluation import paired
from neurojax.io.files import digest, read_json
from neurojax.io.tables import read_table
from neurojax.study.headlines import HEADLINES, Headlines, load_headlines
from neurojax.study.workdir import identity

SWEEP = "sweep.json"
DIVERGED = ".diverged"
SEED_FOLDER = re.compile(r"seed-\d+")
DESIGN = ("subject", "label", "fold", "repeat")


@dataclass(frozen=True)
class Finished:
    workdir: Path
    study: dict[str, Any]  # its config.json
    headlines: Headlines
    people: str  # a hash of who was scored
    folds: str  # and of their labels and folds


Rows = dict[str, list[Finished]]


def compare(first: str | Path, *others: str | Path) -> pd.DataFrame:
    """A row for each study and metric, with its paired difference from the first study.

    Workdirs that differ only in their seed are one study. A sweep's folder stands for its studies.
    """
    return comparison(on_shared_folds(find_rows([Path(each) for each in (first, *others)])))


def find_rows(workdirs: Sequence[Path]) -> Rows:
    rows: Rows = {}
    for name, workdir in dict.fromkeys(one for each in workdirs for one in _named(each)):
        study = _read(workdir)
        alike = (own for own in rows.values() if _another_seed(study, own))
        if (seeds := next(alike, None)) is None:
            seeds = rows.setdefault(str(workdir) if name in rows else name, [])
        seeds.append(study)
    return rows


def on_shared_folds(rows: Rows) -> Rows:
    """Without the seeds whose folds some study lacks."""
    first, *others = [study for own in rows.values() for study in own]
    for study in others:
        if study.people != first.people:
            raise InputError(
                f"{study.workdir} scored other people than {first.workdir}, so the two cannot be "
                "paired. Run both on the same cohort."
            )
        if len({one.study["config"]["evidence"]["resamples"] for one in (study, first)}) > 1:
            raise InputError(
                f"{study.workdir} and {first.workdir} differ in evidence.resamples, so they "
                "cannot be paired. Give both the same."
            )
    shared = set.intersection(*({study.folds for study in own} for own in rows.values()))
    if not shared:
        raise InputError(
            f"The studies {', '.join(rows)} do not all share one set of folds and labels. Give "
            f"them the same seed, or --config.split.file={first.workdir / 'splits.csv'}."
        )
    return {name: [one for one in own if one.folds in shared] for name, own in rows.items()}


def comparison(rows: Rows) -> pd.DataFrame:
    scores = dict(_scores(rows))
    reference = next(iter(scores.values()))
    if not all(set(own) & set(reference) for own in scores.values()):
        raise InputError(
            f"The studies {', '.join(rows)} are of different tasks. Compare like ones."
        )
    metrics = dict.fromkeys(metric for own in scores.values() for metric in own)
    tables = [
        _one_metric({name: own[metric] for name, own in scores.items() if metric in own})
        if metric in reference
        else _spread({name: own[metric] for name, own in scores.items() if metric in own})
        for metric in metrics
    ]
    table = pd.concat(tables, keys=metrics, names=["metric", "study"]).reset_index()
    columns = ["study", "metric", "seeds", "mean", "sd", "difference", "low", "high", "p", "p_holm"]
    order = np.argsort(pd.Index(scores).get_indexer(table["study"]), kind="stable")
    return table.reindex(columns=columns).take(order).reset_index(drop=True)


def changes(rows: Rows) -> dict[str, str]:
    """For each study, the settings in which it differs from the first."""
    settings = {name: identity(own[0].study) for name, own in rows.items()}
    first = next(iter(settings.values()))
    return {
        name: ", ".join(
            key if key.startswith("the ") else f"{key}={value}"
            for key, value in own.items()
            if first.get(key, value) != value and key not in ("seed", "baselines")
        )
        for name, own in settings.items()
    }


def cells_of(workdir: Path) -> list[tuple[str, Path]]:
    """Each study that a sweep's folder lists, by its row's name. Another folder has none."""
    rows = read_json(workdir / SWEEP)["studies"] if (workdir / SWEEP).is_file() else {}
    return [(name, (workdir / each).resolve()) for name, own in rows.items() for each in own]


def unfinished(workdirs: Sequence[Path]) -> list[str]:
    """A sentence for each row of a sweep that lacks some of its seeds."""
    lacking = defaultdict(list)
    for name, folder in (cell for each in workdirs for cell in cells_of(each)):
        if not (folder / HEADLINES).exists():
            lacking[name, (folder / DIVERGED).exists()].append(folder.name)
    return [
        f"{name} {'diverged' if diverged else 'has not finished'} in {', '.join(seeds)}."
        for (name, diverged), seeds in lacking.items()
    ]


def _named(workdir: Path) -> Iterator[tuple[str, Path]]:
    if (workdir / SWEEP).is_file():
        finished = [cell for cell in cells_of(workdir) if (cell[1] / HEADLINES).exists()]
        if not finished:
            raise InputError(f"{workdir}: No study here has finished. Run its command again.")
        yield from finished
    else:
        workdir = workdir.resolve()
        yield (workdir.parent if SEED_FOLDER.fullmatch(workdir.name) else workdir).name, workdir


def _read(workdir: Path) -> Finished:
    headlines = load_headlines(workdir)
    files = sorted(workdir.glob("*predictions.csv"))  # the external cohort's too, if there is one
    tables = [read_table(file).filter(DESIGN).drop_duplicates() for file in files]
    designs = [sorted(table.to_numpy().tolist()) for table in tables]
    people = [sorted(set(table["subject"])) for table in tables]
    study = read_json(workdir / "config.json")
    return Finished(workdir, study, headlines, digest(people), digest(designs))


def _another_seed(study: Finished, row: Sequence[Finished]) -> bool:
    settings, others = identity(study.study), [identity(each.study) for each in row]
    new = settings["seed"] not in [other["seed"] for other in others]
    return new and digest(settings | {"seed": 0}) == digest(others[0] | {"seed": 0})


def _scores(rows: Rows) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
    """Each study's `[seeds, 1 + resamples]` by metric, and then the first study's baselines'."""

    def stacked(studies: Sequence[Finished], method: str) -> dict[str, np.ndarray]:
        in_order = sorted(studies, key=lambda one: (one.folds, one.study["config"]["seed"]))
        each = [study.headlines.scores[method] for study in in_order]
        shared = [metric for metric in each[0] if all(metric in own for own in each)]
        arrays = {metric: np.stack([own[metric] for own in each]) for metric in shared}
        return {metric: own for metric, own in arrays.items() if np.isfinite(own[:, 0]).all()}

    for name, own in rows.items():
        yield name, stacked(own, next(iter(own[0].headlines.scores)))
    first = next(iter(rows.values()))
    for baseline in list(first[0].headlines.scores)[1:]:
        yield f"baseline {baseline}", stacked(first, baseline)


def _spread(scores: Mapping[str, np.ndarray]) -> pd.DataFrame:
    values = pd.DataFrame({name: pd.Series(own[:, 0]) for name, own in scores.items()})
    return pd.DataFrame({"seeds": values.count(), "mean": values.mean(), "sd": values.std()})


def _one_metric(scores: Mapping[str, np.ndarray]) -> pd.DataFrame:
    (_, reference), *others = scores.items()
    tests = paired.compare(
        {name: paired.resampled_difference(own, reference) for name, own in others}
    )
    table = pd.DataFrame.from_dict(tests, orient="index", dtype=float)
    return _spread(scores).join(table.rename(columns={"value": "difference"}))
