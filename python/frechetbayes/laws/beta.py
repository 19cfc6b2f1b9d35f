"""The Beta law of the mass that a Dirichlet process gives to a set, at any concentration."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array, Numbers
from .base import Law
from .exact import ExactLaw
from .roots import solve_level


class Rule(NamedTuple):
    """Values of a concentration and their weights, which sum to 1."""

    nodes: Array
    weights: Array

    @classmethod
    def at(cls, concentration: float) -> "Rule":
        return cls(np.array([concentration]), np.ones(1))


class BetaMixture(NamedTuple):
    """Beta(seen + c × share, unseen + c × rest), for c drawn from ``rule``.

    The four arrays have one shape, with which the arguments of the methods broadcast. A shape
    parameter of 0 makes the variable the constant 0 or 1.
    """

    seen: Array
    unseen: Array
    share: Array
    rest: Array
    rule: Rule

    def take(self, index: Array | slice) -> "BetaMixture":
        """Some of the flattened elements."""
        seen, unseen, share, rest = (np.ravel(part)[index] for part in self[:4])
        return BetaMixture(seen, unseen, share, rest, self.rule)

    def complement(self) -> "BetaMixture":
        """The law of 1 minus the variable."""
        return BetaMixture(self.unseen, self.seen, self.rest, self.share, self.rule)

    def components(self) -> Iterator[tuple[float, Array, Array]]:
        """The weight and the two shape parameters of each Beta law."""
        for c, weight in zip(*self.rule, strict=True):
            yield weight, self.seen + c * self.share, self.unseen + c * self.rest

    def mean(self) -> Array:
        return np.asarray(sum(weight * p / (p + q) for weight, p, q in self.components()))

    def var(self) -> Array:
        mean = self.mean()
        return np.asarray(
            sum(
                weight * (p / (p + q) * q / (p + q) / (p + q + 1) + (p / (p + q) - mean) ** 2)
                for weight, p, q in self.components()
            )
        )

    def cdf(self, v: Array) -> Array:
        inside = np.clip(v, 0.0, 1.0)
        total = sum(
            weight * np.where((p > 0) & (q > 0), special.betainc(p, q, inside), p == 0)
            for weight, p, q in self.components()
        )
        return np.where(v >= 1, 1.0, np.where(v < 0, 0.0, np.minimum(total, 1.0)))

    def ppf(self, level: Array) -> Array:
        low, high = np.ones(()), np.zeros(())
        for _, p, q in self.components():
            quantile = np.where((p > 0) & (q > 0), special.betaincinv(p, q, level), p > 0)
            low, high = np.minimum(low, quantile), np.maximum(high, quantile)
        low = np.asarray(low)
        # A mixture's quantile lies between those of its components.
        open_ = low < high
        element = np.arange(self.seen.size).reshape(self.seen.shape)
        part = self.take(np.broadcast_to(element, low.shape)[open_])
        if open_.any():
            logit = solve_level(
                lambda x, index: part.take(index).cdf(special.expit(x)),
                np.broadcast_to(level, low.shape)[open_],
                *(np.clip(special.logit(end[open_]), -709, 38) for end in (low, high)),
            )
            low[open_] = special.expit(logit)
        return low


class BetaLaw(ExactLaw):
    """The law of a `BetaMixture`."""

    def __init__(self, beta: BetaMixture, sampled: Callable[[], Law]) -> None:
        super().__init__(beta.seen.shape, sampled)
        self._beta = beta

    def mean(self) -> Numbers:
        return self._beta.mean()[()]

    def var(self) -> Numbers:
        return self._beta.var()[()]

    def _cdf(self, t: Array) -> Array:
        return self._beta.take(slice(None)).cdf(t[:, None]).reshape(len(t), *self.shape)

    def _ppf(self, q: Array) -> Array:
        return self._beta.take(slice(None)).ppf(q[:, None]).reshape(len(q), *self.shape)
