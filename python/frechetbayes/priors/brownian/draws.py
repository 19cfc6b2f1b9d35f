"""Copulas with densities 1 + g(u) h(v), where every draw has two step functions of its own."""

import itertools
import math
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import special

from ..._core import brownian as kernels
from ..._types import Array
from ...draws.copula import CopulaDraws, blocks, plain
from ...draws.grid import GridDraws, even_edges
from ...draws.intervals import Intervals
from ...draws.low_rank import LowRankDraws, distinct
from ...draws.numeric import Averaged

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class BrownianDraws(LowRankDraws):
    """Step functions on the cells with edges (j / cells)², as runs of cells at one level.

    A row of ``runs`` holds the cell after the run's last and its level, which is 0 for the least
    value of φ and 65535 for the value ``amplitude`` above it. ``extents[draw, side]`` are the
    first row of g or h and the row after its last. Each function is centred when it is read.
    """

    def __init__(self, cells: int, amplitude: float, runs: Array, extents: Array) -> None:
        self.cells, self.amplitude, self.runs, self.extents = cells, amplitude, runs, extents

    @classmethod
    def of(cls, cells: int, amplitude: float, runs: Array) -> Self:
        """The draws whose runs follow each other: g and h of the first, and so on."""
        runs = runs.reshape(-1, 2)
        stops = np.flatnonzero(runs[:, 0] == cells) + 1
        extents = np.stack([np.append(0, stops[:-1]), stops], axis=1).astype(np.int64)
        return cls(cells, amplitude, runs, extents.reshape(-1, 2, 2))

    @property
    def size(self) -> int:
        return len(self.extents)

    def take(self, index: slice | Array) -> Self:
        return type(self)(self.cells, self.amplitude, self.runs, self.extents[index])

    def compact(self) -> Self:
        """The same draws, without the runs of any others."""
        starts, stops = self.extents.reshape(-1, 2).T
        lengths = stops - starts
        rows = np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)
        return self.of(self.cells, self.amplitude, self.runs[rows])

    def transposed(self) -> "BrownianDraws":
        return BrownianDraws(self.cells, self.amplitude, self.runs, self.extents[:, ::-1])

    def mean(self) -> CopulaDraws:
        return self if self.size == 1 else BrownianMean(self)

    def _paths(self, side: int) -> tuple[int, Array, Array]:
        return self.cells, self.runs, np.ascontiguousarray(self.extents[:, side])

    def _g(self, u: Intervals) -> Array:
        means = kernels.means(self._paths(0), *map(plain, u))
        means *= self.amplitude**2
        return means[..., None]

    def _h(self, v: Intervals) -> Array:
        return kernels.means(self._paths(1), *map(plain, v))[..., None]

    def _quantiles(self, weights: Array, q: Array) -> Array:
        return kernels.quantiles(self._paths(1), plain(weights[..., 0]), plain(q))

    def integrate(self, u: Intervals, v: Intervals, weights: "csr_array") -> Array:
        from scipy.sparse import csr_array

        # Sum over v for each pair of an output and a span of u, and then over those spans.
        (u, u_of), (v, v_of), entries = distinct(u), distinct(v), weights.tocoo()
        pairs, pair_of = np.unique(
            entries.col * np.int64(len(u.low)) + u_of[entries.row], return_inverse=True
        )
        output, row = np.divmod(pairs, len(u.low))
        inner = csr_array((entries.data, (pair_of, v_of[entries.row])), (len(pairs), len(v.low)))
        starts = np.searchsorted(output, np.arange(weights.shape[1] + 1))
        terms = [(inner[a:b], row[a:b]) for a, b in itertools.pairwise(starts)]
        terms = [(m.toarray() if 8 * m.nnz >= math.prod(m.shape) else m, rows) for m, rows in terms]
        total = np.empty((self.size, weights.shape[1]))
        for part in blocks(self.size, 4 * (len(u.low) + len(v.low))):
            block = self.take(part)
            g, h = (plain(f[..., 0].T) for f in (block._g(u.take(None)), block._h(v.take(None))))
            for column, (matrix, rows) in enumerate(terms):
                total[part, column] = np.einsum("pd,pd->d", matrix @ h, g[rows])
        return total + weights.sum(axis=0)

    def spearman_rho(self) -> Array:
        g, h = (kernels.first_moments(self._paths(side))[:, 0] for side in (0, 1))
        return 12 * self.amplitude**2 * g * h

    def kendall_tau(self) -> Array:
        return self.spearman_rho() * 2 / 3

    def _values(self, side: int) -> tuple[Array, Array]:
        """A law for the values of each function, with the right mean and variance in 16 bins."""
        sums = kernels.histograms(self._paths(side), 16).reshape(self.size, -1, 3)
        width, first, second = np.moveaxis(sums[:, sums[..., 0].any(axis=0)], 2, 0)
        mean, square = (total / np.maximum(width, 1e-300) for total in (first, second))
        sd = np.sqrt(np.maximum(square - mean**2, 0.0))
        return self.amplitude * np.hstack([mean - sd, mean + sd]), np.hstack([width, width]) / 2

    def mutual_information(self) -> Array:
        total = np.empty(self.size)
        for part in blocks(self.size, 4 * 32**2):
            (g, g_mass), (h, h_mass) = map(self.take(part)._values, (0, 1))
            excess = np.maximum(g[:, :, None] * h[:, None], -1.0)
            gain = special.xlog1py(1 + excess, excess) - excess
            total[part] = (g_mass[:, None] @ gain @ h_mass[:, :, None]).ravel()
        return np.maximum(total, 0.0)


class BrownianMean(Averaged):
    """The mixture of the draws, whose masses on a grid are one product of matrices."""

    _draws: BrownianDraws

    def __init__(self, draws: BrownianDraws) -> None:
        super().__init__(draws, np.full(draws.size, 1 / draws.size))

    def transposed(self) -> "BrownianMean":
        return BrownianMean(self._draws.transposed())

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        if len(x_edges) > 1 or len(y_edges) > 1:
            # Each row has edges of its own, which one fine checkerboard serves.
            return self.resolved(1024)[0].mass(x_edges, y_edges)
        total = np.zeros((1, x_edges.size - 1, y_edges.size - 1))
        for part in blocks(self._draws.size, 4 * (x_edges.size + y_edges.size)):
            total += np.tensordot(
                *self._draws.take(part)._mass_factors(x_edges, y_edges), ((0, 2), (0, 2))
            )
        return np.maximum(total / self._draws.size, 0.0)

    def resolved(self, cells: int) -> tuple[CopulaDraws, Array, Array]:
        edges = even_edges(cells)
        mass = self.mass(edges[None], edges[None])
        return GridDraws(mass, edges, edges, declared=False), edges, edges

    def conditional_expectation(self, u: Intervals, edges: Array, values: Array) -> Array:
        if len(edges) > 1:
            return self.resolved(1024)[0].conditional_expectation(u, edges, values)

        def ask(part: CopulaDraws, low: Array, high: Array) -> Array:
            return part.conditional_expectation(Intervals(low, high), edges, values)

        return self._pointwise(ask, *u)
