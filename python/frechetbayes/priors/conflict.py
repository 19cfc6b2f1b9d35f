"""Prior-data conflict: whether the data show a stronger dependence than a prior can hold.

The statistics are the means of p_j(U) p_k(V) for the first orthonormal Legendre polynomials, of
which j = k = 1 is Spearman's rho. An observed interval stands for the mean of p_j over it.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from .._types import Array
from ..draws.basis import Basis
from ..draws.copula import CopulaDraws, spread
from ..draws.intervals import Intervals, Observations
from ..draws.numeric import tail_edges
from ..warnings import ModelWarning, warn

_DEGREES = np.arange(1, 5)

#: A statistic must lie so many standard errors beyond the prior's range...
_ERRORS = 4.5
#: ...and, so that a slight misfit in a large sample passes, this far: rho, and the others.
_RHO_SLACK, _SLACK = 0.01, 0.1

#: More rows than this would add nothing to the check.
_ROWS = 50_000

#: From the data and the weighted scores of u and v, each of shape (degrees, rows), the least and
#: greatest mean of each statistic under the prior.
Limits = Callable[[Observations, Array, Array], tuple[Array, Array]]


@cache
def _polynomials() -> Basis:
    return Basis.of(lambda u: legendre.legvander(2 * u - 1, _DEGREES[-1]).T[1:], "p")


def _scores(intervals: Intervals) -> Array:
    return (_polynomials().means(intervals) * np.sqrt(2 * _DEGREES + 1)).T


def _cell_shares(intervals: Intervals, edges: Array) -> Array:
    """The part of each interval in each cell. It is exactly 0 where the two do not meet."""
    low, high = intervals
    overlap = np.diff(np.clip(edges, low[:, None], high[:, None]))
    points = np.flatnonzero(low == high)
    overlap[points, np.searchsorted(edges[1:-1], high[points])] = 1.0
    return overlap / overlap.sum(axis=1, keepdims=True)


def limits_of(draws: CopulaDraws) -> Limits:
    """The range of the statistics over a few of these draws, as checkerboards."""

    def limits(data: Observations, p: Array, q: Array) -> tuple[Array, Array]:
        edges, sides = tail_edges(48), []
        for scores, intervals in ((p, data.u), (q, data.v)):
            inside = _cell_shares(intervals, edges)
            shares = data.weights / data.total @ inside
            sides.append(scores @ inside / np.where(shares > 0, shares, 1))
        mass = draws.take(spread(draws.size, 16)).mass(edges[None], edges[None])
        means = sides[0] @ mass @ sides[1].T
        return means.min(axis=0), means.max(axis=0)

    return limits


def check_conflict(
    data: Observations, limits: Limits, name: str, slack: float = _RHO_SLACK
) -> None:
    """Warn if a statistic is clearly outside the ``limits`` of the prior called ``name``."""
    if conflict := describe_conflict(data, limits, slack):
        warn(
            f"the data are beyond the reach of {name}: {conflict}, so the posterior will misstate "
            "the dependence; use Smooth() or PermutationMixture()",
            ModelWarning,
        )


def describe_conflict(data: Observations, limits: Limits, slack: float = _RHO_SLACK) -> str | None:
    """Words for the first statistic that is clearly outside the ``limits``, if one is."""
    if len(data.u.low) > _ROWS:
        rows = np.random.default_rng(0).choice(len(data.u.low), _ROWS, replace=False)
        data = Observations(data.u.take(rows), data.v.take(rows), data.weights[rows])
    shares, p, q = data.weights / data.total, _scores(data.u), _scores(data.v)
    seen = p * shares @ q.T
    # The mean square bounds the variance, and keeps a few extreme rows from raising the alarm.
    squares = np.maximum(p**2 * shares @ q.T**2, 1.0)
    least, most = limits(data, p * shares, q * shares)
    slacks = np.where(np.outer(_DEGREES, _DEGREES) == 1, slack, _SLACK)
    beyond = np.maximum(least - seen, seen - most) > slacks + _ERRORS * np.sqrt(
        squares / data.total
    )
    if not beyond.any():
        return None
    j, k = np.argwhere(beyond)[0]
    what = f"the correlation of the Legendre polynomials of degrees {j + 1} in x and {k + 1} in y"
    return (
        f"{what if j or k else 'Spearman rho'} is about {seen[j, k]:.2f}, "
        f"where it holds only {least[j, k]:.2f} to {most[j, k]:.2f}"
    )
