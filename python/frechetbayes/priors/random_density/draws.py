"""Many copulas that are slow to evaluate, answering through a few of their number.

The members of a parametric family lie close to a space of low dimension. An interpolative
decomposition of their values at fixed probes writes each as a combination of some skeleton members,
and a linear question is then put to those alone. Where no such skeleton is found, every member
answers for itself.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy import special

from ..._types import Array
from ...draws.copula import CopulaDraws, spread
from ...draws.grid import Grid, GridDraws
from ...draws.intervals import Intervals
from ...draws.numeric import Averaged, NumericDraws, tail_edges
from ...draws.stacked import StackedDraws
from ...immutable import Immutable

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_PROBES = 384

#: The probes reach this normal score.
_LAST_SCORE = 5.2

#: The relative error of a combination at the probes, and its error in any cell of a test grid.
_TOLERANCE, _CELL_TOLERANCE = 1e-8, 2e-6


def _stack(parts: Sequence[CopulaDraws]) -> StackedDraws:
    return StackedDraws(parts, np.arange(len(parts)), np.zeros(len(parts), int))


def _probes() -> tuple[Array, Array]:
    """Normal scores at all scales, half of them near a diagonal, where strong dependence shows."""
    rng = np.random.default_rng(0)
    s, t = _LAST_SCORE * np.sinh(1.5 * rng.uniform(-1, 1, (2, _PROBES))) / np.sinh(1.5)
    near = s * rng.choice([-1, 1], _PROBES) + t * rng.random(_PROBES) ** 2 / 2
    return special.ndtr(s)[None], special.ndtr(np.where(np.arange(_PROBES) % 2, t, near))[None]


class Skeleton(NamedTuple):
    """Member i is close to ``weights[i] @ draws``, and each row of weights sums to 1."""

    draws: CopulaDraws
    weights: Array


class Family(Immutable):
    """Distinct copulas; ``by_density`` says that their densities are cheaper than their cdfs."""

    def __init__(self, members: Sequence[CopulaDraws], by_density: bool) -> None:
        self.members, self.by_density = tuple(members), by_density

    @cached_property
    def transposed(self) -> "Family":
        return Family([member.transposed() for member in self.members], self.by_density)

    @cached_property
    def skeleton(self) -> Skeleton | None:
        from scipy.linalg import interpolative

        if len(self.members) < 32:
            return None
        everyone, (u, v) = _stack(self.members), _probes()
        if self.by_density:
            values = everyone.density(Intervals.at(u), Intervals.at(v))
        else:
            values = everyone.cdf(u, v) - u * v
        # Each probe counts by its relative error, down to where rounding takes over.
        values /= np.maximum(np.abs(values).max(axis=0), 1e-6)
        matrix = np.vstack([values.T, np.full(len(values), 10.0)])
        rank, order, rest = interpolative.interp_decomp(matrix, _TOLERANCE, rand=False)
        if rank > min(_PROBES // 2, len(self.members) * 3 // 4):
            return None
        weights = interpolative.reconstruct_interp_matrix(order, rest).T
        weights /= weights.sum(axis=1, keepdims=True)
        skeleton = Skeleton(_stack([self.members[i] for i in order[:rank]]), weights)
        # The probes could all miss a narrow feature, which would still show in the masses of cells.
        tested, edges = order[rank:][spread(len(order) - rank, 16)], tail_edges(96)[None]
        combined = np.tensordot(weights[tested], skeleton.draws.mass(edges, edges), 1)
        error = np.abs(combined - everyone.take(tested).mass(edges, edges)).max()
        return skeleton if error <= _CELL_TOLERANCE else None

    @cached_property
    def _answers(self) -> dict[Any, Any]:
        return {}

    def ask(self, method: str, *arguments: Any) -> Any:
        """The skeleton's answer. The last few are kept, as every block of draws asks the same."""
        assert self.skeleton
        key = method, *(np.asarray(argument).tobytes() for argument in arguments)
        if (answer := self._answers.get(key)) is None:
            if len(self._answers) >= 4:
                self._answers.clear()
            answer = self._answers[key] = getattr(self.skeleton.draws, method)(*arguments)
        return answer


