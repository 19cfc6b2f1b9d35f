"""The law of C(u, G) for a Beta variable G: Theorem 6 and Corollary 7 of Dreassi et al.

A section v -> C(u, v) rises from 0 to u, so C(u, G) <= a just when G is at most
r = sup{v : C(u, v) <= a}. A flat piece of the section is an atom of the law.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from .._types import Array, Numbers
from .base import Law
from .beta import BetaMixture
from .beta_integrals import expectations
from .exact import ExactLaw
from .roots import least_float, solve_level

#: A level this close below a flat piece counts as on it, whatever the rounding of the copula.
_ON_LEVEL = 1 + 1e-14

_BELOW_ONE = 1 - 2.0**-53


class SectionLaw(ExactLaw):
    """The law of ``section(u, G)`` for one fixed copula; ``u`` and ``beta`` have one shape."""

    def __init__(
        self,
        section: Callable[[Array, Array], Array],
        u: Array,
        beta: BetaMixture,
        sampled: Callable[[], Law],
    ) -> None:
        super().__init__(u.shape, sampled)
        self._section, self._u, self._beta = section, u.ravel(), beta.take(slice(None))

    def _at(self, u: Array, v: Array) -> Array:
        # Some libraries clip their arguments, so the Fréchet bounds set the edges.
        inner = np.clip(self._section(u, v), u + v - 1 - 1e-15, np.minimum(u, v))
        return np.where(v == 1, u, np.maximum(inner, 0.0))

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        centre = self._at(self._u, self._beta.mean())
        tolerance = 1e-9 if len(centre) <= 64 else 1e-6

        def about_centre(part: slice) -> Array:
            u, middle = self._u[part], centre[part]

            def powers(v: Array, element: Array) -> Array:
                values = self._at(u[element], v)
                return np.stack([values, (values - middle[element]) ** 2])

            floors = np.stack([0 * u, (1e-14 * middle) ** 2])
            return expectations(self._beta.take(part), powers, tolerance, floors)

        parts = (slice(first, first + 512) for first in range(0, len(centre), 512))
        mean, square = np.hstack([about_centre(part) for part in parts])
        return mean, np.maximum(square - (mean - centre) ** 2, 0.0)

    def mean(self) -> Numbers:
        return self._moments[0].reshape(self.shape).copy()[()]

    def var(self) -> Numbers:
        return self._moments[1].reshape(self.shape).copy()[()]

    def _cdf(self, t: Array) -> Array:
        level, u = (a.ravel() for a in np.meshgrid(t * _ON_LEVEL, self._u, indexing="ij"))
        r = least_float(
            lambda v: self._at(u, v) > level, np.zeros(len(u)), np.full(len(u), _BELOW_ONE)
        )
        probability = self._beta.cdf(r.reshape(len(t), len(self._u))).ravel()
        return np.select([level < 0, level >= u], [0.0, 1.0], probability).reshape(
            len(t), *self.shape
        )

    def _ppf(self, q: Array) -> Array:
        v = self._beta.ppf(q[:, None]).ravel()
        return self._at(np.tile(self._u, len(q)), v).reshape(len(q), *self.shape)


class _Averaged(ExactLaw):
    """The law of C(u, G) at one point, for a random copula that is independent of G."""

    def __init__(self, u: float, beta: BetaMixture, sampled: Callable[[], Law]) -> None:
        super().__init__((), sampled)
        self._u, self._beta = u, beta

    def _inside(self, level: float) -> float:
        """The cdf at a level from 0 up to u."""
        raise NotImplementedError

    def _given(self, v: Array) -> tuple[Array, Array]:
        """The mean and the variance of C(u, v)."""
        raise NotImplementedError

    @cached_property
    def _moments(self) -> tuple[float, float]:
        centre = self._given(self._beta.mean())[0]

        def powers(v: Array, _: Array) -> Array:
            mean, variance = self._given(v)
            return np.stack([mean, variance + (mean - centre) ** 2])

        mean, square = expectations(self._beta, powers, 1e-9, 1e-28)[:, 0]
        return mean, np.maximum(square - (mean - centre[0]) ** 2, 0.0)

    def mean(self) -> Numbers:
        return self._moments[0]

    def var(self) -> Numbers:
        return self._moments[1]

    def _cdf(self, t: Array) -> Array:
        levels = t * _ON_LEVEL
        return np.array([self._inside(a) if 0 <= a < self._u else float(a >= 0) for a in levels])

    def _ppf(self, q: Array) -> Array:
        # The Fréchet bounds bracket every copula, and so every quantile.
        v = self._beta.ppf(q[:, None])[:, 0]
        low, high = np.maximum(self._u + v - 1, 0.0), np.minimum(self._u, v)
        return solve_level(lambda a, _: self._cdf(a), q, low, high, 1e-8)


class PriorSectionLaw(_Averaged):
    """The exact average over a prior, whose law of C(u, v) for a flat v is ``law_at(v)``."""

    def __init__(
        self,
        law_at: Callable[[Array], Law],
        u: float,
        beta: BetaMixture,
        sampled: Callable[[], Law],
    ) -> None:
        super().__init__(u, beta, sampled)
        self._law_at = law_at

    def _inside(self, level: float) -> float:
        known = {0.0: 1.0, 1.0: 0.0}

        # The probability falls as v rises, so it need not be asked for between two equal values.
        def probability(v: Array, _: Array) -> Array:
            points, values = np.transpose(sorted(known.items()))
            after = np.searchsorted(points[1:-1], v) + 1
            result = values[after]
            if (open_ := values[after - 1] != result).any():
                asked, which = np.unique(v[open_], return_inverse=True)
                answers = self._law_at(asked).cdf(level)
                known.update(zip(asked, answers, strict=True))
                result[open_] = answers[which]
            return result[None]

        return expectations(self._beta, probability, 1e-9, 1e-11)[0, 0]

    def _given(self, v: Array) -> tuple[Array, Array]:
        law = self._law_at(v)
        return law.mean(), law.var()


class DrawnSectionLaw(_Averaged):
    """The average over independent draws of a copula, whose sections are ``sections(v)``.

    Only the copula adds Monte Carlo error. Each section is read once, on a fine grid.
    """

    exact = False

    def __init__(
        self,
        sections: Callable[[Array], Array],
        u: float,
        beta: BetaMixture,
        sampled: Callable[[], Law],
    ) -> None:
        super().__init__(u, beta, sampled)
        v = beta.ppf(special.ndtr(np.linspace(-5, 5, 201))[:, None])[:, 0]
        self._v = np.unique(
            np.concatenate([v, np.linspace(0, 1, 65), np.linspace(v[0], v[-1], 65)])
        )
        self._table = np.maximum.accumulate(np.clip(sections(self._v), 0.0, u), axis=1)
        self._table[:, 0], self._table[:, -1] = 0.0, u
        # Each step of the grid shares its mass between its two ends.
        steps = np.diff(beta.cdf(self._v[:, None])[:, 0]) / 2
        means = (self._table[:, 1:] + self._table[:, :-1]) @ steps
        self._error = means.std() / np.sqrt(len(means))

    def _inside(self, level: float) -> float:
        draws, step = np.arange(len(self._table)), (self._table <= level).sum(axis=1) - 1
        before, after = self._table[draws, step], self._table[draws, step + 1]
        r = self._v[step] + np.diff(self._v)[step] * (level - before) / (after - before)
        return self._beta.cdf(np.minimum(r, _BELOW_ONE)).mean()

    @cached_property
    def _columns(self) -> tuple[Array, Array]:
        return self._table.mean(axis=0), self._table.var(axis=0)

    def _given(self, v: Array) -> tuple[Array, Array]:
        return np.interp(v, self._v, self._columns[0]), np.interp(v, self._v, self._columns[1])
