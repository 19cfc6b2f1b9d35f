"""Integrals of a copula's density, for when its cdf is missing or has run out of digits."""

from functools import cache

import numpy as np
from scipy import special

from .._core import field
from .._types import Array
from ..draws.copula import blocks
from ..draws.intervals import Intervals
from .libraries import Function

#: The largest normal score whose probability is below 1 in floating point.
_LAST_SCORE = 8.2

#: The table of a cdf reaches this normal score, 1e-12 into each tail.
_EXTENT = 7.0

#: A source whose margins miss by more than this is no copula; nearer ones are mended.
MARGIN_TOLERANCE = 0.01

_gauss = cache(np.polynomial.legendre.leggauss)


def _nodes(spans: Intervals, order: int) -> tuple[Array, Array]:
    """Gauss nodes in the normal scores of each interval, and weights that average over it."""
    if order == 1:
        return ((spans.low + spans.high) / 2)[:, None], np.ones((len(spans.low), 1))
    low, high = (np.clip(special.ndtri(end), -37, _LAST_SCORE)[:, None] for end in spans)
    low = np.maximum(low, np.minimum(high - 3, -_LAST_SCORE))
    nodes, weights = _gauss(order)
    scores = low + (high - low) * (nodes + 1) / 2
    weights = weights * np.exp(-(scores**2 - np.clip(0, low, high) ** 2) / 2)
    return special.ndtr(scores), weights / weights.sum(axis=1, keepdims=True)


def mean_density(pdf: Function, u: Intervals, v: Intervals, orders: tuple[int, int]) -> Array:
    """The mean of ``pdf`` over flat rectangles, by so many nodes along each side."""
    means = np.empty(len(u.low))
    for part in blocks(len(means), 16 * orders[0] * orders[1]):
        (s, a), (t, b) = _nodes(u.take(part), orders[0]), _nodes(v.take(part), orders[1])
        values = pdf(np.repeat(s, orders[1]), np.tile(t, orders[0]).ravel())
        means[part] = np.einsum("nij,ni,nj->n", values.reshape(-1, *orders), a, b)
    return means


def exact_margins(mass: Array, x_edges: Array, y_edges: Array) -> Array:
    """Non-negative masses whose margins are nearly the widths of the cells, scaled to them."""
    rows, columns = np.diff(x_edges), np.diff(y_edges)
    # Rounding can empty a cell that the margins need; a trace of independence reopens it.
    for trace in 0, 1e-12, 1e-6:
        scaled = field.scale(mass + trace * np.outer(rows, columns), rows, columns)
        if scaled is not None:
            return scaled
    raise ValueError("the masses of the copula cannot be scaled to uniform margins")


class TabulatedCdf:
    """The integral of a density: C(u, v) - uv is a quintic spline in the normal scores.

    The table is refined until its margins, and a spline through every other node, are right.
    """

    def __init__(self, pdf: Function, name: str) -> None:
        from scipy.interpolate import RectBivariateSpline

        for cells in 64, 128, 256, 512:
            scores = _EXTENT * np.sinh(np.linspace(-1, 1, cells + 1)) / np.sinh(1)
            edges = np.concatenate([[0], special.ndtr(scores[1:-1]), [1]])
            mass = _tabulate(pdf, special.ndtr(scores))
            miss = max(np.abs(mass.sum(axis).cumsum() - edges[1:]).max() for axis in (0, 1))
            if miss > MARGIN_TOLERANCE:
                continue
            excess = exact_margins(mass, edges, edges) - np.outer(*2 * [np.diff(edges)])
            table = _cumulative(excess)
            coarse = RectBivariateSpline(scores[::2], scores[::2], table[::2, ::2], kx=5, ky=5)
            roughness = np.abs(coarse(scores, scores) - table).max()
            if roughness < 2e-6:
                break
        if miss > MARGIN_TOLERANCE:
            raise ValueError(
                f"{name} is no copula: its density misses uniform margins by {miss:.3g}"
            )
        self.error = float(roughness)
        self._spline = RectBivariateSpline(scores, scores, table, kx=5, ky=5)

    def __call__(self, u: Array, v: Array) -> Array:
        s, t = (np.clip(special.ndtri(side), -_EXTENT, _EXTENT) for side in (u, v))
        return u * v + self._spline.ev(s, t)

    def conditional_cdf(self, u: Array, v: Array) -> Array:
        """The derivative in u."""
        s = np.clip(special.ndtri(u), 1.5 - _EXTENT, _EXTENT - 1.5)
        slope = self._spline.ev(s, np.clip(special.ndtri(v), -_EXTENT, _EXTENT), dx=1)
        return v + slope * np.sqrt(2 * np.pi) * np.exp(s**2 / 2)


def _tabulate(pdf: Function, edges: Array) -> Array:
    nodes, weights = _nodes(Intervals(edges[:-1], edges[1:]), 3)
    weights, size = weights * np.diff(edges)[:, None], len(edges) - 1
    mass = np.empty((size, size))
    for part in blocks(size, 16 * 9 * size):
        rows = nodes[part].ravel()
        values = pdf(np.repeat(rows, nodes.size), np.tile(nodes.ravel(), len(rows)))
        mass[part] = np.einsum(
            "jahb,ja,hb->jh", values.reshape(-1, 3, size, 3), weights[part], weights
        )
    return mass


def _cumulative(excess: Array) -> Array:
    """Running sums of a table whose margins are 0, each taken from the nearer side."""
    for _ in range(2):
        half, zero = len(excess) // 2, np.zeros((1, excess.shape[1]))
        upper = -excess[:half:-1].cumsum(axis=0)[::-1]
        excess = np.concatenate([zero, excess[:half].cumsum(axis=0), upper, zero]).T
    return excess
