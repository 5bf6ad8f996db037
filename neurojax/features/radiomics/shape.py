"""Shape, from the marching-cubes mesh of a region.

The mesh is never built. Its area and volume are sums over the 256 ways to fill a cube of eight
voxels, and its vertices are the centres of the region's exposed voxel faces.
"""

from functools import cache

import numpy as np
from jaxtyping import Float, Int32, Int64

from neurojax.features.radiomics.compiled import helper, kernel, unsigned

SHAPE = (
    "Elongation", "Flatness", "LeastAxisLength", "MajorAxisLength", "Maximum2DDiameterColumn",
    "Maximum2DDiameterRow", "Maximum2DDiameterSlice", "Maximum3DDiameter", "MeshVolume",
    "MinorAxisLength", "Sphericity", "SurfaceArea", "SurfaceVolumeRatio", "VoxelVolume",
)  # fmt: skip
SHAPE_2D = (
    "Elongation", "MajorAxisLength", "MaximumDiameter", "MeshSurface", "MinorAxisLength",
    "Perimeter", "PerimeterSurfaceRatio", "PixelSurface", "Sphericity",
)  # fmt: skip

# Bit 4x + 2y + z of a cube's number says whether its corner (x, y, z) is inside.
_CORNERS = (np.arange(256)[:, None] >> np.arange(8) & 1).reshape(256, 2, 2, 2)
_FILLED = np.maximum(_CORNERS.sum(axis=(1, 2, 3)), 1)


def shape(
    labels: Int32[np.ndarray, "x y z"],
    regions: list[Int64[np.ndarray, " voxels"]],
    spacing: Float[np.ndarray, " 3"],
    axis: int,
    unbiased: bool,
) -> tuple[Float[np.ndarray, "regions 14"], Float[np.ndarray, "regions 9"]]:
    """The 3D features, and the 2D ones of regions that lie in one slice across `axis`.

    `regions` holds flat positions in `labels`, which has a margin. IBSI's axis lengths come from
    the `unbiased` covariance of the voxels' centres.
    """
    cubes, covariance = np.zeros((len(regions), 256)), np.zeros((len(regions), 3, 3))
    diameters = np.zeros((4, len(regions)))
    for row, positions in enumerate(regions):
        vertices = np.empty((6 * len(positions), 3), np.int32)
        found = _trace(
            labels.ravel(), positions, *labels.shape[1:], cubes[row], covariance[row], vertices
        )
        diameters[:, row] = _diameters(vertices[:found], spacing)
    cubes /= _FILLED  # each of its voxels counted the cube

    normals, volumes = _mesh_table()
    voxel_mm3, voxels = spacing.prod(), np.array([len(positions) for positions in regions], int)
    volume = cubes @ volumes * voxel_mm3
    area = cubes @ np.linalg.norm(normals * (voxel_mm3 / spacing), axis=-1).sum(axis=1)
    variances = np.linalg.eigvalsh(covariance * np.outer(spacing, spacing))
    least, minor, major = 4 * np.sqrt(np.maximum(variances.T, 0) * voxels / (voxels - unbiased))
    sagittal, coronal, axial, longest = diameters
    solid = (
        minor / major, least / major, least, major, coronal, sagittal, axial, longest, volume,
        minor, np.cbrt(36 * np.pi * volume**2) / area, area, area / volume, voxels * voxel_mm3,
    )  # fmt: skip

    flat = np.full((len(regions), len(SHAPE_2D)), np.nan)
    if (in_one_slice := covariance[:, axis, axis] == 0).any():
        surface, perimeter = _outline_table(spacing, axis) @ cubes.T
        flat[in_one_slice] = np.transpose([
            minor / major, major, diameters[axis], surface, minor, perimeter, perimeter / surface,
            voxels * voxel_mm3 / spacing[axis], 2 * np.sqrt(np.pi * surface) / perimeter,
        ])[in_one_slice]  # fmt: skip
    return np.transpose(solid), flat


@cache
def _mesh_table() -> tuple[Float[np.ndarray, "256 5 3"], Float[np.ndarray, " 256"]]:
    """For each unit cube, its triangles' vector areas and the volume that they enclose."""
    from skimage.measure import marching_cubes

    normals, flux = np.zeros((256, 5, 3)), np.zeros(256)
    for number in range(1, 255):
        points, faces, *_ = marching_cubes(_CORNERS[number], 0.5, method="lorensen")
        a, b, c = points[faces.T].astype(float)
        normals[number, : len(faces)] = areas = np.cross(b - a, c - a) / 2
        flux[number] = areas[:, 0] @ (a + b + c)[:, 0] / 3
    # The divergence theorem for the field (x, 0, 0). The inside part of the face x = 1 closes the
    # surface; its area is the shadow of the cube that has the same corners at x = 0 and no others.
    shadow = normals[:16, :, 0].sum(axis=1)
    return normals, np.abs(flux + shadow[np.arange(256) >> 4])


