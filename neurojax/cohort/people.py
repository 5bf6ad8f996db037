"""Which pictures show one person, from their content alone, and how far that can be trusted."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from neurojax.cohort.likeness import (
    FEWEST_FOR_SHARED,
    SHAPE,
    Patterns,
    likeness,
    pattern,
    strongest_links,
)
from neurojax.errors import InputError
from neurojax.io.files import cache_folder, digest, read_json, write_json
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import read_scan

VERSION = 3  # raise it when the grouping changes
MAX_PICTURES = 100_000  # each takes 20 kB while they are compared
LEVELS = (0.42, 0.6, 0.7, 0.8, 0.9)  # neighbouring slices reach 0.8; strangers stay below 0.4
SMALL_LEVEL = 0.52  # among few pictures, what all people share is still in the patterns
MARGIN = 0.05
SAME_SLICE = 0.75
TOLERATED = 0.05


class People(NamedTuple):
    person: Int[np.ndarray, " pictures"]  # the place of the person's first picture
    doubts: list[str]  # empty if the groups can be trusted


def recover_people(paths: Sequence[str], contents: Sequence[str]) -> People:
    """Group picture files. `contents` holds their hashes, under which the answer is cached.

    A file that cannot be read is a person of its own, until the study leaves it out by name.
    """
    if len(paths) > MAX_PICTURES:
        raise InputError(
            f"There are {len(paths):,} pictures, and people are recovered among at most "
            f"{MAX_PICTURES:,}. Give a table with the columns subject, image and label."
        )
    saved = cache_folder() / "people" / f"{digest(VERSION, list(contents))[:20]}.json"
    if not saved.exists():
        person, doubts = group(_read_patterns(paths))
        write_json(saved, [person.tolist(), doubts])
    person, doubts = read_json(saved)
    return People(np.array(person), doubts)


def group(patterns: Patterns) -> People:
    """Chains of like pictures. The bar rises only if it would make one person of most of them."""
    links = strongest_links(patterns, LEVELS[0] - MARGIN)
    levels = (SMALL_LEVEL if len(patterns) < FEWEST_FOR_SHARED else LEVELS[0], *LEVELS[1:])
    for level in levels:
        person = _chains(links, level)
        if np.bincount(person).max() <= len(person) / 2:
            break
    # A picture and its copies say nothing about where the person's other slices are.
    spans = np.bincount(person, likeness(patterns, person) < SAME_SLICE, len(person)) > 0
    alone = np.mean(~spans[person])
    loose, strict = (len(set(_chains(links, level + change))) for change in (-MARGIN, MARGIN))
    doubts = {
        f"{alone:.0%} of the pictures match no other slice": alone > TOLERATED,
        f"a slightly looser or stricter match gives {loose:,} or {strict:,} people": (
            strict - loose > TOLERATED * strict
        ),
        "most pictures resemble one another, as if of one person": level > levels[0],
    }
    return People(person, [doubt for doubt, holds in doubts.items() if holds])


def _chains(links: coo_array, level: float) -> Int[np.ndarray, " pictures"]:
    chain = connected_components(links >= level, directed=False)[1]
    return np.unique(chain, return_index=True)[1][chain]


def _read_patterns(paths: Sequence[str]) -> Patterns:
    patterns = np.zeros((len(paths), *SHAPE), np.float32)

    def read(places: range) -> None:
        for place in places:
            with suppress(InputError):
                patterns[place] = pattern(read_scan(paths[place]).data[..., 0].T)

    places = range(len(paths))
    on_all_cores(read, [places[start : start + 32] for start in places[::32]], "Finding people")
    return patterns
