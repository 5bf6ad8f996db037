"""Scans on disk: NIfTI, Analyze, MGZ, NRRD, DICOM folders and 2D pictures, read to one form."""

import math
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import Any

import nibabel as nib
import numpy as np
from jaxtyping import Float, Shaped
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from neurojax.errors import InputError
from neurojax.io.files import atomic

MAX_VOXELS = 2**28  # 1 GiB as float32: a 640³ volume, or the frames of a dynamic scan together
SCAN_SUFFIX = re.compile(
    r"\.(?:(?:nii|hdr|img)(?:\.gz)?|mg[hz]|nrrd|nhdr|dcm|png|jpe?g)$", re.IGNORECASE
)
PICTURES = (".png", ".jpg", ".jpeg")
NRRD = (".nrrd", ".nhdr")
NRRD_LOCK = Lock()  # its reader keeps errors in a global, and two at once crash the process
MM_PER_UNIT = {1: 1e3, 3: 1e-3}  # NIfTI's codes for metres and microns
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
DAMAGE = (
    OSError, EOFError, ValueError, RuntimeError, TypeError, KeyError, SyntaxError, zlib.error,
    ImageFileError, HeaderDataError, nib.freesurfer.mghformat.MGHError,
)  # fmt: skip
NO_ORIENTATION = (
    "The header gives no orientation, so left and right are unverified: the axes are taken to "
    "run towards the left, the front and the top."
)


@dataclass(frozen=True)
class Scan:
    """A volume, float32 or for a label map int32, and its map from voxels to RAS millimetres."""

    data: Shaped[np.ndarray, "x y z"]
    affine: Float[np.ndarray, "4 4"]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Header:
    """What is known of a scan without reading its voxels. Frames follow the third axis."""

    shape: tuple[int, ...]
    affine: Float[np.ndarray, "4 4"]
    notes: tuple[str, ...]
    voxels: Callable[[], np.ndarray]


def probe_scan(path: str | Path) -> Header:
    """Read and check a scan's header alone."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: There is no such file. Check the path.")
    with _naming(path):
        if path.is_dir() or path.suffix.lower() in (*NRRD, ".dcm"):
            header = _open_itk(path)
        elif path.suffix.lower() in PICTURES:
            header = _open_picture(path)
        else:
            header = _open_nibabel(path)
    shape, notes = (*header.shape, 1, 1)[: max(3, len(header.shape))], header.notes
    if min(shape) < 1 or math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"{path}: The header claims {' x '.join(map(str, shape))} voxels, and a scan may have "
            f"1 to {MAX_VOXELS:,}. Crop or downsample it, or replace it if it is damaged."
        )
    if not np.isfinite(header.affine).all() or np.linalg.matrix_rank(header.affine[:3, :3]) < 3:
        raise InputError(f"{path}: The header gives no usable voxel size. Convert the scan again.")
    if (frames := math.prod(shape[3:])) > 1:
        notes += (f"Its {frames} frames are averaged.",)
    return replace(header, shape=shape, notes=notes)


def read_scan(path: str | Path, *, labels: bool = False, fill: float = 0.0) -> Scan:
    """A 3D scan on its own grid, with `fill` for NaN and Inf. A label map may be empty."""
    header = probe_scan(path)
    if labels and math.prod(header.shape[3:]) > 1:
        raise InputError(f"{path}: A label map has one frame, but its shape is {header.shape}.")
    with _naming(path):
        data = header.voxels().reshape(*header.shape[:3], -1, order="F")
    if data.dtype.kind not in "biuf":
        raise InputError(f"{path}: Its voxels are colours or complex. Save it in grey levels.")
    notes = header.notes
    if data.dtype.kind == "f" and not (finite := np.isfinite(data)).all():
        fate = "left out" if np.isnan(fill) else f"set to {fill:g}"
        notes += (f"{finite.size - np.count_nonzero(finite):,} NaN or Inf voxels are {fate}.",)
        data = np.where(finite, data, fill)
    if labels:
        return Scan(_whole_numbers(data[..., 0], path), header.affine, notes)
    data = data[..., 0] if data.shape[3] == 1 else data.mean(axis=3, dtype=np.float64)
    if not (low := np.fmin.reduce(data, axis=None)) < np.fmax.reduce(data, axis=None):
        raise InputError(f"{path}: The scan is blank: every voxel is {low:g}. Replace it.")
    return Scan(data.astype(np.float32, copy=False), header.affine, notes)


def read_series(path: str | Path) -> Scan:
    """Every frame, along a fourth axis."""
    header = probe_scan(path)
    with _naming(path):
        data = header.voxels().reshape(*header.shape[:3], -1, order="F")
        return Scan(data.astype(np.float32, casting="same_kind", copy=False), header.affine)


def gradient_files(path: str | Path) -> list[Path]:
    """Where a diffusion image's b-values and directions would be."""
    return [Path(path).with_name(scan_name(path) + end) for end in (".bval", ".bvec")]


