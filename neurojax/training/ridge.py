"""Ridge regression that finds out how focal a signal is, with honest scores for its own rows.

Ageing is spread over the whole brain, and early disease sits in a few voxels. Each expert
weights an input by a power of its correlation with the target, from 0 (plain ridge) upwards.
Experts and penalties are averaged by their cross-validated fit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

PLAIN = (0,)
FOCUSED = (0, 2, 8)
REFITTED = 7  # no power: this expert reweights inputs by their own slopes, and so nears a lasso
SPARSE = (*FOCUSED, REFITTED)
PENALTIES = np.logspace(-3, 1.5, 10)  # in units of the mean squared length of a row
MOST_RELEVANT = 4096  # the inputs that a focused expert keeps
SEGMENTS = 5  # of a link

Link = dict[str, np.ndarray]
Inputs = Float[np.ndarray, "n inputs"]
Outputs = Float[np.ndarray, "n targets"]
Weights = Float[np.ndarray, " n"]


class Ridge(NamedTuple):
    slopes: Float[np.ndarray, "inputs targets"]
    intercept: Float[np.ndarray, " targets"]
    held_out: Outputs  # each row's score from the fit that left its part out


def fit_ridge(
    x: Inputs, y: Outputs, weights: Weights, parts: Int[np.ndarray, " n"], powers: Sequence[int]
) -> Ridge:
    """Weighted least squares on standardised inputs. `parts` are the folds for choosing."""
    weights = weights / weights.sum()
    x_mean, y_mean = np.asarray(weights, np.float32) @ x, weights @ y
    x, y = x - x_mean, y - y_mean
    experts = [_expert(x, y, weights, parts, power) for power in powers]
    slopes, scores = (np.concatenate(each) for each in zip(*experts, strict=True))
    # Where few people cannot tell them apart, favour focus and a strong penalty.
    prior = np.outer(1 + np.array(powers), np.minimum(PENALTIES, 3) ** 0.5).ravel()
    shares = _shares(scores, y, weights, prior, len(np.unique(parts)) > 1)
    slope = np.tensordot(shares, slopes, 1)
    return Ridge(slope, y_mean - x_mean @ slope, y_mean + np.tensordot(shares, scores, 1))


def ridge_path(
    x: Inputs, y: Outputs, weights: Weights, penalties: np.ndarray = PENALTIES
) -> Float[np.ndarray, "penalties inputs targets"]:
    """Slopes with no intercept, for every penalty, from one decomposition of the smaller Gram."""
    root = np.sqrt(weights / weights.mean())[:, None]
    x, y = x * root.astype(x.dtype), y * root
    wide = x.shape[1] > len(x)
    values, vectors = np.linalg.eigh(np.asarray(x @ x.T if wide else x.T @ x, np.float64))
    ridges = penalties[:, None] * max(values.sum() / len(x), 1e-12)
    rotated = vectors.T @ (y if wide else x.T @ y)
    solved = vectors @ (rotated / (np.maximum(values, 0) + ridges)[..., None])
    return _times(x.T, solved) if wide else solved


def _expert(
    x: Inputs, y: Outputs, weights: Weights, parts: np.ndarray, power: int
) -> tuple[Float[np.ndarray, "penalties inputs targets"], Float[np.ndarray, "penalties n targets"]]:
    """Slopes from all rows, and each part's scores from the others, choice of inputs included."""
    scores = np.zeros((len(PENALTIES), *y.shape))
    small = x if power else _row_space(x)
    for part in np.unique(parts) if len(np.unique(parts)) > 1 else []:
        out = parts == part
        share = weights * ~out / weights[~out].sum()
        chosen, emphasis = _relevance(small, y - share @ y, share, power)
        inputs = small.take(chosen, axis=1) * emphasis
        inputs -= np.asarray(share, np.float32) @ inputs
        slopes = ridge_path(inputs[~out], (y - share @ y)[~out], share[~out])
        scores[:, out] = _times(inputs[out], slopes)
    chosen, emphasis = _relevance(x, y, weights, power)
    slopes = np.zeros((len(PENALTIES), x.shape[1], y.shape[1]), np.float32)
    inputs = x.take(chosen, axis=1) * emphasis if power else x
    slopes[:, chosen] = emphasis[:, None] * ridge_path(inputs, y, weights)
    return slopes, scores


