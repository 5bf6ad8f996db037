"""A saved model, and its answers for new people."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.images import with_scans
from neurojax.cohort.read import read_cohort
from neurojax.errors import InputError, raise_errors
from neurojax.evaluation.novelty import is_novel
from neurojax.imaging.grid import Grid
from neurojax.io.audio import AUDIO_SUFFIX
from neurojax.io.models import load_model
from neurojax.io.tables import WORKBOOKS
from neurojax.records import Model
from neurojax.study.fitting import answer, beside, questions
from neurojax.study.harmonise import harmonised, unharmonised_rows
from neurojax.study.inputs import registered, with_optional_scans
from neurojax.study.plugins import code_digest, load_method, task_of

NOVEL = "It is unlike the training data, so do not rely on this prediction."
NEW_SITE = "Its site was not among the training sites."
UNHARMONISED = "Its site is blank, new or was too small, so it was not harmonised."
NO_MEASURES = "Most of its measures are blank."
SHUFFLED = "The model was trained on shuffled labels, as a control."
OTHER_ROUTE = "Its PET was not registered as the study's were: one had a T1 and the other did not."
NO_DIAGNOSIS = "None of their visits has a diagnosis, on which the forecast leans."
OTHER_LABEL = "Some of their visits were left out, for a label that the model does not know."
SCANS_AT_ONCE = 32
AIR = 0.02  # a scaled scan is darker than this where there is nothing to explain
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)


def names_of(cohort: Cohort) -> pd.DataFrame:
    """The columns that tell a table's rows apart."""
    return cohort.rows[[name for name in ("subject", "visit", "slice") if name in cohort.rows]]


@contextmanager
def _in_predicts_terms() -> Iterator[None]:
    """The reader's remedies name a study's flags, and `predict` has flags of its own."""
    try:
        yield
    except InputError as error:
        message = re.sub(r"--config\.data\.(images|join)", r"--\1", str(error))
        message = message.replace("--config.data.columns.", "--columns=")
        message = message.replace("Correct --config.data.features, or", "Give --join, or correct")
        raise InputError(message) from None


