import gzip
import locale
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

from neurojax.errors import InputError
from neurojax.io.scans import probe_scan, read_scan, scan_files, scan_name, to_ras, write_scan

AFFINE = np.array([[2.0, 0, 0, -5], [0, 3, 0, -9], [0, 0, 4, -14], [0, 0, 0, 1]])
MIRRORED = np.diag([-1.0, 1, 1, 1]) @ AFFINE
DATA = np.random.default_rng(0).integers(1, 200, (6, 7, 8)).astype(np.float32)


def saved(tmp_path, image, name="scan.nii.gz"):
    nib.save(image, tmp_path / name)
    return tmp_path / name


def assert_is_reference(path):
    scan = to_ras(read_scan(path))
    assert scan.data.dtype == np.float32
    np.testing.assert_array_equal(scan.data, DATA)
    np.testing.assert_allclose(scan.affine, AFFINE, atol=1e-4)
    assert not scan.notes


def turned(codes):
    ornt = nib.orientations
    turn = ornt.ornt_transform(ornt.axcodes2ornt("RAS"), ornt.axcodes2ornt(codes))
    return nib.Nifti1Image(DATA, AFFINE).as_reoriented(turn)


@pytest.mark.parametrize("codes", ["RAS", "LAS", "LPS", "PSR", "ILA"])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".img", ".mgz", ".nrrd", ".nhdr"])
def test_every_orientation_and_format_gives_the_same_scan(tmp_path, codes, suffix):
    path = tmp_path / f"scan{suffix}"
    if suffix in (".nrrd", ".nhdr"):
        sitk.WriteImage(sitk.ReadImage(saved(tmp_path, turned(codes))), path)
    else:
        nib.save(turned(codes), path)
    assert_is_reference(path)
    assert scan_name(path) == "scan"
    assert len(scan_files(path)) == (2 if suffix in (".img", ".nhdr") else 1)


def write_dicom(tmp_path, codes="LPS", slopes=None):
    image = sitk.Cast(sitk.ReadImage(saved(tmp_path, turned(codes))), sitk.sitkInt16)
    folder, writer = tmp_path / "dicom", sitk.ImageFileWriter()
    folder.mkdir()
    before = locale.setlocale(locale.LC_ALL)
    writer.KeepOriginalImageUIDOn()
    axes = np.reshape(image.GetDirection(), (3, 3)).T[:2].ravel()
    for z in range(image.GetDepth()):
        plane = image[:, :, z]
        tags = {
            "0008|0060": ["MR"],
            "0020|000e": ["1.2.3"],
            "0020|0037": axes,
            "0020|0032": image.TransformIndexToPhysicalPoint((0, 0, z)),
        }
        if slopes:
            plane = sitk.Cast(plane, sitk.sitkFloat64) * slopes[z]
            tags |= {"0008|0060": ["CT"], "0028|1052": [0], "0028|1053": [slopes[z]]}
            tags |= {"0028|0100": [16], "0028|0101": [16], "0028|0102": [15], "0028|0103": [1]}
        for tag, values in tags.items():
            plane.SetMetaData(tag, "\\".join(map(str, values)))
        writer.SetFileName(folder / f"{z * 5 % 11}.dcm")  # names say nothing of the order
        writer.Execute(plane)
    locale.setlocale(locale.LC_ALL, before)  # the DICOM writer leaves it at "C"
    return folder


@pytest.mark.parametrize("codes", ["LPS", "LPI", "PIR"])
def test_a_dicom_folder_gives_the_same_scan(tmp_path, codes):
    assert_is_reference(write_dicom(tmp_path, codes))


def test_each_dicom_slice_keeps_its_own_slope(tmp_path):
    slopes = [1, 0.5, 0.25, 2, 0.125, 1, 0.5, 1]
    scan = to_ras(read_scan(write_dicom(tmp_path, slopes=slopes)))
    np.testing.assert_array_equal(scan.data, DATA * slopes)


def test_a_dicom_volume_without_orientation_is_never_silent(tmp_path):
    before = locale.setlocale(locale.LC_ALL)
    sitk.WriteImage(sitk.GetImageFromArray(DATA.astype(np.uint16)), tmp_path / "a.dcm")
    locale.setlocale(locale.LC_ALL, before)
    assert "left and right are unverified" in read_scan(tmp_path / "a.dcm").notes[0]


def write_nrrd(path, space="RAS", more=""):
    header = (
        f"NRRD0004\ntype: float\ndimension: 3\nspace: {space}\nsizes: 6 7 8\nendian: little\n"
        "space directions: (2,0,0) (0,3,0) (0,0,4)\nspace origin: (-5,-9,-14)\nencoding: raw\n"
    )
    path.write_bytes(f"{header}{more}\n".encode() + DATA.tobytes("F"))
    return path


