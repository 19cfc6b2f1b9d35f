"""Points and rectangles of the unit square: the form in which a copula meets data."""

from typing import Any, NamedTuple

import numpy as np

from .._types import Array


class Intervals(NamedTuple):
    """Intervals (low, high] of [0, 1]. Equal ends make a point, in the cell at or below it.

    When all are points the two fields are one array, which kernels take as a fast path.
    """

    low: Array
    high: Array

    @classmethod
    def at(cls, points: Array) -> "Intervals":
        return cls(points, points)

    @property
    def points(self) -> bool:
        return self.low is self.high

    def take(self, index: Any) -> "Intervals":
        """Both ends indexed by any NumPy index; None adds the leading axis of a batch."""
        low = self.low[index]
        return Intervals(low, low if self.points else self.high[index])

    def copy(self) -> "Intervals":
        low = self.low.copy()
        return Intervals(low, low if self.points else self.high.copy())

    def joined(self, other: "Intervals") -> "Intervals":
        low = np.concatenate([self.low, other.low], axis=-1)
        if self.points and other.points:
            return Intervals.at(low)
        return Intervals(low, np.concatenate([self.high, other.high], axis=-1))


class Observations(NamedTuple):
    """Flat rectangles u × v, each seen ``counts`` times (floats), or once if that is None.

    The likelihood of one is the copula's mean density over it, which is 1 under independence.
    """

    u: Intervals
    v: Intervals
    counts: Array | None = None

    @classmethod
    def none(cls) -> "Observations":
        return cls(Intervals.at(np.empty(0)), Intervals.at(np.empty(0)))

    @classmethod
    def of_table(cls, table: Array, x_edges: Array, y_edges: Array) -> "Observations":
        """The occupied cells of a table of counts."""
        j, h = np.nonzero(table)
        u, v = Intervals(x_edges[j], x_edges[j + 1]), Intervals(y_edges[h], y_edges[h + 1])
        return cls(u, v, table[j, h].astype(float))

    @property
    def weights(self) -> Array:
        """How often each rectangle was seen."""
        return np.ones(len(self.u.low)) if self.counts is None else self.counts

    @property
    def total(self) -> int:
        """The number of observations."""
        return len(self.u.low) if self.counts is None else int(self.counts.sum())

    def joined(self, other: "Observations") -> "Observations":
        if not self.total:
            return other
        once = self.counts is None and other.counts is None
        counts = None if once else np.concatenate([self.weights, other.weights])
        return Observations(self.u.joined(other.u), self.v.joined(other.v), counts)
