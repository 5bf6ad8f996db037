"""From the files that the user names to one frame of rows: pooled, joined, and with scans."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from neurojax.cohort.columns import read_roles
from neurojax.cohort.folders import attach_scans, find_scans, is_bids
from neurojax.cohort.joins import blank_text, has_visits, join_table, known
from neurojax.cohort.presets import Preset, choose_preset
from neurojax.cohort.sheet import Sheet, some
from neurojax.defaults import listed
from neurojax.errors import InputError, Problem
from neurojax.io.tables import read_table


@dataclass(frozen=True)
class Table:
    """One file: its text, its layout, and its rows in the cohort's terms."""

    sheet: Sheet
    preset: Preset
    rows: pd.DataFrame


@dataclass(frozen=True)
class Sources:
    """All that a cohort is read from."""

    pooled: list[Table] = field(default_factory=list)
    joined: list[Table] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)  # to be searched for scans

    @property
    def tables(self) -> list[Table]:
        """In order of authority: tables of visits before tables of people."""
        return sorted([*self.pooled, *self.joined], key=lambda table: not has_visits(table.rows))


def open_sources(
    table: str,
    join: str,
    images: str,
    preset: str,
    columns: Mapping[str, str],
    problems: list[Problem],
) -> Sources:
    """Read each file of `table` and `join`. A BIDS root brings its tables and its scans."""
    sources, folders = Sources(), _paths(images)

    def interpret(sheet: Sheet, name: str = "") -> Table:
        layout = choose_preset(name, sheet.names)
        if layout.title and not name:
            sheet.say(f"The table is read as {layout.title}.")
        sheet.cells, sheet.missing_codes = layout.reshape(sheet.cells), layout.missing_codes
        rows = read_roles(sheet, layout, columns, [Path(sheet.file).parent, *folders])
        at = rows[sheet.key].to_numpy()
        files = sheet.file if sheet.files is None else sheet.files[at]
        return Table(sheet, layout, rows.assign(file=files, row=sheet.cells.index[at]))

    of_classes = []
    for path in _paths(table):
        if not path.is_dir():
            sources.pooled.append(interpret(_open(path, problems), preset))
        elif is_bids(path):
            sources.pooled.append(interpret(_participants(path, problems), preset))
            if sessions := sorted(path.glob("sub-*/sub-*_sessions.tsv")):
                sources.joined.append(interpret(_sessions(path, sessions, problems)))
            sources.folders.extend([] if folders or columns.get("image") == "none" else [path])
        else:
            of_classes.append(path)
    if of_classes:  # as one, since a person may be in several
        from neurojax.cohort.class_folders import class_folder_sheet

        sources.pooled.append(interpret(class_folder_sheet(of_classes, problems)))
    if not sources.pooled:
        raise InputError("No table is named. Pass --config.data.table=FILE.")
    sources.joined.extend(interpret(_open(path, problems)) for path in _paths(join))
    if not any("image" in table.rows for table in sources.pooled):
        sources.folders.extend(folders)
    return sources


def assemble(sources: Sources, features: Sequence[str], problems: list[Problem]) -> pd.DataFrame:
    """One frame, in which each row keeps its position in every sheet that it draws on."""
    parts = [table.rows for table in sources.pooled]
    if len(parts) > 1:
        parts = [
            t.rows.assign(source=Path(t.sheet.file).with_suffix("").as_posix())
            for t in sources.pooled
        ]
    rows = blank_text(pd.concat(parts))
    for table in sources.joined:
        rows = join_table(rows, table.sheet, table.rows, features)
    if sources.folders:
        scans = pd.concat([find_scans(folder, rows) for folder in sources.folders])
        rows = attach_scans(rows, scans.reset_index(drop=True), problems)
    return _keep_cohorts_apart(rows, problems) if len(parts) > 1 else rows


def _keep_cohorts_apart(rows: pd.DataFrame, problems: list[Problem]) -> pd.DataFrame:
    """ADNI's person 2 is not PPMI's, nor is their site 2. A table without sites is one site."""
    source = rows.pop("source")
    short = source.str.replace("^.*/", "", regex=True)
    source = short if short.nunique() == source.nunique() else source
    prefix = (rows["family"] + ":").where(
        known(rows, "family") & (rows["family"].nunique() > 1), ""
    )
    rows["subject"] = prefix + rows["subject"]
    has_sites = known(rows, "site").groupby(source).transform("any")
    rows["site"] = (prefix + rows.get("site", "")).where(
        known(rows, "site"), source.mask(has_sites, "")
    )
    tables = source.groupby(rows["subject"]).nunique()
    if shared := tables.index[tables > 1].tolist():
        problems.append(
            Problem(
                "note",
                f"The ids {some(shared)} are in several tables, and each is taken as one person.",
                "If they are different people, give each table's ids a prefix.",
            )
        )
    return rows


def _paths(text: str) -> list[Path]:
    """Comma-separated paths, unless the whole text is one path."""
    names = [text] if text and os.path.exists(text) else listed(text)  # noqa: PTH110
    return [Path(name).expanduser() for name in names]


def _open(path: Path, problems: list[Problem]) -> Sheet:
    cells = read_table(path)
    problems += [Problem("note", note, file=str(path)) for note in cells.attrs.pop("notes")]
    if cells.empty:
        raise InputError(f"{path}: The table has a header but no rows.")
    return Sheet(str(path), cells, problems)


def _participants(root: Path, problems: list[Problem]) -> Sheet:
    if (root / "participants.tsv").exists():
        return _open(root / "participants.tsv", problems)
    people = find_scans(root)["subject"].drop_duplicates().sort_values().to_numpy()
    return Sheet(
        str(root),
        pd.DataFrame({"participant_id": people}, range(1, len(people) + 1), dtype=str),
        problems,
    )


def _sessions(root: Path, paths: Sequence[Path], problems: list[Problem]) -> Sheet:
    tables = [read_table(path).assign(participant_id=path.parent.name) for path in paths]
    files = pd.Series(map(str, paths)).repeat(list(map(len, tables))).to_numpy()
    cells = pd.concat(tables).fillna("").astype(str)
    return Sheet(str(root / "sub-*/sub-*_sessions.tsv"), cells, problems, files=files)
