"""`FrechetClass`: what the margins alone say about each question."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._types import Array, Numbers
from ..data.frames import as_array
from ..data.numbers import integer
from ..draws.margin import Margin
from ..immutable import Immutable
from ..margins.known import as_margin
from ..questions.requests import Integral, Tolerance
from ..warnings import AccuracyWarning, warn
from .monotone import Function, MonotonePair, monotone_answer
from .sums import Sum
from .transport import Discretised

MAX_VARIABLES = 4096

#: The relative change at which a transport problem is fine enough, unless the user says.
_TRANSPORT_TOLERANCE = 1e-2

#: The numbers of values a margin, in successive transport problems.
_TRANSPORT_SIZES = 96, 192, 384

Bounds = tuple[Numbers, Numbers]


class FrechetClass(Immutable):
    """All the joint laws that have these margins.

    Each question gives ``(least, greatest)``, the range of its answer over the class. That is what
    can be said without any data on the dependence, so a posterior's interval beside it shows what
    the data have added. With more than two variables, a function must depend on their sum alone.

    Parameters
    ----------
    margins : sequence or mapping
        Two or more known margins: SciPy distributions, `Empirical`, `Grouped` or `Mixture`.

    Examples
    --------
    >>> from scipy import stats
    >>> risks = FrechetClass([stats.lomax(2)] * 3)
    >>> least, greatest = risks.quantile(lambda *x: sum(x), 0.99)
    >>> print(round(least, 1), round(greatest, 1))
    9.0 46.0
    """

    def __init__(self, margins: Sequence[Any] | Mapping[Any, Any]) -> None:
        if not isinstance(margins, list | tuple | Mapping):
            raise TypeError(
                f"margins must be a list of known margins, not {type(margins).__name__}"
            )
        named = dict(margins) if isinstance(margins, Mapping) else dict(enumerate(margins))
        integer(len(named), "the number of margins", 2, MAX_VARIABLES)
        known: dict[int, Margin] = {}
        for name, law in named.items():
            if id(law) not in known:
                known[id(law)] = as_margin(law, f"margins[{name!r}]")
        self._margins, self._names = [known[id(law)] for law in named.values()], list(named)
        self._codings = [margin.coding for margin in self._margins]

    @property
    def margins(self) -> tuple[Any, ...]:
        """The margins, in order."""
        return tuple(margin.source for margin in self._margins)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"margins": dict(zip(self._names, self._margins, strict=True))}

    def _levels(self, method: str, point: tuple[Any, ...]) -> Array:
        """Each margin's "cdf" or "sf" at its coordinate, along the first axis."""
        count = len(self._margins)
        if len(point) == 1:
            named = set(getattr(point[0], "columns", ())) == set(self._names)
            table = as_array(point[0][self._names] if named else point[0], "the points")
            point = tuple(np.moveaxis(table, -1, 0)) if table.ndim else point
        if len(point) != count:
            raise ValueError(f"a point must have {count} coordinates, not {len(point)}")
        levels = []
        for i, (margin, values) in enumerate(zip(self._margins, point, strict=True)):
            codes = margin.coding.encode(values, f"coordinate {i}")
            missing = np.isnan(codes)
            levels.append(
                np.where(missing, np.nan, getattr(margin, method)(np.where(missing, 0, codes)))
            )
        return np.array(np.broadcast_arrays(*levels))

    def _orthant(self, method: str, other: str, point: tuple[Any, ...]) -> Bounds:
        levels, rests = self._levels(method, point), np.sort(self._levels(other, point), axis=0)
        # The least level less the others' complements keeps its digits far in a tail.
        greatest = levels.min(axis=0)
        return np.maximum(greatest - rests[:-1].sum(axis=0), 0.0)[()], greatest[()]

    def cdf(self, *point: Any) -> Bounds:
        """The range of the probability that every variable is at most its value.

        Parameters
        ----------
        *point : array_like
            One coordinate for each variable, which broadcast; or one array or frame with a
            column for each.

        Returns
        -------
        least, greatest : float or ndarray
            The bounds of Fréchet and Hoeffding.

        Examples
        --------
        >>> from scipy import stats
        >>> print(*FrechetClass([stats.uniform()] * 2).cdf(0.5, 0.75))
        0.25 0.5
        """
        return self._orthant("cdf", "sf", point)

    def sf(self, *point: Any) -> Bounds:
        """The range of the probability that every variable exceeds its value.

        Parameters
        ----------
        *point : array_like
            As in `cdf`.

        Returns
        -------
        least, greatest : float or ndarray

        Examples
        --------
        >>> from scipy import stats
        >>> print(*FrechetClass([stats.uniform()] * 2).sf(0.5, 0.75))
        0.0 0.25
        """
        return self._orthant("sf", "cdf", point)

    def probability(self, event: Any, *, tolerance: float | None = None) -> Bounds:
        """The range of the probability of an event.

        Parameters
        ----------
        event : callable, or a list of them
            It takes one array for each variable, and says where the event happens. With more
            than two variables, it must compare their sum to a number.
        tolerance : float, optional
            The relative change at which a bound without a closed form has converged. By default
            it is 1e-2 for two variables and 1e-3 for more.

        Returns
        -------
        least, greatest : float or ndarray

        Examples
        --------
        >>> import numpy as np
        >>> from scipy import stats
        >>> np.round(FrechetClass([stats.uniform()] * 2).probability(lambda x, y: x + y > 1.5), 3)
        array([0. , 0.5])
        """
        return self._bounds(Integral.of_events(event, tolerance, self._codings))

    def expect(self, f: Any, *, tolerance: float | None = None) -> Bounds:
        """The range of the mean of a function.

        Parameters
        ----------
        f : callable
            It takes one array for each variable. With more than two variables, it must be a
            convex or a concave function of their sum, as a stop-loss payment is.
        tolerance : float, optional
            As in `probability`.

        Returns
        -------
        least, greatest : float

        Examples
        --------
        >>> import numpy as np
        >>> from scipy import stats
        >>> np.round(FrechetClass([stats.expon()] * 2).expect(lambda x, y: x * y), 3)
        array([0.355, 2.   ])
        """
        return self._bounds(Integral.of_mean(f, tolerance, self._codings))

    def quantile(self, f: Any, q: Any, *, tolerance: float | None = None) -> Bounds:
        """The range of a quantile of a function: the best and the worst value at risk.

        Parameters
        ----------
        f : callable
            It takes one array for each variable. With more than two variables, it must be a
            monotone function of their sum.
        q : array_like
            Levels strictly between 0 and 1.
        tolerance : float, optional
            As in `probability`.

        Returns
        -------
        least, greatest : float or ndarray
            Each has the shape of ``q``.

        Examples
        --------
        >>> import numpy as np
        >>> from scipy import stats
        >>> np.round(FrechetClass([stats.lomax(2)] * 2).quantile(lambda x, y: x + y, 0.99), 2)
        array([ 9.  , 26.28])
        """
        return self._bounds(Integral.of_tail("quantile", f, q, tolerance, self._codings))

    def shortfall(self, f: Any, q: Any, *, tolerance: float | None = None) -> Bounds:
        """The range of the expected shortfall of a function.

        Parameters
        ----------
        f : callable
            It takes one array for each variable. With more than two variables, it must be a
            convex function of their sum, as the sum itself is.
        q : array_like
            Levels strictly between 0 and 1.
        tolerance : float, optional
            As in `probability`.

        Returns
        -------
        least, greatest : float or ndarray
            Each has the shape of ``q``.

        Examples
        --------
        >>> import numpy as np
        >>> from scipy import stats
        >>> np.round(FrechetClass([stats.uniform()] * 2).shortfall(lambda x, y: x + y, 0.9), 2)
        array([1. , 1.9])
        """
        return self._bounds(Integral.of_tail("shortfall", f, q, tolerance, self._codings))

    def _bounds(self, request: Integral) -> Bounds:
        arguments = [()] if request.levels is None else [(q,) for q in request.levels.flat]
        ends = []
        for f in request.functions:
            solver = (_Pair if len(self._margins) == 2 else Sum)(
                f, self._margins, request.tolerance
            )
            ends += [getattr(solver, request.name)(*level) for level in arguments]
        least, greatest = np.reshape(np.array(ends, float).T, (2, *request.shape))
        return (least, greatest) if request.shape else (float(least), float(greatest))

    def __repr__(self) -> str:
        shown = [*map(repr, self._margins[:4]), *["..."] * (len(self._margins) > 4)]
        return f"FrechetClass({len(self._margins)} margins: {', '.join(shown)})"


