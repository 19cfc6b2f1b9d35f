"""The law of a linear functional of Dirichlet weights, or of a Dirichlet process."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._core import dirichlet_mean as kernel
from .._types import Array, Numbers
from ..data.numbers import thread_count
from .base import Law
from .beta import BetaMixture, Rule
from .exact import ExactLaw
from .lobatto import NODES, WEIGHTS
from .roots import solve_level

#: Values this close, relative to their size, differ by rounding alone.
_ROUNDING = 1e-12

#: Of very many atoms, this many at each end are never merged.
_KEPT = 1024


class Pushforward(NamedTuple):
    """The law of some functions under a base measure, each function along the first axis.

    It has atoms of weight ``shares`` at ``values`` (functions, atoms), and spreads ``mass`` over
    ``panels`` (functions, panels, nodes), in each of which a function is a polynomial of a
    uniform variable. ``mean`` and ``variance`` may be infinite; ``error`` is that of the mean.
    """

    values: Array
    shares: Array
    panels: Array
    mass: Array
    mean: Array
    variance: Array
    error: Array

    @classmethod
    def none(cls, functions: int) -> "Pushforward":
        zeros, empty = np.zeros(functions), np.empty(0)
        panels = np.empty((functions, 0, len(NODES)))
        return cls(np.empty((functions, 0)), empty, panels, empty, zeros, zeros, zeros)


def _merged(values: Array, alpha: Array) -> tuple[Array, Array]:
    """Fewer atoms with the same law, for very many observations that each weigh 1 or more.

    The extreme ones stay. They make the transform so smooth in the others that a narrow run of
    those acts only through its first three moments, which two atoms can match.
    """
    order = np.argsort(values)
    outer, inner = np.r_[order[:_KEPT], order[-_KEPT:]], order[_KEPT:-_KEPT]
    x, weights = values[inner], alpha[inner]
    cuts = np.searchsorted(x, np.linspace(x[0], x[-1], _KEPT, endpoint=False))
    firsts = np.union1d(cuts, np.arange(0, len(x), len(x) // _KEPT))
    lengths, total = np.diff(firsts, append=len(x)), np.add.reduceat(weights, firsts)

    def average(terms: Array) -> Array:
        return np.add.reduceat(weights * terms, firsts) / total

    mean = x[firsts] + average(x - np.repeat(x[firsts], lengths))
    gaps = x - np.repeat(mean, lengths)
    sd = np.sqrt(average(gaps * gaps))
    gaps /= np.repeat(np.where(sd > 0, sd, 1.0), lengths)
    far = np.exp(np.arcsinh(average(gaps * gaps * gaps) / 2))
    return (
        np.concatenate([values[outer], mean + sd * far, mean - sd / far]),
        np.concatenate([alpha[outer], total / (1 + far**2), total / (1 + far**-2)]),
    )


class DirichletMean(ExactLaw):
    """The law of Σ w[s] × values[s], for Dirichlet weights w with the parameters ``alpha``.

    ``values`` has shape (len(alpha), *shape). With a ``base`` it is the law of ∫ f dQ, for a
    Dirichlet process Q whose parameter is those atoms plus c times the base, and c from ``rule``.
    Two values give a Beta law; more, the inversion formula of Cifarelli and Regazzini.
    """

    def __init__(
        self,
        values: Array,
        alpha: Array,
        sampled: Callable[[], Law],
        *,
        error: Numbers = 0.0,
        base: Pushforward | None = None,
        rule: Rule | None = None,
    ) -> None:
        shape, size = values.shape[1:], math.prod(values.shape[1:])
        self._base, self._rule = base or Pushforward.none(size), rule or Rule.at(0.0)
        self._alpha = np.asarray(alpha, float)[alpha > 0]
        self._seen = np.asarray(values, float)[alpha > 0].reshape(len(self._alpha), size).T
        if size == 1 and len(self._alpha) > 16 * _KEPT and self._alpha.min() > 0.99:
            merged, self._alpha = _merged(self._seen[0], self._alpha)
            self._seen = merged[None]
        self._base_weights = self._rule.nodes / (self._rule.nodes + self._alpha.sum())
        base_error = self._rule.weights @ self._base_weights * self._base.error
        super().__init__(shape, sampled, error + base_error.reshape(shape))

    @property
    def terms(self) -> int:
        """The number of atoms."""
        return len(self._alpha)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        total, base = self._alpha.sum(), self._base
        origin = self._seen[:, 0] if total else np.zeros(len(self._seen))
        mean = origin + (self._seen - origin[:, None]) @ self._alpha / (total or 1.0)
        variance = (self._seen - mean[:, None]) ** 2 @ self._alpha / (total or 1.0)
        (c, weights), w = self._rule, self._base_weights
        if not w.any():
            return mean, variance / (total + 1)
        finite = np.isfinite(base.mean)
        gap = np.where(finite, base.mean, 0.0) - mean
        within = weights / (c + total + 1)
        between = within @ (w * (1 - w)) + weights @ (w - weights @ w) ** 2
        return (
            np.where(finite, mean + weights @ w * gap, base.mean),
            within @ (1 - w) * variance + within @ w * base.variance + between * gap**2,
        )

    def mean(self) -> Numbers:
        return self._moments[0].reshape(self.shape).copy()[()]

    def var(self) -> Numbers:
        return self._moments[1].reshape(self.shape).copy()[()]

    @cached_property
    def _points(self) -> tuple[Array, Array, Array]:
        """Every atom and node, of shape (elements, points), with its count and its share."""
        base = self._base
        nodes = base.panels.reshape(len(base.panels), len(base.mass) * len(NODES))
        shares = np.concatenate([base.shares, np.outer(base.mass, WEIGHTS).ravel()])
        return (
            np.concatenate([self._seen, base.values, nodes], axis=1),
            np.concatenate([self._alpha, np.zeros_like(shares)]),
            np.concatenate([np.zeros_like(self._alpha), shares]),
        )

    @cached_property
    def _ends(self) -> tuple[Array, Array, Array, BetaMixture]:
        """The least and greatest values, whether there are no others, and the greatest's mass."""
        values, counts, shares = self._points
        low, high = values.min(axis=1), values.max(axis=1)
        slack = _ROUNDING * np.abs(values)
        upper, lower = values >= high[:, None] - slack, values <= low[:, None] + slack
        lower &= ~upper
        beta = BetaMixture(
            upper @ counts, lower @ counts, upper @ shares, lower @ shares, self._rule
        )
        return low, high, (upper | lower).all(axis=1), beta

    @cached_property
    def _measure(self) -> tuple[Array, ...]:
        """The arguments of the kernel, in which a panel that is flat but for rounding is flat."""
        atoms = len(self._alpha) + len(self._base.shares)
        panels, middle = self._base.panels, self._base.panels[..., [len(NODES) // 2]]
        flat = np.ptp(panels, axis=-1, keepdims=True) <= _ROUNDING * np.abs(middle)
        parts = [part[..., :atoms] for part in self._points]
        parts += [np.where(flat, middle, panels), self._base.mass]
        return tuple(np.ascontiguousarray(part, float) for part in parts)

    def _inverted(self, z: Array, element: Array) -> Array:
        """The cdf of ``element[i]`` at ``z[i]``, by the inversion formula."""
        c, weights = self._rule
        values, counts, shares, panels, mass = self._measure
        tasks = np.repeat(z, len(c)), np.repeat(element, len(c)).astype(np.uintp)
        given = kernel.cdf(
            *tasks, np.tile(c, len(z)), values, counts, shares, panels, mass, thread_count()
        )
        return np.minimum(given.reshape(len(z), len(c)) @ weights, 1.0)

    def _cdf(self, t: Array) -> Array:
        low, high, two, beta = self._ends
        z = np.broadcast_to(t[:, None], (len(t), len(low)))
        below = (z >= high).astype(float)
        inside = (low < z) & (z < high)
        at, element = np.nonzero(inside & two)
        scaled = (t[at] - low[element]) / (high - low)[element]
        below[at, element] = beta.take(element).cdf(scaled)
        at, element = np.nonzero(inside & ~two)
        below[at, element] = self._inverted(t[at], element)
        return below.reshape(len(t), *self.shape)

    def _ppf(self, q: Array) -> Array:
        low, high, two, beta = self._ends
        quantile = np.where(q[:, None] > 0, high, low)
        inside = ((q > 0) & (q < 1))[:, None]
        at, element = np.nonzero(inside & two)
        quantile[at, element] = low[element] + (high - low)[element] * beta.take(element).ppf(q[at])
        at, element = np.nonzero(inside & ~two)
        if len(at):
            quantile[at, element] = self._solved(q[at], element)
        return quantile.reshape(len(q), *self.shape)

    def _solved(self, q: Array, element: Array) -> Array:
        low, high, mean, variance = (part[element] for part in (*self._ends[:2], *self._moments))
        # Cantelli's inequality brackets the quantile.
        with np.errstate(invalid="ignore", over="ignore"):
            low = np.fmax(low, mean - np.sqrt(variance * (1 - q) / q))
            high = np.fmin(high, mean + np.sqrt(variance * q / (1 - q)))
        # The search runs on a scale that is linear in the bulk and logarithmic in a heavy tail.
        values, counts, shares = self._points
        every = slice(None, None, 1 + len(counts) // 2**14)
        weights = (counts + self._rule.nodes.min() * shares)[every]
        quartiles = np.quantile(
            values[:, every], [0.25, 0.5, 0.75], axis=1, weights=weights, method="inverted_cdf"
        )[:, element]
        centre, spread = quartiles[1], quartiles[2] - quartiles[0]
        fallback = np.minimum(np.maximum(np.abs(centre), 1e-6), (high - low) * 1e-6 + 1e-300)
        scale = np.where(spread > 0, np.minimum(spread, high - low + 1e-300), fallback)
        root = solve_level(
            lambda x, i: self._inverted(centre[i] + scale[i] * np.sinh(x), element[i]),
            q,
            *(np.arcsinh((end - centre) / scale) for end in (low, high)),
        )
        return np.clip(centre + scale * np.sinh(root), low, high)
