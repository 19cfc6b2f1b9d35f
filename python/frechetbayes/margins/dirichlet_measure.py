"""A Dirichlet process given data: its conjugate update, and the exact laws of its questions."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from ..draws.margin import Atoms, Margin
from ..immutable import Immutable
from ..laws.base import Law
from ..laws.beta import BetaLaw, BetaMixture
from ..laws.dirichlet_mean import DirichletMean
from ..questions.pushforward import Curve, Slices, of_atoms, pushforward
from ..questions.resolution import Tolerance
from ..warnings import AccuracyWarning, warn
from .concentration import BaseWeightLaw, Concentration, ConcentrationLaw
from .dirichlet_quantile import QuantileLaw
from .empirical import Empirical
from .known import as_margin
from .mixture import Mixture

Sampled = Callable[[], Law]

#: Turns atoms into a function's values at some of them, their weights, and the error of that.
Condenser = Callable[[Atoms], tuple[Array, Array, float]]


class DirichletMeasure(Immutable):
    """A Dirichlet process, or a mixture of them over the concentration, given ``observed``.

    The questions take ``sampled``, which supplies the draws of their answer if they are wanted.
    """

    def __init__(self, concentration: Any, base: Any) -> None:
        self.concentration = Concentration(concentration)
        self.base = as_margin(base, "base")
        self.observed = np.empty(0)

    def updated(self, y: Array) -> "DirichletMeasure":
        """The posterior given some more finite values."""
        observed = np.sort(np.concatenate([self.observed, y]) if self.n else y)
        observed.flags.writeable = False
        posterior = self._with(observed=observed)
        posterior.concentration = self.concentration.given(len(observed), *posterior._ties())
        return posterior

    def _ties(self) -> tuple[int, Array, Array]:
        """All that the data say of the concentration; see `Concentration`."""
        none = np.empty(0)
        if self.concentration.fixed or not self.n:
            return 0, none, none
        if self.base.spans(self.observed[:1]).points:
            return 1 + int(np.count_nonzero(self.observed[1:] != self.observed[:-1])), none, none
        log_shares = self.base.log_density(self.values)
        atom = (self.base.atoms is not None) | np.less(*self.base.spans(self.values))
        atom &= log_shares > -np.inf
        return int(np.count_nonzero(~atom)), np.exp(log_shares[atom]), self.counts[atom]

    @property
    def n(self) -> int:
        return len(self.observed)

    @cached_property
    def _firsts(self) -> Array:
        return np.flatnonzero(np.diff(self.observed, prepend=-np.inf))

    @cached_property
    def values(self) -> Array:
        """The distinct observations, in order."""
        return self.observed[self._firsts]

    @cached_property
    def counts(self) -> Array:
        return np.diff(self._firsts, append=self.n)

    @cached_property
    def mean(self) -> Margin:
        """The posterior mean, which is the law of the next observation."""
        if not self.n:
            return self.base
        c, probabilities = self.concentration.rule
        weights = [probabilities @ (c / (c + self.n)), probabilities @ (self.n / (c + self.n))]
        return Mixture([self.base, Empirical(self.values, self.counts)], weights)

    def below(self, t: Array) -> BetaMixture:
        """The law of the mass at or below each of ``t``."""
        seen = np.asarray(np.searchsorted(self.observed, t, "right"), float)
        share, rest = np.asarray(self.base.cdf(t)), np.asarray(self.base.sf(t))
        return BetaMixture(seen, self.n - seen, share, rest, self.concentration.rule)

    def cdf(self, t: Array, sampled: Sampled) -> Law:
        return BetaLaw(self.below(t), sampled)

    def sf(self, t: Array, sampled: Sampled) -> Law:
        return BetaLaw(self.below(t).complement(), sampled)

    def ppf(self, q: Array, sampled: Sampled) -> Law:
        return QuantileLaw(q, self.below, self.base, self.values, sampled)

    def expect(self, f: Curve, sampled: Sampled, tolerance: float | None = None) -> Law:
        """The law of the mean of ``f``, which maps a flat array to floats."""

        def listed(atoms: Atoms) -> tuple[Array, Array, float]:
            return f(atoms.values), atoms.mass, 0.0

        limit = Tolerance.checked(tolerance)
        law = self.mean_of(f, lambda y: f(y)[None], listed, 1e-10, limit, sampled)
        if law is not None:
            return law
        y = np.concatenate([self.values, self.base.ppf(np.arange(1, 1024) / 1024)])
        if (missing := np.isnan(f(y))).any():
            raise ValueError(f"f is NaN at {y[missing][0]:g}, where the process has mass")
        return sampled()

    def mean_of(
        self,
        f: Curve,
        slices: Slices,
        condense: Condenser,
        accuracy: float,
        limit: Tolerance,
        sampled: Sampled,
    ) -> Law | None:
        """The law of the mean of ``f``, or None if ``f`` is not finite wherever there is mass.

        ``accuracy`` is what each panel of the base aims at, and ``limit`` what the sum must meet.
        """
        seen, weights, error = np.empty(0), np.empty(0), 0.0
        if self.n:
            seen, weights, error = condense(Atoms(self.values, self.counts / self.n))
        if self.base.atoms is None:
            base = pushforward(self.base, f, slices, min(accuracy, limit.relative / 100))
        else:
            base = of_atoms(*condense(self.base.atoms))
        if base is None or not (np.isfinite(seen).all() and np.isfinite(base.values).all()):
            return None
        rule = self.concentration.rule
        law = DirichletMean(seen, self.n * weights, sampled, error=error, base=base, rule=rule)
        scale = max(abs(law.mean()) + law.std(), np.sqrt(base.variance[0]))
        if law.mcse > limit.relative * scale:
            warn(
                f"integration stopped at its cap with an error of about {law.mcse:.2g}, above "
                f"the {limit.relative * scale:.2g} that the tolerance allows",
                AccuracyWarning,
            )
        return law

    def concentration_law(self, sampled: Sampled | None = None) -> Law:
        return ConcentrationLaw(self.concentration, sampled)

    def base_weight_law(self, sampled: Sampled | None = None) -> Law:
        return BaseWeightLaw(self.concentration, sampled)
