"""The checkerboard copula, and its two links to permutations and to every other copula."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core import permutations as kernels
from .._types import Array
from ..data.numbers import floats, frozen, integer, non_negative, require
from ..draws.grid import Grid, GridDraws, even_edges
from ..permutations import as_permutations
from ..questions.dependence import MAX_MASS_CELLS
from .base import Copula
from .foreign import ForeignDraws, as_copula
from .quadrature import exact_margins

#: A row or column may miss its width by this share, as in single precision, and is then mended.
_TOLERANCE = 1e-6

MAX_BIRKHOFF_CELLS = 1000


class Checkerboard(Copula):
    """A copula with a constant density on each cell of a grid.

    Parameters
    ----------
    mass : array_like of shape (rows, columns)
        The probability of each cell; x picks the row. Each row and each column must sum to its
        width, to within one part in a million, and is then scaled to it exactly.
    x_edges, y_edges : array_like, optional
        The edges of the rows and of the columns, rising from 0 to 1. By default they are even.

    Examples
    --------
    >>> copula = Checkerboard([[0.4, 0.1], [0.1, 0.4]])
    >>> print(copula.pdf(0.2, 0.3), copula.spearman_rho().round(2))
    1.6 0.45
    """

    _batch: Grid

    def __init__(
        self, mass: ArrayLike, x_edges: ArrayLike | None = None, y_edges: ArrayLike | None = None
    ) -> None:
        cells = non_negative(mass, "mass")
        if cells.ndim != 2 or not cells.size:
            raise ValueError(
                f"mass must be a table with rows and columns, not of shape {cells.shape}"
            )
        x, y = _edges(x_edges, len(cells), "x_edges"), _edges(y_edges, cells.shape[1], "y_edges")
        if abs(cells.sum() - 1) > _TOLERANCE:
            raise ValueError(f"mass must sum to 1, not {cells.sum():.9g}; divide it by its sum")
        misses = (
            _miss(cells.sum(1), x, "row", "x_edges"),
            _miss(cells.sum(0), y, "column", "y_edges"),
        )
        if max(misses) > 1e-13:
            cells = exact_margins(np.ascontiguousarray(cells), x, y)
        self._batch = GridDraws(frozen(cells[None]), x, y)

    @classmethod
    def from_copula(cls, copula: Any, k: int) -> Self:
        """The checkerboard with the masses that ``copula`` gives to k × k equal cells.

        Parameters
        ----------
        copula : copula or callable
            One of this package, of pyvinecopulib, statsmodels, copulae or OpenTURNS, or a
            function ``cdf(u, v)``.
        k : int
            The number of cells a side.

        Returns
        -------
        Checkerboard
            It lies within 1 / (√3 k) of ``copula`` in the Wasserstein and bounded Lipschitz
            metrics, and has exact margins even if the source is slightly off.

        Examples
        --------
        >>> Checkerboard.from_copula(np.minimum, 2).mass().round(12).tolist()
        [[0.5, 0.0], [0.0, 0.5]]
        """
        edges = even_edges(integer(k, "k", 1, MAX_MASS_CELLS))
        batch = as_copula(copula, "copula").batch
        if isinstance(batch, ForeignDraws):
            cells = batch.checkerboard(edges)
        else:
            cells = exact_margins(batch.mass(edges[None], edges[None])[0], edges, edges)
        return cls.of(GridDraws(cells[None], edges, edges))

    @classmethod
    def from_permutations(cls, permutations: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """A mixture of permutations, each spread evenly over the k cells (j, permutation[j]).

        Parameters
        ----------
        permutations : array_like of int
            One permutation of 0, ..., k - 1, or an array with one in each row.
        weights : array_like, optional
            One for each, equal by default. They are divided by their sum.

        Returns
        -------
        Checkerboard
            It has k × k equal cells.

        Examples
        --------
        >>> Checkerboard.from_permutations([[0, 1], [1, 0]], [0.8, 0.2]).mass().tolist()
        [[0.4, 0.1], [0.1, 0.4]]
        """
        rows = as_permutations(permutations, "permutations")
        k = integer(rows.shape[1], "the length of a permutation", 1, MAX_MASS_CELLS)
        if not len(rows):
            raise ValueError("permutations must hold at least one permutation")
        given = np.ones(len(rows)) if weights is None else non_negative(weights, "weights")
        if (given := np.atleast_1d(given)).shape != (len(rows),):
            raise ValueError(
                f"weights must have one value for each of the {len(rows)} permutations, not the "
                f"shape {given.shape}"
            )
        if not given.any():
            raise ValueError("weights must not all be 0")
        given = np.ldexp(given, -np.frexp(given.max())[1])
        cells = np.array([np.bincount(column, given, k) for column in rows.T]) / (k * given.sum())
        return cls.of(GridDraws(cells[None], even_edges(k), even_edges(k)))

    def birkhoff(self) -> tuple[Array, Array]:
        """Permutations and weights whose mixture is this copula, which has k × k equal cells.

        Returns
        -------
        permutations : ndarray of int
            At most (k - 1)² + 1 permutations, as rows.
        weights : ndarray
            Their weights, from the heaviest down.

        Examples
        --------
        >>> permutations, weights = Checkerboard([[0.4, 0.1], [0.1, 0.4]]).birkhoff()
        >>> permutations.tolist(), weights.tolist()
        ([[0, 1], [1, 0]], [0.8, 0.2])
        """
        x, y = self._batch.x_edges, self._batch.y_edges
        k = len(x) - 1
        if len(x) != len(y) or np.abs(np.stack([x, y]) - even_edges(k)).max() > 1e-12:
            raise ValueError(
                f"birkhoff needs k × k equal cells, which {self!r} lacks; take "
                "Checkerboard.from_copula(copula, k) first"
            )
        integer(k, "the number of cells a side for birkhoff", 1, MAX_BIRKHOFF_CELLS)
        items, weights = kernels.decompose(np.ascontiguousarray(k * self._batch.cells()[0]))
        order = np.argsort(-weights, kind="stable")
        return items.reshape(-1, k)[order], weights[order] / weights.sum()

    def __repr__(self) -> str:
        rows, columns = len(self._batch.x_edges) - 1, len(self._batch.y_edges) - 1
        return f"Checkerboard({rows} × {columns} cells, Spearman's rho {self.spearman_rho():.3f})"


def _edges(values: ArrayLike | None, cells: int, name: str) -> Array:
    if values is None:
        return even_edges(cells)
    edges = np.array(floats(values, name))
    if edges.shape != (cells + 1,):
        raise ValueError(
            f"{name} must have {cells + 1} values for {cells} cells, not the shape {edges.shape}"
        )
    if not (abs(edges[0]) <= 1e-12 and abs(edges[-1] - 1) <= _TOLERANCE):
        raise ValueError(f"{name} must run from 0 to 1, not from {edges[0]} to {edges[-1]}")
    edges[0], edges[-1] = 0, 1
    require(np.diff(edges, prepend=-1) > 0, edges, name, "rise strictly")
    return edges


def _miss(totals: Array, edges: Array, line: str, name: str) -> float:
    """The largest relative gap between the totals and the widths; too large a one is refused."""
    widths = edges[1:] - edges[:-1]
    gaps = np.abs(totals - widths)
    if (worst := float((gaps / widths).max())) <= _TOLERANCE:
        return worst
    # An edge near 1 is itself rounded, by an amount that can be large beside a narrow cell.
    if (bad := gaps > _TOLERANCE * widths + 1e-15).any():
        at = bad.argmax()
        raise ValueError(
            f"mass must have uniform margins, but {line} {at} sums to {totals[at]:.9g} and is "
            f"{widths[at]:.9g} wide; scale the masses, or pass the running totals as {name}"
        )
    return worst
