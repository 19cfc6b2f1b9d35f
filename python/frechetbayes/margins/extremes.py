"""The posterior of an unknown margin's tails, from the peaks over three thresholds."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..draws.margin import MarginDraws
from .bridge import BridgeDraws
from .tails import Pareto, Scale, spliced, tail_mass

#: A tail is fitted to the outer √n, 2√n and 4√n values, though to no more than this share of
#: them, and each fit gives a third of the draws.
PEAKS, MOST_PEAKS = (1, 2, 4), 0.4

#: The tail replaces the outer √n values, though no more than this share of them.
MOST_REPLACED = 1 / 6

#: The fewest rows for which there are tails, and the fewest peaks from which one is fitted.
LEAST_ROWS, LEAST_PEAKS = 10, 3

#: The mean and the sd of the normal prior on the Pareto shape. The second is for the unbounded
#: tail of a column of one sign, since losses, incomes and other sizes have the heaviest tails.
SHAPE_PRIOR, SHAPE_PRIOR_OF_SIZES = (0.1, 0.4), (0.2, 0.45)

#: In a column of both signs, a heavy tail raises the other's prior mean by its shape, up to this.
MOST_BORROWED = 0.3

#: Below these shapes a law has a variance, and a mean. The draws keep below each unless the fit to
#: the most peaks gives greater shapes the probability beside it.
CEILINGS = {0.45: 0.02, 0.9: 0.1}

#: A tail ends so many times further out than the extreme value, which keeps all its moments finite.
LIMIT = 1e4

#: A tie at an extreme is a bound if its Bayes factor against a tail exceeds the first number, or
#: the second if the column has no step or spans one of the usual rating scales.
BOUND_EVIDENCE, RATING_SCALES = (15, 4), {(1, 5), (1, 7), (1, 10), (0, 10), (0, 100)}

_NODES, _WEIGHTS = special.roots_hermitenorm(12)


class Peaks(NamedTuple):
    """A column's distinct values in increasing order.

    Attributes
    ----------
    values : ndarray
    rows : ndarray
        How many rows have each value.
    mass : ndarray
        The posterior mean of each value's probability, up to a factor.
    censored : ndarray
        The part of the first mass and of the last that lies further out than its value.
    worth : float
        The effective number of rows, over their number.
    """

    values: Array
    rows: Array
    mass: Array
    censored: Array
    worth: float = 1.0

    def mirrored(self) -> "Peaks":
        return Peaks(
            -self.values[::-1], self.rows[::-1], self.mass[::-1], self.censored[::-1], self.worth
        )


def _step(peaks: Peaks) -> float:
    """The distance between possible values, if they are whole numbers or were visibly rounded."""
    values = peaks.values[peaks.rows > 0]
    for digits in range(4 if len(values) < 0.9 * peaks.rows.sum() else 1):
        scaled = values * 10**digits
        if np.abs(scaled).max() < 2**52 and (np.abs(scaled - np.rint(scaled)) < 1e-7).all():
            step = np.gcd.reduce(np.diff(np.rint(scaled).astype(np.int64))) / 10**digits
            # Tiny values are near the whole number 0, and no more discrete for that.
            return float(step) if step <= 1.001 * np.diff(values).min(initial=np.inf) else 0.0
    return 0.0


def _is_capped(peaks: Peaks, step: float) -> bool:
    """Whether the greatest value is a bound: 0, a step from it, or a cap at which rows pile up."""
    if peaks.censored[1]:
        return False
    top, rows = peaks.values[-1], peaks.rows
    if -1.001 * step <= top <= 0 or len(rows) < 3:
        return True
    # Rows stop at each of the last two values with one chance, which is uniform a priori. A tail
    # must also explain that every row at the last one stopped there.
    before, last = rows[-2:] + 1
    evidence = special.betaln(before, last) - special.betaln(before + last - 1, last)
    likely = not step or (step == 1 and (peaks.values[0], top) in RATING_SCALES)
    return rows[-1] >= 3 and evidence > np.log(BOUND_EVIDENCE[int(likely)])


def _thresholds(peaks: Peaks) -> Array | None:
    """The value at which the tail starts, then one for each of `PEAKS`; None with too few peaks."""
    total = peaks.rows.sum()
    above = total - np.cumsum(peaks.rows)
    if above[0] < LEAST_PEAKS:
        return None
    # Dependent rows need more peaks, to hold as many separate extremes.
    wanted = np.minimum(np.sqrt(total / peaks.worth) * np.array(PEAKS), MOST_PEAKS * total)
    wanted = np.append(min(wanted[0], MOST_REPLACED * total) - 1, wanted)
    return peaks.values[np.maximum(np.searchsorted(-above, -wanted, "right") - 1, 0)]


def _shape_prior(peaks: Peaks, bound: float, step: float) -> tuple[float, float]:
    """That of the upper tail."""
    if bound < np.inf:
        return SHAPE_PRIOR
    if peaks.values[0] >= 0:
        return SHAPE_PRIOR_OF_SIZES
    other = peaks.mirrored()
    if _is_capped(other, step) or (thresholds := _thresholds(other)) is None:
        return SHAPE_PRIOR
    shapes, _, shares = _posterior(other, Scale(1, thresholds[-1], np.inf, step), SHAPE_PRIOR)
    return SHAPE_PRIOR[0] + float(np.clip(shares @ shapes, 0, MOST_BORROWED)), SHAPE_PRIOR[1]


def _posterior(
    peaks: Peaks, scale: Scale, shape_prior: tuple[float, float]
) -> tuple[Array, Array, Array]:
    """Shapes, scales and their probabilities, on a grid; the prior of the log scale is flat.

    Given the ratio of shape to scale, the reciprocal of the shape has a gamma likelihood.
    """
    above = peaks.values > scale.threshold
    excess, mass = scale.excess(peaks.values[above] - scale.step / 2), peaks.mass[above]
    exact = np.append(mass[:-1], max(mass[-1] - peaks.censored[1], 0.0))
    # Unequal masses are worth fewer rows, by Kish's formula.
    count = peaks.worth * exact.sum() ** 2 / (exact**2 / np.maximum(peaks.rows[above], 1)).sum()
    count = max(count, LEAST_PEAKS)
    spans = np.linspace(-8.05, 17.95, 261)
    ratios = np.expm1(spans) / excess[-1]
    logs = np.log1p(np.outer(ratios, excess)) * (count / exact.sum())
    totals = logs @ mass
    log_weights = spans + (count - 1) * np.log(ratios / totals) - logs @ exact
    shapes = totals[:, None] / special.gammaincinv(count - 1, special.ndtr(_NODES))
    prior = np.log(_WEIGHTS) - ((shapes - shape_prior[0]) / shape_prior[1]) ** 2 / 2
    shares = special.softmax(log_weights[:, None] + prior)
    return shapes.ravel(), (shapes / ratios[:, None]).ravel(), shares.ravel()


def _chosen(shares: Array, scale_levels: Array, ratio_levels: Array) -> Array:
    """Points of the grid of `_posterior`, at these levels of the scale and of the ratio."""
    grid = shares.reshape(-1, len(_NODES))
    sums = grid.sum(axis=1).cumsum()
    ratio = np.searchsorted(sums, sums[-1] * ratio_levels)
    sums = grid.cumsum(axis=1)[ratio]
    return ratio * len(_NODES) + (sums < sums[:, -1:] * (1 - scale_levels[:, None])).sum(axis=1)


def _following(levels: Array, shares: Array) -> Array:
    """Levels of the scale that rise with each draw's share of the peaks' mass in its tail.

    The two estimates err together, as the mean of an exponential sample does with that share of it.
    """
    p = np.clip(shares.mean(), 1e-9, 1 - 1e-9)
    correlation = -np.log(p) * np.sqrt(p / (1 - p))
    scores = special.ndtri([(shares.argsort().argsort() + 0.5) / len(shares), levels])
    return special.ndtr([correlation, np.sqrt(1 - correlation**2)] @ scores)


def _upper(
    body: MarginDraws, peaks: Peaks, sign: int, step: float, levels: Array
) -> tuple[Scale, Pareto, bool] | None:
    """The upper tail, as `spliced` takes it; None if too few rows lie above the least value.

    The three columns of uniform ``levels`` pick each draw's scale, shape and threshold.
    """
    if (cuts := _thresholds(peaks)) is None:
        return None
    values, (last, *thresholds) = peaks.values, cuts

    def posteriors(bound: float) -> list[tuple[Array, Array, Array]]:
        prior = _shape_prior(peaks, bound, step)
        return [_posterior(peaks, Scale(sign, t, bound, step), prior) for t in thresholds]

    # Values of one sign keep it; whole steps stop one short of 0.
    bound = 0.0 - step if values[-1] < 0 else np.inf
    fits = posteriors(bound)
    shapes, _, shares = fits[-1]
    # A short tail that ends near 1 is that of a proportion.
    near_one = sign > 0 and values[0] >= 0 and 0 < 1 - values[-1] < values[-1] - thresholds[-1]
    if near_one and shares @ (shapes < 0) > 0.9:
        bound = 1.0
        fits = posteriors(bound)
    shapes, _, shares = fits[-1]
    ceiling = next((c for c, doubt in CEILINGS.items() if shares @ (shapes > c) < doubt), np.inf)
    scale, which = Scale(sign, float(last), bound, step), (len(fits) * levels[:, 2]).astype(int)
    # Beyond the k + 1st greatest of n values lies a Beta(k + 1, n - k) share of a continuous law,
    # so that row's weight is the tail's too. A tie keeps its own.
    alone = bool(peaks.rows[np.searchsorted(values, last)] == 1)
    mass, (shape, spread) = tail_mass(body, scale, alone), np.empty((2, len(levels), 1))
    for i, (shapes, scales, shares) in enumerate(fits):
        allowed = shares * (shapes <= ceiling) + 1e-280 * (np.abs(shapes) < 0.1)
        fitted, own = Scale(sign, thresholds[i], bound, step), which == i
        share = mass / np.maximum(tail_mass(body, fitted, False), 1e-300)
        chosen = _chosen(allowed, _following(levels[:, 0], share[:, 0])[own], levels[own, 1])
        # Beyond a higher threshold a Pareto law keeps its shape.
        shape[own, 0] = shapes[chosen]
        spread[own, 0] = (scales + shapes * fitted.excess(last))[chosen]
    furthest = float(scale.excess(values[-1]))
    limit = furthest * LIMIT if bound == np.inf else furthest + np.log(LIMIT)
    return scale, Pareto(shape, spread, limit), alone


def with_tails(body: BridgeDraws, peaks: Peaks, levels: Array) -> MarginDraws:
    """Draws on a sample's values, with a tail at each end that is not a bound.

    With too few values for that, they stay as they are, and say nothing beyond the sample.
    ``levels`` holds those of `_upper`, for the lower tail and then the upper.
    """
    if peaks.rows.sum() < LEAST_ROWS:
        return body
    step, tails = _step(peaks), []
    for sign, side, own in (-1, peaks.mirrored(), levels[0]), (1, peaks, levels[1]):
        if not _is_capped(side, step):
            if (fitted := _upper(body, side, sign, step, own)) is None:
                return body
            tails.append(fitted)
    if len(tails) == 2 and sum(scale.threshold for scale, *_ in tails) < 0:
        return body
    return spliced(body, tails) if tails else body.bounded()
