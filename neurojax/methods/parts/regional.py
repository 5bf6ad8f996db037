"""From a cohort to a table of regional inputs: adjusted for head size, harmonised and scaled.

A column is named by its structure, side, kind and feature.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from ml_collections import ConfigDict

from neurojax.cohort.cohort import Cohort
from neurojax.errors import InputError
from neurojax.evaluation.calibration import person_weights
from neurojax.features import regions_norms as norms
from neurojax.features.combat import apply_combat, fit_combat
from neurojax.features.regions import SIDES, parse_regions, region_name
from neurojax.features.regions_measures import SLICE_TEXTURE, Measured
from neurojax.methods.parts import regional_scans as scans
from neurojax.records import Model, Run
from neurojax.training.wide import one_hot

READS = ("age", "bmi", "segmentation")  # age serves the z-scores alone
LEVELS = ("structure", "side", "kind", "feature")
HEAD_SIZE = re.compile("(icv|e?tiv|(estimatedtotal)?intracranialvol)(_(bl|ml|mm3))?", re.I)
# The kind of a column in a ready table, by the first pattern in its name
KINDS = {
    "SUVR": "suvr|fdg|av45|av1451|fbb|amyloid|(^|_)(pib|tau)($|_)",
    "texture": "glcm|texture",
    "thickness": "thick",
    "measure": "area$|curv",
    "volume": "vol|_ml$|hippocamp|entorhinal|amygdala|ventric|fusiform|midtemp|wholebrain|thalam"
    "|putamen|caudate",
}
SUMMARIES = ("volume", "SUVR", "thickness")  # the kinds that get a z-score
LEAST_KNOWN = 0.5  # an input that is blank in more training rows than this is not used
MOST_DEVIATIONS = 4.0  # texture has long tails, and one wild value must not decide
OTHER_VOXELS = 1.3

Key = tuple[str, str, str, str]
Inputs = Float[np.ndarray, "rows inputs"]


def fit_inputs(train: Cohort, config: ConfigDict, run: Run, *, bmi: bool = False) -> Model:
    model: Model = {"scans": train.images and scans.fit_measuring(train, config, run)}
    model |= {"bmi": bmi and "bmi" in train.rows, "bins": config.get("vote", {}).get("bins", 0)}
    measured = _measured(model, train)
    if measured and model["bins"]:
        slices = np.concatenate([one.slices for one in measured])
        count = len(measured[0].volume_ml)
        model["ranges"] = norms.histogram_ranges(slices[:, 0].astype(int), slices[:, 1:], count)
    controls = person_weights(train.rows["subject"]) * (train.labels == 0)
    table, head = _raw(model, train, measured)
    model["head"] = norms.fit_head_size(_volumes(table).to_numpy(), head, controls)
    table = _adjusted(model, table, head)

    # The label protects a site's case mix in the estimate. No row needs one to be transformed.
    kept = np.hstack([_covariates(train), one_hot(train.labels, len(train.classes))[:, 1:]])
    sites = train.rows["site"] if config.regions.combat else np.full(len(train), "")
    reference = config.harmonise.reference_site if config.regions.combat else ""
    model["combat"] = fit_combat(
        table.to_numpy(), sites, kept, people=train.groups, reference=reference
    )
    table = _harmonised(model, table, train)
    model["norms"] = norms.fit_norms(_summaries(table).to_numpy(), _covariates(train), controls)
    return model | _fit_scaler(_unsigned(table))


def _fit_scaler(table: pd.DataFrame) -> Model:
    mean, spread = table.mean().to_numpy(), table.std().to_numpy()
    kept = np.flatnonzero((table.notna().mean() > LEAST_KNOWN) & (spread > 1e-6 * np.abs(mean)))
    if not len(kept):
        raise InputError(
            "No regional measure varies between the training people. Check that the regions' "
            "numbers are those of the label maps, or name columns with --config.data.features."
        )
    return {"kept": kept, "mean": mean[kept], "scale": spread[kept]}


def measures(model: Model, cohort: Cohort) -> pd.DataFrame:
    """Every measure in its own units, after head size and site are taken out."""
    table, head = _raw(model, cohort, _measured(model, cohort))
    return _harmonised(model, _adjusted(model, table, head), cohort)


def standardised(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """The inputs in deviations from the training mean, which stands in for a blank."""
    z = (_unsigned(table).iloc[:, model["kept"]] - model["mean"]) / model["scale"]
    values = np.nan_to_num(z.to_numpy()).clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)
    return pd.DataFrame(values, columns=z.columns)


def reported(model: Model, table: pd.DataFrame, cohort: Cohort) -> dict[str, np.ndarray]:
    """Volumes, SUVR and their asymmetry, each with its z-score against the training controls."""
    table = _summaries(table)
    scores = norms.z_scores(model["norms"], table.to_numpy(), _covariates(cohort))
    known, values = np.isfinite(model["norms"]["spread"]), {}
    for key, own, score, has_norm in zip(table, table.to_numpy().T, scores.T, known, strict=True):
        if key[3]:  # a ready table's own columns are not repeated
            values[column_name(key)] = own
        if has_norm:
            values[f"{column_name(key)}_z"] = score
    return values


def column_name(key: Key) -> str:
    return "_".join(filter(None, [region_name(*key[:2]), key[3]]))


def warnings(model: Model, cohort: Cohort) -> dict[str, np.ndarray]:
    """For `predict`'s qc. `model` is a method's, with these inputs under `inputs`."""
    model = model["inputs"]
    blank = measures(model, cohort).iloc[:, model["kept"]].isna()
    absent = blank.T.groupby(level=["structure", "side", "kind"], sort=False).all()
    regions = absent.groupby(level=["structure", "side"], sort=False).any().T
    names = np.array([region_name(*key) for key in regions.columns])
    lists = np.array(
        [", ".join(names[row][:6]) + " ..." * bool(row.sum() > 6) for row in regions.values]
    )
    flags = {f"Blank, so taken as average: {text}.": lists == text for text in set(lists) - {""}}
    if model["head"]:
        head = _raw(model, cohort, _measured(model, cohort))[1]
        flags["Its head size is blank, so its volumes are not adjusted."] = ~np.isfinite(head)
    if sites := model["combat"]["sites"]:
        text = "Its site is blank, new or was too small, so it was not harmonised."
        flags[text] = ~cohort.rows["site"].isin(sites).to_numpy()
    if model["scans"]:
        usual = model["scans"]["voxel_mm"]
        text = f"Its voxels are unlike the study's {usual:.2g} mm, which changes texture."
        flags[text] = np.abs(np.log(scans.voxel_sizes(cohort) / usual)) > np.log(OTHER_VOXELS)
    return flags


def _measured(model: Model, cohort: Cohort) -> list[Measured]:
    return scans.measure_rows(model["scans"], cohort) if model["scans"] else []


def _covariates(cohort: Cohort) -> Float[np.ndarray, "rows 2"]:
    return np.column_stack([cohort.rows["age"], cohort.rows["sex"].map({"F": 0, "M": 1})]).astype(
        float
    )


def _raw(
    model: Model, cohort: Cohort, measured: Sequence[Measured]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The measures as taken, and each row's head size."""
    heads = [name for name in cohort.measures if HEAD_SIZE.fullmatch(name)]
    given = cohort.measures.drop(columns=heads)
    head = cohort.measures[heads[0]].to_numpy(float) if heads else np.full(len(cohort), np.nan)
    parts = [_frame(given.to_numpy(float), [(name, "", _kind(name), "") for name in given])]
    if measured:
        parts += _from_scans(model, measured)
        if model["scans"]["register"]:
            head = np.array([one.head_ml for one in measured])
    if model["bmi"]:
        bmi = cohort.rows.reindex(columns=["bmi"])["bmi"].to_numpy(float)
        keys = [("BMI", "", "BMI", name) for name in norms.BMI_CLASSES]
        parts.append(_frame(norms.bmi_classes(bmi), keys))
    return pd.concat([part for part in parts if part.shape[1]] or parts, axis=1), head


