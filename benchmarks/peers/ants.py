"""`preprocess` in ANTsPy: N4, SyN and the atlas carried back. It is given each brain's mask."""

from pathlib import Path

import ants


def preprocess(tuned):
    """By default, at the scan's resolution. Tuned, at 2 mm, with a coarser and shorter N4."""

    def work():
        atlas = ants.image_read("inputs/atlas.nii")
        Path("out").mkdir()
        for scan in sorted(Path("inputs/scans").iterdir()):
            head = ants.image_read(str(scan))
            inside = ants.image_read(f"inputs/masks/{scan.name}").numpy() > 0
            mask, finest = head.new_image_like(inside.astype("float32")), min(head.spacing)
            quick = {"shrink_factor": round(8 / finest)}
            quick["convergence"] = {"iters": [20, 20, 10], "tol": 1e-3}
            brain = ants.n4_bias_field_correction(head, mask, **(quick if tuned else {})) * mask
            template = ants.image_read(f"inputs/template{2 if tuned else round(finest)}.nii")
            fit = ants.registration(template, brain, "SyN", outprefix="out/fit")
            labels = ants.apply_transforms(head, atlas, fit["invtransforms"], "nearestNeighbor")
            ants.image_write(labels, f"out/{scan.name}")

    return work
