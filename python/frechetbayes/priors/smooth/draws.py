"""Batches of spline copulas: mixtures of products of quadratic B-splines."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy import special
from scipy.sparse import csr_array

from ..._core import field as kernels
from ..._types import Array
from ...data.numbers import thread_count
from ...draws.copula import BLOCK, CopulaDraws, blocks, plain, rows_of
from ...draws.grid import GridDraws
from ...draws.intervals import Intervals
from ...draws.numeric import tail_edges
from .constants import HYPERPARAMETERS
from .features import Resolution, normal_edges, spline, surface


def means(size: int, intervals: Intervals) -> csr_array:
    """The mean of each spline's density over each interval, of shape (intervals, size)."""
    low, high = (np.ascontiguousarray(end, dtype=float).ravel() for end in intervals)
    return csr_array(spline(size).means(low, high), shape=(len(low), size))


def shares(size: int, edges: Array) -> Array:
    """The mass of each spline between edges, of shape (rows of edges, bins, size)."""
    bins = Intervals(edges[:, :-1], edges[:, 1:])
    return means(size, bins).toarray().reshape(len(edges), -1, size) * np.diff(edges)[..., None]


@lru_cache
def quadrature(size: int, order: int) -> tuple[Array, Array, Array]:
    """Gauss's nodes and weights over the splines' pieces, and each density at each node."""
    breaks, (nodes, weights) = normal_edges(size - 2), np.polynomial.legendre.leggauss(order)
    halves = np.diff(breaks)[:, None] / 2
    u = (breaks[:-1, None] + halves * (1 + nodes)).ravel()
    return u, (halves * weights).ravel(), means(size, Intervals.at(u)).toarray()


@lru_cache
def summaries(size: int) -> Array:
    """Pairs of weights, for rows and for columns, that turn a table into what chains monitor.

    These are Spearman's rho, then the masses of the four corners, the middle and two joint tails.
    """
    edges = np.array([[0, 0.03, 0.2, 0.8, 0.97, 1]])
    lowest, lower, middle, upper, highest = shares(size, edges)[0]
    low, high = lowest + lower, upper + highest
    u, weights, densities = quadrature(size, 2)
    centred = np.sqrt(12) * (weights * (u - 0.5)) @ densities
    pairs = [(centred, centred), (low, low), (high, high), (low, high), (high, low)]
    return np.array([*pairs, (middle, middle), (lowest, lowest), (highest, highest)])


@lru_cache
def _mean_cdfs(size: int) -> Array:
    """For each density j, the weights that take a mixture's running sums, from max(j, 2) - 2 on,
    to the mean of its cdf under that density."""
    u, weights, densities = quadrature(size, 3)
    cdfs = means(size, Intervals(np.zeros_like(u), u)).toarray() * u[:, None]
    below = csr_array(densities.T * weights) @ cdfs
    steps = -np.diff(np.pad(below, [(0, 0), (0, 6)]), prepend=1)
    rows = np.arange(size)[:, None]
    return steps[rows, np.maximum(rows - 2, 0) + np.arange(6)]


def products(x: csr_array, y: csr_array, columns: Array) -> csr_array:
    """Row i is the outer product of row i of x and of y, on the cells that have these ``columns``.

    Each row of y must be one run of neighbours, as those of `means` are.
    """
    count, width = len(y.indptr) - 1, columns.shape[1]
    rows, first = np.repeat(np.arange(count), np.diff(x.indptr)), columns[x.indices, 0]
    left = y.indices[y.indptr[:-1]][rows]
    start = np.maximum(left, first)
    lengths = np.maximum(np.minimum(left + np.diff(y.indptr)[rows], first + width) - start, 0)
    ends = np.append(0, np.cumsum(lengths))
    column = np.arange(ends[-1]) + np.repeat(start - ends[:-1], lengths)
    values = np.repeat(x.data, lengths) * y.data[column + np.repeat(y.indptr[rows] - left, lengths)]
    cells = column + np.repeat(x.indices * width - first, lengths)
    return csr_array((values, cells, ends[x.indptr]), (count, columns.size))


