"""The part of an integral that lies beyond the grid of a copula known only numerically.

Such a copula is resolved to a tail probability of about 1e-7, and its outermost cells impose
independence. Under heavy tails that can decide the answer. So the integral is also taken with the
grid ending at three earlier places, equally spaced in the logit, and Aitken's method carries the
sequence to its limit. Under regular variation the sequence is geometric, and the limit exact.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array

#: The distance in logits between the places where the grid is made to end.
_STEP = 2.0

#: Increments that shrink more slowly than this are taken for those of a divergent integral.
_SLOWEST = 0.97


class Limit(NamedTuple):
    """An extrapolated value and its error. ``rising`` is the sign of increments that do not
    shrink, and is 0 if they do."""

    values: Array
    error: Array
    rising: Array


def _ends(edges: Array) -> list[tuple[int, int]]:
    """The first and the last inner edge of each of the four grids, from the shortest."""
    if len(edges) < 4:
        return [(0, len(edges) - 1)] * 4
    logits = special.logit(edges[1:-1])
    return [
        (
            1 + int(np.abs(logits - logits[0] - back).argmin()),
            1 + int(np.abs(logits - logits[-1] + back).argmin()),
        )
        for back in _STEP * np.arange(3, -1, -1)
    ]


def _merged(means: Array, edges: Array, ends: tuple[int, int]) -> Array:
    """Rows of means, with those outside the ends replaced by their average."""
    means, widths = means.copy(), np.diff(edges)
    for outer in (slice(ends[0]), slice(ends[1], None)):
        if widths[outer].size:
            means[outer] = widths[outer] @ means[outer] / widths[outer].sum()
    return means


def functionals(parts: Array, x_edges: Array, y_edges: Array) -> list[Array]:
    """Tables whose products with the cell masses are what `limit` needs.

    ``parts`` has the function's mean over each cell, as `signed_parts` on its last axis.
    """
    ends = list(zip(_ends(x_edges), _ends(y_edges), strict=True))

    def merged(table: Array, x: tuple[int, int], y: tuple[int, int]) -> Array:
        return _merged(_merged(table, x_edges, x).T, y_edges, y).T

    means = parts[..., 0]
    tables = [merged(means, x, y) for x, y in ends]
    if parts.shape[-1] > 1:
        for x, y in ends:
            inner = np.s_[x[0] : x[1], y[0] : y[1]]
            tables.append(np.zeros(means.shape))
            tables[-1][inner] = means[inner]
        for flags in (parts[..., 1] > 0, parts[..., 2] > 0):
            tables += [flags * 1.0, merged(flags * 1.0, *ends[0])]
    return tables


def _aitken(sequence: Array, negligible: Array | float) -> Limit:
    steps = np.diff(sequence, axis=0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        before, ratio = np.nan_to_num(steps[1:] / steps[:-1])
        rest = steps[2] * ratio / (1 - ratio)
        drift = np.abs(steps[2] * (ratio - before)) / (1 - ratio) ** 3
    moving = np.abs(steps[2]) > negligible
    shrinking, growing = moving & (ratio > 0) & (ratio < _SLOWEST), moving & (ratio >= _SLOWEST)
    error = np.where(shrinking, np.minimum(drift, 3 * np.abs(rest)), np.abs(steps[2]))
    return Limit(
        sequence[3] + np.where(shrinking, rest, 0.0),
        np.where(growing, np.inf, error),
        np.sign(steps[2]) * growing,
    )


def limit(totals: Array, negligible: Array | float) -> Limit:
    """The integral, from the sums of the cell masses times each of the `functionals`.

    The value is NaN where the integral diverges both ways.
    """
    merged = _aitken(totals[:4], negligible)
    if len(totals) == 4:
        return merged
    # An outer cell with an infinite mean need not make the integral so, if the copula's density
    # falls toward the border there. The sums over the inner cells then tell.
    truncated = _aitken(totals[4:8], negligible)
    flagged, falling = totals[8::2] > 0, totals[8::2] < 0.9 * totals[9::2]
    infinite = flagged & ~(falling & (truncated.rising == 0))
    touched = (totals[9::2] > 0).any(axis=0)
    values = np.where(touched, truncated.values, merged.values)
    values = np.select([infinite.all(axis=0), *infinite], [np.nan, np.inf, -np.inf], values)
    error = np.where(touched, truncated.error, merged.error)
    return Limit(values, np.where(infinite.any(axis=0), 0.0, error), merged.rising * ~touched)
