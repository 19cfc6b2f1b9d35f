"""SciPy's distribution functions, of either style, made safe far into the tails."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from ..laws.roots import least_float

#: SciPy's newer classes have these names for the methods of its frozen distributions.
_NEW_NAMES = {"sf": "ccdf", "ppf": "icdf", "isf": "iccdf"}

#: SciPy's families whose density takes a quadrature for each point.
SLOW_DENSITIES = {"levy_stable", "studentized_range"}

#: Beyond this a square overflows, and some formulas then give any number.
_HUGE = 1e150

#: The levels at which SciPy's quantiles are tried before they are believed.
_TRIAL_LEVELS = 10.0 ** -np.array([6, 8, 10, 12, 14, 16, 20, 25, 30, 50, 100, 150, 200, 250, 308])


def inherits(law: Any, method: str) -> bool:
    """Whether a frozen law leaves ``method`` to SciPy's generic, numerical way."""
    from scipy import stats

    own = getattr(type(getattr(law, "dist", None)), method, None)
    return any(own is getattr(base, method) for base in (stats.rv_continuous, stats.rv_discrete))


class Formulas:
    """The functions of one SciPy law, on arrays of floats."""

    def __init__(self, law: Any) -> None:
        self.law = law

    def call(self, name: str, argument: Any) -> Array:
        """SciPy's own answer."""
        name = _NEW_NAMES.get(name, name) if hasattr(self.law, "icdf") else name
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self.law, name)(argument), float)

    @cached_property
    def support(self) -> tuple[float, float]:
        least, greatest = self.law.support()
        return float(least), float(greatest)

    @cached_property
    def median(self) -> float:
        return float(self.call("ppf", 0.5))

    def cdf(self, t: Array) -> Array:
        return self._probability("cdf", np.asarray(t, float), 1)

    def sf(self, t: Array) -> Array:
        return self._probability("sf", np.asarray(t, float), -1)

    def _probability(self, name: str, t: Array, sign: int) -> Array:
        values = self.call(name, t)
        if (failed := np.isnan(values)).any():
            limit = np.where(np.isnan(t), np.nan, sign * (t - self.median) > 0)
            values = np.where(failed, limit, values)
        if (huge := (np.abs(t) > _HUGE) & np.isfinite(t)).any():
            low, high = self._probability(name, sign * np.array([-_HUGE, _HUGE]), sign)
            bounded = np.where(sign * t > 0, np.maximum(values, high), np.minimum(values, low))
            values = np.where(huge, bounded, values)
        return np.clip(values, 0.0, 1.0)

    def log_density(self, t: Array, name: str = "logpdf") -> Array:
        values = self.call(name, t)
        return np.where(np.isinf(t) | (np.isnan(values) & ~np.isnan(t)), -np.inf, values)

    def ppf(self, q: Array) -> Array:
        return self._quantile(np.asarray(q, float), upper=False)

    def isf(self, q: Array) -> Array:
        return self._quantile(np.asarray(q, float), upper=True)

    def _quantile(self, q: Array, upper: bool) -> Array:
        name, (first, last) = ("ppf", "isf")[upper], self.support[:: -1 if upper else 1]
        inside = (q > 0) & (q < 1)
        searched = inside & self._searches
        if not self._searches and (inside & (q < _TRIAL_LEVELS[0])).any():
            searched = inside & (q < self._least_trusted[upper])
        if inside.all() and not searched.any():
            return self.call(name, q)
        values = np.select([q == 0, q == 1], [first, last], np.nan)
        values[inside & ~searched] = self.call(name, q[inside & ~searched])
        values[searched] = self.search(q[searched], upper)
        return values

    def search(self, q: Array, upper: bool) -> Array:
        """Quantiles by bisection, all at once."""
        return least_float(
            lambda t: self.sf(t) <= q if upper else self.cdf(t) >= q,
            *(np.full(q.shape, end) for end in self.support),
        )

    @cached_property
    def _searches(self) -> bool:
        """Whether SciPy would search for each quantile by itself, although its cdf is quick."""
        own = type(getattr(self.law, "dist", None)).__module__.startswith("scipy.")
        return own and inherits(self.law, "_ppf")

    @cached_property
    def _least_trusted(self) -> list[float]:
        """For each tail, the level down to which SciPy's quantiles move outward and stay quiet."""
        return [self._trusted("ppf", -1), self._trusted("isf", 1)]

    def _trusted(self, name: str, sign: int) -> float:
        for count in range(len(_TRIAL_LEVELS), 1, -1):
            try:
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always")
                    values = sign * self.call(name, _TRIAL_LEVELS[:count])
            except (ArithmeticError, RuntimeError, ValueError):
                continue
            if not caught and (values[1:] >= values[:-1]).all():
                return 0.0 if count == len(_TRIAL_LEVELS) else _TRIAL_LEVELS[count - 1]
        return _TRIAL_LEVELS[0]


class LatticeFormulas(Formulas):
    """Those of a discrete law on the integers, between which SciPy's cdf cannot be relied on."""

    def cdf(self, t: Array) -> Array:
        return super().cdf(np.floor(t))

    def sf(self, t: Array) -> Array:
        return super().sf(np.floor(t))

    def log_density(self, t: Array, name: str = "logpmf") -> Array:
        return np.where(np.floor(t) < t, -np.inf, super().log_density(np.floor(t), name))
