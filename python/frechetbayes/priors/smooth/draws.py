"""Batches of spline copulas: mixtures of products of quadratic B-splines."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ..._core import field as kernels
from ..._types import Array
from ...data.numbers import thread_count
from ...draws.copula import BLOCK, CopulaDraws, blocks, plain, rows_of
from ...draws.grid import GridDraws
from ...draws.intervals import Intervals
from ...draws.numeric import tail_edges
from .features import HYPERPARAMETERS, Resolution, normal_edges, spline, surface


def means(size: int, spans: Intervals) -> csr_array:
    """The mean of each spline's density over each span, of shape (spans, size)."""
    low, high = (np.ascontiguousarray(end, dtype=float).ravel() for end in spans)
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


def probes(size: int) -> Array:
    """Weights that turn a flat table into Spearman's rho, then the masses of five regions."""
    low, middle, high = shares(size, np.array([[0, 0.2, 0.8, 1]]))[0]
    u, weights, densities = quadrature(size, 2)
    centred = np.sqrt(12) * (weights * (u - 0.5)) @ densities
    pairs = (centred, centred), (low, low), (high, high), (low, high), (high, low), (middle, middle)
    return np.array([np.outer(*pair).ravel() for pair in pairs])


class SplineDraws(CopulaDraws):
    """Copulas given by tables of mixture weights, which are made a block of draws at a time."""

    #: The number of splines on each axis.
    splines: int

    @abstractmethod
    def tables(self) -> Array:
        """The weights, of shape (size, splines, splines). It is asked of small batches only."""

    @property
    def footprint(self) -> int:
        return self.splines**2

    @cached_property
    def _tables(self) -> Array:
        return np.ascontiguousarray(self.tables())

    @cached_property
    def _below(self) -> Array:
        return spline(self.splines).corners(self._tables, False, thread_count())

    @cached_property
    def _above(self) -> Array:
        return spline(self.splines).corners(self._tables, True, thread_count())

    def _each(self, answer: Callable[..., Array], *arguments: Array, cost: int = 0) -> Array:
        """``answer(block, *arguments)`` over blocks of draws, each with its own rows."""
        arguments, cost = tuple(map(plain, arguments)), max(self.footprint, cost)
        if self.size == 1 or self.size * cost <= BLOCK:
            return answer(self, *arguments)
        parts = blocks(self.size, cost)
        return np.concatenate([answer(self.take(p), *rows_of(arguments, p)) for p in parts])

    def _linear(self, weights: Array | csr_array) -> Array:
        return self._each(lambda block: block._tables.reshape(block.size, -1) @ weights)

    def mean(self) -> "StoredSplines":
        total = self._each(lambda block: block._tables.sum(axis=0, keepdims=True))
        return StoredSplines(total.sum(axis=0, keepdims=True) / self.size)

    def corner(self, upper: bool) -> tuple[float, float]:
        last = float(normal_edges(self.splines - 2)[1])
        return last, last

    def resolved(self, cells: int) -> tuple[Self, Array, Array]:
        edges = tail_edges(cells)
        return self, edges, edges

    def density(self, u: Intervals, v: Intervals) -> Array:
        kernel = spline(self.splines).density
        return self._each(lambda block, *ends: kernel(block._tables, ends, thread_count()), *u, *v)

    def cdf(self, u: Array, v: Array) -> Array:
        kernel = spline(self.splines).cdf
        return self._each(lambda block, *at: kernel(block._below, at, thread_count()), u, v)

    def sf(self, above_u: Array, above_v: Array) -> Array:
        kernel, points = spline(self.splines).cdf, (above_u, above_v)
        return self._each(lambda block, *at: kernel(block._above, at, thread_count()), *points)

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        kernel = spline(self.splines).conditional_ppf
        return self._each(lambda block, *given: kernel(block._tables, given, thread_count()), q, *u)

    def conditional_expectation(self, u: Intervals, edges: Array, values: Array) -> Array:
        def answer(block: SplineDraws, low: Array, high: Array, edges: Array) -> Array:
            by_row = block._tables @ (values @ shares(self.splines, edges))[..., None]
            given = means(self.splines, Intervals(low, high))
            if len(low) == 1:
                return (given @ by_row[..., 0].T).T
            by_row = np.broadcast_to(by_row[..., 0], (len(low), self.splines))
            draw = np.repeat(np.arange(len(low)), np.diff(given.indptr[:: low.shape[1]]))
            terms = given.data * by_row[draw, given.indices]
            return np.add.reduceat(terms, given.indptr[:-1]).reshape(low.shape)

        cost = 16 * u.low.shape[1] + self.splines * edges.shape[1]
        return self._each(answer, *u, edges, cost=cost)

    def _grid(self, *sides: Array) -> Array:
        """Mean densities on a grid, times factors; each side is low ends, high ends and factors."""
        kernel = spline(self.splines).grid
        return self._each(lambda b, *a: kernel(b._tables, a[:3], a[3:], thread_count()), *sides)

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        x, y = ((edges[:, :-1], edges[:, 1:], np.diff(edges)) for edges in (x_edges, y_edges))
        return self._grid(*x, *y)

    def integrate(self, u: Intervals, v: Intervals, weights: csr_array) -> Array:
        x, y = means(self.splines, u), means(self.splines, v)
        # Row i of this is the outer product of row i of x and of y.
        across = np.diff(y.indptr)
        rows = np.repeat(np.arange(len(across)), np.diff(x.indptr))
        left = np.repeat(np.arange(x.nnz), across[rows])
        ends = np.cumsum(across[rows])
        right = np.arange(len(left)) + np.repeat(y.indptr[rows + 1] - ends, across[rows])
        starts = np.concatenate([[0], np.cumsum(np.diff(x.indptr) * across)])
        cells = x.indices[left] * self.splines + y.indices[right]
        outer = csr_array(
            (x.data[left] * y.data[right], cells, starts), (len(across), self.footprint)
        )
        condensed = outer.T @ weights
        dense = self.footprint * weights.shape[1] <= 16 * condensed.nnz
        return self._linear(condensed.toarray() if dense else condensed)

    def spearman_rho(self) -> Array:
        return self._linear(probes(self.splines)[0])

    def kendall_tau(self) -> Array:
        # signs[j, k] is the mean sign of a draw from spline j less one from spline k.
        u, weights, densities = quadrature(self.splines, 3)
        cdfs = means(self.splines, Intervals(np.zeros_like(u), u)).toarray() * u[:, None]
        signs = densities.T @ (weights[:, None] * (2 * cdfs - 1))
        return self._each(lambda b: np.einsum("djh,djh->d", signs @ b._tables, b._tables @ signs))

    def mutual_information(self) -> Array:
        # Gauss's rule is the information of a checkerboard whose widths are the rule's weights.
        u, weights, _ = quadrature(self.splines, 4 if self.size == 1 else 2)
        side, edges = (u[None], u[None], weights[None]), np.append(0.0, np.cumsum(weights))

        def answer(block: SplineDraws) -> Array:
            return GridDraws(block._grid(*side, *side), edges, edges).mutual_information()

        return self._each(answer, cost=2 * len(u) ** 2)


