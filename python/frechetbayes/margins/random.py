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
from .known import as_margin
from .listed import ListedDraws
from .protocol import MarginModel, Observed, Variable
from .questions import MarginPosterior, MarginQuestions


def exact_values(column: Column, name: str) -> Array:
    """The values of a column that holds no interval, without its gaps."""
    if not column.exact:
        column = column.take(~column.missing)
    if not column.exact and (column.low != column.high).any():
        raise ValueError(
            f"{name} is an Interval, which needs a known margin; under a random or unknown one, "
            "pass rounded values as they are, and they count as ties"
        )
    return column.low


class RandomMargin(MarginQuestions, MarginModel):
    """A prior on the law of one variable or, once it has been updated, the posterior.

    It works alone and as either margin of a `Joint`. To write your own, subclass it and give
    `sample`; everything else follows from that.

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
    _values = np.empty(0)

    @abstractmethod
    def sample(self, y: Array, rng: np.random.Generator) -> Any:
        """One draw of the law, from its posterior given ``y``.

        Args:
            y: All the values seen so far, in increasing order; empty for the prior.
            rng: The only source of randomness to use.

        Returns:
            A SciPy distribution, an `Empirical` or a `Mixture`.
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
    ) -> Self:
        """The posterior given values. On a posterior, it equals one update on all the data.

        Args:
            y: One column of numbers. Only values that are exactly equal are ties.
            draws: Answers without a closed form rest on ``draws * chains`` independent draws.
            chains: See ``draws``.
            rng: A seed or a NumPy generator.
            nan_policy: "raise" at a missing value, or "omit" it.
        """
        settings = Settings.checked(draws, chains, rng, 1, False)
        (column,) = read_column(y, "y", nan_policy=nan_policy, coding=self.coding).columns
        self.check(column, Observed(column))
        posterior = self.given(exact_values(column, "y"))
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

    def observe(self, observed: Observed) -> Variable:
        return _Conjugate(self, observed)

    def check(self, new: Column, whole: Observed) -> None:
        if len(values := exact_values(new, whole.name)):
            self._refuse_impossible(values, whole.name)
            self._warn_of_fit(whole)

    def _refuse_impossible(self, y: Array, name: str) -> None:
        """Raise ValueError at a value that no draw can produce."""

    def _warn_of_fit(self, whole: Observed) -> None:
        """Warn if the posterior given all these values will mislead."""

    def results(self, posterior: MarginPosterior) -> dict[str, Any]:
        """The attributes that this margin's part of a joint posterior has, beside the questions."""
        return {}


class _Conjugate(Variable):
    conjugate = True

    def __init__(self, prior: RandomMargin, observed: Observed) -> None:
        super().__init__(observed)
        self._margin = prior.given(exact_values(observed.column, observed.name))
        self.exact = self._margin.exact

    @property
    def mean(self) -> Margin | None:  # type: ignore[override]
        return self.exact and self.exact.mean

    def sample(self, size: int, rng: np.random.Generator) -> MarginDraws:
        return self._margin.sample_batch(size, rng)

    def cells(self) -> Cells | None:
        return self._margin.cells()

    def redraw(self, rng: np.random.Generator) -> Margin:
        return self._margin.sample_one(rng)

    def report(
        self, draws: MarginDraws | None, diagnostics: Diagnostics, size: int, seed: int
    ) -> MarginQuestions:
        if draws is None:
            return self._margin.seeded(size, seed)
        return MarginPosterior(self._margin, draws, diagnostics)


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
