"""The concentration of a Dirichlet process: its prior, its posterior, and the trap in its tail.

Data without ties always favour a greater concentration, so the tail of the prior alone decides
whether the base is ever forgotten: see "A Simple Example of Bayesian Nonparametric Inconsistency".
"""

import numbers
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._types import Array, Numbers
from ..data.numbers import generator, positive
from ..draws.copula import blocks
from ..draws.margin import Margin
from ..immutable import Immutable
from ..laws.base import Law
from ..laws.beta import Rule, condensed
from ..laws.exact import ExactLaw
from ..laws.lobatto import NODES, beyond
from ..laws.sampled import SampledLaw
from ..laws.tabulated import Tabulated, refined
from ..warnings import ModelWarning, warn
from .known import LatticeMargin, as_margin

#: The default prior is uniform up to this, so the base never outweighs so many observations.
DEFAULT_LIMIT = 10.0

#: Concentrations past these act as 0 and as infinity.
_LEAST, _GREATEST = 1e-100, 1e100


@cache
def _default_prior() -> Margin:
    from scipy import stats

    return as_margin(stats.uniform(0, DEFAULT_LIMIT), "concentration")


def concentration_prior(concentration: Any, name: str = "concentration") -> float | Margin:
    """A checked number, or a law on the positive numbers; the safe default for None."""
    if concentration is None:
        return _default_prior()
    if isinstance(concentration, numbers.Number | np.ndarray | str | list | tuple):
        return positive(concentration, name)
    prior = as_margin(concentration, name)
    if prior.support[0] < 0 or (prior.log_density(np.zeros(1))[0] > -np.inf and _discrete(prior)):
        raise ValueError(
            f"{name} must be a law on the positive numbers, but {prior!r} reaches "
            f"{prior.support[0]:g}; shift or truncate it"
        )
    inside = prior.ppf(np.linspace(0.001, 0.999, 99))
    if not _discrete(prior) and np.less(*prior.spans(inside)).any():
        raise ValueError(f"{name} must be continuous or discrete, but {prior!r} is partly each")
    return prior


def _discrete(prior: Margin) -> bool:
    return isinstance(prior, LatticeMargin) or prior.atoms is not None


class Regime(NamedTuple):
    """What a prior on the concentration does as data without ties accumulate.

    Attributes
    ----------
    regime
        The prior's tail: "light", "exponential", "heavy" or "unknown".
    limiting_base_weight
        The weight that the base keeps in the posterior mean for ever. It is 0 for a light tail, 1
        for a heavy one, and NaN if the tail is unknown.
    """

    regime: str
    limiting_base_weight: float


def concentration_regime(law: Any) -> Regime:
    """Classify a prior on the concentration of a Dirichlet process by its tail.

    With V = -log(density), the tail is light if V(c)/c grows without bound or the support ends,
    exponential if V(c)/c tends to a rate b, and heavy if it tends to 0. Only a light tail gives
    a consistent posterior on continuous data. The regime is "unknown" if SciPy's log density
    gives out before the tail shows itself.

    Parameters
    ----------
    law
        A SciPy law; or a number or None, which are both safe.

    Returns
    -------
    Regime
        With the ``regime`` by name, and the weight that the base keeps in the limit.

    Examples
    --------
    >>> from scipy import stats
    >>> limit = concentration_regime(stats.gamma(2, scale=1))
    >>> limit.regime, round(limit.limiting_base_weight, 4)
    ('exponential', 0.3178)
    """
    rate = _tail_rate(concentration_prior(law, "law"))
    if np.isnan(rate):
        return Regime("unknown", np.nan)
    return Regime({np.inf: "light", 0: "heavy"}.get(rate, "exponential"), _limit(rate, 1.0))


