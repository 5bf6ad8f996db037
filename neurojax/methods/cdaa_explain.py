"""What a trained NeuroFact-Net has learnt, as sections of a report."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.views import grid_of
from neurojax.imaging.grid import resized
from neurojax.methods import cdaa
from neurojax.records import Model, Section

MOST_ROWS = 64  # that a picture averages over
Volume = Float[np.ndarray, "x y z channels"]


def sections(model: Model, train: Cohort, held_out: Cohort) -> list[Section]:
    codes = dict(cdaa.predict(model, train).codes)
    change = counterfactual_change(model, train, held_out)
    if train.images is None:
        return [loss_curves(model), _changed_measures(model, train, change)]
    found = [
        loss_curves(model),
        _pathways(model, train, codes),
        _counterfactual(model, train, change),
    ]
    return found + ([_recovery(train, change)] if train.truth else [])


def counterfactual_change(model: Model, train: Cohort, people: Cohort) -> Volume:
    """The mean of D(a, d + μ_last class - μ_control) - D(a, d) over the controls among `people`."""
    trained = cdaa.predict(model, train).codes["disease"]
    shift = trained[train.labels == train.labels.max()].mean(0) - trained[train.labels == 0].mean(0)
    controls = people.take(people.labels == 0) if (people.labels == 0).any() else people
    codes = cdaa.predict(model, controls).codes
    a, d = codes["age"][:MOST_ROWS], codes["disease"][:MOST_ROWS]
    return (cdaa.effect(model, a, d + shift) - cdaa.effect(model, a, d)).mean(0)


def loss_curves(model: Model) -> Section:
    table = pd.DataFrame(model["curves"]).dropna(axis=1, how="all").rename(columns={"step": "Step"})
    table = table.melt("Step", var_name="Term", value_name="Value")
    terms = table["Term"].str.replace("_", " ")
    order = sorted(set(terms), key=lambda term: (term not in ("loss", "validation"), term))
    table["Term"] = pd.Categorical(terms, order)
    text = (
        "Each term before its weight, for the first member of the first fold. The parameters of "
        f"step {model['step']} were kept. Unbiased estimates, such as MMD, can be negative."
    )
    options = {"x": "Step", "y": "Value", "panel": "Term"}
    return Section("losses", "Loss curves", text, "lines", table, options=options)


def _volumes(
    cohort: Cohort, name: str, title: str, text: str, images: dict, changes: dict
) -> Section:
    """One channel of each volume, on the scans' own grid."""
    assert cohort.images is not None
    grid = grid_of(cohort.images)
    channel = cdaa.shown_channel(cohort.images)
    arrays = {key: resized(v[..., channel], grid.shape) for key, v in (images | changes).items()}
    head = arrays[next(iter(images))] > 0.05
    arrays |= {key: arrays[key] * head for key in changes}  # air has nothing to explain
    options = {"affine": grid.affine.tolist(), "signed": list(changes), "background": [*images][0]}
    return Section(name, title, text, "volumes", arrays=arrays, options=options)


def _pathways(model: Model, train: Cohort, codes: dict) -> Section:
    mean = model["constants"]["mean"]
    order = np.argsort(cdaa.predict(model, train).values.get("age_predicted", codes["age"][:, 0]))
    fifth = min(MOST_ROWS, max(1, len(order) // 5))
    young, old = (
        cdaa.effect(model, codes["age"][rows], None).mean(0)
        for rows in (order[:fifth], order[-fifth:])
    )
    control, patient = (
        cdaa.effect(model, None, codes["disease"][train.labels == label][:MOST_ROWS]).mean(0)
        for label in (0, train.labels.max())
    )
    first, last = train.classes[0], train.classes[train.labels.max()]
    images = {
        "Age only: youngest": mean + young,
        "Age only: oldest": mean + old,
        f"Disease only: {first}": mean + control,
        f"Disease only: {last}": mean + patient,
    }
    changes = {"Oldest less youngest": old - young, f"{last} less {first}": patient - control}
    text = (
        "Reconstructions from one code with the other at zero, averaged over training rows: "
        "those with the lowest and highest brain age, and those of each class."
    )
    return _volumes(
        train, "pathways", "Age-only and disease-only reconstructions", text, images, changes
    )


def _counterfactual(model: Model, train: Cohort, change: Volume) -> Section:
    first, last = train.classes[0], train.classes[train.labels.max()]
    mean = model["constants"]["mean"]
    text = (
        f"The mean change in held-out controls when their disease code moves by the difference "
        f"between {last} and {first}. It illustrates the model, and is not causal evidence."
    )
    images = {"Mean scan": mean, "Mean scan with the change": mean + change}
    title = f"Counterfactual: {first} → {last}"
    return _volumes(train, "counterfactual", title, text, images, {"Change": change})


def _changed_measures(model: Model, train: Cohort, change: Volume) -> Section:
    names = train.measures.columns[model["wide"]["scaler"]["kept"]]
    table = pd.DataFrame({"Measure": names, "Change (SD)": change.ravel()})
    table = table.sort_values("Change (SD)", key=abs, ascending=False).head(20)
    first, last = train.classes[0], train.classes[train.labels.max()]
    text = (
        f"The measures that change most when controls' disease codes move from {first} to {last}. "
        "It illustrates the model, and is not causal evidence."
    )
    options = {"x": "Measure", "y": "Change (SD)", "reference": 0}
    title = f"Counterfactual: {first} → {last}"
    return Section("counterfactual", title, text, "bars", table, options=options)


def _recovery(train: Cohort, change: Volume) -> Section:
    """How much of the counterfactual falls where the simulation put the disease."""
    assert train.truth is not None and train.images is not None
    planted = train.truth["atrophy_map"]
    channel = cdaa.shown_channel(train.images)
    energy = resized(change[..., channel], planted.shape) ** 2
    region = planted > 0.1 * planted.max()
    measures = {
        "Share of the field of view that is planted region": region.mean(),
        "Share of the squared change inside it": energy[region].sum() / energy.sum(),
        "Share of the 1% most changed voxels inside it": region[
            energy >= np.quantile(energy, 0.99)
        ].mean(),
        "Planted weight at the peak of the change, out of 1": planted.flat[energy.argmax()]
        / planted.max(),
    }
    table = pd.DataFrame(measures.items(), columns=["Measure", "Value"])
    text = (
        "Simulated. The planted region is where the disease's weight is over a tenth of its peak."
    )
    return Section("recovery", "Recovery of the planted disease", text, "table", table)
