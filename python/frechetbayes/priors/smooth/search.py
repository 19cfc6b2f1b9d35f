"""Chooses the resolution that data need, and fits the posterior on each likely base."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..._core import field as kernels
from ..._types import Array
from ...draws.intervals import Intervals
from ...inference.field import Models
from ...inference.mcmc import Trace
from ...margins.ranks import Ranks
from . import constants
from .bins import Binned
from .constants import BASE_STEP, BASES, DEGREES, HYPERPARAMETERS, SIZES
from .features import BASE_LOG_PRIOR, Resolution, base_angle, scales, surface
from .ridge import Ridge, banded


class VariationalFit(NamedTuple):
    """The binned data, and the bases that matter, in order, each with its Gaussian fit."""

    resolution: Resolution
    binned: Binned
    data: kernels.Data
    bases: Array
    models: Models
    #: Whether the data lie on a narrower ridge than the splines can hold.
    unresolved: bool

    def states(self, trace: Trace) -> Trace:
        """A chain's trace, with the bases that `FieldDraws` needs."""
        return trace | {"base": self.bases[trace["model"]]}

    @property
    def choices(self) -> dict[str, Any]:
        """What the data chose, for `Diagnostics.choices`."""
        size, degree, band = self.resolution
        return {
            "splines": size,
            "degree": degree,
            "band": abs(band) or None,
            "bins": tuple(len(bins.intervals.low) for bins in self.binned[:2]),
            "base_correlations": tuple(np.tanh(base_angle(self.bases)).round(6).tolist()),
        }


def _cells(size: int) -> int:
    """The number of cells on which data are binned for so many splines."""
    return 2 * round(34 * (size / 56) ** 0.7)


def _size_for(width: float, count: float) -> int:
    """The fewest splines that resolve a ridge of this width in normal scores."""
    step = constants.RIDGE_SHARE * width * min(1.0, (count / constants.LARGE) ** (-1 / 6))
    sizes = list(SIZES)[int(width < constants.COARSE_RIDGE) :]
    return next((size for size in sizes if Resolution(size).step <= step), sizes[-1])


def _ridge_width(resolution: Resolution, fit: kernels.Approximation) -> float:
    """The conditional sd of a Gaussian copula whose ridge is as steep as that of the mean table."""
    root = np.sqrt(fit.table)
    overlap = min((root[1:] * root[:-1]).sum(), (root[:, 1:] * root[:, :-1]).sum())
    return resolution.step * np.sqrt(0.25 - 1 / (8 * np.log(max(overlap, 1e-9))))


def _wanted(resolution: Resolution, fit: kernels.Approximation, count: float) -> Resolution:
    """The resolution that a fit asks for, as far as so many observations can repay it."""
    finest = max(size for size, least in SIZES.items() if count >= least)
    size = 0 if resolution.band else min(finest, _size_for(_ridge_width(resolution, fit), count))
    # How many coefficients of the last two degrees the data, not the prior, determine.
    informed = (1 - fit.variances[-2 * resolution.degree - 1 :]).sum()
    longer = [d for d, least in DEGREES.items() if d > resolution.degree and count >= least]
    degree = longer[0] if longer and informed > constants.INFORMED else resolution.degree
    return Resolution(max(size, resolution.size), degree, resolution.band)


def _fit(
    resolution: Resolution, base: int, data: kernels.Data, start: Any, floor: float = -np.inf
) -> kernels.Approximation:
    features = surface(resolution, base)
    return kernels.Approximation(features, scales(resolution.degree), data, start, floor)


def _holds(fit: kernels.Approximation, data: kernels.Data) -> bool:
    """Whether draws of a fit come near its evidence.

    With few rows, a fit may meet the margins through cells whose mean mass is all in a far tail.
    """
    if data.size > constants.FEW:
        return True
    logs = fit.anneal(data, 1, 1.3, np.arange(8), 1)
    return max(logs) > fit.log_evidence - constants.MOST_SHORTFALL


