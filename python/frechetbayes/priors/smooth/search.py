"""Chooses the resolution that data need, and approximates the posterior in each likely frame."""

from typing import NamedTuple

import numpy as np

from ..._core import field as kernels
from ..._types import Array
from ...draws.spans import Spans
from ...margins.ranks import Ranks
from ..field import Models
from .classes import Grouped
from .features import FRAME_STEP, FRAMES, Resolution, frame_log_prior, scales, spline, surface

SIZES = (56, 72, 96, 128)
DEGREES = (14, 20, 27)

#: The finest splines hold no stronger correlation of normal scores than about this.
STRONGEST = 0.997

#: Frames whose approximate log posterior probability is this far below the best are left out.
#: A small sample spreads over many frames, and goes twice as far.
NEGLIGIBLE = 4.0

#: The knots lie this share of a ridge's width apart; less above 2000 observations.
RIDGE_SHARE = 0.6


class Found(NamedTuple):
    """The grouped data, and the frames that matter with their models, the likeliest first."""

    resolution: Resolution
    grouped: Grouped
    data: kernels.Data
    frames: Array
    models: Models


def _cells(size: int) -> int:
    """The number of cells on which data are grouped for so many splines."""
    return 2 * round(34 * (size / 56) ** 0.7)


def _size_for(spread: float, count: float) -> int:
    """The fewest splines that resolve a ridge of this width in normal scores."""
    step = RIDGE_SHARE * spread * min(1.0, (count / 2000) ** -0.125)
    return next((size for size in SIZES if Resolution(size).step <= step), SIZES[-1])


def _spread(resolution: Resolution, frame: int, fit: kernels.Approximation) -> float:
    """The conditional sd of a Gaussian copula whose ridge is as steep as the mode's."""
    weights = spline(resolution.size).weights
    point = fit.point[None, : len(fit.variances)]
    table = surface(resolution, frame).expand(point, np.log(weights)[None], 1)[0]
    root = np.sqrt(table.reshape(resolution.size, -1))
    overlap = min((root[1:] * root[:-1]).sum(), (root[:, 1:] * root[:, :-1]).sum())
    return resolution.step * np.sqrt(0.25 - 1 / (8 * np.log(max(overlap, 1e-9))))


def search(x: Spans | Ranks, y: Spans | Ranks, weights: Array | None, threads: int) -> Found:
    """Refine the splines and lengthen the series until the data ask for no more."""
    grouped = Grouped.of(x, y, weights, _cells(SIZES[0]))
    count, rho = grouped.counts.sum(), grouped.correlation()
    frame = int(np.clip(np.arctanh(rho) // FRAME_STEP, FRAMES[0], FRAMES[-1]))
    resolution = Resolution(SIZES[0], DEGREES[0])
    wanted = Resolution(_size_for(np.sqrt(1 - rho**2), count), DEGREES[0])
    # Data that lie on a curve are beyond every resolution, and would only make a fine one slow.
    # They get a frame that is as strong as the coarsest can tell.
    hopeless = abs(rho) > 0.999
    if hopeless:
        wanted, frame = resolution, 12 if rho > 0 else -13
    base, design = scales(resolution.degree)
    coefficients, cuts, hyper = np.zeros(len(base)), np.zeros(0), np.zeros(design.shape[1])
    while True:
        if wanted.size != resolution.size:
            grouped, cuts = Grouped.of(x, y, weights, _cells(wanted.size)), np.zeros(0)
        resolution, data = wanted, grouped.data(wanted.size)
        prior = scales(resolution.degree)
        start = np.concatenate([coefficients, np.zeros(len(prior[0]) - len(coefficients)), cuts])
        fit = kernels.Approximation(surface(resolution, frame), prior, data, (start, hyper), threads)
        (coefficients, cuts), hyper = np.split(fit.point, [len(prior[0])]), fit.hyper
        # How many coefficients of the last two degrees the data, not the prior, determine.
        informed = (1 - fit.variances[-2 * resolution.degree - 1 :]).sum()
        longer = [degree for degree in DEGREES if degree > resolution.degree and informed > 1]
        size = max(resolution.size, min(SIZES[2 if count < 5000 else 3], _size_for(_spread(resolution, frame, fit), count)))
        wanted = Resolution(size, min(longer, default=resolution.degree))
        if hopeless or wanted == resolution:
            break

    fits, negligible = {frame: fit}, NEGLIGIBLE * (2 if count < 50 else 1)

    def score(frame: int) -> float:
        return fits[frame].log_evidence + frame_log_prior(frame)

    while True:
        best = max(map(score, fits))
        kept = sorted((f for f in fits if score(f) > best - negligible), key=score, reverse=True)
        untried = [(f + d, f) for f in kept for d in (-1, 1) if f + d in FRAMES and f + d not in fits]
        if hopeless or not untried:
            models = [(fits[frame], frame_log_prior(frame)) for frame in kept]
            return Found(resolution, grouped, data, np.array(kept), models)
        frame, near = untried[0]
        start = fits[near].carry_over(surface(resolution, frame), data, threads)
        fits[frame] = kernels.Approximation(
            surface(resolution, frame), prior, data, (start, fits[near].hyper), threads
        )
