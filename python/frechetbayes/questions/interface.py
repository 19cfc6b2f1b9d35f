"""The public questions that take a function, for any number of variables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from .._types import Array, Seed
from ..data.coding import Coding
from ..data.numbers import MAX_ELEMENTS, generator, integer
from .requests import Condition, Integral

T = TypeVar("T")

#: A user's function of one array for each variable.
Function = Callable[..., Any]


class Integrals(ABC, Generic[T]):
    """Probabilities, means, quantiles and shortfalls of a function of the variables."""

    @property
    def _codings(self) -> Sequence[Coding]:
        """How each variable's labels are held as numbers; empty if none has labels."""
        return ()

    @abstractmethod
    def _integral(self, request: Integral) -> T: ...

    def probability(
        self, event: Function | Sequence[Function], *, tolerance: float | None = None
    ) -> T:
        """The probability of an event.

        Parameters
        ----------
        event : callable, or a list of them
            It takes one array for each variable, and says for each point whether the event
            happens there. Write ``&``, ``|`` and ``~`` for and, or and not.
        tolerance : float, optional
            The relative error allowed in numerical integration. By default it is 1e-4, or 3% of
            the posterior sd if that is more. An `AccuracyWarning` says if it was not met.

        Returns
        -------
        float, ndarray or Law
            A fixed joint law gives a number, and a prior or posterior its `Law`. A list of events
            gives one element for each.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> joint = fb.Joint(fb.Independence(), (stats.expon(), stats.expon()))
        >>> print(joint.probability(lambda x, y: x + y > 5).round(3))
        0.04
        """
        return self._integral(Integral.of_events(event, tolerance, self._codings))

    def expect(self, f: Function, *, tolerance: float | None = None) -> T:
        """The mean of a function of the variables.

        Parameters
        ----------
        f : callable
            It takes one array for each variable, and gives one number for each point.
        tolerance : float, optional
            As in `probability`, relative to the mean of ``abs(f)``.

        Returns
        -------
        float or Law
            The mean, which is infinite if the integral diverges.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> import numpy as np
        >>> from scipy import stats
        >>> joint = fb.Joint(fb.Independence(), (stats.expon(), stats.expon()))
        >>> print(joint.expect(np.maximum).round(3))
        1.5
        """
        return self._integral(Integral.of_mean(f, tolerance, self._codings))

    def quantile(self, f: Function, q: Any, *, tolerance: float | None = None) -> T:
        """The quantile of a function of the variables; of a loss, its value at risk.

        Parameters
        ----------
        f : callable
            It takes one array for each variable, and gives one number for each point.
        q : array_like
            Levels strictly between 0 and 1.
        tolerance : float, optional
            As in `probability`.

        Returns
        -------
        float, ndarray or Law
            The least t with P(f <= t) >= q, in the shape of ``q``.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> joint = fb.Joint(fb.Independence(), (stats.expon(), stats.expon()))
        >>> print(joint.quantile(lambda x, y: x + y, 0.99).round(2))
        6.64
        """
        return self._integral(Integral.of_tail("quantile", f, q, tolerance, self._codings))

    def shortfall(self, f: Function, q: Any, *, tolerance: float | None = None) -> T:
        """The expected shortfall: the mean of a function over its highest ``1 - q`` of outcomes.

        Parameters
        ----------
        f : callable
            It takes one array for each variable, and gives one number for each point.
        q : array_like
            Levels strictly between 0 and 1.
        tolerance : float, optional
            As in `probability`.

        Returns
        -------
        float, ndarray or Law
            The shortfall in the shape of ``q``, which is infinite if the integral diverges.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> joint = fb.Joint(fb.Independence(), (stats.expon(), stats.expon()))
        >>> print(joint.shortfall(lambda x, y: x + y, 0.99).round(2))
        7.77
        """
        return self._integral(Integral.of_tail("shortfall", f, q, tolerance, self._codings))


class Conditional(Integrals[T]):
    """A joint law given an event or given some values, as ``given`` returns it.

    It answers `probability`, `expect`, `quantile`, `shortfall` and `rvs`. Functions still take
    every variable. Under a posterior each draw is conditioned by itself: the condition is a
    scenario to ask about, and is not data to learn from.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> stressed = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).given(lambda x, y: x > 0.5)
    >>> print(stressed.probability(lambda x, y: y > 0.5).round(3))
    0.8
    """

    @abstractmethod
    def _sample(self, size: int, rng: np.random.Generator) -> Array: ...

    def rvs(self, size: int, *, rng: Seed = None) -> Array:
        """Random rows that meet the condition.

        Parameters
        ----------
        size : int
            How many rows.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        ndarray of shape (size, variables)
            Under a posterior, the rows are spread evenly over its draws.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> rows = fb.Independence().given(lambda x, y: x + y > 1.9).rvs(100, rng=0)
        >>> print(rows.shape, rows.sum(axis=1).min() > 1.9)
        (100, 2) True
        """
        return self._sample(integer(size, "size", 0, MAX_ELEMENTS // 2), generator(rng))


class Decisions(Integrals[T]):
    """Adds the questions about scenarios and about shares of a risk."""

    @property
    @abstractmethod
    def _names(self) -> Sequence[Any]:
        """The name of each variable."""

    @abstractmethod
    def _given(self, condition: Condition) -> Conditional[T]: ...

    def given(self, condition: Function | Mapping[Any, Any]) -> Conditional[T]:
        """The joint law given an event, or given the values of some variables.

        Parameters
        ----------
        condition : callable or mapping
            An event, as in `probability`; or a mapping from the names or positions of variables
            to a value or an `Interval` each.

        Returns
        -------
        Conditional
            It answers `probability`, `expect`, `quantile`, `shortfall` and ``rvs``.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> joint = fb.Joint(fb.Independence(), (stats.expon(), stats.expon()))
        >>> print(joint.given(lambda x, y: x > 3).expect(lambda x, y: x + y).round(2))
        5.0
        >>> print(joint.given({"x": 3}).quantile(lambda x, y: x + y, 0.5).round(2))
        3.69
        """
        return self._given(Condition.checked(condition, self._names, self._codings))

    def allocation(self, q: Any, *, tolerance: float | None = None) -> T:
        """Each variable's share of the expected shortfall of their sum (Euler's allocation).

        It is the variable's mean over the highest ``1 - q`` of outcomes of the sum. Each draw of
        a posterior uses its own quantile of the sum.

        Parameters
        ----------
        q : array_like
            Levels strictly between 0 and 1.
        tolerance : float, optional
            As in `probability`.

        Returns
        -------
        ndarray or Law
            The shape of ``q``, and then an axis of the variables, along which the shares add up
            to ``shortfall(lambda *x: sum(x), q)``.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> joint = fb.Joint(fb.Independence(), (stats.norm(0, 1), stats.norm(0, 2)))
        >>> joint.allocation(0.99).round(2)
        array([1.19, 4.77])
        """
        request = Integral.of_tail("allocation", lambda *x: sum(x), q, tolerance, self._codings)
        return self._integral(request._replace(shape=(*request.shape, len(self._names))))