def to_ras(scan: Scan) -> Scan:
    """The same voxels, flipped and permuted so that the axes point right, forward and up."""
    turn = nib.io_orientation(scan.affine)
    affine = scan.affine @ nib.orientations.inv_ornt_aff(turn, scan.data.shape)
    return replace(scan, data=nib.apply_orientation(scan.data, turn), affine=affine)


def write_scan(path: str | Path, data: np.ndarray, affine: Float[np.ndarray, "4 4"]) -> None:
    """Write a NIfTI file whose qform and sform agree. Whole numbers stay whole."""
    data = np.asarray(data)
    if data.dtype.kind not in "iu" or data.itemsize == 8:
        kinds: dict[str, type] = {"b": np.uint8, "i": np.int32, "u": np.int32}
        data = data.astype(kinds.get(data.dtype.kind, np.float32), copy=False)
    image = nib.Nifti1Image(data, np.asarray(affine, np.float64))
    image.set_qform(image.affine, "aligned", update_affine=False)
    image.header.set_xyzt_units("mm")
    with atomic(Path(path)) as scratch:
        image.to_filename(scratch)


def scan_name(path: str | Path) -> str:
    """NAME, for NAME.nii.gz and its like."""
    return SCAN_SUFFIX.sub("", Path(path).name)


def scan_files(path: str | Path) -> list[Path]:
    """Every file that holds part of a scan's content."""
    path = Path(path)
    if path.is_dir():
        return sorted(p for p in path.iterdir() if p.is_file() and not p.name.startswith("."))
    if re.search(r"\.(hdr|img)(\.gz)?$", path.name, re.IGNORECASE):
        ends = (".hdr", ".img", ".hdr.gz", ".img.gz", ".mat")
        names = [scan_name(path) + (e.upper() if path.suffix.isupper() else e) for e in ends]
        return [file for file in map(path.with_name, names) if file.exists()] or [path]
    if path.suffix.lower() == ".nhdr":
        named = _nrrd_field(path, "data ?file")
        return [path, *(path.parent / name for name in named if (path.parent / name).exists())]
    return [path, *filter(Path.exists, gradient_files(path))]


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()
        raise InputError(
            f"{path}: The scan is truncated, damaged or of an unknown format "
            f"({cause[-1 if isinstance(error, RuntimeError) else 0].rstrip('.')}). "
            "Copy it again, or convert it to NIfTI."
        ) from error


def _whole_numbers(data: np.ndarray, path: str | Path) -> np.ndarray:
    if data.dtype.kind == "f":
        whole = np.rint(data)
        if np.abs(data - whole).max() > 0.1:  # a slope and an intercept leave a small error
            raise InputError(
                f"{path}: A label map holds whole numbers, but this one has fractions. "
                "Threshold it, or resample the original by nearest neighbour."
            )
        data = whole
    return data.astype(np.int32)


def _open_nibabel(path: Path) -> Header:
    image: Any = nib.load(path, mmap=False)
    if not isinstance(image, nib.AnalyzeImage | nib.MGHImage):  # others scale in ways of their own
        kind = type(image).__name__.removesuffix("Image")
        raise InputError(f"{path}: The {kind} format is not read. Convert the scan to NIfTI.")
    affine, notes = np.array(image.affine, np.float64), []
    if isinstance(image, nib.Nifti1Pair):
        sform, qform = (image.header[f"{form}form_code"] for form in "sq")
        if not sform and not qform:
            notes.append(NO_ORIENTATION)
        elif sform and qform and not np.allclose(affine, other := _qform(image), atol=0.05):
            mirrored = np.linalg.det(affine) * np.linalg.det(other) < 0
            about = " about left and right" if mirrored else ""
            notes.append(f"The qform and sform disagree{about}; the sform is used.")
        affine[:3] *= MM_PER_UNIT.get(int(image.header["xyzt_units"]) % 8, 1.0)
    elif (
        isinstance(image, nib.AnalyzeImage)
        and not path.with_name(f"{scan_name(path)}.mat").exists()
    ):
        notes.append(NO_ORIENTATION)
    elif isinstance(image, nib.MGHImage):
        with nib.openers.ImageOpener(str(path)) as opened:
            if opened.read(30)[28:] == bytes(2):  # goodRASFlag, which nibabel overwrites
                notes.append("The header gives no orientation, so every axis is unverified.")

    def voxels() -> np.ndarray:
        stored: Any = image.dataobj
        file: Any = nib.openers.ImageOpener(stored.file_like)
        with file:
            data = nib.volumeutils.array_from_file(
                stored.shape, stored.dtype, file, stored.offset, mmap=False
            )
            file.read(2**16)  # gzip compares its checksum only on reaching the end
        return nib.volumeutils.apply_read_scaling(data, stored.slope, stored.inter)

    return Header(tuple(map(int, image.shape)), affine, tuple(notes), voxels)


