"""What inference needs of a margin, whether it is known, random or unknown."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ..data.coding import NUMBERS, Coding
from ..data.pairs import Column
from ..draws.intervals import Intervals
from ..draws.margin import Margin, MarginDraws
from ..inference.mcmc import Diagnostics
from ..inference.newton import Gaussian
from .cells import BootstrapCells, Cells
from .drawn import known
from .observed import observed_intervals
from .ranks import Ranks


class Observed(NamedTuple):
    """One variable's data: all its rows, and the index of those that have a partner."""

    column: Column
    paired: Array | slice = slice(None)
    #: What errors call it.
    name: str = "y"
    coding: Coding = NUMBERS
    #: The power to which each row's likelihood is raised, unless that is 1.
    weights: Array | None = None

    def present(self) -> tuple[Column, Array]:
        """The rows that say something, and their weights."""
        weights = np.ones(len(self.column.low)) if self.weights is None else self.weights
        kept = (weights > 0) & ~self.column.missing
        return (self.column, weights) if kept.all() else (self.column.take(kept), weights[kept])

    @property
    def uncensored(self) -> bool:
        """Whether every row is an exact value or a gap."""
        low, high = self.column
        return self.column.exact or bool(((low == high) | self.column.missing).all())

    @property
    def plain(self) -> bool:
        """Whether the rows are uncensored, and each counts once."""
        return self.weights is None and self.uncensored


class Coordinates(ABC):
    """A margin's posterior given its own column, as a law of a few real numbers.

    ``points`` has a row for each margin that is asked about, and so has the answer.
    """

    #: The mode of `log_density`, and the curvature there.
    gaussian: Gaussian
    #: Whether the rows' places are close to linear in the coordinates, over the whole posterior.
    linear = False

    @abstractmethod
    def log_prior(self, points: Array) -> Array:
        """Up to a constant."""

    @abstractmethod
    def log_density(self, points: Array) -> Array:
        """Of the posterior, up to a constant."""

    @abstractmethod
    def log_likelihood(self, points: Array, rows: Column) -> Array:
        """Of each row, up to a term that is the same at every point."""

    @abstractmethod
    def places(self, points: Array, rows: Column) -> Intervals:
        """The part of [0, 1] that each row stands for."""

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> Array:
        """Points from the posterior."""

    def recentred(self, points: Array, mode: Array) -> Array:
        """Draws whose spread has been changed, shifted to undo what that did to the mean law."""
        return points

    @abstractmethod
    def draws(self, points: Array, rng: np.random.Generator) -> MarginDraws:
        """The margins at some points, with fresh draws of whatever those leave open."""


class Variable(ABC):
    """A margin's posterior given its own column, before the copula has a say.

    Every variable can `sample`. To be sampled together with a copula it offers `cells`,
    `coordinates` or `redraw`; chains use the first that it has. The fast approximation, and rows
    that are no random sample, need `coordinates`.
    """

    #: Whether the margin is uncertain.
    moves = True
    #: Whether nothing is assumed of the margin.
    unknown = False
    #: Whether `sample` is exact and cheap, so that no draws need to be kept.
    conjugate = False
    #: Whether the draws need `completed` before they answer questions.
    lacks_tails = False
    #: The law whose questions have closed forms: a `Margin` or a `DirichletMeasure`.
    exact: Any = None
    #: The mean of the draws, where it has a closed form.
    mean: Margin | None = None

    def __init__(self, observed: Observed) -> None:
        self.observed = observed

    @cached_property
    def rows(self) -> Column:
        """The rows that have a partner."""
        return self.observed.column.take(self.observed.paired)

    @property
    def pairs(self) -> int:
        return len(self.rows.low)

    @cached_property
    def ranks(self) -> Ranks:
        """The distinct observations of the column, and which of them each pair has."""
        return Ranks.of_column(self.observed.column, self.observed.paired)

    @property
    def places(self) -> Intervals | Ranks | None:
        """The pairs as a rank likelihood takes them, if the margin is known or unknown."""
        return None

    @abstractmethod
    def sample(self, size: int, rng: np.random.Generator) -> MarginDraws:
        """Draws given the column alone."""

    def cells(self) -> Cells | None:
        """The posterior as cells, whose local moves cope with any copula."""
        return None

    @cached_property
    def coordinates(self) -> Coordinates | None:
        """The posterior through a few real numbers."""
        return None

    @cached_property
    def bootstrap(self) -> BootstrapCells | None:
        """The posterior, if it is the Bayesian bootstrap of the column's rows."""
        return None

    def redraw(self, current: Margin | None, rng: np.random.Generator) -> Margin:
        """A move that is reversible given the column alone, for the copula to accept or reject."""
        return known(self.sample(1, rng))

    def completed(self, draws: MarginDraws, levels: Array) -> MarginDraws:
        """Posterior draws with their tails, picked by uniform ``levels`` of shape (2, size, 3)."""
        return draws

    @abstractmethod
    def report(
        self, draws: MarginDraws | None, diagnostics: Diagnostics, size: int, seed: int
    ) -> Any:
        """What a posterior's ``margins`` hold. A `conjugate` variable may get no ``draws``."""


class MarginModel(ABC):
    """What is known or assumed of one variable's law, before any data."""

    #: The law, if it is known.
    known: Margin | None = None
    #: What its values stand for; None leaves that to the data.
    coding: Coding | None = NUMBERS

    @property
    def has_coordinates(self) -> bool:
        """Whether its variable has `Variable.coordinates`, or needs none."""
        return self.known is not None

    @property
    def least_pairs(self) -> int:
        """With fewer pairs, Laplace's method in its coordinates is too rough."""
        return 20

    def as_model(self) -> "MarginModel":
        """Whatever has this method may be a margin of a `Joint`."""
        return self

    @abstractmethod
    def observe(self, observed: Observed) -> Variable:
        """The posterior given a column that has passed `check`."""

    @abstractmethod
    def check(self, new: Column, whole: Observed) -> None:
        """Refuse ``new`` values that it cannot produce, and warn if the ``whole`` misfits."""

    def results(self, posterior: Any) -> dict[str, Any]:
        """The attributes that a `MarginPosterior` of this margin has, beside the questions."""
        return {}

    def note(self, report: Any) -> str:
        """How a summary ends the sentence "The margin of x was", given `Variable.report`."""
        return f"random: {report!r}"


class _KnownVariable(Variable):
    moves, conjugate = False, True
    exact: Margin

    def __init__(self, margin: Margin, observed: Observed) -> None:
        super().__init__(observed)
        self.exact = self.mean = margin

    @cached_property
    def places(self) -> Intervals:
        return self.exact.covered(self.rows)

    @cached_property
    def ranks(self) -> Ranks:
        return Ranks.of_column(Column(*self.places), slice(None))

    def sample(self, size: int, rng: np.random.Generator) -> Margin:
        return self.exact

    def report(
        self, draws: MarginDraws | None, diagnostics: Diagnostics, size: int, seed: int
    ) -> Any:
        return self.exact.source


class Known(MarginModel):
    """A margin that is held fixed."""

    known: Margin

    def __init__(self, margin: Margin) -> None:
        self.known, self.coding = margin, margin.coding

    def observe(self, observed: Observed) -> Variable:
        return _KnownVariable(self.known, observed)

    def check(self, new: Column, whole: Observed) -> None:
        observed_intervals(self.known, new, whole.name)

    def note(self, report: Any) -> str:
        return f"held fixed: {self!r}"

    def __repr__(self) -> str:
        return repr(self.known)