def test_a_nrrd_space_is_followed_and_one_that_is_not_anatomical_is_noted(tmp_path):
    assert_is_reference(
        write_nrrd(path := tmp_path / "a.nrrd", more='space units: "mm" "mm" "mm"\n')
    )
    np.testing.assert_allclose(read_scan(write_nrrd(path, "LAS")).affine, MIRRORED)
    assert "unverified" in read_scan(write_nrrd(path, "scanner-xyz")).notes[0]


@pytest.mark.parametrize(
    ("more", "message"),
    [('space units: "m" "m" "m"\n', "not mm"), ("data file: %d.raw 0 7 1\n", "in parts")],
)
def test_a_nrrd_that_would_be_misread_or_mistaken_for_another_is_refused(tmp_path, more, message):
    for z in range(8):
        (tmp_path / f"{z}.raw").write_bytes(DATA[..., z].tobytes("F"))
    with pytest.raises(InputError, match=message):
        read_scan(write_nrrd(tmp_path / "a.nhdr", more=more))


def test_damaged_nrrd_files_can_be_read_side_by_side(tmp_path):
    path = write_nrrd(tmp_path / "a.nrrd")
    path.write_bytes(path.read_bytes()[:-20])
    with ThreadPoolExecutor(8) as pool:
        reads = [pool.submit(read_scan, path) for _ in range(300)]
    assert all(isinstance(read.exception(), InputError) for read in reads)


@pytest.mark.parametrize(
    "name", ["tiny.mnc", "scaled+tlrc.HEAD", "phantom_EPI_asc_CLEAR_2_1.PAR", "row_major.dconn.nii"]
)
def test_nibabels_other_formats_are_refused(name):
    with pytest.raises(InputError, match="Convert the scan to NIfTI"):
        read_scan(Path(nib.__file__).parent / "tests/data" / name)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image, nib.Spm2AnalyzeImage])
@pytest.mark.parametrize("order", "<>")
def test_our_read_of_the_bytes_equals_nibabels_own(tmp_path, kind, order):
    image = kind(DATA / 7, AFFINE, kind.header_class(endianness=order), dtype=np.int16)
    image.to_filename(path := tmp_path / f"a{kind.valid_exts[0]}")
    assert nib.load(path).dataobj.slope != 1
    np.testing.assert_allclose(read_scan(path).data, nib.load(path).get_fdata(), rtol=1e-6)


def test_a_dicom_series_with_a_missing_slice_is_refused(tmp_path):
    folder = write_dicom(tmp_path)
    (folder / "4.dcm").unlink()
    assert len(scan_files(folder)) == 7
    with pytest.raises(InputError, match="unevenly spaced"):
        read_scan(folder)


@pytest.mark.parametrize(
    ("sform", "qform", "note"),
    [(AFFINE, MIRRORED, "left and right; the sform"), (AFFINE, None, ""), (None, AFFINE, "")],
)
def test_the_sform_wins_and_then_the_qform(tmp_path, sform, qform, note):
    image = nib.Nifti1Image(DATA, None)
    image.header.set_sform(sform, int(sform is not None))
    image.header.set_qform(qform, int(qform is not None))
    scan = read_scan(saved(tmp_path, image))
    np.testing.assert_allclose(scan.affine, AFFINE)
    assert note in "".join(scan.notes) and bool(scan.notes) == bool(note)


@pytest.mark.parametrize(
    ("kind", "name"), [(nib.Nifti1Image, "a.nii"), (nib.AnalyzeImage, "a.img")]
)
def test_no_orientation_is_never_silent(tmp_path, kind, name):
    scan = read_scan(saved(tmp_path, kind(DATA, None), name))
    assert "left and right are unverified" in scan.notes[0]
    assert nib.aff2axcodes(scan.affine) == ("L", "A", "S")


def test_metres_become_millimetres(tmp_path):
    image = nib.Nifti1Image(DATA, np.diag([1e-3, 1e-3, 1e-3, 1]) @ AFFINE)
    image.header.set_xyzt_units("meter")
    assert_is_reference(saved(tmp_path, image))


def test_a_tilted_sheared_scan_round_trips(tmp_path):
    affine = nib.affines.from_matvec(nib.eulerangles.euler2mat(x=np.radians(15))) @ AFFINE
    affine[0, 1] += 1e-4
    write_scan(tmp_path / "a.nii.gz", DATA, affine)
    scan = read_scan(tmp_path / "a.nii.gz")
    np.testing.assert_allclose(scan.affine, affine, atol=1e-6)
    assert not scan.notes


