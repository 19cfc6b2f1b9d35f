"""A user's function of one real variable, made to work on arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._types import Array
from .numbers import floats


def on_arrays(function: Any, name: str) -> Callable[[Array], Array]:
    """``function`` from flat arrays to floats; one that needs a number is called for each."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of one variable, not {type(function).__name__}")

    def evaluate(points: Array) -> Array:
        with np.errstate(all="ignore"):
            try:
                values = floats(function(points.copy()), name)
            except (TypeError, ValueError):
                values = np.empty(0)
            if values.shape != points.shape:
                values = floats([function(point) for point in points.tolist()], name)
        if values.shape != points.shape:
            raise TypeError(f"{name} must return one number a point, not shape {values.shape[1:]}")
        return values

    return evaluate
