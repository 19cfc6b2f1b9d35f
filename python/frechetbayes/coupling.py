"""The two kinds of object that answer questions about a pair: fixed and random couplings."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ._types import Array, Numbers, Seed
from .data.frames import as_table
from .data.numbers import MAX_ELEMENTS, generator, integer
from .draws.binned import mixture
from .draws.joint import JointDraws
from .ensemble import Ensemble
from .immutable import Immutable
from .laws.base import Law
from .questions import integrals
from .questions.dependence_methods import DependenceMethods
from .questions.distribution_methods import DistributionMethods
from .questions.given import PairConditional
from .questions.interface import Conditional, Decisions, Function
from .questions.question import Answer, Question, fingerprint
from .questions.requests import Condition, Integral
from .report.checks import PredictiveCheck, datatree, predictive_check
from .report.data_summary import DataSummary
from .report.summary import Summary, summarise

T = TypeVar("T")

#: A summary speaks of ties if two rows share a value of a variable more often than this.
_NOTABLE_TIES = 0.05


class Questions(Immutable, DistributionMethods[T], DependenceMethods[T], Decisions[T]):
    """What can be asked of a joint law of two variables, X and Y."""

    def _integral(self, request: Integral) -> T:
        return self._ask(integrals.question(request, names=self._names))

    def _given(self, condition: Condition) -> Conditional[T]:
        return PairConditional(self._ask, self._draws, condition, self._codings)

    def _plot(self, record: DataSummary, kind: str, scale: str, ax: Any) -> Any:
        from .report import plot

        return plot.coupling(self._draws, record, kind, scale, ax)


class Coupling(Questions[Numbers]):
    """One fixed joint law of two variables, used like a SciPy distribution.

    It answers every question with numbers. Fixed copulas are couplings, and so are a `Joint` of
    one with known margins, and each draw of a posterior.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> from scipy import stats
    >>> coupling = fb.Joint(fb.Comonotone(), (stats.norm(), stats.norm()))
    >>> print(coupling.cdf(0, 1))
    0.5
    """

    def _ask(self, question: Question) -> Numbers:
        return question.ask(self._draws).values()[0]

    def rvs(self, size: int, *, rng: Seed = None) -> Array:
        """Independent random pairs.

        Parameters
        ----------
        size : int
            How many pairs.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        ndarray of shape (size, 2)

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Independence().rvs(100, rng=0).shape
        (100, 2)
        """
        copulas, x, y = self._draws
        pairs = copulas.sample(integer(size, "size", 0, MAX_ELEMENTS // 2), generator(rng))[0]
        if not self._draws.uniform_margins:
            pairs[:, 0], pairs[:, 1] = x.ppf(pairs[None, :, 0])[0], y.ppf(pairs[None, :, 1])[0]
        if x.coding.labels or y.coding.labels:
            return as_table(pairs, (None, None), self._codings, "")
        return pairs

    def plot(self, *, scale: str = "data", ax: Any = None) -> Any:
        """Draw the density.

        Parameters
        ----------
        scale : {"data", "uniform", "normal"}
            The axes show the variables, their cdfs, or the normal scores of those.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import frechetbayes as fb
        >>> figure = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).plot(scale="normal")
        """
        return self._plot(DataSummary(), "density", scale, ax)


class RandomCoupling(Questions[Law], Ensemble[Coupling]):
    """A prior or a posterior over joint laws of two variables.

    It is a sequence of equally likely draws, each a `Coupling`. It answers the questions of a
    coupling under the same names, each with the `Law` of the answer over the draws.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> prior = fb.PermutationMixture(2, concentration=2)
    >>> print(len(prior), prior.cdf(0.5, 0.5).mean().round(2))
    4000 0.25
    """

    _record = DataSummary()

    @abstractmethod
    def coupling(self, draw: JointDraws) -> Coupling:
        """The public object for a batch of one, whose margins are known or belong to it."""

    def _closed_form(self, question: Question, sampled: Callable[[], Law]) -> Law | None:
        """The exact law of an answer, where there is one."""
        return None

    def notes(self) -> list[str]:
        """What the summary says of the margins and of the data."""
        return ["Both margins were held fixed: uniform on [0, 1]."]

    @property
    def _names(self) -> Sequence[Any]:
        return [name or default for name, default in zip(self._record.names, "xy", strict=True)]

    @cached_property
    def _origin(self) -> Hashable:
        """Tells these draws from another posterior's. A posterior's copula shares it."""
        return fingerprint(self._draws)

    def _ask(self, question: Question) -> Law:
        def sampled() -> Law:
            return self._law(question.ask(self._draws))

        exact = self._closed_form(question, sampled)
        return question.labelled(sampled() if exact is None else exact, self._codings)

    def _law(self, answer: Answer | Array) -> Law:
        """The law of one value for each draw."""
        answer = answer if isinstance(answer, Answer) else Answer.of(answer)
        return answer.law(len(self), self.diagnostics.chains, self.diagnostics.ess, self._origin)

    def __len__(self) -> int:
        return self._draws.size

    def _draw(self, position: int) -> Coupling:
        return self.coupling(self._draws.take(np.array([position])))

    @property
    def _has_data(self) -> bool:
        return self._record.total > 0

    def predictive(self) -> Coupling:
        """The law of the next pair, which is the average of the draws.

        Returns
        -------
        Coupling
            It answers with plain numbers, which allow for the uncertainty about the joint law.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.PermutationMixture(2, concentration=2).predictive().cdf(0.5, 0.5).round(2))
        0.25
        """
        return self._predictive

    @cached_property
    def _predictive(self) -> Coupling:
        return self.coupling(mixture(self._draws))

    def _varying(self) -> dict[str, Array]:
        """The parameters that differ between draws."""
        return {name: v for name, v in self._draws.parameters.items() if (v != v[0]).any()}

    def _has_ties(self) -> bool:
        """Whether a variable has many ties, and neither is constant."""
        shares = []
        for low, high in (self._record.x, self._record.y):
            counts = np.unique(low[low == high], return_counts=True)[1]
            shares.append(counts @ (counts - 1) / max(counts.sum() * (counts.sum() - 1), 1))
        return bool(_NOTABLE_TIES < max(shares) < 1)

    def summary(self) -> Summary:
        """A table of the dependence and the parameters, with the diagnostics and any caveats.

        Returns
        -------
        str
            It prints as text in a terminal, and shows as a table in a notebook.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> "Kendall's tau" in fb.PermutationMixture(2, concentration=2).summary()
        True
        """
        laws = {"Spearman's rho": self.spearman_rho(), "Kendall's tau": self.kendall_tau()}
        notes = self.notes()
        if self._has_ties():
            laws["Spearman's rho, observed"] = self.spearman_rho(observed=True)
            laws["Kendall's tau-b, observed"] = self.kendall_tau(observed=True)
            notes.append(
                "The data have ties. The first rho and tau are those of the latent copula, which "
                "joins continuous variables behind them; the observed ones are the data's own."
            )
        laws |= {name: self._law(v) for name, v in self._varying().items() if v.ndim == 1}
        return summarise(repr(self), self._record, notes, laws, self.diagnostics)

    def plot(self, kind: str = "density", *, scale: str = "data", ax: Any = None) -> Any:
        """Draw the mean density, or its uncertainty, under the data.

        Parameters
        ----------
        kind : {"density", "uncertainty"}
            The mean of the draws' densities, or their sd divided by that mean.
        scale : {"data", "uniform", "normal"}
            The axes show the variables, their cdfs, or the normal scores of those.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import frechetbayes as fb
        >>> figure = fb.PermutationMixture(2, concentration=2).plot("uncertainty")
        """
        return self._plot(self._record, kind, scale, ax)

    def predictive_check(
        self, statistic: Function | None = None, *, replicates: int = 400, rng: Seed = None
    ) -> PredictiveCheck:
        """Compare a statistic of the data with its values in data simulated from the posterior.

        Parameters
        ----------
        statistic : callable, optional
            It takes the columns x and y, and gives a number. By default the statistics are those
            of the ranks that a poor copula would get wrong: the correlation, the share in each
            corner, and the asymmetry.
        replicates : int, default 400
            The number of simulated data sets.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        PredictiveCheck
            It prints as a table. A small p-value says that the model does not fit.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> pairs = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).rvs(50, rng=0)
        >>> posterior = fb.PermutationMixture(2, concentration=2).update(pairs, rng=0)
        >>> check = posterior.predictive_check(replicates=50, rng=0)
        """
        return predictive_check(self._draws, self._record, statistic, replicates, rng)

    def to_datatree(self) -> Any:
        """The draws of the dependence and of the parameters, for ArviZ. It needs xarray.

        Returns
        -------
        xarray.DataTree

        Examples
        --------
        >>> import frechetbayes as fb
        >>> tree = fb.PermutationMixture(2, concentration=2).update([0.2], [0.3]).to_datatree()
        >>> "kendall_tau" in tree["posterior"]
        True
        """
        values = {
            "spearman_rho": self.spearman_rho().draws,
            "kendall_tau": self.kendall_tau().draws,
        }
        return datatree(values | self._varying(), self._draws, self._record, self.diagnostics)
