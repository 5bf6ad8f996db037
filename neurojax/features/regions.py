"""Brain regions by name, and the label numbers that stand for them."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from neurojax.errors import InputError

SIDES = ("left", "right")
MOST_REGIONS = 255  # a label map of them is one byte a voxel
# As `left/right`, in Neuromorphometrics' numbers unless another atlas follows.
CATALOGUE = {
    "hippocampus": "48/47",
    "entorhinal": "117/116",
    "parahippocampal": "171/170",
    "amygdala": "32/31",
    "posterior_cingulate": "167/166",
    "precuneus": "169/168",
    "middle_temporal": "155/154",
    "inferior_temporal": "133/132",
    "fusiform": "123/122",
    "ventricle": "52/51",
    "temporal_horn": "50/49",
    "third_ventricle": "4",
    "thalamus": "60/59",
    "caudate": "37/36",
    "putamen": "58/57",
    "pallidum": "56/55",
    "brain_stem": "35",
    "cerebellum": "38+39+40+41+71+72+73",
    "angular": "107/106",
    "ba22": "201/200",  # the superior temporal gyrus
    "ba44": "13/14@juelich",
    "ba45": "15/16@juelich",
    "v1": "81/82@juelich",
    "v2": "83/84@juelich",
    "v3": "85/86@juelich",
    "v4": "87/88@juelich",
    "v5": "89/90@juelich",
}
NUMBERS = r"[1-9]\d{0,8}(?:\+[1-9]\d{0,8})*"
DEFINITION = re.compile(rf"(\w+)=({NUMBERS}(?:/{NUMBERS})?)(?:@(\w+))?", re.ASCII)


class Region(NamedTuple):
    structure: str
    side: str  # "" for a structure that is not paired
    numbers: tuple[int, ...]
    atlas: str  # "" for the numbering of the study's label maps

    @property
    def name(self) -> str:
        return region_name(self.structure, self.side)

    @property
    def standard(self) -> bool:
        """Whether an atlas is known to have it under these numbers."""
        known = self.structure in CATALOGUE and self in parse_regions(self.structure)
        return known or bool(self.atlas)


def region_name(structure: str, side: str) -> str:
    return f"{side}_{structure}" if side else structure


@cache
def parse_regions(text: str) -> tuple[Region, ...]:
    """From a list such as `hippocampus,insula=103+173/102+172,stem=35,v1=81/82@juelich`."""
    regions: list[Region] = []
    for item in filter(None, text.replace(" ", "").split(",")):
        known = CATALOGUE.get(item.lower())
        match = DEFINITION.fullmatch(f"{item.lower()}={known}" if known else item)
        if not match:
            raise InputError(
                f"{item!r} is not a region. Write NAME=LEFT/RIGHT with label numbers, such as "
                f"hippocampus=17/53, or give one of: {', '.join(CATALOGUE)}."
            )
        structure, sides, atlas = match[1], match[2].split("/"), match[3] or ""
        regions += [
            Region(structure, side, tuple(map(int, numbers.split("+"))), atlas)
            for side, numbers in zip(SIDES if len(sides) == 2 else [""], sides, strict=True)
        ]
    if not 0 < len(regions) <= MOST_REGIONS:
        raise InputError(f"Name 1 to {MOST_REGIONS} regions; {text!r} has {len(regions)}.")
    labels = [(region.atlas, number) for region in regions for number in region.numbers]
    names = [region.name for region in regions]
    structures = [region.structure for region in regions if region.side != "right"]
    if any(len(set(each)) < len(each) for each in (labels, names, structures)):
        raise InputError(f"The regions {text!r} use a name or a label number twice. Remove one.")
    return tuple(regions)


def structures_of(regions: tuple[Region, ...]) -> list[str]:
    return list(dict.fromkeys(region.structure for region in regions))


def renumbered(
    labels: Int[np.ndarray, "x y z"], regions: tuple[Region, ...], atlas: str = ""
) -> Int[np.ndarray, "x y z"]:
    """One atlas's label map with each region's place in `regions`, from 1, and 0 elsewhere."""
    places = {
        number: place
        for place, region in enumerate(regions, 1)
        for number in region.numbers
        if region.atlas == atlas
    }
    result, inside = np.zeros(labels.shape, np.uint8), np.isin(labels, list(places))
    numbers, index = np.unique(labels[inside], return_inverse=True)
    result[inside] = np.array([places[number] for number in numbers], np.uint8)[index]
    return result
