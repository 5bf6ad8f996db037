"""What reading a cohort adds for fusion: tagged columns, and genotypes matched to its people."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.modalities import TAGGED
from neurojax.cohort.modality_columns import Input, chosen_inputs, read_inputs, saved_inputs
from neurojax.cohort.names import person_keys
from neurojax.cohort.sheet import Sheet, some
from neurojax.errors import InputError, Problem
from neurojax.io.extras import MissingExtra
from neurojax.io.genotypes import (
    GENOTYPE_SUFFIX,
    Genotypes,
    Variant,
    aligned,
    check_size,
    read_genotypes,
)


def choose_inputs(
    features: str | Sequence[str],
    modalities: Mapping[str, str] | None,
    sheets: Sequence[Sheet],
    barred: set[str],
) -> tuple[str | Sequence[str], list[Input]]:
    """The plain features that are left to read, and the modalities' inputs."""
    if modalities is None:
        return features, []
    if not isinstance(features, str):
        plain = [name for name in features if not TAGGED.fullmatch(name)]
        return plain, saved_inputs(features, sheets)
    named = any(modalities.values()) or not modalities  # then a preset adds no inputs of its own
    return features or (() if named else ""), chosen_inputs(modalities, sheets, barred)


def with_modalities(
    cohort: Cohort, inputs: Sequence[Input], sheets: Sequence[Sheet], new_study: bool
) -> Cohort:
    """Add the inputs to the measures. A `new_study` takes every variant that its files have."""
    rows, problems = cohort.rows, sheets[0].problems
    columns = read_inputs([each for each in inputs if each.modality != "variant"], sheets, rows)
    variants = [_variant(each.column) for each in inputs if each.modality == "variant"]
    dosages = _dosages(rows, None if new_study else variants, problems)
    return replace(cohort, measures=pd.concat([cohort.measures, columns, dosages], axis=1))


def _fault(message: str, remedy: str, path: str, stops: bool) -> Problem:
    return Problem("error" if stops else "note", message, remedy, path, column="genotype")


def _name(variant: Variant) -> str:
    return Input("{} {}/{}".format(*variant), "variant").name


def _variant(text: str) -> Variant:
    name, _, alleles = text.rpartition(" ")
    return Variant(name, *alleles.split("/", 1))


def _dosages(
    rows: pd.DataFrame, wanted: list[Variant] | None, problems: list[Problem]
) -> pd.DataFrame:
    paths = rows["genotype"].unique() if "genotype" in rows and wanted != [] else []
    files, faults = {}, []
    new_study = wanted is None  # to score people, a faulty file costs only their genotypes
    for path in filter(None, paths if any(map(GENOTYPE_SUFFIX.search, paths)) else []):
        try:
            files[path] = read_genotypes(path)
        except MissingExtra:
            raise
        except InputError as error:
            faults.append(str(error))
    problems += [_fault(fault, "", "", stops=new_study and not files) for fault in faults]
    wanted = _every_variant(list(files.values())) if wanted is None else wanted
    check_size("The genotype files together", len(rows), len(wanted))
    dosages = np.full((len(rows), len(wanted)), np.nan, np.float32)
    for path, found in files.items():
        own = np.flatnonzero(rows["genotype"] == path)
        sample = _samples(found, rows["subject"].iloc[own], path, problems, new_study)
        counts = aligned(found, wanted)
        dosages[own[sample >= 0]] = counts[sample[sample >= 0]]
        if lost := [v.name for v, n in zip(wanted, np.isnan(counts).all(0), strict=True) if n]:
            message = (
                f"{len(lost):,} of the study's {len(wanted):,} variants ({some(lost)}) are absent, "
                "uncalled or have other alleles here, and are taken as blank."
            )
            most = len(lost) > len(wanted) / 2
            remedy = "Give all files the same variant ids and sites, homozygous ones included."
            shared = len(found.samples) > 1
            problems.append(
                _fault(message, remedy, path, stops=most and (shared or len(files) == 1))
            )
            if most:
                dosages[own] = np.nan
    return pd.DataFrame(dosages, rows.index, list(map(_name, wanted)))


def _every_variant(files: list[Genotypes]) -> list[Variant]:
    """Each id's variants, as the file that knows the most of its alleles spells them."""
    best: dict[str, tuple[int, list[Variant]]] = {}
    for found in files:
        own: dict[str, list[Variant]] = {}
        for variant in dict.fromkeys(found.variants):
            own.setdefault(variant.name, []).append(variant)
        for name, variants in own.items():
            alleles = sum(allele != "?" for variant in variants for allele in variant[1:])
            if alleles > best.get(name, (0,))[0]:
                best[name] = alleles, variants
    return [variant for _, variants in best.values() for variant in variants]


def _samples(
    found: Genotypes, subjects: pd.Series, path: str, problems: list[Problem], new_study: bool
) -> np.ndarray:
    """Each row's place in the file, or -1. One person's own file need not use their id."""
    if len(found.samples) == 1 == subjects.nunique():
        return np.zeros(len(subjects), int)
    ids, places = pd.Series(found.samples, dtype=str), np.full(len(subjects), -1)
    for theirs, ours in ((ids, subjects), (person_keys(ids), person_keys(subjects))):
        single = theirs.drop_duplicates(keep=False)
        matched = pd.Series(single.index, single).reindex(ours, fill_value=-1).to_numpy()
        places = np.where(places < 0, matched, places)
    if absent := subjects[places < 0].unique().tolist():
        message = f"It has no sample, or several, for {some(absent)}."
        remedy = f"Its ids are like {some(found.samples[:2])}, and must equal the table's."
        problems.append(_fault(message, remedy, path, stops=new_study and places.max() < 0))
    return places
