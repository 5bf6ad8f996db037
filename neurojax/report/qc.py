"""Quality control of registered scans: a table, and a page that shows the worst first."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
from PIL import Image

from neurojax.imaging.store import Registered
from neurojax.io.files import atomic
from neurojax.io.tables import write_table
from neurojax.records import Section

MOST_SHOWN = 300  # about 15 MB of pictures
LEGEND = (
    "The scan is upright but not deformed, and the person's left is on the left. Yellow should "
    "follow the inside of the skull, and blue the white matter."
)


def write_qc(path: Path, results: Sequence[Registered]) -> None:
    """Write the page, and a CSV file of the same name."""
    table = pd.DataFrame([{"input": str(one.scan), "qc": one.qc, **one.scores} for one in results])
    write_table(
        path.with_suffix(".csv"), table.assign(notes=[" ".join(one.notes) for one in results])
    )
    shown = worst_first(results)[:MOST_SHOWN]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neurojax.report"), autoescape=True, trim_blocks=True
    )
    page = environment.get_template("qc.html").render(
        scans=[(one, _data_uri(one.picture)) for one in shown],
        total=len(results),
        flagged=sum(not one.ok for one in results),
        legend=LEGEND,
    )
    with atomic(path) as scratch:
        scratch.write_text(page, "utf-8")


def worst_first(results: Sequence[Registered]) -> list[Registered]:
    """Flagged scans, then the rest by the rank of their fit among scans of their kind."""
    fits = pd.DataFrame([one.scores for one in results], columns=["fit", "pet_fit"], dtype=float)
    rank = fits.rank(pct=True).min(axis=1).fillna(0)
    return [results[at] for at in np.lexsort((rank, [one.ok for one in results]))]


def qc_section(result: Registered) -> Section:
    """One scan's verdict and picture, for its own sheet."""
    scores = ", ".join(f"{name} {value:.4g}" for name, value in result.scores.items())
    text = " ".join([f"Passed: {scores}." if result.ok else result.qc, *result.notes])
    if result.picture is None:
        return Section("qc", "Quality control", text)
    with Image.open(result.picture) as picture:
        return Section("qc", "Quality control", text, "picture", arrays={LEGEND: np.array(picture)})


def _data_uri(picture: Path | None) -> str:
    return (
        f"data:image/jpeg;base64,{base64.b64encode(picture.read_bytes()).decode()}"
        if picture
        else ""
    )
