"""The questions, and the two kinds of object that answer them: fixed and random couplings."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from ._types import Array, Numbers, Seed
from .data.numbers import MAX_ELEMENTS, generator, integer
from .draws.binned import mixture
from .draws.joint import JointDraws
from .ensemble import Ensemble
from .immutable import Immutable
from .laws.base import Law
from .questions import conditionals, dependence, integrals, points, risk
from .questions.question import Answer, Question
from .report.checks import PredictiveCheck, datatree, predictive_check
from .report.data_summary import DataSummary
from .report.summary import Summary, summarise

T = TypeVar("T")

Function = Callable[[Array, Array], Any]


class Questions(Immutable, ABC, Generic[T]):
    """What can be asked of a joint law of X and Y.

    A fixed coupling answers with numbers and arrays; a prior or posterior, with a `Law`. Points
    broadcast, one array or frame with two columns may stand for ``x, y``, and a missing
    coordinate gives NaN. A function of (x, y) must be vectorised.

    ``tolerance`` is the error allowed in numerical integration, relative to the mean absolute
    value. By default it is 1e-4, or 3% of the posterior sd if that is more.
    """

    @property
    @abstractmethod
    def _draws(self) -> JointDraws: ...

    @abstractmethod
    def _ask(self, question: Question) -> T: ...

    def pdf(self, x: Any, y: Any = None) -> T:
        """The density: it counts at a margin's atoms, and is Lebesgue elsewhere."""
        return self._ask(points.pdf(x, y))

    def logpdf(self, x: Any, y: Any = None) -> T:
        """The logarithm of `pdf`, which stays finite far in the tails."""
        return self._ask(points.logpdf(x, y))

    def cdf(self, x: Any, y: Any = None) -> T:
        """P(X <= x, Y <= y)."""
        return self._ask(points.cdf(x, y))

    def sf(self, x: Any, y: Any = None) -> T:
        """P(X > x, Y > y), to relative accuracy far in the tail."""
        return self._ask(points.sf(x, y))

    def probability(
        self, event: Function | Sequence[Function], *, tolerance: float | None = None
    ) -> T:
        """The probability that ``event(X, Y)`` is true; a list of events gives their joint law."""
        return self._ask(integrals.probability(event, tolerance))

    def expect(self, f: Function, *, tolerance: float | None = None) -> T:
        """The mean of ``f(X, Y)``; infinite if it diverges."""
        return self._ask(integrals.expect(f, tolerance))

    def quantile(self, f: Function, q: Any, *, tolerance: float | None = None) -> T:
        """The least t with P(f(X, Y) <= t) >= q: the value at risk."""
        return self._ask(integrals.tail_measure("quantile", f, q, tolerance))

    def shortfall(self, f: Function, q: Any, *, tolerance: float | None = None) -> T:
        """The mean of the upper ``1 - q`` of the law of ``f(X, Y)``; infinite if it diverges."""
        return self._ask(integrals.tail_measure("shortfall", f, q, tolerance))

    def conditional_cdf(self, value: Any, *, x: Any = None, y: Any = None) -> T:
        """P(Y <= value | X = x), or P(X <= value | Y = y): name one of the two."""
        return self._ask(conditionals.conditional_cdf(value, x, y))

    def conditional_ppf(self, q: Any, *, x: Any = None, y: Any = None) -> T:
        """The quantile at level ``q`` of the other variable, given the one that is named."""
        return self._ask(conditionals.conditional_ppf(q, x, y))

    def conditional_mean(self, *, x: Any = None, y: Any = None) -> T:
        """The regression curve: the mean of the other variable, given the one that is named."""
        return self._ask(conditionals.conditional_mean(x, y))

    def conditional_rvs(
        self, size: int, *, x: Any = None, y: Any = None, rng: Seed = None
    ) -> Array:
        """Values of the other variable, of shape (size, *shape of the given values).

        Under a prior or posterior each replicate comes from one draw of the joint law.
        """
        return conditionals.conditional_rvs(self._draws, size, x, y, rng)

    def spearman_rho(self) -> T:
        """Spearman's rho of the copula."""
        return self._ask(dependence.summary("spearman_rho"))

    def kendall_tau(self) -> T:
        """Kendall's tau of the copula."""
        return self._ask(dependence.summary("kendall_tau"))

    def mutual_information(self) -> T:
        """The mutual information of the copula, in nats."""
        return self._ask(dependence.summary("mutual_information"))

    def tail_dependence(self, q: Any) -> T:
        """P(V > q | U > q) for q above 1/2, and P(V <= q | U <= q) below, under the copula."""
        return self._ask(risk.tail_dependence(q))

    def return_period(self, x: Any, y: Any, kind: str, *, rate: float = 1) -> T:
        """The mean time between events beyond (x, y), at ``rate`` events per unit of time.

        ``kind`` says what is beyond: "and" (both exceed), "or" (either does), or "kendall"
        (the joint cdf at the event exceeds that at the point).
        """
        return self._ask(risk.return_period(x, y, kind, rate))

    def contour(self, period: float, kind: str, *, rate: float = 1, points: int = 50) -> T:
        """Points with this `return_period`, of shape (points, 2), by increasing x.

        Each lies on a fixed ray in the margins' tail probabilities, so the points of different
        draws correspond, and their intervals form a band.
        """
        return self._ask(risk.contour(period, kind, rate, points))

    def mass(self, k: int | None = None) -> T:
        """The copula's probabilities on k × k equal cells, or on its own grid; x picks the row."""
        return self._ask(dependence.mass(k))

    @property
    def x_edges(self) -> Array:
        """The edges of the rows of a declared grid."""
        return self._edges(0)

    @property
    def y_edges(self) -> Array:
        """The edges of the columns of a declared grid."""
        return self._edges(1)

    def _edges(self, axis: int) -> Array:
        if (grid := self._draws.copulas.grid) is None:
            raise AttributeError(f"{self!r} has no declared grid")
        return grid[axis].copy()

    def _plot(self, record: DataSummary, kind: str, scale: str, ax: Any) -> Any:
        from .report import plot

        return plot.coupling(self._draws, record, kind, scale, ax)