def _kind(column: str) -> str:
    return next((kind for kind, text in KINDS.items() if re.search(text, column, re.I)), "measure")


def _from_scans(model: Model, measured: Sequence[Measured]) -> list[pd.DataFrame]:
    regions = parse_regions(model["scans"]["regions"])

    def block(kind: str, features: Sequence[str], values: list[np.ndarray]) -> pd.DataFrame:
        keys = [(one.structure, one.side, kind, name) for one in regions for name in features]
        return _frame(np.reshape(values, (len(values), len(keys))), keys)

    blocks = [block("volume", ["ml"], [one.volume_ml for one in measured])]
    if model["scans"]["pet"]:
        blocks.append(block("SUVR", ["suvr"], [one.suvr for one in measured]))
    blocks.append(block("texture", measured[0].features, [one.radiomics for one in measured]))
    if bins := model["bins"]:
        names = [f"{name}_bin{place + 1}" for name in SLICE_TEXTURE for place in range(bins)]
        shares = [
            norms.histograms(one.slices[:, 0].astype(int), one.slices[:, 1:], model["ranges"], bins)
            for one in measured
        ]
        blocks.append(block("texture", names, shares))
    return blocks


def _frame(values: np.ndarray, keys: Sequence[Key]) -> pd.DataFrame:
    values = np.where(np.isfinite(values), values, np.nan)
    return pd.DataFrame(values, columns=pd.MultiIndex.from_tuples(keys, names=LEVELS))


def _volumes(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, table.columns.get_level_values("kind") == "volume"]


def _summaries(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, table.columns.get_level_values("kind").isin(SUMMARIES)]


def _adjusted(model: Model, table: pd.DataFrame, head: np.ndarray) -> pd.DataFrame:
    """Volumes for a head of mean size, and after all else the asymmetry of each pair."""
    values, is_volume = table.to_numpy(copy=True), table.columns.isin(["volume"], "kind")
    values[:, is_volume] = norms.adjust_for_head(model["head"], values[:, is_volume], head)
    summaries = _summaries(table)
    left, right = (summaries.loc[:, summaries.columns.isin([side], "side")] for side in SIDES)
    keys = [(structure, "", kind, f"{name}_asymmetry") for structure, _, kind, name in left]
    uneven = norms.asymmetry(left.to_numpy(), right.to_numpy())
    return _frame(np.hstack([values, uneven]), [*table.columns, *keys])


def _harmonised(model: Model, table: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """A scanner does not change anyone's BMI."""
    values = apply_combat(model["combat"], table.to_numpy(), cohort.rows["site"])
    values = np.where(table.columns.isin(["BMI"], "kind"), table, values)
    return pd.DataFrame(values, columns=table.columns)


def _unsigned(table: pd.DataFrame) -> pd.DataFrame:
    """The sign of an asymmetry is linear in the two sides already; its size is new."""
    uneven = table.columns.get_level_values("feature").str.endswith("_asymmetry")
    return pd.DataFrame(np.where(uneven, np.abs(table), table), columns=table.columns)