class FamilyDraws(StackedDraws, NumericDraws):
    """Draw i is member ``which[i]`` of the family."""

    footprint = 1
    piecewise_constant = False

    def __init__(self, family: Family, which: Array) -> None:
        super().__init__(family.members, which, np.zeros(len(which), int))
        self._family = family

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"family": self._family, "which": self._which}

    @property
    def parameters(self) -> dict[str, Array]:
        return {}

    def take(self, index: slice | Array) -> "FamilyDraws":
        return FamilyDraws(self._family, self._which[index])

    def transposed(self) -> "FamilyDraws":
        return FamilyDraws(self._family.transposed, self._which)

    def mean(self) -> CopulaDraws:
        members, counts = np.unique(self._which, return_counts=True)
        return FamilyMean(FamilyDraws(self._family, members), counts / self.size)

    def _gather(self, ask: Any) -> Array:
        # A member is a batch of one, whose one row of answers serves all its repeats.
        def repeated(part: CopulaDraws, rows: Array) -> Array:
            answer = ask(part, rows)
            return answer if len(answer) >= len(rows) else np.repeat(answer, len(rows), axis=0)

        return super()._gather(repeated)

    def _combined(self, method: str, *arguments: Any) -> Array | None:
        """The answer through the skeleton, if there is one and the draws share the arguments."""
        shared = all(np.ndim(a) < 2 or np.shape(a)[-2] == 1 for a in arguments)
        if self.size == 1 or not shared or not (skeleton := self._family.skeleton):
            return None
        return np.tensordot(skeleton.weights[self._which], self._family.ask(method, *arguments), 1)

    def _each(self, method: str, *arguments: Any) -> Array:
        pointwise = method in ("density", "cdf", "sf", "conditional_cdf")
        many = pointwise and np.shape(arguments[0])[-1] > _PROBES
        if not many or (values := self._combined(method, *arguments)) is None:
            return super()._each(method, *arguments)
        # A combination has no digits left where it is far smaller than its terms.
        doubtful = values.min(axis=0) < 1e-3 * self._family.ask(method, *arguments).max(axis=0)
        for argument in arguments:
            middle = np.reshape(argument, (-1, len(doubtful))).mean(axis=0)
            doubtful |= np.abs(special.ndtri(middle)) > _LAST_SCORE
        if doubtful.any():
            at = np.s_[:, doubtful]
            columns = (a.take(at) if isinstance(a, Intervals) else a[at] for a in arguments)
            values[at] = super()._each(method, *columns)
        return values

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        if len(x_edges) > 1 or len(y_edges) > 1:
            return super().mass(x_edges, y_edges)
        mass = self._combined("mass", x_edges, y_edges)
        return super().mass(x_edges, y_edges) if mass is None else np.maximum(mass, 0.0, out=mass)

    def conditional_expectation(self, u: Intervals, edges: Array, values: Array) -> Array:
        means = self._combined("conditional_expectation", u, edges, values)
        return super().conditional_expectation(u, edges, values) if means is None else means

    def spearman_rho(self) -> Array:
        rho = self._combined("spearman_rho")
        return super().spearman_rho() if rho is None else rho

    def kendall_tau(self) -> Array:
        return (NumericDraws if self._family.skeleton else StackedDraws).kendall_tau(self)

    def mutual_information(self) -> Array:
        return (NumericDraws if self._family.skeleton else StackedDraws).mutual_information(self)

    def resolved(self, cells: int) -> tuple[CopulaDraws, Array, Array]:
        edges = tail_edges(cells)
        return FamilyGrid(self, edges), edges, edges

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return super()._gather(
            lambda part, rows: part.sample(count * len(rows), rng).reshape(len(rows), count, 2)
        )


class FamilyGrid(Grid):
    """The draws as checkerboards, which are made a block at a time."""

    declared = False

    def __init__(self, draws: FamilyDraws, edges: Array) -> None:
        self._draws, self.x_edges, self.y_edges = draws, edges, edges

    @property
    def size(self) -> int:
        return self._draws.size

    def take(self, index: slice | Array) -> Self:
        return self._with(_draws=self._draws.take(index))

    def cells(self) -> Array:
        return self._draws.mass(self.x_edges[None], self.y_edges[None])

    def integrate(self, u: Intervals, v: Intervals, weights: "csr_array") -> Array:
        family, edges = self._draws._family, self.x_edges
        if family.skeleton is None:
            return super().integrate(u, v, weights)
        boards = GridDraws(family.ask("mass", edges[None], edges[None]), edges, edges)
        return family.skeleton.weights[self._draws._which] @ boards.integrate(u, v, weights)


class FamilyMean(Averaged):
    """The mixture of the draws, whose masses come from theirs and not from its cdf."""

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        if len(x_edges) > 1 or len(y_edges) > 1:
            return super().mass(x_edges, y_edges)
        shape = 1, x_edges.size - 1, y_edges.size - 1
        return self._average(lambda part: part.mass(x_edges, y_edges), shape)
