"""Points to ask about and pairs to learn from, as users hold them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ..immutable import Immutable
from .numbers import MAX_ELEMENTS, floats, frozen, require


class Interval(Immutable):
    """Censored or rounded values, each known only to lie in (low, high].

    Pass it to ``update`` in place of ``x`` or ``y``, under a known margin. Equal ends give an
    exact value, and either end may be infinite.

    >>> Interval([2.0, 5.0], [2.0, np.inf])  # exactly 2, and censored at 5
    Interval(2 values, 1 of them exact)
    """

    def __init__(self, low: Any, high: Any) -> None:
        high = aligned(low, high, ("low", "high"))
        self._index = labels(low) if labels(low) is not None else labels(high)
        ends = broadcast(floats(low, "low"), floats(high, "high"), ("low", "high"))
        self.low, self.high = map(frozen, ends)
        require(~(self.low > self.high), self.low, "low", "not exceed high")

    def __repr__(self) -> str:
        exact = np.count_nonzero(self.low == self.high)
        return f"Interval({self.low.size} values, {exact} of them exact)"


class Column(NamedTuple):
    """One variable's observations, each in (low, high]; exact values share one array."""

    low: Array
    high: Array

    @property
    def exact(self) -> bool:
        return self.low is self.high

    def take(self, rows: Array | slice | None) -> "Column":
        low = self.low[rows]
        return Column(low, low if self.exact else self.high[rows])

    def joined(self, other: "Column") -> "Column":
        low = np.concatenate([self.low, other.low])
        exact = self.exact and other.exact
        return Column(low, low if exact else np.concatenate([self.high, other.high]))


def labels(values: Any) -> Any:
    """The row labels of a Series, a frame or an `Interval` made of them; else None."""
    if isinstance(values, Interval):
        return values._index
    return values.index if hasattr(values, "iloc") else None


def variable_names(x: Any, y: Any) -> tuple[str, str]:
    """The names that Series, or the columns of a frame, give to x and y; empty where none do."""

    def found(values: Any) -> list[str]:
        names = getattr(values, "columns", [getattr(values, "name", "")])
        return [str(name) if isinstance(name, str) else "" for name in names]

    names = found(x) if y is None and len(found(x)) == 2 else found(x) + found(y)
    return (names[0], names[1]) if len(names) == 2 else ("", "")


def aligned(first: Any, second: Any, names: tuple[str, str] = ("x", "y")) -> Any:
    """``second`` in the row order of ``first``, where both carry row labels."""
    ours, theirs = labels(first), labels(second)
    if ours is None or theirs is None or ours.equals(theirs):
        return second
    if ours.is_unique and theirs.is_unique and len(ours) == len(theirs):
        order = theirs.get_indexer(ours)
        if (order >= 0).all():
            if isinstance(second, Interval):
                return Interval(second.low[order], second.high[order])
            return second.iloc[order]
    raise ValueError(
        f"{names[0]} and {names[1]} have different indexes, whose labels do not pair up one to "
        "one; align them, or pass .to_numpy() of each to pair them by position"
    )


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


def _halves(both: Any) -> tuple[Array, Array]:
    if isinstance(both, Interval):
        raise TypeError("y is missing: an Interval stands for one variable")
    array = floats(both, "x")
    if array.shape == (0,):
        return array, array
    if array.shape[-1:] != (2,):
        raise ValueError(f"without y, x must have two columns, but its shape is {array.shape}")
    return array[..., 0], array[..., 1]


def points(x: Any, y: Any) -> tuple[Array, Array]:
    """The coordinates of points, in one shape. Without ``y``, the last axis of ``x`` has both."""
    if y is None:
        return _halves(x)
    return broadcast(floats(x, "x"), floats(aligned(x, y), "y"), ("x", "y"))


def _column(values: Any, name: str) -> Column:
    ends = (values.low, values.high) if isinstance(values, Interval) else (floats(values, name),)
    if ends[0].ndim > 1 and ends[0].shape[1:] != (1,):
        raise ValueError(f"{name} must be one column, but its shape is {ends[0].shape}")
    flat = [end.reshape(-1) for end in ends]
    return Column(flat[0], flat[-1])


def missing_rule(nan_policy: str, offered: bool = True) -> Callable[[Array, str], None]:
    """The check that ``nan_policy`` asks for, of a mask of missing values and their name.

    ``offered`` says whether the user can choose the policy.
    """
    if nan_policy not in ("raise", "omit"):
        raise ValueError(f"nan_policy must be 'raise' or 'omit', not {nan_policy!r}")

    def check(missing: Array, name: str) -> None:
        if nan_policy != "omit" and missing.any():
            mend = "pass nan_policy='omit' to drop such rows" if offered else "drop such rows"
            raise ValueError(f"{name} has a missing value at position {missing.argmax()}; {mend}")

    return check


def columns(named: dict[str, Any], nan_policy: str | None) -> list[Column]:
    """Columns of one length, without missing or infinite values.

    ``nan_policy`` is None where the user has no such option.
    """
    refuse_missing = (
        missing_rule("raise", offered=False) if nan_policy is None else missing_rule(nan_policy)
    )
    found = {name: _column(values, name) for name, values in named.items()}
    lengths = [len(column.low) for column in found.values()]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"{' and '.join(found)} must have one length, not {' and '.join(map(str, lengths))}"
        )
    complete = np.ones(lengths[0], bool)
    for name, (low, high) in found.items():
        if np.isfinite(low).all() and (low is high or np.isfinite(high).all()):
            continue
        missing = np.isnan(low) | np.isnan(high)
        refuse_missing(missing, name)
        require(missing | np.isfinite(low) | (low < high), low, name, "be finite")
        complete &= ~missing
    return [column if complete.all() else column.take(complete) for column in found.values()]


def pairs(x: Any, y: Any, nan_policy: str) -> tuple[Column, Column]:
    """Observed pairs. Without ``y``, ``x`` has two columns."""
    if x is None:
        raise TypeError("x is missing: give x and y, or one array with two columns")
    x, y = _halves(x) if y is None else (x, aligned(x, y))
    first, second = columns({"x": x, "y": y}, nan_policy)
    return first, second
