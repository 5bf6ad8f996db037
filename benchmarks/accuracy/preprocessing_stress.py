"""Does the pipeline hold on awkward heads, and flag what is no T1 head? All changes are simulated.

python benchmarks/accuracy/preprocessing_stress.py DATA [SUBJECT ...]
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from preprocessing import HIPPOCAMPUS, VENTRICLES, dice, overlaps
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neurojax.imaging.native import Native
from neurojax.imaging.pipeline import process_pet, process_t1
from neurojax.io.parallel import on_all_cores
from neurojax.io.scans import Scan, read_scan, to_ras

SUBJECTS = ("IXI033", "IXI252", "IXI327", "IXI518")  # none was used in development
GREY = (31, 32, 36, 37, 38, 39, *HIPPOCAMPUS, *range(100, 208))
WHITE, FLUID = (40, 41, *range(81, 96)), (4, 11, 46, 49, 50, *VENTRICLES)


def resampled(head, labels, voxels):
    """Both volumes, read at these voxel coordinates."""
    data = ndimage.map_coordinates(head.data, voxels, order=1)
    return Scan(data, head.affine), ndimage.map_coordinates(labels, voxels, order=0)


def padded(head, labels, widths):
    shift = nib.affines.from_matvec(np.eye(3), [-before for before, _ in widths])
    return Scan(np.pad(head.data, widths), head.affine @ shift), np.pad(labels, widths)


def moved(head, labels, degrees=(0, 0, 0), voxels=(0, 0, 0)):
    """The head moves inside a wider field of view, and the header does not tell."""
    head, labels = padded(head, labels, [(20, 20)] * 3)
    turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    centre, points = np.array(labels.shape) / 2, np.indices(labels.shape).T
    return resampled(head, labels, ((points - centre - voxels) @ turn + centre).T)


def biased(head, labels):
    """A gain that varies about fourfold across the brain."""
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, n) for n in labels.shape), indexing="ij")
    gain = np.exp(0.5 * x + 0.6 * y - 0.5 * z + 0.5 * x * y + 0.4 * np.cos(3 * y))
    return Scan(head.data * gain.astype(np.float32), head.affine), labels


def atrophied(head, labels):
    """Ventricles swell some fourfold, hippocampi shrink, and the cortex sinks from the skull."""
    fluid = np.percentile(head.data[np.isin(labels, VENTRICLES)], 30)
    depth = ndimage.distance_transform_edt(labels > 0)
    ventricles = ndimage.gaussian_filter(np.isin(labels, (49, 50, *VENTRICLES)) * 1.0, 4)
    flow = np.stack(np.gradient(np.sqrt(ventricles + 1e-3)))
    flow *= 0.45 / np.linalg.norm(flow, axis=0).max() * np.minimum(1, depth / 6)
    voxels = np.indices(labels.shape, float)
    for _ in range(12):
        voxels += [ndimage.map_coordinates(part, voxels, order=1) for part in flow]
    head, labels = resampled(head, labels, voxels)
    near_fluid = ndimage.binary_dilation(np.isin(labels, FLUID))
    lost = near_fluid & np.isin(labels, GREY) | (depth > 0) & (depth < 2.5)
    data = np.where(lost, fluid, head.data).astype(np.float32)
    return Scan(data, head.affine), np.where(lost, 46, labels)


def long_neck(head, labels):
    """A further 160 mm of neck, with bright shoulders."""
    head, labels = padded(head, labels, [(30, 30), (0, 0), (80, 0)])
    head.data[:, :, :80] = head.data[:, :, 86:87]
    head.data[:, 20:90, :35] = np.percentile(head.data, 98)
    return head, labels


def defaced(head, labels):
    _, y, z = np.indices(labels.shape)
    _, middle_y, middle_z = ndimage.center_of_mass(labels > 0)
    face = (y - middle_y > z - middle_z + 30) & ~ndimage.binary_dilation(labels > 0, iterations=2)
    return Scan(head.data * ~face, head.affine), labels


def stored_otherwise(head, labels):
    turn = np.array([[2, -1], [0, -1], [1, 1]])
    affine = head.affine @ nib.orientations.inv_ornt_aff(turn, labels.shape)
    return Scan(nib.apply_orientation(head.data, turn), affine), nib.apply_orientation(labels, turn)


def changed(head, data):
    return Scan(np.asarray(data, np.float32), head.affine)


def noisy(head, labels):
    noise = np.random.default_rng(10).normal(0, 0.12, (2, *labels.shape))
    noise *= np.median(head.data[np.isin(labels, WHITE)])
    return changed(head, np.hypot(head.data + noise[0], noise[1])), labels


def thick_slices(head, labels):
    thick = head.affine @ nib.affines.from_matvec(np.diag([1, 1, 3]), [0, 0, 1])
    data = ndimage.uniform_filter1d(head.data, 3)[:, :, 1::3]
    return Scan(data, thick), labels[:, :, 1::3]


def repainted(head, labels, fluid, grey, white, scalp):
    """The same head in another contrast."""
    data = scalp * head.data / np.percentile(head.data, 98)
    data[labels > 0] = (grey + white) / 2
    for numbers, value in ((FLUID, fluid), (GREY, grey), (WHITE, white)):
        data[np.isin(labels, numbers)] = value
    noise = np.random.default_rng(10).normal(0, 0.02, labels.shape)
    return changed(head, np.abs(ndimage.gaussian_filter(data, 0.5) + noise)), labels


def blobs(head, labels):
    noise = ndimage.gaussian_filter(np.random.default_rng(10).normal(size=labels.shape), 3)
    return changed(
        head, np.maximum(0, 1 + noise / noise.std() / 2) * (head.data > head.data.mean())
    )


AWKWARD = {
    "as it is": lambda head, labels: (head, labels),
    "stored in another orientation": stored_otherwise,
    "25° pitch": lambda *both: moved(*both, degrees=(25, 0, 0)),
    "-25° pitch": lambda *both: moved(*both, degrees=(-25, 0, 0)),
    "25° roll and 25° yaw": lambda *both: moved(*both, degrees=(0, 25, 25)),
    "40 mm shift": lambda *both: moved(*both, voxels=(10, -10, 14)),
    "strong bias": biased,
    "severe atrophy": atrophied,
    "atrophy, bias and tilt": lambda *both: moved(*biased(*atrophied(*both)), degrees=(25, 0, 0)),
    "skull-stripped": lambda head, labels: (changed(head, head.data * (labels > 0)), labels),
    "defaced": defaced,
    "long neck": long_neck,
    "6 mm slices": thick_slices,
    "12% noise": noisy,
    "z-scored": lambda h, labels: (changed(h, (h.data - h.data.mean()) / h.data.std()), labels),
}
WRONG = {
    "T2-like": lambda *both: repainted(*both, 1.0, 0.55, 0.4, 0.6),
    "FLAIR-like": lambda *both: repainted(*both, 0.15, 1.0, 0.75, 0.8),
    "no brain": lambda head, labels: (blobs(head, labels), labels),
    "upside down": lambda head, labels: (changed(head, head.data[:, :, ::-1]), labels),
    "back to front": lambda head, labels: (changed(head, head.data[:, ::-1]), labels),
    "top cut off": lambda head, labels: (
        changed(head, head.data[:, :, : round(ndimage.center_of_mass(labels > 0)[2]) + 12]),
        labels,
    ),
}
TRACERS = {  # fluid, grey, white, scalp; and the striatum
    "FDG": ((0.05, 1.0, 0.3, 0.2), 1.1),
    "amyloid": ((0.05, 0.5, 1.0, 0.3), 0.6),
    "DaT": ((0.1, 1.0, 1.0, 0.6), 6.0),
}


def score(job):
    case, change, head, labels = job
    head, labels = change(head, labels)
    outcome = process_t1(head)
    row = {"case": case, "passed": outcome.qc == "ok", **outcome.scores}
    if case in WRONG or not row["passed"]:
        return row, None
    voxel_ml = abs(np.linalg.det(head.affine)) / 1000
    found = Native(head, outcome.transforms).labels()
    row |= overlaps(found, labels) | {
        "true ventricle ml": np.isin(labels, VENTRICLES).sum() * voxel_ml
    }
    row["hippocampus size"] = np.isin(found, HIPPOCAMPUS).sum() / np.isin(labels, HIPPOCAMPUS).sum()
    return row, to_ras(Scan(found, head.affine)).data


def pet_errors(head, labels):
    """Each tracer, blurred to 8 mm and moved: how far from its true place is the brain put?"""
    t1 = (head, process_t1(head).transforms)
    brain = nib.affines.apply_affine(head.affine, np.argwhere(labels > 0)[::50])
    rng = np.random.default_rng(10)
    for tracer, (levels, striatum) in TRACERS.items():
        uptake = repainted(head, labels, *levels)[0].data
        uptake[np.isin(labels, (23, 30, 36, 37, 57, 58))] = striatum
        turn = Rotation.from_euler("xyz", rng.uniform(-15, 15, 3), degrees=True).as_matrix()
        rigid = nib.affines.from_matvec(turn, rng.uniform(-100, 100, 3))
        counts = rng.poisson(20 * ndimage.gaussian_filter(uptake, 1.5)).astype(np.float32)
        pet = Scan(ndimage.gaussian_filter(counts, 0.8), rigid @ head.affine)
        for route, outcome in (("by T1", process_pet(pet, t1)), ("alone", process_pet(pet))):
            error = np.linalg.inv(rigid) @ outcome.transforms.to_scan @ np.linalg.inv(t1[1].to_scan)
            mm = np.linalg.norm(nib.affines.apply_affine(error, brain) - brain, axis=1).mean()
            yield {
                "case": f"{tracer} {route}",
                "passed": outcome.qc == "ok",
                "mm": mm,
            } | outcome.scores


def summary(rows):
    groups = pd.DataFrame(rows).groupby("case", sort=False)
    return groups.agg(["mean", "min", "max"]).round(3).stack().to_string(na_rep="")


def main(data, subjects):
    folder = Path(data) / "ixi_heads"
    cohort = pd.read_csv(folder / "cohort.csv")
    rows, pets = [], []
    for person in cohort[cohort.subject.str.startswith(tuple(subjects))].itertuples():
        head = to_ras(read_scan(folder / person.image))
        labels = to_ras(read_scan(folder / person.segmentation, labels=True)).data
        jobs = [(case, change, head, labels) for case, change in (AWKWARD | WRONG).items()]
        results = on_all_cores(score, jobs, person.subject)
        (_, first), (turned, second) = results[:2]
        turned["least agreement"] = min(dice(first == n, second == n) for n in np.unique(first))
        rows += [row for row, _ in results]
        pets += pet_errors(head, labels)
    print(summary(rows), summary(pets), sep="\n\n")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:] or SUBJECTS)
