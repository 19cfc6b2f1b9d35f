"""Draws of a margin that are a sample's values in the body, and generalised Pareto beyond."""

from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy import special

from .._types import Array
from ..draws.intervals import Intervals
from ..draws.margin import Atoms, Margin, MarginDraws
from .empirical import Empirical

#: A tail of whole steps is listed value by value in the reference, if it has no more than these.
_LISTED = 1024

#: The reference's tail ends where it has less than this probability left.
_NEGLIGIBLE = 1e-14


class Scale(NamedTuple):
    """How far a value lies beyond a threshold, on the scale on which its law is Pareto's.

    Attributes
    ----------
    sign : int
        1 for the upper tail and -1 for the lower. The other attributes are of sign × value.
    threshold : float
        The last value of the body.
    bound : float
        What the values stay short of. If it is finite, the scale is the log of the way left.
    step : float
        The distance between possible values, or 0 if they are continuous.
    """

    sign: int
    threshold: float
    bound: float
    step: float

    def excess(self, t: Array) -> Array:
        """Of signed values; 0 in the body."""
        t = np.clip(t, self.threshold, self.bound)
        if self.bound == np.inf:
            return t - self.threshold
        with np.errstate(divide="ignore"):
            return np.log((self.bound - self.threshold) / (self.bound - t))

    def passed(self, t: Array, strictly: bool) -> Array:
        """The excess up to which values are at most ``sign * t``, or ``strictly`` less."""
        t = self.sign * t
        if self.step:
            steps = (t - self.threshold) / self.step
            steps = np.ceil(steps - 1e-6) - 1 if strictly else np.floor(steps + 1e-6)
            t = self.threshold + self.step * steps
        return self.excess(t)

    def value(self, excess: Array) -> Array:
        if self.bound == np.inf:
            t = self.threshold + excess
        else:
            t = self.bound - (self.bound - self.threshold) * np.exp(-excess)
        if self.step:
            steps = np.maximum(np.ceil((t - self.threshold) / self.step - 1e-9), 1)
            t = np.round(self.threshold + self.step * steps, 9)
        return self.sign * t


class Excess(Protocol):
    """The law of the excess over the threshold."""

    def sf(self, excess: Array) -> Array: ...

    def isf(self, q: Array) -> Array: ...


class Pareto(NamedTuple):
    """Generalised Pareto laws, cut off at ``limit``; the arrays have a row for each draw."""

    shape: Array
    scale: Array
    limit: float

    def _uncut(self, excess: Array | float) -> Array:
        with np.errstate(divide="ignore"):
            logs = np.log1p(np.maximum(self.shape * excess / self.scale, -1))
        return np.exp(-logs / self.shape)

    def sf(self, excess: Array) -> Array:
        cut = self._uncut(self.limit)
        return (self._uncut(np.minimum(excess, self.limit)) - cut) / (1 - cut)

    def isf(self, q: Array) -> Array:
        cut = self._uncut(self.limit)
        with np.errstate(divide="ignore", over="ignore"):
            excess = -self.scale * special.boxcox(cut + q * (1 - cut), -self.shape)
        return np.minimum(excess, self.limit)

    def take(self, index: slice | Array) -> "Pareto":
        return Pareto(self.shape[index], self.scale[index], self.limit)

    def mean(self) -> "Tabulated":
        """The mixture of the laws, from some of them, and most densely of the longest."""
        ends = self.isf(np.array([[1e-6]]))[:, 0]
        ranks = np.unique(np.geomspace(1, len(ends), 64).round()).astype(int)
        chosen = self.take(np.argsort(-ends)[ranks - 1])
        unit, last = float(np.median(self.scale)), chosen.isf(np.array([[_NEGLIGIBLE]])).max()
        knots = np.linspace(0, np.log1p(last / unit), 256)
        levels = np.diff(ranks, prepend=0) @ chosen.sf(unit * np.expm1(knots)[None]) / len(ends)
        return Tabulated(unit, knots, -np.log(np.maximum(levels, 1e-300)))


