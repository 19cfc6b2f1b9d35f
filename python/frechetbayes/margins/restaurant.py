"""What a Pitman-Yor posterior depends on besides the data: its concentration, and its tables.

Equal values share one atom of the process, or "table", unless the base has an atom there. Then
the number t of tables behind n equal values is unknown. All the counts have the posterior

    Gamma(c/d + T) prod_j share_j**t_j q(n_j, t_j) / t_j!,

where T is their total and q(n, t) the chance that t Sibuya variates add up to n. Writing the
gamma function as an integral over a rate makes them independent given that rate.
"""

from functools import cached_property

import numpy as np
from scipy import special

from .._types import Array
from ..data.numbers import generator
from ..draws.copula import blocks
from ..draws.margin import Margin
from ..immutable import Immutable
from .concentration import Concentration, few_ties, log_rising

#: q(n, t) is exact up to this n. Beyond it, t scales as n**d.
_EXACT_COUNT = 4096

#: The scaling holds while the concentration is small beside that count.
_GREATEST_SCALED = 400

_MOST_RATES = 2**14


def _log_sibuya_sums(counts: Array, d: float) -> dict[int, Array]:
    """log q(n, t) for t = 1, 2, ..., by each n among ``counts``."""
    wanted, rows, row = set(counts.tolist()), {}, np.log([d])
    for n in range(1, min(max(wanted), _EXACT_COUNT)):
        t = np.arange(1, n + 2)
        joins, opens = row + np.log(n - t[:-1] * d), row + np.log(t[1:] * d)
        row = np.logaddexp(np.append(joins, -np.inf), np.append(-np.inf, opens)) - np.log(n + 1)
        if n + 1 in wanted:
            rows[n + 1] = row
    exact = np.arange(1, len(row) + 1)
    for n in wanted - set(rows):
        stretch = (n / _EXACT_COUNT) ** d
        t = np.arange(1, int(_EXACT_COUNT * stretch) + 1)
        rows[n] = np.interp(t / stretch, exact, row - np.log(exact)) + np.log(t)
    return rows


def _choose(log_weights: Array, levels: Array) -> Array:
    sums = np.cumsum(special.softmax(log_weights))
    return np.searchsorted(sums[:-1], levels * sums[-1], "right")


class _Learned(Concentration):
    """The posterior of the concentration under a seating's likelihood."""

    def __init__(self, seating: "Seating") -> None:
        super().__init__(seating.prior)
        self._seating, self.n = seating, seating.n

    def log_likelihood(self, c: Array) -> Array:
        return self._seating.log_likelihood(np.ravel(c)).reshape(np.shape(c))


