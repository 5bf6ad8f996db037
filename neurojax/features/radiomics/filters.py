"""Wavelet and Laplacian-of-Gaussian images, read at the regions' voxels.

A volume has a margin as wide as the filters reach, so a filter along any axis is a weighted sum of
shifted copies of the flat array. The last axis filtered is computed at the wanted voxels alone.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int64

from neurojax.errors import InputError
from neurojax.features.radiomics.compiled import kernel, unsigned
from neurojax.features.radiomics.settings import Settings

Volume = Float[np.ndarray, "x y z"]
Taps = Float[np.ndarray, " taps"]
Values = Float[np.ndarray, " voxels"]

MAX_SIGMA_VOXELS = 20


def reach(settings: Settings, voxel_mm: float) -> int:
    """How many voxels to either side the filters read."""
    taps = [_gaussian_taps(sigma / voxel_mm)[0] for sigma in settings.log_sigmas_mm]
    if settings.wavelet:
        taps.append(_wavelet_taps(settings.wavelet)["L"])
    return max((len(one) // 2 for one in taps), default=0)


def filtered(
    volume: Volume,
    positions: Int64[np.ndarray, " voxels"],
    spacing: Float[np.ndarray, " 3"],
    axes: Sequence[int],
    settings: Settings,
) -> Iterator[tuple[str, Values]]:
    """Each image that the settings ask for, under PyRadiomics' name for it."""
    yield "original", volume.take(positions)
    for sigma_mm in dict.fromkeys(map(float, settings.log_sigmas_mm)):
        name = f"log-sigma-{sigma_mm}-mm-{len(axes)}D".replace(".", "-")
        yield name, _laplacian(volume, positions, axes, sigma_mm / spacing)
    if settings.wavelet:
        yield from _bands("wavelet-", volume, positions, axes, _wavelet_taps(settings.wavelet))


def _wavelet_taps(name: str) -> dict[str, Taps]:
    import pywt

    wavelet = pywt.Wavelet(name)
    return {"L": np.array(wavelet.dec_lo), "H": np.array(wavelet.dec_hi)}


def _bands(
    name: str, volume: Volume, positions: np.ndarray, axes: Sequence[int], bank: dict[str, Taps]
) -> Iterator[tuple[str, Values]]:
    """One level of the undecimated transform, depth first so that few volumes are held."""
    axis, *others = axes
    for letter, taps in bank.items():
        if others:
            band = _convolve(volume, taps, axis)
            yield from _bands(name + letter, band, positions, others, bank)
        else:
            yield name + letter, _convolve_at(volume, taps, axis, positions)


def _gaussian_taps(sigma: float) -> tuple[Taps, Taps]:
    """A Gaussian and σ² times its second derivative, for σ in voxels.

    The derivative uses the sampled moments in place of σ² and 3σ⁴. It then ignores a constant and
    is exact for a parabola, even across slices that are much thicker than σ.
    """
    if sigma > MAX_SIGMA_VOXELS:
        raise InputError(
            f"A LoG sigma spans {sigma:.0f} voxels, and the limit is {MAX_SIGMA_VOXELS}. "
            "Use a smaller one, or resample to larger voxels."
        )
    radius = int(np.ceil(5 * sigma))
    x2 = np.arange(-radius, radius + 1.0) ** 2
    smooth = np.exp(-x2 / (2 * max(sigma, 0.2) ** 2))  # any narrower, and it underflows
    smooth /= smooth.sum()
    curve = smooth * (x2 - smooth @ x2)
    return smooth, curve * 2 * sigma**2 / (curve @ x2)


def _laplacian(
    volume: Volume, positions: np.ndarray, axes: Sequence[int], sigmas: Float[np.ndarray, " 3"]
) -> Values:
    """σ² ∇²(Gaussian ∗ volume). Each axis smooths the terms so far and adds its own."""
    *first, last = axes
    terms = np.zeros(volume.shape)
    for axis in first:
        smooth, curve = _gaussian_taps(sigmas[axis])
        terms = terms if axis == first[0] else _convolve(terms, smooth, axis)
        terms += _convolve(volume, curve, axis)
        volume = _convolve(volume, smooth, axis)
    smooth, curve = _gaussian_taps(sigmas[last])
    return _convolve_at(terms, smooth, last, positions) + _convolve_at(
        volume, curve, last, positions
    )


def _shifts(volume: Volume, taps: Taps, axis: int) -> Int64[np.ndarray, " taps"]:
    return (len(taps) // 2 - np.arange(len(taps))) * (volume.strides[axis] // volume.itemsize)


def _convolve(volume: Volume, taps: Taps, axis: int) -> Volume:
    result = np.zeros(volume.shape)
    _add_shifted(volume.ravel(), taps, _shifts(volume, taps, axis), result.ravel())
    return result


def _convolve_at(volume: Volume, taps: Taps, axis: int, positions: np.ndarray) -> Values:
    result = np.empty(len(positions))
    _gather_shifted(volume.ravel(), taps, _shifts(volume, taps, axis), positions, result)
    return result


@kernel
def _add_shifted(flat: np.ndarray, taps: Taps, shifts: np.ndarray, result: np.ndarray) -> None:
    block, stop = 1024, len(flat) - shifts[0]  # a block stays in the cache for all the taps
    for start in range(-shifts[-1], stop, block):
        for k in range(len(taps)):
            source, target, weight = unsigned(start + shifts[k]), unsigned(start), taps[k]
            for i in range(unsigned(min(block, stop - start))):
                result[target + i] += weight * flat[source + i]


@kernel
def _gather_shifted(
    flat: np.ndarray, taps: Taps, shifts: np.ndarray, positions: np.ndarray, result: np.ndarray
) -> None:
    for voxel in range(len(positions)):
        total = 0.0
        for k in range(len(taps)):
            total += taps[k] * flat[unsigned(positions[voxel] + shifts[k])]
        result[voxel] = total
