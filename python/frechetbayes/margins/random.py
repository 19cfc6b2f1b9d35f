"""What a random margin supplies, and what it gets in return."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._types import Array, Seed
from ..data.numbers import floats, frozen, generator, require, seeds
from ..data.pairs import Column
from ..data.reader import read_column
from ..draws.margin import Margin, MarginDraws
from ..inference.mcmc import Diagnostics, Settings
from .cells import Cells
from .drawn import DrawnMargin
from .histogram import Histogram
from .known import as_margin
from .listed import ListedDraws
from .protocol import Coordinates, MarginModel, Observed, Variable
from .questions import MarginPosterior, MarginQuestions, update_alone
from .turnbull import turnbull


def exact_values(column: Column) -> Array:
    """The values of a column that are neither censored nor missing."""
    return column.low if column.exact else column.low[column.low == column.high]


class RandomMargin(MarginQuestions, MarginModel):
    """A prior on the law of one variable or, once it has been updated, the posterior.

    It works alone and as either margin of a `Joint`. To write your own, subclass it and give
    `sample`; everything else follows from that.

    Examples
    --------
    >>> from scipy import stats
    >>> class Shifted(RandomMargin):
    ...     "A normal law of unit variance, with a standard normal prior on its mean."
    ...     def sample(self, y, rng):
    ...         precision = 1 + len(y)
    ...         return stats.Normal(mu=rng.normal(y.sum() / precision, precision**-0.5), sigma=1)
    >>> print(Shifted().update([2.9, 3.1], draws=100, rng=0).ppf(0.5).mean().round())
    2.0
    """

    #: The number of draws behind an answer without a closed form, and their seed.
    size = 4000
    seed = 0
    #: The `DirichletMeasure` whose questions have closed forms, if there is one.
    exact: Any = None
    # With 60 pairs, Laplace's method makes the interval for rho about a quarter too wide.
    least_pairs = 300
    _values = np.empty(0)

    @abstractmethod
    def sample(self, y: Array, rng: np.random.Generator) -> Any:
        """One draw of the law, from its posterior given ``y``.

        Parameters
        ----------
        y : ndarray
            All the values seen so far, in increasing order; empty for the prior.
        rng : numpy.random.Generator
            The only source of randomness to use.

        Returns
        -------
        law
            A SciPy distribution, an `Empirical` or a `Mixture`.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> law = fb.PolyaTree(stats.uniform()).sample(np.array([0.2]), np.random.default_rng(0))
        >>> print(law.cdf(1.0))
        1.0
        """

    @property
    def values(self) -> Array:
        """All the values seen so far, in order."""
        return self._values

    def given(self, y: Array) -> Self:
        """The posterior given some more values, which have been checked."""
        return self._with(_values=frozen(np.sort(np.concatenate([self._values, y]))))

    def sample_one(self, rng: np.random.Generator) -> Margin:
        name = f"the result of {type(self).__name__}.sample"
        return as_margin(self.sample(self.values, rng), name)

    def sample_batch(self, size: int, rng: np.random.Generator) -> MarginDraws:
        """Independent draws given the margin's own values."""
        return ListedDraws([self.sample_one(rng) for _ in range(size)])

    def cells(self) -> Cells | None:
        """The posterior as cells, whose local moves cope with any copula; or None."""
        return None

    def _title(self) -> str:
        return f"{type(self).__name__}()"

    def __repr__(self) -> str:
        count = len(self.values)
        return self._title() + (f" given {count:,} value{'s' * (count > 1)}" if count else "")

    def update(
        self,
        y: Any,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        nan_policy: str = "raise",
    ) -> "Self | MarginPosterior":
        """The posterior given values. On a posterior, it equals one update on all the data.

        Parameters
        ----------
        y : array_like, Interval or scipy.stats.CensoredData
            One column. Only values that are exactly equal are ties.
        draws, chains : int
            Answers without a closed form rest on ``draws * chains`` independent draws.
        rng : int or numpy.random.Generator, optional
            A seed or a generator.
        nan_policy : {"raise", "omit"}
            What to do at a missing value.

        Returns
        -------
        RandomMargin or MarginPosterior
            The first, unless a value is censored. Both answer the same questions.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> posterior = fb.DirichletProcess(2, stats.uniform()).update([0.3, 0.7, 0.3])
        >>> print(posterior.cdf(0.5).mean().round(3))
        0.6
        """
        settings = Settings.checked(draws, chains, rng, 1, False)
        (column,) = read_column(y, "y", nan_policy=nan_policy, coding=self.coding).columns
        if not Observed(column).plain:
            return update_alone(self, None, y, draws, chains, settings.rng, nan_policy)
        posterior = self._checked_update(column, Observed(column))
        return posterior.seeded(settings.size, int(seeds(settings.rng, 1)[0]))

    def seeded(self, size: int, seed: int) -> Self:
        """This margin, with so many draws from this seed."""
        return self._with(size=size, seed=seed)

    @cached_property
    def batch(self) -> MarginDraws:
        return self.sample_batch(self.size, generator(self.seed))

    @property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics.independent(self.size)

    def __len__(self) -> int:
        return self.size

    @property
    def has_coordinates(self) -> bool:
        return type(self).cells is not RandomMargin.cells

    def observe(self, observed: Observed) -> Variable:
        if observed.plain:
            return _Conjugate(self, observed)
        return (_Imputed if self.has_coordinates else _Augmented)(self, observed)

    def check(self, new: Column, whole: Observed) -> None:
        self._checked_update(new, whole)

    def _checked_update(self, new: Column, whole: Observed) -> Self:
        """The posterior given all the exact values, if some are new."""
        if not len(values := exact_values(new)):
            return self
        self._refuse_impossible(values, whole.name)
        posterior = self.given(exact_values(whole.column))
        posterior._warn_of_fit(whole.name)
        return posterior

    def _refuse_impossible(self, y: Array, name: str) -> None:
        """Raise ValueError at a value that no draw can produce."""

    def _warn_of_fit(self, name: str) -> None:
        """Warn if this posterior will mislead."""