@dataclass(frozen=True)
class Predictor:
    """A study's final model, or one fold's, as it applies to a `Cohort`."""

    model: Model

    @classmethod
    def load(cls, folder: str | Path) -> "Predictor":
        """From a workdir or a model folder."""
        folder = Path(folder)
        saved = cls(load_model(folder / "model" if (folder / "model").is_dir() else folder))
        saved.require_same_code()
        return saved

    def require_same_code(self) -> None:
        """Other code could put the same weights to another use, and give no sign of it."""
        if self.model.get("code", "") != code_digest(self.model["method"]):
            raise InputError(
                f"{self.model['method']}: The file has changed since this model was trained with "
                "it. Restore the file, or run the study again."
            )

    @property
    def method(self) -> ModuleType:
        return load_method(self.model["method"])

    @property
    def task(self) -> ModuleType:
        return task_of(self.method)

    @_in_predicts_terms()
    def read_table(
        self,
        table: str | Path,
        images: str = "",
        join: str = "",
        columns: Mapping[str, str] | None = None,
    ) -> Cohort:
        """New people, read as the study read its own. The options are as in `config.data`."""
        inputs, classes = self.model["inputs"], tuple(self.model["classes"])
        options = inputs["table"] | {"features": inputs["features"], "images": images, "join": join}
        options["columns"] = options["columns"] | dict(columns or {})
        forecasts = hasattr(self.task, "ask")
        if forecasts:  # earlier labels are its inputs
            options["classes"] = classes
        # Otherwise a row without its scan is kept, and gets the reason in `qc`.
        options["needs_scans"] = not (forecasts or inputs["scans"]) and hasattr(
            self.method, "prepare"
        )
        cohort = replace(read_cohort(str(table), strict=False, **options), classes=classes)
        if forecasts and cohort.flow[0].rows > len(cohort):
            every = read_cohort(str(table), strict=False, **options | {"classes": ()}).rows
            visits = [rows["subject"].value_counts() for rows in (every, cohort.rows)]
            lost = cohort.rows["subject"].map(visits[0] - visits[1]) > 0
            cohort = replace(cohort, rows=cohort.rows.assign(lost_visits=lost))
        # A faulty cell spoils only its own row, unless rows inform one another.
        places = set(zip(cohort.rows["file"], cohort.rows["row"], strict=True))
        raise_errors(p for p in cohort.problems if forecasts or (p.file, p.row) not in places)
        if inputs["scans"] and not inputs["scans"].get("optional"):
            for name in sorted(
                {"image", "pet"} & set(inputs["scans"]["channels"]) - set(cohort.rows)
            ):
                raise InputError(
                    f"{table}: No column gives the {name} scans. Use --columns={name}=NAME, "
                    "or name their folder with --images."
                )
        return cohort

    def read_scans(self, paths: Iterable[str | Path], site: str = "") -> Cohort:
        """One row a file."""
        inputs = self.model["inputs"]
        channels = (inputs["scans"] or {}).get("channels", ["image"])
        optional = "modalities" in inputs["table"]  # then one file is enough
        if not optional and (inputs["features"] or ("pet" in channels and len(channels) > 1)):
            needed = ", ".join(
                [*(inputs["scans"] or {}).get("channels", []), *inputs["features"]][:6]
            )
            raise InputError(f"This model reads more than one scan ({needed}). Give it a table.")
        names = [str(path) for path in paths]
        rows = pd.DataFrame({"subject": names, "file": names, "row": range(len(names))})
        files = pd.Series([str(Path(name).absolute()) for name in names], dtype=str)
        heard = optional & (files.str.contains(AUDIO_SUFFIX) | (not inputs["scans"]))
        rows["pet" if channels == ["pet"] else "image"] = files.mask(heard, "")
        if optional:
            rows["audio"] = files.where(heard, "")
        rows = rows.assign(visit="", label="", sex="", site=site, time=np.nan, age=np.nan)
        blank = pd.DataFrame(np.nan, rows.index, inputs["features"])
        return Cohort(rows, blank, tuple(self.model["classes"]))

    def ready(self, cohort: Cohort) -> Cohort:
        """The rows that can be scored, after every step that the training rows went through."""
        inputs = self.model["inputs"]
        if (scans := inputs["scans"]) and scans.get("optional"):
            cohort = with_optional_scans(cohort, scans, scans["grids"], with_scans)
        elif scans:
            cohort = registered(cohort, scans)
            grid = Grid(tuple(scans["shape"]), scans["affine"])
            cohort = with_scans(cohort, scans["channels"], grid)
        if hasattr(self.method, "prepare") and len(cohort):
            cohort = self.method.prepare(cohort, ConfigDict(inputs["config"]))
        return harmonised(self.model["harmonise"], cohort)

    def batches(self, cohort: Cohort) -> Iterator[tuple[Cohort, Cohort]]:
        """A few rows at a time, with those of them that are `ready`. `place` numbers all rows."""
        size = SCANS_AT_ONCE if self.model["inputs"]["scans"] else len(cohort)
        batch = np.arange(len(cohort)) // max(size, 1)
        faults = tuple(problem for problem in cohort.problems if problem.severity == "error")
        faulty = pd.MultiIndex.from_frame(cohort.rows[["file", "row"]]).isin(
            [(p.file, p.row) for p in faults]
        )
        cohort = replace(cohort, rows=cohort.rows.assign(place=range(len(cohort))), problems=faults)
        for each in np.unique(batch):
            sound = cohort.take((batch == each) & ~faulty)
            yield cohort.take(batch == each), self.ready(sound) if len(sound) else sound

    def predict(self, cohort: Cohort) -> pd.DataFrame:
        """A row for each of the cohort's. One that cannot be scored is blank, with why in `qc`."""
        table = pd.concat([self._predict(*batch) for batch in self.batches(cohort)])
        return table[[*table.columns.drop("qc"), "qc"]].reset_index(drop=True)

    def _predict(self, given: Cohort, cohort: Cohort) -> pd.DataFrame:
        table = pd.DataFrame(columns=[f"p_{name}" for name in given.classes], dtype=float)
        records = given.rows.to_dict("records")
        remarks = {row["place"]: self._problems_of(row, cohort) for row in records}
        if len(cohort):
            places = cohort.rows["place"].to_numpy()
            table = answer(self.model, questions(self.method, cohort))[0].set_axis(places)
            if self.model["rule"].get("threshold") == 0:  # too few patients to have set one
                table["positive"] = None
            judged = self.task.warnings(table) if hasattr(self.task, "warnings") else {}
            for text, flagged in (self._warnings(cohort) | judged).items():
                for place in places[flagged]:
                    remarks[place].append(text)
        qc = [
            " ".join(own) or ("ok" if place in table.index else "Not scored.")
            for place, own in remarks.items()
        ]
        return table.reindex(list(remarks)).assign(qc=qc)

    def _problems_of(self, row: dict, cohort: Cohort) -> list[str]:
        files = {value for value in row.values() if isinstance(value, str) and value}
        return [
            f"{problem.column}: {problem.message}" if problem.column else problem.message
            for problem in cohort.problems
            if (problem.row == row["row"] if problem.row is not None else problem.file in files)
        ]

    def _warnings(self, cohort: Cohort) -> dict[str, np.ndarray]:
        model, site = self.model, cohort.rows["site"]
        warnings = {UNHARMONISED: unharmonised_rows(model["harmonise"], cohort)}
        if model["inputs"]["config"]["evidence"]["shuffle_labels"]:
            warnings[SHUFFLED] = np.ones(len(cohort), bool)
        scans = model["inputs"]["scans"]
        if scans and scans["register"] and "pet" in scans["channels"] and "pet" in cohort.rows:
            files = cohort.rows.reindex(columns=["image", "pet"], fill_value="") != ""
            warnings[OTHER_ROUTE] = (files["pet"] & (files["image"] != scans["t1"])).to_numpy()
        if model["inputs"]["sites"]:
            warnings[NEW_SITE] = (~site.isin(["", *model["inputs"]["sites"]])).to_numpy()
        if cohort.measures.size and "modalities" not in model["inputs"]["table"]:
            warnings[NO_MEASURES] = cohort.measures.isna().mean(axis=1).to_numpy() > 0.5
        if hasattr(self.method, "warnings"):
            warnings |= self.method.warnings(model["members"][0], cohort)
        if model["novelty"]:
            warnings[NOVEL] = is_novel(model["novelty"], cohort)
        return warnings

    def forecast(self, cohort: Cohort, horizon: float | None) -> pd.DataFrame:
        """One row a person, `horizon` years after their last visit, from a `ready` cohort."""
        asked, people = self.task.ask(cohort, horizon)
        table = beside(people, answer(self.model, asked, people[["horizon"]])[0])
        # Each person is judged by the latest value that they have of each measure.
        subject = cohort.rows["subject"]
        latest = replace(cohort, measures=cohort.measures.groupby(subject).ffill())
        latest = latest.take(~subject.duplicated(keep="last").to_numpy())
        qc = table["qc"].replace("ok", "") if "qc" in table else pd.Series("", table.index)
        warnings = self._warnings(latest) | {
            NO_DIAGNOSIS: ~latest.rows["subject"].isin(subject[cohort.labels >= 0]),
            OTHER_LABEL: latest.rows.get("lost_visits", np.zeros(len(latest), bool)),
        }
        for text, flagged in warnings.items():
            qc = qc.mask(table["subject"].isin(latest.rows["subject"][flagged]), qc + f" {text}")
        return table.drop(columns="qc", errors="ignore").assign(qc=qc.str.strip().replace("", "ok"))

    def answer(self, asked: Cohort) -> pd.DataFrame:
        return answer(self.model, asked)[0]
