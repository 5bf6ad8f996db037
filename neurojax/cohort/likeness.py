"""How alike pictures of slices are, whatever their size, brightness, flips and turns.

The folds of the cortex differ between people and change slowly from slice to slice. So a
picture is put in a standard pose, stripped of all but its fine pattern, and compared by cosine.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from jaxtyping import Float, Int
from PIL import Image
from scipy import fft, ndimage
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

SIDE = 96
REACH = 2.1  # in standard deviations; a disc's radius is 2 of them
FINE, LOCAL = 1.3, 3.0  # widths in pixels: of the detail kept, and of the contrast evened out
FREQUENCIES = 28  # of each parity, along each axis
FLIPS = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]], np.float32)
EXACT = 10_000  # pictures, up to which every pair is compared
CELL, PROBES = 100, 10  # pictures to a cell of the search, and cells to a picture
BLOCK = 1024
FEWEST_FOR_SHARED = 200  # among fewer pictures, what most have in common may be one person

_KEPT = np.hypot(*np.indices((FREQUENCIES, FREQUENCIES))) < FREQUENCIES
SHAPE = (2, 4, int(_KEPT.sum()))

Patterns = Float[np.ndarray, "pictures poses parities width"]


def pattern(picture: Float[np.ndarray, "x y"]) -> Float[np.ndarray, "poses parities width"]:
    """Cosine coefficients of the picture's detail, as it lies and when turned to its long axis.

    A turned copy matches in the second pose. A round slice has no steady axis, and matches its
    neighbours in the first. A flip only changes the sign of the odd coefficients.
    """
    border = np.median([picture[0, 0], picture[0, -1], picture[-1, 0], picture[-1, -1]])
    image = Image.fromarray(np.abs(picture - border))
    image = image.reduce(max(1, min(image.size) // (2 * SIDE)))
    affine, linear = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    turned = (image.transform((SIDE, SIDE), affine, pose, linear) for pose in _poses(image))
    posed = np.stack([np.asarray(one) for one in turned])
    fine, local, cosines = _filters()
    detail = posed / (posed.max() or 1)
    detail -= fine @ detail @ fine.T
    energy = local @ detail**2 @ local.T
    detail /= np.sqrt(energy + 0.1 * energy.mean() + 1e-12)  # or one strong edge would decide
    spectrum = (cosines @ detail @ cosines.T).reshape(2, FREQUENCIES, 2, FREQUENCIES, 2)
    return _unit(spectrum.transpose(0, 2, 4, 1, 3)[..., _KEPT].reshape(SHAPE))


def strongest_links(patterns: Patterns, floor: float) -> coo_array:
    """A forest of likenesses that, cut at any level above `floor`, joins what all pairs would.

    Past `EXACT`, only pictures that share a cell are compared, so pairs grow as pictures do.
    """
    count, shared = len(patterns), _shared(patterns)
    forests = [coo_array((count, count), dtype=np.float32)]
    for cell in _cells(patterns):
        blocks = np.array_split(cell, -(-len(cell) // BLOCK))
        own = [_without(patterns[block], shared) for block in blocks]
        for i, j in zip(*np.triu_indices(len(blocks)), strict=True):
            alike = _best_flip(own[i].transpose(1, 2, 0, 3) @ own[j].transpose(1, 2, 3, 0))
            one, other = np.nonzero(alike >= floor)
            pairs = blocks[i][one], blocks[j][other]
            forests.append(_forest(coo_array((alike[one, other], pairs), (count, count))))
    ends = np.hstack([np.sort(forest.coords, axis=0) for forest in forests])
    ends, once = np.unique(ends, axis=1, return_index=True)
    strengths = np.concatenate([forest.data for forest in forests])[once]
    return _forest(coo_array((strengths, tuple(ends)), (count, count)))


def likeness(patterns: Patterns, partner: Int[np.ndarray, " pictures"]) -> np.ndarray:
    """Each picture's likeness to one other."""
    products = [
        np.einsum(
            "npqw,npqw->pqn", *np.asarray([patterns[rows], patterns[partner[rows]]], np.float32)
        )
        for rows in np.array_split(np.arange(len(partner)), -(-len(partner) // BLOCK))
    ]
    return _best_flip(np.concatenate(products, axis=-1))


def _poses(image: Image.Image) -> Iterator[list[float]]:
    """Affine maps from the standard square to the picture, from its outline's moments."""
    pixels = np.asarray(image)
    inside = np.asarray(pixels >= 0.1 * pixels.max(), np.float32)
    inside /= inside.sum()
    down, across = inside.sum(1), inside.sum(0)
    y, x = np.arange(len(down)) + 0.5, np.arange(len(across)) + 0.5
    centre = np.array([across @ x, down @ y])
    x, y = x - centre[0], y - centre[1]
    xx, xy, yy = across @ x**2, y @ inside @ x, down @ y**2
    for angle in (0, np.arctan2(2 * xy, yy - xx) / 2):
        axes = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        spread = np.sqrt(np.abs(np.diag(axes.T @ [[xx, xy], [xy, yy]] @ axes)))
        reach = axes * spread * REACH
        yield np.column_stack([reach * 2 / SIDE, centre - reach.sum(1)]).ravel().tolist()


@cache
def _filters() -> tuple[np.ndarray, ...]:
    eye = np.eye(SIDE, dtype=np.float32)
    blurs = (ndimage.gaussian_filter1d(eye, width, axis=0) for width in (FINE, LOCAL))
    return *blurs, fft.dct(eye, axis=0)[: 2 * FREQUENCIES]


def _unit(patterns: np.ndarray) -> np.ndarray:
    return patterns / (np.sqrt(np.square(patterns).sum((-2, -1), keepdims=True)) + 1e-12)


def _best_flip(products: Float[np.ndarray, "poses parities ..."]) -> Float[np.ndarray, "..."]:
    return np.tensordot(FLIPS, products, (1, 1)).max((0, 1))


def _shared(patterns: Patterns) -> Float[np.ndarray, "poses parities width"]:
    """The direction of what all people have in common, by power iteration, which ignores flips."""
    if len(patterns) < FEWEST_FOR_SHARED:
        return np.zeros(SHAPE, np.float32)
    sample = np.float32(patterns[:: -(-len(patterns) // BLOCK)])
    direction = sample.sum(0)
    for _ in range(8):
        direction = np.einsum(
            "npq,npqw->pqw", np.einsum("npqw,pqw->npq", sample, direction), sample
        )
        direction /= np.linalg.norm(direction, axis=-1, keepdims=True) + 1e-12
    return np.asarray(direction)


def _without(patterns: Patterns, shared: np.ndarray) -> Patterns:
    return _unit(patterns - np.einsum("npqw,pqw->npq", patterns, shared)[..., None] * shared)


def _cells(patterns: Patterns) -> list[Int[np.ndarray, " members"]]:
    """Overlapping sets of like pictures, by k-means on the coefficients that no flip changes."""
    count, cells = len(patterns), len(patterns) // CELL
    if count <= EXACT:
        return [np.arange(count)]
    even = patterns[:, :, 0].reshape(count, -1)
    even = even - even.mean(0)
    centres = even[:: count // cells][:cells]
    for _ in range(3):
        centres = centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12)
        blocks = np.array_split(even, -(-count // BLOCK))
        near = np.vstack([np.argpartition(-b @ centres.T, PROBES)[:, :PROBES] for b in blocks])
        pairs = near.ravel(), np.repeat(np.arange(count), PROBES)
        members = csr_array((np.ones(near.size, np.float32), pairs), (cells, count))
        centres = members @ even
    return [cell for cell in np.split(members.indices, members.indptr[1:-1]) if len(cell)]


def _forest(links: coo_array) -> coo_array:
    links.data = 2 - links.data  # a cost, and never zero, which would mean no link
    forest = coo_array(minimum_spanning_tree(links))
    forest.data = 2 - forest.data
    return forest
