"""One raw scan, in memory, to its transforms, its volumes on the template's grid and its scores."""

from dataclasses import dataclass, field, replace
from functools import cache
from threading import Thread

import numpy as np
from jaxtyping import Float

from neurojax.imaging import quality, tissue, warp
from neurojax.imaging import template as icbm
from neurojax.imaging.align import align_head, near_brain
from neurojax.imaging.carry import pull, seen
from neurojax.imaging.pet import pet_to_t1, pet_to_template
from neurojax.imaging.sampling import Matrix, scaling, separable
from neurojax.io.scans import Scan, to_ras

MM = 2.0
GRID_AFFINE = icbm.grid_affine(MM)


@dataclass(frozen=True)
class Transforms:
    """The template's point x is the scan's `to_scan @ (x + forward(x))`, in RAS millimetres."""

    to_scan: Matrix
    forward: warp.Field
    inverse: warp.Field
    outline: warp.Field  # the inverse of the coarsest fit, which follows the skull and no sulcus
    log_bias: np.ndarray = field(default_factory=lambda: np.zeros(0))  # white matter ends at 1
    tissues: np.ndarray = field(default_factory=lambda: np.zeros(0))  # three means and a spread


@dataclass(frozen=True)
class Outcome:
    """`qc` is "ok" or the reason for a flag. A scan that was flagged early lacks the rest."""

    qc: str
    scores: dict[str, float] = field(default_factory=dict)
    transforms: Transforms | None = None
    volumes: dict[str, Float[np.ndarray, "x y z"]] = field(default_factory=dict)
    picture: np.ndarray | None = None


def above_air(scan: Scan) -> Scan:
    """A scan that was standardised to mean zero, with its air back at zero; any other as it is."""
    air = np.percentile(scan.data[::3, ::3, ::3], 5)
    return replace(scan, data=scan.data - air) if air < 0 else scan


def _upright(scan: Scan) -> Scan:
    scan = to_ras(scan)
    return replace(scan, data=np.ascontiguousarray(scan.data))


def fit_fields(head: Scan, to_scan: Matrix) -> tuple[warp.Field, warp.Field, float]:
    """The coarsest field, the finest, and the local correlation that it reaches."""
    coarse, _ = warp.deform(warp.identity(), head, to_scan, warp.COARSE)
    medium, _ = warp.deform(coarse, head, to_scan, warp.MEDIUM)
    return coarse, *warp.deform(medium, head, to_scan, warp.FINE)


@cache
def _compile_ahead() -> None:
    """Compile the deformation on a spare core, while the first scan's affine map is fitted."""

    def rehearse() -> None:
        blank = Scan(np.ones((2, 2, 2), np.float32), np.eye(4))
        for level in (warp.COARSE, warp.FINE):
            warp.deform(warp.identity(), blank, np.eye(4), level._replace(steps=0))
        warp.invert(warp.identity())

    Thread(target=rehearse).start()


def process_t1(scan: Scan) -> Outcome:
    """Volumes: `image`, corrected and masked, and `grey`, whose sum is the native grey matter's."""
    if (qc := quality.check_grid(scan)) != quality.OK:
        return Outcome(qc)
    _compile_ahead()
    scan = above_air(_upright(scan))
    to_scan, affine_fit = align_head(scan)
    scores = {"affine_fit": affine_fit, "coverage": _coverage(scan, to_scan)}
    if quality.verdict(scores) != quality.OK:
        return _judged(scan, scores, _linear(to_scan), {})
    coarse, forward, scores["fit"] = fit_fields(near_brain(scan, to_scan, MM), to_scan)
    image = pull(scan, to_scan, forward, MM)
    log_bias = tissue.log_bias(image, MM)
    image *= np.exp(-separable(log_bias, icbm.between(tissue.BIAS_MM, MM)))
    white = np.median(image[icbm.template("wm", MM) > 0.9])
    image *= (icbm.template("brain", MM) > 0.5) / white
    (_, grey, _), means, spread = tissue.segment(image, MM)

    swelling = warp.jacobian(forward, MM)
    size = np.linalg.det(to_scan[:3, :3])
    grey *= size * swelling
    scores |= {
        "contrast": _contrast(image),
        "least_jacobian": swelling.min(),
        "brain_ml": size * _cavity_ml(scan, to_scan, coarse),
        "grey_ml": grey.sum() * MM**3 / 1000,
    }
    inverse, outline = (np.asarray(warp.invert(each)) for each in (forward, coarse))
    transforms = Transforms(
        to_scan, forward, inverse, outline, log_bias + np.log(white), np.append(means, spread)
    )
    return _judged(scan, scores, transforms, {"image": image, "grey": grey})


def process_pet(pet: Scan, t1: tuple[Scan, Transforms] | None = None) -> Outcome:
    """The volume `pet`, in its own units, by way of the person's T1 if there is one."""
    if (qc := quality.check_grid(pet)) != quality.OK:
        return Outcome(qc)
    pet = _upright(pet)
    if t1 is None:
        to_scan, fit = pet_to_template(pet)
        transforms = _linear(to_scan)
    else:
        head, fitted = t1
        rigid, fit = pet_to_t1(pet, above_air(_upright(head)), fitted.to_scan, fitted.outline)
        transforms = Transforms(
            rigid @ fitted.to_scan, fitted.forward, fitted.inverse, fitted.outline
        )
    aligned = pull(pet, transforms.to_scan, transforms.forward, MM)
    brain, around = icbm.template("brain", MM) > 0.5, icbm.brain_and_rim(MM, 8.0) == 0
    inside = aligned[brain].mean()
    scores = {
        "pet_fit": fit,
        "pet_coverage": _coverage(pet, transforms.to_scan),
        "uptake": inside / max(aligned[around].mean(), abs(inside) / 100, 1e-30),
    }
    return _judged(pet, scores, transforms, {"pet": aligned * brain})


def _linear(to_scan: Matrix) -> Transforms:
    return Transforms(to_scan, warp.identity(), warp.identity(), warp.identity())


def _cavity_ml(scan: Scan, to_scan: Matrix, coarse: warp.Field) -> float:
    """The mask's volume before the affine map, less whatever skull stripping has set to zero."""
    mm = warp.FIELD_MM
    present = Scan((scan.data[::2, ::2, ::2] != 0).astype(np.float32), scan.affine @ scaling(2, 0))
    cavity = separable((icbm.cavity() > 0.5).astype(np.float32), icbm.between(2.0, mm))
    inside = np.minimum(cavity, pull(present, to_scan, coarse, mm))
    return float(np.sum(warp.jacobian(coarse) * inside) * mm**3 / 1000)


def _contrast(image: np.ndarray) -> float:
    """How well intensity tells white matter from grey, where the template has no fluid."""
    grey, white = icbm.template("gm", MM), icbm.template("wm", MM)
    solid = grey + white > 0.9
    return float(np.corrcoef(image[solid], white[solid])[0, 1])


def _coverage(scan: Scan, to_scan: Matrix) -> float:
    return float(seen(scan, to_scan, 4.0)[icbm.template("brain", 4.0) > 0.5].mean())


def _judged(scan: Scan, scores: dict, transforms: Transforms, volumes: dict) -> Outcome:
    scores = {name: round(float(value), 3) for name, value in scores.items()}
    picture = quality.picture(scan, transforms.to_scan, transforms.outline, transforms.inverse)
    return Outcome(quality.verdict(scores), scores, transforms, volumes, picture)