def _qform(image: Any) -> np.ndarray:
    try:
        return image.get_qform()
    except ValueError:  # its quaternion is no rotation
        return np.zeros((4, 4))


def _open_picture(path: Path) -> Header:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as picture:
            turned = picture.format == "JPEG" and picture.getexif().get(0x0112, 1) > 4
            shape = picture.size[::-1] if turned else picture.size
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: {error} Downsample it.") from error

    def voxels() -> np.ndarray:
        with Image.open(path) as picture:
            upright = ImageOps.exif_transpose(picture) if picture.format == "JPEG" else picture
            return np.array(upright.convert("F"))[::-1].T  # x to the right and y upwards

    return Header(shape, np.eye(4), (), voxels)


def _open_itk(path: Path) -> Header:
    import SimpleITK as sitk

    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    files = _dicom_series(path) if path.is_dir() else [str(path)]
    if nrrd := path.suffix.lower() in NRRD:
        _check_nrrd(path)
    alone = NRRD_LOCK if nrrd else nullcontext()
    readers = [sitk.ImageFileReader() for _ in files]
    for reader, file in zip(readers, files, strict=True):
        reader.SetFileName(file)
        with alone:
            reader.ReadImageInformation()
    first = readers[0]
    rank, shape, notes = first.GetDimension(), list(first.GetSize()), []
    spatial = min(rank, 3)
    steps = np.reshape(first.GetDirection(), (rank, rank)) * first.GetSpacing()
    affine = np.eye(4)
    affine[:spatial, :spatial] = steps[:spatial, :spatial]
    affine[:spatial, 3] = first.GetOrigin()[:spatial]
    if len(files) > 1:
        if shape[2] > 1:
            raise InputError(f"{path}: It holds several volumes. Give one file, or use dcm2niix.")
        gaps = np.diff([reader.GetOrigin() for reader in readers], axis=0)
        shape[2], affine[:3, 2] = len(files), gaps.mean(axis=0)
        if np.ptp(gaps, axis=0).max() >= 0.1 * np.linalg.norm(affine[:3, 2]):
            raise InputError(
                f"{path}: The slices are unevenly spaced: some are missing or repeated. Copy the "
                "series again; convert a dynamic series with dcm2niix."
            )
    if not _is_oriented(first, nrrd):
        notes.append(NO_ORIENTATION.replace("front", "back"))
    frames = first.GetNumberOfComponents()

    def voxels() -> np.ndarray:
        # The series reader gives all slices the first one's type, which cuts off fractions.
        with alone:
            data = np.concatenate([sitk.GetArrayFromImage(one.Execute()) for one in readers]).T
        return np.moveaxis(data, 0, -1) if frames > 1 else data

    if frames > 1:
        shape = [*(*shape, 1)[: max(rank, 3)], frames]
    return Header(tuple(shape), LPS_TO_RAS @ affine, tuple(notes), voxels)


def _is_oriented(reader: Any, nrrd: bool) -> bool:
    """ITK turns every anatomical space to LPS, and takes any other, or none, to be LPS already."""
    tags = {
        key: reader.GetMetaData(key)
        for key in {"NRRD_space", "0020|0037"} & set(reader.GetMetaDataKeys())
    }
    if nrrd:
        return tags.get("NRRD_space", "").startswith(("left-", "right-"))
    # An enhanced DICOM file keeps its orientation in a sequence, which is not among the keys.
    unset = not any(reader.GetOrigin()) and np.allclose(reader.GetDirection(), np.eye(3).ravel())
    return bool(tags.get("0020|0037", "").strip()) or not unset


def _nrrd_field(path: Path, name: str) -> list[str]:
    with path.open(encoding="latin-1") as file:
        header = file.read(2**20).partition("\n\n")[0]
    return re.findall(rf"^{name}: *(.+?)\s*$", header, re.MULTILINE)


def _check_nrrd(path: Path) -> None:
    """ITK ignores a header's units, and reads lists of data files that a hash would miss."""
    if set(re.findall(r'[^"\s]+', " ".join(_nrrd_field(path, "space units")))) - {"mm"}:
        raise InputError(f"{path}: Its space units are not mm. Save it in mm.")
    if not all((path.parent / name).is_file() for name in _nrrd_field(path, "data ?file")):
        raise InputError(
            f"{path}: Its data file is missing or in parts. Save it as one .nrrd file."
        )


def _dicom_series(folder: Path) -> list[str]:
    import SimpleITK as sitk

    series = sitk.ImageSeriesReader.GetGDCMSeriesIDs(str(folder))
    if len(series) != 1:
        raise InputError(
            f"{folder}: The folder holds {len(series)} DICOM series. Give a folder with one."
        )
    return list(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder), series[0]))
