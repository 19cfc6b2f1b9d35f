"""What inference needs of a prior on copulas, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from .._types import Array
from ..copulas.base import Copula
from ..draws.copula import CopulaDraws
from ..draws.intervals import Intervals, Observations
from ..draws.margin import Margin, MarginDraws
from ..laws.base import Law
from ..margins.ranks import Ranks
from ..questions.question import Question
from .mcmc import Diagnostics, Settings

#: The log of a prior's density over that of the prior which it tilts, for each of some copulas.
Tilt = Callable[[CopulaDraws], Array]


class Fit(NamedTuple):
    """Posterior draws, one chain after the other, and their diagnostics.

    Attributes
    ----------
    draws : CopulaDraws or None
        The copulas. None if the data left the copula as it was.
    diagnostics : Diagnostics
        How the draws were made, and how far they can be trusted.
    evidence : tuple of float, or None
        The log Bayes factor against independence and its error, if they came on the way.
    margins : tuple of MarginDraws or None
        For x and for y, draw for draw with the copulas. None stands for a margin that is known,
        or that has a conjugate posterior of its own.
    """

    draws: CopulaDraws | None
    diagnostics: Diagnostics
    evidence: tuple[float, float] | None = None
    margins: tuple[MarginDraws | None, MarginDraws | None] = (None, None)


class Chain(Protocol):
    """One chain on copulas, whose data may change between steps as the margins move."""

    @property
    def copula(self) -> CopulaDraws:
        """The current state as a batch of one: its density is the likelihood of the margins."""

    def step(self, data: Observations, tune: bool) -> None:
        """Make one transition that leaves the posterior given ``data`` invariant.

        Row i of ``data`` is the same observation in every call, unless the prior has a declared
        grid. ``tune`` is true in warm-up.
        """

    def record(self) -> dict[str, Array]:
        """The current state for `CopulaModel.assemble`, with the entry "monitor" of a trace."""


class Approximation(Protocol):
    """A posterior of the copula as a Gaussian law of p coefficients, with its draws."""

    @property
    def precision(self) -> Array:
        """Of the posterior, of shape (p, p)."""

    @property
    def prior_precision(self) -> Array:
        """Of shape (p, p)."""

    @property
    def deviations(self) -> Array:
        """Each draw's coefficients less their mean, of shape (draws, p)."""

    def scores(self, data: Observations) -> Array:
        """The gradient of each rectangle's log-likelihood at the mean, of shape (rows, p)."""

    def shifted(self, shifts: Array) -> CopulaDraws:
        """The draws, with a row of ``shifts`` added to the coefficients of each."""


class Drawn(NamedTuple):
    """A prior's or a posterior's copulas, from which `CopulaModel.results` are read."""

    copulas: Callable[[], CopulaDraws]
    diagnostics: Diagnostics
    #: Turns one value for each draw into their law.
    law: Callable[[Array], Law]
    #: Whether these are posterior draws.
    fitted: bool


class CopulaModel(ABC):
    """A distribution over copulas. It holds no data: ``data`` is always all that has been seen.

    A new prior supplies the abstract methods. The others have defaults.
    """

    #: The batch of one, if the copula is not random at all.
    fixed: CopulaDraws | None = None
    #: Whether it is fixed at independence, so that the pairs say nothing of it or of the margins.
    independent = False
    #: Whether it has `approximate`.
    approximates = False
    #: Whether `prior_law` is quick and smooth enough to be integrated over a margin.
    quick_prior_law = False
    #: If there is one, the methods that take data leave it out, and their draws are reweighted.
    tilt: Tilt | None = None
    #: The number of `prior_draws`, if they differ.
    size = 0

    @property
    @abstractmethod
    def prior_draws(self) -> CopulaDraws:
        """The draws that answer questions before any data."""

    @abstractmethod
    def sample_prior(self, size: int, rng: np.random.Generator) -> CopulaDraws:
        """Independent draws from the prior."""

    @abstractmethod
    def seeded(self, size: int, seed: int) -> "CopulaModel":
        """This model, with so many `prior_draws` from this seed."""

    @abstractmethod
    def infer(self, data: Observations, settings: Settings) -> Fit:
        """``settings.size`` draws from the posterior given at least one observation."""

    @abstractmethod
    def evidence(
        self, data: Observations, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        """The log Bayes factor against independence, and its standard error."""

    @abstractmethod
    def chain(self, data: Observations, rng: np.random.Generator) -> Chain:
        """A chain to alternate with moves on the margins; ``data`` is where they start."""

    @abstractmethod
    def assemble(self, records: dict[str, Array]) -> CopulaDraws:
        """The batch of the states from `Chain.record`, stacked on a first axis."""

    def condense(self, data: Observations) -> Observations:
        """Observations with the same likelihood that take less room, such as counted cells."""
        return data

    def declared_grid(self) -> tuple[Array, Array] | None:
        """The x and y edges of a fixed grid, which ``update_counts`` needs."""
        return None

    def approximate(self, data: Observations, settings: Settings) -> tuple[Fit, Approximation]:
        """`infer`, for counts that need not be whole, with the Gaussian approximation."""
        raise NotImplementedError

    def rank_likelihood(self) -> "RankLikelihood | None":
        """A faster way than `chain` under unknown margins, if the prior has one."""
        return None

    def alternatives(
        self, data: Observations, settings: Settings
    ) -> list[tuple["CopulaModel", float, float]] | None:
        """For a mixture of priors that no `chain` can cross, those that matter for ``data``.

        Each comes with its log prior probability and its log evidence.
        """
        return None

    def warn_of_conflict(self, data: Observations) -> None:  # noqa: B027
        """Warn if the data clearly show a dependence that this prior cannot hold."""

    def prior_law(
        self, question: Question, x: Margin, y: Margin, sampled: Callable[[], Law]
    ) -> Law | None:
        """The closed form of an answer before any data, under known margins; or None."""
        return None

    def as_copula(self, draw: CopulaDraws) -> Copula:
        """The public object for one of this prior's draws, or for a mixture of them."""
        return Copula.of(draw)

    def results(self, drawn: Drawn) -> object:
        """An object whose attributes the prior and all its posteriors have as their own."""
        return None


class RankLikelihood(Protocol):
    """A prior's own inference from ranks, which stand for each margin that is unknown."""

    def infer_ranks(self, x: Intervals | Ranks, y: Intervals | Ranks, settings: Settings) -> Fit:
        """Draws of the copula, and of each unknown margin."""

    def rank_evidence(
        self, x: Intervals | Ranks, y: Intervals | Ranks, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        """The log Bayes factor against independence, and its standard error."""
