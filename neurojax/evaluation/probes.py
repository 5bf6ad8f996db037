"""What each latent code knows, judged by probes trained afresh on held-out people.

Each fold has a latent space of its own, so a probe is trained and tested within one fold.
"""

import numpy as np
import pandas as pd
from jaxtyping import Float

from neurojax.cohort.cohort import Cohort
from neurojax.records import Section
from neurojax.training.ridge import ridge_path
from neurojax.training.wide import one_hot

PARTS = 5
FEWEST_PEOPLE = 10
PENALTY = np.array([0.2])


def probe(
    codes: Float[np.ndarray, "n d"],
    target: Float[np.ndarray, "n k"],
    people: np.ndarray,
    folds: np.ndarray,
    classes: np.ndarray | None = None,
) -> float:
    """Cross-validated R² of a linear probe. With `classes`, of what varies within each class."""
    classes = np.zeros(len(codes), int) if classes is None else classes
    known = np.isfinite(target).all(axis=1) & (classes >= 0)
    error = total = 0.0
    for fold in np.unique(folds[known]):
        own = known & (folds == fold)
        person, unique = pd.factorize(people[own])
        if len(unique) < FEWEST_PEOPLE:
            continue
        x, y = (_less_class_means(values[own], classes[own]) for values in (codes, target))
        x = x / np.maximum(x.std(axis=0), 1e-9)
        for out in (person % PARTS == part for part in range(PARTS)):
            slopes = ridge_path(x[~out], y[~out], np.ones(np.sum(~out)), PENALTY)[0]
            error += np.sum((y[out] - x[out] @ slopes) ** 2)
        total += np.sum(y**2)
    return 1 - error / total if total > 1e-12 else np.nan


def _less_class_means(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return values - pd.DataFrame(values).groupby(classes).transform("mean").to_numpy()


def latent_sections(embeddings: pd.DataFrame, cohort: Cohort) -> list[Section]:
    """A picture of each code's space, and the table of probes."""
    keys = [name for name in ("subject", "visit", "slice") if name in embeddings]
    rows = embeddings.merge(cohort.rows, on=keys, how="left", validate="many_to_one")
    names = dict.fromkeys(c[2:].rpartition("_")[0] for c in embeddings if c.startswith("z_"))
    codes = {name: rows.filter(regex=rf"^z_{name}_\d+$").to_numpy(float) for name in names}
    return [_spaces(codes, rows, cohort.classes), _probes(codes, rows, cohort)]


def _spaces(codes: dict[str, np.ndarray], rows: pd.DataFrame, classes: tuple[str, ...]) -> Section:
    first = (rows["fold"] == rows["fold"].min()).to_numpy()
    colours = rows.loc[first, ["label", "age", "site"]].rename(columns=str.title)
    colours = colours.loc[:, colours.replace("", None).notna().any()]
    if "Label" in colours:
        colours["Label"] = pd.Categorical(colours["Label"].replace("", None), classes)
    tables = []
    for name, code in codes.items():
        centred = code[first] - code[first].mean(axis=0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        x, y = np.pad(centred @ axes, ((0, 0), (0, 1))).T[:2]
        tables.append(colours.assign(**{"Code": f"{name.title()} code", "PC 1": x, "PC 2": y}))
    return Section(
        "latent_spaces",
        "Latent spaces",
        "The first two principal components of each code, for the held-out rows of the first fold.",
        "scatter",
        pd.concat(tables, ignore_index=True),
        options={"x": "PC 1", "y": "PC 2", "panel": "Code", "colour": list(colours)},
    )


def _probes(codes: dict[str, np.ndarray], rows: pd.DataFrame, cohort: Cohort) -> Section:
    labels = pd.Index(cohort.classes).get_indexer(rows["label"])

    def indicators(name: str) -> np.ndarray:
        ids, kinds = pd.factorize(rows[name].replace("", None))
        return one_hot(ids, max(len(kinds), 1))

    age = rows[["age"]].to_numpy(float)
    asked = {
        "Diagnosis": (indicators("label"), None),
        "Age": (age, None),
        "Age, within class": (age, labels),
        "Site, within class": (indicators("site"), labels),
        "Sex, within class": (indicators("sex"), labels),
    }
    if cohort.truth:
        factors = {
            name: cohort.truth[name] for name in ("subject", "visit", "brain_age", "severity")
        }
        planted = rows[["subject", "visit"]].merge(pd.DataFrame(factors), how="left")
        asked["Planted ageing (simulated)"] = (planted[["brain_age"]].to_numpy(float), None)
        asked["Planted severity (simulated)"] = (planted[["severity"]].to_numpy(float), None)
    people, folds = rows["subject"].to_numpy(), rows["fold"].to_numpy()
    table = pd.DataFrame(
        {
            f"R² from the {name} code": {
                question: probe(code, target, people, folds, classes)
                for question, (target, classes) in asked.items()
            }
            for name, code in codes.items()
        }
    )
    text = (
        "The share of each factor's variance that a new linear probe recovers from each code, "
        "cross-validated among each fold's held-out people. Zero or less means that the probe "
        "found nothing. The disease code should know the diagnosis and little else."
    )
    table = table.dropna(how="all").rename_axis("Factor").reset_index()
    return Section("probes", "What each code knows", text, "table", table)
