"""The permutation mixture on one grid, and data counted on that grid."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ... import permutations
from ..._core import mixture as kernels
from ..._types import Array
from ...draws.grid import count, even_edges
from ...draws.intervals import Observations
from ...immutable import Immutable

MAX_K = 1000
MAX_OBSERVATIONS = 10**10


class Model(Immutable):
    """Permutations of ``k`` items, whose total concentration is log-uniform on [low, high].

    ``listed`` holds the permutations and ``shares`` their parts of the concentration; without
    them, all k! have equal parts. ``complete`` says that no permutation is left out.
    """

    def __init__(
        self,
        k: int,
        low: float,
        high: float,
        listed: Array | None = None,
        shares: Array | None = None,
    ) -> None:
        self.k, self.low, self.high, self.complete = k, low, high, listed is None
        self.listed, self.shares = listed, shares

    @property
    def learns(self) -> bool:
        return self.low < self.high

    @cached_property
    def edges(self) -> Array:
        return even_edges(self.k)

    @cached_property
    def kernel(self) -> kernels.Model:
        listed = None if self.listed is None or self.shares is None else (self.listed, self.shares)
        return kernels.Model(self.k, self.low, self.high, listed)

    @cached_property
    def coverage(self) -> Array:
        """How many of the listed permutations pass through each cell."""
        assert self.listed is not None
        cells = self.listed + self.k * np.arange(self.k)
        return np.bincount(cells.ravel(), minlength=self.k**2).reshape(self.k, self.k)

    def quickest(self) -> "Model":
        """The same law, with all its permutations listed if most of them would carry weight."""
        most = 24 if self.learns else max(24, 8 * self.low)
        if self.listed is not None or self.k > 8 or math.factorial(self.k) > most:
            return self
        listed = permutations.table(self.k, threads=1).astype(np.uint16)
        return self._with(listed=listed, shares=np.full(len(listed), 1 / len(listed)))

    def count(self, data: Observations, threads: int | None = None) -> "Counts":
        if data.total > MAX_OBSERVATIONS:
            raise ValueError(
                f"PermutationMixture takes at most {MAX_OBSERVATIONS:,} observations, "
                f"not {data.total:,}"
            )
        table, rest = count(data, self.edges, self.edges, threads)
        return Counts(table, np.column_stack([*rest.u, *rest.v, rest.weights]))


class Counts(NamedTuple):
    """The count of each cell; and the four ends and the count of each straddling rectangle."""

    table: Array
    rectangles: Array

    @property
    def total(self) -> float:
        return float(self.table.sum()) + self.straddling

    @property
    def straddling(self) -> float:
        return float(self.rectangles[:, 4].sum())

    @property
    def area(self) -> float:
        """About how many cells the distinct rectangles meet in all."""
        sides = 1 + len(self.table) * (self.rectangles[:, 1:4:2] - self.rectangles[:, 0:4:2])
        return float(sides.prod(axis=1).sum())
