"""What a random margin supplies, and what it gets in return."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._types import Array, Seed
from ..data.numbers import floats, frozen, generator, probabilities, require, seeds
from ..data.pairs import Column, columns
from ..draws.grid import independence
from ..draws.joint import JointDraws
from ..draws.margin import UNIFORM, Margin, MarginDraws
from ..immutable import Immutable
from ..inference.mcmc import Diagnostics, Settings
from ..laws.base import Law
from ..questions import integrals
from ..questions.question import Answer, drawwise
from .cells import Cells
from .drawn import DrawnMargin
from .known import as_margin
from .listed import ListedDraws


class MarginFit(NamedTuple):
    """Draws of a margin that was sampled together with a copula, and their diagnostics."""

    draws: MarginDraws
    diagnostics: Diagnostics


def exact_values(column: Column, name: str) -> Array:
    """The values of a column that holds no interval."""
    if not column.exact and (column.low != column.high).any():
        raise ValueError(
            f"{name} is an Interval, which needs a known margin; under a random or unknown one, "
            "pass rounded values as they are, and they count as ties"
        )
    return column.low


class RandomMargin(Immutable, ABC):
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

    _known = False
    _size = 4000
    _seed = 0
    _values = np.empty(0)
    _fit: MarginFit | None = None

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
    def _observed(self) -> Array:
        """All the values seen so far, in order."""
        return self._values

    def _given(self, y: Array, name: str) -> Self:
        """The posterior given some more finite values, which errors call ``name``."""
        return self._with(_values=frozen(np.sort(np.concatenate([self._values, y]))))

    def _draw(self, rng: np.random.Generator) -> Margin:
        name = f"the result of {type(self).__name__}.sample"
        return as_margin(self.sample(self._observed, rng), name)

    def _sample(self, size: int, rng: np.random.Generator) -> MarginDraws:
        """Independent draws given the margin's own values."""
        return ListedDraws([self._draw(rng) for _ in range(size)])

    def _cells(self) -> Cells | None:
        """The posterior as cells, whose local moves cope with any copula; or None."""
        return None

    def _title(self) -> str:
        return f"{type(self).__name__}()"

    def __repr__(self) -> str:
        count = len(self._observed)
        seen = "pair" if self._fit else "value"
        return self._title() + (f" given {count:,} {seen}{'s' * (count > 1)}" if count else "")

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
        self._refuse_joint_fit()
        posterior = self._given(exact_values(columns({"y": y}, nan_policy)[0], "y"), "y")
        return posterior._with(_size=settings.size, _seed=int(seeds(settings.rng, 1)[0]))

    def _refuse_joint_fit(self) -> None:
        if self._fit:
            raise ValueError(
                f"{self!r} was fitted together with a copula, and cannot learn without it; "
                "update the Joint posterior instead"
            )

    @cached_property
    def _draws(self) -> MarginDraws:
        return self._fit.draws if self._fit else self._sample(self._size, generator(self._seed))

    @property
    def diagnostics(self) -> Diagnostics:
        """How far the draws can be trusted."""
        return self._fit.diagnostics if self._fit else Diagnostics.independent(self._size)

    def __len__(self) -> int:
        return self._fit.draws.size if self._fit else self._size

    def __getitem__(self, index: int) -> Margin:
        """One draw, as a known margin."""
        position = range(len(self))[index]
        return DrawnMargin(self._draws.take(np.array([position])))

    def cdf(self, t: Any) -> Law:
        """The law of P(Y <= t), for a number or an array ``t``."""
        return self._pointwise("cdf", floats(t, "t"))

    def sf(self, t: Any) -> Law:
        """The law of P(Y > t)."""
        return self._pointwise("sf", floats(t, "t"))

    def ppf(self, q: Any) -> Law:
        """The law of the least t with P(Y <= t) >= q."""
        return self._pointwise("ppf", probabilities(q, "q"))

    def expect(self, f: Callable[[Array], Any], *, tolerance: float | None = None) -> Law:
        """The law of the mean of a vectorised ``f(Y)``; see `Coupling` for ``tolerance``."""
        if not callable(f):
            raise TypeError(f"f must be a function of one array, not {type(f).__name__}")
        question = integrals.expect(lambda _, y: f(y), tolerance)
        return self._expectation(f, tolerance, lambda: self._law(question.ask(self._as_joint())))

    def _expectation(self, f: Any, tolerance: float | None, sampled: Callable[[], Law]) -> Law:
        return sampled()

    def _as_joint(self) -> JointDraws:
        return JointDraws(independence(), UNIFORM, self._draws)

    def _pointwise(self, method: str, argument: Array) -> Law:
        missing = np.isnan(argument)
        row = np.where(missing, 0.0, argument).reshape(1, -1)

        def answer(part: JointDraws) -> Array:
            values = getattr(part.y, method)(row).reshape(part.size, *argument.shape)
            return np.where(missing, np.nan, values)

        return self._law(drawwise(self._as_joint(), argument.shape, answer))

    def _law(self, answer: Answer) -> Law:
        return answer.law(len(self), self.diagnostics.chains, self.diagnostics.ess)


class CentredMargin(RandomMargin):
    """The package's own random margins: each is centred on a base, and draws in batches."""

    _base: Margin

    @property
    def base(self) -> Any:
        """The prior mean."""
        return self._base.source

    def sample(self, y: Any, rng: Seed) -> Margin:
        prior = self._unfitted()
        return DrawnMargin(prior._given(floats(y, "y").ravel(), "y")._sample(1, generator(rng)))

    def _unfitted(self) -> Self:
        """The prior, whatever this has seen."""
        return self._with(_values=np.empty(0), _fit=None)

    def _given(self, y: Array, name: str) -> Self:
        self._refuse_impossible(y, name)
        return super()._given(y, name)

    def _refuse_impossible(self, y: Array, name: str) -> None:
        base, (least, greatest) = self._base, self._base.support
        if len(y) and (np.isfinite(least) or np.isfinite(greatest)):
            need = f"lie between {least:g} and {greatest:g}, as its base {base!r} does"
            require((y >= least) & (y <= greatest), y, name, need)
        if len(y) and not base.spans(y[:1]).points:
            values, group = np.unique(y, return_inverse=True)
            need = f"hold only values that its base, {base!r}, can produce"
            require((base.log_density(values) > -np.inf)[group], y, name, need)
