"""Radiomics beside PyRadiomics 3.0.1: speed, agreement and the cold start, on one thread each.

    python benchmarks/radiomics.py [speed] [agreement] [start]

The scan is a real 1 mm head under its registered atlas. PyRadiomics is built on first use, which
needs a C compiler. It is given each region already cut out, with its diagnostics off.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PEER = Path(__file__).parent / ".peers/pyradiomics/bin/python"
DATA = Path(os.environ.get("NEUROJAX_TEST_DATA", Path(__file__).parent / "../../shared/data"))
HEAD = DATA / "single_scans/IXI533-Guys-1066-T1.nii.gz"
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"], "1"
)
HIPPOCAMPUS, WHITE_MATTER = 48, 45
INTENSITY = ["firstorder", "glcm", "glrlm", "glszm", "gldm", "ngtdm"]


def box_around(mask, margin):
    return tuple(slice(max(at.min() - margin, 0), at.max() + margin + 1) for at in mask.nonzero())


def ours(image, labels, spacing, regions, options):
    from neurojax.features.radiomics import Settings, extract

    settings = Settings(like_pyradiomics=True, **options)
    return lambda: extract(image, labels, spacing, settings, regions).table


def theirs(image, labels, spacing, regions, options):
    import radiomics
    import SimpleITK as sitk
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    def to_itk(array):
        volume = sitk.GetImageFromArray(array.T)
        volume.SetSpacing(spacing)
        return volume

    radiomics.setVerbosity(50)
    sigmas, mm = options.get("log_sigmas_mm"), options.get("resample_mm")
    extractor = RadiomicsFeatureExtractor(
        **({"binWidth": options["bin_width"]} if "bin_width" in options else {"binCount": 32}),
        additionalInfo=False,
        force2D="dimensions" in options,
        resampledPixelSpacing=mm and [mm] * 3,
    )
    if "families" in options:
        extractor.enableFeatureClassByName("shape", False)
    if "wavelet" in options:
        extractor.enableImageTypeByName("Wavelet")
    if sigmas:
        extractor.enableImageTypeByName("LoG", customArgs={"sigma": sigmas})
    pairs = []
    for region in regions:
        mask = (labels == region).astype(np.uint8)
        box = ... if sigmas or mm else box_around(mask, 3)  # coif1 reaches three voxels
        pairs.append((to_itk(image[box]), to_itk(mask[box])))
    return lambda: [extractor.execute(*pair) for pair in pairs]


def work(tool, jobs, budget):
    """In each tool's own interpreter: the median seconds and the values of every job."""
    for file, regions, options in jobs:
        with np.load(file) as case:
            arrays = case["image"], case["labels"], case["spacing"].tolist()
        run, seconds = {"ours": ours, "theirs": theirs}[tool](*arrays, regions, options), []
        while sum(seconds) <= budget:
            start = time.perf_counter()
            rows = run()
            seconds.append(time.perf_counter() - start)
        rows = rows.to_dict("records") if tool == "ours" else rows
        print(json.dumps([np.median(seconds), rows], default=float))


def both(jobs, budget=0.0):
    """The first job is run twice, and the first of those is dropped as a warm-up."""
    answers = []
    for python, tool in [(sys.executable, "ours"), (PEER, "theirs")]:
        command = [python, "-P", __file__, "work", json.dumps([tool, [jobs[0], *jobs], budget])]
        lines = subprocess.check_output(command, env=os.environ | ONE_THREAD).splitlines()
        answers.append([json.loads(line) for line in lines[1:]])
    return zip(*answers, strict=True)


def gaps(one, other):
    """Relative differences by feature, the largest over the regions."""
    assert one[0].keys() == other[0].keys(), one[0].keys() ^ other[0].keys()
    a, b = (np.array([[row[name] for name in one[0]] for row in rows]) for rows in (one, other))
    return dict(zip(one[0], (np.abs(a - b) / (np.abs(b) + 1e-9)).max(axis=0), strict=True))


