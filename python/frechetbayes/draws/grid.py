"""Checkerboards on one shared grid: the batch behind every prior that has cells."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .._core import checkerboard as kernels
from .._types import Array
from ..data.numbers import seeds, thread_count
from .copula import BLOCK, CopulaDraws, blocks, plain, rows_of
from .intervals import Intervals, Observations

if TYPE_CHECKING:
    from scipy.sparse import csr_array


#: The edges of one cell.
WHOLE = np.array([0.0, 1.0])


def even_edges(cells: int) -> Array:
    """The edges j / cells, each correctly rounded."""
    return np.arange(cells + 1) / cells


def locate(points: Array, edges: Array) -> Array:
    """The right-closed cell of each point, with 0 in the first."""
    return kernels.locate(plain(points).ravel(), plain(edges)).reshape(np.shape(points))


class Counted(NamedTuple):
    """Observations reduced to what the likelihood of a checkerboard depends on.

    ``table`` has how many lie within each cell. ``straddling`` has the distinct rectangles that
    meet several cells, in sorted order; a side that lies within one cell is widened to that cell.
    """

    table: Array
    straddling: Observations


def count(
    data: Observations, x_edges: Array, y_edges: Array, threads: int | None = None
) -> Counted:
    """One pass over ``data``, whose result does not depend on their order."""
    table, rest = kernels.count(
        _ends(data.u.take(None)),
        _ends(data.v.take(None)),
        None if data.counts is None else plain(data.counts),
        plain(x_edges),
        plain(y_edges),
        thread_count(threads),
    )
    a, b, c, d, counts = rest.reshape(-1, 5).T.copy()
    straddling = Observations(Intervals(a, b), Intervals(c, d), counts)
    return Counted(table.reshape(len(x_edges) - 1, -1), straddling)


class Grid(CopulaDraws):
    """Checkerboards whose cell masses are made on demand, a block of draws at a time.

    A subclass sets the edges, which rise from 0 to 1 and may repeat, and gives `size`, `take`
    and `cells`.
    """

    piecewise_constant = True
    x_edges: Array
    y_edges: Array

    #: Whether the user chose this grid, so that ``mass()`` may answer on it.
    declared = True

    @abstractmethod
    def cells(self) -> Array:
        """The cell masses, of shape (size, rows, columns). It is asked of small batches only."""

    @property
    def footprint(self) -> int:
        return self._area

    @property
    def grid(self) -> tuple[Array, Array] | None:
        return (self.x_edges, self.y_edges) if self.declared else None

    def transposed(self) -> "Grid":
        return self._transposed if self.size == 1 else TransposedGrid(self)

    def resolved(self, cells: int) -> tuple[Self, Array, Array]:
        return self, self.x_edges, self.y_edges

    def mean(self) -> "Grid":
        total: Any = sum(cells.sum(axis=0, keepdims=True) for _, cells in self.expanded())
        return GridDraws(total / self.size, self.x_edges, self.y_edges, declared=self.declared)

    def expanded(self) -> Iterator[tuple[slice, Array]]:
        """Each block of draws in turn, with its cell masses."""
        if self._fits:
            yield slice(0, self.size), self._cells
        else:
            for part in blocks(self.size, self.footprint):
                yield part, plain(self.take(part).cells())

    def density(self, u: Intervals, v: Intervals) -> Array:
        return self._ask(kernels.Boards.density, _ends(u), _ends(v))

    def cdf(self, u: Array, v: Array) -> Array:
        return self._ask(kernels.Boards.cdf, plain(u), plain(v), False)

    def sf(self, above_u: Array, above_v: Array) -> Array:
        return self._ask(kernels.Boards.cdf, plain(above_u), plain(above_v), True)

    def conditional_cdf(self, v: Array, u: Intervals) -> Array:
        return self._ask(kernels.Boards.conditional_cdf, plain(v), _ends(u))

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        return self._ask(kernels.Boards.conditional_ppf, plain(q), _ends(u))

    def conditional_expectation(self, u: Intervals, edges: Array, values: Array) -> Array:
        arguments = _ends(u), plain(edges), plain(values)
        return self._ask(kernels.Boards.conditional_expectation, *arguments)

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        return self._ask(kernels.Boards.mass, plain(x_edges), plain(y_edges))

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        if count < self._area // 4 and self.size > 1:
            # So few points would not repay an alias table for each draw.
            return super().sample(count, rng)

        def kernel(boards: kernels.Boards, seeds: Array, threads: int) -> Array:
            return boards.sample(count, seeds.ravel(), threads)

        return self._ask(kernel, seeds(rng, self.size)[:, None])

    def kendall_tau(self) -> Array:
        return self._ask(kernels.Boards.kendall_tau)

    def mutual_information(self) -> Array:
        return self._ask(kernels.Boards.mutual_information)

    def spearman_rho(self) -> Array:
        # U and V are independent within a cell, so midpoints give their covariance exactly.
        u, v = ((edges[:-1] + edges[1:] - 1) / 2 for edges in (self.x_edges, self.y_edges))
        return self._linear(12 * np.outer(u, v).ravel())

    def integrate(self, u: Intervals, v: Intervals, weights: "csr_array") -> Array:
        from scipy.sparse import csc_array

        j, h = holding(u, self.x_edges), holding(v, self.y_edges)
        scale = 1 / (np.diff(self.x_edges)[j] * np.diff(self.y_edges)[h])
        cell, size = j * (len(self.y_edges) - 1) + h, len(j)
        gather = csc_array((scale, cell, np.arange(size + 1)), shape=(self._area, size))
        condensed = gather.tocsr() @ weights
        dense = self._area * weights.shape[1] <= 16 * condensed.nnz
        return self._linear(condensed.toarray() if dense else condensed)

    def log_likelihood(self, data: Observations) -> Array:
        table, straddling = count(data, self.x_edges, self.y_edges)
        j, h = np.nonzero(table)
        log_areas = np.log(np.diff(self.x_edges)[j]) + np.log(np.diff(self.y_edges)[h])
        total = np.full(self.size, -(table[j, h] @ log_areas))
        for part, cells in self.expanded():
            total[part] += kernels.log_likelihoods(cells, table, thread_count())[:, 0]
            if straddling.total:
                block = GridDraws(cells, self.x_edges, self.y_edges)
                total[part] += CopulaDraws.log_likelihood(block, straddling)
        return total

    @property
    def _area(self) -> int:
        """The number of cells."""
        return (len(self.x_edges) - 1) * (len(self.y_edges) - 1)

    @property
    def _fits(self) -> bool:
        """Whether all the cells may be held at once."""
        return self.size == 1 or self.size * self.footprint <= BLOCK

    @cached_property
    def _transposed(self) -> "Grid":
        return TransposedGrid(self)

    @cached_property
    def _cells(self) -> Array:
        return plain(self.cells())

    @cached_property
    def _boards(self) -> kernels.Boards:
        return kernels.Boards(self._cells, plain(self.x_edges), plain(self.y_edges))

    def _ask(self, kernel: Callable[..., Array], *arguments: Any) -> Array:
        if self._fits:
            return kernel(self._boards, *arguments, thread_count())
        answers = None
        for part in blocks(self.size, self.footprint):
            answer = self.take(part)._ask(kernel, *rows_of(arguments, part))
            if answers is None:
                answers = np.empty((self.size, *answer.shape[1:]))
            answers[part] = answer
        assert answers is not None
        return answers

    def _linear(self, weights: Any) -> Array:
        """The product of each draw's flattened cells with a vector or a matrix."""
        total = np.empty((self.size, *weights.shape[1:]))
        for part, cells in self.expanded():
            flat = cells.reshape(len(cells), self._area)
            # SciPy transposes the rows for a sparse product, which is quick only within the cache.
            for rows in blocks(
                len(flat), self._area * (1 if isinstance(weights, np.ndarray) else 24)
            ):
                total[part][rows] = flat[rows] @ weights
        return total


