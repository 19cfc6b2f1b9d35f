"""Draws of a parametric margin: one SciPy family, and parameters for each draw."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import stats

from ..._types import Array
from ...data.pairs import Column
from ...draws.copula import spread
from ...draws.intervals import Intervals
from ...draws.margin import Margin, MarginDraws
from ..extremes import CEILINGS
from ..known import as_margin

#: The draws among which the reference is chosen.
_PILOTS = 256


class ParametricDraws(MarginDraws):
    """``family(**values)`` for each draw; ``learned`` names the parameters that are not fixed."""

    def __init__(self, family: Any, values: dict[str, Array], learned: list[str]) -> None:
        self.family, self.values, self.learned = family, values, learned
        self._pilots = self._at(spread(self.size, _PILOTS))

    def _at(self, index: Any) -> dict[str, Array]:
        return {name: values[index] for name, values in self.values.items()}

    @property
    def size(self) -> int:
        return len(self.values["loc"])

    @property
    def parameters(self) -> dict[str, Array]:
        return {name: self.values[name] for name in self.learned}

    @property
    def _discrete(self) -> bool:
        return isinstance(self.family, stats.rv_discrete)

    @cached_property
    def reference(self) -> Margin:
        """The widest draw that has a mean, or a variance, if the typical draw has."""
        with np.errstate(all="ignore"):
            levels = np.array([[1e-4], [1e-8]])
            near, far = self.family.isf(levels, **self._pilots) - self.family.ppf(
                levels, **self._pilots
            )
            index = np.nan_to_num(np.log(far / near) / np.log(1e4))
        bound = next((b for b in CEILINGS if b > np.median(index)), np.inf)
        widest = np.argmax(np.where(index <= bound, np.nan_to_num(far), -1))
        return self._frozen({name: values[widest] for name, values in self._pilots.items()})

    def _frozen(self, values: dict[str, Any]) -> Margin:
        return as_margin(self.family(**{k: float(v) for k, v in values.items()}), "a draw")

    def as_known(self) -> Margin:
        return self._frozen(self._at(0))

    def take(self, index: slice | Array) -> Self:
        part = self._with(values=self._at(index))
        if "reference" in vars(self):
            part.reference = self.reference
        return part

    def _ask(self, method: str, argument: Array) -> Array:
        with np.errstate(all="ignore"):
            return getattr(self.family, method)(argument, **self._at(np.s_[:, None]))

    def _whole(self, t: Array) -> Array:
        # Some discrete families are wrong between their values.
        return np.floor(t - self.values["loc"][0]) + self.values["loc"][0] if self._discrete else t

    def cdf(self, t: Array) -> Array:
        return self._ask("cdf", self._whole(t))

    def sf(self, t: Array) -> Array:
        return self._ask("sf", self._whole(t))

    def spans(self, t: Array) -> Intervals:
        if not self._discrete:
            return Intervals.at(self.cdf(t))
        return Intervals(self.cdf(np.where(self._whole(t) == t, t - 1, t)), self.cdf(t))

    def log_density(self, t: Array) -> Array:
        return self._ask("logpmf" if self._discrete else "logpdf", t)

    def ppf(self, q: Array) -> Array:
        return self._ask("ppf", q) + (self._discrete & (q == 0))

    def log_likelihood(self, column: Column) -> Array:
        """Of each row under each draw; minus infinity where the parameters are not valid."""
        logs, (low, high) = np.empty((self.size, len(column.low))), column
        exact = low == high
        logs[:, exact] = self.log_density(low[None, exact])
        if not exact.all():
            low, high = low[None, ~exact], high[None, ~exact]
            above = self.sf(low)
            mass = np.where(above < 0.5, above - self.sf(high), self.cdf(high) - self.cdf(low))
            with np.errstate(all="ignore"):
                logs[:, ~exact] = np.log(mass)
        return np.where(logs < np.inf, logs, -np.inf)