def _tail_rate(prior: float | Margin) -> float:
    """The limit of -log(density) / c, or NaN if it cannot be seen."""
    if isinstance(prior, float) or np.isfinite(prior.support[1]):
        return np.inf
    start = max(float(prior.ppf(np.array([0.9]))[0]), 1e-50)
    # Whole steps from the start stay on the lattice of a discrete law.
    steps = np.ldexp(np.ceil(start) if _discrete(prior) else start, np.arange(330))
    cost = -prior.log_density(start + steps)
    known = int(np.cumprod(np.isfinite(cost)).sum())
    if known < 4:
        return np.nan
    slopes = np.diff(cost[known - 3 : known]) / np.diff(steps[known - 3 : known])
    if slopes[1] > 0 and abs(slopes[1] - slopes[0]) < 1e-9 * slopes[1]:
        return float(slopes[1])
    if known < 30 and cost[known - 1] < 1e9:
        return np.nan
    return np.inf if slopes[1] > max(slopes[0], 0) else 0.0


def _limit(rate: float, distinct: float) -> float:
    """The limit of c / (c + n), when a share ``distinct`` of the n values are distinct."""
    from scipy.optimize import brentq

    if rate == np.inf or (rate == 0 and distinct == 1):
        return float(rate == 0)
    # With x = n / c, the score of the posterior vanishes where this does.
    log_x = brentq(
        lambda s: distinct - (np.log1p(np.exp(s)) + rate) * np.exp(-s), -100, 700, xtol=1e-14
    )
    return float(special.expit(-log_x))


def log_rising(a: Array, n: Any) -> Array:
    """log[a (a + 1) ... (a + n - 1) / a**n], which keeps its digits when a is far above n."""

    def stirling(x: Array) -> Array:
        r = (1 / x) ** 2
        return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / x

    small, large = np.clip(a, 1e-300, 20.0), np.maximum(a, 20.0)
    return np.where(
        a < 20,
        special.gammaln(small + n) - special.gammaln(small) - n * np.log(small),
        (large + n - 0.5) * np.log1p(n / large) - n + stirling(large + n) - stirling(large),
    )


def few_ties(distinct: int, n: int) -> bool:
    """Whether so many distinct values among n look like data from a continuous law."""
    return distinct >= max(5, min(n / 2, n**0.8))