class Tabulated(NamedTuple):
    """A law whose cumulative hazard is linear in log(1 + excess / unit) between knots."""

    unit: float
    knots: Array
    hazards: Array

    def sf(self, excess: Array) -> Array:
        at = np.log1p(excess / self.unit)
        return np.exp(-np.interp(at, self.knots, self.hazards)) * (
            at < self.knots[-1] * (1 - 1e-12)
        )

    def isf(self, q: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.unit * np.expm1(np.interp(-np.log(q), self.hazards, self.knots))


class Tail(NamedTuple):
    """One tail: its scale, the law of its excess, and its probability in each draw."""

    scale: Scale
    law: Pareto | Tabulated
    mass: Array

    def holds(self, t: Array) -> Array:
        return self.scale.sign * t > self.scale.threshold

    def beyond(self, t: Array, inclusive: bool) -> Array:
        """The probability of the values further out than ``t``, and of ``t`` if ``inclusive``."""
        return self.mass * self.law.sf(self.scale.passed(t, inclusive))

    def value(self, q: Array) -> Array:
        """The value that has probability ``q`` beyond it."""
        return self.scale.value(self.law.isf(np.minimum(q / np.maximum(self.mass, 1e-300), 1)))


class TailedDraws(MarginDraws):
    """The draws of ``body``, whose outermost mass is spread by each of the ``tails``.

    A tail's mass is the body's beyond its threshold, and may include that of the threshold itself.
    """

    def __init__(self, body: MarginDraws, tails: list[Tail], reference: Margin) -> None:
        self.body, self.tails, self._reference = body, tails, reference

    @property
    def size(self) -> int:
        return self.body.size

    @property
    def footprint(self) -> int:
        return self.body.footprint

    @property
    def reference(self) -> Margin:
        return self._reference

    def take(self, index: slice | Array) -> Self:
        tails = [Tail(t.scale, t.law.take(index), t.mass[index]) for t in self.tails]  # type: ignore[union-attr]
        return self._with(body=self.body.take(index), tails=tails)

    def _spliced(self, body: Array, t: Array, upper: bool, strictly: bool = False) -> Array:
        """The probability above ``t``, or else at or ``strictly`` below it, given the body's."""
        body = np.array(body)
        for tail in self.tails:
            if (tail.scale.sign > 0) == upper:
                np.maximum(body, tail.mass, out=body)
            else:
                np.minimum(body, 1 - tail.mass, out=body)
        for tail in self.tails:
            outer, rising = tail.holds(t), tail.scale.sign > 0
            # Only the columns that reach into the tail are worth its powers.
            some = np.s_[:, outer[0]] if t.ndim == 2 and len(t) == 1 else np.s_[...]
            beyond = tail.beyond(t[some], strictly == rising)
            body[some] = np.where(
                outer[some], beyond if upper == rising else 1 - beyond, body[some]
            )
        return body

    def cdf(self, t: Array) -> Array:
        return self._spliced(self.body.cdf(t), t, False)

    def sf(self, t: Array) -> Array:
        return self._spliced(self.body.sf(t), t, True)

    def spans(self, t: Array) -> Intervals:
        low, high = self.body.spans(t)
        return Intervals(self._spliced(low, t, False, True), self._spliced(high, t, False))

    def log_density(self, t: Array) -> Array:
        raise ValueError(
            "an unknown margin has no density; ask .copula.pdf(u, v) for that of the copula, "
            "or cdf or probability for the joint law"
        )

    def _quantiles(self, values: Array, below: Array, above: Array) -> Array:
        for tail in self.tails:
            beyond = above if tail.scale.sign > 0 else below
            inside = tail.holds(values) | (beyond < tail.mass * (1 - 1e-9))
            values = np.where(inside, tail.value(beyond), values)
        return values

    def ppf(self, q: Array) -> Array:
        return self._quantiles(self.body.ppf(q), q, 1 - q)


class TailedMargin(TailedDraws, Margin):
    """One such law, whose tails are tabulated."""

    body: Margin

    def __init__(self, body: Margin, tails: list[Tail]) -> None:
        self.body, self.tails = body, tails
        self.smooth_tails = False

    @property
    def reference(self) -> Margin:
        return self

    def take(self, index: slice | Array) -> Self:
        return self

    def isf(self, q: Array) -> Array:
        return self._quantiles(self.body.isf(q), 1 - q, q)

    @cached_property
    def atoms(self) -> Atoms | None:
        listed, steps = self.body.atoms, [tail.scale.step for tail in self.tails]
        if listed is None or not all(steps):
            return None
        values = listed.values
        for tail in self.tails:
            sign, threshold, _, step = tail.scale
            count = round((sign * float(tail.value(np.zeros(()))) - threshold) / step)
            if count > _LISTED:
                return None
            outer = sign * np.round(threshold + step * np.arange(1, count + 1), 9)
            values = np.union1d(values[~tail.holds(values)], outer)
        low, high = self.spans(values)
        above = self.sf(values)
        mass = np.where(low < 0.5, high - low, np.append(1.0, above[:-1]) - above)
        return Atoms(values[mass > 0], mass[mass > 0])

    def __repr__(self) -> str:
        return "the mean of an unknown margin"


def tail_mass(body: MarginDraws, scale: Scale, inclusive: bool) -> Array:
    """Each draw's probability beyond the threshold, and at it if ``inclusive``, as a column."""
    at = np.array([[scale.sign * scale.threshold]])
    if scale.sign > 0 and not inclusive:
        return body.sf(at)
    low, high = body.spans(at)
    if scale.sign < 0:
        return high if inclusive else low
    return body.sf(at) + (high - low)


def spliced(body: MarginDraws, fits: list[tuple[Scale, Pareto, bool]]) -> TailedDraws:
    """``body`` with some tails, each of which says whether it takes its threshold's mass."""
    tails = [Tail(scale, law, tail_mass(body, scale, takes)) for scale, law, takes in fits]
    means = [
        Tail(s, law.mean(), tail_mass(body.reference, s, takes)[0, 0]) for s, law, takes in fits
    ]
    mean = TailedMargin(body.reference, means)
    return TailedDraws(body, tails, Empirical.of_distinct(*mean.atoms) if mean.atoms else mean)
