"""Observations counted in bins, so that the cost of a fit does not grow with their number."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._core import field as kernels
from ..._types import Array
from ...draws.grid import locate
from ...draws.intervals import Intervals, Observations
from ...margins.ranks import Ranks
from .constants import FEW, FINER, OUTER, RANK_BINS
from .features import normal_edges, spline
from .order_statistics import OrderStatistics


class Bins(NamedTuple):
    """One variable's bins: the interval of [0, 1] of each, and which of them each row is in.

    For ranks, the intervals are the observed shares, and ``order`` places the bins.
    """

    intervals: Intervals
    member: Array
    order: OrderStatistics | None = None

    def axis(self, size: int) -> Any:
        """As `kernels.Data` takes them, under so many splines."""
        if self.order:
            positions, ends = self.order.positions()
            return spline(size), (positions.tolist(), ends.tolist())
        return spline(size), *map(np.ascontiguousarray, self.intervals)


def _renumbered(keys: Array) -> tuple[Array, Array]:
    """The small integers that occur, and the place of each key among them."""
    seen = np.bincount(keys) > 0
    return np.flatnonzero(seen), (np.cumsum(seen) - 1)[keys]


def _of_points(points: Array, edges: Array) -> Bins:
    cells, member = _renumbered(locate(points, edges))
    return Bins(Intervals(edges[cells], edges[cells + 1]), member)


def _of_intervals(intervals: Intervals, weights: Array | None, edges: Array) -> Bins:
    """Intervals whose ends share cells are pooled into one with their mean and variance.

    Those within an outermost cell become that cell.
    """
    first, last = (locate(end, edges).astype(np.intp) for end in intervals)
    low = np.where(first == len(edges) - 2, edges[-2], np.where(last == 0, 0.0, intervals.low))
    high = np.where(last == 0, edges[1], np.where(first == len(edges) - 2, 1.0, intervals.high))
    _, member = _renumbered(first * len(edges) + last)
    weights = np.ones(len(member)) if weights is None else weights

    def mean(values: Array) -> Array:
        return np.bincount(member, weights * values) / np.bincount(member, weights)

    middles = (low + high) / 2
    centre = mean(middles)
    half = np.sqrt(mean((high - middles) ** 2 + 3 * (middles - centre[member]) ** 2))
    return Bins(Intervals(np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)), member)


def _of_ranks(ranks: Ranks, edges: Array, least: int) -> Bins:
    """Runs of ranks that end near the edges. A heavy tie is a bin of its own."""
    below = np.concatenate([[0], np.cumsum(ranks.counts)])
    levels, total = below / below[-1], below[-1]
    above = np.searchsorted(levels, edges[1:-1])
    low, high = levels[above - 1], levels[above]
    heavy = high - low > (edges[2:] - edges[:-2]) / 4
    nearer_low = edges[1:-1] - low < high - edges[1:-1]
    ends = [[0, len(ranks.values)], above[heavy | nearer_low] - 1, above[heavy | ~nearer_low]]
    cuts = np.unique(np.concatenate(ends))
    # The edges of bins of one or two are too loosely known for the chains to move well.
    least = min(least, 1 + total // 100)
    kept = [0]
    for cut in cuts[1:-1]:
        if min(below[cut] - below[kept[-1]], total - below[cut]) >= least:
            kept.append(cut)
    cuts = np.array([*kept, cuts[-1]])
    member = np.repeat(np.arange(len(cuts) - 1, dtype=np.int16), np.diff(cuts))[ranks.group]
    return Bins(
        Intervals(levels[cuts[:-1]], levels[cuts[1:]]), member, OrderStatistics(ranks, cuts[1:-1])
    )


def _total(values: Intervals | Ranks, weights: Array | None) -> float:
    rows = len(values.group if isinstance(values, Ranks) else values.low)
    return rows if weights is None else weights.sum()


class Binned(NamedTuple):
    """The bins of x and of y, and the occupied pairs of them with their counts."""

    x: Bins
    y: Bins
    first: Array
    second: Array
    counts: Array

    @classmethod
    def of(
        cls,
        x: Intervals | Ranks,
        y: Intervals | Ranks,
        weights: Array | None,
        cells: int,
        rank_bins: tuple[int, int] = RANK_BINS,
    ) -> "Binned":
        """Binned on so many cells of normal scores, or on more if that costs nothing."""
        total = _total(x, weights)
        outer = min(0.01, OUTER / total)

        def edges_of(cells: int, rows: float) -> Array:
            edges = normal_edges(cells * (FINER if rows <= FEW else 1))
            return np.concatenate([[0], edges[(edges > outer) & (edges < 1 - outer)], [1]])

        def bins(values: Intervals | Ranks) -> Bins:
            if isinstance(values, Ranks):
                return _of_ranks(
                    values, edges_of(min(cells, rank_bins[0]), values.counts.sum()), rank_bins[1]
                )
            edges = edges_of(cells, total)
            return (
                _of_points(values.low, edges)
                if values.points
                else _of_intervals(values, weights, edges)
            )

        rows, columns = bins(x), bins(y)
        width = len(columns.intervals.low)
        keys = rows.member.astype(np.intp) * width + columns.member
        if len(rows.intervals.low) * width > 2**22:
            pairs, keys = np.unique(keys, return_inverse=True)
            counts = np.bincount(keys, weights)
        else:
            table = np.bincount(keys, weights)
            pairs = np.flatnonzero(table)
            counts = table[pairs]
        return cls(rows, columns, pairs // width, pairs % width, counts.astype(float))

    def data(self, size: int) -> kernels.Data:
        return kernels.Data(
            self.x.axis(size), self.y.axis(size), self.first, self.second, self.counts
        )

    def correlation(self) -> float:
        """About the correlation of the normal scores; few observations pull it toward 0."""
        x, y = (
            _mean_scores(self.x.intervals)[self.first],
            _mean_scores(self.y.intervals)[self.second],
        )
        xx, yy, xy = (self.counts @ product for product in (x * x, y * y, x * y))
        doubt = 4 / self.counts.sum()
        return float(xy / np.sqrt((xx + doubt) * (yy + doubt)))


def _mean_scores(intervals: Intervals) -> Array:
    return special.ndtri(np.clip((intervals.low + intervals.high) / 2, 1e-4, 1 - 1e-4))


def unbinned(data: Observations, size: int) -> kernels.Data:
    """Each observation as a bin of its own."""
    rows = np.arange(len(data.u.low))
    x, y = Bins(data.u, rows), Bins(data.v, rows)
    return Binned(x, y, rows, rows, np.ascontiguousarray(data.weights)).data(size)