def _refitted(
    old: Resolution, fit: kernels.Approximation, new: Resolution, base: int, data: kernels.Data
) -> kernels.Approximation:
    """The fit at a higher resolution, from the coefficients and the inflation at a lower one."""
    coefficients, levels = np.split(fit.point, [len(fit.variances)])
    coefficients = np.pad(coefficients, (0, len(scales(new.degree)) - len(coefficients)))
    inflation = fit.inflation
    if new.size != old.size:
        at = np.interp(new.scores, old.scores, np.arange(old.size))
        grid = np.meshgrid(at, at, indexing="ij")
        levels = levels[:0]
        inflation = ndimage.map_coordinates(inflation.reshape(old.size, -1), grid, order=1).ravel()
    start = np.append(coefficients, levels), fit.hyper, inflation
    return _fit(new, base, data, start)


def _likely_bases(
    resolution: Resolution,
    data: kernels.Data,
    fits: dict[int, kernels.Approximation],
    negligible: float,
    allowed: list[int],
) -> list[int]:
    """Adds the neighbours of likely bases to ``fits``, and returns the likely ones in order."""

    def score(base: int) -> float:
        return fits[base].log_evidence + BASE_LOG_PRIOR[base]

    untried = set(allowed) - set(fits)
    while True:
        ranked = sorted(fits, key=score, reverse=True)
        least = score(ranked[0]) - negligible
        kept = [base for base in ranked if score(base) >= least]
        beside = [(b + d, fits[b]) for b in kept for d in (-1, 1) if b + d in untried]
        if not beside:
            return sorted(kept)
        base, near = beside[0]
        untried.remove(base)
        # A base on which the likelihood cannot even be evaluated is not a likely one.
        with suppress(ValueError):
            floor = least - BASE_LOG_PRIOR[base]
            if _holds(fit := _fit(resolution, base, data, near, floor), data):
                fits[base] = fit