class GridDraws(Grid):
    """Checkerboards whose cell masses, of shape (size, rows, columns), are stored."""

    def __init__(
        self,
        cells: Array,
        x_edges: Array,
        y_edges: Array,
        *,
        declared: bool = True,
        parameters: dict[str, Array] | None = None,
    ) -> None:
        self.masses = plain(cells)
        self.x_edges, self.y_edges = plain(x_edges), plain(y_edges)
        self.declared = declared
        self.named = parameters or {}

    @property
    def size(self) -> int:
        return len(self.masses)

    @property
    def parameters(self) -> dict[str, Array]:
        return self.named

    def cells(self) -> Array:
        return self.masses

    def take(self, index: slice | Array) -> Self:
        named = {name: value[index] for name, value in self.named.items()}
        return self._with(masses=self.masses[index], named=named)

    @property
    def _fits(self) -> bool:
        return True


class TransposedGrid(Grid):
    """The checkerboards of (V, U)."""

    def __init__(self, source: Grid) -> None:
        self.source = source
        self.x_edges, self.y_edges = source.y_edges, source.x_edges
        self.declared = source.declared

    @property
    def size(self) -> int:
        return self.source.size

    @property
    def footprint(self) -> int:
        return self.source.footprint

    @property
    def parameters(self) -> dict[str, Array]:
        return self.source.parameters

    def cells(self) -> Array:
        return self.source.cells().swapaxes(1, 2)

    def take(self, index: slice | Array) -> Self:
        return self._with(source=self.source.take(index))

    def transposed(self) -> Grid:
        return self.source

    def mean(self) -> Grid:
        return self.source.mean().transposed()


def independence() -> GridDraws:
    return GridDraws(np.ones((1, 1, 1)), WHOLE, WHOLE)


def _ends(spans: Intervals) -> tuple[Array, Array | None]:
    return plain(spans.low), None if spans.points else plain(spans.high)


def holding(spans: Intervals, edges: Array) -> Array:
    """The cell of intervals that each lie within one, but for rounding at their ends."""
    middle = (spans.low + spans.high) / 2
    return locate(np.where(middle > spans.low, middle, spans.high), edges)
