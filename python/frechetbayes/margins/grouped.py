"""A known margin that was published as a table of classes."""

from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from ..data.alignment import row_labels
from ..data.numbers import floats, frozen, non_negative, require
from ..draws.copula import spread
from ..draws.intervals import Intervals
from ..draws.margin import Margin


class Grouped(Margin):
    """A continuous known margin, from the number of units in each of some classes.

    The cdf is exact at the edges, and a monotone cubic between them. An open top class gets the
    generalised Pareto tail that continues the two classes before it, and is never lighter than an
    exponential one. Both are taken as true, so the table should be fine where the questions lie.

    Parameters
    ----------
    edges : array_like
        The increasing ends of the classes. The last may be ``inf``.
    counts : array_like
        The size of each class, on any scale; there is one fewer than there are edges.

    Attributes
    ----------
    tail_shape : float
        The shape of the open class's tail: 0 for an exponential one, and the reciprocal of the
        tail index otherwise. It is NaN if no class is open.

    Examples
    --------
    >>> income = Grouped([0, 20, 40, 80, np.inf], [30, 40, 22, 8])
    >>> print(income.cdf([20, 80]).round(2))
    [0.3  0.92]
    """

    def __init__(self, edges: Any, counts: Any) -> None:
        classes = row_labels(counts)
        if classes is not None and len(classes) and hasattr(classes[0], "closed_left"):
            # `value_counts` lists its classes by frequency.
            counts = counts.sort_index()
        self.edges, self.counts = (
            frozen(floats(edges, "edges")),
            frozen(non_negative(counts, "counts")),
        )
        edges, counts = self.edges, self.counts
        if edges.ndim != 1 or counts.shape != (len(edges) - 1,):
            raise ValueError(
                "edges must be one column with one more entry than counts, but their shapes are "
                f"{edges.shape} and {counts.shape}"
            )
        require(np.isfinite(edges[:-1]), edges, "edges", "be finite, except for the last")
        require(np.append(True, np.diff(edges) > 0), edges, "edges", "increase")
        if not counts[np.isfinite(edges[1:])].any():
            raise ValueError("counts must have some units in a class with two finite ends")
        occupied = np.flatnonzero(counts)
        self._ends = edges[occupied[0] : occupied[-1] + 2]
        sizes = counts[occupied[0] : occupied[-1] + 1] / counts.max()
        self._below = np.append(0, np.cumsum(sizes))
        self._above = np.append(np.cumsum(sizes[::-1])[::-1], 0)
        self._below, self._above = self._below / self._below[-1], self._above / self._above[0]
        self._mass = sizes / sizes.sum()
        self.tail_shape, self._tail_scale = np.nan, np.nan
        if np.isinf(self._ends[-1]):
            self._ends, self._mass = self._ends[:-1], self._mass[:-1]
            self.tail_shape, self._tail_scale = _tail(self._ends, self._above[:-1])

    @property
    def class_edges(self) -> Array:
        """At most 64 of the points at which the cdf is known exactly."""
        return self._ends[spread(len(self._ends), 64)]

    @property
    def _open_mass(self) -> float:
        return float(self._above[len(self._mass)])

    @cached_property
    def _slopes(self) -> tuple[Array, Array]:
        """The density at the start and at the end of each class, over its mean there."""
        from scipy.interpolate import PchipInterpolator

        ends, means = self._ends, self._mass / np.diff(self._ends)
        density = PchipInterpolator(ends, self._below[: len(ends)])(ends, 1)
        density[[0, -1]] = np.maximum(density[[0, -1]], means[[0, -1]] / 10)
        if self._open_mass:
            density[-1] = self._open_mass / self._tail_scale
        means = np.where(means > 0, means, np.inf)
        # Up to 3, the cubic rises throughout (Fritsch and Carlson).
        return np.clip(density[:-1] / means, 0, 3), np.clip(density[1:] / means, 0, 3)

    def _place(self, t: Array) -> tuple[Array, Array]:
        """The closed class at or nearest to t, and how far through it t is."""
        at = np.searchsorted(self._ends[1:-1], t)
        return at, np.clip((t - self._ends[at]) / np.diff(self._ends)[at], 0, 1)

    def _tail_hazard(self, t: Array) -> Array:
        """Minus the log of the share of the open class that lies above t."""
        with np.errstate(over="ignore"):
            excess = np.maximum(t - self._ends[-1], 0) / self._tail_scale
            return (
                np.log1p(self.tail_shape * excess) / self.tail_shape if self.tail_shape else excess
            )

    def cdf(self, t: Array) -> Array:
        t = np.asarray(t, float)
        (at, share), (start, end) = self._place(t), self._slopes
        inside = self._below[at] + self._mass[at] * _cubic(share, start[at], end[at])
        return np.where(
            t >= self._ends[-1], 1 - self.sf(t), np.minimum(inside, self._below[at + 1])
        )

    def sf(self, t: Array) -> Array:
        t = np.asarray(t, float)
        (at, share), (start, end) = self._place(t), self._slopes
        inside = self._above[at + 1] + self._mass[at] * _cubic(1 - share, end[at], start[at])
        inside = np.where(share == 0, self._above[at], np.minimum(inside, self._above[at]))
        return inside * np.exp(-self._tail_hazard(t)) if self._open_mass else inside

    def spans(self, t: Array) -> Intervals:
        return Intervals.at(self.cdf(t))

    def log_density(self, t: Array) -> Array:
        t = np.asarray(t, float)
        (at, s), (start, end) = self._place(t), self._slopes
        shape = 6 * s * (1 - s) + start[at] * (1 - s) * (1 - 3 * s) + end[at] * s * (3 * s - 2)
        with np.errstate(divide="ignore"):
            inside = np.log(np.maximum(shape, 0) * self._mass[at] / np.diff(self._ends)[at])
        tail = np.full(t.shape, -np.inf)
        if self._open_mass:
            first = np.log(self._open_mass / self._tail_scale)
            tail = first - (1 + self.tail_shape) * self._tail_hazard(t)
        return np.select([t < self._ends[0], t > self._ends[-1]], [-np.inf, tail], inside)

    def ppf(self, q: Array) -> Array:
        q = np.asarray(q, float)
        at = np.searchsorted(self._below[1 : len(self._mass)], q)
        start, end = self._slopes
        share = _inverse_cubic(q - self._below[at], self._mass[at], start[at], end[at])
        return self._with_tail(self._ends[at] + np.diff(self._ends)[at] * share, 1 - q)

    def isf(self, q: Array) -> Array:
        q = np.asarray(q, float)
        at = np.searchsorted(-self._above[1 : len(self._mass)], -q)
        start, end = self._slopes
        share = _inverse_cubic(q - self._above[at + 1], self._mass[at], end[at], start[at])
        return self._with_tail(self._ends[at + 1] - np.diff(self._ends)[at] * share, q)

    def _with_tail(self, values: Array, above: Array) -> Array:
        if not self._open_mass:
            return values
        with np.errstate(divide="ignore", over="ignore"):
            hazard = np.log(self._open_mass) - np.log(above)
            excess = (
                np.expm1(self.tail_shape * hazard) / self.tail_shape if self.tail_shape else hazard
            )
            return np.where(hazard > 0, self._ends[-1] + self._tail_scale * excess, values)

    def __repr__(self) -> str:
        tail = f", tail shape {self.tail_shape:.2g}" if self._open_mass else ""
        first, last = self.edges[[0, -1]]
        return f"Grouped({len(self.counts)} classes from {first:g} to {last:g}{tail})"


