"""What ids, visit codes and column names mean, whichever way a provider spells them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

DAYS_A_YEAR = 365.25
ADNI_ID = r"(?i)^(?:sub-)?(?:adni)?\d{3}_?s_?0*(\d+)$"  # the group is the roster number, RID
INVISIBLE = "[\x00-\x20\u200b\ufeff]"
GROUPED = "\\d{1,3}([,. \u00a0]\\d{3})+"
SESSION_IDS = (
    r"(?P<subject>OAS3\d{4})_[A-Za-z0-9]+_(?P<visit>d\d+)",
    r"(?P<subject>OAS[12]_\d{4})_(?P<visit>MR\d+)",
    r"(?P<subject>sub-[A-Za-z0-9]+)(?:_(?P<visit>ses-[A-Za-z0-9]+))?(?:[_.].*)?",
    r"(?P<subject>\d{3}_S_\d{4,5})_(?P<visit>bl|sc|m\d+)",
)
FREESURFER_RENAMES = (
    ("thalamus_proper", "thalamus"),
    ("_and_", "_"),
    ("estimatedtotalintracranialvol", "etiv"),
    ("intracranialvol", "etiv"),
    ("corticalwhitemattervol", "cerebralwhitemattervol"),
)


def normal_form(text: pd.Series, form: str) -> pd.Series:
    """Text in one of Unicode's normal forms: macOS and Windows store an accent differently."""
    return text if text.str.isascii().all() else text.str.normalize(form)


def loose_ids(ids: pd.Series) -> pd.Series:
    """Ids without case or spaces. Those that become equal may be one person."""
    return normal_form(ids, "NFKC").str.lower().str.replace(INVISIBLE, "", regex=True)


def one_spelling(text: pd.Series) -> pd.Series:
    """Values that differ only by case, spaces or a full stop, all spelt the commonest way."""
    spellings = text.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spelt = spellings.index.to_series()
    return text.map(spelt.groupby(loose_ids(spelt).str.rstrip(".")).transform("first")).astype(str)


def person_keys(ids: pd.Series) -> pd.Series:
    """Ids as tables and folders agree on them: `sub-ADNI002S0295`, `002_S_0295` and `295` match."""
    keys = loose_ids(ids).str.replace(ADNI_ID, r"\1", regex=True).str.removeprefix("sub-")
    return keys.str.replace(r"^(\d+)\.0$", r"\1", regex=True)  # as pandas saves a column with gaps


def numbered_ids(ids: pd.Series) -> pd.Series:
    """Ids that are known to be numbers, which a spreadsheet may write as 1,234 or 1234.0."""
    ids = ids.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return ids.mask(ids.str.fullmatch(GROUPED), ids.str.replace(r"\D", "", regex=True))


def visit_keys(visits: pd.Series) -> pd.Series:
    """Visit codes as tables and folders agree on them: `ses-M006` is `m06`, and `bl` is `m0`."""
    keys = visits.str.lower().str.replace("^sess?-", "", regex=True)
    return keys.str.replace(r"^([a-z]*)0+(\d)", r"\1\2", regex=True).replace(
        {"bl": "m0", "baseline": "m0"}
    )


def nominal_years(visits: pd.Series) -> pd.Series:
    """The time that a code such as `m06` or `d0129` states, or NaN."""
    codes, keys = pd.factorize(visit_keys(visits))
    found = [re.fullmatch(r"([md])(\d+)", key) for key in keys]
    years = [int(m[2]) / {"m": 12, "d": DAYS_A_YEAR}[m[1]] if m else np.nan for m in found]
    return pd.Series(np.array(years, float)[codes], visits.index)


def split_session(name: str) -> tuple[str, str]:
    """The person and the visit in an id such as `OAS1_0001_MR1`; any other id is a person."""
    found = next(filter(None, (re.fullmatch(pattern, name) for pattern in SESSION_IDS)), None)
    return (found["subject"], found["visit"] or "") if found else (name, "")


def natural(text: str) -> str:
    """A key that sorts `V2` before `V10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text.lower())


def column_key(name: str) -> str:
    """A column's name without case or punctuation, and the same in every FreeSurfer version."""
    key = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).lower()).strip("_") or name
    for old, new in FREESURFER_RENAMES:
        key = key.replace(old, new)
    return key


def nearest_name(wanted: Iterable[str], names: Iterable[str], cutoff: float = 0.6) -> str:
    """The name most like any of those wanted, or ""."""
    keys = [column_key(name) for name in wanted]
    scored = [
        (difflib.SequenceMatcher(None, key, column_key(name)).ratio(), -rank, name)
        for name in names
        for rank, key in enumerate(keys)
    ]
    score, _, best = max(scored, default=(0.0, 0, ""))
    return best if score >= cutoff else ""
