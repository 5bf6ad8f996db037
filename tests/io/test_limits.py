"""Input past each limit in docs/limits.md is refused by a process that has no room to hold it."""

import gzip
import os
import re
import resource
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import nibabel as nib
import numpy as np
import openpyxl
import pytest
import soundfile

from neurojax.errors import InputError
from neurojax.io.audio import read_audio
from neurojax.io.genotypes import read_genotypes
from neurojax.io.scans import read_scan
from neurojax.io.tables import read_table
from neurojax.io.transcripts import read_transcript

HEADROOM = 2**28
READERS = {
    "csv|xlsx": read_table,
    "nii.gz|nrrd|png": read_scan,
    "flac": read_audio,
    "raw.gz|vcf.gz|bed": read_genotypes,
    "txt": read_transcript,
}
REFUSALS = {
    "big.csv": "bytes, over the limit",
    "line.csv": "A line is over",
    "long.csv": "2,000,001 rows",
    "wide.csv": "50,001 columns",
    "ragged.csv": "cells, over the limit",
    "packed.xlsx": "once unpacked",
    "stray.xlsx": "17,179,869,184 cells",
    "huge.nii.gz": "claims 30000 x 30000 x 30000",
    "huge.nrrd": "claims 900 x 900 x 900",
    "huge.png": "Downsample",
    "long.flac": "lasts 3601 s",
    "wide.raw.gz": "20,000 variants",
    "wide.vcf.gz": "20,000 variants",
    "calls.bed": "134,217,728 calls",
    "long.txt": "is over",
}


def write_tables(folder):
    for name, size in {"big.csv": 2**31 + 1, "line.csv": 2**30, "long.txt": 2**30}.items():
        (folder / name).touch()
        os.truncate(folder / name, size)
    (folder / "long.csv").write_text("a,b\n" * 2_000_002)
    (folder / "wide.csv").write_text(("a," * 50_000 + "a\n") * 2)
    (folder / "ragged.csv").write_text(("a," * 999 + "a\n") * 60 + "a\n" * 200_000)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(folder / "stray.xlsx")
    with (
        zipfile.ZipFile(folder / "packed.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/sharedStrings.xml", "w") as part,
    ):
        part.writelines([bytes(2**20)] * 513)


def write_scans(folder):
    header = nib.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    (folder / "huge.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(2**20)))
    text = "NRRD0004\ntype: float\ndimension: 3\nsizes: 900 900 900\nendian: little\nencoding: gzip"
    (folder / "huge.nrrd").write_bytes(f"{text}\n\n".encode() + gzip.compress(bytes(2**20)))
    chunks = b"IHDR" + struct.pack(">IIB4x", 50_000, 50_000, 8), b"IDAT"
    parts = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    (folder / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


def write_genotypes(folder):
    names = " ".join(f"rs{n}_A" for n in range(600_000))
    (folder / "wide.raw.gz").write_bytes(gzip.compress(f"FID IID {names}\n".encode(), 1))
    head = (
        "##fileformat=VCFv4.2\n##contig=<ID=1>\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a\n"
    )
    head, row = (text.replace(" ", "\t").encode() for text in (head, "1 1 . A C . . . GT 0/1\n"))
    (folder / "wide.vcf.gz").write_bytes(gzip.compress(head + row * 10**6, 1))
    (folder / "calls.fam").write_text("a a 0 0 0 -9\n" * 20_000)
    (folder / "calls.bim").write_text("1\trs\t0\t1\tA\tC\n" * 20_000)
    (folder / "calls.bed").write_bytes(b"\x6c\x1b\x01")
    os.truncate(folder / "calls.bed", 3 + 20_000 * 5_000)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_input_past_each_limit_is_refused_under_a_memory_cap(tmp_path):
    for write in (write_tables, write_scans, write_genotypes):
        write(tmp_path)
    soundfile.write(tmp_path / "long.flac", np.zeros(3601 * 4000, np.int16), 4000)
    child = subprocess.run([sys.executable, __file__], cwd=tmp_path, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr
    for line, (name, words) in zip(child.stdout.splitlines(), REFUSALS.items(), strict=True):
        assert line.startswith(name) and words in line


if __name__ == "__main__":
    for library in ("SimpleITK", "bed_reader", "cyvcf2", "python_calamine"):
        __import__(library)
    used = 1024 * int(re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    resource.setrlimit(resource.RLIMIT_DATA, (used + HEADROOM,) * 2)
    for name in REFUSALS:
        read = next(read for ends, read in READERS.items() if re.search(f"({ends})$", name))
        try:
            read(name)
        except InputError as error:
            print(error)
