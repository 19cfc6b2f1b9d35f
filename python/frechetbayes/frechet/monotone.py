"""Bounds in closed form: those that monotone couplings attain, and those of Makarov.

See Makarov, "Estimates for the distribution function of a sum of two random variables when the
marginal distributions are fixed", and Williamson and Downs, "Probabilistic arithmetic I".
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from .._types import Array
from ..draws.copula import spread
from ..draws.grid import independence
from ..draws.joint import JointDraws
from ..draws.margin import Margin
from ..questions import integrals
from ..questions.coordinates import Ignored, Logistic
from ..questions.requests import Integral, Tolerance

Function = Callable[..., Array]

_LOGITS = np.concatenate([np.arange(-40, -10), np.linspace(-10, 10, 401), np.arange(11, 41)])
_MAX_STEPS = 4096


def monotone_answer(
    name: str,
    f: Function,
    margins: Sequence[Margin],
    signs: Sequence[int],
    level: float | None,
    tolerance: Tolerance,
) -> float:
    """The "expect" or "shortfall" of ``f`` when one uniform variable drives all the others,
    each upward or downward by its sign."""

    def along(logits: Array, _: Array) -> Array:
        distinct, which = np.unique(logits, return_inverse=True)
        sides = dict.fromkeys(zip(margins, signs, strict=True))
        columns = {side: side[0].at_logits(side[1] * distinct) for side in sides}
        return f(*(columns[side] for side in zip(margins, signs, strict=True)))[which]

    request = Integral(name, [along], (), None if level is None else np.array(level), tolerance)
    draws = JointDraws(independence(), Logistic(), Ignored())
    return float(integrals.question(request).ask(draws).values()[0])


def _minimum(function: Callable[[Array], Array], places: Array) -> float:
    """The least value of a function of a logit, from a scan that takes in these ``places``."""
    logits, least = np.union1d(_LOGITS, places[np.isfinite(places)]), np.inf
    for _ in range(7):
        values = function(logits)
        values = np.where(np.isnan(values), np.inf, values)
        best = int(values.argmin())
        least = min(least, float(values[best]))
        logits = np.linspace(logits[max(best - 1, 0)], logits[min(best + 1, len(logits) - 1)], 33)
    return least


def inward(margin: Margin, side: int, mass: Array) -> Array:
    """The value reached by passing ``mass`` from the top (``side`` 1) or the bottom (-1)."""
    return margin.quantile(*(1 - mass, mass)[::side])


def _steps(margin: Margin, side: int, limit: float = 1.0) -> Array:
    """Masses from one end, below ``limit``, that just pass each atom of a discrete margin."""
    if margin.atoms is None:
        return np.empty(0)
    masses = np.cumsum(margin.atoms.mass[::-side]) * (1 + 1e-12)
    masses = masses[masses < limit]
    return masses[spread(len(masses), _MAX_STEPS)]


class MonotonePair:
    """A function of two variables that rises or falls with each, as its ``signs`` say."""

    def __init__(self, f: Function, margins: Sequence[Margin], signs: Sequence[int]) -> None:
        self._f, self._margins, self._signs = f, margins, signs

    def quantile(self, level: float) -> tuple[float, float]:
        # Rounding must not decide whether two steps of discrete margins add up to the level.
        return -self._extreme(-1, level * (1 - 1e-10)), self._extreme(1, (1 - level) * (1 + 1e-10))

    def _extreme(self, end: int, mass: float) -> float:
        """The least value of ``end`` × f over the splits of a ``mass`` between the two variables,
        each passed from the end at which that is greatest."""
        sides = [
            (margin, end * sign) for margin, sign in zip(self._margins, self._signs, strict=True)
        ]

        def value(logits: Array) -> Array:
            shares = mass * special.expit(logits), mass * special.expit(-logits)
            return end * self._f(*(inward(*side, s) for side, s in zip(sides, shares, strict=True)))

        x, y = (special.logit(_steps(*side, mass) / mass) for side in sides)
        return _minimum(value, np.append(x, -y))

    def probability(self) -> tuple[float, float]:
        return max(1 - self._most(-1), 0.0), min(self._most(1), 1.0)

    def _most(self, end: int) -> float:
        """The greatest probability of the event (``end`` 1) or of its complement (-1): the least
        sum of two marginal tails that together cover it."""
        x, y = (
            (margin, end * sign) for margin, sign in zip(self._margins, self._signs, strict=True)
        )

        def covering(logits: Array) -> Array:
            first = x[0].at_logits(-x[1] * logits)
            low, high = np.full(len(logits), -40.0), np.full(len(logits), 40.0)
            for _ in range(44):
                middle = (low + high) / 2
                second = y[0].at_logits(-y[1] * middle)
                covered = (self._f(first, second) > 0) != (end > 0)
                low, high = np.where(covered, low, middle), np.where(covered, middle, high)
            return special.expit(logits) + special.expit(high)

        most = _minimum(covering, special.logit(_steps(*x)))
        return 0.0 if most < 1e-17 else 1.0 if abs(most - 1) < 1e-15 else most
