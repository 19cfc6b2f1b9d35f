"""Checks of what a file holds, for the forms whose constructors trust their callers."""

from typing import Any

import numpy as np

from .._types import Array
from ..inference.mcmc import MAX_DRAWS

#: How far the sums of a stored table may be from its margins.
MARGIN_TOLERANCE = 1e-5

Length = int | tuple[int, ...] | None


def require(condition: Any, need: str) -> None:
    """Raise ValueError with ``need`` unless all of ``condition`` holds."""
    if not np.all(condition):
        raise ValueError(need)


def instance(value: Any, name: str, kind: Any) -> Any:
    """``value``, which must be of a class or a union of classes."""
    if not isinstance(value, kind):
        raise ValueError(f"{name} cannot be of the class {type(value).__name__}")
    return value


def array(
    value: Any,
    name: str,
    dtype: type,
    *shape: Length,
    low: float = -np.inf,
    high: float = np.inf,
    finite: bool = True,
) -> tuple[int, ...]:
    """The shape of an array without NaN, whose values lie between ``low`` and ``high``.

    Each length in ``shape`` is a number, a tuple of those allowed, or None for any.
    """
    if not np.issubdtype(instance(value, name, np.ndarray).dtype, dtype):
        raise ValueError(f"{name} must hold {dtype.__name__}, not {value.dtype}")
    if value.ndim != len(shape) or not all(
        allowed is None or length in np.atleast_1d(allowed)
        for length, allowed in zip(value.shape, shape, strict=True)
    ):
        raise ValueError(f"{name} must have the shape {shape}, not {value.shape}")
    if value.size:
        least, greatest = float(value.min()), float(value.max())
        require(low <= least and greatest <= high, f"{name} must lie between {low} and {high}")
        require(not finite or np.isfinite([least, greatest]), f"{name} must be finite")
    return value.shape


def rising(values: Array, name: str) -> None:
    """Check that an array never falls along its last axis."""
    require(values[..., 1:] >= values[..., :-1], f"{name} must be in rising order")


def edges(value: Any, name: str, cells: int | None = None) -> None:
    """Check the edges of cells that cover [0, 1]."""
    (length,) = array(value, name, np.floating, None if cells is None else cells + 1)
    rising(value, name)
    require(length > 1 and np.allclose(value[[0, -1]], [0, 1]), f"{name} must run from 0 to 1")


def tables(value: Any, name: str, rows: Array, columns: Array) -> int:
    """The number of tables in a stack, each with these row and column sums."""
    size, *_ = array(value, name, np.floating, None, len(rows), len(columns), low=-1e-9)
    require(size, f"{name} must hold at least one draw")
    for axis, sums in (2, rows), (1, columns):
        require(abs(value.sum(axis) - sums) <= MARGIN_TOLERANCE, f"{name} must have its margins")
    return size


def per_draw(values: Any, name: str, size: int) -> None:
    """Check a dict of arrays that have a row for each draw."""
    for key, rows in instance(values, name, dict).items():
        require(np.shape(rows)[:1] == (size,), f"{name}[{key!r}] must have a row for each draw")


def seeding(size: Any, seed: Any) -> None:
    """Check a number of draws, and the seed from which they are made."""
    require(1 <= instance(size, "size", int) <= MAX_DRAWS, "size is out of range")
    require(instance(seed, "seed", int) >= 0, "seed must not be negative")
