"""A known discrete margin, listed value by value."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from ..data.alignment import aligned
from ..data.arguments import Labels
from ..data.coding import NUMBERS
from ..data.numbers import frozen, non_negative
from ..data.reader import read_column
from ..draws.intervals import Intervals
from ..draws.margin import Atoms, Margin

#: Levels this close to a step count as on it, so that rounding cannot move a quantile.
_FUZZ = 1e-13


def _search(table: Array, keys: Array, side: Any) -> Array:
    """`numpy.searchsorted`, in sorted order where the table is too large for the cache."""
    if len(table) < 2**12 or keys.size < 2**12:
        return np.searchsorted(table, keys, side)
    order = np.argsort(keys, axis=None)
    places = np.empty(keys.size, np.intp)
    places[order] = np.searchsorted(table, keys.ravel()[order], side)
    return places.reshape(keys.shape)


class Empirical(Margin):
    """The known margin of a register or census: its values, with equal or given weights.

    It has no mass between its values, so the observed pairs must take values from it.

    Parameters
    ----------
    values : array_like
        One column of numbers or of labels; they may repeat. Labels are unordered categories,
        unless their type declares an order, as an ordered ``pandas.Categorical`` does. A `Joint`
        speaks of them by label. To this object's own methods, numbers are positions 0, 1, 2, ...
    weights : array_like, optional
        How many units each value stands for, on any scale.

    Examples
    --------
    >>> print(Empirical([1, 2, 2, 5]).cdf(2))
    0.75
    >>> Empirical(["rents", "owns"], weights=[35, 65])
    Empirical(2 unordered categories: 'owns', 'rents')
    """

    coding = NUMBERS

    def __init__(self, values: Any, weights: Any = None) -> None:
        if isinstance(values, Mapping):
            raise TypeError("values must be a column, not a mapping; pass its values as weights")
        data = read_column(values, "values", nan_policy=None)
        (column,), (coding,) = data.columns, data.codings
        if coding.labels:
            self.coding = coding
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

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        values = Labels(self._values, self.coding) if self.coding.labels else self._values
        return {"values": values, "weights": self._weights}

    @classmethod
    def of_distinct(cls, values: Array, weights: Array) -> "Empirical":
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
        t = self.coding.encode(t, "t") if np.asarray(t).dtype.kind in "UO" else np.asarray(t, float)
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
        if self.coding.labels:
            labels = self.coding.decode(self._values).tolist()
            shown = ", ".join([*map(repr, labels[:4]), *["..."] * (len(labels) > 4)])
            kind = "ordered" if self.coding.ordered else "unordered"
            return f"Empirical({len(labels):,} {kind} categories: {shown})"
        first, last = self._values[[0, -1]]
        return f"Empirical({len(self._values):,} values from {first:g} to {last:g})"
