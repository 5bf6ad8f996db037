"""A short vector that is the same for every copy of a scan, and a search for such copies."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, permutations

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

HALF = 16  # samples from the centre to the edge, along each axis
REACH = 2.2  # in standard deviations; a ball's radius is 2.24 of them
EXACT = 2e-3  # all that rounding leaves between two unit fingerprints
RATIO = 0.4  # of the distance to a near stranger
STRANGER = 8  # the rank of that stranger, past any further copies
LEAF = 1024
TREES = 4

_CELLS = tuple(np.array(list(combinations_with_replacement(range(HALF), 3))).T)
WIDTH = len(_CELLS[0])


def fingerprint(volume: Float[np.ndarray, "x y z"]) -> Float[np.ndarray, " width"]:
    """The scan's detail, summed over all 48 flips and swaps of axes; zeros if it is blank.

    It is sampled about its own centre and in units of its own spread, then scaled to length one,
    so neither the grid nor a gain or offset in intensity matters.
    """
    volume = np.asarray(volume, np.float32)
    if not np.isfinite(volume).all():
        volume = np.where(np.isfinite(volume), volume, 0)
    corners = volume[np.ix_(*[[0, -1]] * 3)]
    folded = volume - np.median(corners)
    mass = np.abs(folded)
    plane = mass.sum(0)
    if not plane.any():
        return np.zeros(WIDTH, np.float32)
    for profile in (mass.sum((1, 2)), plane.sum(1), plane.sum(0)):
        folded = np.tensordot(folded, _folding(profile), (0, 1))
    # The broad shape is what people have in common.
    detail = folded - ndimage.gaussian_filter(folded, 1.5)
    summed = np.sum([detail.transpose(order)[_CELLS] for order in permutations(range(3))], axis=0)
    return summed / (np.linalg.norm(summed) or 1)


def _folding(profile: Float[np.ndarray, " voxels"]) -> Float[np.ndarray, "half voxels"]:
    """Weights that sample an axis at equal distances either side of its centre, and add the two."""
    place, share = np.arange(len(profile)), profile / profile.sum()
    centre = share @ place
    step = REACH * np.sqrt(share @ (place - centre) ** 2) / HALF
    samples = centre + np.outer([-1, 1], step * (np.arange(HALF) + 0.5))
    squared = ((samples[..., None] - place) / max(0.6 * step, 0.6)) ** 2
    # The floor keeps out subnormal numbers, which are slow to multiply.
    weights = np.exp(-np.minimum(squared - squared.min(-1, keepdims=True), 60) / 2)
    return (weights / weights.sum(-1, keepdims=True)).sum(0).astype(np.float32)


def matching_pairs(
    prints: Float[np.ndarray, "scans width"], people: Int[np.ndarray, " scans"]
) -> Int[np.ndarray, "pairs 2"]:
    """Enough pairs of scans to link all that are the same but belong to different people.

    How alike strangers look depends on smoothing and registration, so a pair is judged against
    the neighbours of both. Beyond `LEAF` scans, only those that fall together in one of a few
    random partitions are compared, which takes n log n time.
    """
    rng, usable = np.random.default_rng(0), np.flatnonzero(prints.any(1))
    pairs = [np.empty((0, 2), int)]
    for _ in range(TREES if len(usable) > LEAF else min(len(usable), 1)):
        for leaf in _leaves(prints, usable, rng):
            same = csr_array(_same(prints[leaf], people[leaf]))
            sets = connected_components(same, directed=False)[1]
            first = np.unique(sets, return_index=True)[1][sets]
            pairs.append(np.column_stack([leaf[first], leaf]))
    found = np.unique(np.concatenate(pairs), axis=0)
    return found[people[found[:, 0]] != people[found[:, 1]]]


def _leaves(prints: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if len(rows) <= LEAF:
        yield np.sort(rows)
        return
    one, other = prints[rng.choice(rows, 2, replace=False)]
    blocks = np.array_split(rows, len(rows) // LEAF)
    along = np.concatenate([prints[block] @ (one - other) for block in blocks])
    # A cut that is always at the median would part the same pair in every tree more often.
    for half in np.split(rows[np.argsort(along)], [int(len(rows) * rng.uniform(0.4, 0.6))]):
        yield from _leaves(prints, half, rng)


def _same(prints: np.ndarray, people: np.ndarray) -> np.ndarray:
    distance = np.sqrt(np.maximum(2 - 2 * prints @ prints.T, 0))
    distance[people[:, None] == people] = np.inf
    strangers = np.sort(np.where(distance > EXACT, distance, np.inf), axis=1)
    rank = np.minimum(np.isfinite(strangers).sum(1) // 2, STRANGER - 1)
    near = np.nan_to_num(strangers[np.arange(len(rank)), rank], posinf=0)
    return distance <= np.maximum(RATIO * np.minimum.outer(near, near), EXACT)
