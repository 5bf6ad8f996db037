"""From a sheet's own columns to rows in the cohort's terms: who, when, what label, which scan."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cohort.names import (
    DAYS_A_YEAR,
    column_key,
    loose_ids,
    nearest_name,
    normal_form,
    numbered_ids,
)
from neurojax.cohort.presets import PRESETS, Preset
from neurojax.cohort.sheet import Sheet, some
from neurojax.defaults import COLUMNS
from neurojax.errors import InputError
from neurojax.io.cells import NO_VALUE, to_days, to_numbers
from neurojax.io.genotypes import GENOTYPE_SUFFIX
from neurojax.io.transcripts import TRANSCRIPT_SUFFIX

SCANS = ("image", "pet", "segmentation")
FILES = (*SCANS, "fmri", "dwi", "audio")
FILES_OR_TEXT = {"transcript": TRANSCRIPT_SUFFIX, "genotype": GENOTYPE_SUFFIX}
NUMBERS = ("age", "bmi", "slice", "entry_age", "since_entry")
UNITS_A_YEAR = {"day": DAYS_A_YEAR, "week": DAYS_A_YEAR / 7, "month": 12.0, "year": 1.0}
SEXES = {
    "f": "F", "female": "F", "woman": "F", "w": "F", "m": "M", "male": "M", "man": "M", "": "",
    **dict.fromkeys(["o", "other", "u", "unknown", "x", "-", "none"], ""),
}  # fmt: skip
OTHER_NAMES = {
    "subject": ("subject_id", "participant", "patient", "patient_id", "id", "sub_id", "ptid"),
    "label": ("diagnosis", "dx", "group", "class", "status"),
    "visit": ("session", "viscode", "timepoint"),
    "time": ("date", "exam_date", "visit_date", "scan_date", "years", "months", "days"),
    "image": ("scan", "path", "t1", "file", "filename", "mri", "image_path"),
    "age": ("age_at_visit", "age_at_scan", "age_years"),
    "sex": ("gender", "male", "female"),
    "site": ("centre", "center", "scanner", "site_id"),
}


def read_roles(
    sheet: Sheet, preset: Preset, columns: Mapping[str, str], folders: Sequence[Path]
) -> pd.DataFrame:
    """The sheet's rows, with a column for each role that it fills. Scans lie in `folders`."""
    rows = pd.DataFrame({sheet.key: np.arange(len(sheet.cells)), "dropped": ""})
    for role in dict.fromkeys([*COLUMNS, *columns, *preset.columns]):
        candidates = [columns.get(role, ""), *preset.columns.get(role, ()), role]
        if role == "subject" and preset is PRESETS["freesurfer"]:
            candidates.append(sheet.names[0])
        column, option = _first_present(sheet, candidates)
        if column:
            sheet.roles[role] = column
            rows = rows.assign(**_read_role(sheet, role, column, option, folders))
    for role in ("age", "entry_age", "sex", "site", "bmi"):  # baselines and strata would see it
        if role in rows and sheet.roles[role] == sheet.roles.get("label"):
            sheet.say(
                f"It is the label, so it is not also the {role}.", column=sheet.roles.pop(role)
            )
            del rows[role]
    if "subject" not in rows:
        wanted = columns.get("subject") or "subject"
        raise InputError(f"{sheet.file}: " + " ".join(_absent("subject", wanted, sheet.names)))
    if preset.family:
        rows["subject"] = numbered_ids(rows["subject"])
    rows = preset.adapt(sheet, rows.assign(family=preset.family))
    _drop_nameless(sheet, rows)
    return rows


def report_absent(
    sheets: Sequence[Sheet], rows: pd.DataFrame, columns: Mapping[str, str], strict: bool
) -> None:
    """Name each mapped column that no table has, and suggest columns for the roles left empty."""
    taken = {column for sheet in sheets for column in sheet.roles.values()}
    spare = [name for sheet in sheets for name in sheet.names if name not in taken]
    for role in dict.fromkeys([*COLUMNS, *columns]):
        wanted = columns.get(role, "")
        if wanted == "none" or any(_first_present(sheet, [wanted])[0] for sheet in sheets):
            continue
        filled = role in rows or any(role in sheet.roles for sheet in sheets)
        if wanted:
            names = [name for sheet in sheets for name in sheet.names]
            sheets[0].say(*_absent(role, wanted, names), "error" if strict else "note")
        elif not filled and nearest_name([role, *OTHER_NAMES.get(role, ())], spare, 0.8):
            sheets[0].say(*_absent(role, role, spare))


def _absent(role: str, wanted: str, names: list[str]) -> tuple[str, str]:
    near = nearest_name([wanted], names, 0.75)
    near = near or nearest_name([wanted, *OTHER_NAMES.get(role, ())], names)
    hint = f"the nearest is {near!r}" if near else f"there are {some(names, 8)}"
    flag = f"--config.data.columns.{role}={shlex.quote(near) if near else 'COLUMN'}"
    return f"There is no column {wanted!r}; {hint}.", f"To use it, pass {flag}."


def _first_present(sheet: Sheet, candidates: Sequence[str]) -> tuple[str, str]:
    """The column and option of the first `COLUMN[:option]` found. `none` ends the search."""
    for candidate in candidates:
        if candidate == "none":
            break
        name, _, option = candidate.rpartition(":")
        if column := sheet.find(candidate):
            return column, ""
        if column := sheet.find(name):
            return column, option
    return "", ""


