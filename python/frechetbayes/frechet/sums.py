"""Bounds for a function of the sum of many variables, by the rearrangement algorithm."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import special

from .._core import rearrangement
from .._types import Array
from ..draws.margin import Margin
from ..laws.roots import least_float
from ..questions.requests import Tolerance
from ..warnings import AccuracyWarning, warn
from .monotone import Function, inward, monotone_answer

#: The relative change at which the discretisation is fine enough, unless the user says.
DEFAULT_TOLERANCE = 1e-3

_FIRST_ROWS = 2**10
_MAX_ROWS = 2**20
_MAX_ENTRIES = 2**25

#: So many cells at the end of a tail are averaged by quadrature; a midpoint does for the rest.
_OUTER_CELLS = 16


def _cell_means(margin: Margin, side: int, mass: float, rows: int) -> Array:
    """The means of equal cells of the upper (``side`` 1) or lower (-1) ``mass``, from that end.

    Means, unlike quantiles, keep the whole weight of a heavy tail, so that few rows are enough.
    """

    def at(cells: Array) -> Array:
        return inward(margin, side, cells * (mass / rows))

    means = at(np.arange(rows) + 0.5)
    if margin.atoms is None and np.isinf(margin.support[side > 0]):
        nodes, weights = np.polynomial.legendre.leggauss(3)
        inner = np.arange(1, _OUTER_CELLS)[:, None] + (1 + nodes) / 2
        means[1:_OUTER_CELLS] = at(inner.ravel()).reshape(-1, 3) @ weights / 2
        depths, weights = special.roots_laguerre(24)
        last = side * at(np.exp(-depths))
        means[0] = side * np.fmax.accumulate(np.where(np.isfinite(last), last, np.nan)) @ weights
    return means


class Sum:
    """A function ``f`` of many variables that depends on their sum alone."""

    def __init__(self, f: Function, margins: Sequence[Margin], tolerance: Tolerance) -> None:
        self._f, self._margins, self._limit = f, margins, tolerance
        self._tolerance = tolerance.relative if tolerance.strict else DEFAULT_TOLERANCE
        rng, logits = np.random.default_rng(0), np.linspace(-16, 16, 513)
        columns = self._each(lambda margin: margin.at_logits(logits))
        # Half of the points keep the variables close in rank, so that far sums are met too.
        near = np.arange(len(logits)) + rng.integers(-24, 25, (len(margins), len(logits)))
        picked = np.hstack([near.clip(0, len(logits) - 1), rng.integers(160, 353, near.shape)])
        points = np.take_along_axis(columns, picked, axis=1)
        values, expected = f(*points), self._of(points.sum(axis=0))
        slack = 1e-9 * np.median(np.abs(values))
        if not np.allclose(values, expected, rtol=1e-6, atol=slack, equal_nan=True):
            raise ValueError(
                "with more than two variables the function must depend on their sum alone, as "
                "lambda *x: sum(x) does; to weight a variable, scale its margin"
            )
        self._sums = np.unique(columns.sum(axis=0))

    def _each(self, column: Callable[[Margin], Array]) -> Array:
        columns = {margin: column(margin) for margin in dict.fromkeys(self._margins)}
        return np.array([columns[margin] for margin in self._margins])

    def _of(self, sums: Array) -> Array:
        return self._f(sums, *np.zeros((len(self._margins) - 1, len(sums))))

    def _shape(self, order: int) -> int:
        """The sign of the first or second derivative in the sum; 0 if it has both signs."""
        values = self._of(self._sums)
        slack = 1e-9 * np.maximum(np.abs(values[1:]), np.abs(values[:-1]))
        changes = np.diff(values)
        if order == 2:
            steps = np.diff(self._sums)
            changes, slack = np.diff(changes / steps), (slack / steps)[1:] + (slack / steps)[:-1]
        return 1 if (changes >= -slack).all() else -1 if (changes <= slack).all() else 0

    def _refined(self, estimate: Callable[[int], float], scale: float = 0.0) -> float:
        """``estimate(rows)``, with four times the rows until it stops changing."""
        rows, last = _FIRST_ROWS, estimate(_FIRST_ROWS)
        while True:
            rows *= 4
            value = estimate(rows)
            change, last = 0.0 if value == last else abs(value - last), value
            if change <= self._tolerance * max(abs(value), scale):
                return value
            if 4 * rows > min(_MAX_ROWS, _MAX_ENTRIES // len(self._margins)):
                warn(
                    f"the rearrangement stopped at its cap of {rows:,} rows, where a bound was "
                    f"still changing by {change:.2g}",
                    AccuracyWarning,
                )
                return value

    def _extreme(self, side: int, mass: float, rows: int) -> float:
        """How high the least sum of the upper ``mass`` can be made (``side`` 1), or how low the
        greatest sum of the lower ``mass`` (-1)."""
        columns = self._each(lambda margin: side * _cell_means(margin, side, mass, rows)[::-1])
        origin = columns[:, 0].sum()
        columns -= columns[:, :1].copy()
        # Some row has every value below these, so larger values cannot matter to the least sum.
        cap = columns[:, rows - 1 - (rows - 1) // len(columns)].sum()
        sums = rearrangement.rearranged(np.minimum(columns, cap, out=columns), self._tolerance / 20)
        # No coupling does better than one variable at its inner end and the rest at their outer
        # ends. Where that is the answer, the cells would approach it only slowly.
        ends = self._each(
            lambda m: np.append(inward(m, side, np.array([mass])), m.support[side > 0])
        )
        inner, outer = side * ends.T
        finite = np.where(np.isinf(outer), 0.0, outer)
        others = np.where(np.isinf(outer).sum() > np.isinf(outer), np.inf, finite.sum() - finite)
        return side * float(min(origin + sums.min(), (inner + others).min()))

    def _most_even(self, rows: int) -> Array:
        """The sums, in order, under the coupling that makes them vary least."""
        columns = self._each(
            lambda margin: np.append(
                _cell_means(margin, -1, 0.5, rows // 2),
                _cell_means(margin, 1, 0.5, rows // 2)[::-1],
            )
        )
        origin = columns[:, :1].copy()
        return (
            np.sort(rearrangement.rearranged(columns - origin, self._tolerance / 20)) + origin.sum()
        )

    def _comonotone(self, name: str, level: float | None, f: Function | None = None) -> float:
        signs = [1] * len(self._margins)
        return monotone_answer(name, f or self._f, self._margins, signs, level, self._limit)

    @cached_property
    def _spread(self) -> float:
        """The size against which a bound near 0 is judged."""
        return float(
            np.ptp(self._each(lambda margin: margin.ppf(np.array([0.25, 0.75]))), axis=1).max()
        )

    def quantile(self, level: float) -> tuple[float, float]:
        if not (sign := self._shape(1)):
            raise ValueError("with more than two variables f must rise or fall with their sum")
        level = level if sign > 0 else 1 - level
        least = self._refined(lambda rows: self._extreme(-1, level, rows), self._spread)
        greatest = self._refined(lambda rows: self._extreme(1, 1 - level, rows), self._spread)
        low, high = self._of(np.array([least, greatest]))[::sign]
        return low, high

    def probability(self) -> tuple[float, float]:
        from scipy.optimize import brentq

        if not (sign := self._shape(1)):
            raise ValueError(
                "with more than two variables event must compare their sum to a number"
            )
        reached = (self._of(self._sums) > 0) == (sign > 0)
        if reached.all() or not reached.any():
            far = self._sums[-1] + 1e100 if not reached.any() else self._sums[0] - 1e100
            ends = np.sort([far, self._sums[0]])
        else:
            ends = self._sums[[reached.argmax() - 1, reached.argmax()]]
        threshold = least_float(lambda s: (self._of(s) > 0) == (sign > 0), ends[:1], ends[1:])[0]

        def above(side: int, rows: int) -> float:
            """The greatest (``side`` 1) or the least P(sum >= threshold)."""

            def gap(logit: float) -> float:
                value = self._extreme(side, special.expit(side * logit), rows) - threshold
                return np.arcsinh(value / (self._spread or 1.0)) + (1e-12 if value >= 0 else -1e-12)

            if gap(-30) < 0 or gap(30) > 0:
                return float(gap(30) > 0)
            return special.expit(brentq(gap, -30, 30, xtol=self._tolerance / 10))

        low, high = (self._refined(lambda rows, s=side: above(s, rows)) for side in (-1, 1))  # type: ignore[misc]
        return (low, high) if sign > 0 else (1 - high, 1 - low)

    def expect(self) -> tuple[float, float]:
        if not self._shape(2):
            raise ValueError(
                "with more than two variables f must be convex or concave in their sum"
            )
        together = self._comonotone("expect", None)
        if np.isinf(together) and not np.isfinite(self._mean()):
            return together, together
        scale = 0.01 * abs(together) if np.isfinite(together) else 0.0
        even = self._refined(lambda rows: float(self._of(self._most_even(rows)).mean()), scale)
        low, high = sorted([even, together])
        return low, high

    def _mean(self) -> float:
        return self._comonotone("expect", None, lambda *x: np.sum(x, 0))

    def shortfall(self, level: float) -> tuple[float, float]:
        if self._shape(2) != 1:
            raise ValueError("with more than two variables f must be convex in their sum")
        greatest = self._comonotone("shortfall", level)
        if np.isinf(greatest) and not np.isfinite(self._mean()):
            return greatest, greatest

        def least(rows: int) -> float:
            weights = np.clip((1 - level) * rows - np.arange(rows), 0, 1)
            return float(np.sort(self._of(self._most_even(rows)))[::-1] @ weights / weights.sum())

        return min(self._refined(least, self._spread), greatest), greatest