class StoredSplines(SplineDraws):
    """Spline copulas whose tables are held in full."""

    def __init__(self, tables: Array) -> None:
        self.weights, self.splines = tables, tables.shape[-1]

    @property
    def size(self) -> int:
        return len(self.weights)

    def tables(self) -> Array:
        return self.weights

    def take(self, index: slice | Array) -> Self:
        return self._with(weights=self.weights[index])

    def transposed(self) -> "StoredSplines":
        return StoredSplines(self.weights.swapaxes(1, 2))


class FieldDraws(SplineDraws):
    """Draws of the smooth prior, each a frame, coefficients, hyperparameters and column effects.

    States that come from a chain also hold the values of `probes`.
    """

    def __init__(self, resolution: Resolution, states: dict[str, Array]) -> None:
        self.resolution, self.splines, self.swapped = resolution, resolution.size, False
        self.states = {name: states[name] for name in ("frame", "coefficients", "hyper", "shift")}
        if "probed" in states:
            self.states["spearman_rho"] = states["probed"][:, 0].copy()

    @property
    def size(self) -> int:
        return len(self.states["frame"])

    @property
    def parameters(self) -> dict[str, Array]:
        return dict(zip(HYPERPARAMETERS, self.states["hyper"].T, strict=True))

    def spearman_rho(self) -> Array:
        known = self.states.get("spearman_rho")
        return super().spearman_rho() if known is None else known.copy()

    def expand(self) -> tuple[Array, Array]:
        """The flat tables, and the exact column effects."""
        surfaces = [surface(self.resolution, frame) for frame in self.states["frame"].tolist()]
        coefficients, shifts = plain(self.states["coefficients"]), plain(self.states["shift"])
        return kernels.expand(surfaces, coefficients, shifts, thread_count())

    def tables(self) -> Array:
        tables = self.expand()[0].reshape(self.size, self.splines, self.splines)
        return tables.swapaxes(1, 2) if self.swapped else tables

    def take(self, index: slice | Array) -> Self:
        return self._with(states={name: rows[index] for name, rows in self.states.items()})

    def transposed(self) -> Self:
        return self._with(swapped=not self.swapped)
