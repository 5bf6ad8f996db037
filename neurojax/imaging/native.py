"""What a registration gives on a scan's own grid: its mask, atlas labels, and any template map."""

from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Shaped
from scipy import ndimage

from neurojax.imaging import template as icbm
from neurojax.imaging import warp
from neurojax.imaging.atlas import DEFAULT_ATLAS, FLUID, GROUPS, load_atlas, tissue_atlas
from neurojax.imaging.carry import BLOCK, push, push_volume
from neurojax.imaging.pipeline import Transforms, above_air
from neurojax.imaging.sampling import Matrix, sample
from neurojax.imaging.store import Registered
from neurojax.imaging.tissue import BIAS_MM
from neurojax.io.scans import Scan, read_scan

DOUBT = 1.5  # widens the tissues' spread, since a voxel on a border mixes two


class Native:
    """A registered scan and its transforms, read once for any number of results."""

    def __init__(self, scan: Scan, transforms: Transforms) -> None:
        self.scan, self.transforms = scan, transforms

    @classmethod
    def of(cls, result: Registered) -> "Native":
        """Raises InputError if the scan is flagged."""
        transforms = result.transforms()
        return cls(read_scan(result.scan), transforms)

    def carry(self, volume: Scan) -> Shaped[np.ndarray, "x y z"]:
        """A template-space volume on any grid; whole numbers are labels, and stay whole."""
        return push_volume(volume, self.transforms.inverse, self.transforms.to_scan, self.scan)

    @cached_property
    def mask(self) -> np.ndarray:
        """The inside of the skull: brain and fluid."""
        cavity, fitted = Scan(icbm.cavity(), icbm.grid_affine(2.0)), self.transforms
        mask = push_volume(cavity, fitted.outline, fitted.to_scan, self.scan) > 0.5
        if np.mean(self.scan.data[mask] == 0) > 0.01:  # the skull has been stripped already
            return ndimage.binary_fill_holes(mask & (self.scan.data != 0))
        return mask

    @cached_property
    def corrected(self) -> np.ndarray:
        """A T1 without its bias field, with white matter at 1; zero outside the mask."""
        fitted = self.transforms
        gain = Scan(np.exp(-fitted.log_bias), icbm.grid_affine(BIAS_MM))
        native = push_volume(gain, fitted.inverse, fitted.to_scan, self.scan, self.mask)
        return above_air(self.scan).data * native * self.mask

    def labels(self, atlas: str = DEFAULT_ATLAS) -> np.ndarray:
        """An atlas's labels. On a T1, Neuromorphometrics fills the mask and follows its tissues."""
        if atlas != DEFAULT_ATLAS:
            return self.carry(load_atlas(atlas).labels)
        fitted, maps = self.transforms, tissue_atlas()
        inverse = warp.compose(fitted.inverse, maps.field)
        priors, nearest = jax.device_put((maps.priors, maps.nearest))
        if fitted.tissues.size:
            values, (*means, spread) = self.corrected, fitted.tissues
        else:  # a PET says nothing of tissues
            values, means, spread = np.zeros_like(self.scan.data), [0, 0, 0], 1.0
        expected = np.interp([level for level, _ in GROUPS], range(3), means)

        def read(voxels: list[Array], window: tuple[slice, ...]) -> Array:
            block = np.zeros(BLOCK, np.float32)
            block[*map(slice, values[window].shape)] = values[window]
            return _vote(priors, nearest, voxels, block, expected, DOUBT * float(spread))

        labels = push(read, maps.affine, inverse, fitted.to_scan, self.scan, np.int16, self.mask)
        return np.where(labels == 0, FLUID, labels) * self.mask


@jax.jit
def _vote(
    priors: Array,
    nearest: Array,
    voxels: list[Array],
    values: Array,
    expected: Array,
    spread: float,
) -> Array:
    """The nearest label of the group of tissues that is likeliest, by Bayes' rule."""
    values = jnp.clip(values, expected.min(), expected.max())
    belief = [
        sample(prior, voxels) * jnp.exp(-0.5 * ((values - mean) / spread) ** 2)
        for prior, mean in zip(priors, expected, strict=True)
    ]
    return sample(nearest, [jnp.argmax(jnp.stack(belief), axis=0), *voxels], order=0)


def to_native(result: Registered, volume: np.ndarray, affine: Matrix) -> Scan:
    """A template-space map, on any grid, carried onto the scan's own grid."""
    native = Native.of(result)
    return Scan(native.carry(Scan(volume, affine)), native.scan.affine)


def native_labels(result: Registered, atlas: str = DEFAULT_ATLAS) -> Scan:
    """An atlas on the scan's own grid; `atlas.load_atlas(atlas).names` names its regions."""
    native = Native.of(result)
    return Scan(native.labels(atlas), native.scan.affine)