class Seating(Immutable):
    """``prior`` is a number, a law or None; ``discount`` is above 0."""

    def __init__(
        self, prior: float | Margin | None, discount: float, base: Margin, y: Array
    ) -> None:
        self.prior, self.learned, self._discount, self.n = (
            prior,
            not isinstance(prior, float),
            discount,
            len(y),
        )
        self.values, self.counts = np.unique(y, return_counts=True)
        on_atom = (base.atoms is not None) | np.less(*base.spans(self.values))
        self.fresh = int(np.count_nonzero(~on_atom))
        #: Which values may stand for several tables.
        self.shared = on_atom & (self.counts > 1)
        self._log_shares = base.log_density(self.values[self.shared])
        self._single = len(self.values) - len(self._log_shares)
        if self.shared.any():
            self._rates, self._log_steps = self._grid()

    def few_ties(self) -> bool:
        return few_ties(self.fresh, self.n)

    @cached_property
    def _terms(self) -> list[Array]:
        """For each shared value, the log of its factor at t = 1, 2, ..."""
        counts = self.counts[self.shared]
        sums = _log_sibuya_sums(counts, self._discount)
        steps = [np.arange(1, len(sums[n]) + 1) for n in counts]
        return [
            sums[n] + t * share - special.gammaln(t + 1)
            for n, t, share in zip(counts, steps, self._log_shares, strict=True)
        ]

    def _grid(self) -> tuple[Array, Array]:
        """Log rates about half a standard deviation of a gamma law apart, and their log steps."""
        prior = self.prior
        if isinstance(prior, float):
            least = greatest = prior
        else:
            least, greatest = 0.0, float(Concentration(prior).ppf(np.array([1 - 1e-9]))[0])
        if greatest > _GREATEST_SCALED and self.counts[self.shared].max() > _EXACT_COUNT:
            raise ValueError(
                f"concentration reaches {greatest:.3g}, but may be at most {_GREATEST_SCALED} when "
                f"an atom of the base is seen over {_EXACT_COUNT} times; use DirichletProcess"
            )
        low = np.sqrt(max(least, 0) / self._discount) - 10
        high = (
            np.sqrt(max(greatest, 0) / self._discount + self._single + sum(map(len, self._terms)))
            + 6
        )
        if (high - low) * 4 > _MOST_RATES:
            raise ValueError(
                f"the law of concentration reaches {greatest:.3g}, too far for a discount of "
                f"{self._discount:g} on a base with atoms; pass a number, or a bounded law"
            )
        points = np.arange(low, high, 0.25)
        roots = np.logaddexp(0, points)
        return 2 * np.log(roots), np.log(0.5 * special.expit(points) / roots)

    @cached_property
    def _log_sums(self) -> Array:
        """At each rate, the log of the sum over all the counts, with the step of the grid."""
        total = self._log_steps - np.exp(self._rates) + self._single * self._rates
        terms, sizes = np.concatenate(self._terms), [len(term) for term in self._terms]
        t, starts = (
            np.concatenate([np.arange(1, n + 1) for n in sizes]),
            np.cumsum([0, *sizes[:-1]]),
        )
        for part in blocks(len(total), len(t)):
            logs = terms + self._rates[part, None] * t
            peaks = np.maximum.reduceat(logs, starts, axis=1)
            sums = np.add.reduceat(np.exp(logs - np.repeat(peaks, sizes, axis=1)), starts, axis=1)
            total[part] += (peaks + np.log(sums)).sum(axis=1)
        return total

    def _log_weights(self, c: Array) -> Array:
        """Of the rates, for each concentration."""
        power = c[:, None] / self._discount
        logs = self._log_sums + power * self._rates
        # Below the grid every count is 1, and the weights are a geometric series.
        step = self._rates[1] - self._rates[0]
        logs[:, :1] -= np.log(-np.expm1(-step * (power + len(self.values))))
        return logs

    def log_likelihood(self, c: Array) -> Array:
        """The log chance of the data's pattern of ties, less a constant."""
        first, tables = c / self._discount + 1, len(self.values) - 1
        if self.shared.any():
            parts = blocks(len(c), len(self._rates))
            sums = [special.logsumexp(self._log_weights(c[part]), axis=1) for part in parts]
            opened = np.concatenate(sums) - special.gammaln(first)
        else:
            opened = tables * np.log(first) + log_rising(first, tables)
        return opened - (self.n - 1) * np.log1p(c) - log_rising(c + 1, self.n - 1)

    @cached_property
    def _posterior(self) -> Concentration:
        return _Learned(self) if self.n else Concentration(self.prior)

    def concentrations(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws from the posterior."""
        return self._posterior.sample(size, rng) if self.learned else np.full(size, self.prior)

    def tables(self, c: Array, rng: np.random.Generator) -> Array:
        """A draw of every value's count for each concentration."""
        rates = np.empty(len(c), np.intp)
        for part in blocks(len(c), len(self._rates)):
            logs = self._log_weights(c[part])
            rates[part] = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
        tables = np.ones((len(c), len(self.values)))
        for rate in np.unique(rates):
            rows = np.flatnonzero(rates == rate)
            for column, term in zip(np.flatnonzero(self.shared), self._terms, strict=True):
                logs = term + self._rates[rate] * np.arange(len(term))
                tables[rows, column] += _choose(logs, rng.random(len(rows)))
        return tables

    @cached_property
    def typical(self) -> tuple[float, Array]:
        """The median of the concentration, and the mean of each count."""
        rng, tables = generator(0), np.ones(len(self.values))
        c = self.concentrations(int(np.clip(2**22 // max(len(tables), 1), 16, 2000)), rng)
        return float(np.median(c)), self.tables(c, rng).mean(
            axis=0
        ) if self.shared.any() else tables
