"""Radiomics in PyRadiomics, which is given each region already cut out, with diagnostics off."""

import numpy as np
import radiomics
import SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor


def extract(regions, **options):
    """`options` are those of neurojax's `Settings`."""
    with np.load("inputs/head.npz") as head:
        image, labels, spacing = head["image"], head["labels"], head["spacing"].tolist()
        boxes = head["boxes"]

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
    if "wavelet" in options:
        extractor.enableImageTypeByName("Wavelet")
    if sigmas:
        extractor.enableImageTypeByName("LoG", customArgs={"sigma": sigmas})
    pairs = []
    for region in regions:
        box = tuple(slice(max(start - 3, 0), stop + 3) for start, stop in boxes[region])
        box = ... if sigmas or mm else box  # coif1 reaches three voxels, and those further
        pairs.append((to_itk(image[box]), to_itk(np.uint8(labels[box] == region))))

    def work():
        rows = [extractor.execute(*pair) for pair in pairs]
        return {name: [float(row[name]) for row in rows] for name in rows[0]}

    return work
