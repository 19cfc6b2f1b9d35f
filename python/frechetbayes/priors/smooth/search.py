"""Chooses the resolution that data need, and approximates the posterior in each likely frame."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..._core import field as kernels
from ..._types import Array
from ...draws.intervals import Intervals
from ...inference.field import Models
from ...margins.ranks import Ranks
from .bins import Grouped
from .features import (
    FRAME_STEP,
    FRAMES,
    HYPERPARAMETERS,
    Resolution,
    frame_log_prior,
    scales,
    spline,
    surface,
)

SIZES = (56, 72, 96, 128)

#: The longer series, each with the fewest observations for which it is tried.
DEGREES = ((20, 300), (27, 2000))

#: The finest splines hold no stronger correlation of normal scores than about this.
STRONGEST = 0.997

#: Frames whose approximate log posterior probability is this far below the best are left out.
#: A small sample spreads over many frames, and goes twice as far.
NEGLIGIBLE = 4.0

#: The knots lie this share of a ridge's width apart; less above 2000 observations.
RIDGE_SHARE = 0.6


class Found(NamedTuple):
    """The grouped data, and the frames that matter, in order, with their models."""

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
    step = RIDGE_SHARE * spread * min(1.0, (count / 2000) ** (-1 / 6))
    return next((size for size in SIZES if Resolution(size).step <= step), SIZES[-1])


def _spread(resolution: Resolution, frame: int, fit: kernels.Approximation) -> float:
    """The conditional sd of a Gaussian copula whose ridge is as steep as the mode's."""
    weights = spline(resolution.size).weights
    point = fit.point[None, : len(fit.variances)]
    table = kernels.expand([surface(resolution, frame)], point, np.log(weights)[None], 1)[0]
    root = np.sqrt(table.reshape(resolution.size, -1))
    overlap = min((root[1:] * root[:-1]).sum(), (root[:, 1:] * root[:, :-1]).sum())
    return resolution.step * np.sqrt(0.25 - 1 / (8 * np.log(max(overlap, 1e-9))))


def _wanted(
    resolution: Resolution, frame: int, fit: kernels.Approximation, count: float
) -> Resolution:
    """The resolution that a fit asks for, as far as so many observations can repay it."""
    finest = SIZES[1 + (count >= 2000) + (count >= 5000)]
    size = min(finest, _size_for(_spread(resolution, frame, fit), count))
    # How many coefficients of the last two degrees the data, not the prior, determine.
    informed = (1 - fit.variances[-2 * resolution.degree - 1 :]).sum()
    longer = [degree for degree, least in DEGREES if degree > resolution.degree and count >= least]
    degree = longer[0] if longer and informed > 1 else resolution.degree
    return Resolution(max(size, resolution.size), degree)


def _likely_frames(
    resolution: Resolution,
    data: kernels.Data,
    fits: dict[int, kernels.Approximation],
    negligible: float,
    threads: int,
) -> list[int]:
    """Adds the neighbours of likely frames to ``fits``, and returns the likely ones in order."""

    def score(frame: int) -> float:
        return fits[frame].log_evidence + frame_log_prior(frame)

    untried, prior = set(FRAMES) - set(fits), scales(resolution.degree)
    while True:
        ranked = sorted(fits, key=score, reverse=True)
        kept = [frame for frame in ranked if score(frame) >= score(ranked[0]) - negligible]
        beside = [(f + d, fits[f]) for f in kept for d in (-1, 1) if f + d in untried]
        if not beside:
            return sorted(kept)
        frame, near = beside[0]
        untried.remove(frame)
        features = surface(resolution, frame)
        # A frame in which the likelihood cannot even be evaluated is not a likely one.
        with suppress(ValueError):
            start = near.carry_over(features, data, threads), near.hyper
            fits[frame] = kernels.Approximation(features, prior, data, start, threads)


def search(
    x: Intervals | Ranks, y: Intervals | Ranks, weights: Array | None, threads: int
) -> Found:
    """Refine the splines and lengthen the series until the data ask for no more."""
    resolution = Resolution()
    grouped = Grouped.of(x, y, weights, _cells(resolution.size))
    count, rho = grouped.counts.sum(), grouped.correlation()
    # Data that lie on a curve are beyond every resolution, and would only make a fine one slow.
    # They get the one frame that is as strong as the coarsest can tell.
    hopeless = abs(rho) > 0.999
    frame = int((np.sign(rho) * 3.75 if hopeless else np.arctanh(rho)) // FRAME_STEP)
    wanted = resolution if hopeless else Resolution(_size_for(np.sqrt(1 - rho**2), count))
    coefficients, cuts, hyper = np.zeros(0), np.zeros(0), np.zeros(len(HYPERPARAMETERS))
    while True:
        if wanted.size != resolution.size:
            grouped, cuts = Grouped.of(x, y, weights, _cells(wanted.size)), np.zeros(0)
        resolution, data, prior = wanted, grouped.data(wanted.size), scales(wanted.degree)
        start = np.concatenate([coefficients, np.zeros(len(prior) - len(coefficients)), cuts])
        fit = kernels.Approximation(
            surface(resolution, frame), prior, data, (start, hyper), threads
        )
        (coefficients, cuts), hyper = np.split(fit.point, [len(prior)]), fit.hyper
        if hopeless or (wanted := _wanted(resolution, frame, fit, count)) == resolution:
            break
    fits, negligible = {frame: fit}, NEGLIGIBLE * (2 if count < 50 else 1)
    frames = [frame] if hopeless else _likely_frames(resolution, data, fits, negligible, threads)
    models = [(fits[frame], frame_log_prior(frame)) for frame in frames]
    return Found(resolution, grouped, data, np.array(frames), models)
