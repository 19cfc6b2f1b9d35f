"""Bounds for any function of two variables, by optimal transport between discretised margins."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import special

from .._types import Array
from ..draws.margin import Atoms, Margin
from .monotone import Function

#: A discrete margin with at most so many values is taken as it is.
_LISTED = 1024

_RANDOM_POINTS = 2**14


def _listed(margin: Margin) -> bool:
    return margin.atoms is not None and len(margin.atoms.values) <= _LISTED


def _discretised(margins: Sequence[Margin], count: int) -> list[Atoms]:
    """Each margin on about ``count`` values, which go further into the tails as it grows."""
    even = (np.arange(count // 2) + 0.5) / (count // 2)
    logits = np.union1d(special.logit(even), np.linspace(-1, 1, count // 2) * 2.4 * np.log2(count))
    nodes = [np.unique(m.at_logits(logits)) for m in margins]
    if all(m.spans(values).points for m, values in zip(margins, nodes, strict=True)):
        # Shared values let a coupling make the two variables equal.
        nodes = [np.unique(np.concatenate(nodes).clip(*margin.support)) for margin in margins]
    tables = []
    for margin, values in zip(margins, nodes, strict=True):
        if margin.atoms is not None and _listed(margin):
            tables.append(margin.atoms)
            continue
        values = values[np.isfinite(values)]
        cuts = (values[1:] + values[:-1]) / 2
        below, above = np.append(0, margin.cdf(cuts)), np.append(margin.sf(cuts), 0)
        mass = np.where(below < 0.5, np.diff(below, append=1), -np.diff(above, prepend=1))
        tables.append(Atoms(values[mass > 1e-14], mass[mass > 1e-14] / mass[mass > 1e-14].sum()))
    return tables


class Discretised:
    """A function on the product of two margins, each reduced to about ``count`` values."""

    def __init__(self, f: Function, margins: Sequence[Margin], count: int) -> None:
        self._f, self._margins, self.exact = f, margins, all(map(_listed, margins))
        self._x, self._y = x, y = _discretised(margins, count)
        self._table = f(x.values.repeat(len(y.mass)), np.tile(y.values, len(x.mass))).reshape(
            len(x.mass), -1
        )
        if np.isnan(self._table).any():
            i, j = np.argwhere(np.isnan(self._table))[0]
            raise ValueError(
                f"f is NaN at x = {x.values[i]:g}, y = {y.values[j]:g}, where the margins have mass"
            )

    def _sign(self, differences: Array, sizes: Array) -> int:
        """1 if no difference is negative beyond rounding, else -1 if none is positive, else 0."""
        slack = 1e-12 * sizes
        return 1 if not (differences < -slack).any() else 0 if (differences > slack).any() else -1

    @cached_property
    def signs(self) -> tuple[int, int]:
        """Whether the function rises (1) or falls (-1) with x, and with y; 0 if it does both."""
        with np.errstate(invalid="ignore"):
            x, y = (
                self._sign(np.diff(t, axis=0), np.abs(t[1:])) for t in (self._table, self._table.T)
            )
        return x, y

    def is_supermodular(self, sign: int) -> bool:
        """Whether no mixed difference of ``sign`` times the function is negative."""
        sizes = np.abs(self._table)
        with np.errstate(invalid="ignore"):
            mixed = np.diff(np.diff(self._table, axis=0), axis=1)
        sizes = sizes[1:, 1:] + sizes[:-1, :-1] + sizes[1:, :-1] + sizes[:-1, 1:]
        return self._sign(sign * mixed, sizes) == 1

    def hides_variation(self) -> bool:
        """Whether random points show much that the values at the corners around them do not."""
        if self.exact:
            return False
        rng = np.random.default_rng(0)
        x, y = (margin.ppf(rng.random(_RANDOM_POINTS)) for margin in self._margins)
        x, y = np.tile(x, 16), np.concatenate([np.roll(y, shift) for shift in range(16)])
        i, j = (np.searchsorted(side.values, at) for side, at in ((self._x, x), (self._y, y)))
        padded = np.pad(self._table, 1, "edge")
        corners = np.array([padded[i + a, j + b] for a in (0, 1) for b in (0, 1)])
        values, low, high = self._f(x, y), corners.min(axis=0), corners.max(axis=0)
        inner = (i > 0) & (j > 0) & (i < len(self._x.mass)) & (j < len(self._y.mass))
        with np.errstate(invalid="ignore"):
            excess = np.maximum(values - high, low - values) - (high - low) / 2
            missed = np.nansum(excess[inner].clip(0))
            variation = np.nansum(np.abs(values - np.median(values)) + 1e-9 * np.abs(values))
        return bool(missed > 0.02 * variation)

    def _plan(self, cost: Array, x: Array | None = None, y: Array | None = None) -> Array:
        """The coupling of least cost, of these masses or else of the margins'."""
        import ot

        if not np.isfinite(cost).all():
            raise ValueError("f must be finite wherever the margins have mass")
        x, y = (self._x.mass, self._y.mass) if x is None or y is None else (x, y)
        scaled = (cost - cost.min()) / (np.ptp(cost) or 1.0)
        return ot.emd(x, y, np.ascontiguousarray(scaled), numItermax=10**8)

    def _least(self, cost: Array) -> float:
        return float((self._plan(cost) * cost).sum())

    def expect(self) -> tuple[float, float]:
        return self._least(self._table), -self._least(-self._table)

    def quantile(self, level: float) -> tuple[float, float]:
        values, ends = np.unique(self._table), []
        for sign in (-1, 1):
            low, high = 0, len(values) - 1
            while low < high:
                middle = (low + high) // 2
                below = sign * self._least(sign * 1.0 * (self._table <= values[middle]))
                low, high = (low, middle) if below >= level * (1 - 1e-12) else (middle + 1, high)
            ends.append(float(values[low]))
        return ends[0], ends[1]

    def _shortfall(self, plan: Array, level: float) -> tuple[float, float]:
        """The shortfall and the quantile under one coupling."""
        values, mass = self._table[plan > 0], plan[plan > 0]
        order = np.argsort(values)
        passed = min(int(np.searchsorted(np.cumsum(mass[order]), level)), len(order) - 1)
        quantile = values[order[passed]]
        return float(quantile + mass @ np.maximum(values - quantile, 0) / (1 - level)), quantile

    def shortfall(self, level: float) -> tuple[float, float]:
        # The greatest moves only the mass 1 - level; two further nodes take up the rest.
        table = self._table
        cost = np.pad(table.max() - table, (0, 1))
        cost[-1, -1] = 2 * cost.max() + 1
        plan = self._plan(cost, np.append(self._x.mass, level), np.append(self._y.mass, level))
        greatest = float((plan[:-1, :-1] * table).sum() / (1 - level))

        # A shortfall is the least of t + E(f - t)⁺ / (1 - level), so t and the coupling alternate.
        def at(threshold: float) -> tuple[float, float]:
            return self._shortfall(self._plan(np.maximum(table - threshold, 0)), level)

        least = min(map(at, np.linspace(*self.quantile(level), 12)))
        while (better := at(least[1]))[0] < least[0] - 1e-9 * abs(least[0]):
            least = better
        return least[0], greatest
