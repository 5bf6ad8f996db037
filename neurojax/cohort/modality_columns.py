"""The columns of `data.modalities`, numeric or categorical, as tagged measures."""

import fnmatch
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurojax.cohort.measures import choose_features, is_text, read_measures, sources
from neurojax.cohort.modalities import TAGGED
from neurojax.cohort.names import loose_ids
from neurojax.cohort.sheet import Sheet, some
from neurojax.defaults import listed
from neurojax.io.genotypes import GENOTYPE_SUFFIX

MOST_LEVELS = 50
AS_CATEGORY = ":category"
APOE = r"(?:apoe)?[eε]?([234])[/|_,.-]?[eε]?([234])"
APOE_COUNTS = ("e2 alleles", "e4 alleles")


class Input(NamedTuple):
    column: str
    modality: str
    level: str = ""  # of a category, or one of APOE_COUNTS; none for a number

    @property
    def name(self) -> str:
        return f"{self.column}{self.level and ' = '}{self.level} [{self.modality}]"

    @property
    def numeric(self) -> bool:
        return not self.level and self.modality != "variant"


def saved_inputs(features: Sequence[str], sheets: Sequence[Sheet]) -> list[Input]:
    """A study's inputs, by their names. Another table may lack a modality, but not part of one."""
    parts = [tagged.groups() for name in features if (tagged := TAGGED.fullmatch(name))]
    inputs = [Input(text.split(" = ")[0], tag, text.partition(" = ")[2]) for text, tag in parts]
    for tag in dict.fromkeys(each.modality for each in inputs if each.modality != "variant"):
        columns = list(dict.fromkeys(each.column for each in inputs if each.modality == tag))
        absent = [name for name in columns if not any(sheet.find(name) for sheet in sheets)]
        # Sex and age are in many a table that has nothing else of the clinic.
        roles = {name for name in columns for s in sheets if s.find(name) in s.roles.values()}
        if absent and set(columns) - set(absent) - roles:
            remedy = "Correct the header, or add an empty column if it was not measured."
            sheets[0].say(f"The model's {tag} inputs include {some(absent)}.", remedy, "error")
    return inputs


def chosen_inputs(
    modalities: Mapping[str, str], sheets: Sequence[Sheet], barred: set[str]
) -> list[Input]:
    """The inputs that the config's names and globs select, and a `genotype` column of APOE."""
    owners: dict[str, str] = {}
    inputs = []
    for tag, names in modalities.items():
        for name in [*listed(names), *(_apoe_roles(sheets) if tag == "genetic" else [])]:
            for column in _columns(name.removesuffix(AS_CATEGORY), tag, sheets, barred):
                if owners.setdefault(column, tag) != tag:
                    message = f"The column is named as both {owners[column]} and {tag}."
                    sheets[0].say(message, "Take it out of one.", "error", column)
                levels = _levels(column, sheets, name.endswith(AS_CATEGORY))
                inputs += [Input(column, tag, level) for level in levels]
    return list(dict.fromkeys(inputs))


def read_inputs(
    inputs: Sequence[Input], sheets: Sequence[Sheet], rows: pd.DataFrame
) -> pd.DataFrame:
    """Numbers, indicators and allele counts, row for row. NaN where a cell is blank."""
    numeric = [each for each in inputs if each.numeric]
    measures = read_measures([each.column for each in numeric], sheets, rows)
    values = dict(zip(numeric, measures.to_numpy().T, strict=True))
    for column in dict.fromkeys(each.column for each in inputs if each.level):
        own = [each for each in inputs if each.column == column and each.level]
        levels = [each.level for each in own]
        table = np.full((len(rows), len(own)), np.nan)
        for sheet, spelt, linked, at in sources(column, sheets, rows):
            found = _coded(sheet, spelt, at, levels)
            table[linked] = np.where(np.isnan(table[linked]), found, table[linked])
        values |= dict(zip(own, table.T, strict=True))
    return pd.DataFrame({each.name: values[each] for each in inputs}, rows.index)


def _apoe_roles(sheets: Sequence[Sheet]) -> list[str]:
    named = [(sheet, sheet.roles["genotype"]) for sheet in sheets if "genotype" in sheet.roles]
    return [name for s, name in named if not s.text(name).str.contains(GENOTYPE_SUFFIX).any()]


def _columns(name: str, tag: str, sheets: Sequence[Sheet], barred: set[str]) -> list[str]:
    """As `data.features` chooses, except that a glob takes text columns too."""
    problems = sheets[0].problems
    before = len(problems)
    taken = barred | {column for sheet in sheets for column in sheet.roles.values()}
    texts = [
        column
        for sheet in sheets
        for column in sheet.cells
        if fnmatch.fnmatchcase(column.lower(), name.lower())
        and column not in taken
        and is_text(sheet, column)
    ]
    found = choose_features(name, sheets, barred, f"data.modalities.{tag}")
    if texts:  # what was said about leaving them out is not so
        del problems[before:]
    return list(dict.fromkeys([*found, *texts]))


def _levels(column: str, sheets: Sequence[Sheet], forced: bool) -> list[str]:
    """The values that each get an input. A numeric column has one, which is blank."""
    spelt = [(sheet, name) for sheet in sheets if (name := sheet.find(column))]
    if any(name in sheet.derived or name == sheet.roles.get("sex") for sheet, name in spelt):
        return [""]
    values = pd.concat([_plain(sheet.text(name)) for sheet, name in spelt])
    values = values[values != ""]
    about_apoe = "apoe" in column.lower() or "genotype" in column.lower()
    if about_apoe and values.str.fullmatch(APOE).mean() > 0.5:
        return list(APOE_COUNTS)
    if not forced and not any(is_text(sheet, name) for sheet, name in spelt):
        return [""]
    if values.nunique() > MOST_LEVELS:
        message = f"It has {values.nunique():,} values, and a category may have {MOST_LEVELS}."
        sheets[0].say(message, "Merge them, or leave the column out.", "error", column)
        return []
    return sorted(values.unique())


def _coded(sheet: Sheet, column: str, at: np.ndarray, levels: list[str]) -> np.ndarray:
    text = _plain(sheet.text(column)).iloc[at]
    if tuple(levels) == APOE_COUNTS:
        read, alleles = text.str.fullmatch(APOE).to_numpy(bool), text.str.extract(APOE)
        values = np.stack([(alleles == allele).sum(axis=1) for allele in "24"], axis=1)
        remedy = "Write it as E3E4: a spreadsheet turns 3/4 into a date."
        sheet.flag(at[~read & (text != "")], column, "{} is not an APOE genotype.", remedy)
    else:
        values = text.to_numpy(object)[:, None] == np.array(levels, object)
        read = values.any(axis=1)
        remedy = f"Write one of {some(levels, 8)}, or leave it empty."
        sheet.flag(at[~read & (text != "")], column, "The study never saw {}.", remedy)
    return np.where(read[:, None], values, np.nan)


def _plain(text: pd.Series) -> pd.Series:
    """Without case, spaces, or the `.0` that a spreadsheet gives a code."""
    return loose_ids(text).str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)
