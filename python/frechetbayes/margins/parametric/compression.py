"""A few weighted rows that have nearly the likelihood of many, under any smooth family."""

import numpy as np
from scipy import special

from ..._types import Array
from ...data.pairs import Column


def _bins(values: Array, count: int) -> Array:
    """About so many bins of equal width in normal scores, in which the extremes stand alone."""
    distinct, group = np.unique(values, return_inverse=True)
    if len(distinct) <= 2 * count:
        return group
    scores = special.ndtri((np.arange(len(distinct)) + 0.5) / len(distinct))
    bins = np.floor(scores * count / (2 * scores[-1]))
    bins[[0, -1]] = -np.inf, np.inf
    return np.unique(bins, return_inverse=True)[1][group]


def _gauss(values: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """For each bin, the two nodes and weights that keep its first three moments."""
    bins = _bins(values, count)
    total = np.bincount(bins, weights)
    first = np.empty(len(total))
    first[bins] = values
    # Measured from one of its own values, a bin of equal values is exactly that value.
    mean = first + np.bincount(bins, weights * (values - first[bins])) / total
    deviations = values - mean[bins]
    sd = np.sqrt(np.bincount(bins, weights * deviations**2) / total)
    standard = deviations / np.where(sd > 0, sd, 1)[bins]
    skew = np.bincount(bins, weights * standard**3) / total / 2
    left, right = skew - np.hypot(1, skew), skew + np.hypot(1, skew)
    share, two = np.where(sd > 0, right / (right - left), 1), sd > 0
    nodes = np.append(mean + sd * left, (mean + sd * right)[two])
    return nodes.clip(values.min(), values.max()), np.append(
        total * share, (total * (1 - share))[two]
    )


def compress(column: Column, weights: Array, count: int, whole: bool) -> tuple[Column, Array]:
    """At most about ``2 * count`` rows of each kind: exact, censored either way, and intervals.

    The weights must be positive. With ``whole``, the values move by whole numbers only.
    """
    (low, high), parts = column, []
    kinds = np.select([low == high, high == np.inf, low == -np.inf], [0, 1, 2], 3)
    for kind in np.flatnonzero(np.bincount(kinds)):
        a, b, own = (values[kinds == kind] for values in (low, high, weights))
        if kind < 3:
            nodes, own = _gauss(b if kind == 2 else a, own, count)
            ends = np.array(
                [(nodes, nodes), (nodes, nodes + np.inf), (nodes - np.inf, nodes)][kind]
            )
        else:
            bins = np.unique(_bins(a, count) * (len(a) + 1) + _bins(b, count), False, True)[1]
            ends = np.array([np.bincount(bins, own * end) for end in (a, b)])
            own = np.bincount(bins, own)
            ends /= own
        if whole and kind == 0:
            ends = a[0] + np.rint(ends - a[0])
        parts.append(np.vstack([ends, own]))
    low, high, weights = np.hstack(parts)
    return Column(low, high), weights