def speed(folder, labels):
    cortex = [int(number) for number in np.unique(labels) if number >= 100]
    cases = {
        "one hippocampus": (f"{folder}/box.npz", [HIPPOCAMPUS]),
        "100 regions": (f"{folder}/head.npz", [47, 48, 31, 32, *cortex][:100]),
        "one large region": (f"{folder}/head.npz", [WHITE_MATTER]),
    }
    wavelets = {"wavelet": "coif1"}
    jobs = [(name, *case, options) for name, case in cases.items() for options in (wavelets, {})]
    jobs.append(("the same, no shape", *cases["one large region"], {"families": INTENSITY}))
    for job, (mine, peer) in zip(jobs, both([job[1:] for job in jobs], 1.5), strict=True):
        apart = gaps(mine[1], peer[1])
        print(
            f"{job[0]:19}{np.isin(labels, job[2]).sum():9,} voxels {len(apart):4} features "
            f"{1e3 * mine[0]:8.1f} ms against {1e3 * peer[0]:8.1f} ms: {peer[0] / mine[0]:5.1f}x; "
            f"{sum(gap < 1e-4 for gap in apart.values())} agree to 1e-4 in every region"
        )


def agreement(folder, labels):
    cases = [
        {"wavelet": "coif1"},
        {"wavelet": "coif1", "bin_width": 5},
        {"wavelet": "coif1", "dimensions": "2.5D"},
        {"resample_mm": 1.37},
        {"log_sigmas_mm": [1.0]},
        {"log_sigmas_mm": [3.0]},
    ]
    jobs = [(f"{folder}/wide.npz", [HIPPOCAMPUS], options) for options in cases]
    for options, (mine, peer) in zip(cases, both(jobs), strict=True):
        apart = gaps(mine[1], peer[1])
        beyond = sorted((gap, name) for name, gap in apart.items() if not gap < 1e-4)
        print(f"{options}: {len(apart) - len(beyond)} of {len(apart)} agree to 1e-4")
        if beyond:
            print(f"  the rest: median {beyond[len(beyond) // 2][0]:.1e}, and at most")
            print(*(f"    {gap:.1e} {name}" for gap, name in beyond[-4:]), sep="\n")


def start(folder, labels):
    """A new process, reading files, for one hippocampus in the whole head."""
    scan, mask = f"{folder}/head.nii.gz", f"{folder}/mask.nii.gz"
    launch = Path(__file__).parent.parent / "launch.py"
    mine = [sys.executable, launch, "features", scan, f"--mask={mask}", f"--out={folder}/ours.csv"]
    script = (
        "from radiomics.featureextractor import RadiomicsFeatureExtractor as Extractor;"
        f"print(Extractor(binCount=32, additionalInfo=False).execute({scan!r}, {mask!r}))"
    )
    peer = [PEER, "-c", script]
    runs = [("compiling", mine), *[("ours", mine), ("PyRadiomics", peer)] * 3]
    for name, command in runs:
        begun = time.perf_counter()
        settings = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/numba"}
        subprocess.run(command, env=settings, check=True, capture_output=True, cwd=folder)
        print(f"{name:12}{time.perf_counter() - begun:6.2f} s")


def build_peer():
    needs = "numpy<2 setuptools<80 wheel versioneer SimpleITK PyWavelets pykwalify six"
    subprocess.check_call([sys.executable, "-m", "venv", PEER.parent.parent])
    for packages in (needs.split(), ["--no-build-isolation", "pyradiomics==3.0.1"]):
        subprocess.check_call([PEER, "-m", "pip", "install", "--quiet", *packages])


def write_cases(folder):
    from nibabel.affines import voxel_sizes

    from neurojax.imaging.native import native_labels
    from neurojax.imaging.store import registered
    from neurojax.io.scans import read_scan, to_ras, write_scan

    scan, labels = to_ras(read_scan(HEAD)), to_ras(native_labels(registered(HEAD))).data
    mask, spacing = labels == HIPPOCAMPUS, voxel_sizes(scan.affine)
    for name, box in {
        "head": ...,
        "box": box_around(mask, 3),
        "wide": box_around(mask, 30),
    }.items():
        image = scan.data[box].astype(float)  # PyRadiomics would filter float32 in float32
        np.savez(f"{folder}/{name}.npz", image=image, labels=labels[box], spacing=spacing)
    write_scan(f"{folder}/head.nii.gz", scan.data, scan.affine)
    write_scan(f"{folder}/mask.nii.gz", mask, scan.affine)
    return labels


if __name__ == "__main__":
    if sys.argv[1:2] == ["work"]:
        sys.exit(work(*json.loads(sys.argv[2])))
    if not PEER.exists():
        build_peer()
    parts = {"speed": speed, "agreement": agreement, "start": start}
    with tempfile.TemporaryDirectory() as scratch:
        atlas = write_cases(scratch)
        for part in sys.argv[1:] or parts:
            parts[part](scratch, atlas)