def _cubic(s: Array, start: Array, end: Array) -> Array:
    """The cubic from (0, 0) to (1, 1) that has these slopes there."""
    return s * (s * (3 - 2 * s) + (1 - s) * (start * (1 - s) - end * s))


def _inverse_cubic(part: Array, whole: Array, start: Array, end: Array) -> Array:
    from scipy.optimize.elementwise import find_root

    level = np.clip(part / np.where(whole > 0, whole, np.inf), 0, 1)
    if not level.size:
        return level
    return find_root(
        lambda s, p, *ends: _cubic(s, *ends) - p, (0.0, 1.0), args=(level, start, end)
    ).x


def _tail(ends: Array, above: Array) -> tuple[float, float]:
    """The shape, and the scale at the last end, of the Pareto law through the last three ends."""
    from scipy.optimize import brentq

    steps = np.append(np.diff(above) < 0, True)
    ends, above = ends[steps][-3:], above[steps][-3:]
    distances, hazards = ends[1:] - ends[0], np.log(above[0] / above[1:])

    def miss(log_rate: float) -> float:
        growth = np.log1p(np.exp(log_rate) * distances / distances[-1])
        return float(growth[0] / growth[-1] - hazards[0] / hazards[-1])

    if miss(-20) >= 0:
        return 0.0, float((ends[-1] - ends[-2]) / np.log(above[-2] / above[-1]))
    # A last class that is sparse by accident must not give a tail heavier than Pareto's own.
    limit = np.log(distances[-1] / ends[0]) if ends[0] > 0 else 5.0
    rate = np.exp(limit if miss(limit) <= 0 else brentq(miss, -20, limit, xtol=1e-13))
    shape = np.diff(np.log1p(rate * distances / distances[-1]))[0] / np.diff(hazards)[0]
    return float(shape), float(shape * distances[-1] * (1 + rate) / rate)
