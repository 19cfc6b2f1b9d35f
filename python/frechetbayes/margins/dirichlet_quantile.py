"""The exact law of a quantile of a Dirichlet process."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special

from .._types import Array, Numbers
from ..draws.margin import Margin
from ..laws.base import Law
from ..laws.beta import BetaMixture
from ..laws.exact import ExactLaw
from ..laws.lobatto import beyond
from ..laws.roots import least_float
from ..questions.axis import LAST_EXTENT, usable_extent

#: An open rule, as the cdf steps at the ends of the pieces.
_NODES, _WEIGHTS = special.roots_sh_legendre(4)


class QuantileLaw(ExactLaw):
    """The quantiles at ``levels`` of a random law whose cdf at t has the law ``below(t)``.

    The quantile at q is at most t just when that cdf is at least q. It has atoms at the observed
    ``values``, and tails like those of ``base``: so its mean may be infinite, or undefined (NaN).
    """

    def __init__(
        self,
        levels: Array,
        below: Callable[[Array], BetaMixture],
        base: Margin,
        values: Array,
        sampled: Callable[[], Law],
    ) -> None:
        super().__init__(levels.shape, sampled)
        self._levels, self._below, self._base, self._values = levels.ravel(), below, base, values
        ends = np.concatenate([base.support, values[:1], values[-1:]])
        self._ends = ends.min(), ends.max()

    def _at_most(self, t: Array, level: Array) -> Array:
        probability = self._below(t).complement().cdf(1 - level)
        return np.select([level == 0, level == 1], [t >= end for end in self._ends], probability)

    def _cdf(self, t: Array) -> Array:
        return self._at_most(t[:, None], self._levels).reshape(len(t), *self.shape)

    def _ppf(self, q: Array) -> Array:
        probability, level = (a.ravel() for a in np.meshgrid(q, self._levels, indexing="ij"))
        low, high = (np.full(len(level), end) for end in self._ends)
        quantiles = least_float(lambda t: self._at_most(t, level) >= probability, low, high)
        quantiles = np.select(
            [level == 1, (probability == 1) & (level > 0)], [high, high], quantiles
        )
        return quantiles.reshape(len(q), *self.shape)

    @cached_property
    def _edges(self) -> Array:
        """Points between which the cdf is smooth."""
        if self._base.atoms is not None:
            return np.union1d(self._values, self._base.atoms.values)
        logits = np.concatenate([np.arange(0, 36, 0.25), np.arange(36, LAST_EXTENT)])
        lower, upper = (
            special.expit(-logits[logits <= usable_extent(self._base, side, LAST_EXTENT)])
            for side in (False, True)
        )
        edges = np.concatenate([self._base.ppf(lower), self._base.isf(upper), self._base.support])
        return np.union1d(self._values, edges[np.abs(edges) < 1e100])

    def _side(
        self, tail: Callable[[Array], Array], knots: Array, spread: float, end: float
    ) -> Array:
        """The first two moments of a distance, whose sf is ``tail``, smooth between ``knots``."""
        # Pieces are first judged in runs, most of which carry nothing.
        run = 16 + len(knots) // 2048
        outer = knots[np.minimum(np.arange(run, len(knots) + run, run), len(knots) - 1)]
        matters = tail(knots[::run]) * outer**2 > 1e-15 * spread**2
        piece = np.flatnonzero(np.repeat(matters, run)[: len(knots) - 1])
        width = np.diff(knots)[piece]
        d = knots[piece, None] + width[:, None] * _NODES
        probability = tail(d)
        moments = np.array(
            [width @ probability @ _WEIGHTS, width @ (2 * d * probability) @ _WEIGHTS]
        )
        if np.isinf(end) and matters[-1] and len(knots) > 2 and (last := tail(knots[-2:]))[1] > 0:
            step = np.log(knots[-1] / knots[-2])
            for k in (1, 2):
                moments[k - 1] += k * beyond(last * knots[-2:] ** k, step, 1e-9 * spread**k)
        return moments

    def _moments_at(self, level: float, bulk: Array) -> tuple[float, float]:
        """The mean and variance at one level, given some quantiles of the law."""
        centre = bulk[len(bulk) // 2]
        if level in (0, 1) or np.isinf(centre):
            return centre, 0.0
        extra = np.unique(bulk[np.abs(bulk) < 1e100])
        at = np.searchsorted(self._edges, extra)
        new = self._edges[np.minimum(at, len(self._edges) - 1)] != extra
        edges = np.insert(self._edges, at[new], extra[new])
        spread, q = bulk[-len(bulk) // 4] - bulk[len(bulk) // 4], np.array(level)
        above = self._side(
            lambda d: self._below(centre + d).cdf(q),
            edges[edges >= centre] - centre,
            spread,
            self._ends[1],
        )
        below = self._side(
            lambda d: self._at_most(centre - d, q),
            centre - edges[edges <= centre][::-1],
            spread,
            self._ends[0],
        )
        with np.errstate(invalid="ignore"):
            shift, square = above[0] - below[0], above[1] + below[1]
        return centre + shift, max(square - shift**2, 0.0) if np.isfinite(shift) else np.inf

    @cached_property
    def _moments(self) -> Array:
        bulk = self._ppf(special.ndtr(np.linspace(-6, 6, 13))).reshape(13, -1)
        moments = [self._moments_at(*pair) for pair in zip(self._levels, bulk.T, strict=True)]
        return np.reshape(moments, (*self.shape, 2))

    def mean(self) -> Numbers:
        return self._moments[..., 0].copy()[()]

    def var(self) -> Numbers:
        return self._moments[..., 1].copy()[()]
