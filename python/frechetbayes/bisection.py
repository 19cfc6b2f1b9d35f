"""Bisection over the floats themselves."""

from collections.abc import Callable

import numpy as np

from ._types import Array


def _ordinal(t: Array) -> Array:
    """Floats as integers in the same order; the map is its own inverse on the bits."""
    bits = t.view(np.int64)
    return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)


def least_float(reached: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The least float in [low, high] that has ``reached``, found exactly, even at an atom."""
    below, above = _ordinal(low + 0.0) - 1, _ordinal(high + 0.0)
    while (open_ := below + 1 < above).any():
        middle = np.where(open_, (below >> 1) + (above >> 1) + (below & above & 1), above)
        good = reached(_ordinal(middle).view(float)) | ~open_
        below, above = np.where(good, below, middle), np.where(good, middle, above)
    return _ordinal(above).view(float) + 0.0
