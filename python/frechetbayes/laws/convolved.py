"""Exact laws whose distribution functions come from a numerical convolution."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from .._types import Array
from .exact import ExactLaw

#: Rising values and the cdf at each, which is linear in between. A repeated value is an atom.
Table = tuple[Array, Array]


def interpolate(points: Array, knots: Array, heights: Array, side: str) -> Array:
    """Linear interpolation that takes the limit from the given ``side`` at a repeated knot."""
    after = np.searchsorted(knots, points, "right" if side == "right" else "left")
    low, high = np.maximum(after - 1, 0), np.minimum(after, len(knots) - 1)
    gap = knots[high] - knots[low]
    share = np.divide(points - knots[low], gap, out=np.zeros(len(points)), where=gap > 0)
    return heights[low] + share * (heights[high] - heights[low])


class ConvolvedLaw(ExactLaw):
    """A subclass gives `mean`, `var` and the table of each element."""

    @abstractmethod
    def _table(self, element: int, nodes: int) -> Table:
        """The table of one element in row-major order, on a lattice of so many nodes."""

    def _tables(self) -> Iterator[Table]:
        # Errors fall as the square of the nodes: 1e-10 for a number, 1e-5 for a large array.
        elements = math.prod(self.shape)
        nodes = 2 ** int(np.clip(19 - math.log2(max(elements, 1)), 9, 17))
        return (self._table(element, nodes) for element in range(elements))

    @cached_property
    def _kept(self) -> list[Table] | None:
        return list(self._tables()) if math.prod(self.shape) <= 1024 else None

    def _each(self, read: Callable[[Array, Array], Array], count: int) -> Array:
        columns = [read(*table) for table in self._kept or self._tables()]
        return np.reshape(columns, (len(columns), count)).T.reshape(count, *self.shape)

    def _cdf(self, t: Array) -> Array:
        return self._each(lambda values, cdf: interpolate(t, values, cdf, "right"), len(t))

    def _ppf(self, q: Array) -> Array:
        def read(values: Array, cdf: Array) -> Array:
            return np.where(q < 1, interpolate(q, cdf, values, "left"), values[-1])

        return self._each(read, len(q))