class Concentration(Immutable):
    """The law of the concentration, given ``n`` observations.

    ``fresh`` of their distinct values lie where the base has no atom. The others lie on atoms of
    mass ``shares``, ``counts`` times each.
    """

    def __init__(self, concentration: Any) -> None:
        self.prior, self._default = concentration_prior(concentration), concentration is None
        self.n, self._fresh, self._shares, self._counts = 0, 0, np.empty(0), np.empty(0)

    def given(self, n: int, fresh: int, shares: Array, counts: Array) -> "Concentration":
        """The posterior given all the data."""
        return self._with(n=n, _fresh=fresh, _shares=shares, _counts=counts.astype(float))

    @property
    def fixed(self) -> float | None:
        """The concentration, if it is known."""
        return self.prior if isinstance(self.prior, float) else None

    @property
    def source(self) -> Any:
        """What the user passed."""
        return None if self._default else getattr(self.prior, "source", self.prior)

    def log_prior(self, c: Array) -> Array:
        if isinstance(self.prior, float):
            return np.where(c == self.prior, 0.0, -np.inf)
        return self.prior.log_density(c)

    def log_likelihood(self, c: Array) -> Array:
        """The log chance of the data's pattern of ties, less a constant."""
        flat, tied = np.ravel(c), self._counts > 1
        total = (self._fresh + self._counts.sum() - self.n) * np.log(flat)
        shares, counts = self._shares[tied], self._counts[tied]
        for part in blocks(len(flat), 8 * len(shares)) if tied.any() else ():
            total[part] += log_rising(flat[part, None] * shares, counts).sum(axis=1)
        return (total - log_rising(flat, self.n)).reshape(np.shape(c))

    def log_density(self, c: Array) -> Array:
        """The log of the posterior density, less a constant."""
        return self.log_prior(c) + self.log_likelihood(c)

    @cached_property
    def table(self) -> Tabulated:
        """The posterior, by quadrature."""
        prior = self.prior
        if isinstance(prior, float):
            return Tabulated.of(*_atoms(np.array([prior]), np.zeros(1)))
        if isinstance(prior, LatticeMargin):
            return self._on_lattice(prior)
        if prior.atoms is not None:
            return Tabulated.of(*_atoms(prior.atoms.values, self.log_density(prior.atoms.values)))
        # A density may be infinite at an end of its support, so the last sliver is an atom.
        ends = np.clip(np.multiply(prior.support, [1 + 1e-12, 1 - 1e-12]), _LEAST, _GREATEST)
        with np.errstate(divide="ignore"):
            slivers = np.log([prior.cdf(ends)[0], prior.sf(ends)[1]]) + self.log_likelihood(ends)
            # Where the density has vanished, what is left of 1 - cdf is rounding.
            slivers[prior.log_density(ends) == -np.inf] = -np.inf
            quantiles = np.log(prior.ppf(special.expit(np.arange(-9.0, 10, 3))))
        edges = np.concatenate([np.sinh(np.arange(-7, 7, 0.5)), quantiles])
        edges = np.unique(np.clip(edges, *np.log(ends)))
        panels = refined(self._log_density_of_log, edges, 1e-13 * self.n)
        parts = zip(
            panels, _atoms(ends, np.nan_to_num(slivers, nan=-np.inf, neginf=-np.inf)), strict=True
        )
        return self._checked(Tabulated.of(*map(np.concatenate, parts)), prior)

    def _log_density_of_log(self, s: Array) -> Array:
        values = self.log_density(np.exp(s)) + s
        return np.where(values < np.inf, values, -np.inf)

    def _checked(self, table: Tabulated, prior: Margin) -> Tabulated:
        """Refuse a posterior that has piled up where the prior's density underflows."""
        mode = np.exp(table.logs.flat[[table.log_mass.argmax()]])
        around = prior.log_density(mode * [1, 1.001])
        if -750 < around[0] < -700 and around[1] == -np.inf and mode < 0.99 * prior.support[1]:
            raise ValueError(
                f"the data push the concentration past {mode[0]:.3g}, where SciPy's density of "
                f"{prior!r} underflows; pass a law with an exact logpdf, a number or None"
            )
        return table

    def _on_lattice(self, prior: Margin) -> Tabulated:
        """Zoom in on the whole steps that matter; a step stands for its neighbours if need be."""
        least, greatest = prior.support
        window = 0.0, min(greatest - least, 2.0**52)
        for _ in range(3):
            steps = np.unique(np.rint(np.geomspace(window[0] + 1, window[1] + 1, 2**16))) - 1
            widths = np.gradient(steps) if len(steps) > 1 else np.ones(1)
            log_mass = self.log_density(least + steps) + np.log(widths)
            live = np.flatnonzero(log_mass > log_mass.max() - 60)
            window = steps[max(live[0] - 1, 0)], steps[min(live[-1] + 1, len(steps) - 1)]
        return Tabulated.of(*_atoms(least + steps, log_mass))

    @cached_property
    def rule(self) -> Rule:
        """A few values that stand for the posterior in every law that mixes over it."""
        if self.fixed is not None:
            return Rule.at(self.fixed)
        mass = self.table.mass
        logs, group = np.unique(self.table.logs[mass > 1e-16], return_inverse=True)
        weights = np.bincount(group, mass[mass > 1e-16])
        return condensed(Rule(np.exp(logs), weights / weights.sum()), self.n)

    def ppf(self, q: Array) -> Array:
        if isinstance(self.prior, float):
            return np.full(len(q), self.prior)
        quantiles = self.table.ppf(q)
        # The table holds logs, and exp(log(c)) may miss an atom c by a rounding error.
        if isinstance(self.prior, LatticeMargin):
            quantiles = self.prior.support[0] + np.rint(quantiles - self.prior.support[0])
        elif self.prior.atoms is not None:
            values = self.prior.atoms.values
            quantiles = values[np.searchsorted(values[:-1], quantiles * (1 - 1e-13))]
        return np.select([q == 0, q == 1], self.prior.support, quantiles)

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws from the posterior."""
        return self.ppf(np.maximum(rng.random(size), 2.0**-54))

    def moment(self, power: int) -> float:
        """The mean of a power of the concentration, which a heavy tail can make infinite."""
        moment = self.table.moment(power)
        if isinstance(self.prior, float) or np.isfinite(self.prior.support[1]):
            return moment
        far = np.rint(_GREATEST / np.array([2.0**10, 1]))
        logs = self.log_density(far) + (power + 1) * np.log(far) - self.table.log_total
        ends = np.exp(np.nan_to_num(logs, nan=-np.inf).clip(max=700))
        return moment + beyond(ends, np.log(2.0**10), 0.0)

    def base_weight(self, c: Array) -> Array:
        """The weight of the base in the mean of the process."""
        with np.errstate(divide="ignore"):
            return 1 / (1 + self.n / c) if self.n else np.ones_like(c)

    def warn_of_tail(self) -> None:
        """Warn if the prior's tail will keep the base alive on data like these."""
        if not few_ties(self._fresh, self.n):
            return
        if (rate := _tail_rate(self.prior)) == np.inf:
            return
        weight = f"the base has weight {BaseWeightLaw(self).mean():.3g} in the posterior mean"
        if np.isnan(rate):
            tail = "a tail that may not be light"
        else:
            tail = "an exponential tail" if rate else "a heavy tail"
            limit = _limit(rate, self._fresh / self.n)
            weight += f", and will keep {limit:.3g} however many such data come"
        warn(
            f"the prior on the concentration, {self.prior!r}, has {tail}, and {self._fresh:,} of "
            f"the {self.n:,} values are distinct: {weight}. For a consistent posterior pass "
            "concentration=None, a number, or a law with bounded support",
            ModelWarning,
        )

    def __repr__(self) -> str:
        return "None" if self._default else f"{self.fixed:g}" if self.fixed else repr(self.prior)