def _read_role(sheet: Sheet, role: str, column: str, option: str, folders: Sequence[Path]) -> dict:
    if role in NUMBERS:
        return {role: sheet.numbers(column, role=role)}
    if role == "subject":
        return {role: normal_form(sheet.cells[column].reset_index(drop=True), "NFC")}
    if role == "entry_date":
        return {role: sheet.days(column)}
    if role == "time":
        return _read_time(sheet, column, option)
    text = sheet.text(column)
    if role in FILES_OR_TEXT:
        files = text.where(text.str.contains(FILES_OR_TEXT[role]), "").str.replace("\\", "/")
        return {role: text.mask(files != "", _read_paths(files, folders))}
    if role in FILES:
        return {role: _read_paths(text.str.replace("\\", "/"), folders)}
    # A spreadsheet turns the code 1 into 1.0 and, in some countries, 0.5 into 0,5.
    text = normal_form(text, "NFC").str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
    text = text.str.replace(r"^(\d+),(\d+)$", r"\1.\2", regex=True)
    return {role: _read_sex(sheet, column, text, option) if role == "sex" else text}


def _read_paths(text: pd.Series, folders: Sequence[Path]) -> pd.Series:
    """Absolute paths. Relative ones start from the folder in which most of the first are found."""
    first = text[text != ""].head(20)
    base = max(folders, key=lambda folder: sum((folder / cell).exists() for cell in first))
    return text.where((text == "") | text.str.startswith("/"), f"{base.resolve()}/" + text)


def _read_time(sheet: Sheet, column: str, option: str) -> dict[str, np.ndarray]:
    unit = option.removesuffix("s")
    if unit not in ("", "dmy", "mdy", *UNITS_A_YEAR):
        raise InputError(
            f"--config.data.columns.time ends in {option!r}; after the colon it takes days, weeks, "
            "months, years, dmy or mdy."
        )
    cells = sheet.cells[column]
    sample = cells[~cells.isin(NO_VALUE)].head(200)
    if to_days(sample).unreadable.sum() <= min(
        len(sample) // 2, to_numbers(sample).unreadable.sum()
    ):
        return {"date": sheet.days(column, "" if unit in UNITS_A_YEAR else unit)}
    if unit not in UNITS_A_YEAR:
        unit = next((u for u in UNITS_A_YEAR if u in column_key(column)), "year")
    if unit != "year":
        sheet.say(f"Time is taken to be in {unit}s.", column=column)
    years = sheet.numbers(column, role="time") / UNITS_A_YEAR[unit]
    sheet.flag(
        np.flatnonzero((np.abs(years) > 125) & ~((years > 1900) & (years < 2100)))[:1],
        column,
        "{} is not a time in years.",
        f"Give its unit, as in --config.data.columns.time='{column}:days', or write dates.",
    )
    return {"time": years}


def _read_sex(sheet: Sheet, column: str, text: pd.Series, option: str) -> pd.Series:
    codes = {
        code.strip().lower(): sex.upper()
        for code, sex in re.findall(r"([^,=]+)= *([FfMm])", option)
    }
    coded = text.str.lower().isin(list(codes))
    sexes = text.str.lower().where(coded, loose_ids(text).str.rstrip(".")).map(SEXES | codes)
    remedy = f"Give the codes, as in --config.data.columns.sex='{column}:0=F,1=M'."
    if sexes.isna().any():
        unknown = sorted(text[sexes.isna()].unique())
        sheet.say(f"Sex is left unknown where it is {some(unknown)}.", remedy, column=column)
    if coded.any():
        sheet.say(f"Sex is read as {option}.", column=column)
    return sexes.fillna("").astype(str)


def _drop_nameless(sheet: Sheet, rows: pd.DataFrame) -> None:
    """Mark the rows that are nobody's: no id, or a total or a footnote under the table."""
    column, last = sheet.roles["subject"], sheet.cells.tail(5)
    nameless = rows["subject"].str.fullmatch(r"[-–—?.`*]*|#N/A|#[A-Z/0]+[!?]")
    sheet.flag(rows.index[nameless].to_numpy(), column, "The row has no id.", "", "excluded")
    rows.loc[nameless, "dropped"] = "No id"
    first, filled = last.iloc[:, 0], (last != "").sum(axis=1)
    summary = r"(?i)(grand )?(totals?|sum|mean|average|median|sd|std|count):?"
    footer = first.str.fullmatch(summary) | (
        (filled == 1) & (last.shape[1] > 1) & first.str.contains(r"^[#*]|\S+ \S+ \S|: | rows?\b")
    )
    at = rows.index.intersection(len(sheet.cells) - len(last) + np.flatnonzero(footer))
    sheet.flag(at.to_numpy(), sheet.names[0], "{} is a total or a footnote.", "", "excluded")
    rows.loc[at, "dropped"] = "A total or a footnote"
    places = {(sheet.file, row) for row in sheet.cells.index[at.union(rows.index[nameless])]}
    sheet.problems[:] = [
        p for p in sheet.problems if p.severity != "error" or (p.file, p.row) not in places
    ]
