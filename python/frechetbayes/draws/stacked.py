"""Unlike batches joined into one, such as checkerboards of different sizes."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import Array
from .copula import CopulaDraws, rows_of
from .intervals import Intervals, Observations
from .numeric import Averaged

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class StackedDraws(CopulaDraws):
    """Draw i is draw ``index[i]`` of ``parts[which[i]]``. A draw may occur more than once."""

    def __init__(self, parts: Sequence[CopulaDraws], which: Array, index: Array) -> None:
        self._parts, self._which, self._index = tuple(parts), which, index

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"parts": self._parts, "which": self._which, "index": self._index}

    @property
    def size(self) -> int:
        return len(self._which)

    @property
    def footprint(self) -> int:
        return max(part.footprint for part in self._parts)

    @property
    def piecewise_constant(self) -> bool:  # type: ignore[override]
        return all(part.piecewise_constant for part in self._parts)

    @property
    def parameters(self) -> dict[str, Array]:
        names = reduce(set.intersection, (set(part.parameters) for part in self._parts))
        return {
            name: self._gather(lambda part, _, name=name: part.parameters[name])  # type: ignore[misc]
            for name in sorted(names)
        }

    def take(self, index: slice | Array) -> "StackedDraws":
        used, which = np.unique(self._which[index], return_inverse=True)
        return StackedDraws([self._parts[i] for i in used], which, self._index[index])

    def single(self) -> CopulaDraws:
        """The first draw, as a batch of its own kind."""
        return self._parts[self._which[0]].take(self._index[:1])

    def _groups(self) -> list[tuple[CopulaDraws, Array]]:
        """The draws that come from each part, with their positions in this batch."""
        order = np.argsort(self._which, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(self._which[order])) + 1)
        return [(self._parts[self._which[g[0]]].take(self._index[g]), g) for g in groups]

    def _gather(self, ask: Callable[[CopulaDraws, Array], Array]) -> Array:
        groups = self._groups()
        answers = np.concatenate([ask(part, rows) for part, rows in groups])
        if self.size == 1:
            return answers
        return answers[np.argsort(np.concatenate([rows for _, rows in groups]))]

    def _each(self, method: str, *arguments: Any) -> Array:
        if self.size == 1:
            return getattr(self.single(), method)(*arguments)
        return self._gather(lambda part, rows: getattr(part, method)(*rows_of(arguments, rows)))

    def transposed(self) -> "StackedDraws":
        return self._with(_parts=tuple(part.transposed() for part in self._parts))

    def mean(self) -> CopulaDraws:
        groups = self._groups()
        count = len(groups)
        means = StackedDraws([g[0].mean() for g in groups], np.arange(count), np.zeros(count, int))
        mixture = Averaged(means, np.array([len(rows) for _, rows in groups]) / self.size)
        if means.piecewise_constant and max(map(len, means.resolved(1)[1:])) <= 2048:
            return mixture.resolved(1)[0]
        return mixture

    def resolved(self, cells: int) -> tuple[CopulaDraws, Array, Array]:
        parts, x_edges, y_edges = zip(*(part.resolved(cells) for part in self._parts), strict=True)
        union = np.unique(np.concatenate(x_edges)), np.unique(np.concatenate(y_edges))
        return self._with(_parts=parts), *union

    def density(self, u: Intervals, v: Intervals) -> Array:
        return self._each("density", u, v)

    def cdf(self, u: Array, v: Array) -> Array:
        return self._each("cdf", u, v)

    def sf(self, above_u: Array, above_v: Array) -> Array:
        return self._each("sf", above_u, above_v)

    def conditional_cdf(self, v: Array, u: Intervals) -> Array:
        return self._each("conditional_cdf", v, u)

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        return self._each("conditional_ppf", q, u)

    def conditional_expectation(self, u: Intervals, edges: Array, values: Array) -> Array:
        return self._each("conditional_expectation", u, edges, values)

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        return self._each("mass", x_edges, y_edges)

    def spearman_rho(self) -> Array:
        return self._each("spearman_rho")

    def kendall_tau(self) -> Array:
        return self._each("kendall_tau")

    def mutual_information(self) -> Array:
        return self._each("mutual_information")

    def integrate(self, u: Intervals, v: Intervals, weights: "csr_array") -> Array:
        return self._gather(lambda part, _: part.integrate(u, v, weights))

    def log_likelihood(self, data: Observations) -> Array:
        return self._gather(lambda part, _: part.log_likelihood(data))

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self._gather(lambda part, _: part.sample(count, rng))
