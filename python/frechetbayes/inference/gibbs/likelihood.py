"""The three ways in which a copula's density reaches the moves on a margin."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from ..._core import margins as kernels
from ..._types import Array
from ...draws.copula import CopulaDraws
from ...draws.grid import Grid
from ...draws.intervals import Intervals, Observations

#: A table stands in for a density if its error in the log-likelihood varies less than this from
#: one draw of the margins to the next. No mean can then move by more posterior sds than that.
_TABLE_TOLERANCE = 0.05

#: With more rows than this, a sweep that asks the copula itself makes half the kinds of move.
_DEAR_ROWS = 500


class Likelihood:
    """Any one copula, which is asked about every row for each batch of moves."""

    #: Whether the moves run in our kernels alone.
    compiled = False
    _binding = 0.85

    def __init__(self, copula: CopulaDraws) -> None:
        self.copula = copula

    @cached_property
    def transposed(self) -> "Likelihood":
        return Likelihood(self.copula.transposed())

    def density(self, u: Intervals, v: Intervals) -> Array:
        """The mean density over each of some flat rectangles."""
        return np.ascontiguousarray(self.copula.density(u.take(None), v.take(None))[0])

    def logs(self, u: Intervals, v: Intervals) -> Array:
        """The logs of `density`, kept finite as the kernels keep them."""
        return np.log(np.maximum(self.density(u, v), 1e-300))

    def sweep(
        self,
        chain: kernels.Chain,
        u: Intervals,
        weights: Array,
        concentration: float | None,
        gain: float,
    ) -> None:
        """Move the margin of V."""

        def density(low: Array, high: Array) -> Array:
            return self.density(u, Intervals(low, high))

        chain.sweep(density, weights, concentration, gain, len(weights) > _DEAR_ROWS)

    def binds(self, rho: float) -> bool:
        """Whether, at this rank correlation, two moving margins hold each other in place."""
        return abs(rho) > self._binding

    def sweep_both(self, x: kernels.Chain, y: kernels.Chain, weights: Array, opposed: bool) -> None:
        """Move both margins together, or in opposite directions."""
        kernels.sweep_both(x, y, self._for_kernel(), weights, opposed)

    def _for_kernel(self) -> Any:
        return lambda u, v: self.density(Intervals(*u), Intervals(*v))


class Board(Likelihood):
    """A checkerboard, under which a move costs only the rows that cross an edge."""

    compiled = True
    _binding = 0.75

    def __init__(self, copula: CopulaDraws, cells: Array, rows: Array, columns: Array) -> None:
        super().__init__(copula)
        self.width = max(cells.shape)
        self._grid = (
            np.ascontiguousarray(cells),
            np.ascontiguousarray(rows),
            np.ascontiguousarray(columns),
        )

    @cached_property
    def transposed(self) -> "Board":
        cells, rows, columns = self._grid
        return Board(self.copula.transposed(), cells.T, columns, rows)

    def sweep(
        self,
        chain: kernels.Chain,
        u: Intervals,
        weights: Array,
        concentration: float | None,
        gain: float,
    ) -> None:
        chain.sweep_board(self._grid, u, weights, concentration)

    def _for_kernel(self) -> Any:
        return self._grid


class Surface(Likelihood):
    """A fixed, smooth density, interpolated between its values at ``nodes``."""

    compiled = True

    def __init__(self, copula: CopulaDraws, nodes: Array, values: Array) -> None:
        super().__init__(copula)
        self._nodes, self._values = nodes, values
        self._table = kernels.Surface(nodes, np.ascontiguousarray(values))

    @classmethod
    def of(cls, copula: CopulaDraws, count: int) -> "Surface":
        inner = special.ndtr(6.3 * np.sinh(1.8 * np.linspace(-1, 1, count - 2)) / np.sinh(1.8))
        u, v = (Intervals.at(side.ravel()) for side in np.meshgrid(inner, inner, indexing="ij"))
        values = Likelihood(copula).density(u, v).reshape(count - 2, count - 2)
        return cls(copula, np.concatenate([[0], inner, [1]]), np.pad(values, 1, "edge"))

    @cached_property
    def transposed(self) -> "Surface":
        return Surface(self.copula.transposed(), self._nodes, self._values.T)

    def density(self, u: Intervals, v: Intervals) -> Array:
        return self._table.density(u, v)

    def sweep(
        self,
        chain: kernels.Chain,
        u: Intervals,
        weights: Array,
        concentration: float | None,
        gain: float,
    ) -> None:
        chain.sweep_surface(self._table, u, weights, concentration, gain)

    def _for_kernel(self) -> Any:
        return self._table


def of_draw(copula: CopulaDraws, rows: int) -> Likelihood:
    """For a copula that lasts one sweep. A grid that is far more work than the rows is not used."""
    if copula.piecewise_constant:
        grid, x_edges, y_edges = copula.resolved(1)
        if len(x_edges) * len(y_edges) <= 2**14 + 32 * rows:
            cells = (
                grid.cells() if isinstance(grid, Grid) else grid.mass(x_edges[None], y_edges[None])
            )
            return Board(copula, cells[0], x_edges, y_edges)
    return Likelihood(copula)


def of_fixed(copula: CopulaDraws, trial: Callable[[], Observations]) -> Likelihood:
    """For a copula that never changes; ``trial()`` is the data under a draw of the margins."""
    exact = of_draw(copula, len((first := trial()).u.low))
    if copula.piecewise_constant or getattr(copula, "singular", False):
        return exact
    trials = [first, *(trial() for _ in range(11))]
    truths = [exact.logs(data.u, data.v) for data in trials]
    for count in (256, 512, 1024, 2048):
        try:
            surface = Surface.of(copula, count)
        except ValueError:
            # The copula has no density at points, or none far out in a corner.
            break
        errors = [
            (surface.logs(d.u, d.v) - t) @ d.weights for d, t in zip(trials, truths, strict=True)
        ]
        spread = np.std(errors, ddof=1)
        if spread < _TABLE_TOLERANCE * min(count / 1024, 1):
            return surface
        # The error falls as the square of the step, if the density is smooth at all.
        if spread * (count / 2048) ** 2 > 2 * _TABLE_TOLERANCE:
            break
    return exact
