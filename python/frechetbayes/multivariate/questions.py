"""What can be asked of a joint law of many variables, fixed or random."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from .._types import Array, Numbers, Seed
from ..data.coding import Coding
from ..data.numbers import MAX_ELEMENTS, generator, integer
from ..data.pairs import Column
from ..draws.margin import Margin
from ..immutable import Immutable
from ..questions.given import ends
from ..questions.interface import Conditional, Decisions
from ..questions.points import check_rows_beyond
from ..questions.question import Answer
from ..questions.requests import Condition, Integral, position
from . import integrals, points
from .draws import Joints
from .importance import Proposal
from .pair import fixed_pair, is_pair, pair_draws

T = TypeVar("T")

#: Simulations start from this seed, so that a question has the same answer every time.
_SEED = 0


def _simulated(
    joints: Joints, request: Integral, values: Mapping[int, Column], event: Any = None
) -> Answer:
    if request.name == "allocation" and any(not c.numeric or not c.ordered for c in joints.codings):
        raise TypeError("allocation needs every variable to be a number; select them with marginal")
    if request.levels is not None:
        for margin in joints.ordered.values():
            check_rows_beyond(margin, np.minimum(request.levels, 1 - request.levels))
    answer = integrals.integral(
        request, joints.size, lambda: Proposal(joints, values, event, generator(_SEED))
    )
    axes: list[tuple[str, Any]] = []
    if request.levels is not None and request.levels.ndim == 1:
        axes.append(("q", request.levels))
    if request.name == "allocation":
        axes.append(("variable", joints.labels))
    return answer._replace(axes=axes) if axes and len(axes) == len(request.shape) else answer


def _given_column(joints: Joints, j: int, value: Any) -> Column:
    """A given value or `Interval` as one row, if the variable can take it."""
    name, margin = f"the value given for {joints.labels[j]!r}", joints.margins[j]
    low, high = (np.array([end]) for end in ends(value, joints.codings[j], name))
    if margin is None and low < high:
        raise TypeError(f"{name} must be one label, as the category has no order")
    possible: Any
    if margin is None:
        possible = joints.copulas.shares(joints.categories.index(j))[:, int(low[0])].any()
    elif low < high:
        law = margin.reference
        possible = law.cdf(low) < law.cdf(high) or law.sf(low) > law.sf(high)
    elif isinstance(margin, Margin):
        possible = margin.log_density(low) > -np.inf or low[0] in margin.support
    else:
        possible = margin.reference.support[0] <= low[0] <= margin.reference.support[1]
    if not possible:
        raise ValueError(f"{name} lies where its margin has no mass")
    return Column(low, high if low < high else low)


class Given(Conditional[T]):
    """A joint law of many variables given an event, or given some values."""

    def __init__(self, joints: Joints, condition: Condition, answer: Callable[[Answer], T]) -> None:
        self._joints, self._event, self._answer = joints, condition.event, answer
        self._values = {j: _given_column(joints, j, v) for j, v in condition.values.items()}

    @property
    def _codings(self) -> Sequence[Coding]:
        return self._joints.codings

    def _integral(self, request: Integral) -> T:
        return self._answer(_simulated(self._joints, request, self._values, self._event))

    def _sample(self, size: int, rng: np.random.Generator) -> Any:
        joints = self._joints
        proposal = Proposal(joints, self._values, self._event, rng)
        codes = integrals.sample(proposal, joints.size, size, rng)
        return joints.table(codes.reshape(size, len(joints.names)))

    def __repr__(self) -> str:
        named = [repr(self._joints.labels[j]) for j in self._values]
        return f"a joint law given {', '.join(named) or 'an event'}"


class MultivariateQuestions(Immutable, Decisions[T]):
    """What can be asked of a joint law of many variables.

    A fixed law answers with numbers and arrays; a prior or a posterior, with a `Law`. A function
    takes one array for each variable, in the order of the columns. Points are the rows of an
    array or of a frame, and a missing coordinate gives NaN.
    """

    @property
    @abstractmethod
    def batch(self) -> Joints:
        """All the draws, in the form that questions take."""

    @abstractmethod
    def _answer(self, answer: Answer) -> T: ...

    @abstractmethod
    def _marginal(self, positions: list[int]) -> Any: ...

    @property
    def names(self) -> list[Any]:
        """The name of each variable, or its position if it has none."""
        return self.batch.labels

    @property
    def _names(self) -> Sequence[Any]:
        return self.names

    @property
    def _codings(self) -> Sequence[Coding]:
        return self.batch.codings

    def _integral(self, request: Integral) -> T:
        return self._answer(_simulated(self.batch, request, {}))

    def _given(self, condition: Condition) -> Given[T]:
        return Given(self.batch, condition, self._answer)

    def pdf(self, x: Any) -> T:
        """The density, which counts at atoms and at a category's levels.

        Parameters
        ----------
        x : array_like or frame
            Points, with a column for each variable. A frame is read by its column names.

        Returns
        -------
        ndarray or Law
            One element for each point.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> prior = fb.Joint(fb.Smooth(), dict.fromkeys("abc", stats.norm())).with_draws(8)
        >>> prior.pdf(np.zeros((5, 3))).shape
        (5,)
        """
        return self._answer(points.density(self.batch, x, generator(_SEED), log=False))

    def logpdf(self, x: Any) -> T:
        """The logarithm of `pdf`, which stays finite far in the tails.

        Parameters
        ----------
        x : array_like or frame
            Points, as in `pdf`.

        Returns
        -------
        ndarray or Law
        """
        return self._answer(points.density(self.batch, x, generator(_SEED), log=True))

    def cdf(self, x: Any) -> T:
        """The probability that every variable is at most its coordinate of a point.

        Parameters
        ----------
        x : array_like or frame
            Points, as in `pdf`. A coordinate of ``inf`` leaves its variable out.

        Returns
        -------
        ndarray or Law

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> prior = fb.Joint(fb.Smooth(), dict.fromkeys("abc", stats.norm())).with_draws(8)
        >>> print(prior.cdf([0, np.inf, np.inf]).mean().round(4))
        0.5
        """
        return self._answer(points.orthant(self.batch, x, generator(_SEED), upper=False))

    def sf(self, x: Any) -> T:
        """The probability that every variable exceeds its coordinate of a point.

        Parameters
        ----------
        x : array_like or frame
            Points, as in `pdf`. A coordinate of ``-inf`` leaves its variable out.

        Returns
        -------
        ndarray or Law
        """
        return self._answer(points.orthant(self.batch, x, generator(_SEED), upper=True))

    def _matrix(self, values: Array) -> T:
        labels = [self.names[j] for j in self.batch.ordered]
        if len(labels) < 2:
            raise TypeError("a rank correlation needs two ordered variables, and there are fewer")
        return self._answer(Answer.of(values)._replace(axes=[("row", labels), ("column", labels)]))

    def spearman_rho(self) -> T:
        """Spearman's rho of the copula, for every pair of ordered variables.

        Returns
        -------
        ndarray or Law
            A symmetric matrix, labelled by the variables. Unordered categories are left out.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> prior = fb.Joint(fb.Smooth(), dict.fromkeys("abc", stats.norm())).with_draws(8)
        >>> prior.spearman_rho().shape
        (3, 3)
        """
        return self._matrix(self.batch.copulas.rank_correlations()[:, 0])

    def kendall_tau(self) -> T:
        """Kendall's tau of the copula, for every pair of ordered variables.

        Returns
        -------
        ndarray or Law
            A matrix as in `spearman_rho`.
        """
        return self._matrix(self.batch.copulas.kendall_tau())

    def marginal(self, *names: Any) -> Any:
        """The law of some of the variables, draw for draw.

        Parameters
        ----------
        *names
            Names or positions of variables, in the order in which functions will take them.

        Returns
        -------
        object
            It answers as this object does. Two ordered variables answer every question of a pair.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> prior = fb.Joint(fb.Smooth(), dict.fromkeys("abc", stats.norm())).with_draws(8)
        >>> print(prior.marginal("c", "a").cdf(0, np.inf).mean().round(4))
        0.5
        """
        positions = [position(name, self.names, "marginal") for name in names]
        if not positions or len(set(positions)) < len(positions):
            raise ValueError(f"marginal needs one or more different variables, not {list(names)}")
        return self._marginal(positions)

    def rvs(self, size: int, *, rng: Seed = None) -> Any:
        """Random rows, which under a prior or a posterior are spread evenly over its draws.

        Parameters
        ----------
        size : int
            How many rows.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        frame or ndarray
            A frame if the data were one.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> from scipy import stats
        >>> prior = fb.Joint(fb.Smooth(), dict.fromkeys("abc", stats.norm())).with_draws(8)
        >>> prior.rvs(100, rng=0).shape
        (100, 3)
        """
        joints, stream = self.batch, generator(rng)
        size = integer(size, "size", 0, MAX_ELEMENTS // len(joints.names))
        joints = joints.take(stream.permutation(joints.size)[: max(size, 1)])
        codes = joints.sample(max(-(-size // joints.size), 1), stream).reshape(-1, len(self.names))
        return joints.table(codes[stream.permutation(len(codes))[:size]])


class MultivariateCoupling(MultivariateQuestions[Numbers]):
    """One fixed joint law of many variables: a draw of a prior or of a posterior."""

    def __init__(self, joints: Joints) -> None:
        self._joints = joints

    @property
    def batch(self) -> Joints:
        return self._joints

    def _answer(self, answer: Answer) -> Numbers:
        return answer.values()[0]

    def _marginal(self, positions: list[int]) -> Any:
        joints = self.batch.marginal(positions)
        return fixed_pair(pair_draws(joints)) if is_pair(joints) else MultivariateCoupling(joints)

    def __repr__(self) -> str:
        return f"a joint law of {self.names}"
