"""What can be asked of a prior or a posterior on the law of one variable."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from .._types import Array, Seed
from ..data.functions import checked_function
from ..data.numbers import floats, probabilities
from ..data.pairs import Column
from ..data.reader import read_column
from ..draws.grid import independence
from ..draws.joint import JointDraws
from ..draws.margin import UNIFORM, Margin, MarginDraws
from ..immutable import Immutable
from ..inference.mcmc import Diagnostics, Settings
from ..laws.base import Law
from ..questions import integrals
from ..questions.question import Answer, drawwise
from .drawn import known
from .protocol import MarginModel, Observed


class MarginQuestions(Immutable, ABC):
    """Equally likely draws of one variable's law. Every answer is a `Law`."""

    #: Identifies the joint posterior that the draws are part of, for arithmetic between answers.
    origin: Hashable = None

    @property
    @abstractmethod
    def batch(self) -> MarginDraws:
        """All the draws, in the form that questions take."""

    @property
    @abstractmethod
    def diagnostics(self) -> Diagnostics:
        """How far the draws can be trusted."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def parameters(self) -> dict[str, Law]:
        """The law of each parameter that is learned, by name."""
        return {name: self.law_of(values) for name, values in self.batch.parameters.items()}

    def law_of(self, values: Array) -> Law:
        """The law of one value for each draw."""
        return self._law(Answer.of(values))

    def __getitem__(self, index: int) -> Margin:
        """One draw, as a known margin."""
        position = range(len(self))[index]
        return known(self.batch.take(np.array([position])))

    def cdf(self, t: Any) -> Law:
        """P(Y <= t).

        Parameters
        ----------
        t : array_like
            Values of the variable.

        Returns
        -------
        Law
            The distribution of that number over the draws.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> posterior = fb.DirichletProcess(2, stats.uniform()).update([0.3, 0.7, 0.3])
        >>> print(posterior.cdf(0.5).mean().round(3))
        0.6
        """
        return self._pointwise("cdf", floats(t, "t"))

    def sf(self, t: Any) -> Law:
        """P(Y > t).

        Parameters
        ----------
        t : array_like
            Values of the variable.

        Returns
        -------
        Law
            The distribution of that number over the draws.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> posterior = fb.DirichletProcess(2, stats.uniform()).update([0.3, 0.7, 0.3])
        >>> print(posterior.sf(0.5).mean().round(3))
        0.4
        """
        return self._pointwise("sf", floats(t, "t"))

    def ppf(self, q: Any) -> Law:
        """The quantile: the least t with P(Y <= t) >= q.

        Parameters
        ----------
        q : array_like
            Probabilities.

        Returns
        -------
        Law
            The distribution of that number over the draws.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> posterior = fb.DirichletProcess(2, stats.uniform()).update([0.3, 0.7, 0.3])
        >>> print(posterior.ppf(0.5).median().round(3))
        0.3
        """
        return self._pointwise("ppf", probabilities(q, "q"))

    def expect(self, f: Callable[[Array], Any], *, tolerance: float | None = None) -> Law:
        """The mean of a function of the variable.

        Parameters
        ----------
        f : callable
            A vectorised function of one array.
        tolerance : float, optional
            The relative error allowed in numerical integration.

        Returns
        -------
        Law
            The distribution of that number over the draws.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> posterior = fb.DirichletProcess(2, stats.uniform()).update([0.3, 0.7, 0.3])
        >>> print(posterior.expect(lambda y: y).mean().round(3))
        0.46
        """
        f = checked_function(f, "f")
        question = integrals.expect(lambda _, y: f(y), tolerance)
        return self._expectation(f, tolerance, lambda: self._law(question.ask(self._as_joint())))

    def _expectation(self, f: Any, tolerance: float | None, sampled: Callable[[], Law]) -> Law:
        return sampled()

    def _as_joint(self) -> JointDraws:
        return JointDraws(independence(), UNIFORM, self.batch)

    def _pointwise(self, method: str, argument: Array) -> Law:
        missing = np.isnan(argument)
        row = np.where(missing, 0.0, argument).reshape(1, -1)

        def answer(part: JointDraws) -> Array:
            values = getattr(part.y, method)(row).reshape(part.size, *argument.shape)
            return np.where(missing, np.nan, values)

        return self._law(drawwise(self._as_joint(), argument.shape, answer))

    def _law(self, answer: Answer) -> Law:
        return answer.law(len(self), self.diagnostics.chains, self.diagnostics.ess, self.origin)


class MarginPosterior(MarginQuestions):
    """A margin that was sampled, most often together with a copula: ``posterior.margins[i]``.

    Parameters
    ----------
    margin : RandomMargin or Parametric
        The prior, with the values that it has seen.
    draws : MarginDraws
        The draws, in the order of those of the copula.
    diagnostics : Diagnostics
        Those of the whole fit.
    column : Column, optional
        The values, if they were given alone.
    """

    def __init__(
        self,
        margin: Any,
        draws: MarginDraws,
        diagnostics: Diagnostics,
        column: Column | None = None,
    ) -> None:
        self.margin, self.draws, self.column = margin, draws, column
        self._diagnostics = diagnostics

    @property
    def batch(self) -> MarginDraws:
        return self.draws

    @property
    def diagnostics(self) -> Diagnostics:
        return self._diagnostics

    def __len__(self) -> int:
        return self.draws.size

    def update(
        self,
        y: Any,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        nan_policy: str = "raise",
    ) -> "MarginPosterior":
        """The posterior given more values, as in `RandomMargin.update`.

        It is refused if this margin was fitted together with a copula.
        """
        if self.column is None:
            self.as_model()
        return update_alone(self.margin, self.column, y, draws, chains, rng, nan_policy)

    def part_of(self, origin: Hashable) -> "MarginPosterior":
        """This margin, whose answers combine only with those of one joint posterior."""
        return self._with(origin=origin)

    def as_model(self) -> NoReturn:
        """Refused: a `Joint` takes a margin's prior, and its values as data."""
        if self.column is not None:
            raise ValueError(
                f"{self!r} is a posterior; give the Joint its prior, and its values as rows with "
                "gaps, under nan_policy='keep'"
            )
        raise ValueError(
            f"{self!r} was fitted together with a copula, and cannot learn without it; "
            "update the Joint posterior instead"
        )

    def __getattr__(self, name: str) -> Any:
        results = {} if name.startswith("_") or name == "margin" else self.margin.results(self)
        if name in results:
            return results[name]
        raise AttributeError(f"the posterior of a margin has no attribute {name!r}")

    def __repr__(self) -> str:
        if self.column is not None:
            return f"{self.margin!r} given {len(self.column.low):,} values"
        return re.sub(r"value(s?)$", r"pair\1", repr(self.margin))


def update_alone(
    margin: MarginModel,
    earlier: Column | None,
    y: Any,
    draws: int,
    chains: int,
    rng: Seed,
    nan_policy: str,
) -> MarginPosterior:
    """The sampled posterior of a margin, given its ``earlier`` values and ``y``."""
    settings = Settings.checked(draws, chains, rng, 1, False)
    (new,) = read_column(y, "y", nan_policy=nan_policy, coding=margin.coding).columns
    observed = Observed((earlier or new.take(slice(0))).joined(new))
    margin.check(new, observed)
    batch = margin.observe(observed).sample(settings.size, settings.rng)
    diagnostics = replace(Diagnostics.independent(settings.size), method="own values")
    return MarginPosterior(margin, batch, diagnostics, observed.column)
