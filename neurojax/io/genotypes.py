"""Genotypes on disk (PLINK bed and raw, VCF) as allele counts, and their alignment by allele."""

import gzip
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from neurojax.errors import InputError
from neurojax.io.extras import require
from neurojax.io.tables import MAX_LINE_BYTES, MAX_ROWS

MOST_VARIANTS = 20_000
MOST_CALLS = 2**27
UNKNOWN = "?"
GENOTYPE_SUFFIX = re.compile(
    r"\.(?:bed|bim|fam|raw|vcf|bcf|pgen|bgen|ped)(?:\.b?gz)?$|\.(?:RAW|VCF)$"
)
COMPLEMENT = str.maketrans("ACGT", "TGCA")
RAW_COLUMN = re.compile(r"(.+)_([^_(]+)(?:\(/(.+)\))?")  # rs7412_C, or rs7412_C(/T)
RAW_PEOPLE = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]


class Variant(NamedTuple):
    name: str  # its id or, without one, chromosome:position
    counted: str
    other: str = UNKNOWN  # a raw file does not say


class Genotypes(NamedTuple):
    samples: list[str]
    variants: list[Variant]
    dosages: Float[np.ndarray, "samples variants"]  # copies of the counted allele; NaN if uncalled


def read_genotypes(path: str | Path) -> Genotypes:
    """Where a file names both alleles, the first in the alphabet is counted, in any format."""
    path, name = Path(path), str(path).lower()
    readers = {r"bed|bim|fam": _read_bed, r"raw(\.gz)?": _read_raw, r"vcf(\.b?gz)?|bcf": _read_vcf}
    reader = next((r for end, r in readers.items() if re.search(rf"\.({end})$", name)), None)
    if reader is None:
        raise InputError(f"{path}: Genotypes are read from .bed, .raw, .vcf, .vcf.gz and .bcf.")
    if not path.is_file():
        raise InputError(f"{path}: There is no such file. Check the path.")
    try:
        samples, variants, dosages = reader(path)
    except InputError:
        raise
    except Exception as error:  # cyvcf2 raises nothing narrower
        raise InputError(
            f"{path}: The genotypes cannot be read ({str(error).strip()}). Export them again."
        ) from error
    if not dosages.size or ((dosages < 0) | (dosages > 2)).any():
        raise InputError(f"{path}: It must hold at least one call, and counts from 0 to 2 alone.")
    swap = np.array([UNKNOWN not in v[1:] and v.other < v.counted for v in variants])
    dosages[:, swap] = 2 - dosages[:, swap]
    variants = [_swapped(v) if turn else v for v, turn in zip(variants, swap, strict=True)]
    return Genotypes(samples, variants, dosages)


def aligned(found: Genotypes, wanted: Sequence[Variant]) -> Float[np.ndarray, "samples wanted"]:
    """Copies of each wanted allele. NaN where the variant is absent or its alleles do not fit."""
    places = defaultdict(list)
    for place, variant in enumerate(found.variants):
        places[variant.name].append(place)
    dosages = np.full((len(found.samples), len(wanted)), np.nan, np.float32)
    for column, variant in enumerate(wanted):
        for place in places.get(variant.name, ()):
            if sign := orientation(found.variants[place], variant):
                dosages[:, column] = 1 + sign * (found.dosages[:, place] - 1)
                break
    return dosages


def orientation(found: Variant, wanted: Variant) -> int:
    """1 if both count one allele, -1 if opposite ones, and 0 if that cannot be told.

    The other strand is tried only when all four alleles are known, and after the same strand:
    so an A/T or C/G variant is taken to be on the same strand.
    """
    turned = Variant(found.name, *(a.translate(COMPLEMENT)[::-1] for a in found[1:]))
    whole = UNKNOWN not in (*found[1:], *wanted[1:])
    for strand in [found, turned] if whole else [found]:
        for sign, own in ((1, strand), (-1, _swapped(strand))):
            pairs = [pair for pair in zip(own[1:], wanted[1:], strict=True) if UNKNOWN not in pair]
            if pairs and all(ours == theirs for ours, theirs in pairs):
                return sign
    # Two raw files: another allele is the other allele, unless it may be this one's complement.
    raw = found.other == wanted.other == UNKNOWN and UNKNOWN not in (found.counted, wanted.counted)
    return -1 if raw and turned.counted != wanted.counted else 0