class _Guess(NamedTuple):
    """The resolution to start at, Fisher's transform for the base, and the width of the core."""

    resolution: Resolution
    angle: float
    width: float
    unresolved: bool = False

    @property
    def base(self) -> int:
        return int(self.angle // BASE_STEP)


def _first_guess(binned: Callable[[int], Binned]) -> _Guess:
    """From the correlation, and from the ridge if that is strong. ``binned`` takes a size."""
    coarse = binned(min(SIZES))
    count, rho = coarse.counts.sum(), coarse.correlation()
    size, sign = _size_for(np.sqrt(1 - rho**2), count), 1 if rho > 0 else -1
    if abs(rho) < constants.STRONG:
        return _Guess(Resolution(size, min(DEGREES)), np.arctanh(rho), np.sqrt(1 - rho**2))
    widths = Ridge.of(coarse, sign).widths()
    width = widths[0]
    fine = (s for s in SIZES if Resolution(s).step <= constants.CORE_SHARE * width)
    resolution = Resolution(max(size, next(fine, max(SIZES))), min(DEGREES))
    if width >= constants.NARROW:
        return _Guess(resolution, np.arctanh(rho), width)
    gap = Ridge.of(binned(max(SIZES)), sign).gaps.max()
    resolution = banded(widths, gap, sign, count) or resolution
    if unresolved := bool(widths[1] < resolution.step / 2):
        # Data on a curve are beyond every resolution, and would only make a fine one slow.
        resolution = banded(np.full(2, constants.ON_CURVE), gap, sign, count) or resolution
    # The splines themselves add a variance of half the square of their step.
    own = max(width**2 - resolution.step**2 / 2, resolution.step**2 / 3)
    return _Guess(resolution, sign * np.arccosh(own**-0.5), width, unresolved)


def _allowed_bases(resolution: Resolution, angle: float, count: float) -> list[int]:
    """The bases that are worth trying, for data whose correlation has this Fisher's transform."""
    angles = base_angle(np.array(BASES))
    near = abs(angles - angle) <= constants.NEAR + constants.NEAR_ERRORS / np.sqrt(count)
    steps = 1 / np.cosh(angles) / resolution.step
    allowed = (near | (angles * np.trunc(angle / BASE_STEP) > 0)) & (steps >= constants.SHARPEST)
    if resolution.band:
        allowed &= (angles * angle > 0) & (steps <= constants.WIDEST * abs(resolution.band))
    return np.array(BASES)[allowed].tolist()


def _from_zero(
    resolution: Resolution, base: int, data: kernels.Data, floor: float = -np.inf
) -> kernels.Approximation:
    sizes = len(scales(resolution.degree)), len(HYPERPARAMETERS), resolution.spline.columns.size
    return _fit(resolution, base, data, tuple(map(np.zeros, sizes)), floor)


def _refined(
    binned: Callable[[int], Binned], guess: _Guess, fit: kernels.Approximation
) -> VariationalFit:
    """From the ``fit`` at a guess: finer splines and a longer series, until they suffice."""
    resolution, base, unresolved = guess.resolution, guess.base, guess.unresolved
    data = binned(resolution.size).data(resolution.size)
    allowed = [base] if unresolved else _allowed_bases(resolution, guess.angle, data.size)
    while not unresolved and (wanted := _wanted(resolution, fit, data.size)) != resolution:
        if wanted.degree > constants.PRIOR_DEGREE:
            fits = {base: fit}
            allowed = _likely_bases(resolution, data, fits, 0.0, allowed)[:1]
            base, fit = allowed[0], fits[allowed[0]]
        data = binned(wanted.size).data(wanted.size)
        fit, resolution = _refitted(resolution, fit, wanted, base, data), wanted
    fits = {base: fit}
    bases = _likely_bases(resolution, data, fits, constants.NEGLIGIBLE, allowed)
    models = [(fits[base], BASE_LOG_PRIOR[base]) for base in bases]
    chosen = binned(resolution.size)
    return VariationalFit(resolution, chosen, data, np.array(bases), models, unresolved)


def approximate(
    x: Intervals | Ranks, y: Intervals | Ranks, weights: Array | None
) -> VariationalFit:
    """The fits on the likely bases, at the resolution that the data need."""
    binned = cache(lambda size: Binned.of(x, y, weights, _cells(size)))
    guess = _first_guess(binned)
    size = guess.resolution.size
    if guess.width < min(constants.TIGHT, constants.TIGHT_ROWS / binned(size).counts.sum()):
        rank_bins = constants.TIGHT_RANK_BINS
        binned = cache(lambda size: Binned.of(x, y, weights, _cells(size), rank_bins))
    first = _from_zero(guess.resolution, guess.base, data := binned(size).data(size))
    if guess.width**2 < 1 - constants.STRONG**2 and not (
        first.log_evidence > 0 and (guess.unresolved or _holds(first, data))
    ):
        # A ridge that fits worse than independence was an accident of a few rows.
        guess = _Guess(Resolution(degree=min(DEGREES)), np.sign(guess.angle) * BASE_STEP, 1.0)
        size = guess.resolution.size
        first = _from_zero(guess.resolution, guess.base, binned(size).data(size))
    fitted = _refined(binned, guess, first)
    for base in constants.STRONG_STARTS:
        best, log_prior = max(fitted.models, key=lambda model: model[0].log_evidence + model[1])
        size, degree, band = fitted.resolution
        if best.hyper[0] < constants.ROUGH or band or degree > constants.PRIOR_DEGREE:
            break
        guess = _Guess(Resolution(size, min(DEGREES)), base_angle(base), guess.width)
        floor = best.log_evidence + log_prior - BASE_LOG_PRIOR[base]
        with suppress(ValueError):
            first = _from_zero(guess.resolution, base, fitted.data, floor)
            if first.log_evidence > floor and _holds(first, fitted.data):
                fitted = _refined(binned, guess, first)
    return fitted
