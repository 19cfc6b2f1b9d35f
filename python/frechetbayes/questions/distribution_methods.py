"""The public questions about points, and about one variable given the other."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from .._types import Array, Seed
from ..data.coding import Coding
from ..data.pairs import points as coded_points
from ..draws.joint import JointDraws
from . import conditionals, points
from .question import Question

T = TypeVar("T")


class Pair(ABC, Generic[T]):
    """Draws of a joint law of two variables, to which a `Question` can be put."""

    @property
    def _draws(self) -> JointDraws:
        """The ``batch``, unless a subclass keeps something else under that name."""
        return self.batch  # type: ignore[attr-defined]

    @abstractmethod
    def _ask(self, question: Question) -> T: ...

    @property
    def _names(self) -> Sequence[Any]:
        return "x", "y"

    @property
    def _codings(self) -> Sequence[Coding]:
        return self._draws.x.coding, self._draws.y.coding

    def _points(self, x: Any, y: Any) -> tuple[Array, Array]:
        return coded_points(x, y, self._codings, self._names)


class DistributionMethods(Pair[T]):
    """Densities, distribution functions and conditional laws."""

    def pdf(self, x: Any, y: Any = None) -> T:
        """The joint density. Where a margin has an atom, it is a probability in that variable.

        Parameters
        ----------
        x, y : array_like
            The coordinates of points, which broadcast. Without ``y``, ``x`` is an array or a
            frame with two columns.

        Returns
        -------
        float, ndarray or Law
            The density at each point, or NaN where a coordinate is missing. A fixed joint law
            gives numbers, and a prior or posterior their `Law`.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).pdf([0.2, 0.7], 0.3)
        array([1.6, 0.4])
        """
        return self._ask(points.pdf(*self._points(x, y)))

    def logpdf(self, x: Any, y: Any = None) -> T:
        """The logarithm of `pdf`, which stays finite far in the tails.

        Parameters
        ----------
        x, y : array_like
            Points, as in `pdf`.

        Returns
        -------
        float, ndarray or Law
            The log density at each point.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> print(fb.Joint(fb.Independence(), (stats.norm(), stats.norm())).logpdf(40, 40).round(2))
        -1601.84
        """
        return self._ask(points.logpdf(*self._points(x, y)))

    def cdf(self, x: Any, y: Any = None) -> T:
        """The probability that both variables are at most their values, P(X <= x, Y <= y).

        Parameters
        ----------
        x, y : array_like
            Points, as in `pdf`.

        Returns
        -------
        float, ndarray or Law
            The probability at each point.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).cdf(0.5, 0.5))
        0.4
        """
        return self._ask(points.cdf(*self._points(x, y)))

    def sf(self, x: Any, y: Any = None) -> T:
        """The probability that both variables exceed their values, P(X > x, Y > y).

        Parameters
        ----------
        x, y : array_like
            Points, as in `pdf`.

        Returns
        -------
        float, ndarray or Law
            The probability at each point. It keeps its relative accuracy far in the tail.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> print(f"{fb.Joint(fb.Independence(), (stats.norm(), stats.norm())).sf(9, 9):.3g}")
        1.27e-38
        """
        return self._ask(points.sf(*self._points(x, y)))

    def conditional_cdf(self, value: Any, *, x: Any = None, y: Any = None) -> T:
        """The distribution function of one variable, given the other.

        Parameters
        ----------
        value : array_like
            Values of the variable that is not named.
        x, y : array_like
            The given values, which broadcast with ``value``. Name exactly one of the two.

        Returns
        -------
        float, ndarray or Law
            P(Y <= value | X = x), or P(X <= value | Y = y).

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).conditional_cdf(0.5, x=[0.2, 0.7])
        array([0.8, 0.2])
        """
        return self._ask(conditionals.conditional_cdf(value, x, y, self._codings))

    def conditional_ppf(self, q: Any, *, x: Any = None, y: Any = None) -> T:
        """The quantile of one variable, given the other: a quantile regression.

        Parameters
        ----------
        q : array_like
            Levels between 0 and 1.
        x, y : array_like
            The given values, which broadcast with ``q``. Name exactly one of the two.

        Returns
        -------
        float, ndarray or Law
            The quantiles of the variable that is not named. Only a fixed joint law can answer
            with labels of text.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).conditional_ppf(0.5, x=[0.2, 0.7])
        array([0.3125, 0.6875])
        """
        return self._ask(conditionals.conditional_ppf(q, x, y, self._codings))

    def conditional_mean(self, *, x: Any = None, y: Any = None) -> T:
        """The mean of one variable, given the other: the regression curve.

        Parameters
        ----------
        x, y : array_like
            The given values. Name exactly one of the two.

        Returns
        -------
        float, ndarray or Law
            The mean of the variable that is not named, which is infinite if it diverges.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).conditional_mean(x=[0.2, 0.7]).round(3)
        array([0.35, 0.65])
        """
        return self._ask(conditionals.conditional_mean(x, y, self._codings))

    def conditional_rvs(
        self, size: int, *, x: Any = None, y: Any = None, rng: Seed = None
    ) -> Array:
        """Random values of one variable, given the other.

        Parameters
        ----------
        size : int
            The number of replicates. Under a prior or posterior, each comes from one draw.
        x, y : array_like
            The given values. Name exactly one of the two.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        ndarray
            Its first axis runs over the replicates, and the others are those of the given values.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Independence().conditional_rvs(100, x=[0.2, 0.7], rng=0).shape
        (100, 2)
        """
        return conditionals.conditional_rvs(self._draws, size, x, y, rng, self._codings)
