"""A folder of class folders as a table, with the people recovered from the pictures."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from neurojax.cohort.cohort import Cohort
from neurojax.cohort.labels import BY_SEVERITY, CONTROLS, NEGATIVES
from neurojax.cohort.people import TOLERATED, recover_people
from neurojax.cohort.sheet import Sheet, some
from neurojax.errors import InputError, Problem
from neurojax.io.files import file_digest, walk
from neurojax.io.scans import PICTURES

PART = re.compile(r"(?i)(train(ing)?|test(ing)?|val(id(ation)?)?|dev)([-_ ]?(set|data))?")
CLASS_NAMES = {*CONTROLS, *NEGATIVES, *BY_SEVERITY} - {"0"}
MOST_CLASSES = 8  # more folders than this, repeated in each top folder, are taken for people
GIVE_IDS = "For a result that can be defended, give a table with subject, image and label."


def class_folder_sheet(roots: Sequence[Path], problems: list[Problem]) -> Sheet:
    """One row a picture. Neither ids nor the order of rows depend on the files' names.

    A person is named after the hash of one of their pictures, and `slice` only numbers them.
    """
    found = pd.concat([_listing(root) for root in roots], ignore_index=True)
    found = _with_people(found.drop_duplicates("image"))
    found = found.assign(slice=found.groupby("subject").cumcount())
    name = ",".join(map(str, roots))
    problems += [Problem("note", *said, name, in_verdict=True) for said in _findings(found)]
    cells = found[["subject", "slice", "label", "image"]].astype(str)
    return Sheet(name, cells.set_axis(range(1, len(cells) + 1)), problems)


def with_known_ids(cohort: Cohort, external: Cohort) -> Cohort:
    """If both are pictures, whoever in `external` is also in `cohort` takes their id there."""
    both = pd.concat([cohort.rows, external.rows], ignore_index=True)
    if "image" not in both or not both["image"].str.lower().str.endswith(PICTURES).all():
        return external
    found = _with_people(both[["image"]])
    person = found["subject"]
    ours, theirs = (person.loc[rows] for rows in np.split(both.index.to_numpy(), [len(cohort)]))
    known = theirs.map(cohort.rows["subject"].groupby(ours).first()).to_numpy()
    given = external.rows["subject"]
    subject = pd.Series(known).groupby(given).transform("first").fillna(given).astype(str)
    doubt = "Who is in both cohorts could not be told with confidence from the pictures."
    doubts = [Problem("note", doubt, GIVE_IDS, in_verdict=True)] * bool(found.attrs["doubts"])
    rows = external.rows.assign(subject=subject)
    return replace(external, rows=rows).noting(doubts)


def _listing(root: Path) -> pd.DataFrame:
    """Each picture's class, and its part: the folders such as `train` that it lies in."""
    rows = []
    for path in _pictures(root):
        folders = path.relative_to(root).parts[:-1]
        part = "/".join(filter(PART.fullmatch, (root.name, *folders)))
        rows.append((str(path.absolute()), part, [f for f in folders if not PART.fullmatch(f)]))
    found = pd.DataFrame(rows, columns=["image", "part", "folders"])
    nests = {tuple(folders) for folders in found["folders"] if folders}
    while len({nest[0] for nest in nests}) == 1 and min(map(len, nests)) > 1:  # a zip's wrapper
        found["folders"], nests = found["folders"].str[1:], {nest[1:] for nest in nests}
    if not nests:
        raise InputError(
            f"{root}: The folder is neither a BIDS root nor a folder of class folders that hold "
            "JPEG or PNG pictures. Pass the cohort's table as --config.data.table, and this "
            "folder as --config.data.images."
        )
    last = _class_comes_last(nests, root)
    labels = [folders[-1 if last else 0] if folders else "" for folders in found["folders"]]
    own = ["/".join(folders[:2]) * (len(folders) > 1 and not last) for folders in found["folders"]]
    return found.assign(label=labels, own_folder=own)


def _class_comes_last(nests: set[tuple[str, ...]], root: Path) -> bool:
    """It does in original/AD and augmented/AD, and does not in AD/person_1 and CN/person_1."""
    tops, ends = ({nest[place] for nest in nests} for place in (0, -1))
    for names in (tops, ends):
        if any(re.sub(r"[\W_]", "", name.lower()) in CLASS_NAMES for name in names):
            return names is ends
    if len(tops) > 1 and 1 < len(ends) <= min(len(nests) / 2, MOST_CLASSES):
        raise InputError(
            f"{root}: The classes could be {some(sorted(tops))} or {some(sorted(ends))}. Name the "
            "controls' folder CN or Control, or give a table with subject, image and label."
        )
    return len(tops) == 1


def _pictures(root: Path) -> Iterator[Path]:
    for folder, _, names in walk(root):
        paths = (Path(folder, name) for name in names if name.lower().endswith(PICTURES))
        yield from filter(Path.is_file, paths)


def _with_people(found: pd.DataFrame) -> pd.DataFrame:
    """Sorted by content, with `subject`, and the doubts about it in `attrs`."""
    found = found.assign(content=[file_digest(Path(path)) for path in found["image"]])
    found = found.sort_values(["content", "image"])
    person, doubts = recover_people(found["image"].tolist(), found["content"].tolist())
    subject = "person-" + found["content"].str[:10].iloc[person].set_axis(found.index)
    if "own_folder" in found:  # pictures that the user put together stay together
        folder = found["own_folder"].mask(found["own_folder"] == "", subject)
        while not (joined := _least(_least(subject, folder), subject)).equals(subject):
            subject = joined
    found = found.assign(subject=subject)
    found.attrs["doubts"] = doubts
    return found


def _least(names: pd.Series, within: pd.Series) -> pd.Series:
    return names.groupby(within).transform("min")


def _findings(found: pd.DataFrame) -> Iterator[tuple[str, str]]:
    people, doubts = found["subject"].nunique(), list(found.attrs["doubts"])
    labels = found[found["label"] != ""].groupby("subject")["label"].nunique()
    if (labels > 1).mean() > TOLERATED:
        doubts.append(f"{(labels > 1).sum():,} groups hold pictures of more than one class")
    groups = f"The {len(found):,} pictures have no ids, so they were grouped by content"
    if doubts:
        yield (
            f"{groups}, but the people could not be recovered with confidence: "
            f"{'; '.join(doubts)}. One person may be in several of the {people:,} groups, and so "
            "in training and test alike: take every score here as an upper bound.",
            GIVE_IDS,
        )
    else:
        yield f"{groups} into {people:,} people.", ""
    parts = found[found["part"] != ""]
    if parts["part"].nunique() > 1:
        shared = (parts.groupby("subject")["part"].nunique() > 1).sum()
        yield (
            f"The folders {some(sorted(set(parts['part'])))} were pooled and split again: "
            f"{shared:,} of the {people:,} {'groups' if doubts else 'people'} are in more than one"
            f"{', so a test on those folders would leak' * bool(shared)}.",
            "",
        )
