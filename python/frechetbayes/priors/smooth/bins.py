"""Observations grouped into classes, so that the cost of a fit does not grow with their number."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._core import field as kernels
from ..._types import Array
from ...draws.grid import locate
from ...draws.intervals import Intervals, Observations
from ...margins.ranks import Ranks
from .features import normal_edges, spline
from .order_statistics import Ladder

#: The fewest observations in a class of ranks, in all but small samples.
LEAST_COUNT = 3

#: Each outermost cell expects at least so many observations. A value of exactly 0 or 1, as from
#: ranks over n, then counts as the extreme that it is, and not as a one-in-ten-million event.
OUTER = 0.05

#: So few observations fill few classes, however fine these are.
FEW = 64


class Classes(NamedTuple):
    """One variable's classes: the span of [0, 1] of each, and which of them each row is in.

    For ranks, the spans are the observed shares, and ``ladder`` places the classes.
    """

    spans: Intervals
    member: Array
    ladder: Ladder | None = None

    def side(self, size: int) -> Any:
        """As `kernels.Data` takes them, under so many splines."""
        if self.ladder:
            positions, ends = self.ladder.rungs()
            return spline(size), (np.diff(positions).tolist(), ends.tolist())
        return spline(size), *map(np.ascontiguousarray, self.spans)


def _renumbered(keys: Array) -> tuple[Array, Array]:
    """The small integers that occur, and the place of each key among them."""
    seen = np.bincount(keys) > 0
    return np.flatnonzero(seen), (np.cumsum(seen) - 1)[keys]


def _of_points(points: Array, edges: Array) -> Classes:
    cells, member = _renumbered(locate(points, edges))
    return Classes(Intervals(edges[cells], edges[cells + 1]), member)


def _of_spans(spans: Intervals, weights: Array | None, edges: Array) -> Classes:
    """Intervals whose ends share cells are pooled into one with their mean and variance.

    Those within an outermost cell become that cell.
    """
    first, last = (locate(end, edges).astype(np.intp) for end in spans)
    low = np.where(first == len(edges) - 2, edges[-2], np.where(last == 0, 0.0, spans.low))
    high = np.where(last == 0, edges[1], np.where(first == len(edges) - 2, 1.0, spans.high))
    _, member = _renumbered(first * len(edges) + last)
    weights = np.ones(len(member)) if weights is None else weights

    def mean(values: Array) -> Array:
        return np.bincount(member, weights * values) / np.bincount(member, weights)

    middles = (low + high) / 2
    centre = mean(middles)
    half = np.sqrt(mean((high - middles) ** 2 + 3 * (middles - centre[member]) ** 2))
    return Classes(Intervals(np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)), member)


def _of_ranks(ranks: Ranks, edges: Array) -> Classes:
    """Runs of ranks that end near the edges. A heavy tie is a class of its own."""
    below, total = np.concatenate([[0], np.cumsum(ranks.counts)]), len(ranks.group)
    levels = below / total
    above = np.searchsorted(levels, edges[1:-1])
    low, high = levels[above - 1], levels[above]
    heavy = high - low > (edges[2:] - edges[:-2]) / 4
    nearer_low = edges[1:-1] - low < high - edges[1:-1]
    ends = [[0, len(ranks.values)], above[heavy | nearer_low] - 1, above[heavy | ~nearer_low]]
    cuts = np.unique(np.concatenate(ends))
    # The edges of classes of one or two are too loosely known for the chains to move well.
    least = min(LEAST_COUNT, 1 + total // 100)
    kept = [0]
    for cut in cuts[1:-1]:
        if min(below[cut] - below[kept[-1]], total - below[cut]) >= least:
            kept.append(cut)
    cuts = np.array([*kept, cuts[-1]])
    member = np.repeat(np.arange(len(cuts) - 1, dtype=np.int16), np.diff(cuts))[ranks.group]
    return Classes(
        Intervals(levels[cuts[:-1]], levels[cuts[1:]]), member, Ladder(ranks, cuts[1:-1])
    )


def _total(values: Intervals | Ranks, weights: Array | None) -> float:
    rows = len(values.group if isinstance(values, Ranks) else values.low)
    return rows if weights is None else weights.sum()


class Grouped(NamedTuple):
    """The classes of x and of y, and the occupied pairs of them with their counts."""

    x: Classes
    y: Classes
    first: Array
    second: Array
    counts: Array

    @classmethod
    def of(
        cls, x: Intervals | Ranks, y: Intervals | Ranks, weights: Array | None, cells: int
    ) -> "Grouped":
        """Grouped on so many cells of normal scores, or on more if that costs nothing."""
        total = _total(x, weights)
        edges, outer = normal_edges(cells * (8 if total <= FEW else 1)), min(0.01, OUTER / total)
        edges = np.concatenate([[0], edges[(edges > outer) & (edges < 1 - outer)], [1]])

        def classes(values: Intervals | Ranks) -> Classes:
            if isinstance(values, Ranks):
                return _of_ranks(values, edges)
            return (
                _of_points(values.low, edges)
                if values.points
                else _of_spans(values, weights, edges)
            )

        rows, columns = classes(x), classes(y)
        width = len(columns.spans.low)
        keys = rows.member.astype(np.intp) * width + columns.member
        if len(rows.spans.low) * width > 2**22:
            pairs, keys = np.unique(keys, return_inverse=True)
            counts = np.bincount(keys, weights)
        else:
            table = np.bincount(keys, weights)
            pairs = np.flatnonzero(table)
            counts = table[pairs]
        return cls(rows, columns, pairs // width, pairs % width, counts.astype(float))

    def data(self, size: int) -> kernels.Data:
        return kernels.Data(
            self.x.side(size), self.y.side(size), self.first, self.second, self.counts
        )

    def correlation(self) -> float:
        """About the correlation of the normal scores; few observations pull it toward 0."""
        x, y = _mean_scores(self.x.spans)[self.first], _mean_scores(self.y.spans)[self.second]
        xx, yy, xy = (self.counts @ product for product in (x * x, y * y, x * y))
        doubt = 4 / self.counts.sum()
        return float(xy / np.sqrt((xx + doubt) * (yy + doubt)))


def _mean_scores(spans: Intervals) -> Array:
    return special.ndtri(np.clip((spans.low + spans.high) / 2, 1e-4, 1 - 1e-4))


def ungrouped(data: Observations, size: int) -> kernels.Data:
    """Each observation as a class of its own."""
    rows = np.arange(len(data.u.low))
    x, y = Classes(data.u, rows), Classes(data.v, rows)
    return Grouped(x, y, rows, rows, np.ascontiguousarray(data.weights)).data(size)
