"""Quantiles of laws that are known through a continuous cdf."""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._types import Array


def solve_level(
    cdf: Callable[[Array, Array], Array],
    level: Array,
    low: Array,
    high: Array,
    tolerance: float = 1e-10,
) -> Array:
    """The x in [low, high] at which ``cdf(x, index)`` reaches ``level``, element by element.

    All arrays are flat, and ``index`` says which elements are being asked about. Where the cdf
    does not cross the level, the answer is the nearer end. ``tolerance`` is in normal scores.
    """
    from scipy.optimize.elementwise import find_root

    def score(chance: Array) -> Array:
        return special.ndtri(np.clip(chance, 1e-300, 1 - 2.0**-53))

    # In normal scores most cdfs are nearly straight, which saves half of the steps.
    def miss(x: Array, index: Array) -> Array:
        return score(cdf(x, index)) - score(level[index])

    if not level.size:
        return low
    with np.errstate(all="ignore"):
        found = find_root(
            miss,
            (low, high),
            args=(np.arange(level.size),),
            tolerances={"fatol": tolerance, "xatol": 1e-14},
        )
    return np.where(found.status == -1, np.where(found.f_bracket[0] > 0, low, high), found.x)
