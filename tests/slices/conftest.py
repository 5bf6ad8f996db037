import numpy as np
import pytest
from scipy import ndimage


def draw_stack(seed, slices=6, side=96):
    """One invented person: an oval whose folds change slowly from slice to slice, in bytes."""
    noise = np.random.default_rng(seed).normal(size=(slices, side, side))
    folds = ndimage.gaussian_filter(noise, (1.5, 1.2, 1.2), mode="constant")
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    inside = np.hypot(x / 0.68, y / 0.85) < 1
    return np.uint8(inside * (140 + 90 * np.tanh(folds / folds.std())))


@pytest.fixture(scope="session")
def stack():
    return draw_stack