def _relevance(
    x: Inputs, y: Outputs, weights: Weights, power: int
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs that an expert keeps, and what it multiplies each by."""
    if not power:
        return np.arange(x.shape[1]), np.ones(x.shape[1], np.float32)
    strength = np.linalg.norm(np.asarray(weights * y.T, np.float32) @ x, axis=0)
    kept = min(MOST_RELEVANT, len(strength))
    chosen = np.sort(np.argpartition(strength, -kept)[-kept:])
    if power == REFITTED:
        return chosen, _refitted(x.take(chosen, axis=1), y, weights)
    relative = strength[chosen] / max(strength.max(), 1e-12)
    return chosen, np.maximum(relative, 1e-2) ** np.float32(power / 2)


def _refitted(x: Inputs, y: Outputs, weights: Weights) -> Float[np.ndarray, " inputs"]:
    x, y, weights = (
        each[weights > 0] for each in (x - np.asarray(weights, np.float32) @ x, y, weights)
    )
    emphasis = np.ones(x.shape[1], np.float32)
    for _ in range(3):
        slopes = emphasis[:, None] * ridge_path(x * emphasis, y, weights, np.ones(1))[0]
        sizes = np.linalg.norm(slopes, axis=1)
        emphasis = np.asarray(np.maximum(sizes / max(sizes.max(), 1e-12), 1e-4) ** 0.5, np.float32)
    return emphasis


def _row_space(x: Inputs) -> Float[np.ndarray, "n k"]:
    """No more columns than rows, with the same inner products: all that plain ridge needs."""
    if x.shape[1] <= len(x):
        return x
    values, vectors = np.linalg.eigh(np.asarray(x @ x.T, np.float64))
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)), np.float32)


def _times(matrix: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """`matrix @ stack`, as one product in the matrix's precision."""
    return np.moveaxis(np.tensordot(matrix, stack.astype(matrix.dtype), (1, 1)), 0, 1)


def _shares(
    scores: np.ndarray, y: Outputs, weights: Weights, prior: np.ndarray, tested: bool
) -> np.ndarray:
    """Each candidate's weight in the average, times the gain that undoes its shrinkage."""
    if not tested:
        return prior / prior.sum()
    agreement = np.einsum("cnt,nt,n->c", scores, y, weights)
    power = np.einsum("cnt,cnt,n->c", scores, scores, weights) + 1e-30
    total = np.einsum("nt,nt,n->", y, y, weights) + 1e-30
    # The floor keeps a ranking where a small sample shows none.
    correlation = np.clip(agreement / np.sqrt(power * total), 0.02, 1 - 1e-9)
    # A quarter of the Gaussian log-likelihood: candidates are judged on few people, so hedge.
    evidence = -np.log1p(-(correlation**2)) / (8 * np.sum(weights**2))
    shares = prior * np.exp(evidence - evidence.max())
    return shares / shares.sum() * correlation * np.sqrt(total / np.maximum(power, 1e-12 * total))


def fit_link(scores: Float[np.ndarray, " n"], y: Float[np.ndarray, " n"]) -> Link:
    """An increasing, piecewise linear curve from held-out scores to their target.

    A brain changes slowly in early adult life and fast later, so a linear score bends with age.
    """
    from scipy.optimize import nnls

    knots = np.quantile(scores, np.arange(1, SEGMENTS) / SEGMENTS)
    pieces = _pieces(scores[:, None], knots)[:, 0]
    prior = np.eye(SEGMENTS) * scores.std()  # one person's worth of belief in a straight line
    design = np.vstack([pieces - pieces.mean(0), prior])
    slopes, _ = nnls(design, np.concatenate([y - y.mean(), prior.sum(1)]))
    return {"knots": knots, "slopes": slopes, "at_0": np.array(y.mean() - pieces.mean(0) @ slopes)}


def linked(link: Link | None, scores: Outputs) -> Outputs:
    return (
        scores if link is None else link["at_0"] + _pieces(scores, link["knots"]) @ link["slopes"]
    )


def _pieces(scores: Outputs, knots: np.ndarray) -> Float[np.ndarray, "n targets segments"]:
    return np.clip(scores[..., None], np.r_[-np.inf, knots], np.r_[knots, np.inf])