def _outline_table(spacing: Float[np.ndarray, " 3"], axis: int) -> Float[np.ndarray, "2 256"]:
    """Marching squares: the area and outline length in each cube's first face across `axis`."""
    square = _CORNERS.take(0, axis + 1)
    width, height = np.delete(spacing, axis)
    filled = square.sum(axis=(1, 2))
    along_width = (square[:, 0] == square[:, 1]).all(axis=1)
    along_height = (square[:, :, 0] == square[:, :, 1]).all(axis=1)
    kinds = [filled % 4 == 0, filled % 2 == 1, along_width, along_height]
    diagonal = np.hypot(width, height)
    area = np.select(kinds, [filled / 4, (3 * filled - 2) / 8, 1 / 2, 1 / 2], 1 / 4)
    length = np.select(kinds, [0, diagonal / 2, width, height], diagonal)
    return np.array([area * width * height, length])


def _diameters(vertices: Int32[np.ndarray, "n 3"], spacing: Float[np.ndarray, " 3"]) -> list[float]:
    """The longest chord within a plane across each axis, then in any direction."""
    points, narrow = vertices * (spacing / 2), np.min_scalar_type(vertices.max())
    chords = []
    for planes in vertices.T:
        order = np.argsort(planes.astype(narrow), kind="stable")  # a radix sort, up to 16 bits
        chords.append(_longest_chord(points.take(order, axis=0), np.bincount(planes)))
    return [*chords, _longest_chord(points, np.array([len(points)]))]


@kernel
def _trace(
    labels: np.ndarray,
    positions: np.ndarray,
    rows: int,
    columns: int,
    cubes: np.ndarray,
    covariance: np.ndarray,
    vertices: np.ndarray,
) -> int:
    """Fills in the cube counts, the voxels' covariance and the vertices, in half voxels."""
    found, label = 0, labels[positions[0]]
    totals = np.zeros(3, np.int64)
    for here in positions:
        index = (here // (rows * columns), here // columns % rows, here % columns)
        for i in range(3):
            totals[i] += index[i]
            for j in range(3):
                covariance[i, j] += index[i] * index[j]
        near = 0  # bit 9x + 3y + z, over the 3 × 3 × 3 block around the voxel
        for x in range(3):
            for y in range(3):
                for z in range(3):
                    there = here + ((x - 1) * rows + y - 1) * columns + z - 1
                    near |= (labels[unsigned(there)] == label) << (9 * x + 3 * y + z)
        if near == (1 << 27) - 1:
            cubes[255] += 8
            continue
        for corner in (0, 1, 3, 4, 9, 10, 12, 13):
            bits = near >> corner
            cubes[bits & 3 | bits >> 1 & 12 | bits >> 5 & 48 | bits >> 6 & 192] += 1
        for axis in range(3):
            for side in (-1, 1):
                if not near >> (13 + side * (9, 3, 1)[axis]) & 1:
                    for i in range(3):
                        vertices[found, i] = 2 * index[i] + side * (i == axis)
                    found += 1
    for i in range(3):
        for j in range(3):
            product = (totals[i] / len(positions)) * (totals[j] / len(positions))
            covariance[i, j] = covariance[i, j] / len(positions) - product
    return found


@kernel
def _longest_chord(points: np.ndarray, sizes: np.ndarray) -> float:
    """The exact largest distance within any of the consecutive groups of points.

    Three sweeps find a long chord. About its midpoint, a longer one needs an end beyond half the
    best length, and radii that sum to more than that length, which leaves few pairs to try.
    """
    best, stop = 0.0, 0
    radii, outer = np.zeros(len(points), np.float64), np.zeros(len(points), np.int64)
    for size in sizes:
        start, stop = stop, stop + size
        if size < 2:
            continue
        one, other = start, start
        for _ in range(3):
            one, farthest = other, 0.0
            for i in range(start, stop):
                length2 = _distance2(points, i, one, one)
                if length2 > farthest:
                    other, farthest = i, length2
        best, reach = max(best, np.sqrt(_distance2(points, other, one, one))), 0.0
        for i in range(start, stop):
            radii[i] = np.sqrt(_distance2(points, i, one, other))
            reach = max(reach, radii[i])
        kept = 0
        for i in range(start, stop):
            outer[kept] = i
            kept += radii[i] + reach > best
        for i in outer[:kept]:
            if 2 * radii[i] > best:
                farthest = 0.0
                for j in outer[:kept]:
                    farthest = max(farthest, _distance2(points, j, i, i))
                best = max(best, np.sqrt(farthest))
    return best


@helper
def _distance2(points: np.ndarray, i: int, one: int, other: int) -> float:
    """The squared distance from point `i` to the midpoint of two others."""
    total = 0.0
    for axis in range(3):
        middle = (points[unsigned(one), axis] + points[unsigned(other), axis]) / 2
        gap = points[unsigned(i), axis] - middle
        total += gap * gap
    return total
