"""Whether a registration can be trusted: a verdict from its scores, and a picture of it."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import UInt8
from PIL import Image
from scipy import ndimage

from neurojax.imaging import template as icbm
from neurojax.imaging.sampling import Matrix, indices, spacing, transform
from neurojax.imaging.warp import FIELD_MM, Field
from neurojax.io.scans import Scan

OK = "ok"
SHORTEST_VIEW_MM, LARGEST_VOXEL_MM = 80.0, 8.0
NOT_T1 = "Give a T1-weighted scan of the head whose header has the right orientation."
CUT_OFF = "Part of the brain is outside the field of view. Replace the scan."
# score: (lowest, highest, what a value outside means), in the order in which they are judged
LIMITS = {
    "affine_fit": (0.4, 1.0, f"The scan does not match a T1-weighted brain. {NOT_T1}"),
    "pet_fit": (0.72, 1.0, "The scan does not match a PET or SPECT scan of this head. Check it."),
    "coverage": (0.97, 1.0, CUT_OFF),
    "pet_coverage": (0.9, 1.0, CUT_OFF),  # a short camera often clips the cerebellum
    "contrast": (0.58, 1.0, f"White against grey matter is unlike T1 contrast. {NOT_T1}"),
    "uptake": (1.2, np.inf, "The brain does not stand out from its surroundings. Check the scan."),
    "fit": (0.73, 1.0, "The registration failed. Look for motion, a lesion or a wrong header."),
    "brain_ml": (700.0, 2600.0, "The brain is not of an adult's size. Check the voxel size."),
    "least_jacobian": (
        0.01,
        np.inf,
        "The deformation folds. Look for artefacts or a large lesion.",
    ),
}
PIXELS_A_MM = 1.5
PLANES = ((1, -14.0), (2, 14.0), (0, -27.0))  # the axis cut and where: hippocampi and ventricles
BRAIN_COLOUR, WHITE_COLOUR = (255, 200, 0), (0, 200, 255)


def check_grid(scan: Scan) -> str:
    """`OK`, or why a scan cannot hold a whole brain."""
    voxel = spacing(scan.affine)
    if voxel.max() > LARGEST_VOXEL_MM:
        return (
            f"Its voxels are {voxel.max():g} mm, and registration needs {LARGEST_VOXEL_MM:g} mm or "
            "less. Check the header, or set data.aligned=True if the scans share one space."
        )
    if (shortest := (voxel * scan.data.shape).min()) < SHORTEST_VIEW_MM:
        return (
            f"It is only {shortest:.3g} mm across, too little for a whole brain. "
            "Check the header, or set data.aligned=True if the scans share one space."
        )
    return OK


def verdict(scores: Mapping[str, float]) -> str:
    """`OK`, or the meaning of the first score outside its limits. NaN is outside any limits."""
    for name, (lowest, highest, meaning) in LIMITS.items():
        if name in scores and not lowest <= scores[name] <= highest:
            limit = f"above {highest:g}" if scores[name] > highest else f"below {lowest:g}"
            return meaning.replace(". ", f" ({name} is {scores[name]:.2f}, {limit}). ", 1)
    return OK


def picture(
    scan: Scan, to_scan: Matrix, outline: Field, inverse: Field
) -> UInt8[np.ndarray, "height width 3"]:
    """Three planes of a scan, upright but not deformed, under the outlines carried back to it."""

    def plane(
        volume: np.ndarray, affine: Matrix, points: list, mode: str = "constant"
    ) -> np.ndarray:
        voxels = transform(np.linalg.inv(affine), points)
        return ndimage.map_coordinates(volume, voxels, np.float32, order=1, mode=mode)

    def carried(volume: np.ndarray, field: Field, points: list) -> np.ndarray:
        grid = icbm.grid_affine(FIELD_MM)
        shifts = [plane(part, grid, points, "nearest") for part in np.asarray(field)]
        return plane(volume, icbm.grid_affine(2.0), list(np.add(points, shifts)))

    def enlarged(values: np.ndarray, mm: float) -> np.ndarray:
        image = Image.fromarray(np.ascontiguousarray(values.squeeze().T[::-1], np.float32))
        size = [round(side * mm * PIXELS_A_MM) for side in image.size]
        whole = np.asarray(image.resize((size[0], size[1]), Image.Resampling.BICUBIC))
        margin = (round(icbm.BOX_MM.max() * PIXELS_A_MM) - size[1]) // 2
        return np.pad(whole, ((margin, margin), (0, 0)))

    panels = []
    for axis, at in PLANES:
        fine, points = _cut(axis, at, 1.0), _cut(axis, at, 2.0)
        panels.append([
            enlarged(plane(scan.data, np.linalg.inv(to_scan) @ scan.affine, fine), 1.0),
            enlarged(carried(icbm.cavity(), outline, points), 2.0),
            enlarged(carried(icbm.template("wm", 2.0), inverse, points), 2.0),
        ])  # fmt: skip
    grey, brain, white = map(np.hstack, zip(*panels, strict=True))
    top = np.percentile(grey[brain > 0.5], 99.5) * 1.1 or 1.0
    pixels = np.repeat(255 * np.clip(grey / top, 0, 1)[..., None], 3, axis=2)
    for region, colour in ((white > 0.5, WHITE_COLOUR), (brain > 0.5, BRAIN_COLOUR)):
        edge = region & ~ndimage.binary_erosion(region)
        pixels[edge] = 0.3 * pixels[edge] + 0.7 * np.array(colour)
    return pixels.astype(np.uint8)


def _cut(axis: int, at: float, mm: float) -> list[np.ndarray]:
    shape, affine = list(icbm.grid_shape(mm)), icbm.grid_affine(mm)
    shape[axis], affine[axis, 3] = 1, at
    return transform(affine, indices(shape))
