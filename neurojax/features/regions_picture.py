"""Regions' outlines over a scan, as a picture."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8
from scipy import ndimage

from neurojax.imaging.sampling import spacing
from neurojax.io.scans import Scan, to_ras

PIXELS_A_MM, VIEW_MM, CUTS = 1.6, 160.0, 4
FOUND, REFERENCE = (255, 200, 0), (0, 200, 255)


def outlined(scan: Scan, label_maps: Sequence[np.ndarray]) -> UInt8[np.ndarray, "height width 3"]:
    """Coronal cuts from back to front, with the left on the left.

    The first label map, on the scan's grid, is outlined in yellow, and a second in blue.
    """
    maps = [to_ras(Scan(labels, scan.affine)).data for labels in label_maps]
    scan = to_ras(scan)
    voxels = np.argwhere(maps[0] if maps[0].any() else scan.data)
    centre = (voxels.min(axis=0) + voxels.max(axis=0)) / 2
    steps = np.arange(-VIEW_MM / 2, VIEW_MM / 2, 1 / PIXELS_A_MM)
    x_mm, _, z_mm = spacing(scan.affine)
    plane = np.meshgrid(centre[0] + steps / x_mm, centre[2] - steps / z_mm)
    white = np.percentile(scan.data[*voxels.T], 90) * 1.5 or 1.0
    panels = []
    for y in np.quantile(voxels[:, 1], (np.arange(CUTS) + 0.5) / CUTS).astype(int):
        grey = ndimage.map_coordinates(scan.data[:, y], plane, order=1) / white
        panel = np.repeat((255 * grey.clip(0, 1)).astype(np.uint8)[..., None], 3, axis=-1)
        for labels, colour in reversed(list(zip(maps, (FOUND, REFERENCE), strict=False))):
            cut = ndimage.map_coordinates(labels[:, y], plane, order=0)
            panel[(cut > 0) & (ndimage.morphological_gradient(cut, 3) > 0)] = colour
        panels.append(panel)
    return np.hstack(panels)
