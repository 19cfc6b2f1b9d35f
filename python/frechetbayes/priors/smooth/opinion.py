"""An expert's opinion of a rank correlation, as a tilt of the prior."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from ...draws.copula import CopulaDraws
from ...draws.margin import Margin
from ...margins.known import as_margin

#: The option that states an opinion, and the question that it is about.
MEASURES = {"spearman": "spearman_rho", "kendall": "kendall_tau"}

#: The most probability that a law may put outside (-1, 1), where it is cut off.
_MOST_OUTSIDE = 0.05

#: The bandwidth of the estimate of the prior's density, on Fisher's scale, and the share of the
#: prior that is too thinly spread for it.
_BANDWIDTH, _TAIL = 0.08, 0.12


class Opinion(NamedTuple):
    """The ``law`` that the measure of this ``name`` is to have under the prior."""

    name: str
    law: Margin

    @classmethod
    def checked(cls, **options: Any) -> "Opinion | None":
        """From the options in `MEASURES`, of which at most one is not None."""
        given = [(name, law) for name, law in options.items() if law is not None]
        if len(given) > 1:
            raise ValueError("give spearman or kendall, not both: each nearly fixes the other")
        if not given:
            return None
        name, law = given[0][0], as_margin(given[0][1], given[0][0])
        quantiles = law.spans(law.ppf(np.linspace(0.01, 0.99, 99)))
        if (quantiles.high > quantiles.low).any():
            raise ValueError(f"{name} must be a continuous law, and {law!r} has atoms")
        if (outside := 1 - _inside(law)) > _MOST_OUTSIDE:
            raise ValueError(
                f"{name} must be a law on (-1, 1), and {law!r} puts {outside:.0%} outside that; "
                "try stats.beta(a, b, loc=-1, scale=2) or stats.truncnorm"
            )
        return cls(name, law)

    def tilt(self, prior: Callable[[], CopulaDraws], draws: CopulaDraws) -> Array:
        """The log of the law's density over the ``prior``'s, at the measure of some draws."""
        grid, logs = _log_density(self.name, prior)
        values = _measure(self.name, draws)
        angles = abs(np.arctanh(values))
        # Past the grid, an exponential tail holds the rest of the prior's mass.
        beyond = 2 * np.exp(logs[-1]) / _TAIL * np.maximum(angles - grid[-1], 0)
        own = np.interp(angles, grid, logs) - beyond - np.log1p(-(values**2))
        return self.law.log_density(values) - own - np.log(_inside(self.law))


def _inside(law: Margin) -> float:
    return float(np.diff(law.cdf(np.array([-1.0, 1.0])))[0])


def _measure(name: str, draws: CopulaDraws) -> Array:
    return np.clip(getattr(draws, MEASURES[name])(), -1 + 1e-9, 1 - 1e-9)


@cache
def _log_density(name: str, prior: Callable[[], CopulaDraws]) -> tuple[Array, Array]:
    """A grid on Fisher's scale, and there the log density of a measure under a symmetric prior."""
    seen = np.arctanh(_measure(name, prior()))
    grid = np.linspace(0, np.quantile(abs(seen), 1 - _TAIL), 101)
    distances = (grid[:, None] - np.append(seen, -seen)) / _BANDWIDTH
    return grid, np.log(np.exp(-(distances**2) / 2).mean(axis=1) / np.sqrt(2 * np.pi) / _BANDWIDTH)
