"""The two Fréchet bounds, whose mass lies on a diagonal of the unit square."""

import numpy as np

from .._types import Array
from .copula import CopulaDraws
from .grid import GridDraws
from .intervals import Intervals
from .numeric import tail_edges


class MonotoneDraws(CopulaDraws):
    """One copula: V = U if ``increasing``, else V = 1 - U."""

    def __init__(self, increasing: bool) -> None:
        self.increasing = increasing

    @property
    def direction(self) -> int:  # type: ignore[override]
        return 1 if self.increasing else -1

    @property
    def size(self) -> int:
        return 1

    def take(self, index: slice | Array) -> "MonotoneDraws":
        return self

    def transposed(self) -> "MonotoneDraws":
        return self

    def mean(self) -> "MonotoneDraws":
        return self

    def _partner(self, u: Intervals) -> Intervals:
        """Where V lies when U lies in ``u``."""
        if self.increasing:
            return u
        return Intervals.at(1 - u.low) if u.points else Intervals(1 - u.high, 1 - u.low)

    def density(self, u: Intervals, v: Intervals) -> Array:
        u = self._partner(u)
        first, second = u.high - u.low, v.high - v.low
        if ((first == 0) & (second == 0)).any():
            raise ValueError("a copula with all its mass on a diagonal has no density; use cdf")
        overlap = np.maximum(np.minimum(u.high, v.high) - np.maximum(u.low, v.low), 0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.select(
                [first == 0, second == 0],
                [_holds(v, u.low) / second, _holds(u, v.low) / first],
                overlap / first / second,
            )

    def cdf(self, u: Array, v: Array) -> Array:
        return np.minimum(u, v) if self.increasing else np.maximum(u + v - 1, 0.0)

    def sf(self, above_u: Array, above_v: Array) -> Array:
        return self.cdf(above_u, above_v)

    def conditional_cdf(self, v: Array, u: Intervals) -> Array:
        low, high = self._partner(u)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(high > low, np.clip((v - low) / (high - low), 0, 1), v >= high)

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        low, high = self._partner(u)
        return low + q * (high - low)

    def conditional_edges(self, u: Intervals, cells: int) -> Array:
        # A point gets a very narrow bin just below it.
        low, high = (end.ravel() for end in self._partner(u))
        narrow = np.maximum(1e-8 * np.minimum(high, 1 - high), 1e-15 * high)
        ends = [[0.0, 1e-300, 1.0], np.minimum(low, high - narrow), high]
        return np.unique(np.concatenate(ends))

    def resolved(self, cells: int) -> tuple[CopulaDraws, Array, Array]:
        edges = tail_edges(cells)
        mass = np.diag(np.diff(edges))
        mass = np.ascontiguousarray(mass if self.increasing else mass[:, ::-1])
        return GridDraws(mass[None], edges, edges), edges, edges

    def spearman_rho(self) -> Array:
        return np.array([1.0 if self.increasing else -1.0])

    def kendall_tau(self) -> Array:
        return self.spearman_rho()

    def mutual_information(self) -> Array:
        return np.array([np.inf])


def _holds(spans: Intervals, points: Array) -> Array:
    return ((spans.low < points) | (spans.low == 0)) & (points <= spans.high)
