"""The providers' layouts: how each is recognised, which column plays which role, and its codes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from neurojax.cohort.names import (
    ADNI_ID,
    column_key,
    nearest_name,
    normal_form,
    one_spelling,
    split_session,
)
from neurojax.cohort.sheet import Sheet
from neurojax.errors import InputError
from neurojax.io.cells import NO_VALUE, to_numbers

FREESURFER_ID = r"(?i)Measure:\w+|[lr]h\.\w+(\.\w+)+"
BIOBANK_FIELD = re.compile(r"(?:f\.|p|participant\.p)?(\d+)(?:(?:[-.]|_i)(\d))?(?:(?:\.|_a)(\d+))?")
DXCHANGE = {1: "CN", 7: "CN", 9: "CN", 2: "MCI", 4: "MCI", 8: "MCI", 3: "AD", 5: "AD", 6: "AD"}
ADNI_STATES = {"nl": "CN", "cn": "CN", "mci": "MCI", "dementia": "AD", "-4": "", "-4.0": ""}
PPMI_COHORTS = {
    "1": "PD", "parkinson's disease": "PD", "2": "HC", "healthy control": "HC", "3": "SWEDD",
    "4": "Prodromal", "9": "Early Imaging",
}  # fmt: skip


@dataclass(frozen=True)
class Preset:
    """One layout. `columns` lists each role's candidates, written as `data.columns` is."""

    title: str = ""
    signatures: tuple[tuple[str, ...], ...] = ()  # a header matches if it has all of any one
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    family: str = ""  # an id means one person only among the tables of a family
    features: tuple[str, ...] = ()  # the inputs when none are named and there are no scans
    barred: str = "$^"  # a pattern for the columns that restate the diagnosis
    missing_codes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    reshape: Callable[[pd.DataFrame], pd.DataFrame] = lambda cells: cells
    adapt: Callable[[Sheet, pd.DataFrame], pd.DataFrame] = lambda sheet, rows: rows


def choose_preset(name: str, header: Sequence[str]) -> Preset:
    """The preset of this name or, with no name, the one that the header shows."""
    if name:
        if name.lower() not in PRESETS:
            near = nearest_name([name], PRESETS)
            raise InputError(
                f"There is no preset {name!r}{near and f' (did you mean {near!r}?)'}. "
                f"--config.data.preset takes {', '.join(PRESETS)}."
            )
        return PRESETS[name.lower()]
    if re.fullmatch(FREESURFER_ID, header[0]):
        return PRESETS["freesurfer"]
    keys = set(map(column_key, header))
    for preset in PRESETS.values():
        if any(keys >= set(map(column_key, names)) for names in preset.signatures):
            return preset
    return PRESETS["none"]


def _comes_from(sheet: Sheet, role: str, *columns: str) -> bool:
    return any(sheet.roles.get(role) == sheet.find(column) for column in columns)


def _recode(text: pd.Series, codes: Mapping[str, str]) -> pd.Series:
    return normal_form(text, "NFKC").str.lower().map(codes).fillna(text).astype(text.dtype)


def _split_sessions(rows: pd.DataFrame) -> pd.DataFrame:
    ids = pd.DataFrame(map(split_session, rows["subject"]), columns=["subject", "visit"], dtype=str)
    return rows.assign(subject=ids["subject"], visit=rows.get("visit", ids["visit"]))


