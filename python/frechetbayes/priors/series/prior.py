"""The prior 1 + Σ U_d g_d(u) h_d(v): equation 4 of Dreassi, Pratelli and Rigo."""

from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, Self

import numpy as np

from ..._types import Array
from ...data.functions import on_arrays
from ...data.numbers import MAX_ELEMENTS, non_negative, thread_count
from ...draws.basis import Basis
from ...draws.intervals import Observations
from ...draws.joint import JointDraws
from ...draws.margin import Margin
from ...inference.importance import ResamplingChain, Source, weigh
from ...inference.mcmc import Settings, run_chains
from ...inference.protocol import Chain, Drawn, Fit
from ...laws.base import Law
from ...laws.pieces import Pieces
from ...laws.weighted_sum import WeightedSum
from ...questions.question import Question
from ..conflict import check_conflict
from ..densities import DensityPrior
from .coefficients import Dependent, Independent, require_summable
from .draws import SeriesDraws
from .sampler import SeriesChain, SeriesSampler, log_evidence

MAX_TERMS = 128


def _count(terms: int, name: str) -> None:
    if not 1 <= terms <= MAX_TERMS:
        raise ValueError(f"{name} must have from 1 to {MAX_TERMS} terms, not {terms:,}")


def _listed(terms: Any, name: str, kind: str) -> list[Any]:
    if not isinstance(terms, Iterable) or isinstance(terms, str | Mapping | Set):
        raise TypeError(
            f"{name} must be a list with {kind} for each term, not {type(terms).__name__}"
        )
    _count(len(terms := list(terms)), name)
    return terms


def _basis(functions: list[Any], name: str) -> Basis:
    checked = [on_arrays(function, f"{name}[{d}]") for d, function in enumerate(functions)]
    return Basis.of(lambda u: np.array([function(u) for function in checked]), name)


class SeriesResults:
    """What a `Series` and its posteriors have beside the questions."""

    def __init__(self, drawn: Drawn) -> None:
        self._drawn = drawn

    @property
    def coefficients(self) -> Law:
        """The law of the vector U."""
        return self._drawn.law(self._drawn.copulas().parameters["coefficients"])