def _swapped(variant: Variant) -> Variant:
    return Variant(variant.name, variant.other, variant.counted)


def _variant(name: str | None, counted: str, other: str | None, place: str = "") -> Variant:
    alleles = (UNKNOWN if a in (None, "0", ".") else str(a).upper() for a in (counted, other))
    return Variant(place.removeprefix("chr") if name in (None, ".") else str(name), *alleles)


def check_size(path: str | Path, samples: int, variants: int) -> None:
    if variants > MOST_VARIANTS or samples > MAX_ROWS or samples * variants > MOST_CALLS:
        raise InputError(
            f"{path}: The limits are {MOST_VARIANTS:,} variants, {MAX_ROWS:,} people and "
            f"{MOST_CALLS:,} calls. Choose variants without looking at this cohort's labels, as "
            "with plink --extract."
        )


def _read_bed(path: Path) -> Genotypes:
    with require("bed_reader", "genetics").open_bed(path.with_suffix(".bed")) as bed:
        check_size(path, bed.iid_count, bed.sid_count)
        places = map("{}:{}".format, bed.chromosome, bed.bp_position, strict=True)
        variants = list(map(_variant, bed.sid, bed.allele_1, bed.allele_2, places, strict=True))
        return Genotypes(bed.iid.tolist(), variants, bed.read(dtype="float32"))


def _read_raw(path: Path) -> Genotypes:
    opener: Any = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as file:
        lines = filter(None, map(str.split, iter(lambda: file.readline(MAX_LINE_BYTES), "")))
        header = next(lines, [])
        names = [name for name in header if name not in RAW_PEOPLE and not name.endswith("_HET")]
        check_size(path, 1, len(names))
        parts = [part for name in names if (part := RAW_COLUMN.fullmatch(name))]
        if "IID" not in header or len(parts) < len(names):
            raise ValueError("its header is not that of plink --recode A")
        for people, cells in enumerate(lines, 1):  # pandas would fill a short row with blanks
            check_size(path, people, len(names))
            if len(cells) != len(header):
                raise ValueError(f"person {people} has {len(cells)} of {len(header)} columns")
    table = pd.read_csv(
        path,
        sep=r"\s+",
        dtype=dict.fromkeys(names, "float32") | {"IID": str},
        keep_default_na=False,
        na_values=dict.fromkeys(names, ["NA"]),
    )
    variants = [_variant(*part.groups()) for part in parts]
    return Genotypes(table["IID"].tolist(), variants, np.array(table[names], np.float32))


def _read_vcf(path: Path) -> Genotypes:
    """One variant for each ALT allele."""
    file = require("cyvcf2", "genetics").VCF(str(path.absolute()))
    variants, columns = [], []
    try:
        for record in file:
            for number, allele in enumerate(record.ALT or ["."], 1):
                place = f"{record.CHROM}:{record.POS}"
                variants.append(_variant(record.ID, allele, record.REF, place))
                columns.append(_alt_dosage(record, number))
            check_size(path, len(file.samples), len(variants))
        return Genotypes(list(file.samples), variants, np.array(columns, np.float32).T)
    finally:
        file.close()


def _alt_dosage(record: Any, number: int) -> Float[np.ndarray, " samples"]:
    """The imputed dosage if there is one, or else the call's. A haploid call counts twice."""
    imputed = record.format("DS")[:, number - 1] if "DS" in record.FORMAT else np.nan
    if "GT" not in record.FORMAT:
        return np.asarray(imputed)
    calls = record.genotype.array()[:, :-1]  # -1 is uncalled, and -2 pads a haploid call
    called = 2 * (calls == number).sum(axis=1) / np.maximum((calls >= 0).sum(axis=1), 1)
    called[(calls == -1).any(axis=1) | (calls < 0).all(axis=1)] = np.nan
    return np.where(np.isnan(imputed), called, imputed)
