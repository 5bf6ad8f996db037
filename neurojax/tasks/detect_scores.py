"""Boxes and masks against the reference: mAP, recall, precision, F1, Dice and volumes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from neurojax.evaluation import metrics as m
from neurojax.evaluation.bootstrap import Bootstrap, Estimate, Summary, average, resampled
from neurojax.evaluation.paired import compare, paired_bootstrap
from neurojax.features.regions import renumbered
from neurojax.features.regions_anatomy import labels_onto
from neurojax.imaging.grid import Grid
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import read_scan
from neurojax.records import Metrics
from neurojax.tasks.detect_found import Boxes, Found

MATCH_IOU = 0.5
STRICTER = np.linspace(0.5, 0.95, 10)  # COCO's
Flags = Bool[np.ndarray, " scans"]


class Results(NamedTuple):
    metrics: Metrics
    comparisons: dict[str, dict[str, Summary]]  # by metric, then by baseline
    cases: pd.DataFrame  # a row for each method, scan and region
    headlines: dict[str, dict[str, np.ndarray]]


def box_iou(first: Boxes, second: Boxes) -> Float[np.ndarray, " regions"]:
    """0 where either box is missing."""
    sides = np.minimum(first[:, 1], second[:, 1]) - np.maximum(first[:, 0], second[:, 0])
    shared = sides.clip(0).prod(axis=1)
    sizes = sum((boxes[:, 1] - boxes[:, 0]).prod(axis=1) for boxes in (first, second))
    return np.nan_to_num(shared / (sizes - shared))


def average_precision(
    score: Float[np.ndarray, " scans"],
    hit: Flags,
    found: Flags,
    present: Flags,
    weights: Float[np.ndarray, "samples scans"],
) -> Float[np.ndarray, " samples"]:
    """The area under one region's interpolated precision-recall curve, for each way of weighting
    the scans. Equal scores share a threshold. It is NaN where the reference has no such region."""
    order = np.argsort(-score)
    last = np.append(np.diff(score[order]) != 0, True)
    hits, calls = (np.cumsum((weights * each)[:, order], axis=1)[:, last] for each in (hit, found))
    precision = hits / np.maximum(calls, 1e-12)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    truths = weights @ present
    area = (np.diff(hits, axis=1, prepend=0) * envelope).sum(axis=1)
    return area / np.where(truths > 0, truths, np.nan)


def reference_for(found: Found, segmentation: str) -> Found:
    labels = labels_onto(read_scan(segmentation, labels=True), Grid(found.shape, found.affine))
    scores = np.ones(len(found.regions))
    return Found.of(renumbered(labels, found.regions), found.affine, found.regions, scores)


def judge(found: Found, reference: Found) -> pd.DataFrame:
    """A row a region. Dice is blank where both agree that there is none."""
    pairs = list(zip(found.voxels, reference.voxels, strict=True))
    shared = np.array([len(np.intersect1d(*pair, assume_unique=True)) for pair in pairs])
    sizes = np.array([len(own) + len(true) for own, true in pairs])
    return pd.DataFrame(
        {
            "region": [region.name for region in found.regions],
            "structure": [region.structure for region in found.regions],
            "score": found.scores,
            "iou": box_iou(found.boxes, reference.boxes),
            "dice": 2 * shared / np.where(sizes > 0, sizes, np.nan),
            "ml": found.volumes_ml,
            "reference_ml": reference.volumes_ml,
        }
    )


def score(predictions: Mapping[str, pd.DataFrame], resamples: int, seed: int) -> Results:
    method, *baselines = predictions
    own = predictions[method].reindex(columns=["subject", "segmentation", "repeat"], fill_value=0)

    def scan_cases(row: int) -> pd.DataFrame:
        found = {name: table["details"].iloc[row] for name, table in predictions.items()}
        subject, segmentation, repeat = own.iloc[row]
        reference = reference_for(found[method], segmentation)
        judged = [judge(one, reference).assign(method=name) for name, one in found.items()]
        return pd.concat(judged).assign(scan=row, subject=subject, repeat=repeat)

    cases = pd.concat(on_all_cores(scan_cases, range(len(own)), "Scoring"), ignore_index=True)
    bootstrap, estimates = Bootstrap(own["subject"], resamples, seed), {}
    for name, table in cases.groupby("method", sort=False):
        repeats = [_estimates(part, bootstrap) for _, part in table.groupby("repeat")]
        estimates[name] = {key: average([each[key] for each in repeats]) for key in repeats[0]}
    metrics = {name: {k: v.summary() for k, v in each.items()} for name, each in estimates.items()}
    comparisons = {
        key: compare({b: paired_bootstrap(estimate, estimates[b][key]) for b in baselines})
        for key, estimate in estimates[method].items()
        if key == "map" or key.startswith("dice")
    }
    for key, results in comparisons.items():
        metrics[method] |= {f"{key}_minus_{name}": result for name, result in results.items()}
    return Results(metrics, comparisons, cases, resampled(estimates, ("map", "f1", "dice")))


def _estimates(cases: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, Estimate]:
    hit = (cases["iou"] >= MATCH_IOU).to_numpy()
    recall, precision = (
        m.share(hit, cases[name].to_numpy() > 0) for name in ("reference_ml", "ml")
    )
    scores = {
        "recall": recall,
        "precision": precision,
        "f1": m.joined([recall, precision], lambda r, p: 2 * r * p / np.maximum(r + p, 1e-12)),
        "box_iou": m.mean(cases["iou"].to_numpy(), cases["reference_ml"].to_numpy() > 0),
        "dice": m.mean(cases["dice"].to_numpy()),
    }
    people = bootstrap.index(cases["subject"])
    result = {
        "map": _mean_ap(cases, bootstrap, np.array([MATCH_IOU])),
        "map_50_95": _mean_ap(cases, bootstrap, STRICTER),
        **{name: bootstrap.estimate(each, people) for name, each in scores.items()},
    }
    for structure, own in cases.groupby("structure", sort=False):
        scans = both_sides(own)
        found, true = scans["ml"].to_numpy(), scans["reference_ml"].to_numpy()
        bias = m.joined([m.mean(found), m.mean(true)], lambda a, b: a / b - 1)
        for name, each, rows in (
            ("dice", m.mean(own["dice"].to_numpy()), own),
            ("volume_r", correlation(found, true), scans),
            ("volume_bias", bias, scans),
        ):
            result[f"{name}[{structure}]"] = bootstrap.estimate(
                each, bootstrap.index(rows["subject"])
            )
        result[f"ap[{structure}]"] = _mean_ap(own, bootstrap, np.array([MATCH_IOU]))
    return result


def both_sides(cases: pd.DataFrame) -> pd.DataFrame:
    """Each structure's volumes in each scan, with left and right added."""
    groups = cases.groupby(["method", "structure", "scan", "subject"], sort=False, as_index=False)
    return groups[["ml", "reference_ml"]].sum()


