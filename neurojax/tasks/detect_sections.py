"""The verdict, tables and figures of a detection study."""

import pandas as pd

from neurojax.evaluation.summaries import (
    cell,
    comparison_sentences,
    comparison_table,
    metrics_table,
)
from neurojax.features.regions_picture import outlined
from neurojax.io.scans import read_scan
from neurojax.records import Section
from neurojax.tasks.detect_scores import Results, both_sides, reference_for

TITLES = {
    "map": "mAP at IoU 0.5",
    "map_50_95": "mAP at IoU 0.5 to 0.95",
    "recall": "Recall",
    "precision": "Precision",
    "f1": "F1",
    "box_iou": "Box IoU",
    "dice": "Dice",
}
BY_STRUCTURE = {
    "ap": "AP at IoU 0.5",
    "dice": "Dice",
    "volume_r": "volume, r",
    "volume_bias": "volume, relative bias",
}
LOPSIDED = 0.1  # of a pair's volume on one side
WORST = 10


def verdict(results: Results) -> str:
    (method, own), *_ = results.metrics.items()
    sentences = [
        f"Against the label maps of {own['map']['n']} held-out people, {method} has an mAP of "
        f"{cell(own['map'])} at IoU 0.5 and a mean Dice of {cell(own['dice'])}.",
        comparison_sentences(results.metrics, "dice", "Dice", results.comparisons["dice"]),
        "These figures measure agreement with the label maps, and are only as right as they are.",
    ]
    if count := suspect_references(results.cases)["scan"].nunique():
        sentences.append(f"{count} of the label maps look faulty, and are counted all the same.")
    return " ".join(filter(None, sentences))


def suspect_references(cases: pd.DataFrame) -> pd.DataFrame:
    """Regions that a reference lacks, or nearly so beside their other side."""
    own = cases[(cases["method"] == cases["method"].iloc[0]) & (cases["repeat"] == 0)]
    pair = own.groupby(["scan", "structure"])["reference_ml"].transform("sum")
    return own[own["reference_ml"] <= LOPSIDED * pair]


def sections(results: Results, predictions: pd.DataFrame) -> list[Section]:
    cases = results.cases[results.cases["repeat"] == 0]
    structures = list(cases["structure"].unique())
    titles = {
        f"{key}[{structure}]": f"{structure}: {title}"
        for structure in structures
        for key, title in BY_STRUCTURE.items()
    }
    names = {"structure": "Structure", "ml": "Found (ml)", "reference_ml": "Reference (ml)"}
    volumes = both_sides(cases).rename(columns=names).drop(columns=["scan", "subject"])
    volumes["method"] = pd.Categorical(volumes["method"], list(results.metrics))
    dice = pd.DataFrame(
        {"Structure": structure, "method": method, **own[f"dice[{structure}]"]}
        for method, own in results.metrics.items()
        for structure in structures
    )
    dice = dice.astype(dict.fromkeys(("value", "low", "high"), float))
    tests = {(TITLES | titles)[key]: each for key, each in results.comparisons.items()}
    shown = [
        Section(
            "metrics",
            "Detection",
            "A box counts as right from an IoU of 0.5. A method with no confidence, such as the "
            "atlas, has its boxes tied in mAP; recall, precision and F1 do not use the score.",
            "table",
            metrics_table(results.metrics, TITLES),
        ),
        Section(
            "structures",
            "By structure",
            "AP and Dice are means over the sides. A volume is the sum of both.",
            "table",
            metrics_table(results.metrics, titles),
        ),
        Section(
            "dice",
            "Overlap with the reference",
            "With 95% intervals over people.",
            "bars",
            dice.rename(columns={"value": "Dice"}),
            options={
                "x": "Structure",
                "y": "Dice",
                "colour": "method",
                "low": "low",
                "high": "high",
            },
        ),
        Section(
            "volumes",
            "Volumes",
            "One point a held-out scan, with the two sides added.",
            "scatter",
            volumes,
            options={"x": "Reference (ml)", "y": "Found (ml)", "panel": "Structure"}
            | {"colour": "method", "diagonal": True},
        ),
    ]
    if len(results.metrics) > 1:
        text = "The method less each baseline, by a paired bootstrap over people."
        shown.insert(
            2, Section("comparisons", "Comparisons", text, "table", comparison_table(tests))
        )
    return [*shown, *_single_scans(cases[cases["method"] == cases["method"].iloc[0]], predictions)]


def _single_scans(cases: pd.DataFrame, predictions: pd.DataFrame) -> list[Section]:
    ranked = cases.groupby("scan")["dice"].mean().sort_values()
    pictures = {}
    for kind, scan in {"Median": ranked.index[len(ranked) // 2], "Worst": ranked.index[0]}.items():
        row = predictions.iloc[scan]
        found = row["details"]
        maps = [found.labels(), reference_for(found, row["segmentation"]).labels()]
        caption = f"{kind}: {row['subject']}, mean Dice {ranked[scan]:.2f}"
        pictures[caption] = outlined(read_scan(row["input"]), maps)
    names = {"subject": "Subject", "region": "Region", "dice": "Dice", "iou": "Box IoU"}
    names |= {"score": "Score", "ml": "Found (ml)", "reference_ml": "Reference (ml)"}
    private = {"private": True}
    outlines = "Found in yellow and the reference in blue. The person's left is on the left."
    sections = [Section("examples", "Examples", outlines, "picture", None, pictures, private)]
    for name, title, text, table in (
        (
            "worst",
            "The worst masks",
            "Either side may be at fault.",
            cases.nsmallest(WORST, "dice"),
        ),
        (
            "references",
            "Label maps to check",
            "Each lacks a region, or has nearly all of a pair on one side. Correct it, or leave "
            "the person out with data.where.",
            suspect_references(cases),
        ),
    ):
        if len(table):
            table = table[list(names)].rename(columns=names)
            sections.append(Section(name, title, text, "table", table, options=private))
    return sections
