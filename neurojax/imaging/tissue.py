"""The bias field, and the grey matter, white matter and fluid of a corrected brain."""

import numpy as np
from jaxtyping import Float

from neurojax.imaging import template as icbm
from neurojax.imaging.sampling import separable

BIAS_MM = 16 / 3


def log_bias(aligned: Float[np.ndarray, "x y z"], mm: float) -> Float[np.ndarray, "i j k"]:
    """N4's log bias field for a registered scan, on the template grid `BIAS_MM`.

    N4 sees white matter only, relative to the template. That histogram has one peak, so few
    iterations are enough, and a loss of grey matter is never mistaken for bias.
    """
    import SimpleITK as sitk

    few = separable(aligned, icbm.between(mm, BIAS_MM)) / np.maximum(
        icbm.template("t1", BIAS_MM), 0.1
    )
    white = (icbm.template("wm", BIAS_MM) > 0.65) & (few > 0)
    image = sitk.GetImageFromArray(np.maximum(few, 1e-3 * np.median(few[white])))
    corrector = sitk.N4BiasFieldCorrectionImageFilter()
    corrector.SetMaximumNumberOfIterations([10, 10, 6])
    corrector.SetBiasFieldFullWidthAtHalfMaximum(0.3)
    corrector.SetNumberOfThreads(1)  # scans run side by side
    corrector.SetNumberOfWorkUnits(1)
    corrector.Execute(image, sitk.GetImageFromArray(white.astype(np.uint8)))
    return sitk.GetArrayFromImage(corrector.GetLogBiasFieldAsImage(image))


def likelihoods(
    values: Float[np.ndarray, " voxels"], means: Float[np.ndarray, " 3"], spread: float
) -> Float[np.ndarray, "3 voxels"]:
    """Fluid, grey and white matter share one spread, so brighter never means a darker tissue."""
    values = np.clip(values, means.min() - spread, means.max() + spread)
    return np.exp(-0.5 * ((values - means[:, None]) / spread) ** 2) + 1e-12


def segment(
    aligned: Float[np.ndarray, "x y z"], mm: float
) -> tuple[Float[np.ndarray, "3 x y z"], Float[np.ndarray, " 3"], float]:
    """Probabilities of fluid, grey and white matter on a template grid; their means and spread.

    A Gaussian mixture, fitted by expectation-maximisation under the template's tissue maps.
    """
    brain = icbm.template("brain", mm) > 0.5
    grey, white = (icbm.template(name, mm)[brain] for name in ("gm", "wm"))
    prior = np.stack([np.maximum(0, 1 - grey - white), grey, white])
    values = aligned[brain]
    few, belief = values[::11], prior[:, ::11] ** 4
    prior += 0.1  # an atrophied brain has fluid where the template has none
    for _ in range(8):
        means = belief @ few / belief.sum(1)
        spread = float(np.sqrt(np.sum(belief * (few - means[:, None]) ** 2) / belief.sum())) + 1e-3
        belief = prior[:, ::11] * likelihoods(few, means, spread)
        belief /= belief.sum(0)
    belief = prior * likelihoods(values, means, spread)
    tissues = np.zeros((3, *brain.shape), np.float32)
    tissues[:, brain] = belief / belief.sum(0)
    return tissues, means, spread
