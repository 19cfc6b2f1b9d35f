"""The protocols of a batch of margins, and of one known margin."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from .._types import Array
from ..data.coding import NUMBERS, Coding
from ..data.pairs import Column
from ..immutable import Immutable
from .intervals import Intervals


class MarginDraws(Immutable, ABC):
    """``size`` laws on the real line. A draw gives the same answers in every call and block."""

    #: The least value, greatest value and size of the sample, if no draw has mass beyond it.
    sample_range: tuple[float, float, int] | None = None

    #: What the values stand for.
    coding: Coding = NUMBERS

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of draws."""

    @property
    def footprint(self) -> int:
        """How many numbers one draw takes up while it answers."""
        return 1

    @property
    def parameters(self) -> dict[str, Array]:
        """Named quantities of each draw; the draw axis comes first."""
        return {}

    @property
    @abstractmethod
    def reference(self) -> "Margin":
        """A fixed law close to the mean of the draws, with mass wherever they can have it.

        Questions about a function cut the line into bins by its quantiles, take the mass of
        each bin from the draws, and spread that mass within the bin as this law does.
        """

    @abstractmethod
    def take(self, index: slice | Array) -> Self:
        """The draws at a slice or at an array of positions. It must be cheap."""

    @abstractmethod
    def cdf(self, t: Array) -> Array:
        """P(T <= t).

        Parameters
        ----------
        t : ndarray
            Values of the variable.

        Returns
        -------
        ndarray
            One answer for each element; a batch of draws has a row for each draw.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Empirical([1, 2, 2, 5]).cdf(2))
        0.75
        """

    @abstractmethod
    def sf(self, t: Array) -> Array:
        """P(T > t), to relative accuracy.

        Parameters
        ----------
        t : ndarray
            Values of the variable.

        Returns
        -------
        ndarray
            One answer for each element; a batch of draws has a row for each draw.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Empirical([1, 2, 2, 5]).sf(2))
        0.25
        """

    @abstractmethod
    def spans(self, t: Array) -> Intervals:
        """(P(T < t), P(T <= t)]: the part of [0, 1] that each value stands for."""

    @abstractmethod
    def log_density(self, t: Array) -> Array:
        """The log of the mass at an atom, and of the Lebesgue density elsewhere.

        Raises ValueError, pointing to ``.copula.pdf``, if the draws have no such density.
        """

    @abstractmethod
    def ppf(self, q: Array) -> Array:
        """The least t with cdf(t) >= q; the lower end of the support at q = 0.

        Parameters
        ----------
        q : ndarray
            Probabilities.

        Returns
        -------
        ndarray
            One answer for each element; a batch of draws has a row for each draw.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Empirical([1, 2, 2, 5]).ppf(0.5))
        2.0
        """

    def as_known(self) -> "Margin | None":
        """A batch of one as a known margin, if it has a better form than the general one."""
        return None

    def covered(self, column: Column) -> Intervals:
        """The part of [0, 1] that each observation stands for: a point, an atom or an interval."""
        spans = self.spans(column.high)
        if column.exact:
            return spans
        low = np.where(column.low == column.high, spans.low, self.cdf(column.low))
        return Intervals(np.minimum(low, spans.high), spans.high)


class Atoms(NamedTuple):
    """All of a discrete law: increasing values, and their probabilities, each above 0."""

    values: Array
    mass: Array


class Margin(MarginDraws):
    """One known law: a batch of one, whose methods work elementwise on any shape."""

    #: Whether the far tails are free of atoms, so that `sf` undoes `isf` there.
    smooth_tails = True

    @property
    def size(self) -> int:
        return 1

    @property
    def reference(self) -> "Margin":
        return self

    @property
    def atoms(self) -> Atoms | None:
        """The law as a table, if it is discrete and can be listed."""
        return None

    @cached_property
    def support(self) -> tuple[float, float]:
        """The least and the greatest value."""
        least, greatest = self.ppf(np.array([0.0, 1.0]))
        return float(least), float(greatest)

    def as_known(self) -> "Margin":
        return self

    @property
    def source(self) -> object:
        """What the user passed for this margin."""
        return self

    def take(self, index: slice | Array) -> Self:
        return self

    @abstractmethod
    def isf(self, q: Array) -> Array:
        """The least t with sf(t) <= q, accurate for tiny q.

        Parameters
        ----------
        q : ndarray
            Probabilities.

        Returns
        -------
        ndarray
            One answer for each element.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Empirical([1, 2, 2, 5]).isf(0.1))
        5.0
        """

    def quantile(self, below: Array, above: Array) -> Array:
        """The quantile at levels given as both ``below`` and ``above = 1 - below``."""
        upper = above < below
        values = np.empty(below.shape)
        values[upper], values[~upper] = self.isf(above[upper]), self.ppf(below[~upper])
        return values

    def at_logits(self, logits: Array) -> Array:
        """The quantiles at the levels that have these logits."""
        return self.quantile(special.expit(logits), special.expit(-logits))


class Uniform(Margin):
    """The uniform law on [0, 1]: the margin of every copula."""

    def cdf(self, t: Array) -> Array:
        return np.clip(t, 0.0, 1.0)

    def sf(self, t: Array) -> Array:
        return np.clip(1 - t, 0.0, 1.0)

    def spans(self, t: Array) -> Intervals:
        return Intervals.at(self.cdf(t))

    def log_density(self, t: Array) -> Array:
        return np.where((t >= 0) & (t <= 1), 0.0, -np.inf)

    def ppf(self, q: Array) -> Array:
        return q

    def isf(self, q: Array) -> Array:
        return 1 - q

    def __repr__(self) -> str:
        return "uniform on [0, 1]"


UNIFORM = Uniform()
