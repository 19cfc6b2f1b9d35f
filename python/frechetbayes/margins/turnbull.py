"""Censored values shared out among the places where they can lie.

See Turnbull, "The Empirical Distribution Function with Arbitrarily Grouped, Censored and
Truncated Data". Under censoring from one side it is Kaplan and Meier's estimate.
"""

import numpy as np

from .._types import Array
from ..data.pairs import Column

#: The iteration ends when no level of the cdf moves by this share of its standard error.
_TOLERANCE, _MOST_STEPS = 1e-3, 5000


def turnbull(column: Column, weights: Array) -> tuple[Column, Array]:
    """The innermost intervals in increasing order, and the weight that each is estimated to hold.

    An exact value is an interval of its own.
    """
    (low, high), rows = column, len(weights)
    ends, ranks = np.unique(np.concatenate([low, high]), return_inverse=True)
    # Key 2j is the j-th end itself, and 2j + 1 the gap above it.
    first, last = 2 * ranks[:rows] + (low < high), 2 * ranks[rows:]
    starts, stops = np.unique(first), np.unique(last)
    stops = stops[np.searchsorted(stops, starts)]
    innermost = np.append(starts[1:] > stops[:-1], True)
    starts, stops = starts[innermost], stops[innermost]
    first, last = np.searchsorted(starts, first), np.searchsorted(stops, last, "right")
    alone, size = last - first == 1, len(starts)
    own = np.bincount(first[alone], weights[alone], size)
    first, last, shared = first[~alone], last[~alone], weights[~alone]
    mass = own + shared.sum() / size
    for _ in range(_MOST_STEPS):
        below = np.append(0.0, np.cumsum(mass))
        rates = shared / np.maximum(below[last] - below[first], 1e-12 * below[-1])
        changes = np.bincount(first, rates, size + 1) - np.bincount(last, rates, size + 1)
        mass = own + mass * np.maximum(np.cumsum(changes[:-1]), 0)
        if np.abs(np.cumsum(mass) - below[1:]).max() < _TOLERANCE * np.sqrt(below[-1]):
            break
    kept = mass > 1e-6 * weights.min()
    return Column(ends[starts // 2], ends[stops // 2]).take(kept), mass[kept]


def spread_out(mass: Array, split: Array, most: int) -> tuple[Array, Array, Array]:
    """Each interval at which ``split`` is true as about one point for each unit of its mass.

    Returns the interval of each point, how far through it the point lies, and its mass.
    """
    counts = np.where(split, np.clip(np.rint(mass), 1, most), 1).astype(np.intp)
    owner = np.repeat(np.arange(len(mass)), counts)
    place = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    return owner, (place + 0.5) / counts[owner], (mass / counts)[owner]
