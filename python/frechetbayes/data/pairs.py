"""Observed values as intervals, and the points at which questions are asked."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ..immutable import Immutable
from .alignment import aligned, is_xarray, row_labels
from .coding import NUMBERS, Coding
from .frames import as_array, split
from .numbers import MAX_ELEMENTS, floats, frozen, require


class Interval(Immutable):
    """Censored or rounded values, each known only to lie in (low, high].

    Pass it to `fit` or ``update`` in place of a column of values.

    Parameters
    ----------
    low, high : array_like
        The ends. Equal ends give an exact value, and either end may be infinite. Two Series are
        paired by their labels, which the interval keeps.

    Examples
    --------
    >>> Interval([2.0, 5.0], [2.0, np.inf])  # exactly 2, and censored at 5
    Interval(2 values, 1 of them exact)
    """

    def __init__(self, low: Any, high: Any) -> None:
        high = aligned(low, high, ("low", "high"))
        self.index = row_labels(low) if row_labels(low) is not None else row_labels(high)
        names = {getattr(end, "name", None) for end in (low, high)} - {None}
        self.name = names.pop() if len(names) == 1 else None
        ends = broadcast(floats(low, "low"), floats(high, "high"), ("low", "high"))
        self.low, self.high = map(frozen, ends)
        require(~(self.low > self.high), self.low, "low", "not exceed high")

    @classmethod
    def from_scipy(cls, data: Any) -> "Interval":
        """The values of a `scipy.stats.CensoredData`, in the order in which it keeps them.

        Parameters
        ----------
        data : scipy.stats.CensoredData
            It does not keep the order of the rows that it was made from.

        Returns
        -------
        Interval
            First the exact values, then the left-, the right- and the interval-censored ones.

        Examples
        --------
        >>> from scipy import stats
        >>> Interval.from_scipy(stats.CensoredData([2.0], right=[5.0])).high
        array([ 2., inf])
        """
        # SciPy has no public way to read these.
        exact, left, right, both = data._uncensored, data._left, data._right, data._interval
        return cls(
            np.concatenate([exact, np.full(len(left), -np.inf), right, both[:, 0]]),
            np.concatenate([exact, left, np.full(len(right), np.inf), both[:, 1]]),
        )

    def take(self, rows: Array) -> "Interval":
        """The values at some positions.

        Parameters
        ----------
        rows : array_like of int or bool
            The positions, or a mask.

        Returns
        -------
        Interval
            It keeps the labels of those rows.

        Examples
        --------
        >>> Interval([2.0, 5.0], [2.0, np.inf]).take([1])
        Interval(1 value, 0 of them exact)
        """
        index = None if self.index is None else self.index[rows]
        return self._with(low=frozen(self.low[rows]), high=frozen(self.high[rows]), index=index)

    def __repr__(self) -> str:
        exact = np.count_nonzero(self.low == self.high)
        return f"Interval({self.low.size} value{'s' * (self.low.size != 1)}, {exact} of them exact)"


class Column(NamedTuple):
    """One variable's observations, each in (low, high]; exact values share one array."""

    low: Array
    high: Array

    @property
    def exact(self) -> bool:
        return self.low is self.high

    @property
    def missing(self) -> Array:
        """Where nothing is known of the value."""
        return (self.low == -np.inf) & (self.high == np.inf)

    def take(self, rows: Array | slice | None) -> "Column":
        low = self.low[rows]
        return Column(low, low if self.exact else self.high[rows])

    def joined(self, other: "Column") -> "Column":
        low = np.concatenate([self.low, other.low])
        exact = self.exact and other.exact
        return Column(low, low if exact else np.concatenate([self.high, other.high]))


def broadcast(first: Array, second: Array, names: tuple[str, str]) -> tuple[Array, Array]:
    """Two arrays in their common shape."""
    if first.shape == second.shape:
        return first, second
    try:
        shape = np.broadcast_shapes(first.shape, second.shape)
    except ValueError:
        raise ValueError(
            f"{names[0]} and {names[1]} must have shapes that broadcast, "
            f"not {first.shape} and {second.shape}"
        ) from None
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(
            f"{names[0]} and {names[1]} broadcast to the shape {shape}, "
            f"over the limit of {MAX_ELEMENTS:,} points"
        )
    return np.broadcast_to(first, shape), np.broadcast_to(second, shape)


def points(
    x: Any, y: Any, codings: Sequence[Coding] = (NUMBERS, NUMBERS), names: Sequence[Any] = ()
) -> tuple[Array, Array]:
    """The codes of points' coordinates, in one shape. Without ``y``, ``x`` has both.

    They are then on its last axis, or are the columns of a frame, by ``names`` if it has those.
    """
    if y is None:
        x, y = _halves(x, names)
    elif is_xarray(x) and is_xarray(y) and set(x.dims) != set(y.dims):
        import xarray

        x, y = xarray.broadcast(*xarray.align(x, y, join="exact"))
    first, second = codings[0].encode(x, "x"), codings[1].encode(aligned(x, y), "y")
    return broadcast(first, second, ("x", "y"))


def _halves(both: Any, names: Sequence[Any]) -> tuple[Any, Any]:
    if isinstance(both, Interval):
        raise TypeError("y is missing: an Interval stands for one variable")
    table = None if isinstance(both, np.ndarray | list | tuple) else split(both, "x")
    if table and len(columns := table.named(names).columns) == 2:
        return columns[0], columns[1]
    array = as_array(both, "x")
    if array.shape == (0,):
        return array, array
    if array.shape[-1:] != (2,):
        raise ValueError(f"without y, x must have two columns, but its shape is {array.shape}")
    return array[..., 0], array[..., 1]
