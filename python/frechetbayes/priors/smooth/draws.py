"""Batches of spline copulas: mixtures of products of quadratic B-splines."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from ..._types import Array
from ...draws.copula import BLOCK, CopulaDraws, blocks
from ...draws.numeric import tail_edges
from ...draws.spans import Spans
from ...inputs.numbers import thread_count
from .features import HYPERPARAMETERS, Resolution, normal_edges, spline, surface


def means(size: int, spans: Spans) -> csr_array:
    """The mean of each spline's density over each span, of shape (spans, size)."""
    low, high = (np.ascontiguousarray(end, dtype=float).ravel() for end in spans)
    return csr_array(spline(size).means(low, high), shape=(len(low), size))


def shares(size: int, edges: Array) -> Array:
    """The mass of each spline between edges, of shape (rows of edges, bins, size)."""
    bins = Spans(edges[:, :-1], edges[:, 1:])
    return means(size, bins).toarray().reshape(len(edges), -1, size) * np.diff(edges)[..., None]


@lru_cache
def quadrature(size: int, order: int) -> tuple[Array, Array, Array]:
    """Gauss's nodes and weights over the splines' pieces, and each density at each node."""
    breaks, (nodes, weights) = normal_edges(size - 2), np.polynomial.legendre.leggauss(order)
    halves = np.diff(breaks)[:, None] / 2
    u = (breaks[:-1, None] + halves * (1 + nodes)).ravel()
    return u, (halves * weights).ravel(), means(size, Spans.at(u)).toarray()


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

    def _each(self, answer: Callable[..., Array], *arguments: Array, cost: int = 0) -> Array:
        """``answer(tables, *arguments)`` over blocks of draws, each with its own rows."""
        arguments = tuple(np.require(a, float, ["C", "A"]) for a in arguments)
        cost = max(self.footprint, cost)
        if self.size == 1 or self.size * cost <= BLOCK:
            return answer(self._tables, *arguments)
        return np.concatenate(
            [
                answer(self.take(part)._tables, *(a if len(a) == 1 else a[part] for a in arguments))
                for part in blocks(self.size, cost)
            ]
        )

    def _linear(self, weights: Array | csr_array) -> Array:
        return self._each(lambda tables: tables.reshape(len(tables), -1) @ weights)

    def mean(self) -> "StoredSplines":
        total = self._each(lambda tables: tables.sum(axis=0, keepdims=True))
        return StoredSplines(total.sum(axis=0, keepdims=True) / self.size)

    def corner(self, upper: bool) -> tuple[float, float]:
        last = float(normal_edges(self.splines - 2)[1])
        return last, last

    def resolved(self, cells: int) -> tuple[Self, Array, Array]:
        edges = tail_edges(cells)
        return self, edges, edges

    def density(self, u: Spans, v: Spans) -> Array:
        kernel = spline(self.splines).density
        return self._each(lambda tables, *ends: kernel(tables, ends, thread_count()), *u, *v)

    def cdf(self, u: Array, v: Array) -> Array:
        kernel = spline(self.splines).cdf
        return self._each(lambda tables, *at: kernel(tables, at, thread_count()), u, v).clip(0, 1)

    def sf(self, above_u: Array, above_v: Array) -> Array:
        # The splines are symmetric about 1/2, so reversed tables are the survival copulas.
        def answer(tables: Array, u: Array, v: Array) -> Array:
            return StoredSplines(tables[:, ::-1, ::-1]).cdf(u, v)

        return self._each(answer, above_u, above_v)

    def conditional_ppf(self, q: Array, u: Spans) -> Array:
        kernel = spline(self.splines).conditional_ppf
        return self._each(lambda tables, *given: kernel(tables, given, thread_count()), q, *u)

    def conditional_expectation(self, u: Spans, edges: Array, values: Array) -> Array:
        def answer(tables: Array, low: Array, high: Array, edges: Array) -> Array:
            by_row = tables @ (values @ shares(self.splines, edges))[..., None]
            given = means(self.splines, Spans(low, high))
            if len(low) == 1:
                return (given @ by_row[..., 0].T).T
            return (given.toarray().reshape(*low.shape, -1) @ by_row)[..., 0]

        return self._each(answer, *u, edges, cost=self._dense_cost(u.low, edges))

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        def answer(tables: Array, x: Array, y: Array) -> Array:
            return shares(self.splines, x) @ tables @ shares(self.splines, y).swapaxes(1, 2)

        return self._each(answer, x_edges, y_edges, cost=self._dense_cost(x_edges, y_edges))

    def _dense_cost(self, *arguments: Array) -> int:
        return self.splines * sum(argument.shape[1] for argument in arguments)

    def integrate(self, u: Spans, v: Spans, weights: csr_array) -> Array:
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
        cdfs = means(self.splines, Spans(np.zeros_like(u), u)).toarray() * u[:, None]
        signs = densities.T @ (weights[:, None] * (2 * cdfs - 1))
        return self._each(lambda tables: np.einsum("djh,djh->d", signs @ tables, tables @ signs))

    def mutual_information(self) -> Array:
        _, weights, densities = quadrature(self.splines, 4 if self.size == 1 else 2)

        def answer(tables: Array) -> Array:
            density = densities @ tables @ densities.T
            density *= np.log(density)
            return np.maximum(density @ weights @ weights, 0)

        return self._each(answer, cost=16 * len(weights) ** 2)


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
        frames, coefficients, shifts = (self.states[n] for n in ("frame", "coefficients", "shift"))
        tables, exact = np.empty((self.size, self.footprint)), np.empty(shifts.shape)
        for frame in np.unique(frames):
            rows, expand = frames == frame, surface(self.resolution, int(frame)).expand
            found = expand(coefficients[rows], shifts[rows], thread_count())
            if rows.all():
                return found
            tables[rows], exact[rows] = found
        return tables, exact

    def tables(self) -> Array:
        tables = self.expand()[0].reshape(self.size, self.splines, self.splines)
        return tables.swapaxes(1, 2) if self.swapped else tables

    def take(self, index: slice | Array) -> Self:
        return self._with(states={name: rows[index] for name, rows in self.states.items()})

    def transposed(self) -> Self:
        return self._with(swapped=not self.swapped)