class SplineDraws(CopulaDraws):
    """Copulas given by tables of mixture weights, which are made a block of draws at a time."""

    #: The number of splines on each axis.
    splines: int
    #: See `Resolution.band`.
    band = 0

    @abstractmethod
    def tables(self) -> Array:
        """The weights, of shape (size, splines, stored columns). Only small batches are asked."""

    @property
    def _spline(self) -> kernels.Spline:
        return spline(self.splines, self.band)

    @property
    def footprint(self) -> int:
        return self.splines * (2 * abs(self.band) + 1 if self.band else self.splines)

    def _swap(self, tables: Array) -> Array:
        """The transposes. A row's stored cells that lie outside the band take a mass of 0."""
        if not self.band:
            return tables.swapaxes(1, 2)
        columns = self._spline.columns
        place = np.arange(self.splines)[:, None] - columns[columns, 0]
        inside = (place >= 0) & (place < columns.shape[1])
        return tables[:, columns, place * inside] * inside

    @cached_property
    def _tables(self) -> Array:
        return np.ascontiguousarray(self.tables())

    @cached_property
    def _below(self) -> Array:
        return self._spline.corners(self._tables, False, thread_count())

    @cached_property
    def _above(self) -> Array:
        return self._spline.corners(self._tables, True, thread_count())

    def _each(self, answer: Callable[..., Array], *arguments: Array, cost: int = 0) -> Array:
        """``answer(block, *arguments)`` over blocks of draws, each with its own rows."""
        arguments, cost = tuple(map(plain, arguments)), max(self.footprint, cost)
        if self.size == 1 or self.size * cost <= BLOCK:
            return answer(self, *arguments)
        parts = blocks(self.size, cost)
        return np.concatenate([answer(self.take(p), *rows_of(arguments, p)) for p in parts])

    def linear(self, weights: Array | csr_array) -> Array:
        """Each draw's flat table times the weights."""
        return self._each(lambda block: block._tables.reshape(block.size, -1) @ weights)

    def mean(self) -> "StoredSplines":
        total = self._each(lambda block: block._tables.sum(axis=0, keepdims=True))
        return StoredSplines(total.sum(axis=0, keepdims=True) / self.size, self.band)

    def corner(self, upper: bool) -> tuple[float, float]:
        last = float(normal_edges(self.splines - 2)[1])
        return last, last

    def resolved(self, cells: int) -> tuple[Self, Array, Array]:
        edges = tail_edges(cells)
        return self, edges, edges

    def density(self, u: Intervals, v: Intervals) -> Array:
        kernel = self._spline.density
        return self._each(lambda block, *ends: kernel(block._tables, ends, thread_count()), *u, *v)

    def cdf(self, u: Array, v: Array) -> Array:
        kernel = self._spline.cdf
        return self._each(lambda block, *at: kernel(block._below, at, thread_count()), u, v)

    def sf(self, above_u: Array, above_v: Array) -> Array:
        kernel, points = self._spline.cdf, (above_u, above_v)
        return self._each(lambda block, *at: kernel(block._above, at, thread_count()), *points)

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        kernel = self._spline.conditional_ppf
        return self._each(lambda block, *given: kernel(block._tables, given, thread_count()), q, *u)

    def conditional_expectation(self, u: Intervals, edges: Array, values: Array) -> Array:
        def answer(block: SplineDraws, low: Array, high: Array, edges: Array) -> Array:
            by_column = values @ shares(self.splines, edges)
            stored = by_column[:, self._spline.columns] if self.band else by_column[:, None]
            by_row = np.vecdot(block._tables, stored)
            given = means(self.splines, Intervals(low, high))
            if len(low) == 1:
                return (given @ by_row.T).T
            by_row = np.broadcast_to(by_row, (len(low), self.splines))
            draw = np.repeat(np.arange(len(low)), np.diff(given.indptr[:: low.shape[1]]))
            terms = given.data * by_row[draw, given.indices]
            return np.add.reduceat(terms, given.indptr[:-1]).reshape(low.shape)

        cost = 16 * u.low.shape[1] + self.splines * edges.shape[1]
        return self._each(answer, *u, edges, cost=cost)

    def _grid(self, *sides: Array) -> Array:
        """Mean densities on a grid, times factors; each side is low ends, high ends and factors."""
        kernel = self._spline.grid
        return self._each(lambda b, *a: kernel(b._tables, a[:3], a[3:], thread_count()), *sides)

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        x, y = ((edges[:, :-1], edges[:, 1:], np.diff(edges)) for edges in (x_edges, y_edges))
        return self._grid(*x, *y)

    def integrate(self, u: Intervals, v: Intervals, weights: csr_array) -> Array:
        outer = products(means(self.splines, u), means(self.splines, v), self._spline.columns)
        condensed = outer.T @ weights
        dense = self.footprint * weights.shape[1] <= 16 * condensed.nnz
        return self.linear(condensed.toarray() if dense else condensed)

    def spearman_rho(self) -> Array:
        centred = summaries(self.splines)[0, 0]
        return self.linear((centred[:, None] * centred[self._spline.columns]).ravel())

    def kendall_tau(self) -> Array:
        kernel, cdfs = self._spline.concordance, _mean_cdfs(self.splines)
        return self._each(lambda b: 4 * kernel(b._tables, b._below, cdfs, thread_count()) - 1)

    def mutual_information(self) -> Array:
        # Gauss's rule is the information of a checkerboard whose widths are the rule's weights.
        order = 4 if self.size == 1 else 2
        u, weights, _ = quadrature(self.splines, order)
        if self.band:
            rows, columns = self._nodes_near_band(order)
            x, y = Intervals.at(u[None, rows]), Intervals.at(u[None, columns])
            areas = weights[rows] * weights[columns]
            return self._each(lambda b: -special.entr(b.density(x, y)) @ areas, cost=2 * len(rows))
        side, edges = (u[None], u[None], weights[None]), np.append(0.0, np.cumsum(weights))

        def answer(block: SplineDraws) -> Array:
            return GridDraws(block._grid(*side, *side), edges, edges).mutual_information()

        return self._each(answer, cost=2 * len(u) ** 2)

    def _nodes_near_band(self, order: int) -> tuple[Array, Array]:
        """The pairs of nodes of `quadrature` at which a banded table can give a density."""
        piece = np.arange(order * (self.splines - 2)) // order
        gaps = abs(piece[:, None] - piece[:: np.sign(self.band)])
        rows, columns = np.nonzero(gaps <= abs(self.band) + 2)
        return rows, columns


