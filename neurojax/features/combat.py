"""ComBat: take each site's shift and spread out of every feature.

The model is value = mean + covariates @ slopes + offset[site] + spread[site] * noise. The fit
needs only sums over rows, and the transform looks at one row at a time.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from neurojax.errors import InputError
from neurojax.records import Model

MIN_PEOPLE = 5  # with fewer, a site's mean is mostly its people's own, disease included
DONORS = 2000  # features that make up a non-parametric prior
BLOCK = 2**19  # numbers worked on at once, which stay in the processor's cache
CONSTANT = 1e-12  # a sum of squares this far below its source is rounding error

Prior = Literal["parametric", "nonparametric", "none"]
type Names = Sequence[str] | np.ndarray | pd.Series
Features = Float[np.ndarray, " features"]


@dataclass(frozen=True)
class Moments:
    """One site's means and centred sums of products, for values y and covariates x.

    Those of x alone have a last axis of one, unless blank cells make them differ by feature.
    """

    count: Features
    y: Features
    yy: Features
    xy: Float[np.ndarray, "covariates features"]
    x: Float[np.ndarray, "covariates #features"]
    xx: Float[np.ndarray, "covariates covariates #features"]
    usable: Bool[np.ndarray, " features"]


def fit_combat(
    values: Float[np.ndarray, "rows ..."] | Iterable[Float[np.ndarray, "chunk ..."]],
    site: Names,
    covariates: Float[np.ndarray, "rows covariates"] | None = None,
    *,
    people: Names | None = None,
    prior: Prior = "parametric",
    mean_only: bool = False,
    reference: str = "",
) -> Model:
    """Estimate site effects from an array of rows, or from its chunks in order.

    Differences that `covariates` explain are kept; a blank one takes its site's mean. Sites are
    moved to their pooled mean and variance, or to those of `reference`. Rows whose site is blank
    or has under `MIN_PEOPLE` people are left out, as is a feature at a site where it is constant.
    """
    if prior not in get_args(Prior):
        raise InputError(f"ComBat has no prior {prior!r}. Use one of {', '.join(get_args(Prior))}.")
    site = np.asarray(site, str)
    sizes = pd.Series(np.arange(len(site)) if people is None else np.asarray(people))
    sizes = sizes.groupby(site).nunique().drop("", errors="ignore")
    sites = sizes.index[sizes >= MIN_PEOPLE].tolist()
    if reference and reference not in sites:
        raise InputError(
            f"The reference site {reference!r} has {sizes.get(reference, 0)} training people and "
            f"needs {MIN_PEOPLE} in every fold. Choose one of {sites}, or no reference."
        )
    if len(sites) < 2:
        return {"sites": []}
    index = pd.Index(sites).get_indexer(site)
    design = _fill(np.empty((len(site), 0)) if covariates is None else covariates, index)
    chunks = [values] if isinstance(values, np.ndarray) else values
    moments = _moments(chunks, index, design)
    anchor = sites.index(reference) if reference else None
    model = _estimate(moments, anchor, prior, mean_only)
    own = [design[index == at] for at in range(len(sites))]
    return model | {
        "sites": sites,
        "covariate_means": np.stack([rows.mean(axis=0) for rows in own]),
        "covariances": np.stack([_covariance(rows) for rows in own]),
    }


def apply_combat(
    model: Model,
    values: Float[np.ndarray, "rows ..."],
    site: Names,
    covariates: Float[np.ndarray, "rows covariates"] | None = None,
) -> Float[np.ndarray, "rows ..."]:
    """Harmonise each row. Blank cells, and rows of a site not in `model["sites"]`, do not change.

    A row without covariates gets the linear map that gives its site the same mean and variance
    as the full transform does. So a row's age or diagnosis is never needed.
    """
    if len(site) != len(values):
        raise ValueError(f"values has {len(values)} rows and site has {len(site)}.")
    index = pd.Index(model["sites"], dtype=object).get_indexer(np.asarray(site, str))
    result = np.empty(values.shape, np.result_type(values.dtype, np.float32))
    result[index < 0] = values[index < 0]
    known = np.zeros(len(index), bool) if covariates is None else np.isfinite(covariates).all(1)
    for at in np.unique(index[index >= 0]):
        for given in np.unique(known[index == at]):
            scale, shift, slopes = _linear_map(model, at, given)
            for rows in _blocks(np.flatnonzero((index == at) & (known == given)), len(scale)):
                block = values[rows].reshape(len(rows), len(scale)) * scale
                block += shift
                if given and covariates is not None:
                    block += covariates[rows] @ slopes
                result[rows] = block.reshape(-1, *values.shape[1:])
    return result


def _linear_map(model: Model, at: int, given: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The three terms of: result = value * scale + shift + covariates @ slopes."""
    spread, slopes, centre = model["spread"][at], model["slopes"], model["mean"]
    if given:
        scale = 1 / spread
    else:
        # The covariates' part of a site's variance is biology, which no scanner stretched.
        kept = (model["covariances"][at] @ slopes * slopes).sum(axis=0)
        scale = np.sqrt((kept + model["variance"]) / (kept + model["variance"] * spread**2))
        centre = centre + model["covariate_means"][at] @ slopes
    return scale, centre * (1 - scale) - model["offset"][at] * scale, slopes * (1 - scale)