class _Pair:
    """Bounds for a function of two variables: in closed form if its shape allows one."""

    def __init__(self, f: Function, margins: Sequence[Margin], tolerance: Tolerance) -> None:
        self._f, self._margins, self._tolerance = f, margins, tolerance
        self._grid = grid = Discretised(f, margins, _TRANSPORT_SIZES[-1])
        if grid.hides_variation():
            raise ValueError(
                "the function changes on a finer scale than its bounds can be found on, which is "
                f"about {_TRANSPORT_SIZES[-1]} values of each margin; widen the event, or round "
                "the margins to at most 1024 values each"
            )
        self._monotone = MonotonePair(f, margins, grid.signs) if all(grid.signs) else None

    def _transported(
        self, solve: Callable[[Discretised], tuple[float, float]]
    ) -> tuple[float, float]:
        if self._grid.exact:
            return solve(self._grid)
        relative = self._tolerance.relative if self._tolerance.strict else _TRANSPORT_TOLERANCE
        ends = solve(Discretised(self._f, self._margins, _TRANSPORT_SIZES[0]))
        for size in _TRANSPORT_SIZES[1:]:
            last, ends = ends, solve(Discretised(self._f, self._margins, size))
            change = np.abs(np.subtract(ends, last)).max()
            if change <= relative * np.abs(ends).max():
                return ends
        warn(
            f"these bounds are those of margins on about {size} values each, and were still "
            f"changing by {change:.2g}",
            AccuracyWarning,
        )
        return ends

    def _monotone_couplings(self, name: str, level: float | None, sign: int) -> tuple[float, float]:
        """The answers under the two monotone couplings; that of ``sign`` is the greater."""
        low, high = (
            monotone_answer(name, self._f, self._margins, (1, s), level, self._tolerance)
            for s in (-sign, sign)
        )
        return min(low, high), high

    def probability(self) -> tuple[float, float]:
        if self._monotone:
            return self._monotone.probability()
        low, high = np.clip(self._transported(Discretised.expect), 0, 1)
        return low, high

    def expect(self) -> tuple[float, float]:
        for sign in (1, -1):
            if not self._grid.exact and self._grid.is_supermodular(sign):
                return self._monotone_couplings("expect", None, sign)
        return self._transported(Discretised.expect)

    def quantile(self, level: float) -> tuple[float, float]:
        if self._monotone:
            return self._monotone.quantile(level)
        return self._transported(lambda grid: grid.quantile(level))

    def shortfall(self, level: float) -> tuple[float, float]:
        # An increasing convex function of a monotone supermodular function is supermodular.
        if (sign := self._grid.signs[0] * self._grid.signs[1]) and self._grid.is_supermodular(sign):
            return self._monotone_couplings("shortfall", level, sign)
        return self._transported(lambda grid: grid.shortfall(level))
