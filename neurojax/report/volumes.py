"""Volumes cut in up to three planes, with the person's left on the left."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from nibabel import orientations
from nibabel.affines import apply_affine, voxel_sizes

from neurojax.report.canvas import PAGE_WIDTH, Drawing, colour_bar, panel_grid

Volume = Float[np.ndarray, "x y z"]
PLANES = {0: (1, 2, "PA"), 1: (0, 2, "LR"), 2: (0, 1, "LR")}  # axis cut: across, up, side marks
THIN = 0.25  # a plane with one side shorter than this share of the longest is a useless sliver
# Clear at zero, so that the anatomy shows wherever nothing changes.
SIGNED = LinearSegmentedColormap.from_list(
    "signed",
    [
        (0.0, "#9be4ff"), (0.25, "#0a6cffe6"), (0.47, "#0a6cff00"),
        (0.53, "#f2400000"), (0.75, "#f24000e6"), (1.0, "#ffe14d"),
    ],
)  # fmt: skip


def draw_volumes(arrays: Mapping[str, np.ndarray], options: Mapping[str, Any]) -> Iterator[Drawing]:
    """A signed map is cut through its own peak, and the rest where the first signed map is."""
    volumes, affine = to_ras(arrays, np.array(options.get("affine", np.eye(4)), float))
    signed = [title for title in volumes if title in (options.get("signed") or ())]
    background = volumes.get(options.get("background", ""))
    first = next(iter(volumes.values()))
    extent = first.shape * voxel_sizes(affine)
    cuts = planes(first.shape, extent)
    shared = peak(volumes[signed[0]], background) if signed else _centre(first)
    windows = _windows({title: v for title, v in volumes.items() if title not in signed})
    span = sum(extent[PLANES[cut][0]] for cut in cuts), max(extent[PLANES[c][1]] for c in cuts)
    most = 2 if len(cuts) > 1 or len(volumes) == 4 else 3
    columns = 1 if len(cuts) > 1 and len(volumes) <= 3 else min(len(volumes), most)
    gap = 0.75 if signed else 0.15
    width = min(PAGE_WIDTH / columns - gap, 6.0 if len(cuts) > 1 else 3.2, 3.4 * span[0] / span[1])
    size = (width, width * span[1] / span[0])
    figure, axes = panel_grid(list(volumes), columns, size, left=0, below=0.3, right=gap, gap=gap)
    for ax, (title, volume) in zip(axes, volumes.items(), strict=True):
        layers, at = [(volume, windows.get(title))], shared
        if title in signed:
            at, limit = peak(volume, background), float(np.abs(volume).max()) or 1.0
            scale = ScalarMappable(Normalize(-limit, limit), SIGNED)
            under = [] if background is None else [(background, _window(background, dim=True))]
            layers = [*under, (volume, scale)]
            colour_bar(ax, scale)
            ax.child_axes[-1].set_facecolor("#555555")
        _panel(ax, layers, at, cuts, extent, affine)
        ax.set(xlim=(0, span[0]), ylim=(-span[1] / 2, span[1] / 2), xticks=[], yticks=[])
    flat = min(first.shape) == 1
    caption = "L and R are the person's sides, as the scans' headers give them" + (
        "; a picture file has no header, so check them." if flat else "."
    )
    if signed:
        caption += " Each difference is cut through its peak."
    yield Drawing(figure, caption=caption)


def to_ras(
    arrays: Mapping[str, np.ndarray], affine: Float[np.ndarray, "4 4"]
) -> tuple[dict[str, Volume], Float[np.ndarray, "4 4"]]:
    turn = orientations.io_orientation(affine)
    finite = {title: np.where(np.isfinite(v), v, 0).astype(float) for title, v in arrays.items()}
    shape = next(iter(finite.values())).shape
    turned = {title: orientations.apply_orientation(v, turn) for title, v in finite.items()}
    return turned, affine @ orientations.inv_ornt_aff(turn, shape)


def planes(shape: tuple[int, ...], extent_mm: Float[np.ndarray, "3"]) -> list[int]:
    """The axes to cut across: all three, or only the thin one of a slab or slice."""
    if min(shape) == 1:
        return [int(np.argmin(shape))]
    return [int(extent_mm.argmin())] if extent_mm.min() < THIN * extent_mm.max() else [1, 2, 0]


def peak(volume: Volume, background: Volume | None) -> tuple[int, ...]:
    """The largest difference inside the anatomy: a cut through the air would show nothing."""
    if background is not None:
        low, high = _window(background).get_clim()
        volume = volume * (background > low + 0.1 * (high - low))
    if not volume.any():
        return _centre(volume)
    return tuple(map(int, np.unravel_index(np.abs(volume).argmax(), volume.shape)))


def _centre(volume: Volume) -> tuple[int, ...]:
    """The centre of what stands above the background."""
    inside = volume > volume.mean()
    if not inside.any():
        return tuple(n // 2 for n in volume.shape)
    return tuple(round(index.mean()) for index in np.nonzero(inside))


def _window(volume: Volume, dim: bool = False) -> ScalarMappable:
    """Grey from the lowest value to the 99.5th percentile of the rest."""
    low = float(volume.min())
    high = np.percentile(volume[volume > low], 99.5) if volume.max() > low else low + 1
    return ScalarMappable(Normalize(low, low + (high - low) * (1.35 if dim else 1)), "gray")


def _windows(volumes: dict[str, Volume]) -> dict[str, ScalarMappable]:
    """Volumes of like range share one scale of greys, so that a difference seen is real."""
    own = {title: _window(volume) for title, volume in volumes.items()}
    limits = np.array([window.get_clim() for window in own.values()]).reshape(-1, 2)
    if not own or np.ptp(limits) > 2 * np.ptp(limits, axis=1).min():
        return own
    return dict.fromkeys(own, ScalarMappable(Normalize(limits.min(), limits.max()), "gray"))


def _panel(
    ax: Axes,
    layers: list[tuple[Volume, Any]],
    at: tuple[int, ...],
    cuts: list[int],
    extent: Float[np.ndarray, "3"],
    affine: Float[np.ndarray, "4 4"],
) -> None:
    ax.set_facecolor("black")
    ax.spines[:].set_visible(False)
    left, world = 0.0, apply_affine(affine, at)
    for cut in cuts:
        across, up, marks = PLANES[cut]
        width = extent[across]
        box = (left, left + width, -extent[up] / 2, extent[up] / 2)
        picture = np.zeros(3)
        for volume, scale in layers:
            colours = scale.to_rgba(volume.take(at[cut], axis=cut).T)
            picture = colours[..., 3:] * colours[..., :3] + (1 - colours[..., 3:]) * picture
        ax.imshow(picture.clip(0, 1), extent=box, origin="lower", interpolation="none")
        style: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "size": 8, "ha": "center"}
        for mark, share in zip(marks, (0.08, 0.92), strict=True):
            ax.text(left + share * width, 0.97, mark, color="white", va="top", **style)
        if layers[0][0].shape[cut] > 1:
            place = f"{'xyz'[cut]} = {round(world[cut])} mm"
            ax.text(left + width / 2, -0.03, place, va="top", **style)
        if left:
            ax.axvline(left, color="white", linewidth=1)
        left += width