def _atoms(values: Array, log_mass: Array) -> tuple[Array, Array, Array]:
    """Atoms as panels of width 0."""
    return np.log(values), np.log(values), np.repeat(log_mass[:, None], len(NODES), axis=1)


class ConcentrationLaw(ExactLaw):
    """The law of the concentration. Without ``sampled``, its draws have a fixed seed."""

    def __init__(self, of: Concentration, sampled: Callable[[], Law] | None = None) -> None:
        super().__init__((), sampled or self._own_draws)
        self._of = of

    def _own_draws(self) -> Law:
        return SampledLaw.of(self._ppf(generator(0).random(4000)))

    def mean(self) -> Numbers:
        return np.float64(self._of.fixed or self._of.moment(1))

    def var(self) -> Numbers:
        table, square = self._of.table, self._of.moment(2)
        if self._of.fixed or np.isinf(square):
            return np.float64(0.0 if self._of.fixed else np.inf)
        central = np.sum(table.mass * (np.exp(table.logs) - self.mean()) ** 2)
        return central + (square - table.moment(2))

    def _cdf(self, t: Array) -> Array:
        return self._of.table.cdf(t)

    def _ppf(self, q: Array) -> Array:
        return self._of.ppf(q)


class BaseWeightLaw(ConcentrationLaw):
    """The law of c / (c + n)."""

    def _at_nodes(self) -> Array:
        return self._of.base_weight(np.exp(self._of.table.logs))

    def mean(self) -> Numbers:
        return np.average(self._at_nodes(), weights=self._of.table.mass)

    def var(self) -> Numbers:
        squares = (self._at_nodes() - self.mean()) ** 2
        return np.float64(0) if self._of.fixed else np.average(squares, weights=self._of.table.mass)

    def _cdf(self, t: Array) -> Array:
        below = np.clip(t, 0.0, 1 - 2.0**-53)
        c = self._of.n * below / (1 - below) * (1 + 1e-15)
        return np.where(t >= 1, 1.0, self._of.table.cdf(c))

    def _ppf(self, q: Array) -> Array:
        return self._of.base_weight(self._of.ppf(q))
