"""Copulas with densities 1 + Σ_r g_r(u) h_r(v), whose two sides never need to meet on a grid."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from .._types import Array
from .copula import CopulaDraws, blocks
from .grid import even_edges
from .intervals import Intervals


def bins_of(edges: Array) -> tuple[Intervals, Array]:
    """The spans between edges along the last axis, and their widths."""
    return Intervals(edges[..., :-1], edges[..., 1:]), np.diff(edges)


def distinct(spans: Intervals) -> tuple[Intervals, Array]:
    """The different ones among flat spans, and which of them each span is."""
    pairs, which = np.unique(spans.low + 1j * spans.high, return_inverse=True)
    return Intervals(pairs.real.copy(), pairs.imag.copy()), which


class LowRankDraws(CopulaDraws):
    """A subclass gives the means of its factors over spans. Its `footprint` is its rank."""

    @abstractmethod
    def _g(self, u: Intervals) -> Array:
        """Of shape (size, n, rank)."""

    @abstractmethod
    def _h(self, v: Intervals) -> Array:
        """Of shape (size, n, rank); with one row, if the draws and their spans share it."""

    @abstractmethod
    def _quantiles(self, weights: Array, q: Array) -> Array:
        """The quantiles of the densities 1 + Σ_r weights[..., r] h_r."""

    def _excess(self, u: Intervals, v: Intervals) -> Array:
        """The mean density less 1."""
        return np.einsum("...r,...r->...", self._g(u), self._h(v))

    def _by_columns(self, answer: Callable[[tuple[slice, slice]], Array], *shaped: Array) -> Array:
        """Join the answers about a few columns at a time, so that the factors fit in memory."""
        rows, columns = np.broadcast_shapes((self.size, 1), *(array.shape for array in shaped))
        parts = blocks(columns, rows * self.footprint)
        if len(parts) <= 1:
            return answer(np.s_[:, :])
        return np.concatenate([answer(np.s_[:, part]) for part in parts], axis=1)

    def density(self, u: Intervals, v: Intervals) -> Array:
        values = self._by_columns(lambda at: self._excess(u.take(at), v.take(at)), u.low, v.low)
        values += 1
        return np.maximum(values, 0.0, out=values)

    def cdf(self, u: Array, v: Array) -> Array:
        return self.density(Intervals(0 * u, u), Intervals(0 * v, v)) * (u * v)

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        return self._by_columns(lambda at: self._quantiles(self._g(u.take(at)), q[at]), q, u.low)

    def conditional_expectation(self, u: Intervals, edges: Array, values: Array) -> Array:
        bins, widths = bins_of(edges)
        weights = (widths * values)[:, None]
        moments = sum(
            weights[..., part] @ self._h(bins.take(np.s_[:, part]))
            for part in blocks(len(values), max(self.size, len(edges)) * self.footprint)
        )
        return weights.sum(axis=2) + self._by_columns(
            lambda at: np.einsum("...r,...r->...", self._g(u.take(at)), moments),
            u.low,
            edges[:, :1],
        )

    def _mass_factors(self, x_edges: Array, y_edges: Array) -> tuple[Array, Array]:
        """The integrals of 1 and of each factor over the bins of either side."""
        sides = []
        for edges, means in ((x_edges, self._g), (y_edges, self._h)):
            bins, widths = bins_of(edges)
            padded = np.pad(means(bins), ((0, 0), (0, 0), (1, 0)), constant_values=1.0)
            sides.append(padded * widths[..., None])
        return sides[0], sides[1]

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        rows, columns = self._mass_factors(x_edges, y_edges)
        mass = rows @ np.ascontiguousarray(columns.swapaxes(1, 2))
        return np.maximum(mass, 0.0, out=mass)

    def resolved(self, cells: int) -> tuple[Self, Array, Array]:
        return self, even_edges(cells), even_edges(cells)
