"""Where a rising function passes a level, for whole arrays of problems at once.

`least_float` is exact, even at a jump, and takes some sixty calls. `solve_level` needs few calls of
a continuous cdf, and asks only about the open problems. `crossing` is for a batch of draws, which
must be asked about every row, and for which SciPy's bookkeeping would cost more than the calls.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._types import Array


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

    def score(probability: Array) -> Array:
        return special.ndtri(np.clip(probability, 1e-300, 1 - 2.0**-53))

    # In normal scores most cdfs are nearly straight, which saves half of the steps.
    def miss(x: Array, index: Array) -> Array:
        return score(cdf(x, index)) - score(level[index])

    if not level.size:
        return low
    with np.errstate(all="ignore"):
        root = find_root(
            miss,
            (low, high),
            args=(np.arange(level.size),),
            tolerances={"fatol": tolerance, "xatol": 1e-14},
        )
    return np.where(root.status == -1, np.where(root.f_bracket[0] > 0, low, high), root.x)


def crossing(rising: Callable[[Array], Array], low: Array, high: Array, rounds: int) -> Array:
    """Where ``rising`` passes 0 between two bounds. It is probed on a new last axis.

    Each round cuts the bracket to a fifth, and the last bracket is interpolated.
    """
    before, after = np.moveaxis(rising(np.stack([low, high], axis=-1)), -1, 0)
    low, high = (np.broadcast_to(end, before.shape) for end in (low, high))
    for _ in range(rounds):
        trial = low[..., None] + (high - low)[..., None] * np.linspace(0, 1, 6)
        gaps = np.concatenate([before[..., None], rising(trial[..., 1:-1]), after[..., None]], -1)
        met = np.clip((gaps < 0).sum(axis=-1), 1, 5)
        at = met + 6 * np.arange(met.size).reshape(met.shape)
        low, high, before, after = (a.ravel()[at + i] for a in (trial, gaps) for i in (-1, 0))
    share = np.divide(-before, after - before, out=np.zeros_like(before), where=after > before)
    return low + np.clip(share, 0, 1) * (high - low)