class Series(DensityPrior):
    """The random density 1 + Σ U_d g_d(u) h_d(v), with fixed functions and random coefficients.

    It never exceeds 2, so it holds weak dependence only: Spearman's rho is at most 1/3 in size for
    `legendre`, and 3/4 for any functions. With independent coefficients the prior law of every
    linear answer, such as ``cdf`` and ``probability``, is exact and has a method ``cf(t)``.

    Parameters
    ----------
    g
        Functions on [0, 1], each between -1 and 1 and with mean 0.
    h
        As many again, for the second variable.
    coefficients
        A bounded SciPy distribution or a number for each term; or a function ``sampler(rng)`` that
        returns all the coefficients. Surely Σ|U_d| <= 1.

    Examples
    --------
    >>> from scipy import stats
    >>> line = lambda u: 1 - 2 * u
    >>> prior = Series([line], [line], [stats.uniform(0, 1)])  # the FGM copula, with θ > 0
    >>> print(prior.spearman_rho().mean().round(4))
    0.1667
    """

    def __init__(self, g: Any, h: Any, coefficients: Any) -> None:
        g, h = _listed(g, "g", "a function"), _listed(h, "h", "a function")
        lengths = {"h": len(h)}
        if not (joint := callable(coefficients) and not hasattr(coefficients, "support")):
            coefficients = _listed(coefficients, "coefficients", "a SciPy distribution")
            lengths["coefficients"] = len(coefficients)
        for name, length in lengths.items():
            if length != len(g):
                raise ValueError(f"{name} must have as many terms as g, {len(g)}, not {length}")
        self._g = _basis(g, "g")
        self._h = self._g if g == h else _basis(h, "h")
        self._prior = (
            Dependent(coefficients, len(g)) if joint else Independent.checked(coefficients)
        )
        self._name = f"Series({len(g)} term{'s' * (len(g) > 1)})"

    @property
    def arguments(self) -> dict[str, Any]:
        """What `tabulated` takes to build this again."""
        return {"g": self._g, "h": self._h, "coefficients": self._prior, "name": self._name}

    @classmethod
    def legendre(cls, bounds: Any) -> Self:
        """g_d = h_d = P_{d+1}(1 − 2u), with U_d uniform between ``-bounds[d]`` and ``bounds[d]``.

        Parameters
        ----------
        bounds : array_like
            One for each term. They must add up to at most 1.

        Returns
        -------
        Series

        Examples
        --------
        >>> print(Series.legendre([0.6, 0.4]).spearman_rho().ppf([0, 1]).round(3))
        [-0.2  0.2]
        """
        vander = np.polynomial.legendre.legvander
        return cls._uniform("legendre", bounds, lambda u, terms: vander(1 - 2 * u, terms).T[1:])

    @classmethod
    def cosine(cls, bounds: Any) -> Self:
        """g_d = h_d = cos((d + 1) π u), with U_d uniform between ``-bounds[d]`` and ``bounds[d]``.

        Parameters
        ----------
        bounds : array_like
            One for each term. They must add up to at most 1.

        Returns
        -------
        Series

        Examples
        --------
        >>> print(Series.cosine([1.0]).pdf(0, 0).ppf([0, 1]).round(3))
        [0. 2.]
        """
        return cls._uniform(
            "cosine", bounds, lambda u, terms: np.cos(np.pi * np.outer(np.arange(terms) + 1, u))
        )

    @classmethod
    def _uniform(cls, name: str, bounds: Any, functions: Callable[[Array, int], Array]) -> Self:
        bounds = np.atleast_1d(non_negative(bounds, "bounds"))
        if bounds.ndim > 1:
            raise ValueError(f"bounds must be one list of numbers, not of shape {bounds.shape}")
        _count(len(bounds), "bounds")
        require_summable(bounds, "bounds")
        basis = Basis.of(lambda u: functions(u, len(bounds)), name)
        prior = Independent([Pieces.uniform(-bound, bound) for bound in bounds])
        shown = [f"{bound:.4g}" for bound in bounds[:6]] + ["..."] * (len(bounds) > 6)
        return cls.tabulated(basis, basis, prior, f"Series.{name}([{', '.join(shown)}])")

    @classmethod
    def tabulated(cls, g: Basis, h: Basis, coefficients: Independent, name: str) -> Self:
        """The prior whose functions and laws are tables already; ``name`` is its ``repr``."""
        series = cls.__new__(cls)
        series._g, series._h, series._prior, series._name = g, h, coefficients, name
        return series

    def results(self, drawn: Drawn) -> "SeriesResults":
        return SeriesResults(drawn)

    def _batch(self, coefficients: Array) -> SeriesDraws:
        return SeriesDraws(self._g, self._h, coefficients)

    def sample_prior(self, size: int, rng: np.random.Generator) -> SeriesDraws:
        return self._batch(self._prior.sample(size, rng))

    def assemble(self, records: dict[str, Array]) -> SeriesDraws:
        return self._batch(records["state"])

    def _features(self, data: Observations) -> Array:
        if len(data.u.low) * self._g.terms > MAX_ELEMENTS:
            raise ValueError(
                f"{len(data.u.low):,} rows times {self._g.terms} terms exceed the limit of "
                f"{MAX_ELEMENTS:,}; use fewer terms, or Smooth(), which counts the data"
            )
        return self._batch(np.zeros((1, self._g.terms))).features(data.u, data.v)

    def _source(self) -> Source:
        return Source(
            self._prior.sample,
            self._batch,
            lambda values, data, threads: self._batch(values).log_likelihood(data, threads),
        )

    def infer(self, data: Observations, settings: Settings) -> Fit:
        if isinstance(self._prior, Dependent):
            cap = int(np.clip(1e11 / (len(data.u.low) * self._g.terms), 2e4, 5e5))
            mend = "give independent laws as coefficients, whose sampler suits any amount of data"
            return weigh(self._source(), data, settings, cap, mend)
        sampler = SeriesSampler(self._prior.laws, self._features(data), data.weights, settings)
        trace, diagnostics = run_chains(sampler, settings)
        return Fit(self.assemble(trace), diagnostics)

    def evidence(
        self, data: Observations, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        assert isinstance(self._prior, Independent), "weighted draws come with their evidence"
        return log_evidence(
            self._prior.laws, self._features(data), data.weights, rng, thread_count()
        )

    def chain(self, data: Observations, rng: np.random.Generator) -> Chain:
        if isinstance(self._prior, Dependent):
            return ResamplingChain(self._source(), 64, rng)
        return SeriesChain(self._prior.laws, self.sample_prior(1, rng), rng)

    def warn_of_conflict(self, data: Observations) -> None:
        def limits(data: Observations, p: Array, q: Array) -> tuple[Array, Array]:
            return self._prior.limits(
                (p @ self._g.means(data.u))[:, None] * (q @ self._h.means(data.v))
            )

        check_conflict(data, limits, self._name)

    @property
    def quick_prior_law(self) -> bool:  # type: ignore[override]
        return self._g.terms == 1

    def prior_law(
        self, question: Question, x: Margin, y: Margin, sampled: Callable[[], Law]
    ) -> Law | None:
        if not question.linear or isinstance(self._prior, Dependent):
            return None
        # The answers under independence and under each term alone give the whole affine map.
        corners = self._batch(np.eye(self._g.terms + 1)[:, 1:])
        answer = question.ask(JointDraws(corners, x, y))
        values = answer.values()
        if not np.isfinite(values).all():
            return None
        weights = values[1:] - values[0]
        weights[np.abs(weights) <= 1e-14 * np.abs(values[0])] = 0.0
        law = WeightedSum(values[0], weights, self._prior.laws, sampled, answer.error)
        law.axes = answer.axes
        return law

    def __repr__(self) -> str:
        return self._name