class StoredSplines(SplineDraws):
    """Spline copulas whose tables are held in full."""

    def __init__(self, tables: Array, band: int = 0) -> None:
        self.weights, self.splines, self.band = tables, tables.shape[1], band

    @property
    def size(self) -> int:
        return len(self.weights)

    def tables(self) -> Array:
        return self.weights

    def take(self, index: slice | Array) -> Self:
        return self._with(weights=self.weights[index])

    def transposed(self) -> "StoredSplines":
        return StoredSplines(self._swap(self.weights), self.band)


class FieldDraws(SplineDraws):
    """Draws of the smooth prior, each a base, coefficients, hyperparameters and column effects.

    States that come from a chain also hold the values of `summaries`.
    """

    def __init__(self, resolution: Resolution, states: dict[str, Array]) -> None:
        self.resolution, self.splines, self.swapped = resolution, resolution.size, False
        self.band = resolution.band
        self.states = {name: states[name] for name in ("base", "coefficients", "hyper", "shift")}
        if "summaries" in states:
            self.states["spearman_rho"] = states["summaries"][:, 0].copy()

    @property
    def size(self) -> int:
        return len(self.states["base"])

    @property
    def parameters(self) -> dict[str, Array]:
        return dict(zip(HYPERPARAMETERS, self.states["hyper"].T, strict=True))

    def spearman_rho(self) -> Array:
        known = self.states.get("spearman_rho")
        return super().spearman_rho() if known is None else known.copy()

    def expand(self) -> tuple[Array, Array]:
        """The flat tables, and the exact column effects."""
        surfaces = [surface(self.resolution, base) for base in self.states["base"].tolist()]
        coefficients, shifts = plain(self.states["coefficients"]), plain(self.states["shift"])
        return kernels.expand(surfaces, coefficients, shifts, thread_count())

    def tables(self) -> Array:
        tables = self.expand()[0].reshape(self.size, self.splines, -1)
        return self._swap(tables) if self.swapped else tables

    def take(self, index: slice | Array) -> Self:
        return self._with(states={name: rows[index] for name, rows in self.states.items()})

    def transposed(self) -> Self:
        return self._with(swapped=not self.swapped)
