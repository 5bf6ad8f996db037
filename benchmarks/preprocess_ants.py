"""The ANTsPy side of preprocess.py, in its own environment. It is given each brain's mask.

Starting Python, reading, carrying the labels back and writing are left out of its times.
"""

import os
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import ants

work, files = Path(sys.argv[1]), sys.argv[2:]
templates = {mm: ants.image_read(str(work / f"template{mm}.nii")) for mm in (1, 2)}
atlas = ants.image_read(str(work / "atlas.nii"))
lines = ["step,seconds,CPU seconds"]


@contextmanager
def timing(step):
    start, before = time.perf_counter(), os.times()
    yield
    lines.append(f"{step},{time.perf_counter() - start},{sum(os.times()[:2]) - sum(before[:2])}")


for number, (scan, labels) in enumerate(zip(files[::2], files[1::2], strict=True)):
    head = ants.image_read(scan)
    mask = head.new_image_like((ants.image_read(labels).numpy() > 0).astype("float32"))
    with timing("tuned N4"):  # 8 mm voxels, and a quarter of the iterations
        shrink, convergence = round(8 / min(head.spacing)), {"iters": [20, 20, 10], "tol": 1e-3}
        ants.n4_bias_field_correction(head, mask, shrink_factor=shrink, convergence=convergence)
    with timing("default N4"):
        corrected = ants.n4_bias_field_correction(head, mask)
    for mm in sorted({round(min(head.spacing)), 2}):  # at the scan's resolution, and at ours
        with timing(f"SyN at {mm} mm"):
            fit = ants.registration(templates[mm], corrected * mask, "SyN", outprefix=f"{work}/fit")
    found = ants.apply_transforms(head, atlas, fit["invtransforms"], "nearestNeighbor")
    ants.image_write(found, str(work / f"ants{number}.nii"))
(work / "ants.csv").write_text("\n".join(lines))