def _blocks(rows: Int[np.ndarray, " rows"], width: int) -> Iterator[Int[np.ndarray, " block"]]:
    size = max(1, BLOCK // max(width, 1))
    return (rows[start : start + size] for start in range(0, len(rows), size))


def _fill(covariates: np.ndarray, index: Int[np.ndarray, " rows"]) -> np.ndarray:
    table = pd.DataFrame(np.asarray(covariates, float))
    if table.isna().to_numpy().any():
        table = table.fillna(table.groupby(index).transform("mean")).fillna(table.mean()).fillna(0)
    return table.to_numpy(float)


def _covariance(rows: Float[np.ndarray, "rows k"]) -> Float[np.ndarray, "k k"]:
    centred = rows - rows.mean(axis=0)
    return centred.T @ centred / len(rows)


def _moments(
    chunks: Iterable[np.ndarray], index: Int[np.ndarray, " rows"], design: np.ndarray
) -> list[Moments]:
    """One pass over the rows. Memory grows with sites and features, and not with rows."""
    centre = design[index >= 0].mean(axis=0)
    terms = np.column_stack([np.ones(len(design)), design - centre])
    sums: dict[int, list[np.ndarray]] = {}
    origins: dict[int, Features] = {}  # sums about a site's first values lose no digits
    start = 0
    for chunk in chunks:
        here, width = index[start : start + len(chunk)], int(np.prod(chunk.shape[1:]))
        for at in np.unique(here[here >= 0]):
            for rows in _blocks(np.flatnonzero(here == at), width):
                block = chunk[rows].reshape(len(rows), width).astype(float, copy=False)
                if at not in origins:
                    origins[at] = np.nan_to_num(np.fmax.reduce(block), posinf=0, neginf=0)
                block -= origins[at]
                new = _sums(block, terms[start + rows])
                sums[at] = [
                    old + more for old, more in zip(sums.get(at, [0] * 3), new, strict=True)
                ]
        start += len(chunk)
    if start != len(index):
        raise ValueError(f"values has {start} rows and site has {len(index)}.")
    return [_centre(sums.pop(at), origins[at], centre) for at in sorted(origins)]


def _sums(block: Float[np.ndarray, "rows features"], terms: np.ndarray) -> list[np.ndarray]:
    squares = np.einsum("rf,rf->f", block, block)
    if np.isfinite(squares).all():
        return [(terms.T @ terms)[..., None], terms.T @ block, squares]
    seen = np.isfinite(block)
    block = np.where(seen, block, 0)
    gram = np.tensordot(terms[:, :, None] * terms[:, None], seen.astype(float), (0, 0))
    return [gram, terms.T @ block, np.einsum("rf,rf->f", block, block)]


def _centre(sums: Sequence[np.ndarray], origin: Features, centre: np.ndarray) -> Moments:
    gram, products, squares = sums
    count = np.maximum(gram[0, 0], 1)
    x, y = gram[0, 1:] / count, products[0] / count
    yy, xy = squares - count * y**2, products[1:] - count * x * y
    xx = gram[1:, 1:] - count * x * x[:, None]
    usable = (count >= MIN_PEOPLE) & (yy > CONSTANT * squares)
    return Moments(count * usable, y + origin, yy, xy, x + centre[:, None], xx, usable)


def _slopes(moments: Sequence[Moments]) -> Float[np.ndarray, "covariates features"]:
    """Least squares within sites. A covariate that varies only between sites gets no slope."""
    xy = np.sum([site.xy * site.usable for site in moments], axis=0)
    xx = sum(site.xx * site.usable for site in moments)
    size = sum(site.count * (site.x**2 + 1e-30) for site in moments) + np.einsum("kkf->kf", xx)
    # Solving for unit covariates lets one small ridge serve whatever their scale.
    unit = np.sqrt(np.where(size > 0, size, 1))
    gram = (xx / unit / unit[:, None]).T + CONSTANT * np.eye(len(xy))
    return np.linalg.solve(gram, (xy / unit).T[..., None])[..., 0].T / unit


def _estimate(
    moments: Sequence[Moments], anchor: int | None, prior: Prior, mean_only: bool
) -> Model:
    slopes = _slopes(moments)
    count = np.stack([site.count for site in moments])
    level = np.stack([site.y - (site.x * slopes).sum(axis=0) for site in moments])
    squares = np.stack([_residual_squares(site, slopes) for site in moments])
    usable = (count > 0) & (squares > 1e3 * CONSTANT * np.stack([site.yy for site in moments]))
    target = usable if anchor is None else usable & (np.arange(len(count)) == anchor)[:, None]
    usable = usable & (usable.sum(axis=0) > 1) & target.any(axis=0)
    total = np.maximum((count * target).sum(axis=0), 1)
    mean = (count * level * target).sum(axis=0) / total
    variance = np.where(usable.any(axis=0), (squares * target).sum(axis=0) / total, 1)

    offset, spread = np.zeros(count.shape), np.ones(count.shape)
    for at, kept in enumerate(usable):
        if at != anchor:
            deviation = np.sqrt(variance[kept])
            shift = (level[at, kept] - mean[kept]) / deviation
            shift, ratio = _shrink(
                shift, squares[at, kept] / variance[kept], count[at, kept], prior, mean_only
            )
            offset[at, kept], spread[at, kept] = shift * deviation, np.sqrt(ratio)
    return {
        "mean": mean,
        "slopes": slopes,
        "variance": variance,
        "offset": offset,
        "spread": spread,
    }


def _residual_squares(site: Moments, slopes: Float[np.ndarray, "covariates features"]) -> Features:
    return site.yy + (slopes * ((site.xx * slopes).sum(axis=1) - 2 * site.xy)).sum(axis=0)


def _shrink(
    shift: Features, squares: Features, count: Features, prior: Prior, mean_only: bool
) -> tuple[Features, Features]:
    """A site's standardised shifts and variance ratios, drawn towards its other features'."""
    ratio = np.ones(len(shift)) if mean_only else squares / (count - 1)
    if prior == "none" or len(shift) < 2:
        return shift, ratio
    if prior == "nonparametric":
        return _nonparametric(shift, ratio, squares, count)
    centre, width = shift.mean(), shift.var(ddof=1)
    if mean_only:  # as in the authors' code, which takes the site to be one person here
        return (width * shift + centre) / (width + 1), ratio
    # A normal prior on shifts and an inverse gamma on ratios, both fitted by their moments.
    m, v = ratio.mean(), ratio.var(ddof=1)
    for _ in range(1000):
        shrunk = (width * count * shift + ratio * centre) / (width * count + ratio)
        error = squares + count * (shift - shrunk) ** 2
        ratio, previous = (v * (error / 2 + m) + m**3) / (v * (count / 2 + 1) + m**2), ratio
        if np.abs(ratio / previous - 1).max() < 1e-7:
            break
    return shrunk, ratio


def _nonparametric(
    shift: Features, ratio: Features, squares: Features, count: Features
) -> tuple[Features, Features]:
    """The other features' estimates, averaged by how well each explains this feature's values."""
    features = np.arange(len(shift))
    donors = np.random.default_rng(0).permutation(features)[:DONORS]
    g, d = shift[donors], ratio[donors]
    # The log likelihood is linear in each feature's sums, so it is one matrix product.
    sums = np.column_stack([count, count * shift, squares + count * shift**2])
    natural = np.stack([-(np.log(d) + g**2 / d) / 2, g / d, -0.5 / d])
    estimates, posterior = np.column_stack([g, d, np.ones(len(g))]), np.empty((len(shift), 3))
    for rows in _blocks(features, len(donors)):
        likelihood = sums[rows] @ natural
        likelihood[rows[:, None] == donors] = -np.inf
        likelihood -= likelihood.max(axis=1, keepdims=True)
        posterior[rows] = np.exp(likelihood.clip(min=-100)) @ estimates  # spares slow denormals
    return posterior[:, 0] / posterior[:, 2], posterior[:, 1] / posterior[:, 2]