def correlation(x: m.Values, y: m.Values) -> m.Score:
    def pearson(x: np.ndarray, y: np.ndarray, *products: np.ndarray) -> np.ndarray:
        xx, yy, xy = products
        spread = (xx - x * x) * (yy - y * y)
        return (xy - x * y) / np.sqrt(np.where(spread > 1e-18, spread, np.nan))

    x, y = x - x.mean(), y - y.mean()
    return m.joined([m.mean(term) for term in (x, y, x * x, y * y, x * y)], pearson)


def _mean_ap(cases: pd.DataFrame, bootstrap: Bootstrap, thresholds: np.ndarray) -> Estimate:
    """A ranking is not a sum over people, so each resample is scored in full."""
    resamples, blocks = bootstrap.counts.shape
    samples = np.vstack([np.ones(blocks), bootstrap.counts, 1 - np.eye(blocks)])
    areas = []
    for _, own in cases.groupby("region"):
        weights = samples[:, bootstrap.block[bootstrap.index(own["subject"])]]
        score, iou, *sizes = own[["score", "iou", "ml", "reference_ml"]].to_numpy().T
        found, present = (size > 0 for size in sizes)
        areas += [average_precision(score, iou >= t, found, present, weights) for t in thresholds]
    means = np.ma.masked_invalid(areas).mean(axis=0).filled(np.nan)
    people = cases["subject"].nunique()
    plausible = (m.TAIL ** (1 / people),) if means[0] == 1 else ()  # no resample shows a miss
    draws, jackknife = np.split(means[1:], [resamples])
    return Estimate(float(means[0]), draws, jackknife, people, people, plausible)
