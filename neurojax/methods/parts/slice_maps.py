"""Grad-CAM pictures, beside those of the same network with its weights shuffled."""

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, PyTree

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.slices import read_slices
from neurojax.methods.parts.slice_results import as_picture
from neurojax.models.slice_nets import SliceNet, grad_cam
from neurojax.records import Section

SHOWN, CHECKED = 6, 32
UNCHANGED = 0.8  # a correlation above which the maps show the picture and not the model
HEAT = np.array([255, 90, 0])
MEANING = (
    "Orange marks what raises the odds of disease, on a scale of each slice's own. The maps are "
    "8 × 8, and show the model, not a lesion."
)

Stack = Float[np.ndarray, "n x y"]
_grad_cam = jax.jit(grad_cam, static_argnames="net")


def sections(net: SliceNet, variables: PyTree, slices: Cohort) -> list[Section]:
    """Of held-out slices, spread over the classes."""
    starts = np.arange(0, len(slices), net.sequence)
    rng = np.random.default_rng(0)
    labels = pd.Series(slices.labels[starts], starts).sample(frac=1, random_state=rng)
    chosen = labels.groupby(labels).cumcount().sort_values(kind="stable").index
    chosen = np.resize(chosen, max(SHOWN, CHECKED // net.sequence))
    index = (chosen[:, None] + np.arange(net.sequence)).ravel()
    pixels = np.asarray(read_slices(slices, index), np.float32)
    maps = np.asarray(_grad_cam(net, variables, pixels))
    random = np.asarray(_grad_cam(net, randomised(net, variables["params"], pixels, rng), pixels))
    likeness = correlation(maps, random)
    check = (
        f"With every layer's weights shuffled, the maps of {len(pixels)} held-out slices correlate "
        f"at {likeness:.2f} with the trained network's, on average. "
    ) + (
        "So the maps depend on what it learnt."
        if likeness < UNCHANGED
        else "So the maps say little about what it learnt: do not interpret them."
    )
    if not np.isfinite(likeness):
        check = "The maps are blank, so they cannot be compared with those of shuffled weights."
    shown = np.arange(SHOWN) * net.sequence + net.sequence // 2
    shown = shown[np.argsort(slices.labels[index[shown]], kind="stable")]
    names = ", ".join(slices.rows["label"].iloc[index[shown]].replace("", "no label"))
    arrays = {
        f"The trained network. From the left: {names}.": _overlay(pixels[shown], maps[shown]),
        "The same slices, with the weights shuffled.": _overlay(pixels[shown], random[shown]),
    }
    text = f"The first fold's network, on held-out slices. {MEANING}"
    return [
        Section("grad_cam", "Grad-CAM", text, "picture", None, arrays, {"private": True}),
        Section("grad_cam_check", "Do the maps depend on the weights?", check),
    ]


def of_one_scan(net: SliceNet, variables: PyTree, pixels: Stack) -> Section:
    maps = np.asarray(_grad_cam(net, variables, pixels))
    shown = np.s_[:: -(-len(pixels) // SHOWN)]
    arrays = {"Slices as the network sees them.": _overlay(pixels[shown], maps[shown])}
    return Section("grad_cam", "Grad-CAM", MEANING, "picture", None, arrays)


def randomised(net: SliceNet, params: PyTree, slices: Stack, rng: np.random.Generator) -> PyTree:
    """Each array's values in another order (after Adebayo et al. 2018), with moments to suit."""
    params = jax.tree.map(lambda p: rng.permutation(p.ravel()).reshape(p.shape), params)
    measure = jax.jit(net.apply, static_argnames="mutable")
    return {"params": params, **measure({"params": params}, slices, mutable="moments")[1]}


def correlation(one: Stack, other: Stack) -> float:
    """The mean over the slices whose two maps both vary."""
    pairs = zip(one, other, strict=True)
    each = [np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs if a.std() and b.std()]
    return float(np.mean(each)) if each else np.nan


def _overlay(slices: Stack, maps: Stack) -> np.ndarray:
    grey = np.hstack([as_picture(one) for one in slices])[..., None]
    heat = 0.7 * np.hstack([one.T[::-1] / (one.max() or 1) for one in maps])[..., None]
    return np.asarray(grey * (1 - heat) + HEAT * heat, np.uint8)
