"""A known discrete margin, listed value by value."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from ..data.numbers import frozen, non_negative
from ..data.pairs import aligned, columns
from ..draws.intervals import Intervals
from ..draws.margin import Atoms, Margin

#: Levels this close to a step count as on it, so that rounding cannot move a quantile.
_FUZZ = 1e-13


def _search(table: Array, keys: Array, side: Any) -> Array:
    """`numpy.searchsorted`, in sorted order where the table is too large for the cache."""
    if len(table) < 2**12 or keys.size < 2**12:
        return np.searchsorted(table, keys, side)
    order = np.argsort(keys, axis=None)
    found = np.empty(keys.size, np.intp)
    found[order] = np.searchsorted(table, keys.ravel()[order], side)
    return found.reshape(keys.shape)


class Empirical(Margin):
    """The known margin of a register or census: its values, with equal or given weights.

    It has no mass between its values, so the observed pairs must take values from it.

    Args:
        values: One column of numbers; they may repeat.
        weights: How many units each value stands for, on any scale.

    >>> print(Empirical([1, 2, 2, 5]).cdf(2))
    0.75
    """

    def __init__(self, values: Any, weights: Any = None) -> None:
        if isinstance(values, Mapping):
            raise TypeError("values must be a column, not a mapping; pass its values as weights")
        (column,) = columns({"values": values}, None)
        if not column.exact or not len(column.low):
            raise ValueError("values must hold at least one number, and no Interval")
        if weights is None:
            distinct, totals = np.unique(column.low, return_counts=True)
        else:
            weights = non_negative(aligned(values, weights, ("values", "weights")), "weights")
            if weights.size != len(column.low):
                raise ValueError(
                    f"weights must have one entry for each of the {len(column.low)} values, "
                    f"not {weights.size}"
                )
            if not weights.any():
                raise ValueError("weights must not all be 0")
            distinct, group = np.unique(column.low, return_inverse=True)
            # A power of two guards the sum from overflow and changes no digit.
            scaled = np.ldexp(weights.ravel(), -np.frexp(weights.max())[1])
            totals = np.bincount(group, scaled)
        self._values, self._weights = frozen(distinct[totals > 0]), frozen(totals[totals > 0])

    @classmethod
    def _of_distinct(cls, values: Array, weights: Array) -> "Empirical":
        """From values that are known to increase, with positive weights; neither is copied."""
        margin = cls.__new__(cls)
        margin._values, margin._weights = values, weights
        return margin

    @cached_property
    def atoms(self) -> Atoms:
        return Atoms(self._values, self._weights / self._weights.sum())

    @cached_property
    def _below(self) -> Array:
        """The mass of the first i values."""
        sums = np.concatenate([[0], np.cumsum(self._weights)])
        return sums / sums[-1]

    @cached_property
    def _above(self) -> Array:
        """The mass of the last i values."""
        sums = np.concatenate([[0], np.cumsum(self._weights[::-1])])
        return sums / sums[-1]

    def _locate(self, t: Any) -> tuple[Array, Array]:
        """How many values are at most t, and whether t is one of them."""
        t = np.asarray(t, float)
        count = _search(self._values, t, "right")
        return count, self._values[np.maximum(count - 1, 0)] == t

    def cdf(self, t: Array) -> Array:
        return self._below[self._locate(t)[0]]

    def sf(self, t: Array) -> Array:
        return self._above[len(self._values) - self._locate(t)[0]]

    def spans(self, t: Array) -> Intervals:
        count, hit = self._locate(t)
        return Intervals(self._below[count - hit], self._below[count])

    def log_density(self, t: Array) -> Array:
        count, hit = self._locate(t)
        return np.where(hit, np.log(self.atoms.mass[count - 1]), -np.inf)

    def ppf(self, q: Array) -> Array:
        q = np.asarray(q)
        index = _search(self._below[1:-1], np.where(q < 1, q * (1 - _FUZZ), 2.0), "left")
        return self._values[index]

    def isf(self, q: Array) -> Array:
        return self._values[::-1][_search(self._above[1:-1], np.asarray(q) * (1 + _FUZZ), "right")]

    def __repr__(self) -> str:
        first, last = self._values[[0, -1]]
        return f"Empirical({len(self._values):,} values from {first:g} to {last:g})"
