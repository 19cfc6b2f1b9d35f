"""The public questions about the strength of the dependence, and about joint extremes."""

from typing import Any

from .._types import Array
from . import dependence, risk
from .distribution_methods import Pair, T


class DependenceMethods(Pair[T]):
    """Rank correlations, cell masses, return periods and contours."""

    def spearman_rho(self, *, observed: bool = False) -> T:
        """Spearman's rank correlation.

        Parameters
        ----------
        observed : bool, default False
            It matters only if a variable has ties, as counts and ratings do. By default the
            answer is that of the copula, which joins the latent continuous variables behind
            them. With True it is the correlation of the variables' own mid-ranks, which
            `scipy.stats.spearmanr` estimates.

        Returns
        -------
        float or Law
            A value between -1 and 1.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> joint = fb.Joint(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]), [stats.bernoulli(0.5)] * 2)
        >>> print(joint.spearman_rho().round(2), joint.spearman_rho(observed=True).round(2))
        0.45 0.6
        """
        return self._ask((dependence.observed if observed else dependence.summary)("spearman_rho"))

    def kendall_tau(self, *, observed: bool = False) -> T:
        """Kendall's rank correlation.

        Parameters
        ----------
        observed : bool, default False
            As in `spearman_rho`. With True the answer is the variables' own tau-b, which
            `scipy.stats.kendalltau` estimates.

        Returns
        -------
        float or Law
            A value between -1 and 1.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).kendall_tau().round(2))
        0.3
        """
        return self._ask((dependence.observed if observed else dependence.summary)("kendall_tau"))

    def mutual_information(self) -> T:
        """The mutual information of the copula, which measures dependence of any shape.

        Returns
        -------
        float or Law
            The information in nats. It is 0 only under independence.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).mutual_information().round(3))
        0.193
        """
        return self._ask(dependence.summary("mutual_information"))

    def tail_dependence(self, q: Any) -> T:
        """The probability that one variable is beyond its q-quantile, given that the other is.

        Parameters
        ----------
        q : array_like
            Levels above 1/2 ask about the upper tails, and levels below it about the lower.

        Returns
        -------
        float, ndarray or Law
            P(V > q | U > q) or P(V <= q | U <= q) under the copula, in the shape of ``q``.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Independence().tail_dependence([0.05, 0.99]).round(3)
        array([0.05, 0.01])
        """
        return self._ask(risk.tail_dependence(q))

    def return_period(self, x: Any, y: Any, kind: str, *, rate: float = 1) -> T:
        """The mean time between events that lie beyond a point.

        Parameters
        ----------
        x, y : array_like
            The coordinates of points, which broadcast.
        kind : {"and", "or", "kendall"}
            An event is beyond the point if both variables exceed it, if either does, or if the
            joint cdf is higher at the event than at the point.
        rate : float, default 1
            The number of independent events in a unit of time.

        Returns
        -------
        float, ndarray or Law
            The period at each point. Its posterior is very skewed, so report the median.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Independence().return_period(0.9, 0.9, "and", rate=4).round(1))
        25.0
        """
        return self._ask(risk.return_period(*self._points(x, y), kind, rate))

    def contour(self, period: float, kind: str, *, rate: float = 1, points: int = 50) -> T:
        """The curve beyond which an event falls once in a period.

        Parameters
        ----------
        period : float
            The mean time between such events. One event has the probability
            p = 1 / (period × rate) of being one.
        kind : {"and", "or", "kendall", "iform", "highest-density"}
            The first three give the points with this `return_period`, by increasing x. The last
            two give a closed curve, anticlockwise from the largest x. "iform" is the contour of
            the inverse first-order reliability method, which conditions y on x.
            "highest-density" surrounds the densest region that has the probability 1 - p.
        rate : float, default 1
            The number of independent events in a unit of time.
        points : int, default 50
            The number of points on the curve.

        Returns
        -------
        ndarray or Law, of shape (points, 2)
            Each point lies on a ray that is the same in every draw, so the points' intervals form
            a band around the curve.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> joint = fb.Joint(fb.Independence(), (stats.norm(), stats.norm()))
        >>> joint.contour(100, "iform", points=4)[:2].round(2) + 0
        array([[2.33, 0.  ],
               [0.  , 2.33]])
        """
        return self._ask(risk.contour(period, kind, rate, points))

    def design_point(self, period: float, kind: str, *, rate: float = 1) -> T:
        """The most likely event on a `contour`: its point of highest joint density.

        Parameters
        ----------
        period, rate : float
            As in `contour`.
        kind : {"and", "or", "kendall", "iform"}
            The kind of contour.

        Returns
        -------
        ndarray or Law, of shape (2,)
            The values of x and y.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> joint = fb.Joint(fb.Independence(), (stats.norm(), stats.norm()))
        >>> joint.design_point(100, "and").round(2)
        array([1.28, 1.28])
        """
        return self._ask(risk.design_point(period, kind, rate))

    def mass(self, k: int | None = None) -> T:
        """The copula's probabilities on a grid of cells.

        Parameters
        ----------
        k : int, optional
            The number of equal cells along each side. By default the grid is the copula's own.

        Returns
        -------
        ndarray or Law, of shape (rows, columns)
            The first variable picks the row.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Comonotone().mass(2)
        array([[0.5, 0. ],
               [0. , 0.5]])
        """
        return self._ask(dependence.mass(k))

    @property
    def x_edges(self) -> Array:
        """The edges of the rows of the copula's own grid, if it has one.

        Returns
        -------
        ndarray
            Levels that rise from 0 to 1.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).x_edges
        array([0. , 0.5, 1. ])
        """
        return self._edges(0)

    @property
    def y_edges(self) -> Array:
        """The edges of the columns of the copula's own grid, if it has one.

        Returns
        -------
        ndarray
            Levels that rise from 0 to 1.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).y_edges
        array([0. , 0.5, 1. ])
        """
        return self._edges(1)

    def _edges(self, axis: int) -> Array:
        if (grid := self._draws.copulas.grid) is None:
            raise AttributeError(f"{self!r} has no declared grid")
        return grid[axis].copy()