def _adni(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    rows["subject"] = rows["subject"].str.replace(ADNI_ID, r"\1", regex=True)
    if "entry_age" in rows and rows.groupby("subject")["entry_age"].nunique().max() > 1:
        rows["age"] = rows.get("age", rows.pop("entry_age"))  # someone has worked it out already
    if _comes_from(sheet, "label", "DX", "DXCHANGE"):
        now = _recode(rows["label"].str.replace("(?i)^.* to ", "", regex=True), ADNI_STATES)
        if change := sheet.find("DXCHANGE"):
            coded = pd.Series(sheet.numbers(change)).map(DXCHANGE).fillna("")
            now = coded if sheet.roles["label"] == change else now.mask(now == "", coded)
        rows["label"] = now.astype(str)
    heads = list(filter(None, map(sheet.find, ("ICV", "ICV_bl"))))
    if heads and (ventricles := sheet.find("Ventricles")) and not sheet.find("Ventricles_ICV"):

        def ratio() -> np.ndarray:
            first, last = sheet.numbers(heads[0]), sheet.numbers(heads[-1])
            head = np.where(first > 0, first, np.where(last > 0, last, np.nan))
            return sheet.numbers(ventricles) / head

        sheet.derived["Ventricles_ICV"] = ratio
    return rows


def _collection(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    rows["subject"] = rows["subject"].str.replace(ADNI_ID, r"\1", regex=True)
    if _comes_from(sheet, "label", "Group", "Research Group"):
        rows = rows.rename(columns={"label": "enrolled_as"})  # any diagnosis at the visit wins
    if "image_id" in rows:
        rows["image_id"] = rows["image_id"].str.lstrip("Ii")
    return rows


def _ppmi(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    if _comes_from(sheet, "label", "COHORT_DEFINITION", "COHORT"):
        rows["label"] = _recode(rows["label"].str.replace("’", "'"), PPMI_COHORTS)
    if "stage" in rows:
        rows["stage"] = rows["stage"].replace("101", "")
    if status := sheet.find("ENROLL_STATUS"):
        enrolled = sheet.text(status).str.lower().str.match("enrolled|withdr|complete")
        rows.loc[~enrolled, "dropped"] = "Never enrolled in PPMI"
    if sheet.find("BIRTHDT") and not sheet.find("AGE_AT_VISIT"):  # it holds at every visit
        return rows.drop(columns=["visit", "date"], errors="ignore")
    if "visit" not in rows:
        return rows
    visits = [rows["subject"], rows["visit"]]
    if state := sheet.find("PDSTATE"):
        treated = sheet.text(state).str.upper() == "ON"
        twice = treated & ~treated.groupby(visits).transform("all")
        rows.loc[twice, "dropped"] = "Examined on medication, and also off it"
    if (test := sheet.find("TESTNAME")) and (value := sheet.find("TESTVALUE")):
        tests, visit = one_spelling(sheet.text(test)), rows.groupby(visits).ngroup().to_numpy()

        def assay(at: np.ndarray) -> np.ndarray:
            values, unreadable, *_ = to_numbers(sheet.cells[value].iloc[at], sheet.decimal)
            sheet.flag(at[unreadable], value, "{} is taken as missing.", severity="note")
            return pd.Series(values).groupby(visit[at]).mean().reindex(visit).to_numpy()

        sheet.derived |= {
            name: partial(assay, at) for name, at in tests.groupby(tests).indices.items()
        }
        sheet.say("Each assay becomes a column; repeats at one visit are averaged.")
        return rows.drop_duplicates(["subject", "visit"])
    return rows


def _oasis(patient: str, sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    if _comes_from(sheet, "label", "CDR", "CDRTOT"):
        rating = sheet.numbers(sheet.roles["label"])
        rows["label"] = np.select([rating == 0, rating > 0], ["CN", patient], "")
        sheet.say(f"A CDR of 0 is labelled CN, and 0.5 or more {patient}.")
    if "visit" in rows:
        rows["visit"] = rows["visit"].str.replace("^.*_", "", regex=True)
    return _split_sessions(rows)


def _biobank_visits(cells: pd.DataFrame) -> pd.DataFrame:
    """One row an imaging visit, and one column a field: `25019`, or `22009.3` in an array."""
    fields: dict[str, dict[int, str]] = {}
    for name in cells:
        if found := BIOBANK_FIELD.fullmatch(name):
            short = found[1] + (f".{found[3]}" if int(found[3] or 0) else "")
            fields.setdefault(short, {})[int(found[2] or 0)] = name
    others = cells[[name for name in cells if not BIOBANK_FIELD.fullmatch(name)]]
    imaging = sorted({i for by_visit in fields.values() for i in by_visit} & {2, 3})
    visits: list[pd.DataFrame] = []
    for instance in imaging or [0]:
        repeated = {f: at for f, at in fields.items() if set(at) & set(imaging or [0])}
        now = pd.DataFrame({f: cells[at[instance]] for f, at in repeated.items() if instance in at})
        once = {f: cells[at[min(at)]] for f, at in fields.items() if f not in repeated}
        seen = ~now.reindex(cells.index).isin(NO_VALUE).all(axis=1)
        visit = pd.concat([others, now, pd.DataFrame(once)], axis=1)
        visit["instance"] = np.where(seen, str(instance), "")
        visits.append(visit[seen] if visits else visit)
    return pd.concat(visits).fillna("").astype(str)


def _biobank(sheet: Sheet, rows: pd.DataFrame) -> pd.DataFrame:
    rows.loc[sheet.cells["instance"].to_numpy() == "", "dropped"] = "No imaging visit"
    if _comes_from(sheet, "label", "42018", "42020"):
        onset = sheet.days(sheet.roles["label"], "dmy", "label")
        later = onset > rows.get("date", np.inf)
        rows["label"] = np.select([np.isnan(onset), later], ["CN", "Future dementia"], "Dementia")
        sheet.say(
            "No date of diagnosis is labelled CN, one after the visit 'Future dementia', and any "
            "other 'Dementia'.",
            column=sheet.roles["label"],
        )
    return rows


ADNI = Preset(
    "ADNI",
    (("RID", "VISCODE"), ("RID", "VISCODE2"), ("RID", "EXAMDATE"), ("RID", "PTID")),
    {
        "subject": ("RID", "PTID"), "visit": ("VISCODE2", "VISCODE"),
        "time": ("EXAMDATE", "Years_bl"),
        "label": ("DX", "DXCHANGE"), "age": ("none",), "entry_age": ("AGE",),
        "since_entry": ("Years_bl",), "sex": ("PTGENDER:1=M,2=F",), "site": ("SITE", "SITEID"),
    },
    family="ADNI",
    features=(
        "CDRSB", "ADAS11", "ADAS13", "MMSE", "RAVLT_immediate", "FAQ", "Ventricles_ICV",
        "Hippocampus", "WholeBrain", "Entorhinal", "MidTemp",
    ),
    barred="DX|DIAGNOSIS",
    missing_codes={"(?i)(?!.*(learning|forgetting|mPACC))": (-4, -1)},  # those can be negative
    adapt=_adni,
)  # fmt: skip
OASIS_COLUMNS = {"label": ("CDR", "CDRTOT"), "stage": ("CDR", "CDRTOT"), "sex": ("M/F",)}
PRESETS = {
    "adnimerge": ADNI,
    "tadpole": ADNI,
    "adni": ADNI,
    "ida": Preset(
        "an ADNI or PPMI image collection",
        (("Image Data ID", "Subject"), ("Image ID", "Subject ID", "Research Group")),
        {
            "subject": ("Subject ID",), "label": ("Group", "Research Group"),
            "time": ("Acq Date:mdy", "Study Date:mdy"), "image_id": ("Image Data ID", "Image ID"),
        },
        barred="(Research )?Group$",
        adapt=_collection,
    ),
    "ppmi": Preset(
        "PPMI",
        (("PATNO",),),
        {
            "subject": ("PATNO",), "visit": ("EVENT_ID", "CLINICAL_EVENT"), "time": ("INFODT",),
            "label": ("COHORT_DEFINITION", "COHORT"), "stage": ("NHY",), "age": ("AGE_AT_VISIT",),
            "entry_age": ("ENROLL_AGE",), "entry_date": ("ENROLL_DATE",), "sex": ("SEX:0=F,1=M",),
        },
        family="PPMI",
        barred="COHORT|APPRDX|CONCOHORT",
        missing_codes={"(?i)NHY|NP\\d(?!.*TOT)": (101,)},
        adapt=_ppmi,
    ),
    "oasis1": Preset(
        "OASIS-1",
        (("ID", "M/F", "eTIV"),),
        {**OASIS_COLUMNS, "subject": ("ID",)},
        adapt=partial(_oasis, "AD"),
    ),
    "oasis2": Preset(
        "OASIS-2",
        (("Subject ID", "MRI ID"),),
        {
            **OASIS_COLUMNS, "subject": ("Subject ID",), "visit": ("MRI ID",),
            "time": ("MR Delay:days",),
        },
        barred="Group$",
        adapt=partial(_oasis, "AD"),
    ),
    "oasis3": Preset(
        "OASIS-3",
        (("OASISID",),),
        {
            **OASIS_COLUMNS, "subject": ("OASISID",), "visit": ("OASIS_session_label",),
            "time": ("days_to_visit:days",), "age": ("age at visit",), "entry_age": ("AgeatEntry",),
            "sex": ("GENDER:1=M,2=F",),
        },
        barred=r"dx\d",
        adapt=partial(_oasis, "Impaired"),
    ),
    "ukbiobank": Preset(
        "UK Biobank",
        (("eid",), ("f.eid",), ("participant.eid",)),
        {
            "subject": ("eid", "f.eid", "participant.eid"), "visit": ("instance",),
            "time": ("53:dmy",), "label": ("42018", "42020"), "age": ("21003",),
            "sex": ("31:0=F,1=M",), "site": ("54",), "bmi": ("21001",),
        },
        family="UKB",
        barred="420(1[89]|2[0-5])$",
        missing_codes={"": (-1, -3)},
        reshape=_biobank_visits,
        adapt=_biobank,
    ),
    "bids": Preset(
        "BIDS",
        (("participant_id",),),
        {
            "subject": ("participant_id",), "visit": ("session_id",), "time": ("acq_time",),
            "label": ("label", "diagnosis", "dx", "group"), "sex": ("sex", "gender"),
        },
    ),
    "freesurfer": Preset("FreeSurfer", adapt=lambda sheet, rows: _split_sessions(rows)),
    "none": Preset(),
}  # fmt: skip