class Coupling(Questions[Numbers]):
    """One fixed joint law, used like a SciPy distribution."""

    def _ask(self, question: Question) -> Numbers:
        return question.ask(self._draws).values()[0]

    def rvs(self, size: int, *, rng: Seed = None) -> Array:
        """Independent pairs, of shape (size, 2)."""
        copulas, x, y = self._draws
        pairs = copulas.sample(integer(size, "size", 0, MAX_ELEMENTS // 2), generator(rng))[0]
        if not self._draws.uniform_margins:
            pairs[:, 0], pairs[:, 1] = x.ppf(pairs[None, :, 0])[0], y.ppf(pairs[None, :, 1])[0]
        return pairs

    def plot(self, *, scale: str = "data", ax: Any = None) -> Any:
        """The density on the "data", "uniform" or "normal" scale, as a Matplotlib figure."""
        return self._plot(DataSummary(), "density", scale, ax)


class RandomCoupling(Questions[Law], Ensemble[Coupling]):
    """A prior or a posterior over joint laws. Every question has a `Law` for its answer."""

    _record = DataSummary()

    @abstractmethod
    def _coupling(self, draw: JointDraws) -> Coupling:
        """The public object for a batch of one, whose margins are known or belong to it."""

    def _closed_form(self, question: Question, sampled: Callable[[], Law]) -> Law | None:
        """The exact law of an answer, where there is one."""
        return None

    def _margin_notes(self) -> list[str]:
        """What the summary says of the margins."""
        return ["Both margins were held fixed: uniform on [0, 1]."]

    def _ask(self, question: Question) -> Law:
        def sampled() -> Law:
            return self._law(question.ask(self._draws))

        exact = self._closed_form(question, sampled)
        return question.labelled(sampled() if exact is None else exact)

    def _law(self, answer: Answer | Array) -> Law:
        """The law of one value for each draw."""
        answer = answer if isinstance(answer, Answer) else Answer.of(answer)
        return answer.law(len(self), self.diagnostics.chains, self.diagnostics.ess)

    def __len__(self) -> int:
        return self._draws.size

    def _draw(self, position: int) -> Coupling:
        return self._coupling(self._draws.take(np.array([position])))

    @property
    def _has_data(self) -> bool:
        return self._record.total > 0

    def predictive(self) -> Coupling:
        """The mixture of the draws: the law of the next pair, for one figure to decide by."""
        return self._predictive

    @cached_property
    def _predictive(self) -> Coupling:
        return self._coupling(mixture(self._draws))

    def _varying(self) -> dict[str, Array]:
        """The parameters that differ between draws."""
        return {name: v for name, v in self._draws.parameters.items() if (v != v[0]).any()}

    def summary(self) -> Summary:
        """A table of the dependence and the parameters, with the diagnostics and any caveats."""
        laws = {"Spearman's rho": self.spearman_rho(), "Kendall's tau": self.kendall_tau()}
        laws |= {name: self._law(v) for name, v in self._varying().items() if v.ndim == 1}
        return summarise(repr(self), self._record, self._margin_notes(), laws, self.diagnostics)

    def plot(self, kind: str = "density", *, scale: str = "data", ax: Any = None) -> Any:
        """The mean "density" with the data, or its "uncertainty", as a Matplotlib figure.

        ``scale`` is "data", "uniform" or "normal" (normal scores).
        """
        return self._plot(self._record, kind, scale, ax)

    def predictive_check(
        self, statistic: Function | None = None, *, replicates: int = 400, rng: Seed = None
    ) -> PredictiveCheck:
        """Compare ``statistic(x, y)`` of the data with its value in data sets from the posterior.

        By default the statistics are those of the ranks that a poor copula would get wrong: the
        correlation, the share in each corner, and the asymmetry.
        """
        return predictive_check(self._draws, self._record, statistic, replicates, rng)

    def to_datatree(self) -> Any:
        """The draws of the dependence and the parameters, in ArviZ's input format."""
        values = {
            "spearman_rho": self.spearman_rho().draws,
            "kendall_tau": self.kendall_tau().draws,
        }
        return datatree(values | self._varying(), self._draws, self._record, self.diagnostics)
