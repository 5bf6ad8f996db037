"""Finding a cohort's scans in the folders that providers and pipelines make."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cohort.joins import (
    NEAREST_DAYS,
    blank_text,
    combine,
    has_visits,
    known,
    link_keys,
    match_visits,
    pair_rows,
)
from neurojax.cohort.names import ADNI_ID, natural, nominal_years, person_keys, visit_keys
from neurojax.cohort.sheet import LISTED, some
from neurojax.errors import InputError, Problem
from neurojax.io.cells import to_days
from neurojax.io.files import walk
from neurojax.io.scans import SCAN_SUFFIX, scan_name

BIDS = r"/sub-(?P<subject>[A-Za-z0-9]+)(?:_sess?-(?P<visit>[A-Za-z0-9]+))?"
NIFTI = r"\.nii(?:\.gz)?$"
ENTITIES = r"(?:_(?!space-|desc-)[a-z]+-[A-Za-z0-9]+)*"
OASIS = r"/(?P<subject>OAS[12]_\d{4})_(?P<visit>MR\d+)"
BIOBANK = r"/(?P<subject>\d{7})_20252_(?P<visit>\d)_0/"
LAYOUTS = [  # where a visit has several scans, the earliest pattern wins
    re.compile(pattern)
    for pattern in (
        rf"{BIDS}[^/]*_space-MNI152NLin2009cSym_desc-Crop_res-1x1x1_T1w{NIFTI}",
        rf"{BIDS}[^/]*_space-MNI152NLin2009cSym_res-1x1x1_T1w{NIFTI}",
        rf"{BIDS}{ENTITIES}_(?:T1w|(?P<pet>pet)){NIFTI}",
        r"/(?P<subject>[^/]+)/(?P<series>[^/]+)/(?P<date>\d{4}-\d\d-\d\d)_[\d_.]+/[IS]\d+(?:/[^/]+)?$",
        rf"{OASIS}_mpr_n\d_anon_111_t88_masked_gfc\.(?:hdr|nii|nii\.gz)$",
        rf"{OASIS}(?:/RAW/|_)mpr-\d(?:_anon|\.nifti)\.(?:hdr|nii|nii\.gz)$",
        rf"{BIOBANK}(?:T1/)?T1{NIFTI}",
    )
]
EMISSION = re.compile(
    r"(?i)_(PT|NM)_|PET|SPECT|DaT_?SCAN|(?<![a-z])DaT(?![a-z])|FDG|AV-?\d+|PIB|FBB"
)
NOT_T1 = re.compile(r"(?i)T2|FLAIR|DTI|DWI|fMRI|ASL|locali[sz]er|calibration|field_?map|mask|scout")
NOT_RAW = ("derivatives", "sourcedata", "code")
FIELDS = ("subject", "visit", "date", "image_id", "kind", "path", "family")


def is_bids(folder: str | Path) -> bool:
    """Whether a folder is a BIDS root, or Clinica's outputs."""
    return any(p.is_dir() for at in ("sub-*", "subjects/sub-*") for p in Path(folder).glob(at))


def bids_scans(root: str | Path) -> list[Path]:
    """Every T1 scan of a BIDS root, each run included."""
    scans = _laid_out(list(_walk(Path(root))))
    return sorted(map(Path, scans["path"][scans["kind"] == "image"]))


def find_scans(folder: Path, rows: pd.DataFrame | None = None) -> pd.DataFrame:
    """A folder's scans, best first. Outside a known layout, paths name the people in `rows`."""
    if not folder.is_dir():
        raise InputError(f"{folder}: There is no such folder. Check --config.data.images.")
    paths = list(_walk(folder))
    scans = _laid_out(paths)
    if scans.empty and rows is not None:
        scans = _named_after(rows, paths, folder)
    if scans.empty:
        raise InputError(
            f"{folder}: None of the {len(paths):,} scans here is in a known layout or named after "
            "a person in the table. Add a column `image` with each scan's path."
        )
    return scans.assign(date=to_days(scans["date"]).values, time=nominal_years(scans["visit"]))


def attach_scans(rows: pd.DataFrame, scans: pd.DataFrame, problems: list[Problem]) -> pd.DataFrame:
    """The rows with an `image` and a `pet` where the folder has one for their visit."""
    if "image_id" in rows and known(scans, "image_id").any():
        rows = _by_image_id(rows, scans)
    else:
        for kind in sorted(scans["kind"].unique()):
            rows = _by_visit(rows, scans[scans["kind"] == kind], kind)
    used = pd.concat([rows[kind] for kind in ("image", "pet") if kind in rows])
    spare = scans["path"][~scans["path"].isin(used)]
    if len(spare) == len(scans):
        raise InputError(
            f"None of the {len(scans):,} scans, such as {spare.iloc[0]}, matches a row by its id "
            "and its visit or date. Add a column `image` with each scan's path."
        )
    reason = f"Not used: its visit has another scan, or no visit is within {NEAREST_DAYS} days."
    problems += [Problem("note", reason, file=path) for path in spare[:LISTED]]
    if len(spare) > LISTED:
        problems.append(Problem("note", f"{len(spare) - LISTED:,} more scans are not used."))
    return rows


def _walk(folder: Path) -> Iterator[str]:
    """Every scan under a folder: one file of an Analyze pair, and a DICOM series as its folder."""
    for parent, folders, files in walk(folder.absolute()):
        folders[:] = [name for name in folders if name not in NOT_RAW]
        files = list(filter(SCAN_SUFFIX.search, files))
        if any(file.lower().endswith(".dcm") for file in files):
            yield parent
        yield from (f"{parent}/{f}" for f in files if not re.search(r"(?i)\.(dcm|img|img\.gz)$", f))


