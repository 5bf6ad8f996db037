"""Codes from an imaging study, named by the config's `codes`, as inputs of a forecast.

The forecast takes that study's folds, and its fold k encodes everyone with that study's fold k
model. So no encoder has seen the scans or labels of a person whom it helps to score.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.names import person_keys
from neurojax.errors import InputError
from neurojax.io.files import digest, file_digest
from neurojax.io.models import load_model
from neurojax.io.tables import read_table
from neurojax.records import Model
from neurojax.study.fitting import answer, questions
from neurojax.study.saved import Predictor
from neurojax.tasks.forecast_visits import CODE_PREFIX


def encoders_fingerprint(config: ConfigDict) -> dict[str, str]:
    """What identifies the imaging study, if there is one."""
    if not config.get("codes"):
        return {}
    files = [Path(config.codes) / name for name in ("splits.csv", "embeddings.csv")]
    if not all(file.is_file() for file in files):
        raise InputError(
            f"codes is {config.codes}, which has no splits.csv and embeddings.csv. "
            "Name the workdir of a finished cdaa study."
        )
    return {"imaging study": digest([file_digest(file) for file in files])}


def shared_folds(cohort: Cohort, config: ConfigDict) -> Int[np.ndarray, " rows"]:
    """The imaging study's folds. People whom it lacks are dealt out in the same proportions."""
    path = Path(config.codes) / "splits.csv"
    if config.split.file or config.split.by or config.split.repeats > 1:
        raise InputError(f"With codes, the folds are those of {path}. Leave split's keys out.")
    table = read_table(path).drop_duplicates("subject")  # its first repeat
    theirs = table["fold"].astype(int).groupby(person_keys(table["subject"]).to_numpy()).first()
    by_person = person_keys(cohort.rows["subject"]).map(theirs).groupby(cohort.groups)
    fold = by_person.first()
    if fold.nunique() < theirs.nunique() or by_person.nunique().max() > 1:
        raise InputError(
            f"{path}: These folds do not fit the cohort: {fold.count()} people are in both. "
            "Use the same subject ids in both studies."
        )
    rng, absent = np.random.default_rng(config.seed), fold.isna()
    evenly = np.linspace(0, len(theirs), absent.sum(), endpoint=False).astype(int)
    fold[absent] = rng.permutation(np.sort(theirs.to_numpy())[evenly])
    return fold[cohort.groups].to_numpy(int)


def encoder_for(config: ConfigDict, folder: Path) -> Model | None:
    """The imaging study's model at the same place in its workdir. Codes are its first member's."""
    if not config.get("codes"):
        return None
    model = load_model(Path(config.codes) / folder / "model")
    return model | {"members": model["members"][:1]}


def with_codes(encoder: Model | None, cohort: Cohort) -> Cohort:
    """The cohort with each scan's codes among its measures, blank where a visit has no scan."""
    if encoder is None:
        return cohort
    saved, inputs = Predictor(encoder), encoder["inputs"]
    channels = inputs["scans"]["channels"] if inputs["scans"] else []
    scans = sorted({"pet" if channel == "pet" else "image" for channel in channels})
    lacking = [name for name in scans if name not in cohort.rows]
    lacking += [name for name in inputs["features"] if name not in cohort.measures]
    if lacking:
        raise InputError(
            f"{cohort.rows['file'].iloc[0]}: The imaging study's model reads {', '.join(lacking)}. "
            "Add that column (its cells may be blank), or name it in data.columns or data.features."
        )
    rows = cohort.rows.assign(place=range(len(cohort)), label="")
    given = Cohort(rows, cohort.measures[inputs["features"]], tuple(encoder["classes"]))
    scanned = given.take((rows[scans] != "").all(axis=1).to_numpy())
    found, problems = [pd.DataFrame()], list(cohort.problems)
    for _, ready in saved.batches(scanned):
        problems += ready.problems
        if len(ready):
            places = scanned.rows["place"].to_numpy()[ready.rows["place"]]
            found.append(answer(encoder, questions(saved.method, ready))[1].set_axis(places))
    codes = pd.concat(found).reindex(range(len(cohort))).add_prefix(CODE_PREFIX).astype(float)
    measures = pd.concat([cohort.measures, codes], axis=1)
    return replace(cohort, measures=measures, problems=tuple(problems))


def checked_for_codes(
    cohort: Cohort, external: Cohort | None, config: ConfigDict
) -> tuple[Cohort, Cohort | None]:
    """The cohort with its unusable scans noted, and the external people new to the encoders."""
    if not config.get("codes"):
        return cohort, external
    encoded = with_codes(encoder_for(config, Path()), cohort)
    if encoded.measures.shape == cohort.measures.shape:
        reasons = [problem for problem in encoded.problems if problem not in cohort.problems]
        raise InputError(f"No scan could be turned into codes. {next(iter(reasons), '')}".strip())
    if external is not None:
        taught = person_keys(read_table(Path(config.codes) / "splits.csv")["subject"])
        seen = person_keys(external.rows["subject"]).isin(taught).to_numpy()
        external = external.exclude(seen, "In the imaging study")
    return replace(cohort, problems=encoded.problems), external