def test_frames_are_squeezed_or_averaged_with_a_note(tmp_path):
    assert_is_reference(saved(tmp_path, nib.Nifti1Image(DATA[..., None], AFFINE)))
    path = saved(tmp_path, nib.Nifti1Image(DATA[..., None] * np.arange(4.0), AFFINE))
    sitk.WriteImage(sitk.ReadImage(path), tmp_path / "frames.nrrd")
    for scan in (read_scan(path), read_scan(tmp_path / "frames.nrrd")):
        np.testing.assert_allclose(scan.data, 1.5 * DATA)
        assert "Its 4 frames are averaged." in scan.notes
    with pytest.raises(InputError, match="one frame"):
        read_scan(path, labels=True)


def test_slope_is_applied_once_and_labels_stay_exact(tmp_path):
    path = saved(tmp_path, nib.Nifti1Image(DATA * 10, AFFINE, dtype=np.int16))
    assert nib.load(path).dataobj.slope != 1
    np.testing.assert_allclose(read_scan(path).data, DATA * 10, atol=0.05)
    np.testing.assert_array_equal(read_scan(path, labels=True).data, DATA * 10)
    write_scan(path, DATA.astype(np.int64) + 2**24, AFFINE)
    np.testing.assert_array_equal(read_scan(path, labels=True).data - 2**24, DATA)
    write_scan(path, DATA / 2, AFFINE)
    with pytest.raises(InputError, match="fractions"):
        read_scan(path, labels=True)


def test_nan_and_inf_are_counted_and_removed(tmp_path):
    data = DATA.copy()
    data[0, 0, :3] = np.nan, np.inf, -np.inf
    scan = read_scan(saved(tmp_path, nib.Nifti1Image(data, AFFINE)))
    np.testing.assert_array_equal(scan.data, np.where(np.isfinite(data), DATA, 0))
    assert scan.notes == ("3 NaN or Inf voxels are set to 0.",)


def test_a_blank_scan_is_refused_but_an_empty_mask_is_not(tmp_path):
    write_scan(tmp_path / "a.nii", DATA < 0, AFFINE)
    assert not read_scan(tmp_path / "a.nii", labels=True).data.any()
    with pytest.raises(InputError, match="a.nii: The scan is blank"):
        read_scan(tmp_path / "a.nii")


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".mgz", ".nrrd", ".png"])
@pytest.mark.parametrize("share", [0, 0.1, 0.7])
def test_a_truncated_scan_is_named(tmp_path, suffix, share):
    path = tmp_path / f"cut{suffix}"
    if suffix == ".png":
        Image.fromarray(DATA.reshape(6, -1).astype(np.uint8)).save(path)
    elif suffix == ".nrrd":
        sitk.WriteImage(sitk.GetImageFromArray(DATA), path)
    else:
        nib.save(nib.Nifti1Image(DATA, AFFINE), path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut{suffix}: The scan is truncated"):
        read_scan(path)


def test_a_flipped_bit_fails_the_checksum(tmp_path):
    image = nib.Nifti1Image(np.tile(DATA, (4, 4, 4)), AFFINE)
    packed = bytearray(gzip.compress(image.to_bytes(), compresslevel=0))
    packed[-100] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(packed)
    with pytest.raises(InputError, match="damaged"):
        read_scan(tmp_path / "a.nii.gz")


def test_an_enormous_header_is_refused_before_allocating(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    for read in (probe_scan, read_scan):
        with pytest.raises(InputError, match="30000 x 30000 x 30000 .* 268,435,456"):
            read(tmp_path / "a.nii")


@pytest.mark.parametrize("mode", ["L", "RGB", "I;16"])
def test_a_picture_is_an_upright_volume_one_voxel_thick(tmp_path, mode):
    pixels = np.zeros((4, 6), np.uint8)
    pixels[0, 1] = 200  # the top row, second from the left
    Image.fromarray(pixels).convert(mode).save(tmp_path / "a.png")
    data = read_scan(tmp_path / "a.png").data
    assert data.shape == (6, 4, 1) and data[1, 3, 0] == pytest.approx(200) == data.sum()


def test_a_bad_quaternion_and_an_mgh_without_orientation_are_read_with_a_note(tmp_path):
    image = nib.Nifti1Image(np.arange(60, dtype=np.float32).reshape(3, 4, 5), np.eye(4))
    image.header["qform_code"], image.header["quatern_b"] = 1, 5
    nib.save(image, tmp_path / "a.nii")
    assert "the sform is used" in read_scan(tmp_path / "a.nii").notes[0]
    nib.save(nib.MGHImage(image.dataobj, np.eye(4)), file := tmp_path / "a.mgh")
    assert not read_scan(file).notes
    file.write_bytes(file.read_bytes()[:28] + bytes(2) + file.read_bytes()[30:])
    assert "no orientation" in read_scan(file).notes[0]
    file.write_bytes(bytes(1000))
    with pytest.raises(InputError, match="damaged"):
        read_scan(file)
