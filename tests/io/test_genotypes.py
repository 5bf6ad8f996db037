import gzip
import shutil

import numpy as np
import pytest

from neurojax.errors import InputError
from neurojax.io import genotypes
from neurojax.io.genotypes import Variant, aligned, orientation, read_genotypes

HEADER = (
    '##fileformat=VCFv4.2\n##contig=<ID=chr1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT 007 NA c\n"
)


def vcf(path, *records):
    head, _, last = HEADER.rpartition("#")
    text = head + "\n".join(["#" + last.strip(), *records, ""]).replace(" ", "\t")
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.mark.parametrize("form", ["vcf", "bed", "raw"])
def test_the_three_forms_give_the_same_dosages(real_data, form):
    found = read_genotypes(real_data / "plink_toy" / f"toy.{form}")
    assert found.samples == ["S1", "S2", "S3", "S4", "S5"]
    np.testing.assert_array_equal(found.dosages.T, [[0, 1, 2, np.nan, 0], [0, 0, 2, 1, 0]])
    flipped = aligned(found, [Variant("rs7412", "T", "C"), Variant("rs1", "A", "G")])
    np.testing.assert_array_equal(flipped.T, [[2, 2, 0, 1, 2], [np.nan] * 5])


@pytest.mark.parametrize(
    ("found", "wanted", "sign"),
    [
        ("CT", "CT", 1), ("TC", "CT", -1), ("GA", "CT", 1), ("AG", "CT", -1), ("CA", "CT", 0),
        ("TA", "AT", -1), ("T?", "CT", -1), ("G?", "CT", 0), ("?C", "CT", -1), ("CT", "T?", -1),
        ("T?", "C?", -1), ("G?", "C?", 0), ("??", "C?", 0),
    ],
)  # fmt: skip
def test_alleles_decide_the_direction(found, wanted, sign):
    assert orientation(Variant("v", *found), Variant("v", *wanted)) == sign


def test_a_vcf_may_be_zipped_multiallelic_haploid_or_imputed(tmp_path):
    found = read_genotypes(
        vcf(
            tmp_path / "a.vcf.gz",
            "chr1 5 . T A,C . . . GT 1/2 2|2 0/.",
            "chr1 6 h T C . . . GT 1 0 0/1",
            "chr1 7 d T C . . . GT:DS 0/1:0.75 1/1 ./.:2",
        )
    )
    assert found.samples == ["007", "NA", "c"]
    assert found.variants[:2] == [("1:5", "A", "T"), ("1:5", "C", "T")]
    expected = [[1, 0, np.nan], [1, 2, np.nan], [2, 0, 1], [0.75, 2, 2]]
    np.testing.assert_array_equal(found.dosages.T, expected)


def test_faulty_and_oversized_files_are_refused(real_data, tmp_path, monkeypatch):
    for file in (real_data / "plink_toy").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    (tmp_path / "toy.bed").write_bytes((tmp_path / "toy.bed").read_bytes()[:-1])
    (tmp_path / "bad.vcf").write_text("not a VCF")
    (tmp_path / "bad.raw").write_text("IID rs1_A\na 3\n")
    (tmp_path / "cut.raw").write_text("IID rs1_A rs2_C\na 1 2\nb 1")
    for name in ("toy.bed", "bad.vcf", "bad.raw", "cut.raw", "toy.pgen", "absent.bed"):
        with pytest.raises(InputError, match=name):
            read_genotypes(tmp_path / name)
    monkeypatch.setattr(genotypes, "MOST_VARIANTS", 1)
    for form in ("vcf", "bed", "raw"):
        with pytest.raises(InputError, match="plink --extract"):
            read_genotypes(real_data / "plink_toy" / f"toy.{form}")
