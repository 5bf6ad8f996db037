"""Against IBSI's digital phantom and PyRadiomics' stored values."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from neurojax.features.radiomics import Settings, extract
from neurojax.features.radiomics.grid import bounding_box, resample

IBSI_IDS = {
    "shape": """MeshVolume RNU0 VoxelVolume YEKZ SurfaceArea C0JK SurfaceVolumeRatio 2PR5
        Sphericity QCFX Maximum3DDiameter L0JK MajorAxisLength TDIC MinorAxisLength P9VJ
        LeastAxisLength 7J51 Elongation Q3CK Flatness N17B""",
    "firstorder": """Mean Q4LE Variance ECT3 Skewness KE2A Kurtosis IPH6 Median Y12H Minimum 1GSF
        10Percentile QG58 90Percentile 8DWT Maximum 84IY InterquartileRange SALO Range 2OJQ
        MeanAbsoluteDeviation 4FUA RobustMeanAbsoluteDeviation 1128 Energy N8CA
        RootMeanSquared 5ZWQ Entropy TLU2 Uniformity BJ5W""",
    "glcm": """MaximumProbability GYBY JointAverage 60VM SumSquares UR99 JointEntropy TU9B
        DifferenceAverage TF7R DifferenceVariance D3YU DifferenceEntropy NTRS SumAverage ZGXS
        SumEntropy P6QZ JointEnergy 8ZQL Contrast ACUI Id IB1Z Idn NDRX Idm WF0Z Idmn 1QCO
        InverseVariance E8JP Correlation NI2N Autocorrelation QWB0 ClusterTendency DG8W
        ClusterShade 7NFM ClusterProminence AE86 Imc1 R8DG Imc2 JN9H""",
    "glrlm": """ShortRunEmphasis 22OV LongRunEmphasis W4KF LowGrayLevelRunEmphasis V3SW
        HighGrayLevelRunEmphasis G3QZ ShortRunLowGrayLevelEmphasis HTZT
        ShortRunHighGrayLevelEmphasis GD3A LongRunLowGrayLevelEmphasis IVPO
        LongRunHighGrayLevelEmphasis 3KUM GrayLevelNonUniformity R5YN
        GrayLevelNonUniformityNormalized OVBL RunLengthNonUniformity W92Y
        RunLengthNonUniformityNormalized IC23 RunPercentage 9ZK5 GrayLevelVariance 8CE5
        RunVariance SXLW RunEntropy HJ9O""",
    "glszm": """SmallAreaEmphasis none LargeAreaEmphasis 48P8 LowGrayLevelZoneEmphasis XMSY
        HighGrayLevelZoneEmphasis 5GN9 SmallAreaLowGrayLevelEmphasis 5RAI
        SmallAreaHighGrayLevelEmphasis HW1V LargeAreaLowGrayLevelEmphasis YH51
        LargeAreaHighGrayLevelEmphasis J17V GrayLevelNonUniformity JNSA
        GrayLevelNonUniformityNormalized Y1RO SizeZoneNonUniformity 4JP3
        SizeZoneNonUniformityNormalized VB3A ZonePercentage P30P GrayLevelVariance BYLV
        ZoneVariance 3NSA ZoneEntropy GU8N""",
    "gldm": """SmallDependenceEmphasis SODN LargeDependenceEmphasis IMOQ LowGrayLevelEmphasis TL9H
        HighGrayLevelEmphasis OAE7 SmallDependenceLowGrayLevelEmphasis EQ3F
        SmallDependenceHighGrayLevelEmphasis JA6D LargeDependenceLowGrayLevelEmphasis NBZI
        LargeDependenceHighGrayLevelEmphasis 9QMG GrayLevelNonUniformity FP8K
        DependenceNonUniformity Z87G DependenceNonUniformityNormalized OKJI
        GrayLevelVariance 1PFV DependenceVariance DNX2 DependenceEntropy FCBV""",
    "ngtdm": "Coarseness QCDE Contrast 65HE Busyness NQ30 Complexity HDEZ Strength 1X9X",
}
COLUMN_OF = {
    code: f"original_{family}_{name}"
    for family, text in IBSI_IDS.items()
    for name, code in zip(text.split()[::2], text.split()[1::2], strict=True)
}


def test_every_value_that_ibsi_gives_for_our_features_is_met(real_data):
    folder = real_data / "ibsi_phantom"
    image, mask = (
        np.asarray(nib.load(folder / f"{n}.nii.gz").dataobj) for n in ("phantom", "mask")
    )
    reference = pd.read_csv(folder / "reference_values.csv", dtype={"ibsi_id": str})
    reference.loc[reference.feature.str.strip() == "Small zone emphasis", "ibsi_id"] = "none"
    reference = reference[reference.ibsi_id.isin(COLUMN_OF)].fillna({"aggregation": "3D"})
    for aggregation, rows in reference.groupby("aggregation"):
        dimensions, _, how = aggregation.partition(", ")
        merge = how in ("merged", "slice-merged")
        settings = Settings(bin_width=1, dimensions=dimensions, merge_directions=merge)
        ours = extract(image, mask.astype(int), (2, 2, 2), settings).table.loc[1]
        for row in rows.itertuples():
            value, name = ours[COLUMN_OF[row.ibsi_id]], (aggregation, row.feature)
            if np.isnan(row.tolerance):
                assert float(f"{value:.3g}") == row.value, name
            else:
                assert abs(value - row.value) <= row.tolerance, name
    assert (reference.ibsi_id.nunique(), len(reference)) == (102, 367)


@pytest.fixture(scope="module")
def brain(real_data):
    folder = real_data / "pyradiomics_brain1"
    image, mask = (sitk.ReadImage(folder / f"brain1_{name}.nrrd") for name in ("image", "label"))
    files = sorted(folder.glob("baseline_*.csv"))
    stored = pd.concat(
        pd.read_csv(file, index_col=0).filter(like="original_", axis=0) for file in files
    )
    stored = stored[stored.index.str.startswith("original_")].astype(float)
    arrays = [sitk.GetArrayFromImage(one).T for one in (image, mask)]
    return arrays[0].astype(float), arrays[1], image.GetSpacing(), stored


# PyRadiomics meshes voxels that touch only along an edge differently; see docs/radiomics.md.
FROM_THE_MESH = [
    f"original_shape_{name}"
    for name in ("MeshVolume", "SurfaceArea", "SurfaceVolumeRatio", "Sphericity")
]


@pytest.mark.parametrize(
    "case, options, count",
    [
        ("brain1", {}, 107),
        ("brain1_2d", {"dimensions": "2.5D"}, 75),
        ("brain1_FBN", {"bins": 64, "bin_width": None, "like_pyradiomics": False}, 75),
        ("brain1_combined", {"merge_directions": True}, 40),
        ("brain1_flatRegion", {"bin_width": 5000}, 75),
        ("brain1_normalization", {"bin_width": 5}, 93),
        ("brain1_resegmentation", {"outlier_sigmas": 3}, 93),
        ("brain1_resampling", {}, 107),
        ("brain1_shape2D", {"families": ["shape2D"]}, 9),
    ],
)
def test_pyradiomics_stored_values(brain, case, options, count):
    image, mask, spacing, stored = brain
    settings = Settings(**{"bin_width": 25, "like_pyradiomics": True} | options)
    if case == "brain1_normalization":
        image = (image - image.mean()) / image.std(ddof=1) * 100
    if case == "brain1_resampling":  # PyRadiomics truncates the result to the image's int16
        steps, box = 2 / np.array(spacing), bounding_box(mask > 0)
        image, mask = resample(image, mask, steps, box, np.ones(3, int), align_corners=True)
        image, spacing = np.trunc(image), (2, 2, 2)
    if case == "brain1_shape2D":
        mask = mask * (np.arange(mask.shape[2]) == 16)
    ours = extract(image, mask, spacing, settings).table.loc[1].copy()
    if case == "brain1":  # stored with 2000 added to the intensities in these features
        shifted = ours.filter(regex="firstorder_(.*Energy|RootMeanSquared)").index
        ours[shifted] = extract(image + 2000, mask, spacing, settings).table.loc[1, shifted]
        assert len(ours) == 107
    expected = stored[case].dropna()
    assert len(expected) == count
    for name, value in expected.items():
        tolerance = 3e-3 if name in FROM_THE_MESH else 1e-6
        assert ours[name] == pytest.approx(value, rel=tolerance, abs=1e-9), name
