"""What can be asked of a table, and the fixed table that answers with arrays."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

import numpy as np

from .._types import Array, Numbers, Seed
from ..data.numbers import MAX_ELEMENTS, generator, integer, positive
from ..draws.grid import GridDraws
from ..immutable import Immutable
from .labels import Categories

T = TypeVar("T")


class TableQuestions(Immutable, ABC, Generic[T]):
    """A fixed table answers with arrays; a prior or posterior, with a `Law` that has the labels."""

    _rows: Categories
    _columns: Categories
    _total: float | None

    @property
    @abstractmethod
    def _masses(self) -> Array:
        """Of shape (draws, rows, columns)."""

    @abstractmethod
    def _answer(self, values: Array) -> T:
        """From one number or one table for each draw."""

    @property
    def row_labels(self) -> tuple[Any, ...]:
        """The categories of x, in the order of every answer."""
        return self._rows.labels

    @property
    def column_labels(self) -> tuple[Any, ...]:
        """The categories of y, in the order of every answer."""
        return self._columns.labels

    def mass(self) -> T:
        """The share of the population in each cell."""
        return self._answer(self._masses)

    def counts(self, total: float | None = None) -> T:
        """`mass` times the population's size, which is by default the sum of the totals."""
        size = self._total if total is None else positive(total, "total")
        if size is None:
            raise ValueError(
                "total is needed, as rows and columns are shares; pass it, or use mass()"
            )
        return self._answer(size * self._masses)

    def proportions(self, given: str | None = None) -> T:
        """The shares within each row, or within each column; NaN in an empty category.

        Args:
            given: "rows" (or "x"), "columns" (or "y"), or the name of either variable. With None,
                the shares of the whole population.
        """
        if given is None:
            return self.mass()
        axes = (
            {self._rows.name: 2, self._columns.name: 1}
            if self._rows.name != self._columns.name
            else {}
        )
        axes |= {"rows": 2, "row": 2, "x": 2, "columns": 1, "column": 1, "y": 1}
        if not isinstance(given, str) or given not in axes:
            raise ValueError(f"given must be 'rows', 'columns' or a variable's name, not {given!r}")
        with np.errstate(invalid="ignore"):
            return self._answer(self._masses / self._masses.sum(axis=axes[given], keepdims=True))

    def mutual_information(self) -> T:
        """The mutual information of the two variables, in nats."""
        return self._answer(self._checkerboards.mutual_information())

    def spearman_rho(self) -> T:
        """Spearman's rho, with the categories in the order given and ties broken at random."""
        return self._answer(self._checkerboards.spearman_rho())

    def kendall_tau(self) -> T:
        """The chance that two individuals are concordant, less the chance that they are not."""
        return self._answer(self._checkerboards.kendall_tau())

    @property
    def _checkerboards(self) -> GridDraws:
        running = (np.append(0, side.totals.cumsum()) for side in (self._rows, self._columns))
        return GridDraws(self._masses, *(edges / edges[-1] for edges in running))

    @property
    def _shape(self) -> str:
        return " × ".join(f"{len(side.labels)} {side.name}" for side in (self._rows, self._columns))


class FixedTable(TableQuestions[Numbers]):
    """One table: a draw of a `Table`, or the mean of its draws."""

    def __init__(
        self, rows: Categories, columns: Categories, total: float | None, mass: Array
    ) -> None:
        self._rows, self._columns, self._total, self._mass = rows, columns, total, mass

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {
            "rows": self._rows,
            "columns": self._columns,
            "total": self._total,
            "mass": self._mass,
        }

    @property
    def _masses(self) -> Array:
        return self._mass[None]

    def _answer(self, values: Array) -> Numbers:
        return values[0].copy()

    def rvs(self, size: int, *, rng: Seed = None) -> Array:
        """The labels of independent individuals, as objects of shape (size, 2)."""
        size = integer(size, "size", 0, MAX_ELEMENTS // 2)
        cells = generator(rng).choice(self._mass.size, size, p=self._mass.ravel())
        sides = zip(
            (self.row_labels, self.column_labels),
            np.unravel_index(cells, self._mass.shape),
            strict=True,
        )
        return np.stack([np.fromiter(labels, object)[at] for labels, at in sides], axis=1)

    def to_frame(self) -> Any:
        """A labelled pandas frame of the `counts`, or of the `mass` if only shares are known."""
        import pandas as pd

        index, columns = (
            pd.Index(s.labels, name=s.name, tupleize_cols=False)
            for s in (self._rows, self._columns)
        )
        return pd.DataFrame(self._mass * (self._total or 1), index, columns)

    def __repr__(self) -> str:
        return f"FixedTable({self._shape})"