class _Conjugate(Variable):
    conjugate = True

    def __init__(self, prior: RandomMargin, observed: Observed) -> None:
        super().__init__(observed)
        self._margin = prior.given(exact_values(observed.column))
        self.exact = self._margin.exact

    @property
    def mean(self) -> Margin | None:  # type: ignore[override]
        return self.exact and self.exact.mean

    def sample(self, size: int, rng: np.random.Generator) -> MarginDraws:
        return self._margin.sample_batch(size, rng)

    def cells(self) -> Cells | None:
        return self._margin.cells()

    @cached_property
    def coordinates(self) -> Coordinates | None:
        cells, (values, counts, *_) = self.cells(), self.ranks
        return Histogram(cells, values, counts.astype(float), self.observed) if cells else None

    def redraw(self, current: Margin | None, rng: np.random.Generator) -> Margin:
        return self._margin.sample_one(rng)

    def report(
        self, draws: MarginDraws | None, diagnostics: Diagnostics, size: int, seed: int
    ) -> MarginQuestions:
        if draws is None:
            return self._margin.seeded(size, seed)
        return MarginPosterior(self._margin, draws, diagnostics)


class _Imputed(Variable):
    """Censored or weighted rows under a margin with cells, through exact rows that stand in."""

    def __init__(self, prior: RandomMargin, observed: Observed) -> None:
        super().__init__(observed)
        self._prior = prior

    @cached_property
    def coordinates(self) -> Coordinates:
        (low, high), mass = turnbull(*self.observed.present())
        # Evenly spaced quantiles of the estimate, which within an interval follows the prior mean.
        count, through = max(round(mass.sum()), 1), np.cumsum(mass)
        levels = (np.arange(count) + 0.5) * through[-1] / count
        owner = np.searchsorted(through, levels)
        share = 1 - (through[owner] - levels) / mass[owner]
        mean = self._prior.sample_batch(1, generator(0)).reference
        values = _within(mean, Column(low, high).take(owner), share)
        cells = self._prior.given(values).cells()
        assert cells
        distinct, first, counts = np.unique(values, return_index=True, return_counts=True)
        return Histogram(cells, distinct, counts.astype(float), self.observed, owner[first])

    def sample(self, size: int, rng: np.random.Generator) -> MarginDraws:
        return self.coordinates.draws(self.coordinates.sample(size, rng), rng)

    def report(
        self, draws: MarginDraws | None, diagnostics: Diagnostics, size: int, seed: int
    ) -> MarginPosterior:
        assert draws
        return MarginPosterior(self._prior, draws, diagnostics)


class _Augmented(_Imputed):
    """Censored rows under a user's margin: each is filled in from the last draw, in turn."""

    coordinates = None  # type: ignore[assignment]
    _WARMUP, _THIN = 100, 3

    def redraw(self, current: Margin | None, rng: np.random.Generator) -> Margin:
        column = self.observed.present()[0]
        current = current or self._prior.given(exact_values(column)).sample_one(rng)
        values = _within(current, column, rng.random(len(column.low)))
        return self._prior.given(values).sample_one(rng)

    def sample(self, size: int, rng: np.random.Generator) -> MarginDraws:
        chain = [self.redraw(None, rng)]
        for _ in range(self._WARMUP + size * self._THIN):
            chain.append(self.redraw(chain[-1], rng))
        return ListedDraws(chain[:: -self._THIN][:size])


def _within(margin: Margin, column: Column, shares: Array) -> Array:
    """For each row, the value that has this share of the margin's mass in its interval below it."""
    values, censored = column.high.copy(), column.low < column.high
    (low, high), shares = column.take(censored), shares[censored]
    below, above = ((1 - shares) * f(low) + shares * f(high) for f in (margin.cdf, margin.sf))
    inner = np.clip(margin.quantile(below, above), np.nextafter(low, np.inf), high)
    values[censored] = np.where(np.isfinite(inner), inner, np.where(high < np.inf, high, low))
    return values


class CentredMargin(RandomMargin):
    """The package's own random margins: each is centred on a base, and draws in batches."""

    _base: Margin

    @property
    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build the prior again."""

    @property
    def base(self) -> Any:
        """The prior mean."""
        return self._base.source

    def sample(self, y: Any, rng: Seed) -> Margin:
        values, prior = floats(y, "y").ravel(), type(self)(**self.arguments)
        self._refuse_impossible(values, "y")
        return DrawnMargin(prior.given(values).sample_batch(1, generator(rng)))

    def results(self, posterior: MarginPosterior) -> dict[str, Any]:
        return {"base": self.base}

    def _refuse_impossible(self, y: Array, name: str) -> None:
        base, (least, greatest) = self._base, self._base.support
        if len(y) and (np.isfinite(least) or np.isfinite(greatest)):
            need = f"lie between {least:g} and {greatest:g}, as its base {base!r} does"
            require((y >= least) & (y <= greatest), y, name, need)
        if len(y) and not base.spans(y[:1]).points:
            values, group = np.unique(y, return_inverse=True)
            need = f"hold only values that its base, {base!r}, can produce"
            require((base.log_density(values) > -np.inf)[group], y, name, need)
