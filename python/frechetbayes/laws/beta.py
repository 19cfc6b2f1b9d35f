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


def _quantile(p: Array, q: Array, level: Array) -> Array:
    """The quantile of Beta(p, q), four times as fast as SciPy's where both shapes are large."""
    p, q, level = np.broadcast_arrays(p, q, level)
    large = (np.minimum(p, q) > 500) & (p + q < 1e10) & (np.abs(level - 0.5) < 0.4999)
    result = np.empty(p.shape)
    result[~large] = special.betaincinv(p[~large], q[~large], level[~large])
    p, q, level = p[large], q[large], level[large]
    # Abramowitz and Stegun's formula 26.5.22 is so close that one step of Halley's is enough.
    z, first, second = -special.ndtri(level), 1 / (2 * p - 1), 1 / (2 * q - 1)
    bend, h = (z * z - 3) / 6, 2 / (first + second)
    w = z * np.sqrt(h + bend) / h - (second - first) * (bend + 5 / 6 - 2 / (3 * h))
    v = p / (p + q * np.exp(2 * w))
    density = np.exp((p - 1) * np.log(v) + (q - 1) * np.log1p(-v) - special.betaln(p, q))
    step = (special.betainc(p, q, v) - level) / density
    result[large] = v - step / (1 - step / 2 * ((p - 1) / v - (q - 1) / (1 - v)))
    return result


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
            quantile = np.where((p > 0) & (q > 0), _quantile(p, q, level), p > 0)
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


def _gauss_rules(rule: Rule, orders: tuple[int, ...]) -> Iterator[Rule]:
    """Gauss's rules of these orders for a finer rule, by Lanczos's recurrence."""
    median = rule.nodes[np.searchsorted(np.cumsum(rule.weights), 0.5)]
    # On this bounded scale every moment exists, however heavy the tail.
    x = (rule.nodes - median) / (rule.nodes + median)
    basis = np.sqrt(rule.weights)[None]
    for order in range(1, min(max(orders), len(x) // 2) + 1):
        if order in orders:
            roots, vectors = np.linalg.eigh(basis * x @ basis.T)
            roots = np.minimum(roots, 1 - 2.0**-53)
            nodes = np.clip(median * (1 + roots) / (1 - roots), rule.nodes[0], rule.nodes[-1])
            yield Rule(nodes, vectors[0] ** 2)
        following = x * basis[-1]
        for _ in range(2):
            following = following - basis @ following @ basis
        if not following.any():
            return
        basis = np.vstack([basis, following / np.linalg.norm(following)])


def condensed(rule: Rule, n: int) -> Rule:
    """The shortest rule that mixes the Beta laws of ``n`` observations as ``rule`` does.

    Rules grow until two agree on some probes; if none do, each stretch of ``rule`` gets its own.
    """
    seen, share = np.array([0, 0, 0, n // 2, n // 2]), np.array([0.02, 0.45, 0.9, 0.1, 0.95])
    probes = BetaMixture(seen, n - seen, share, 1 - share, rule)
    shorter, before = rule, np.array(np.inf)
    for longer in _gauss_rules(rule, (1, 2, 4, 6, 9, 13, 18, 25, 35)):
        probes = probes._replace(rule=longer)
        if shorter is rule:
            points = np.clip(probes.ppf(np.array([[0.02], [0.4], [0.95]])), 1e-12, 1 - 1e-12)
        weight = longer.nodes / (longer.nodes + max(n, 1))
        logs = np.log(longer.weights @ np.stack([weight, 1 - weight + 1e-12], axis=1))
        result = np.concatenate([probes.cdf(points).ravel(), logs])
        if np.abs(result - before).max() < 1e-9:
            return shorter
        shorter, before = longer, result
    scores = special.ndtri(np.cumsum(rule.weights).clip(1e-9, 1 - 1e-9))
    stretch = np.floor(scores / 1.5) + np.floor(np.log(rule.nodes).clip(-15, 60) / 3)
    cuts, parts = np.flatnonzero(np.diff(stretch)) + 1, []
    for nodes, weights in zip(*(np.split(array, cuts) for array in rule), strict=True):
        total, part = weights.sum(), Rule(nodes, weights / weights.sum())
        part = next(_gauss_rules(part, (max(1, int(6 + np.log10(total) / 2)),)), part)
        parts.append((part.nodes, total * part.weights))
    return Rule(*map(np.concatenate, zip(*parts, strict=True)))
