"""An expert's opinion of a rank correlation, as a tilt of the prior."""

from collections.abc import Callable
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
        if (outside := 1 - np.diff(law.cdf(np.array([-1.0, 1.0])))[0]) > _MOST_OUTSIDE:
            raise ValueError(
                f"{name} must be a law on (-1, 1), and {law!r} puts {outside:.0%} outside that; "
                "try stats.beta(a, b, loc=-1, scale=2) or stats.truncnorm"
            )
        return cls(name, law)

    def tilt(self, prior: CopulaDraws) -> Callable[[CopulaDraws], Array]:
        """The log of the law's density over that of the measure among some ``prior`` draws."""
        seen = np.arctanh(self._measure(prior))
        knee = np.quantile(abs(seen), 1 - _TAIL)
        grid = np.linspace(0, knee, 101)
        # The prior is symmetric. Past the knee, an exponential tail holds the rest of its mass.
        distances = (grid[:, None] - np.append(seen, -seen)) / _BANDWIDTH
        logs = np.log(np.exp(-(distances**2) / 2).mean(axis=1) / np.sqrt(2 * np.pi) / _BANDWIDTH)
        rate = 2 * np.exp(logs[-1]) / _TAIL
        inside = np.diff(self.law.cdf(np.array([-1.0, 1.0])))[0]

        def log_weights(draws: CopulaDraws) -> Array:
            values = self._measure(draws)
            angles = abs(np.arctanh(values))
            own = np.interp(angles, grid, logs) - rate * np.maximum(angles - knee, 0)
            return self.law.log_density(values) + np.log1p(-(values**2)) - own - np.log(inside)

        return log_weights

    def _measure(self, draws: CopulaDraws) -> Array:
        return np.clip(getattr(draws, MEASURES[self.name])(), -1 + 1e-9, 1 - 1e-9)