def _laid_out(paths: list[str]) -> pd.DataFrame:
    found = []
    for path in paths:
        matches = ((rank, layout.search(path)) for rank, layout in enumerate(LAYOUTS))
        rank, match = next(((rank, match) for rank, match in matches if match), (0, None))
        if match is None:
            continue
        scan = {**match.groupdict(""), "path": path}
        series = scan.get("series", "")
        emission = scan.get("pet") or (series and EMISSION.search(f"{series}/{Path(path).name}"))
        if series:
            ids = re.findall(r"[_/]I(\d+)", match[0] + _first_file(path))
            scan["image_id"] = ids[-1] if ids else ""
            scan["family"] = "ADNI" if re.match(ADNI_ID, scan["subject"]) else "PPMI"
        elif "/sub-" in match[0]:
            scan["subject"] = f"sub-{scan['subject']}"
            scan["visit"] = scan["visit"] and f"ses-{scan['visit']}"
        if emission or not NOT_T1.search(series):
            # In a download from the IDA, the longer description has had more corrections.
            order = (rank, -len(series), natural(path))
            found.append((order, scan | {"kind": "pet" if emission else "image"}))
    return _frame([scan for _, scan in sorted(found, key=lambda pair: pair[0])])


def _first_file(path: str) -> str:
    return f"/{min(p.name for p in Path(path).iterdir())}" if Path(path).is_dir() else ""


def _frame(scans: list[dict[str, str]]) -> pd.DataFrame:
    return pd.DataFrame([[scan.get(f, "") for f in FIELDS] for scan in scans], None, FIELDS, str)


def _named_after(rows: pd.DataFrame, paths: list[str], folder: Path) -> pd.DataFrame:
    """Scans whose name or folder starts with a person's id. The rest may hold a visit's code."""
    people = dict(zip(person_keys(rows["subject"]), rows["subject"], strict=True))
    people |= {subject: subject for subject in rows["subject"]}
    visits = set(visit_keys(rows["visit"])) if "visit" in rows else set()
    starts, words = [], []
    for number, path in enumerate(paths):
        relative = Path(path).relative_to(folder.absolute())
        parts = [*relative.parts[:-1], scan_name(relative)]
        for depth, part in enumerate(parts):
            for end in reversed([m.start() for m in re.finditer(r"[-_. ]|$", part)]):
                starts.append((number, part[:end]))
                words.append(
                    "/".join([part[end:], *parts[depth + 1 :]]).replace(part[:end], "", end > 3)
                )
    heads = pd.DataFrame(starts, columns=["number", "start"]).astype({"start": str})
    subjects = heads["start"].map(people).fillna(person_keys(heads["start"]).map(people))
    heads = heads.assign(subject=subjects, rest=words).dropna().drop_duplicates("number")
    codes = visit_keys(heads["rest"].astype(str).str.split(r"[-_. /]").explode().astype(str))
    heads["visit"] = codes[codes.isin(visits - {""})].groupby(level=0).first()
    heads["path"] = [paths[number] for number in heads["number"]]
    heads = (
        heads[~heads["rest"].str.contains(f"{NOT_T1.pattern}|seg|label")] if len(heads) else heads
    )
    kinds = ["pet" if EMISSION.search(rest) else "image" for rest in heads["rest"]]
    scans = _frame(heads.assign(kind=kinds).fillna("").to_dict("records"))
    twice = scans[scans.duplicated(["subject", "visit", "kind"], keep=False)].sort_values("subject")
    if len(twice):
        raise InputError(
            f"{folder}: Several scans could be for one row: {some(twice['path'].tolist(), 2)}. "
            "Add a column `image` with each scan's path."
        )
    return scans


def _by_visit(rows: pd.DataFrame, scans: pd.DataFrame, kind: str) -> pd.DataFrame:
    scans = scans.drop_duplicates(["subject", "visit", "date"])
    scans = scans[["subject", "family", "visit", "date", "time", "path"]].rename(
        columns={"path": kind}
    )
    scans = scans.dropna(axis=1, how="all")
    ours, theirs = pair_rows(rows, scans)
    if has_visits(rows) and not has_visits(scans):  # it cannot stand for each of several visits
        theirs = np.where(link_keys(rows, scans)[0]["person"].duplicated(keep=False), -1, theirs)
    return combine(rows, scans, ours, theirs)


def _by_image_id(rows: pd.DataFrame, scans: pd.DataFrame) -> pd.DataFrame:
    """For a table with a row a scan. A PET scan moves to the row of the MRI nearest in time."""
    rows = rows.copy()
    for kind, found in scans[known(scans, "image_id")].drop_duplicates("image_id").groupby("kind"):
        rows[kind] = rows["image_id"].map(found.set_index("image_id")["path"])
    rows = blank_text(rows.astype({kind: object for kind in ("image", "pet") if kind in rows}))
    if "image" in rows and "pet" in rows:
        mri, pet = rows[known(rows, "image")], rows[known(rows, "pet")]
        at = match_visits(mri, pet)
        rows.loc[mri.index[at >= 0], "pet"] = pet["pet"].to_numpy()[at[at >= 0]]
        rows.loc[pet.index[at[at >= 0]], "dropped"] = "A PET scan, put with its visit's MRI"
    return rows
