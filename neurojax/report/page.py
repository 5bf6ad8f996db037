"""Sections as one offline HTML page."""

import base64
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup
from PIL import Image

from neurojax.errors import InputError
from neurojax.io.files import atomic
from neurojax.io.scans import write_scan
from neurojax.io.sections import load_sections
from neurojax.records import Section
from neurojax.report import tables
from neurojax.report.canvas import Drawing, house_style, to_svg
from neurojax.report.charts import draw_bars, draw_heatmap, draw_xy
from neurojax.report.flow import draw_flow
from neurojax.report.volumes import draw_volumes
from neurojax.report.widgets import page_script


@dataclass(frozen=True)
class Plate:
    name: str
    svg: Markup
    caption: str


def write_report(workdir: Path) -> Path:
    """Draw `report.html`, `figures/` and `maps/` from `workdir/sections/`; return the page."""
    sections = load_sections(workdir / "sections")
    plates = _draw(sections)
    for plate in (plate for group in plates for plate in group):
        _write_text(workdir / "figures" / f"{plate.name}.svg", plate.svg)
    _write_maps(workdir / "maps", sections)
    title = sections[0].options.get("page_title", "Study report")
    _write_text(workdir / "report.html", _render(title, sections, plates))
    return workdir / "report.html"


def write_page(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Any other page, as one file. A first Section named `verdict` stands out."""
    _write_text(path, _render(title, sections, _draw(sections)))


def png_address(pixels: np.ndarray) -> str:
    """Bytes of grey or RGB as a `data:` address, for a page that stands alone."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _draw(sections: Sequence[Section]) -> list[list[Plate]]:
    taken: set[str] = set()

    def finish(section: Section, drawing: Drawing) -> Plate:
        name = _file_name(f"{section.name} {drawing.suffix}", taken)
        return Plate(name, Markup(to_svg(drawing.figure, name)), drawing.caption)

    with house_style():
        return [[finish(section, d) for d in _drawings(section)] for section in sections]


def _drawings(section: Section) -> Iterator[Drawing]:
    table, options = section.table, section.options
    if section.kind == "volumes" and section.arrays:
        yield from draw_volumes(section.arrays, options)
    elif table is None or table.empty:
        return
    elif missing := _missing_columns(section.options, table):
        raise InputError(
            f"The options of the section {section.name!r} name {missing}, but its table has the "
            f"columns {list(table.columns)}. Correct the function that makes the section."
        )
    elif section.kind in ("lines", "scatter"):
        yield from draw_xy(table, options, section.kind)
    elif section.kind == "bars":
        yield from draw_bars(table, options)
    elif section.kind == "heatmap":
        yield from draw_heatmap(table, options)
    elif section.kind == "flow":
        yield from draw_flow(table)


def _missing_columns(options: Mapping[str, Any], table: pd.DataFrame) -> list[str]:
    keys = ("x", "y", "value", "colour", "panel", "low", "high", "points")
    named = [name for key in keys for name in np.ravel(options.get(key, "")).tolist()]
    return [name for name in named if name and isinstance(name, str) and name not in table]


def _write_maps(folder: Path, sections: Sequence[Section]) -> None:
    taken: set[str] = set()
    for section in (section for section in sections if section.kind == "volumes"):
        affine = np.array(section.options.get("affine", np.eye(4)), float)
        for title, volume in section.arrays.items():
            name = _file_name(f"{section.name} {title}", taken)
            write_scan(folder / f"{name}.nii.gz", volume, affine)


def _file_name(text: str, taken: set[str]) -> str:
    """A name that is safe on any file system and not yet `taken`, to which it is added."""
    name = stem = "_".join(re.findall(r"[a-z0-9]+", text.lower()))[:100] or "section"
    copy = 1
    while name in taken:
        copy += 1
        name = f"{stem}_{copy}"
    taken.add(name)
    return name


def _render(title: str, sections: Sequence[Section], plates: list[list[Plate]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("neurojax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    taken: set[str] = set()
    parts = [
        {
            "section": section,
            "anchor": _file_name(section.name, taken),
            "paragraphs": [text for text in re.split(r"\n\s*\n", section.text) if text.strip()],
            "plates": drawn,
        }
        for section, drawn in zip(sections, plates, strict=True)
    ]
    template = environment.get_template("page.html")
    return template.render(
        title=title,
        parts=parts,
        columns=tables.columns,
        png_address=png_address,
        script=page_script(sections),
    )


def _write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, "utf-8")
