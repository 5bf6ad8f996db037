"""A saved model's predictions, codes and counterfactuals for new people."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from neurojax.api.frames import (
    FIRST_ROW,
    Frames,
    in_frames_terms,
    naming_frames,
    path_of,
    with_absolute_paths,
    write_frame,
)
from neurojax.cohort.cohort import Cohort
from neurojax.commands.inputs import check_table_options, expand_scans
from neurojax.errors import InputError, Problem
from neurojax.study.codes import with_codes
from neurojax.study.fitting import answer, beside, questions
from neurojax.study.inputs import prepared
from neurojax.study.plugins import method_file, short_name
from neurojax.study.saved import AIR, TABLES, Predictor, names_of
from neurojax.training.process import tune_process

type People = pd.DataFrame | str | os.PathLike | Iterable[str | os.PathLike]


class Counterfactual(NamedTuple):
    """Inputs as the model sees them, and as they would be. A row that cannot be scored is NaN."""

    rows: pd.DataFrame  # what names each
    before: Float[np.ndarray, "rows ... names"]  # scans as x, y, z and channels; or measures
    after: Float[np.ndarray, "rows ... names"]
    names: tuple[str, ...]  # of the channels or measures
    affine: Float[np.ndarray, "4 4"] | None  # of the scans' grid


class Given(NamedTuple):
    """New people, and how results line up with them."""

    cohort: Cohort
    names: pd.DataFrame  # a row a result
    places: np.ndarray  # each result's row in `cohort`, or -1 if reading left it out
    frames: Frames  # the DataFrame that was given, if one was

    def beside(self, table: pd.DataFrame) -> pd.DataFrame:
        """`table` is indexed by row of the cohort."""
        ordered = table.reindex(self.places).reset_index(drop=True)
        return beside(self.names, ordered).set_axis(self.names.index)


class SavedModel:
    """A study's final model, or one fold's.

    `people` is a DataFrame or table laid out as the study's was, or paths of scans. A DataFrame's
    results have its index and order. `reading` may hold `images`, `join` and `columns` for a
    table, or `site` for scans.
    """

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    @classmethod
    def load(cls, folder: str | os.PathLike) -> Self:
        """From a workdir or a model folder."""
        tune_process(large_steps=False)
        method_file.cache_clear()
        return cls(Predictor.load(Path(folder)))

    @property
    def classes(self) -> tuple[str, ...]:
        """Control first."""
        return tuple(self._predictor.model["classes"])

    def __repr__(self) -> str:
        return f"SavedModel({short_name(self._predictor.model['method'])}, classes={self.classes})"

    def predict(self, people: People, horizon: float | None = None, **reading: Any) -> pd.DataFrame:
        """The `predict` command's table. A forecast has a row a person, `horizon` years on."""
        saved, given = self._predictor, self._read(people, **reading)
        if hasattr(saved.task, "ask"):
            with naming_frames(given.frames):
                ready = saved.ready(prepared(given.cohort, saved.task))
            for problem in ready.problems:  # a row a person cannot show which visits are lost
                if problem.severity == "excluded":
                    text = in_frames_terms(str(problem), given.frames)
                    warnings.warn(f"Left out: {text}", stacklevel=2)
            return saved.forecast(with_codes(saved.model["encoder"], ready), horizon)
        if horizon is not None:
            raise InputError("This model does not forecast. Leave the horizon out.")
        table = given.beside(saved.predict(given.cohort).drop(columns="details", errors="ignore"))
        reasons = "; ".join(step.step for step in given.cohort.flow[1:]) or "An empty row"
        return table.fillna({"qc": f"Left out on reading ({reasons})."})

    def codes(self, people: People, **reading: Any) -> pd.DataFrame:
        """Latent codes, all in one space: that of the ensemble's first member."""
        saved, given = self._predictor, self._read(people, **reading)
        if hasattr(saved.task, "ask"):
            raise InputError("A forecasting model gives no codes for a row.")
        first = saved.model | {"members": saved.model["members"][:1]}
        tables = []
        for ready in self._ready(given):
            codes = answer(first, questions(saved.method, ready))[1]
            if not codes.size:
                raise InputError(f"The method {short_name(first['method'])} gives no codes.")
            tables.append(codes.set_axis(ready.rows["place"]))
        return given.beside(pd.concat(tables))

    def counterfactual(self, people: People, to: str, **reading: Any) -> Counterfactual:
        """Each row as the members' mean draws it in the class `to`. It is not causal evidence."""
        saved = self._predictor
        if not hasattr(saved.method, "counterfactual"):
            name = short_name(saved.model["method"])
            raise InputError(f"The method {name} gives no counterfactuals. Train cdaa.")
        if to not in self.classes:
            raise InputError(f"There is no class {to!r}. Give one of {', '.join(self.classes)}.")
        given = self._read(people, **reading)
        pairs: dict[int, np.ndarray] = {}
        for ready in self._ready(given):
            asked, images = questions(saved.method, ready), ready.images
            change = np.mean(
                [
                    saved.method.counterfactual(member, asked, self.classes.index(to))
                    for member in saved.model["members"]
                ],
                axis=0,
            )
            before = images.read(ready.rows) if images else ready.measures.to_numpy()
            change *= before[..., :1] > AIR if images else 1
            both = np.stack([before, before + change], axis=1)
            pairs |= dict(zip(ready.rows["place"], both, strict=True))
        blank = np.full_like(both[0], np.nan)
        before, after = np.stack([pairs.get(place, blank) for place in given.places], axis=1)
        if images:
            return Counterfactual(given.names, before, after, images.channels, images.affine)
        return Counterfactual(given.names, before, after, tuple(ready.measures), None)

    def _ready(self, given: Given) -> Iterator[Cohort]:
        """The rows that can be scored, a few at a time. With none at all, the reason is raised."""
        problems: list[Problem] = []
        scored = 0
        for _, ready in self._predictor.batches(given.cohort):
            problems, scored = problems or list(ready.problems), scored + len(ready)
            if len(ready):
                yield ready
        if not scored:
            raise InputError(f"No row can be scored. {problems[0].message if problems else ''}")

    def _read(
        self,
        people: People,
        images: str | os.PathLike = "",
        join: str | os.PathLike = "",
        columns: Mapping[str, str] | None = None,
        site: str = "",
    ) -> Given:
        saved, options = (
            self._predictor,
            (path_of(images, "images"), path_of(join, "join"), columns),
        )
        saved.require_same_code()
        if isinstance(people, pd.DataFrame):
            check_table_options(columns or {}, site)
            roles = saved.model["inputs"]["table"]["columns"] | dict(columns or {})
            frame = people if images else with_absolute_paths(people, roles)
            with TemporaryDirectory() as folder:
                path = write_frame(frame, Path(folder))
                with naming_frames(frames := {path: ("The DataFrame", frame)}):
                    return _as_in(frame, saved.read_table(path, *options), frames)
        several = isinstance(people, Iterable) and not isinstance(people, str | Mapping)
        allowed = "a DataFrame, a table's path or paths of scans"
        given: Any = people if several else [people]
        paths = [path_of(one, "people", allowed) for one in given]
        if hasattr(saved.task, "ask") or any(Path(one).suffix.lower() in TABLES for one in paths):
            if len(paths) != 1:
                raise InputError("Give either scans or one table. A forecast needs a table.")
            check_table_options(columns or {}, site)
            cohort = saved.read_table(Path(paths[0]), *options)
            return Given(cohort, names_of(cohort), np.arange(len(cohort)), {})
        scans = expand_scans(paths)
        names = pd.DataFrame({"input": list(map(str, scans))})
        return Given(saved.read_scans(scans, site), names, np.arange(len(scans)), {})


def _as_in(frame: pd.DataFrame, cohort: Cohort, frames: Frames) -> Given:
    """The reader orders rows by person and time, and may leave some out or give one two scans."""
    read = pd.DataFrame({"at": cohort.rows["row"] - FIRST_ROW, "place": range(len(cohort))})
    order = pd.DataFrame({"at": range(len(frame))}).merge(read, how="left")
    places = order["place"].fillna(-1).to_numpy(int)
    names = names_of(cohort).reindex(places).set_axis(frame.index[order["at"]])
    return Given(cohort, names.drop(columns=frame.index.names, errors="ignore"), places, frames)
