"""The law of a vector's score, tabulated from evenly spread points."""

from typing import Any

import numpy as np

from .._types import Array
from ..data.numbers import frozen
from ..draws.copula import spread
from ..draws.intervals import Intervals
from ..draws.margin import Margin

_KNOTS = 2**13
_TAIL_KNOTS = 256


class TabulatedScore(Margin):
    """A law with an atom at each repeated score, a linear cdf between knots, and light tails.

    It covers the whole line, as a true score may lie beyond every tabulated one.
    """

    smooth_tails = False

    def __init__(self, values: Array, low: Array, high: Array, scale: float) -> None:
        self._values, self._low, self._high = frozen(values), frozen(low), frozen(high)
        self._scale = scale

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"values": self._values, "low": self._low, "high": self._high, "scale": self._scale}

    @classmethod
    def of(cls, scores: Array) -> "TabulatedScore":
        """The law of a large sample of scores."""
        values, counts = np.unique(scores, return_counts=True)
        high = np.cumsum(counts) / (len(scores) + 1) + 0.5 / (len(scores) + 1)
        low = high - counts / (len(scores) + 1)
        kept = np.minimum(low, 1 - high) < _TAIL_KNOTS / len(scores)
        kept[spread(len(values), _KNOTS)] = True
        kept |= counts > 1
        middle = (low + high) / 2
        low, high = (np.where(counts > 1, end, middle)[kept] for end in (low, high))
        return cls(values[kept], low, high, float(values[-1] - values[0]) / 32 or 1.0)

    def spans(self, t: Array) -> Intervals:
        values, last = self._values, len(self._values) - 1
        after = np.minimum(np.searchsorted(values, t), last)
        before = np.maximum(after - 1, 0)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            share = (t - values[before]) / (values[after] - values[before])
            level = np.select(
                [t < values[0], t > values[last]],
                [
                    self._low[0] * np.exp((t - values[0]) / self._scale),
                    1 - (1 - self._high[last]) * np.exp((values[last] - t) / self._scale),
                ],
                self._high[before] + share * (self._low[after] - self._high[before]),
            )
        hit = t == values[after]
        low, high = np.where(hit, self._low[after], level), np.where(hit, self._high[after], level)
        return Intervals.at(high) if np.array_equal(low, high) else Intervals(low, high)

    def cdf(self, t: Array) -> Array:
        return self.spans(t).high

    def sf(self, t: Array) -> Array:
        return 1 - self.cdf(t)

    def log_density(self, t: Array) -> Array:
        low, high = self.spans(t)
        step = self._scale / 8
        slope = (self.cdf(t + step) - self.cdf(t - step)) / (2 * step)
        return np.log(np.maximum(np.where(high > low, high - low, slope), np.finfo(float).tiny))

    def ppf(self, q: Array) -> Array:
        levels = np.column_stack([self._low, self._high]).ravel()
        with np.errstate(divide="ignore"):
            lower = np.log(np.minimum(q / levels[0], 1.0))
            upper = np.log(np.minimum((1 - q) / (1 - levels[-1]), 1.0))
        return np.interp(q, levels, np.repeat(self._values, 2)) + self._scale * (lower - upper)

    def isf(self, q: Array) -> Array:
        return self.ppf(1 - np.maximum(q, 2.0**-53 * (q > 0)))

    def __repr__(self) -> str:
        return "the law of the score"
