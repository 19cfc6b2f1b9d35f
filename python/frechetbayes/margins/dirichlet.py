"""The Dirichlet process as a random margin."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .._types import Array
from ..data.numbers import seeds
from ..draws.margin import MarginDraws
from ..laws.base import Law
from .bridge import BridgeDraws, Line
from .cells import Cells, ProcessCells
from .dirichlet_measure import DirichletMeasure
from .questions import MarginPosterior
from .random import CentredMargin


class DirichletProcess(CentredMargin):
    """A random discrete law: the masses of any partition are Dirichlet, around those of a base.

    Given values alone, every answer is exact. See Ferguson, "A Bayesian Analysis of Some
    Nonparametric Problems".

    Parameters
    ----------
    concentration
        How many observations the base is worth: a number, a SciPy law, or None to learn it under a
        prior that is safe at any sample size.
    base
        The prior mean: a SciPy distribution, `Empirical` or `Mixture`.

    Examples
    --------
    >>> from scipy import stats
    >>> posterior = DirichletProcess(2, stats.uniform()).update([0.3, 0.7, 0.3])
    >>> print(posterior.cdf(0.5).mean().round(3))
    0.6
    """

    def __init__(self, concentration: Any, base: Any) -> None:
        self._measure = DirichletMeasure(concentration, base)
        self._base = self._measure.base

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"concentration": self._measure.concentration.source, "base": self._base}

    @property
    def concentration(self) -> Law:
        """The law of the concentration."""
        return self._of_concentration(self._measure.concentration_law, np.asarray)

    @property
    def base_weight(self) -> Law:
        """The law of c / (c + n): the weight of the base in the mean, given the values."""
        weight = self._measure.concentration.base_weight
        return self._of_concentration(self._measure.base_weight_law, weight)

    def _of_concentration(self, exact: Callable[..., Law], f: Callable[[Array], Array]) -> Law:
        if self._measure.concentration.fixed:
            return exact()
        return exact(lambda: self.law_of(f(self.batch.parameters["concentration"])))

    def results(self, posterior: MarginPosterior) -> dict[str, Any]:
        prior = self._measure.concentration
        if prior.fixed:
            laws = self.concentration, self.base_weight
        else:
            drawn = posterior.batch.parameters["concentration"]
            laws = posterior.law_of(drawn), posterior.law_of(prior.base_weight(drawn))
        return super().results(posterior) | {"concentration": laws[0], "base_weight": laws[1]}

    @property
    def exact(self) -> DirichletMeasure:
        return self._measure

    @property
    def values(self) -> Array:
        return self._measure.observed

    def given(self, y: Array) -> Self:
        return self._with(_measure=self._measure.updated(y)) if len(y) else self

    def _warn_of_fit(self, name: str) -> None:
        self._measure.concentration.warn_of_tail()

    def sample_batch(self, size: int, rng: np.random.Generator) -> MarginDraws:
        measure = self._measure
        c = measure.concentration.sample(size, rng)
        shares = rng.beta(c, measure.n) if measure.n else np.ones(1)
        return BridgeDraws(
            measure.mean,
            Line(measure.values, self._base),
            measure.counts,
            seeds(rng, size),
            concentration=c,
            base_shares=shares[:, None],
            parameters=None if measure.concentration.fixed else {"concentration": c},
        )

    def cells(self) -> Cells:
        measure, law = self._measure, self._measure.concentration
        line = Line(measure.values, self._base)
        return ProcessCells(measure.mean, line, measure.counts, law.fixed or law.sample)

    def _pointwise(self, method: str, argument: Array) -> Law:
        def sampled() -> Law:
            return CentredMargin._pointwise(self, method, argument)

        return getattr(self._measure, method)(argument, sampled)

    def _expectation(self, f: Any, tolerance: float | None, sampled: Callable[[], Law]) -> Law:
        return self._measure.expect(f, sampled, tolerance)

    def _title(self) -> str:
        return f"DirichletProcess({self._measure.concentration!r}, {self._base!r})"
