"""Running a study from Python, and reading its results."""

import os
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from neurojax.api.frames import naming_frames, path_of, read_frame, with_absolute_paths, write_frame
from neurojax.api.model import SavedModel
from neurojax.errors import InputError
from neurojax.io.files import cache_folder, read_json
from neurojax.study import run
from neurojax.study.configs import load_config
from neurojax.study.plugins import method_file

type Table = pd.DataFrame | str | os.PathLike


@dataclass(frozen=True)
class Study:
    """A study's results, read from its workdir. It stands for that folder wherever a path does."""

    workdir: Path

    def __init__(self, workdir: str | os.PathLike) -> None:
        object.__setattr__(self, "workdir", Path(workdir).absolute())
        if not (self.workdir / "metrics.json").is_file():
            raise InputError(f"{workdir}: The folder holds no finished study. Give its workdir.")

    def __fspath__(self) -> str:
        return str(self.workdir)

    @property
    def predictions(self) -> pd.DataFrame:
        """Every row, as predicted by the model of the fold that held its person out."""
        return read_frame(self._file("predictions.csv"))

    @property
    def baselines(self) -> dict[str, pd.DataFrame]:
        """Each baseline's predictions of the same rows."""
        files = {
            name: self.workdir / f"baselines/{name}.csv" for name in self.metrics.index.unique(0)
        }
        return {name: read_frame(file) for name, file in files.items() if file.is_file()}

    @property
    def metrics(self) -> pd.DataFrame:
        """`value`, `low`, `high` and `n`, indexed by `method` and `metric`."""
        return _metrics(self._file("metrics.json"))

    @property
    def splits(self) -> pd.DataFrame:
        return read_frame(self._file("splits.csv"))

    @property
    def embeddings(self) -> pd.DataFrame:
        """Held-out codes. Each fold has a latent space of its own."""
        return read_frame(self._file("embeddings.csv", "Its method gives no codes."))

    @property
    def external_predictions(self) -> pd.DataFrame:
        return read_frame(self._file("external_predictions.csv", "It had no external cohort."))

    @property
    def external_metrics(self) -> pd.DataFrame:
        return _metrics(self._file("external_metrics.json", "It had no external cohort."))

    @property
    def model(self) -> SavedModel:
        """The final model, which trained on everyone."""
        return SavedModel.load(self.workdir)

    def _file(self, name: str, reason: str = "Run it again.") -> Path:
        if not (self.workdir / name).is_file():
            raise InputError(f"{self.workdir}: The study has no {name}. {reason}")
        return self.workdir / name


def _metrics(path: Path) -> pd.DataFrame:
    rows = [
        {"method": method, "metric": metric, **estimate}
        for method, metrics in read_json(path).items()
        for metric, estimate in metrics.items()
    ]
    return pd.DataFrame(rows).set_index(["method", "metric"]).astype(float)


def run_study(
    config: ConfigDict | str | os.PathLike,
    workdir: str | os.PathLike | None = None,
    *,
    table: Table | None = None,
    external: Table | None = None,
    splits: Table | None = None,
) -> Study:
    """Run or resume a study. A config is what `load_config` gives, or the name that it takes.

    `table`, `external` and `splits` set `data.table`, `data.external` and `split.file`, and each
    may be a DataFrame.
    """
    if isinstance(config, ConfigDict):
        config = deepcopy(config)
    else:
        config = load_config(path_of(config, "config", "a recipe's name or `load_config`'s result"))
    folder = "" if workdir is None else path_of(workdir, "workdir", "a path (a cohort is `table=`)")
    given = {"data.table": table, "data.external": external, "split.file": splits}
    frames = {}
    for key, value in given.items():
        if isinstance(value, pd.DataFrame):
            frame = value if config.data.images else with_absolute_paths(value, config.data.columns)
            value = write_frame(frame, cache_folder() / "tables")
            frames[value] = f"The DataFrame for {key}", frame
        if value is not None:
            config.update_from_flattened_dict({key: path_of(value, key, "a DataFrame or a path")})
    method_file.cache_clear()  # a notebook may have rewritten one
    with naming_frames(frames):
        return Study(run.run_study(config, Path(folder) if folder else None))
